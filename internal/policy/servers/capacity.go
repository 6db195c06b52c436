package servers

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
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
	// LimitSlots is max-num-seqs.
	LimitSlots Limit = "slots"
	// LimitUntried is one step beyond what a replica has been seen to serve.
	LimitUntried Limit = "untried"
	// LimitConcurrency is the trigger's ceiling.
	LimitConcurrency Limit = "concurrency"
	// LimitUnreachable stands in for a target that cannot be met.
	LimitUnreachable Limit = "unreachable"
)

// Capacity is what one replica can serve within the targets.
type Capacity struct {
	// Rate is in mean requests a second.
	Rate  float64
	Limit Limit
	// Objective is the target that most requests would miss first.
	Objective Objective
	// slots is the count behind LimitSlots or LimitConcurrency.
	slots float64
	// isAtFloor means that the targets are missed on replicas that are nearly empty.
	isAtFloor bool
	// tokens is Rate in tokens a second, which stays true when the prices or the mean request change.
	tokens tokens
	// safeCache and safeSlots are how much of each a replica may hold on average.
	safeCache, safeSlots float64
}

// record is some work with the latencies of its requests.
type record struct {
	work
	tails tails
	// lost got no first token. They are in tails, and not in started.
	lost float64
}

func (r *record) add(kept float64, more *record) {
	r.work.add(kept, &more.work)
	r.tails.add(kept, &more.tails)
	r.lost = kept*r.lost + more.lost
}

// allowance is the share of misses to plan for: more than the aim while misses have been saved, and less while
// they are owed.
func (m *memory) allowance(in sample) float64 {
	aim := budgetUse * in.config.Latency.MissShare()
	if m.reliesOnForecast(in) {
		// The rest of the budget is for the days on which the forecast is wrong.
		return leastAllowed * aim
	}
	saved := (aim - m.budget.missShare(m.reachableTargets(in), 1)) * min(float64(m.watched), dayWindows)
	return min(estimate.Clamp(aim+saved/longWindows, aim*leastAllowed, aim*mostAllowed), 0.5)
}

// judge works out how busy a replica may be, from how the pods fared recently. A step takes 1 / (1 - busy) times
// an empty one, and so do latencies. Where a server follows another law, the steps are of the wrong size, but still
// come to rest where the allowed share misses.
func (m *memory) judge(in sample) Capacity {
	recent, targets, share := &m.recent, m.reachableTargets(in), m.allowance(in)
	busy := m.fit.busy(&recent.work)
	before := min(busy*m.fit.of(m.found.Capacity.tokens)/m.fit.of(recent.rate()), mostBusy)
	// withRequests is how busy a pod would be with some times as many requests at once.
	withRequests := func(times float64) float64 { return busy * times / (1 - busy + busy*times) }
	withRoom := func(use usage, limit float64) float64 {
		return withRequests(use.room(recent.seconds, limit, deviations(share)))
	}

	c, most := Capacity{Limit: LimitCompute}, mostBusy
	consider := func(limit Limit, limitBusy float64) {
		if limitBusy < most {
			c.Limit, most = limit, limitBusy
		}
	}
	pressure, withFew := recent.tails.pressure(targets, share), withRequests(fewRequests/recent.atOnce())
	floor := min(leastBusy, withFew)
	consider(LimitLatency, max(1-pressure*(1-busy), deepestCut*busy, floor))
	consider(LimitCache, withRoom(recent.cache, 1))
	if m.slots.hasShown() {
		c.slots = m.slots.most
		consider(LimitSlots, withRoom(recent.slots, c.slots))
	}
	if targets != TargetsOf(in.config) {
		consider(LimitUnreachable, 0.5)
	}
	isAtFloor := most == floor && busy <= trialStep*floor
	if m.found.Learned {
		most += windows(roundWindows).keeps(settleWindows) * (before - most)
	}

	// Caution limits a rise and causes no fall, or a fleet that is too large would be a reason for a larger one.
	serving := float64(max(in.Fleet.Serving(), 2))
	tried := max(trialStep, serving/(serving-1)) * max(busy, m.fit.busy(&m.shown.work))
	if m.taught >= windows(recentWindows) {
		// A small fleet's step is one pod. In time it gets enough to spare that rounding does not undo it.
		tried = max(tried, overfull*busy*serving/(serving-1))
	}
	consider(LimitUntried, max(tried, min(oddFactor*leastBusy, withFew), before))

	missed := recent.tails.missShare(TargetsOf(in.config), 1)
	isMet := missed <= in.config.Latency.MissShare()
	if isMet {
		most = max(most, busy)
	}
	if isMet && c.Limit == LimitCache {
		// A gauge may be stuck, so by itself it causes only a slow fall.
		most = max(most, before*windows(roundWindows).keeps(longWindows))
	}
	if ceiling := in.config.GivenConcurrency; ceiling > 0 {
		consider(LimitConcurrency, withRequests(recent.slots.room(recent.seconds, ceiling, deviations(share))))
	}
	if c.Limit == LimitConcurrency {
		c.slots = in.config.GivenConcurrency
	}

	c.tokens, c.Objective = recent.rate().times(most/busy), recent.tails.firstToMiss(targets, pressure)
	c.isAtFloor = isAtFloor && !isMet && missed*recent.tails.count() >= oddRequests
	c.safeCache, c.safeSlots = m.safeUse(odds(most)/odds(busy), share, isMet)
	return c
}

// odds is in proportion to the requests that a pod holds when it is so busy.
func odds(busy float64) float64 { return busy / (1 - busy) }

// safeUse returns how much cache and how many slots a replica may hold. At its capacity, it holds some times the
// requests that it did recently.
func (m *memory) safeUse(times, share float64, isMet bool) (cache, slots float64) {
	recent := &m.recent
	cacheRoom, slotsRoom := recent.cache.room(recent.seconds, 1, watchedSwing*deviations(share)), overfull*times
	if m.slots.hasShown() {
		slotsRoom = min(slotsRoom, recent.slots.room(recent.seconds, m.slots.most, watchedSwing*deviations(share)))
	}
	if isMet {
		cacheRoom, slotsRoom = max(cacheRoom, overfull), max(slotsRoom, overfull)
	}
	return cacheRoom * recent.cache.sum / recent.seconds, max(slotsRoom*recent.slots.sum/recent.seconds, fewRequests)
}

// crowding is how many replicas' worth of cache or slots a pod holds.
func (c *Capacity) crowding(w *work) float64 {
	return min(ratio(max(ratio(w.cache.sum, c.safeCache), ratio(w.slots.sum, c.safeSlots)), w.seconds), oddFactor)
}
