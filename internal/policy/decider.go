package policy

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Decider takes one trigger's readings as its sources give them, in the server and the simulator alike. The zero
// value is a new trigger.
type Decider struct {
	state State
	// first and latest are the times of those samples. A restart or an edit keeps them.
	first, latest time.Time
	// estimator is nil until the first sample. It belongs to one trigger's scaling keys, and cannot be copied.
	estimator *latency.Estimator
}

// Decide fills in what the sources leave out, in place, and returns the answer.
func (d *Decider) Decide(config Config, observation *signal.Observation, now time.Time) Decision {
	if d.estimator == nil {
		d.estimator = latency.NewEstimator(config.Scaling)
	}
	if d.first.IsZero() {
		d.first = now
	}
	d.latest = now
	d.estimator.Complete(now, observation)
	return Decide(config, &d.state, observation, now)
}

// Edit adapts the decider to other keys for the same work.
func (d *Decider) Edit(before, after *trigger.Scaling) {
	if *before != *after {
		d.estimator = nil
	}
	d.state.Edit(before, after)
}

// Copy returns a decider that has learned the same, for a trigger that takes this one's place.
func (d *Decider) Copy() *Decider { return &Decider{state: d.state, first: d.first, latest: d.latest} }

// LearningSince is the time of the first sample that it has learned from, or zero.
func (d *Decider) LearningSince() time.Time { return d.first }

// IsReplaceable reports that it knows too little to be missed: it is only minutes old, and holds no lost work.
func (d *Decider) IsReplaceable(now time.Time) bool {
	const young = 5 * time.Minute
	return d.first.IsZero() || now.Sub(d.first) <= young && !d.state.guard.HoldsLostWork()
}
