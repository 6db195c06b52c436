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
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload/history"
)

const (
	// firstSampleWait keeps a trigger's first answer within three seconds.
	firstSampleWait = 2800 * time.Millisecond
	// slowestSample is Kubernetes, the sources and the writes to pods and to the ScaledObject all running into
	// their deadlines.
	slowestSample = 4 * stepTimeout

	maxStreamsPerTrigger = 256
)

// Trigger is one set of metadata that KEDA sends, or one entry of the workloads file.
// Its exported fields never change.
type Trigger struct {
	Namespace, Name string
	// ID tells triggers of one workload apart. It covers no secret, so two triggers that differ only in
	// their credentials share it.
	ID string
	// Metadata holds the keys that may be shown.
	Metadata map[string]string
	// Config is what the call's metadata says. It lacks whatever a TriggerAuthentication adds.
	Config   *trigger.Config
	Workload *Workload

	registry    *Registry
	identity    identity
	scaleTarget *ScaleTarget
	limits      Limits
	// called is the call's metadata. It is nil for a trigger that can have no authenticationRef.
	called map[string]string
	// incomplete is what is wrong with that metadata alone. While it is set, Config is only an outline.
	incomplete error
	// callGap is how long KEDA once left this trigger uncalled while it called others of the workload.
	callGap time.Duration
	// asked is the time of the last call, since the registry's epoch.
	asked  atomic.Int64
	pinned atomic.Bool
	// superseded is set once KEDA has moved on. The trigger is no longer sampled, and a call replaces it.
	superseded atomic.Bool

	latest atomic.Pointer[Snapshot]
	// emptyAt is the registry's uptime when the source last saw the queue empty during a rest.
	emptyAt atomic.Int64
	// sampled is closed once there is a snapshot.
	sampled chan struct{}

	// mu guards the fields below.
	mu sync.Mutex
	// decider is a pointer, since a copy on the stack would stay with the goroutine of the trigger's stream.
	decider *policy.Decider
	// current is the configuration that the decider has learned with.
	current *trigger.Config
	streams []chan struct{}
	// hadStream stays set after the last stream has closed.
	hadStream bool
	recent    history.Recent
	changes   []Change
}

// Snapshot is one sample and the decision taken on it. It never changes.
type Snapshot struct {
	At          time.Time
	Observation signal.Observation
	// Decision's warnings include those of the sources.
	Decision policy.Decision
	// Invalid holds the mistakes of metadata that no authenticationRef turned out to complete.
	Invalid error
}

// wakes reports whether KEDA should hear that the workload is active.
func (s *Snapshot) wakes() bool { return s != nil && s.Decision.Active && s.Decision.Fault == "" }

// keepsEveryPod reports an answer on which nothing is scaled in.
func (s *Snapshot) keepsEveryPod() bool {
	return s.wakes() && s.Decision.Replicas >= s.Decision.Current
}

func newTrigger(registry *Registry, id identity, ref Ref, config *trigger.Config) *Trigger {
	sum := digest(config.Public)
	t := &Trigger{
		Namespace: ref.Namespace, Name: ref.Name, ID: hex.EncodeToString(sum[:4]), Metadata: config.Public, Config: config,
		current: config, registry: registry, identity: id, scaleTarget: ref.Target, limits: ref.Limits,
		sampled: make(chan struct{}),
	}
	t.pinned.Store(ref.IsFromFile)
	return t
}

// Latest returns the snapshot that calls are answered from, or nil before the first. One that has
// grown stale carries a fault.
func (t *Trigger) Latest() *Snapshot {
	snapshot := t.latest.Load()
	if snapshot == nil {
		return nil
	}
	age := t.registry.age(t.readAt(snapshot))
	if age <= 2*(t.registry.options.Interval+slowestSample) || t.IsSuperseded() {
		return snapshot
	}
	stale := *snapshot
	stale.Decision.Fault = fmt.Sprintf("the last sample is %s old: inferscale may be short of CPU",
		age.Round(time.Second))
	return &stale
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
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.streams) >= maxStreamsPerTrigger {
		text := fmt.Sprintf("this trigger has reached its limit of %d streams: close some", maxStreamsPerTrigger)
		return nil, nil, &fair.LimitError{Text: text}
	}
	// A trigger's first stream is always let in, so that no tenant can use up another's.
	if len(t.streams) > 0 {
		if err := t.registry.extraStreamQuota.Take(t.Namespace, 1); err != nil {
			return nil, nil, err
		}
	}
	stream := make(chan struct{}, 1)
	t.streams, t.hadStream = append(t.streams, stream), true
	if t.Latest().wakes() {
		stream <- struct{}{}
	}
	return stream, func() { t.closeStream(stream) }, nil
}

func (t *Trigger) closeStream(stream chan struct{}) {
	t.touch()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams = slices.DeleteFunc(t.streams, func(other chan struct{}) bool { return other == stream })
	if len(t.streams) > 0 {
		t.registry.extraStreamQuota.Return(t.Namespace, 1)
	}
}

func (t *Trigger) publish(snapshot *Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A stream that opened while the snapshot was stale has not heard of it.
	wasAwake := t.Latest().wakes()
	previous := t.latest.Swap(snapshot)
	if previous == nil {
		close(t.sampled)
	}
	t.noteChange(previous, snapshot)
	if snapshot.wakes() && !wasAwake {
		t.wakeStreams()
	}
}

func (t *Trigger) pushWake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakeStreams()
}

// wakeStreams needs mu.
func (t *Trigger) wakeStreams() {
	for _, stream := range t.streams {
		select {
		case stream <- struct{}{}:
		default:
		}
	}
}

func (t *Trigger) touch() { t.asked.Store(int64(t.registry.uptime())) }

func (t *Trigger) isUnused() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.streams) == 0 && !t.Pinned() && time.Since(t.LastAsked()) >= t.registry.options.Expiry
}

// LastAsked is the time of the trigger's last call.
func (t *Trigger) LastAsked() time.Time { return t.registry.epoch.Add(time.Duration(t.asked.Load())) }

// Pinned reports whether the trigger came from a file rather than from KEDA.
func (t *Trigger) Pinned() bool { return t.pinned.Load() }

// ScaleTarget is nil for a trigger of a KEDA object.
func (t *Trigger) ScaleTarget() *ScaleTarget { return t.scaleTarget }
