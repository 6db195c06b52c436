package workload

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// firstSampleWait keeps a trigger's first answer within three seconds.
	firstSampleWait = 2800 * time.Millisecond
	// slowestSample is Kubernetes, the sources and the marking of pods all running into their deadlines.
	slowestSample = 3 * stepTimeout

	maxStreamsPerTrigger = 256
	// streamsPerTrigger, times the limit on triggers, is the limit on streams in all.
	streamsPerTrigger = 2
)

// Workload is one live trigger. Its exported fields never change.
type Workload struct {
	Namespace, Name string
	// ID tells triggers of one object apart. It covers no secret, so two triggers that differ only in
	// their credentials share it.
	ID string
	// Metadata holds the keys that may be shown.
	Metadata map[string]string
	Config   *trigger.Config

	registry *Registry
	identity identity
	target   *ScaleTarget
	phase    int
	// asked is the time of the last call, since the registry's epoch.
	asked   atomic.Int64
	streams atomic.Int32
	pinned  atomic.Bool

	latest  atomic.Pointer[Snapshot]
	sampled chan struct{}

	// mu guards the fields below.
	mu       sync.Mutex
	watchers []chan struct{}
	history  history
}

// Snapshot is one sample and the decision taken on it. It never changes.
type Snapshot struct {
	At          time.Time
	Observation signal.Observation
	// Decision's warnings include those of the sources.
	Decision policy.Decision
	// Denied means that the decision's fault is a missing right rather than an outage.
	Denied bool
}

// wakes reports whether KEDA should hear that the workload is active.
func (s *Snapshot) wakes() bool { return s != nil && s.Decision.Active && s.Decision.Fault == "" }

func newWorkload(registry *Registry, ref Ref, config *trigger.Config) *Workload {
	public := trigger.Public(ref.Metadata)
	sum := digest(public)
	return &Workload{
		Namespace: ref.Namespace, Name: ref.Name, ID: hex.EncodeToString(sum[:4]), Metadata: public, Config: config,
		registry: registry, target: ref.Target, sampled: make(chan struct{}),
	}
}

// Latest returns the snapshot that calls are answered from, or nil before the first. One that has
// grown stale carries a fault.
func (w *Workload) Latest() *Snapshot {
	snapshot := w.latest.Load()
	if snapshot == nil {
		return nil
	}
	if age := time.Since(snapshot.At); age > 2*(w.registry.options.Interval+slowestSample) {
		stale := *snapshot
		stale.Decision.Fault = fmt.Sprintf("the last sample is %s old: inferscale may be short of CPU", age.Round(time.Second))
		return &stale
	}
	return snapshot
}

// Await is Latest, but waits briefly for a new trigger's first sample.
func (w *Workload) Await(ctx context.Context) (*Snapshot, error) {
	if snapshot := w.Latest(); snapshot != nil {
		return snapshot, nil
	}
	select {
	case <-w.sampled:
		return w.Latest(), nil
	case <-time.After(firstSampleWait):
		return nil, errors.New("the first sample is taking too long: Kubernetes or a source is slow to answer")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// WatchWakes returns a channel that receives when the workload turns active, and at once if it is.
// The trigger does not expire until stop is called.
func (w *Workload) WatchWakes() (wakes <-chan struct{}, stop func(), err error) {
	if err := w.countStream(1); err != nil {
		return nil, nil, err
	}
	watcher := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchers = append(w.watchers, watcher)
	if w.Latest().wakes() {
		watcher <- struct{}{}
	}
	return watcher, func() {
		w.touch()
		_ = w.countStream(-1) // Leaving cannot pass a limit.
		w.mu.Lock()
		defer w.mu.Unlock()
		w.watchers = slices.DeleteFunc(w.watchers, func(other chan struct{}) bool { return other == watcher })
	}, nil
}

func (w *Workload) countStream(change int32) error {
	r := w.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	// A trigger's first stream is always let in, so that no tenant can use up another's.
	limit, open := streamsPerTrigger*r.options.MaxTriggers, w.streams.Load()
	if change > 0 && (open >= maxStreamsPerTrigger || open > 0 && r.streams >= limit) {
		return &LimitError{fmt.Sprintf("too many open streams: the limit is %d for a trigger and %d in all; close some",
			maxStreamsPerTrigger, limit)}
	}
	r.streams += int(change)
	w.streams.Add(change)
	return nil
}

func (w *Workload) publish(snapshot *Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := w.latest.Swap(snapshot)
	if previous == nil {
		close(w.sampled)
	}
	w.history.add(previous, snapshot)
	if snapshot.wakes() && !previous.wakes() {
		for _, watcher := range w.watchers {
			select {
			case watcher <- struct{}{}:
			default:
			}
		}
	}
}

func (w *Workload) touch() { w.asked.Store(int64(time.Since(w.registry.epoch))) }

// LastAsked is the time of the trigger's last call.
func (w *Workload) LastAsked() time.Time { return w.registry.epoch.Add(time.Duration(w.asked.Load())) }

// Pinned reports whether the workload came from a file rather than from KEDA.
func (w *Workload) Pinned() bool { return w.pinned.Load() }
