package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
)

// Ref names a workload.
type Ref struct {
	Namespace, Name string
	// Metadata is the call's. It tells which of an object's triggers is calling, if any. Only its hashes are kept.
	Metadata map[string]string
	// IsFromFile means that inferscale's own workloads file has the trigger, so that no KEDA object needs to.
	IsFromFile bool
	// Target is set for a workload that has no KEDA object.
	Target *kedaapi.ScaleTarget
}

func (r Ref) validate() error {
	if len(validation.IsDNS1123Label(r.Namespace)) > 0 {
		return errors.New("the namespace is not a valid Kubernetes name: use lowercase letters, digits and '-'")
	}
	if r.Target == nil && !isName(r.Name) {
		return errors.New("the name is not a valid Kubernetes name: use lowercase letters, digits, '-' and '.'")
	}
	return nil
}

var errClosed = errors.New("the workload is no longer followed")

// Workload is one trigger's handle on its replicas.
type Workload struct {
	client          *Client
	namespace, name string
	trigger         fingerprint
	literals        literals
	isFromFile      bool
	// owners is nil when the Ref names the target, and fixedOwner then stands for a KEDA object.
	owners     *owners
	fixedOwner *owner
	right      *patchRight
	releases   []func()

	// wish is a signal.Wish. After a write of annotations has failed, writeFailure stands until nextWrite.
	wish         atomic.Uint32
	writeFailure error
	nextWrite    time.Time

	// mu guards the fields below.
	mu sync.Mutex
	// refused is set for an invalid Ref and by Close.
	refused error
	// asked is set by the first Fleet, after which nothing waits.
	asked bool
	// owner and target are both nil until the owner is first found.
	owner         *owner
	target        *target
	releaseTarget func()
	// notify is nil until OnChange.
	notify func()
}

// Follow starts to watch a workload, and does not wait for the API server.
func (c *Client) Follow(ref Ref) *Workload {
	w := &Workload{
		client: c, namespace: ref.Namespace, name: ref.Name,
		trigger: c.publicKeys.fingerprint(ref.Metadata), refused: ref.validate(),
		isFromFile: ref.IsFromFile || ref.Target != nil,
	}
	w.literals, _ = digestLiterals(ref.Metadata)
	if w.refused != nil {
		return w
	}
	_, releaseHeartbeat := c.heartbeat.Acquire(struct{}{}, c.startHeartbeat)
	right, releaseRight := c.rights.Acquire(w.namespace, func() *patchRight { return newPatchRight(c, w.namespace) })
	w.right, w.releases = right, []func(){releaseHeartbeat, releaseRight}
	if ref.Target != nil {
		w.fixedOwner = &owner{target: *ref.Target}
		return w
	}
	owners, releaseOwners := c.owners.Acquire(w.namespace, func() *owners { return c.watchOwners(w.namespace) })
	w.owners, w.releases = owners, append(w.releases, owners.addCaller(w), releaseOwners)
	return w
}

// Close ends the watches that no other workload needs.
func (w *Workload) Close() {
	w.mu.Lock()
	w.refused = errClosed
	w.leaveTarget()
	w.mu.Unlock()
	for _, release := range w.releases {
		release()
	}
}

// Fleet reads from caches. Only the first call waits for them, at most until ctx ends. It is never
// Empty. An Unknown fleet carries the last known values, so a ScaledJob stays one during an outage.
func (w *Workload) Fleet(ctx context.Context) signal.Fleet {
	w.mu.Lock()
	first := !w.asked && w.refused == nil
	w.asked = true
	w.mu.Unlock()
	if first {
		w.awaitFirst(ctx)
	}

	var fleet signal.Fleet
	target, owner, err := w.resolve()
	if target != nil {
		var stale error
		fleet, _, stale = target.current()
		fleet.Floor, fleet.Max = owner.floor, owner.maxReplicas
		fleet.Job, fleet.Paused = owner.job, owner.paused
		fleet.SleepsOnOurWord = owner.sleepsOnTriggers && owner.triggerWith(w.literals) != nil
		fleet.DeactivatedAt = owner.deactivatedAt
		err = cmp.Or(err, stale)
	}
	fleet.Status = signal.OK()
	if err != nil {
		fleet.Status, fleet.Pending = signal.Failed("%v", err), errors.Is(err, errNotRead)
	}
	return fleet
}

// OnChange calls notify as soon as the target that Fleet last found has or wants a pod, which may be at once, and
// when its KEDA object is edited, paused or acted on. notify must not block, and replaces the one given before.
func (w *Workload) OnChange(notify func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notify = notify
	if w.target != nil {
		w.target.onPods(w, notify)
	}
}

func (w *Workload) ownerChanged() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.notify != nil {
		w.notify()
	}
}

// awaitFirst does not wait if too many other calls already do.
func (w *Workload) awaitFirst(ctx context.Context) {
	if err := w.client.firstCalls.Take(w.namespace, 1); err != nil {
		return
	}
	defer w.client.firstCalls.Return(w.namespace, 1)
	if w.owners != nil {
		w.owners.awaitFirst(ctx)
	}
	target, _, err := w.resolve()
	if err == nil {
		target.awaitFirst(ctx)
	}
}

// resolve moves to the owner's present target. With an error it returns the last one, if any.
func (w *Workload) resolve() (*target, *owner, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	found, err := w.findOwner()
	if err != nil {
		return w.target, w.owner, err
	}
	key := targetKey{w.namespace, found.target.WithDefaults(), found.job != nil}
	if w.target == nil || w.target.key != key {
		if err := validateTarget(key.ScaleTarget); err != nil {
			return w.target, w.owner, err
		}
		// The new target comes first, so that the namespace's pods stay mirrored.
		next, release := w.client.targets.Acquire(key, func() *target { return w.client.followTarget(key) })
		w.leaveTarget()
		w.target, w.releaseTarget = next, release
	} else if found.activity != w.owner.activity {
		w.target.ownerActed()
	}
	w.owner = found
	return w.target, w.owner, nil
}

func (w *Workload) findOwner() (*owner, error) {
	if err := cmp.Or(w.refused, w.client.reachable()); err != nil {
		return nil, err
	}
	if w.owners == nil {
		return w.fixedOwner, nil
	}
	return w.owners.find(w.name, w.trigger)
}

func (w *Workload) leaveTarget() {
	if w.target != nil {
		w.target.marks.forget(w)
		w.target.onPods(w, nil)
		w.releaseTarget()
		w.target, w.owner = nil, nil
	}
}
