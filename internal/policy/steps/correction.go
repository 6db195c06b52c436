package steps

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/signal"
)

// These are the tuning numbers of the latency and memory votes.
const (
	// stepDivisor makes a step up a fifth of the serving pods.
	stepDivisor = 5
	// leastImprovement is the fall that a step must bring. A signal that follows load falls by about a sixth.
	leastImprovement = 0.05
	// demandNoise is the rise in demand that does not yet excuse a step which failed.
	demandNoise = 0.1
	// markedChange is the relative change that makes an earlier finding out of date.
	markedChange = 0.25
	// settledWindows is how many latency windows a moving average takes to forget a smaller fleet.
	settledWindows = 3
)

// correction is what one signal remembers.
type correction struct {
	// mean is a moving average of the signal over the latency window.
	mean float64
	// lastVote is the latest vote that a reading supported.
	lastVote int

	// pending is the step up whose effect has yet to show.
	pending step
	// failed is a step that did not help, with the readings that followed it. It mutes the signal.
	failed step
	// firstHelpful is the earliest of a run of steps that seemed to help.
	firstHelpful step
	// provenSize is the size that such steps have reached, and provenDemand the demand at that size. The
	// latter is zero once demand has fallen well below it.
	provenSize   int
	provenDemand float64

	// shrinking is set from a vote to step down until the next step up is judged.
	shrinking bool
	// lastLowSizes holds the last two sizes at which the signal was low, the latest first.
	lastLowSizes [2]int
	// floor stops a second step down to a size that proved too small for provenDemand.
	floor int
}

func (c *correction) isMuted() bool { return c.failed.exists() }

// step is a step up and the readings that prompted it. The zero value is no step.
type step struct {
	from, to               int
	value, demand, waiting float64
	at                     time.Duration
}

func (s step) exists() bool { return s.to > 0 }

// corrector casts one signal's vote at one sample.
type corrector struct {
	*correction
	shared *State
	gauge  *gauge
	in     plan.Input
	// queueVote is this sample's, which may rest on a partial reading.
	queueVote int
}

func (s *State) vote(own *correction, g gauge, in plan.Input, p *plan.Plan) {
	c := corrector{correction: own, shared: s, gauge: &g, in: in, queueVote: p.Votes[0].Replicas}
	// A partial reading is a lower bound, so it proves only that the signal is high.
	if !g.HasValue() || g.Partial && g.level != high {
		p.Add(c.voteWithoutReading())
		return
	}
	c.mean += in.WindowWeight * (g.value - c.mean)
	c.judgePendingStep()
	c.reviewFindings()

	limit := c.limit()
	replicas, action := c.choose(limit)
	abstains := c.isMuted() && replicas == 0
	if replicas > limit {
		replicas = limit
		action += ", limited to twice the queue's count"
	}
	c.lastVote = replicas
	p.Add(plan.Vote{Signal: g.name, Replicas: replicas, Abstains: abstains, Reason: g.text + ": " + action})
	if c.isMuted() {
		p.TargetUnreachable = p.TargetUnreachable || g.name == plan.Latency
		p.Warnings = append(p.Warnings, string(g.name)+" is muted: more replicas did not improve it, "+
			"as happens with pre-allocated memory or slow requests")
	}
}

func (c *corrector) voteWithoutReading() plan.Vote {
	g := c.gauge
	if g.State != signal.Empty {
		return plan.Abstain(g.name, g.Cause)
	}
	c.pending = step{}
	outage := g.outage.Ended
	wasShortOutage := outage.Set && c.in.Clock.Covered < outage.At+c.in.Config.UnknownHold
	if wasShortOutage && c.shared.queueCount > 0 && c.lastVote > 0 {
		// An outage empties the window. Repeating the last vote starts its cooldown afresh.
		return plan.Vote{
			Signal: g.name, Replicas: min(c.lastVote, c.limit()), Reason: "back from an outage, with no reading yet",
		}
	}
	c.lastVote = 0
	return plan.Abstain(g.name, g.Cause)
}

// limit is twice the queue's count.
func (c *corrector) limit() int {
	count := c.shared.queueCount
	if c.in.Queue.State == signal.Unknown {
		count = max(count, c.queueVote, c.in.Standing.Inherited)
	}
	limit := plan.MaxQueueMultiple * count
	// Faster requests are fewer at once, so a step that helps lowers the count and would undo itself.
	if limit > 0 && c.provenDemand > 0 {
		limit = max(limit, c.provenSize)
	}
	return limit
}

func (c *corrector) choose(limit int) (replicas int, action string) {
	switch {
	case c.isMuted():
		return c.provenSize, fmt.Sprintf("muted, because going from %d to %d replicas did not improve it",
			c.failed.from, c.failed.to)
	case c.pending.exists():
		return c.pending.to, fmt.Sprintf("waiting for readings from %d replicas", c.pending.to)
	case c.gauge.level == high:
		return c.stepUp(limit)
	case c.gauge.level == low:
		return c.stepDown()
	}
	return c.hold(), "holding"
}

// hold returns spec.replicas, less any that nobody asked for. It forgets an undone step that the fleet
// has left behind.
func (c *corrector) hold() int {
	current, undone := c.in.Fleet.Current, c.shared.undone
	if current > undone.from && current <= undone.to {
		return max(undone.from, min(c.provenSize, current))
	}
	c.shared.undone = step{}
	// Within its tolerance the HPA adopts a rolling update's surge pods, again and again if we follow.
	if answer := c.in.Standing.Answer; answer > plan.SmallestStepDown(current) {
		return min(current, answer)
	}
	return current
}

func (c *corrector) stepDown() (replicas int, action string) {
	current := c.in.Fleet.Current
	if plan.SmallestStepDown(current) < c.floor {
		return c.hold(), "holding, because fewer replicas were too few for this demand"
	}
	c.shrinking = true
	if c.lastLowSizes[0] != current {
		c.lastLowSizes = [2]int{current, c.lastLowSizes[0]}
	}
	return plan.SmallestStepDown(c.hold()), "one step down"
}

func (c *corrector) stepUp(limit int) (replicas int, action string) {
	fleet, q := c.in.Fleet, c.in.Queue
	// Stepping from the pods that serve keeps those that are still loading from compounding.
	serving := fleet.Serving()
	to := serving + max(1, (serving+stepDivisor-1)/stepDivisor)
	switch {
	case !fleet.ReadingsAreFresh:
		return c.hold(), "holding until the readings come from the larger fleet"
	case to <= fleet.Current || serving == 0:
		return c.hold(), "holding while pods start"
	case limit < plan.SmallestStepUp(fleet.Current):
		return c.hold(), "holding, because a step would pass twice the queue's count"
	case fleet.Max > 0 && fleet.Current >= fleet.Max:
		return c.hold(), "holding at the maximum"
	}
	// A step down that went too far is undone, not overshot.
	for _, size := range c.lastLowSizes {
		if c.shrinking && size > fleet.Current {
			to = min(to, size)
		}
	}
	to = min(max(to, plan.SmallestStepUp(fleet.Current)), limit)
	c.pending = step{
		from: fleet.Current, to: to, at: c.in.Clock.Covered,
		value: c.gauge.value, demand: max(c.in.MeanDemand, q.Demand()), waiting: q.Waiting,
	}
	c.mean = c.gauge.value
	c.shared.undone = step{}
	return to, "one step up"
}
