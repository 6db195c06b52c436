package policy

import (
	"math"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// missBudget is the share of requests that may miss the target, with a margin under 1%.
	missBudget = 0.007
	// strainPerMiss takes the strain to its limit after 50 misses, or 50 seconds of them.
	strainPerMiss = 0.02
	// strainFade is how slowly, in seconds, strain wears off with no requests at all.
	strainFade = 1000
)

// trackStrain counts the misses that waiting caused, which are those that more replicas can prevent.
func (r *round) trackStrain(m model, elapsed, started, completed float64) {
	learned := &r.learned
	if max(r.expectedWait(m), r.Queue.OldestAge.Seconds()) > m.slack/2 {
		learned.queuedAt = moment(r.clock)
	}
	missed := 0.0
	if r.queuedLately() && r.Observation.Latency.State != signal.Unknown {
		for _, bucket := range r.Observation.Latency.Finished {
			if bucket.Above >= r.Config.Latency.Target && bucket.Count > 0 {
				missed += min(bucket.Count, maxReplicas)
			}
		}
	}
	// This needs no histogram, and knows of a miss before the request has finished.
	if r.Queue.OldestAge.Seconds() > m.target-m.serviceShare {
		missed = max(missed, started)
	}
	strain := learned.strain + strainPerMiss*(missed-missBudget*completed)/max(completed/elapsed, 1)
	if strain < 1e-3 || m.unreachable {
		learned.strain = 0
	} else {
		learned.strain = min(strain, 1) * math.Exp(-elapsed/strainFade)
	}
}

// queuedLately reports whether waiting could account for what the latency window shows.
func (r *round) queuedLately() bool {
	queued := r.learned.queuedAt
	return queued.set && r.clock-queued.at <= r.Config.Latency.Window+r.Config.Latency.Target
}

// learnedLatencyVote deals with requests that miss the target without waiting. On a server that
// batches, emptier replicas run them faster, so it tries a step and keeps it if they do.
func (r *round) learnedLatencyVote() Vote {
	reading, target := r.Observation.Latency, r.Config.Latency.Target
	vote := Vote{Signal: Latency, Abstains: true, Reason: reading.Cause}
	if !reading.HasValue() {
		if reading.State == signal.Empty {
			r.latency.step = step{}
		}
		return vote
	}
	text := "p99 " + DescribeP99(reading) + " against a target of " + brief(target)
	slow := (reading.Above > target || reading.Above == target && reading.AtMost > target) && !r.queuedLately()
	batches := r.Concurrency > 1 && r.Config.Latency.Source != trigger.SourceQueue && !r.decision.TargetUnreachable
	if c := &r.latency; !batches || !slow && c.earned == 0 && c.step.to == 0 && c.muted.to == 0 {
		r.latency = correction{unknownSince: c.unknownSince}
		if vote.Reason = text + ": the queue's vote allows for it"; slow {
			vote.Reason = text + ": requests miss it without waiting, so more replicas would not help"
		}
		return vote
	}
	// A step is judged by the service time, which moves long before a wide bucket does.
	g := gauge{Status: reading.Status, name: Latency, value: r.decision.Learned.ServiceTime.Seconds(), text: text}
	if slow {
		g.level = high
	} else if float64(reading.AtMost) <= r.Config.Latency.DownRatio*float64(target) {
		g.level = low
	}
	vote = r.correct(&r.latency, g)
	// Holding keeps the replicas that steps earned, and not those that a backlog called for.
	vote.Replicas = min(vote.Replicas, max(r.latency.earned, r.latency.step.to))
	vote.Abstains = vote.Abstains || vote.Replicas == 0
	return vote
}
