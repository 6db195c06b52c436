package servers

import (
	"time"

	"github.com/inferscale/inferscale/internal/trigger"
)

// overload follows a time in which the fleet was swamped. Its latencies come from queues that built up, and
// say nothing of what a replica can serve.
type overload struct {
	// recoveredAt is when those queues will have drained.
	recoveredAt time.Duration
	// loadBefore is the load that it began from. It is zero for a wake, and once the overload has been dealt with.
	loadBefore tokens
	// surge is the largest lasting rise of load that has caused one, in tokens a second.
	surge tokens
	// bursts counts the overloads of about a day whose load was gone again before new pods could help.
	bursts float64
}

func (m *memory) isRecovering(in sample) bool { return in.now() < m.overload.recoveredAt }

// watchOverload takes a round of the typical pods.
func (m *memory) watchOverload(in sample, round *record, passed windows) {
	o, found := &m.overload, &m.found
	missed := round.tails.missShare(m.reachableTargets(in), 1)
	isSwamped := missed*round.tails.count() >= oddRequests && missed > 2*in.config.Latency.MissShare() &&
		(missed > swampedShare || m.queue.stands)
	o.surge = o.surge.times(passed.keeps(dayWindows))
	o.bursts *= passed.keeps(dayWindows)
	if !isSwamped {
		m.rememberSurge(in)
		return
	}

	served := m.traffic.inRequests(round.rate(), m.fit.prices)
	wasOutrun := max(served, m.queue.offered/float64(max(in.Fleet.Serving(), 1))) > overfull*found.Capacity.Rate
	switch {
	case !found.Learned && m.watched < windows(shortWindows):
	case !found.Learned, !wasOutrun && !m.isRecovering(in):
		m.lowerCapacity(round)
	case !wasOutrun:
		return
	case !m.isRecovering(in) && m.traffic.age >= windows(trendWindows):
		o.loadBefore = m.traffic.slow.rate()
	}
	o.recoveredAt = in.now() + in.duration(settleWindows) + found.Request.Duration
}

// lowerCapacity follows an overload at a load that was thought safe. All that led to that belief is dropped.
func (m *memory) lowerCapacity(round *record) {
	busy := m.fit.busy(&round.work)
	if busy == 0 {
		return
	}
	c := &m.found.Capacity
	half := m.fit.of(c.tokens) / m.fit.of(round.rate()) / 2
	c.tokens, c.Limit = round.rate().times(max(deepestCut, leastBusy/busy, half)), LimitLatency
	m.recent = record{}
	m.found.Learned, m.taught = true, 0
}

// rememberSurge looks at what is left of a rise once the fleet has recovered, so a short burst is no surge.
func (m *memory) rememberSurge(in sample) {
	o := &m.overload
	if m.isRecovering(in) || o.loadBefore == (tokens{}) {
		return
	}
	now := m.traffic.level.rate()
	rise := tokens{now.prompt - o.loadBefore.prompt, now.output - o.loadBefore.output}
	if m.fit.of(rise) > m.fit.of(o.surge) {
		o.surge = rise
	}
	if m.fit.of(rise) < m.fit.of(m.found.Capacity.tokens)/2 {
		o.bursts++
	}
	o.loadBefore = tokens{}
}

// roomForSurge is the requests a second to keep room for, since the error budget could not pay for another surge.
// It is refused if it would take many times the replicas of a usual day.
func (m *memory) roomForSurge(in sample) (rate float64, isRefused bool) {
	surge := m.overload.surge
	if surge == (tokens{}) || in.config.Spare.IsGiven {
		return 0, false
	}
	isHalfSpent := m.budget.missShare(m.reachableTargets(in), 1) > in.config.Latency.MissShare()/2
	isForeseen := in.config.Forecast != trigger.ForecastOff && m.days.Foresees(surge.sum())
	if !isHalfSpent || isForeseen {
		return 0, false
	}
	rate = m.traffic.inRequests(surge, m.fit.prices)
	usualRate := m.budget.count() / min(in.now(), in.duration(dayWindows)).Seconds()
	if rate > mostRoom*max(usualRate, float64(max(in.Fleet.Floor, 1))*m.found.Capacity.Rate) {
		return 0, true
	}
	return rate, false
}

// missesInBursts reports a target that is missed in bursts which are too brief to be a surge.
func (m *memory) missesInBursts(in sample) bool {
	return m.overload.bursts > fewBursts && m.budget.missShare(m.reachableTargets(in), 1) > in.config.Latency.MissShare()
}
