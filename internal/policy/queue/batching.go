package queue

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// emptySharePerMiss takes the empty share to its limit after about 7 misses, or 7 seconds of them.
	emptySharePerMiss = 0.07
	// leastEmptyShare keeps a stray miss from casting a vote.
	leastEmptyShare = 0.02
	// maxEmptyShare keeps latency's vote within twice the replicas that the load would fill.
	maxEmptyShare = 0.5
	// batchingRetry is how long latency stays muted after half-empty replicas missed the target too.
	batchingRetry = 6 * time.Hour
)

// batching is latency's vote under learned sizing. A server that batches runs each request faster when
// it holds fewer, so misses that waiting does not explain are answered by leaving slots empty.
type batching struct {
	// emptyShare is the share of each replica's slots to leave empty.
	emptyShare float64
	// unmetShare is what further misses would have added to it at its limit.
	unmetShare float64
	gaveUpAt   estimate.Moment
}

func (b *batching) isRelieving() bool { return b.emptyShare > leastEmptyShare }

func (b *batching) hasGivenUp(in input) bool {
	return b.gaveUpAt.Set && in.Clock.Covered-b.gaveUpAt.At < batchingRetry
}

func (b *batching) replicas(in input, m Model) int {
	return estimate.ReplicasFor(in.Work.Arrivals.Recent*m.Service, m.Slots*(1-b.emptyShare))
}

func (b *batching) learn(in input) {
	flow, fleet := in.Work.Flow, in.Fleet
	if flow.Seconds == 0 {
		return
	}
	mayBatch := in.Config.Slots() > 1 && in.Config.Traits.Latency != trigger.LatencyEstimated
	if !mayBatch || flow.Model.Unreachable || b.hasGivenUp(in) {
		b.emptyShare, b.unmetShare = 0, 0
		return
	}
	wanted := b.emptyShare + emptySharePerMiss*flow.SlowMisses
	b.emptyShare = min(max(wanted, 0), maxEmptyShare)

	// Misses count against the idea only once the fleet that it asks for is serving.
	isInEffect := fleet.Ready >= fleet.Current && fleet.ReadingsAreFresh &&
		fleet.Current >= plan.SmallestStepDown(b.replicas(in, flow.Model))
	if isInEffect {
		b.unmetShare = max(b.unmetShare+wanted-maxEmptyShare, 0)
	}
	if b.unmetShare > maxEmptyShare {
		b.gaveUpAt = estimate.MomentAt(in.Clock.Covered)
	}
}

func (b *batching) vote(in input, p *plan.Plan) {
	reading, target := in.Latency, in.Config.Latency.Target
	vote := plan.Abstain(plan.Latency, reading.Cause)
	if !reading.HasValue() {
		p.Add(vote)
		return
	}
	action := "the queue's vote allows for it"
	isMissing := plan.IsSurelyAbove(reading, float64(target))
	switch {
	case b.isRelieving():
		vote.Abstains = false
		vote.Replicas = min(b.replicas(in, in.Work.Model), plan.MaxQueueMultiple*p.Votes[0].Replicas)
		action = fmt.Sprintf("leaving %.0f%% of each replica empty, since requests missed it as they ran",
			100*b.emptyShare)
	case isMissing && b.hasGivenUp(in):
		action = "muted, because half-empty replicas missed it too"
		p.TargetUnreachable = true
		p.Warnings = append(p.Warnings,
			"latency is muted: requests take longer than latencyTarget even on half-empty replicas")
	case isMissing && missesWithoutWaiting(in):
		action = "requests miss it without waiting"
	}
	vote.Reason = plan.AgainstTarget(reading, in.Config.Latency) + ": " + action
	p.Add(vote)
}

// missesWithoutWaiting goes by the jobs' lengths where they are timed. Their percentile then covers hours,
// so it may show a queue that is long gone.
func missesWithoutWaiting(in input) bool {
	if lengths := in.Work.Lengths; lengths.Timed > 0 {
		return lengths.OverTarget > in.Config.Latency.MissShare()
	}
	return !in.Work.QueuedLately
}
