package policy

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// missBudget is the share of requests that may miss the target, with a margin under 1%.
	missBudget = 0.007
	// strainPerMiss takes the strain to its limit after 50 misses, or 50 seconds of them.
	strainPerMiss = 0.02
	// strainFade is how slowly, in seconds, strain wears off with no requests at all.
	strainFade = 1000

	reliefPerMiss = 0.07
	// leastRelief keeps a stray miss from casting a vote.
	leastRelief = 0.02
	// maxRelief keeps latency's vote within twice the replicas that the load would fill.
	maxRelief = 0.5
	// reliefRetry is how long relief rests after it has failed.
	reliefRetry = 6 * time.Hour
)

// feedback is what missed targets have taught.
type feedback struct {
	// strain runs from 0 to 1 as requests miss the target by waiting.
	strain float64
	// queuedAt is when work last waited for a good part of the slack, and overdueAt for all the target.
	queuedAt, overdueAt optionalMoment

	// relief is the share of each replica's slots to leave empty, because a server that batches runs
	// faster so. futile is what further misses would have added to it at its limit.
	relief, futile float64
	gaveUpAt       optionalMoment
}

// trackMisses spends the budget of misses, or earns it back.
func (r *round) trackMisses(m model, elapsed, started, completed float64) {
	f := &r.learned.feedback
	overspent := func(missed float64) float64 { return (missed - missBudget*completed) / max(completed/elapsed, 1) }
	proven, byWaiting := r.provenMisses(completed), 0.0
	if max(r.expectedWait(m), r.Queue.OldestAge.Seconds()) > m.slack/2 {
		f.queuedAt = moment(r.clock)
	}
	if r.lately(f.queuedAt) {
		byWaiting = proven
	}
	// This needs no histogram, and knows of a miss before the request has finished.
	if r.Queue.OldestAge.Seconds() > m.target-m.serviceShare {
		f.overdueAt, byWaiting = moment(r.clock), max(byWaiting, started)
	}
	f.strain = min(f.strain+strainPerMiss*overspent(byWaiting), 1) * math.Exp(-elapsed/strainFade)
	if f.strain < 1e-3 || m.unreachable {
		f.strain = 0
	}

	mayBatch := r.Concurrency > 1 && r.Traits.Latency != trigger.LatencyEstimated
	if !mayBatch || m.unreachable || r.gaveUp() {
		f.relief, f.futile = 0, 0
		return
	}
	if r.lately(f.overdueAt) {
		proven = 0
	}
	relief := f.relief + reliefPerMiss*overspent(proven)
	if f.relief = clamp(relief, 0, maxRelief); r.ready >= r.current && r.readingsAreFresh() && r.current >= smallestStepDown(r.reliefReplicas(m)) {
		f.futile = max(f.futile+relief-maxRelief, 0)
	}
	if f.futile > maxRelief {
		f.gaveUpAt = moment(r.clock)
	}
}

// provenMisses counts the requests since the previous reading that are sure to have missed the target.
func (r *round) provenMisses(completed float64) (missed float64) {
	reading, target := r.Latency, r.Config.Latency.Target
	if r.Traits.Latency == trigger.LatencyPercentile && reading.HasValue() && reading.Above > target {
		// A p99 alone shows only that more than 1% missed.
		return 0.02 * completed
	}
	for _, bucket := range reading.Finished {
		if bucket.Above >= target && bucket.Count > 0 {
			missed += min(bucket.Count, maxReplicas)
		}
	}
	return missed
}

// lately reports whether what happened at a moment could account for what the latency window shows.
func (r *round) lately(then optionalMoment) bool {
	return then.set && r.clock-then.at <= r.Config.Latency.Window+r.Config.Latency.Target
}

func (r *round) gaveUp() bool {
	at := r.learned.feedback.gaveUpAt
	return at.set && r.clock-at.at < reliefRetry
}

func (r *round) reliefReplicas(m model) int {
	return replicasFor(r.load(r.learned.measured.recent, m), m.slots*(1-r.learned.feedback.relief))
}

// learnedLatencyVote answers requests that miss the target by running slowly. Those that miss it by
// waiting are the queue's concern.
func (r *round) learnedLatencyVote(m model) Vote {
	reading, target, f := r.Latency, r.Config.Latency.Target, &r.learned.feedback
	vote := Vote{Signal: Latency, Abstains: true, Reason: reading.Cause}
	if !reading.HasValue() {
		return vote
	}
	action := "the queue's vote allows for it"
	missing := reading.Above > target || reading.Above == target && reading.AtMost > target
	switch {
	case f.relief > leastRelief:
		vote.Replicas, vote.Abstains = min(r.reliefReplicas(m), 2*r.decision.Votes[0].Replicas), false
		action = fmt.Sprintf("leaving %.0f%% of each replica empty, since requests missed it as they ran", 100*f.relief)
	case missing && r.gaveUp():
		action = "muted, because half-empty replicas missed it too"
		r.decision.TargetUnreachable = true
		r.warn("latency is muted: requests take longer than latencyTarget even on half-empty replicas")
	case missing && !r.lately(f.queuedAt):
		action = "requests miss it without waiting"
	}
	vote.Reason = "p99 " + DescribeP99(reading) + " against a target of " + brief(target) + ": " + action
	return vote
}
