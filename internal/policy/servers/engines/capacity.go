package engines

import (
	"math"
	"slices"
)

// Limit names what keeps a replica from taking more load.
type Limit string

// The limits.
const (
	// LimitCompute is the most that any replica is kept busy.
	LimitCompute Limit = "compute"
	// LimitLatency is a target: see Capacity.Objective.
	LimitLatency Limit = "latency"
	LimitCache   Limit = "kvCache"
	// LimitSlots is max-num-seqs, and LimitUntried the chance of such a limit just beyond what has been run.
	LimitSlots   Limit = "slots"
	LimitUntried Limit = "untried"
	// LimitConcurrency is the trigger's ceiling.
	LimitConcurrency Limit = "concurrency"
	// LimitUnreachable stands in for a target that cannot be met.
	LimitUnreachable Limit = "unreachable"
)

// Capacity is what one replica can serve within the targets.
type Capacity struct {
	// Busy is the share of its time that may go to tokens, and SurgeBusy the share that it can bear for a few minutes.
	Busy, SurgeBusy float64
	Limit           Limit
	// Objective is the target that most requests would miss first.
	Objective Objective
	// Slots is the requests that it is taken to be able to run at once.
	Slots float64
	// AtFloor means that the targets call for replicas that are even emptier.
	AtFloor bool
}

// usage follows how much of something the requests in a pod take up.
type usage struct {
	level mean
	// swing is the variance above the level, over the level. It stays the same as load changes.
	swing mean
}

// add counts a reading up to three times the usual level, so that one overload does not set the swing for hours.
func (u *usage) add(use, seconds, usual float64) {
	above := clamp(use-usual, 0, 2*usual)
	u.level.add(use, seconds)
	u.swing.add(ratio(2*above*above, usual), seconds)
}

func (u *usage) join(more usage) {
	u.level.join(more.level)
	u.swing.join(more.swing)
}

func (u *usage) fade(passed elapsedWindows) {
	u.level.fade(passed.keeps(recentWindows))
	u.swing.fade(passed.keeps(swingWindows))
}

// room is the factor by which the level may rise, for use to pass a limit a share of the time. It solves
// level + deviations x sqrt(swing x level) = limit.
func (u *usage) room(limit, share float64) float64 {
	spread := fullDeviations * deviations(share) * math.Sqrt(u.swing.value())
	root := (math.Sqrt(spread*spread+4*limit) - spread) / 2
	return root * root / max(u.level.value(), 1e-9)
}

// recentLatencies is how pods fared lately, and at what load.
type recentLatencies struct {
	tails tails
	// busyNow is how busy the pods were in the last few rounds.
	busyNow float64
	// steepBusy is of busyNow to the power of steepness, and odds of busy / (1 - busy).
	steepBusy, odds mean
	cache, slots    usage
}

func (x *recentLatencies) add(fleet *row, finished *tails, prices Prices, passed elapsedWindows) {
	busy, kept := min(prices.Of(fleet.tokens)/fleet.seconds, fullyBusy), passed.keeps(recentWindows)
	if x.busyNow == 0 {
		x.busyNow = busy
	}
	x.busyNow = busy + passed.keeps(levelWindows)*(x.busyNow-busy)
	x.tails.add(kept, finished)
	x.odds.fade(kept)
	x.odds.add(busy/(1-busy), fleet.seconds)
	x.steepBusy.fade(kept)
	x.steepBusy.add(math.Pow(x.busyNow, steepness), finished.count())
	x.cache.fade(passed)
	x.cache.join(fleet.cache)
	x.slots.fade(passed)
	x.slots.join(fleet.slots)
}

// reprice follows a change of prices, by which the same tokens now count as a factor more.
func (x *recentLatencies) reprice(factor float64) {
	x.busyNow = min(factor*x.busyNow, fullyBusy)
	x.steepBusy.sum = x.steepBusy.weight * math.Pow(min(factor*x.busy(), fullyBusy), steepness)
	busy := min(factor*x.odds.value()/(1+x.odds.value()), fullyBusy)
	x.odds.sum = x.odds.weight * busy / (1 - busy)
}

// busy is the utilisation at which the recorded latencies were measured. It leans to the busiest minutes, since most slow requests
// come from those.
func (x *recentLatencies) busy() float64 { return math.Pow(x.steepBusy.value(), 1/steepness) }

// capacity works out how busy a replica may be for a share of its requests to miss. A step takes
// Step / (1 - busy), so latency grows as 1 / (1 - busy), and the requests in a pod as busy / (1 - busy).
// Where a server follows another law, the estimate still comes to rest where that share does miss.
func (x *recentLatencies) capacity(targets Latencies, share float64, slots slotCount) Capacity {
	c := Capacity{Busy: mostBusy, Limit: LimitCompute, Slots: slots.count}
	consider := func(limit Limit, busy float64) {
		if busy < c.Busy {
			c.Busy, c.Limit = busy, limit
		}
	}

	pressure := x.tails.pressure(targets, share)
	consider(LimitLatency, max(1-pressure*(1-x.busy()), deepestCut*x.busy(), leastBusy))
	c.AtFloor = c.Busy == leastBusy
	misses := x.tails.misses(targets, 0.98*min(pressure, 1))
	c.Objective = Objective(slices.Index(misses[:], slices.Max(misses[:]))) //nolint:gosec // One of three.

	busyWhenFull := func(use *usage, limit float64) float64 {
		odds := x.odds.value() * use.room(limit, share)
		return max(odds/(1+odds), 1e-6)
	}
	consider(LimitCache, busyWhenFull(&x.cache, 1))
	consider(slots.basis, busyWhenFull(&x.slots, slots.count))
	return c
}
