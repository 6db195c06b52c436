// Package workload keeps the live workloads. Each of a workload's triggers has a sampling loop and a latest snapshot.
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	defaultExpiry = 10 * time.Minute
	// maxNameLength is Kubernetes' own limit.
	maxNameLength = 253
	// extraStreamsPerTrigger, times the limits on triggers, limits the streams beyond each trigger's first.
	extraStreamsPerTrigger = 2
)

// ErrClosed is returned once the registry is shutting down.
var ErrClosed = errors.New("inferscale is shutting down")

// Options configures a Registry.
type Options struct {
	Interval time.Duration
	// Expiry is how long a trigger lives after its last call or stream: ten minutes if zero.
	Expiry                       time.Duration
	MaxTriggers, MaxPerNamespace int
	Schema                       trigger.Schema
	Providers                    map[trigger.Source]source.Provider
	// Follow is nil without Kubernetes access.
	Follow func(Ref) Target
	// Authenticate is nil without Kubernetes access.
	Authenticate func(Ref) Authentication
	// OnRead, if set, hears of every read of a source.
	OnRead func(name trigger.Source, took time.Duration, failed bool)
	// Store is nil if nothing is saved.
	Store state.Store
	Log   *zap.Logger
}

// Registry holds the live workloads and their triggers.
type Registry struct {
	options Options
	epoch   time.Time
	ctx     context.Context
	cancel  context.CancelFunc
	pacer   *pacer
	// closedAt is the uptime at Close, or zero.
	closedAt atomic.Int64

	triggerQuota, extraStreamQuota *fair.Quota
	markBudgets                    markBudgets
	archive                        archive

	// mu guards the fields below, and is never held during I/O.
	mu       sync.RWMutex
	triggers map[identity]*Trigger
	// workloads is sorted by namespace and name.
	workloads []*Workload
}

// NewRegistry returns an empty registry. Close it to stop its loops.
func NewRegistry(options Options) *Registry {
	options.Expiry = cmp.Or(options.Expiry, defaultExpiry)
	ctx, cancel := context.WithCancel(context.Background())
	removeOrRaise := fmt.Sprintf("remove some, which expire after %s, or raise ", options.Expiry)
	epoch := time.Now()
	return &Registry{
		options: options, epoch: epoch, ctx: ctx, cancel: cancel, triggers: make(map[identity]*Trigger),
		pacer: &pacer{ctx: ctx, interval: options.Interval, epoch: epoch}, markBudgets: newMarkBudgets(),
		archive: archive{logFailure: rate.Sometimes{Interval: saveEvery}},
		triggerQuota: fair.NewQuota(fair.Limits{
			What: "triggers", InAll: options.MaxTriggers, PerNamespace: options.MaxPerNamespace,
			InAllFix: removeOrRaise + "--max-triggers", NamespaceFix: removeOrRaise + "--max-triggers-per-namespace",
		}),
		extraStreamQuota: fair.NewQuota(fair.Limits{
			What:         "streams beyond each trigger's first",
			InAll:        extraStreamsPerTrigger * options.MaxTriggers,
			PerNamespace: extraStreamsPerTrigger * options.MaxPerNamespace,
			InAllFix:     "close some", NamespaceFix: "close some",
		}),
	}
}

// Get returns a trigger, starting its loop on first sight, and postpones its expiry. The error is
// trigger.Mistakes, a *fair.LimitError or ErrClosed.
func (r *Registry) Get(ref Ref) (*Trigger, error) {
	if err := checkSize(ref); err != nil {
		return nil, err
	}
	id := identity{ref.Namespace, ref.Name, digest(ref.Metadata)}
	if t := r.find(id); t != nil {
		return t, nil
	}
	ref.Metadata = maps.Clone(ref.Metadata)
	t, err := r.parse(id, ref)
	if err != nil {
		return nil, err
	}
	return r.add(t, ref)
}

func checkSize(ref Ref) error {
	if len(ref.Namespace) > maxNameLength || len(ref.Name) > maxNameLength {
		text := fmt.Sprintf("the name and namespace may have at most %d bytes each", maxNameLength)
		return trigger.Mistakes{{Key: "name", Text: text}}
	}
	return trigger.CheckSize(ref.Metadata)
}

func (r *Registry) parse(id identity, ref Ref) (*Trigger, error) {
	mayAuthenticate := r.options.Authenticate != nil && !ref.IsFromFile
	config, err := r.options.Schema.Parse(ref.Metadata)
	if err != nil && mayAuthenticate {
		// The rest may be in a TriggerAuthentication, which the trigger's loop will look for.
		config = r.options.Schema.Outline(ref.Metadata)
	}
	if config == nil {
		return nil, err
	}
	if config.ProtectBusyPods == trigger.ProtectAlways && r.options.Follow == nil {
		return nil, trigger.Mistakes{{Key: "protectBusyPods", Text: "needs Kubernetes access: " +
			"run inferscale in the cluster with the chart value rbac.patchPods=true, or remove this key"}}
	}
	t := newTrigger(r, id, ref, config)
	if mayAuthenticate {
		t.called, t.incomplete = ref.Metadata, err
	}
	return t, nil
}

