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

// Trigger is one live trigger. Its exported fields never change.
type Trigger struct {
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

func newTrigger(registry *Registry, ref Ref, config *trigger.Config) *Trigger {
	public := registry.options.Schema.Public(ref.Metadata)
	sum := digest(public)
	return &Trigger{
		Namespace: ref.Namespace, Name: ref.Name, ID: hex.EncodeToString(sum[:4]), Metadata: public, Config: config,
		registry: registry, target: ref.Target, sampled: make(chan struct{}),
	}
}

// Latest returns the snapshot that calls are answered from, or nil before the first. One that has
// grown stale carries a fault.
func (t *Trigger) Latest() *Snapshot {
	snapshot := t.latest.Load()
	if snapshot == nil {
		return nil
	}
	if age := time.Since(snapshot.At); age > 2*(t.registry.options.Interval+slowestSample) {
		stale := *snapshot
		stale.Decision.Fault = fmt.Sprintf("the last sample is %s old: inferscale may be short of CPU", age.Round(time.Second))
		return &stale
	}
	return snapshot
}

// Await is Latest, but waits briefly for a new trigger's first sample.
func (t *Trigger) Await(ctx context.Context) (*Snapshot, error) {
	if snapshot := t.Latest(); snapshot != nil {
		return snapshot, nil
	}
	select {
	case <-t.sampled:
		return t.Latest(), nil
	case <-time.After(firstSampleWait):
		return nil, errors.New("the first sample is taking too long: Kubernetes or a source is slow to answer")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// WatchWakes returns a channel that receives when the workload turns active, and at once if it is.
// The trigger does not expire until stop is called.
func (t *Trigger) WatchWakes() (wakes <-chan struct{}, stop func(), err error) {
	if err := t.countStream(1); err != nil {
		return nil, nil, err
	}
	watcher := make(chan struct{}, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers = append(t.watchers, watcher)
	if t.Latest().wakes() {
		watcher <- struct{}{}
	}
	return watcher, func() {
		t.touch()
		_ = t.countStream(-1) // Leaving cannot pass a limit.
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watchers = slices.DeleteFunc(t.watchers, func(other chan struct{}) bool { return other == watcher })
	}, nil
}

func (t *Trigger) countStream(change int32) error {
	r := t.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	// A trigger's first stream is always let in, so that no tenant can use up another's.
	limit, open := streamsPerTrigger*r.options.MaxTriggers, t.streams.Load()
	if change > 0 && (open >= maxStreamsPerTrigger || open > 0 && r.streams >= limit) {
		return &LimitError{fmt.Sprintf("too many open streams: the limit is %d for a trigger and %d in all; close some",
			maxStreamsPerTrigger, limit)}
	}
	r.streams += int(change)
	t.streams.Add(change)
	return nil
}

func (t *Trigger) publish(snapshot *Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous := t.latest.Swap(snapshot)
	if previous == nil {
		close(t.sampled)
	}
	t.history.add(previous, snapshot)
	if snapshot.wakes() && !previous.wakes() {
		for _, watcher := range t.watchers {
			select {
			case watcher <- struct{}{}:
			default:
			}
		}
	}
}

func (t *Trigger) touch() { t.asked.Store(int64(time.Since(t.registry.epoch))) }

// LastAsked is the time of the trigger's last call.
func (t *Trigger) LastAsked() time.Time { return t.registry.epoch.Add(time.Duration(t.asked.Load())) }

// Pinned reports whether the workload came from a file rather than from KEDA.
func (t *Trigger) Pinned() bool { return t.pinned.Load() }
