package steps

import "math"

// judgePendingStep ends a step once its effect can be seen, or cannot be waited for.
func (c *corrector) judgePendingStep() {
	judged, fleet, g := c.pending, c.in.Fleet, c.gauge
	if !judged.exists() {
		return
	}
	grew := fleet.MostServing > judged.from
	if !grew {
		// The reading that set off a step tends to be a high one, and would flatter any that follows.
		c.pending.value = c.mean
	}
	if g.level != low && !c.isDue(judged) {
		return
	}
	c.pending = step{}

	// A reading at the end of its scale cannot show that it got better, but a shorter queue does.
	drained := g.coarse && c.in.Queue.Waiting < judged.waiting*(1-markedChange)
	helped := g.level != high || g.value < judged.value*(1-leastImprovement) || drained
	switch {
	case !grew || g.level != low && !fleet.ReadingsAreFresh:
		// The readings are not those of a larger fleet, so they show nothing.
	case helped:
		c.keep(judged, drained)
	case c.in.MeanDemand <= judged.demand*(1+demandNoise):
		c.undo(judged, g.value)
	}
	c.shrinking = false
}

// isDue reports whether a step's pods have served for a whole window, or have had their time to start.
func (c *corrector) isDue(s step) bool {
	fleet := c.in.Fleet
	reachedMax := fleet.MostServing > s.from && fleet.MostServing == fleet.Max
	if fleet.MostServing >= s.to || reachedMax {
		return fleet.ReadingsAreFresh
	}
	return c.in.Clock.Covered-s.at >= c.in.Config.StartDeadline
}

func (c *corrector) keep(s step, drained bool) {
	c.provenSize = s.to
	c.provenDemand = min(c.in.MeanDemand, c.in.Queue.Demand())
	if c.shrinking {
		c.floor = s.from + 1
	}
	if !c.firstHelpful.exists() && !drained {
		c.firstHelpful = s
	}
}

// undo takes a step back and mutes the signal, which stood at value afterwards.
func (c *corrector) undo(s step, value float64) {
	c.mean = value
	c.failed = step{from: s.from, to: s.to, value: value, demand: max(s.demand, c.in.MeanDemand)}
	c.provenSize = min(c.provenSize, s.from)
	c.shared.undone = s
}

// reviewFindings drops what was learned under conditions that no longer hold.
func (c *corrector) reviewFindings() {
	demand := c.in.MeanDemand
	if demand < c.provenDemand*(1-markedChange) {
		c.floor, c.provenDemand = 0, 0
	}
	c.reviewHelpfulSteps()
	if !c.isMuted() {
		c.provenSize = min(c.provenSize, c.in.Fleet.Current)
		return
	}
	// Less demand is no reason to try more replicas again, but it ends the claim to earlier ones.
	if demand < c.failed.demand*(1-markedChange) {
		c.provenSize = 0
	}
	signalMoved := math.Abs(c.mean-c.failed.value) > markedChange*c.failed.value
	demandRose := demand > c.failed.demand*(1+markedChange)
	if c.gauge.level != high || signalMoved || demandRose {
		c.failed = step{}
	}
}

// reviewHelpfulSteps takes back steps that only noise made look good: on average, the signal is no
// better than before the first of them.
func (c *corrector) reviewHelpfulSteps() {
	first := c.firstHelpful
	settled := !c.pending.exists() && c.in.Fleet.SinceGrowth >= settledWindows*c.in.Config.Latency.Window
	switch {
	case c.gauge.level != high || c.in.MeanDemand > first.demand*(1+demandNoise):
		c.firstHelpful = step{}
	case first.exists() && settled && c.mean >= first.value*(1-leastImprovement):
		first.to = max(c.in.Fleet.Current, first.to)
		c.undo(first, c.mean)
		c.firstHelpful = step{}
	}
}
