package kube

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/signal"
)

// Ref names a workload.
type Ref struct {
	Namespace, Name string
	// Metadata holds the trigger's keys that are not secret. They tell a ScaledObject from a
	// ScaledJob of the same name.
	Metadata map[string]string
	// Target is set for a workload that has no KEDA object.
	Target *ScaleTarget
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
	client  *Client
	ref     Ref
	trigger uint64
	// owners is nil when the Ref names the target.
	owners   *owners
	right    *patchRight
	releases []func()

	mu sync.Mutex
	// refused is set for an invalid Ref and by Close.
	refused error
	// answered is set by the first Fleet, after which nothing waits.
	answered      bool
	owner         owner
	target        *target
	releaseTarget func()
}

// Follow starts to watch a workload, and does not wait for the API server.
func (c *Client) Follow(ref Ref) *Workload {
	w := &Workload{client: c, ref: ref, trigger: fingerprint(ref.Metadata), refused: ref.validate()}
	w.ref.Metadata = nil
	if w.refused != nil {
		return w
	}
	_, releaseHeartbeat := c.heartbeat.Acquire(struct{}{}, c.startHeartbeat)
	right, releaseRight := c.rights.Acquire(ref.Namespace, func() *patchRight { return &patchRight{namespace: ref.Namespace} })
	w.right, w.releases = right, []func(){releaseHeartbeat, releaseRight}
	if ref.Target == nil {
		owners, release := c.owners.Acquire(ref.Namespace, func() *owners { return c.watchOwners(ref.Namespace) })
		w.owners, w.releases = owners, append(w.releases, release)
	}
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
	first := !w.answered && w.refused == nil
	w.answered = true
	w.mu.Unlock()

	if first && w.owners != nil {
		w.owners.awaitFirst(ctx)
	}
	target, owner, err := w.resolve()
	var fleet signal.Fleet
	if target != nil {
		if first && err == nil {
			target.first.wait(ctx)
		}
		fleet = target.latest.Load().fleet
		fleet.Max, fleet.Job = owner.max, owner.job
	}
	if err != nil {
		fleet.Status = signal.Failed("%v", err)
	}
	return fleet
}

// resolve moves to the owner's present target. With an error it returns the last one, if any.
func (w *Workload) resolve() (*target, owner, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refused != nil {
		return nil, owner{}, w.refused
	}
	found, err := w.findOwner()
	if err != nil {
		return w.target, w.owner, err
	}
	key := targetKey{w.ref.Namespace, found.target.withDefaults(), found.job != nil}
	if w.target == nil || w.target.key != key {
		w.leaveTarget()
		w.target, w.releaseTarget = w.client.targets.Acquire(key, func() *target { return w.client.followTarget(key) })
	} else if found.activity != w.owner.activity {
		notify(w.target.hinted)
	}
	w.owner = found
	return w.target, found, nil
}

func (w *Workload) findOwner() (owner, error) {
	if err := w.client.api.reachable(); err != nil {
		return owner{}, err
	}
	if w.owners == nil {
		return owner{target: *w.ref.Target}, nil
	}
	return w.owners.find(w.ref.Name, w.trigger)
}

func (w *Workload) leaveTarget() {
	if w.target != nil {
		w.target.marks.forget(w)
		w.releaseTarget()
		w.target = nil
	}
}
