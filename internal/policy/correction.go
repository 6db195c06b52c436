package policy

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// correction is what latency or memory remembers. Neither gives a count of its own: each nudges the
// fleet, then checks that the nudge helped.
type correction struct {
	step step
	// muted is the step that did not help, with the readings that followed it.
	muted step
	// earned is the size that steps which helped have reached, and first the earliest of them.
	// earnedAt is the demand at that size, or zero once demand has fallen well below it.
	earned   int
	earnedAt float64
	first    step
	// mean is a moving average of the signal over the latency window.
	mean float64
	// lastVote is the latest vote that a reading supported.
	lastVote int
	// shrinking is set from a vote to step down until the next step up is judged.
	shrinking bool
	// roomy holds the last two sizes at which the signal was low, the latest first.
	roomy [2]int
	// floor stops a second step down to a size that proved too small for earnedAt.
	floor int

	unknownSince optionalMoment
}

// step is a step up and the readings that prompted it. The zero value is no step.
type step struct {
	from, to               int
	value, demand, waiting float64
	at                     time.Duration
}

// takenBack stops one signal's "hold" from keeping the replicas of the other's failed step.
type takenBack struct{ from, to int }

func (r *round) correct(c *correction, g gauge) Vote {
	vote := Vote{Signal: g.name}
	if g.State == signal.Empty {
		c.step = step{}
		if since := c.unknownSince; since.set && r.clock < since.at+r.UnknownHold && r.queueCount > 0 && c.lastVote > 0 {
			// An outage empties the window. Repeating the last vote starts its cooldown afresh.
			vote.Replicas, vote.Reason = min(c.lastVote, r.voteLimit(c)), "back from an outage, with no reading yet"
			return vote
		}
		c.lastVote = 0
	}
	// A partial reading is a lower bound, so it proves only that the signal is high.
	if !g.HasValue() || g.Partial && g.level != high {
		vote.Abstains, vote.Reason = true, g.Cause
		return vote
	}
	c.mean += r.windowWeight() * (g.value - c.mean)
	r.judgeStep(c, g)
	r.reviewFindings(c, g)

	limit := r.voteLimit(c)
	var action string
	switch {
	case c.muted.to > 0:
		vote.Replicas, vote.Abstains = c.earned, c.earned == 0
		action = fmt.Sprintf("muted, because going from %d to %d replicas did not improve it", c.muted.from, c.muted.to)
		r.warn("%s is muted: more replicas did not improve it, as happens with pre-allocated memory or slow requests", g.name)
		r.decision.TargetUnreachable = r.decision.TargetUnreachable || g.name == Latency
	case c.step.to > 0:
		vote.Replicas, action = c.step.to, fmt.Sprintf("waiting for readings from %d replicas", c.step.to)
	case g.level == high:
		vote.Replicas, action = r.stepUp(c, g, limit)
	case g.level == low && smallestStepDown(r.current) < c.floor:
		vote.Replicas, action = r.held(c), "holding, because fewer replicas were too few for this demand"
	case g.level == low:
		vote.Replicas, action = smallestStepDown(r.held(c)), "one step down"
		if c.shrinking = true; c.roomy[0] != r.current {
			c.roomy = [2]int{r.current, c.roomy[0]}
		}
	default:
		vote.Replicas, action = r.held(c), "holding"
	}
	if vote.Replicas > limit {
		vote.Replicas, action = limit, action+", limited to twice the queue's count"
	}
	vote.Reason, c.lastVote = g.text+": "+action, vote.Replicas
	return vote
}

// voteLimit is twice the queue's count.
func (r *round) voteLimit(c *correction) int {
	limit := 2 * r.queueCount
	if r.Queue.State == signal.Unknown {
		limit = 2 * max(r.queueCount, r.decision.Votes[0].Replicas, r.peaks.inherited.replicas)
	}
	// Faster requests are fewer at once, so a step that helps lowers the count and would undo itself.
	if limit > 0 && c.earnedAt > 0 {
		limit = max(limit, c.earned)
	}
	return limit
}

// held is the count that "hold" means: spec.replicas, less any that nobody asked for.
func (r *round) held(c *correction) int {
	if r.current > r.takenBack.to && r.current <= r.takenBack.from {
		return max(r.takenBack.to, min(c.earned, r.current))
	}
	r.takenBack = takenBack{}
	// Within its tolerance the HPA adopts a rolling update's surge pods, again and again if we follow.
	if r.answer > smallestStepDown(r.current) {
		return min(r.current, r.answer)
	}
	return r.current
}

func (r *round) stepUp(c *correction, g gauge, limit int) (replicas int, action string) {
	// Stepping from ready pods keeps those that are still loading from compounding.
	serving := r.serving()
	to := serving + max(1, (serving+4)/5)
	switch {
	case !r.readingsAreFresh():
		return r.held(c), "holding until the readings come from the larger fleet"
	case to <= r.current || serving == 0:
		return r.held(c), "holding while pods start"
	case limit < smallestStepUp(r.current):
		return r.held(c), "holding, because a step would pass twice the queue's count"
	case r.Fleet.Max > 0 && r.current >= r.Fleet.Max:
		return r.held(c), "holding at the maximum"
	}
	// A step down that went too far is undone, not overshot.
	for _, size := range c.roomy {
		if c.shrinking && size > r.current {
			to = min(to, size)
		}
	}
	to = min(max(to, smallestStepUp(r.current)), limit)
	c.step = step{from: r.current, to: to, value: g.value, demand: max(r.demand, r.Queue.Demand()), waiting: r.Queue.Waiting, at: r.clock}
	c.mean, r.takenBack = g.value, takenBack{}
	return to, "one step up"
}

func (r *round) readingsAreFresh() bool {
	return !r.fleet.grewAt.set || r.clock-r.fleet.grewAt.at >= r.Config.Latency.Window
}
