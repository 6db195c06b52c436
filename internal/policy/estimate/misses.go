package estimate

import (
	"math"

	"github.com/inferscale/inferscale/internal/trigger"
)

// misses follows the requests that miss the latency target, and tells those that waited too long from
// those that ran too slowly.
type misses struct {
	// pressure is Model.MissPressure.
	pressure float64
	// queuedAt is when work last waited for half the slack, and overdueAt for so long that it had to miss.
	queuedAt, overdueAt Moment
}

// update spends the budget of misses, or earns it back. It returns Flow.SlowMisses.
func (s *misses) update(config Config, e *Estimate, flow Flow) (slowMisses float64) {
	m, oldest := flow.Model, e.Queue.OldestAge.Seconds()
	proven := provenMisses(config, e, flow.Completed)

	if max(m.expectedWait(e), oldest) > m.Slack/queuedSlackDivisor {
		s.queuedAt = MomentAt(e.Clock.Covered)
	}
	var byWaiting float64
	if isInLatencyWindow(s.queuedAt, config, e.Clock) {
		byWaiting = proven
	}
	// This needs no histogram, and knows of a miss before the request has finished.
	if oldest > m.Target-m.TargetService {
		s.overdueAt = MomentAt(e.Clock.Covered)
		byWaiting = max(byWaiting, flow.Started)
	}

	s.pressure = min(s.pressure+pressurePerMiss*overBudget(byWaiting, flow), 1)
	s.pressure *= math.Exp(-flow.Seconds / pressureFade)
	if s.pressure < leastPressure || m.Unreachable {
		s.pressure = 0
	}

	if isInLatencyWindow(s.overdueAt, config, e.Clock) {
		return overBudget(0, flow)
	}
	return overBudget(proven, flow)
}

// overBudget counts in requests, or in seconds of requests where more than one finishes a second.
func overBudget(missed float64, flow Flow) float64 {
	return (missed - missBudget*flow.Completed) / max(flow.Completed/flow.Seconds, 1)
}

// provenMisses counts the requests since the previous reading that are sure to have missed the target.
func provenMisses(config Config, e *Estimate, completed float64) (missed float64) {
	reading, target := e.Latency, config.Latency.Target
	if config.Traits.Latency == trigger.LatencyPercentile && reading.HasValue() && reading.Above > target {
		return percentileMissShare * completed
	}
	for _, bucket := range reading.Finished {
		if bucket.Above >= target && bucket.Count > 0 {
			missed += min(bucket.Count, MaxReplicas)
		}
	}
	return missed
}

// isInLatencyWindow reports whether what happened at a moment could account for what the window shows.
func isInLatencyWindow(then Moment, config Config, clock Clock) bool {
	return then.Set && clock.Covered-then.At <= config.Latency.Window+config.Latency.Target
}
