package simulate

import (
	"math"
	"slices"
	"time"
)

// behavior is an HPA's field of that name, in seconds. The zero value has no delay but the HPA's period.
type behavior struct {
	// upWindow and downWindow are the stabilization windows.
	upWindow, downWindow float64
	// The fleet at most doubles, or gains 4, in upPeriod. If downPeriod is set, it loses at most 1 in that.
	upPeriod, downPeriod float64
}

// hpa is the HorizontalPodAutoscaler with its default tolerance.
type hpa struct {
	cluster *cluster
	// lowest and highest are of the recommendations, and smallest and largest of the fleet's sizes.
	lowest, highest, smallest, largest extreme
}

// newHPA starts, as the real one does, by recommending the replicas that it finds.
func newHPA(c *cluster, b behavior) *hpa {
	h := &hpa{
		cluster: c,
		lowest:  extreme{window: b.upWindow, sign: -1}, highest: extreme{window: b.downWindow, sign: 1},
		smallest: extreme{window: b.upPeriod, sign: -1}, largest: extreme{window: b.downPeriod, sign: 1},
	}
	h.lowest.with(c.wanted, c.now)
	h.highest.with(c.wanted, c.now)
	return h
}

// extreme is the highest count of a window of seconds, or the lowest if its sign is negative.
type extreme struct {
	window float64
	sign   int
	// candidates are the counts that may yet be the extreme, the oldest first.
	candidates []timed[int]
}

type timed[T any] struct {
	at    float64
	value T
}

// with takes in a count, and returns the extreme.
func (e *extreme) with(count int, now float64) int {
	e.candidates = slices.DeleteFunc(e.candidates, func(old timed[int]) bool {
		return now-old.at >= e.window || e.sign*old.value <= e.sign*count
	})
	e.candidates = append(e.candidates, timed[int]{now, count})
	return e.candidates[0].value
}

// hpaLoop runs first two thirds into a period, as in the reference simulator. A real HPA's phase is
// arbitrary, and on a short, spiky trace it can move a result by a quarter.
func hpaLoop(c *cluster, run func()) loop {
	return loop{period: c.settings.HPAPeriod, due: c.settings.HPAPeriod * 2 / 3, run: run}
}

// sync acts on a metric that asks for a number of replicas. The HPA leaves a workload at zero alone.
func (h *hpa) sync(asked float64) {
	c := h.cluster
	if c.wanted == 0 {
		return
	}
	recommended := outsideTolerance(asked, c.wanted)
	lowest, highest := h.lowest.with(recommended, c.now), h.highest.with(recommended, c.now)
	smallest, largest := h.smallest.with(c.wanted, c.now), h.largest.with(c.wanted, c.now)
	replicas := min(highest, c.wanted)
	switch {
	case lowest > c.wanted:
		replicas = max(min(lowest, max(smallest+4, 2*smallest)), c.wanted)
	case h.largest.window > 0:
		replicas = min(max(highest, largest-1), c.wanted)
	}
	c.scaleTo(c.settings.withinLimits(replicas))
}

// outsideTolerance ignores a change of 10% or less.
func outsideTolerance(asked float64, current int) int {
	if asked < 0.9*float64(current) || asked > 1.1*float64(current) {
		return int(math.Ceil(asked - 1e-9))
	}
	return current
}

// operator is KEDA's own loop, which moves a workload to and from zero.
type operator struct {
	cluster    *cluster
	cooldown   time.Duration
	lastActive float64
}

func (o *operator) poll(active bool) {
	c := o.cluster
	if active {
		o.lastActive = c.now
		c.scaleTo(max(c.wanted, 1))
	} else if c.now-o.lastActive >= o.cooldown.Seconds() && c.settings.MinReplicas == 0 {
		c.scaleTo(0)
	}
}
