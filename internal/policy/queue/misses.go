package queue

import (
	"cmp"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/trigger"
)

// misses follows the requests that miss the latency target, and tells those that waited too long from
// those that ran too slowly.
type misses struct {
	budget budget
	// queuedAt is when work last waited for half the slack, and overdueAt for so long that it had to miss.
	queuedAt, overdueAt estimate.Moment
	// waitedAt is when a request last missed for having waited.
	waitedAt estimate.Moment
}

func (s *misses) wereLately(clock estimate.Clock) bool {
	return s.waitedAt.Set && clock.Covered-s.waitedAt.At < usedMemory
}

// update spends the budget of misses, or earns it back. It returns Flow.Waited and Flow.SlowMisses.
func (s *misses) update(config Config, e *estimate.Estimate, flow Flow) (waited, slowMisses float64) {
	m, oldest := flow.Model, e.Queue.OldestAge.Seconds()
	if max(m.expectedWait(e), oldest) > m.Slack/queuedSlackDivisor {
		s.queuedAt = estimate.MomentAt(e.Clock.Covered)
	}
	if oldest > m.Target-m.TargetService {
		s.overdueAt = estimate.MomentAt(e.Clock.Covered)
	}

	proven := provenMisses(config, e, flow.Completed)
	waited, unavoidable := s.blame(config, e, flow, proven)
	if waited > 0 {
		s.waitedAt = estimate.MomentAt(e.Clock.Covered)
	}
	avoidable := waited
	if isAtMost := e.Fleet.Max > 0 && e.Fleet.Ready >= e.Fleet.Max; isAtMost || m.Unreachable {
		// Asking for more would have changed nothing.
		avoidable = 0
	}
	s.budget.add(config, flow, avoidable, unavoidable)

	if isInLatencyWindow(s.overdueAt, config, e.Clock) {
		proven = 0
	}
	// This counts in requests, or in seconds of requests where more than one finishes a second.
	allowed := slowMissShare * config.Latency.MissShare() * flow.Completed
	return waited, (proven - allowed) / max(flow.Completed/flow.Seconds, 1)
}

// blame divides the misses since the previous reading by their cause.
func (s *misses) blame(config Config, e *estimate.Estimate, flow Flow, proven float64) (waited, unavoidable float64) {
	target := config.Latency.Target
	if e.Jobs.Timed && config.Latency.Kind == trigger.LatencyRequest {
		for _, job := range e.Jobs.Finished {
			switch {
			case job.Run > target:
				unavoidable += job.Count
			case job.Wait+job.Run > target:
				waited += job.Count
			}
		}
		return waited, unavoidable
	}

	// Counts and wide buckets hide misses, so they are also worked out from the wait.
	m := flow.Model
	wait := cmp.Or(e.Queue.OldestAge.Seconds(), m.expectedWait(e))
	lengths := assumedLengths(config, m)
	likely := flow.Started * (lengths.shareAbove(m.Target-wait) - lengths.shareAbove(m.Target))
	if isInLatencyWindow(s.queuedAt, config, e.Clock) {
		return max(likely, proven), 0
	}
	return likely, proven
}

// provenMisses counts the requests since the previous reading that are sure to have missed the target.
func provenMisses(config Config, e *estimate.Estimate, completed float64) (missed float64) {
	reading, target := e.Latency, config.Latency.Target
	if config.Traits.Latency == trigger.LatencyPercentile && reading.HasValue() && reading.Above > target {
		return percentileMisses * config.Latency.MissShare() * completed
	}
	for _, bucket := range reading.Finished {
		if bucket.Above >= target && bucket.Count > 0 {
			missed += min(bucket.Count, estimate.MaxReplicas)
		}
	}
	return missed
}

// isInLatencyWindow reports whether what happened at a moment could account for what the window shows.
func isInLatencyWindow(then estimate.Moment, config Config, clock estimate.Clock) bool {
	return then.Set && clock.Covered-then.At <= config.Latency.Window+config.Latency.Target
}