// CheckPins finds the first of these that Pin would refuse. It starts nothing.
func (r *Registry) CheckPins(refs []Ref) (index int, err error) {
	for i, ref := range refs {
		ref.IsFromFile = true
		_, err := r.parse(identity{}, ref)
		if err == nil {
			err = checkSize(ref)
		}
		if err == nil {
			err = r.triggerQuota.Take(ref.Namespace, 1)
		}
		if err != nil {
			return i, err
		}
		defer r.triggerQuota.Return(ref.Namespace, 1)
	}
	return 0, nil
}

// Pin is Get for a trigger that never expires, and has no KEDA object.
func (r *Registry) Pin(ref Ref) (*Trigger, error) {
	ref.IsFromFile = true
	t, err := r.Get(ref)
	if err == nil {
		t.pinned.Store(true)
	}
	return t, err
}

// find touches the trigger under the lock, so that it cannot expire in between.
func (r *Registry) find(id identity) *Trigger {
	r.mu.RLock()
	defer r.mu.RUnlock()
	t := r.triggers[id]
	if t == nil || t.IsSuperseded() {
		return nil
	}
	t.touch()
	return t
}

// add refuses rather than evicts, so that one tenant cannot push out another.
func (r *Registry) add(t *Trigger, ref Ref) (*Trigger, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return nil, ErrClosed
	}
	existing := r.triggers[t.identity]
	if existing != nil && !existing.IsSuperseded() {
		return existing, nil
	}
	if existing != nil {
		// It was not dropped after all. With useCachedMetrics, for one, only KEDA's poll calls it.
		t.callGap = min(time.Since(existing.LastAsked()), r.options.Expiry)
		r.remove(existing)
	}
	if err := r.triggerQuota.Take(t.Namespace, 1); err != nil {
		return nil, err
	}
	place, found := r.place(t.Namespace, t.Name)
	if !found {
		w := newWorkload(t.Namespace, t.Name)
		if entry, isSaved := r.archive.take(w); isSaved {
			w.restore(entry)
		}
		r.workloads = slices.Insert(r.workloads, place, w)
	}
	t.Workload = r.workloads[place]
	t.decider = t.inherit(t.Config)
	t.touch()
	r.triggers[t.identity] = t
	siblings := t.Workload.list()
	t.Workload.setTriggers(append(slices.Clip(siblings), t))
	for _, sibling := range siblings {
		// The views need not wait for the sibling's next tick.
		if sibling.isDroppedFor(t) {
			sibling.superseded.Store(true)
		}
	}
	r.pacer.add(newLoop(t, ref))
	return t, nil
}

// expire removes a trigger that nobody uses, and reports whether it did.
func (r *Registry) expire(t *Trigger) bool {
	if !t.isUnused() || t.outlastsPause() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A call may have come before the lock was ours.
	if !t.isUnused() {
		return false
	}
	r.remove(t)
	return true
}

// remove needs the lock. The trigger may have been removed already.
func (r *Registry) remove(t *Trigger) {
	if r.triggers[t.identity] != t {
		return
	}
	delete(r.triggers, t.identity)
	r.triggerQuota.Return(t.Namespace, 1)
	others := slices.DeleteFunc(slices.Clone(t.Workload.list()), func(other *Trigger) bool { return other == t })
	t.Workload.setTriggers(others)
	if r.options.Store != nil {
		t.leave()
	}
	if place, _ := r.place(t.Namespace, t.Name); len(others) == 0 {
		r.workloads = slices.Delete(r.workloads, place, place+1)
		r.archive.shelve(t.Workload, r.options.MaxTriggers)
	}
}

// Workloads returns them all, by namespace and name.
func (r *Registry) Workloads() []*Workload {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.workloads)
}

// Workload returns nil if there is none of that name.
func (r *Registry) Workload(namespace, name string) *Workload {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if place, found := r.place(namespace, name); found {
		return r.workloads[place]
	}
	return nil
}

// place returns where a workload is in the list, or would be. It needs the lock.
func (r *Registry) place(namespace, name string) (index int, found bool) {
	return slices.BinarySearchFunc(r.workloads, name, func(w *Workload, name string) int {
		return cmp.Or(cmp.Compare(w.Namespace, namespace), cmp.Compare(w.Name, name))
	})
}

// Close stops every loop and waits for their connections to close. Get still returns the triggers that it had.
func (r *Registry) Close() {
	r.closedAt.CompareAndSwap(0, int64(r.uptime()))
	// Under the lock, so that no trigger is added afterwards.
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.pacer.stop()
}

// age stops growing at Close, so that the last snapshots answer for as long as a handover takes.
func (r *Registry) age(moment time.Time) time.Duration {
	return cmp.Or(time.Duration(r.closedAt.Load()), r.uptime()) - moment.Sub(r.epoch)
}

// uptime stands for the present time where that is kept in an atomic number.
func (r *Registry) uptime() time.Duration { return time.Since(r.epoch) }
