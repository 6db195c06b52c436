package servers

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

// round is the time between two lessons. Each pod gathers its own work in it.
type round struct {
	openedAt time.Duration
	// overdue were held upstream for too long, which the pods' latencies leave out.
	overdue float64
	// abandoned left the upstream queue while there was no pod to take them.
	abandoned float64
	// isBound means that more requests may have been lost than could be counted.
	isBound bool
}

// Score counts requests, those that were lost too.
type Score struct {
	Requests, Late float64
	// IsBound means that at least Late of them were late or lost.
	IsBound bool
}

// closeRound learns from what the pods did since the last round. It may change m.pods, which each sample makes anew.
func (m *memory) closeRound(in sample) {
	passed := in.since(m.round.openedAt)
	odd := m.findOddPods(in)
	if len(odd) > len(m.found.odd) {
		// That pod's first misses were taken for the fleet's.
		m.recent, m.taught = record{}, 0
	}
	m.found.odd = odd
	isQuiet := m.isQuiet(in)
	taught, others := m.takeWork(in, passed, isQuiet)
	m.score(in, &taught, &others, passed)
	all := others
	all.add(1, &taught)
	if all.isEmpty() {
		return
	}

	m.watched += passed
	m.shown.add(passed.keeps(latelyWindows), &all)
	m.budget.add(passed.keeps(dayWindows), &taught.tails)
	if !isQuiet {
		m.fit.fade(passed.keeps(longWindows))
		m.fit.solve(&m.shown.work)
	}
	m.describeLatencies(in)
	m.findUnreachable(in, passed)
	m.watchOverload(in, &taught, passed)
	isLate := taught.tails.missShare(m.reachableTargets(in), 1) > in.config.Latency.MissShare()
	if isQuiet || taught.isEmpty() || isLate && m.isRecovering(in) {
		return
	}

	m.taught += passed
	m.recent.add(passed.keeps(recentWindows), &taught)
	hasEnough := m.found.Learned || m.budget.count() >= float64(in.config.Latency.MinSamples)
	if m.taught >= windows(shortWindows) && hasEnough && m.fit.busy(&m.recent.work) > 0 {
		m.found.Capacity, m.found.Learned = m.judge(in), true
	}
}

// isQuiet reports pods that are far below their capacity and miss nothing, as at night. Such rounds would only wash
// out what busy ones have taught.
func (m *memory) isQuiet(in sample) bool {
	served := m.fit.of(m.traffic.fast.rate()) / float64(max(len(m.pods), 1))
	missed := m.shown.tails.missShare(m.reachableTargets(in), 1)
	isMissing := missed > in.config.Latency.MissShare() && missed*m.shown.tails.count() >= oddRequests
	return m.found.Learned && !isMissing && oddFactor*served < m.fit.of(m.found.Capacity.tokens)
}

// takeWork returns the round of the pods that teach, and that of the others.
func (m *memory) takeWork(in sample, passed windows, isQuiet bool) (taught, others record) {
	for i := range m.pods {
		p := &m.pods[i]
		done := p.round
		p.round, p.held = record{}, mean{}

		isWhole := p.takesRequests && done.seconds >= in.duration(float64(passed)).Seconds()/2
		// A gauge that the counters contradict was misread.
		isSound := ratio(done.slots.sum, done.seconds) <= farAbove(done.atOnce())
		isUsual := isWhole && isSound && !m.isCold(in, p)
		teaches := isUsual && p.oddity.teaches(in)
		if teaches {
			taught.add(1, &done)
		} else {
			others.add(1, &done)
		}
		if teaches && !isQuiet {
			m.fit.add(&done.work, &p.usual)
		}
		if isUsual && !isQuiet {
			p.usual.add(passed.keeps(recentWindows), &done.work)
		}
	}
	return taught, others
}

// score counts the round's requests, and opens the next round.
func (m *memory) score(in sample, taught, others *record, passed windows) {
	found, r := &m.found, &m.round
	isUnused := func(p oddPod) bool { return p.kind == unused }
	score := Score{IsBound: r.isBound || r.overdue+r.abandoned > 0 || slices.ContainsFunc(found.odd, isUnused)}
	for _, pods := range []*record{taught, others} {
		// Histograms cannot tell whether the same requests missed two targets. A bound takes it that they did.
		misses := pods.tails.misses(TargetsOf(in.config), 1)
		late := 1 - (1-misses[FirstToken])*(1-misses[PerToken])*(1-misses[WholeRequest])
		if score.IsBound {
			late = slices.Max(misses[:])
		}
		score.Requests += pods.started + pods.lost
		score.Late += late * (pods.started + pods.lost)
	}
	// Overdue requests may be those that the pods call late, now or when their own queues have drained.
	overdue := max(r.overdue-score.Late, 0)
	if m.queue.waiting-m.queue.held < oddRequests {
		score.Late, overdue = min(score.Late+overdue, score.Requests), 0
	}
	score.Requests += r.abandoned
	score.Late += r.abandoned
	if score.IsBound {
		m.boundUntil = in.now() + in.duration(dayWindows)
	}

	kept := passed.keeps(dayWindows)
	found.Round = score
	found.Day = Score{
		kept*found.Day.Requests + score.Requests, kept*found.Day.Late + score.Late, in.now() < m.boundUntil,
	}
	*r = round{openedAt: in.now(), overdue: overdue}
}

func (m *memory) describeLatencies(in sample) {
	m.found.missing = m.shown.tails.misses(TargetsOf(in.config), 1)
	for o, target := range TargetsOf(in.config) {
		if target > 0 && len(m.shown.tails[o]) > 0 {
			var alone Latencies
			alone[o] = target
			m.found.Recent[o] = estimate.Duration(m.shown.tails.pressure(alone, in.config.Latency.MissShare()) * target.Seconds())
		}
	}
}
