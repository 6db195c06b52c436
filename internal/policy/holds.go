package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// peaks holds the votes that may yet be the highest of a cooldown, oldest and highest first.
type peaks struct {
	votes []peak
	// inherited is a fleet that no vote of ours accounts for.
	inherited      peak
	inheritedCause string
}

type peak struct {
	replicas int
	// at is on the evidence clock, so a cooldown does not run out while the queue cannot be read.
	at time.Duration
}

// record adds a vote and drops those that are too old or can never be the highest again.
func (p *peaks) record(vote peak, cooldown time.Duration) {
	votes := p.votes
	for len(votes) > 0 && vote.at-votes[0].at >= cooldown {
		votes = votes[1:]
	}
	for len(votes) > 0 && votes[len(votes)-1].replicas <= vote.replicas {
		votes = votes[:len(votes)-1]
	}
	if vote.replicas > 0 {
		votes = append(slices.Clip(votes), vote)
	}
	p.votes = votes
}

// takeOver keeps replicas for one cooldown, until there is evidence of what they do.
func (r *round) takeOver(replicas int, cause string) {
	if replicas > 0 {
		r.peaks.inherited, r.peaks.inheritedCause = peak{replicas, r.evidence}, cause
		r.activation.awake = true
	}
}

// holds returns the floors that apply now. Those at or below the vote have no effect.
func (r *round) holds(vote int, cooldown time.Duration) []Hold {
	var holds []Hold
	until := func(p peak, period time.Duration) time.Time { return r.now.Add(p.at + period - r.evidence) }

	if r.activation.awake || r.current > 0 {
		r.peaks.record(peak{vote, r.evidence}, cooldown)
	}
	if len(r.peaks.votes) > 0 && r.peaks.votes[0].replicas > vote {
		top := r.peaks.votes[0]
		holds = append(holds, Hold{HoldCooldown, top.replicas, "the highest vote of the last " + brief(cooldown), until(top, cooldown)})
	}
	if inherited, period := r.peaks.inherited, r.takeoverPeriod(cooldown); inherited.replicas > 0 && r.evidence-inherited.at < period {
		holds = append(holds, Hold{HoldTakeover, inherited.replicas, r.peaks.inheritedCause, until(inherited, period)})
	} else {
		r.peaks.inherited = peak{}
	}
	if r.Learned() {
		holds = r.appendLearnedHolds(holds)
	} else if occupied := min(replicasFor(r.Queue.Running, r.Concurrency), r.current); occupied > vote {
		holds = append(holds, Hold{Kind: HoldRunningWork, Replicas: occupied, Reason: count(r.Queue.Running) + " running"})
	}
	if since := r.activation.unservedSince; since.set && r.clock < since.at+r.StartDeadline {
		kept := 1
		if r.Queue.State == signal.Empty {
			// The queue is in the pods, so until one is ready nothing says how many are needed.
			kept = max(r.current, 1)
		}
		holds = append(holds, Hold{HoldFirstPod, kept, "the first pod is still starting", r.after(since.at + r.StartDeadline)})
	}
	return r.appendUnknownHolds(holds)
}

// appendUnknownHolds keeps the fleet as it is while part of the picture is missing.
func (r *round) appendUnknownHolds(holds []Hold) []Hold {
	kept := r.current
	if r.activation.awake {
		kept = max(kept, r.answer)
	}
	hold := func(what, cause string, until time.Time) {
		holds = append(holds, Hold{HoldUnknownSignal, kept, fmt.Sprintf("%s is unknown: %s", what, cause), until})
	}
	if r.Queue.State == signal.Unknown {
		hold("the queue", r.Queue.Cause, time.Time{})
	}
	if r.Fleet.State == signal.Unknown {
		hold("the fleet", r.Fleet.Cause, time.Time{})
	}
	limited := func(name Signal, status signal.Status, since *optionalMoment) {
		if status.State != signal.Unknown {
			*since = optionalMoment{}
			return
		}
		if !since.set {
			*since = moment(r.clock)
		}
		if deadline := since.at + r.UnknownHold; r.clock < deadline {
			hold(string(name), status.Cause, r.after(deadline))
		} else {
			r.warn("%s has been unknown for over %s and is ignored until it returns", name, brief(r.UnknownHold))
		}
	}
	if r.Config.LatencySource != "" {
		limited(Latency, r.Latency.Status, &r.latency.unknownSince)
	}
	if r.Config.MemorySource != "" {
		limited(Memory, r.Memory.Status, &r.memory.unknownSince)
	}
	return holds
}
