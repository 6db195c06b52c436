package inspect

import (
	"iter"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
)

// Reading is one signal of a snapshot, with its vote. Its age counts up to now.
type Reading struct {
	Signal policy.Signal
	signal.Status
	// Value is demand, the latency percentile in seconds, or memory use from 0 to 1.
	Value float64
	// Vote abstains, with no reason, for a signal that the policy does not poll.
	Vote policy.Vote
}

// Readings yields the signals that are turned on, the queue first. The trigger must have a snapshot.
func (t Trigger) Readings(now time.Time) iter.Seq[Reading] {
	return func(yield func(Reading) bool) {
		next := func(name policy.Signal, status signal.Status, value float64) bool {
			status.Age += max(now.Sub(t.ReadAt), 0)
			reading := Reading{name, status, value, policy.Vote{Signal: name, Abstains: true}}
			for _, vote := range t.Snapshot.Decision.Votes {
				if vote.Signal == name {
					reading.Vote = vote
				}
			}
			return yield(reading)
		}
		o := &t.Snapshot.Observation
		if !next(policy.Queue, o.Queue.Status, o.Queue.Demand()) {
			return
		}
		if t.Config.LatencySource != "" && !next(policy.Latency, o.Latency.Status, o.Latency.Value.Seconds()) {
			return
		}
		if t.Config.MemorySource != "" {
			next(policy.Memory, o.Memory.Status, o.Memory.Used)
		}
	}
}
