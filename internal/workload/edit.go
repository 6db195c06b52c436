package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/trigger"
)

// KEDA presents an edited trigger as a new one, and its calls do not tell that from a second trigger of
// the same workload. But it calls all of a workload's triggers together, and closes the streams of those
// that it has dropped.
const (
	// supersededAfter is how much later another trigger must have been called. KEDA polls every 30 s by default.
	supersededAfter = 45 * time.Second
	// streamSupersededAfter applies to a trigger whose stream has closed while another has one open. KEDA
	// reopens a stream 2 s after a clean end.
	streamSupersededAfter = 5 * time.Second
)

// IsSuperseded reports whether KEDA has moved on to other triggers of the workload.
func (t *Trigger) IsSuperseded() bool { return t.superseded.Load() }

// supersede marks a trigger that KEDA has dropped, and reports whether it is marked.
func (r *Registry) supersede(t *Trigger) bool {
	if t.IsSuperseded() {
		return true
	}
	if siblings := t.Workload.list(); len(siblings) == 1 || !t.isDroppedFor(siblings...) {
		return false
	}
	// A call may come before the lock is ours, and none must be answered by a trigger that has stopped.
	r.mu.Lock()
	defer r.mu.Unlock()
	t.superseded.Store(t.isDroppedFor(t.Workload.list()...))
	return t.IsSuperseded()
}

// isDroppedFor reports whether KEDA has moved on to one of the others.
func (t *Trigger) isDroppedFor(others ...*Trigger) bool {
	hasStream, hadStream := t.streamHistory()
	if hasStream || t.Pinned() {
		return false
	}
	idleFor := time.Since(t.LastAsked())
	return slices.ContainsFunc(others, func(other *Trigger) bool {
		calledLater := other.LastAsked().Sub(t.LastAsked())
		otherHasStream, _ := other.streamHistory()
		streamMoved := hadStream && otherHasStream && calledLater >= 0 && idleFor > streamSupersededAfter
		return calledLater > supersededAfter+t.callGap || streamMoved
	})
}

func (t *Trigger) streamHistory() (has, had bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.streams) > 0, t.hadStream
}

// inherit keeps what was learned across an edit, which KEDA presents as a new trigger. Of the
// workload's other triggers that read the same work, the one that was called last hands on its state.
// If there is none, the saved state does.
func (t *Trigger) inherit(config *trigger.Config) *policy.Decider {
	var decider *policy.Decider
	var predecessor *Trigger
	for _, other := range slices.Backward(t.Workload.list()) {
		// An entry of the workloads file may have the same name and scale something else.
		if other == t || other.scaleTarget != t.scaleTarget || other.isOutOfDate() {
			continue
		}
		if predecessor != nil && !other.LastAsked().After(predecessor.LastAsked()) {
			continue
		}
		other.mu.Lock()
		if other.current.Work() == config.Work() {
			predecessor = other
			decider = other.decider.Copy()
			decider.Edit(&other.current.Scaling, &config.Scaling)
		}
		other.mu.Unlock()
	}
	if decider == nil {
		decider = cmp.Or(t.claim(config), new(policy.Decider))
	}
	return decider
}

// isOutOfDate reports a trigger that has stopped. One that stopped just now may have a successor which is
// still waiting for its address, from a Secret.
func (t *Trigger) isOutOfDate() bool {
	if !t.IsSuperseded() {
		return false
	}
	last := t.latest.Load()
	return last == nil || time.Since(t.readAt(last)) > t.registry.options.Interval+slowestSample
}

// startOver treats a trigger whose Secret has named other work as if it were new.
func (t *Trigger) startOver(config *trigger.Config) {
	decider := t.inherit(config)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.decider, t.current = decider, config
}
