package policy

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// improvement is the fall that a step must bring. A step adds a fifth, so a signal that follows
	// load falls by about a sixth.
	improvement = 0.05
	// demandNoise is the rise in demand that does not yet excuse a step which failed.
	demandNoise = 0.1
	// marked is the relative change that makes an earlier finding out of date.
	marked = 0.25
)

// correction is what latency or memory remembers. Neither gives a count of its own: each nudges the
// fleet, then checks that the nudge helped.
type correction struct {
	step step
	// muted is the step that did not help, with the readings that followed it.
	muted step
	// earned is the size that steps which helped have reached.
	earned int
	// shrinking is set from a vote to step down until the next step up is judged.
	shrinking bool
	// roomy holds the last two sizes at which the signal was low, the latest first.
	roomy [2]int
	// floor stops a second step down to a size that proved too small for floorDemand.
	floor       int
	floorDemand float64

	unknownSince optionalMoment
}

// step is a step up and the readings that prompted it. The zero value is no step.
type step struct {
	from, to      int
	value, demand float64
	at            time.Duration
}

// takenBack stops one signal's "hold" from keeping the replicas of the other's failed step.
type takenBack struct{ from, to int }

func (r *round) correct(c *correction, g gauge) Vote {
	vote := Vote{Signal: g.name}
	if g.State == signal.Empty {
		c.step = step{}
	}
	// A partial reading is a lower bound, so it proves only that the signal is high.
	if !g.HasValue() || g.Partial && g.level != high {
		vote.Abstains, vote.Reason = true, g.Cause
		return vote
	}
	r.judgeStep(c, g)
	r.reviewFindings(c, g)

	limit := 2 * r.queueCount
	if r.Queue.State == signal.Unknown {
		limit = 2 * max(r.queueCount, r.decision.Votes[0].Replicas, r.peaks.inherited.replicas)
	}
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
		vote.Replicas, action = r.held(), "holding, because fewer replicas were too few for this demand"
	case g.level == low:
		vote.Replicas, action = smallestStepDown(r.held()), "one step down"
		if c.shrinking = true; c.roomy[0] != r.current {
			c.roomy = [2]int{r.current, c.roomy[0]}
		}
	default:
		vote.Replicas, action = r.held(), "holding"
	}
	if vote.Replicas > limit {
		vote.Replicas, action = limit, action+", limited to twice the queue's count"
	}
	vote.Reason = g.text + ": " + action
	return vote
}

// held is the count that "hold" means.
func (r *round) held() int {
	if r.current > r.takenBack.to && r.current <= r.takenBack.from {
		return r.takenBack.to
	}
	r.takenBack = takenBack{}
	return r.current
}

func (r *round) stepUp(c *correction, g gauge, limit int) (replicas int, action string) {
	// Stepping from ready pods keeps those that are still loading from compounding.
	serving := min(r.ready, r.current)
	to := serving + max(1, (serving+4)/5)
	switch {
	case !r.readingsAreFresh():
		return r.held(), "holding until the readings come from the larger fleet"
	case to <= r.current || serving == 0:
		return r.held(), "holding while pods start"
	case limit < smallestStepUp(r.current):
		return r.held(), "holding, because a step would pass twice the queue's count"
	case r.Fleet.Max > 0 && r.current >= r.Fleet.Max:
		return r.held(), "holding at the maximum"
	}
	// A step down that went too far is undone, not overshot.
	for _, size := range c.roomy {
		if c.shrinking && size > r.current {
			to = min(to, size)
		}
	}
	to = min(max(to, smallestStepUp(r.current)), limit)
	c.step = step{from: r.current, to: to, value: g.value, demand: max(r.demand, r.Queue.Demand()), at: r.clock}
	r.takenBack = takenBack{}
	return to, "one step up"
}

func (r *round) readingsAreFresh() bool {
	return !r.fleet.grewAt.set || r.clock-r.fleet.grewAt.at >= r.Config.Latency.Window
}

// judgeStep ends a step once its effect can be seen, or cannot be waited for.
func (r *round) judgeStep(c *correction, g gauge) {
	s := c.step
	if s.to == 0 {
		return
	}
	grew := r.fleet.serving > s.from
	reached := r.fleet.serving >= s.to || grew && r.fleet.serving == r.Fleet.Max
	overdue := r.clock-s.at >= r.StartDeadline
	if due := reached && r.readingsAreFresh() || overdue && !reached; g.level != low && !due {
		return
	}
	c.step = step{}
	switch {
	case !grew || g.level != low && !r.readingsAreFresh():
		// Nothing was learned.
	case g.level != high || g.value < s.value*(1-improvement):
		c.earned = s.to
		if c.shrinking {
			c.floor, c.floorDemand = s.from+1, min(r.demand, r.Queue.Demand())
		}
	case r.demand <= s.demand*(1+demandNoise):
		c.muted = step{from: s.from, to: s.to, value: g.value, demand: max(s.demand, r.demand)}
		c.earned = min(c.earned, s.from)
		r.takenBack = takenBack{from: s.to, to: s.from}
	}
	c.shrinking = false
}

// reviewFindings drops what was learned under conditions that no longer hold.
func (r *round) reviewFindings(c *correction, g gauge) {
	if r.demand < c.floorDemand*(1-marked) {
		c.floor, c.floorDemand = 0, 0
	}
	if c.muted.to == 0 {
		c.earned = min(c.earned, r.current)
		return
	}
	// Less demand is no reason to try more replicas again, but it ends the claim to earlier ones.
	if r.demand < c.muted.demand*(1-marked) {
		c.earned = 0
	}
	if g.level != high || math.Abs(g.value-c.muted.value) > marked*c.muted.value || r.demand > c.muted.demand*(1+marked) {
		c.muted = step{}
	}
}
