// Package workload runs one sampling loop per trigger and keeps its latest snapshot.
package workload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	defaultExpiry = 10 * time.Minute
	// maxNameLength is Kubernetes' own limit.
	maxNameLength = 253
)

// ErrClosed is returned once the registry is shutting down.
var ErrClosed = errors.New("inferscale is shutting down")

// LimitError reports a request that was refused to protect the other triggers.
type LimitError struct{ text string }

func (e *LimitError) Error() string { return e.text }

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
	// OnRead, if set, hears of every read of a source.
	OnRead func(name trigger.Source, took time.Duration, failed bool)
	Log    *zap.Logger
}

// Ref is a trigger as its caller describes it.
type Ref struct {
	Namespace, Name string
	Metadata        map[string]string
	// Target is set for a workload that has no KEDA object.
	Target *ScaleTarget
}

// ScaleTarget names an object with a scale subresource.
type ScaleTarget struct{ APIVersion, Kind, Name string }

// identity covers secrets too, so a trigger never sees what another's credentials read.
type identity struct {
	namespace, name string
	metadata        [sha256.Size]byte
}

// Registry holds the live triggers.
type Registry struct {
	options Options
	// epoch is the origin of every loop's ticks.
	epoch  time.Time
	ctx    context.Context
	cancel context.CancelFunc
	loops  sync.WaitGroup

	// mu guards the fields below, and is never held during I/O.
	mu       sync.RWMutex
	triggers map[identity]*Trigger
	// sorted holds the same triggers by namespace and name.
	sorted       []*Trigger
	perNamespace map[string]int
	streams      int
	added        int
}

// NewRegistry returns an empty registry. Close it to stop its loops.
func NewRegistry(options Options) *Registry {
	options.Expiry = cmp.Or(options.Expiry, defaultExpiry)
	ctx, cancel := context.WithCancel(context.Background())
	return &Registry{
		options: options, epoch: time.Now(), ctx: ctx, cancel: cancel,
		triggers: make(map[identity]*Trigger), perNamespace: make(map[string]int),
	}
}

// Get returns a trigger's workload, starting its loop on first sight, and postpones its expiry. The
// error is trigger.Mistakes, a *LimitError or ErrClosed.
func (r *Registry) Get(ref Ref) (*Trigger, error) {
	if len(ref.Namespace) > maxNameLength || len(ref.Name) > maxNameLength {
		return nil, trigger.Mistakes{{Key: "name", Text: fmt.Sprintf("the name and namespace may have at most %d bytes each", maxNameLength)}}
	}
	if err := trigger.CheckSize(ref.Metadata); err != nil {
		return nil, err
	}
	id := identity{ref.Namespace, ref.Name, digest(ref.Metadata)}
	r.mu.RLock()
	t := r.triggers[id]
	if t != nil {
		t.touch()
	}
	r.mu.RUnlock()
	if t != nil {
		return t, nil
	}

	config, err := r.options.Schema.Parse(ref.Metadata)
	if err != nil {
		return nil, err
	}
	if config.ProtectBusyPods && r.options.Follow == nil {
		return nil, trigger.Mistakes{{Key: "protectBusyPods", Text: "needs Kubernetes access: " +
			"run inferscale in the cluster with the chart value rbac.patchPods=true, or remove this key"}}
	}
	return r.add(id, newTrigger(r, ref, config))
}

// Pin is Get for a trigger that never expires.
func (r *Registry) Pin(ref Ref) (*Trigger, error) {
	t, err := r.Get(ref)
	if err == nil {
		t.pinned.Store(true)
	}
	return t, err
}

// add refuses rather than evicts, so that one tenant cannot push out another.
func (r *Registry) add(id identity, t *Trigger) (*Trigger, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch existing := r.triggers[id]; {
	case r.ctx.Err() != nil:
		return nil, ErrClosed
	case existing != nil:
		return existing, nil
	case r.perNamespace[id.namespace] >= r.options.MaxPerNamespace:
		return nil, &LimitError{fmt.Sprintf("this namespace has reached its limit of %d triggers: "+
			"remove some, which expire after %s, or raise --max-triggers-per-namespace", r.options.MaxPerNamespace, r.options.Expiry)}
	case len(r.triggers) >= r.options.MaxTriggers:
		return nil, &LimitError{fmt.Sprintf("inferscale has reached its limit of %d triggers: "+
			"remove some, which expire after %s, or raise --max-triggers", r.options.MaxTriggers, r.options.Expiry)}
	}
	t.touch()
	t.identity, t.phase = id, r.added%phases
	r.added++
	r.triggers[id] = t
	i, _ := slices.BinarySearchFunc(r.sorted, id, byName)
	r.sorted = slices.Insert(r.sorted, i, t)
	r.perNamespace[id.namespace]++
	r.loops.Add(1)
	t.start(r.ctx, r.loops.Done)
	return t, nil
}

// expire removes a workload that nobody uses, and reports whether it did.
func (r *Registry) expire(t *Trigger) bool {
	unused := func() bool {
		return !t.pinned.Load() && t.streams.Load() == 0 && time.Since(t.LastAsked()) >= r.options.Expiry
	}
	if !unused() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !unused() {
		return false
	}
	delete(r.triggers, t.identity)
	r.sorted = slices.DeleteFunc(r.sorted, func(other *Trigger) bool { return other == t })
	if r.perNamespace[t.Namespace]--; r.perNamespace[t.Namespace] == 0 {
		delete(r.perNamespace, t.Namespace)
	}
	return true
}

// List returns the triggers by namespace and name. It does not postpone their expiry.
func (r *Registry) List() []*Trigger {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.sorted)
}

// Named is List for the triggers of one object.
func (r *Registry) Named(namespace, name string) []*Trigger {
	r.mu.RLock()
	defer r.mu.RUnlock()
	id := identity{namespace: namespace, name: name}
	first, _ := slices.BinarySearchFunc(r.sorted, id, byName)
	end := first
	for end < len(r.sorted) && byName(r.sorted[end], id) == 0 {
		end++
	}
	return slices.Clone(r.sorted[first:end])
}

func byName(t *Trigger, id identity) int {
	return cmp.Or(cmp.Compare(t.Namespace, id.namespace), cmp.Compare(t.Name, id.name))
}

// Close stops every loop and waits for their connections to close.
func (r *Registry) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.loops.Wait()
}

func digest(metadata map[string]string) [sha256.Size]byte {
	// These stay on the stack for ordinary triggers, since every call comes through here.
	names, text := make([]string, 0, 32), make([]byte, 0, 1024)
	for name := range metadata {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		for _, part := range [...]string{name, metadata[name]} {
			text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
		}
	}
	return sha256.Sum256(text)
}
