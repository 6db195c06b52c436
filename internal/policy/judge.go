package policy

import "math"

const (
	// improvement is the fall that a step must bring. A step adds a fifth, so a signal that follows
	// load falls by about a sixth.
	improvement = 0.05
	// demandNoise is the rise in demand that does not yet excuse a step which failed.
	demandNoise = 0.1
	// marked is the relative change that makes an earlier finding out of date.
	marked = 0.25
	// settledWindows is how long a moving average takes to forget the smaller fleet.
	settledWindows = 3
)

// judgeStep ends a step once its effect can be seen, or cannot be waited for.
func (r *round) judgeStep(c *correction, g gauge) {
	s := c.step
	if s.to == 0 {
		return
	}
	grew := r.fleet.serving > s.from
	if !grew {
		// The reading that set off a step tends to be a high one, and would flatter any that follows.
		c.step.value = c.mean
	}
	reached := r.fleet.serving >= s.to || grew && r.fleet.serving == r.Fleet.Max
	due := reached && r.readingsAreFresh() || !reached && r.clock-s.at >= r.StartDeadline
	if g.level != low && !due {
		return
	}
	c.step = step{}
	// A reading at the end of its scale cannot show that it got better, but a shorter queue does.
	drained := g.coarse && r.Queue.Waiting < s.waiting*(1-marked)
	switch {
	case !grew || g.level != low && !r.readingsAreFresh():
		// Nothing was learned.
	case g.level != high || g.value < s.value*(1-improvement) || drained:
		c.earned, c.earnedAt = s.to, min(r.demand, r.Queue.Demand())
		if c.shrinking {
			c.floor = s.from + 1
		}
		if c.first.to == 0 && !drained {
			c.first = s
		}
	case r.demand <= s.demand*(1+demandNoise):
		r.takeBack(c, s, g.value)
	}
	c.shrinking = false
}

func (r *round) takeBack(c *correction, s step, value float64) {
	c.mean = value
	c.muted = step{from: s.from, to: s.to, value: value, demand: max(s.demand, r.demand)}
	c.earned = min(c.earned, s.from)
	r.takenBack = takenBack{from: s.to, to: s.from}
}

// reviewFindings drops what was learned under conditions that no longer hold.
func (r *round) reviewFindings(c *correction, g gauge) {
	if r.demand < c.earnedAt*(1-marked) {
		c.floor, c.earnedAt = 0, 0
	}
	r.reviewSteps(c, g)
	if c.muted.to == 0 {
		c.earned = min(c.earned, r.current)
		return
	}
	// Less demand is no reason to try more replicas again, but it ends the claim to earlier ones.
	if r.demand < c.muted.demand*(1-marked) {
		c.earned = 0
	}
	if g.level != high || math.Abs(c.mean-c.muted.value) > marked*c.muted.value || r.demand > c.muted.demand*(1+marked) {
		c.muted = step{}
	}
}

// reviewSteps takes back steps that only noise made look good: on average, the signal is no better
// than before the first.
func (r *round) reviewSteps(c *correction, g gauge) {
	first := c.first
	settled := c.step.to == 0 && r.clock-r.fleet.grewAt.at >= settledWindows*r.Config.Latency.Window
	switch {
	case g.level != high || r.demand > first.demand*(1+demandNoise):
		c.first = step{}
	case first.to > 0 && settled && c.mean >= first.value*(1-improvement):
		first.to = max(r.current, first.to)
		r.takeBack(c, first, c.mean)
		c.first = step{}
	}
}
