package servers

import (
	"github.com/inferscale/inferscale/internal/signal"
)

// observe takes in every pod's reading.
func (m *memory) observe(in sample) {
	earlier, readings := m.pods, in.Engines.Pods
	m.pods, m.found.hung = make([]pod, len(readings)), 0
	var served work
	var lost, crowding float64
	for i := range readings {
		reading, p := &readings[i], &m.pods[i]
		*p = findPod(earlier, reading.Name, i, in.now())
		m.slots.observe(in, reading)
		done := m.believe(in, p, workOf(reading, m.slots.most))
		podLost := reading.Lost + p.waits.countLost(in, p, reading)
		m.addToRound(in, p, reading, &done, podLost)
		served.add(1, &done)
		lost += podLost
		if done.seconds > 0 {
			p.crowding = m.found.Capacity.crowding(&done)
		}
		if p.oddity.kind == typical {
			crowding += p.crowding
		}

		p.takesRequests = !reading.Draining && !reading.Hung
		p.waiting, p.running = reading.Waiting, reading.Running
		if reading.Hung && !reading.Draining {
			m.found.hung++
		}
	}
	if in.Queue.Demand()+served.started+served.completed > 0 || in.Engines.Partial {
		m.activeAt = in.now()
	}
	m.teachForecast(in, &served, lost)
	if in.Engines.Partial && len(readings) > 0 {
		// The pods that answered stand for those that did not.
		served.add(max(float64(in.Fleet.Serving())/float64(len(readings)), 1), &work{})
	}
	if len(readings) == 0 || in.since(m.activeAt) >= windows(shortWindows) {
		m.traffic.restart()
		m.found.Recent = Latencies{}
	} else if served.seconds = in.sinceLast.Seconds(); served.seconds > 0 {
		m.crowding.add(in.inWindows(in.sinceLast).keeps(1), crowding, served.seconds)
		m.traffic.add(&served, in.inWindows(in.sinceLast))
	}
	startRate := ratio(m.traffic.fast.started, m.traffic.fast.seconds)
	if overdue := m.queue.update(in, m.pods, served.started+lost, startRate); len(readings) > 0 {
		m.round.overdue += overdue
	} else {
		m.round.abandoned += overdue
	}
	m.round.isBound = m.round.isBound || m.queue.stands || m.found.hung > 0 || in.Engines.Partial
}

// isCold reports a new pod that is still filling its prefix cache.
func (m *memory) isCold(in sample, p *pod) bool {
	return m.found.Learned && m.found.Request.HitRate > 0 && p.joinedAt > 0 && in.since(p.joinedAt) < windows(shortWindows)
}

// believe leaves out of a reading what is no lasting load: a cold cache's misses, and more tokens than a pod can
// compute in a round.
func (m *memory) believe(in sample, p *pod, done work) work {
	if m.isCold(in, p) {
		all := done.prompt + done.cached
		done.prompt = min(done.prompt, all*(1-m.found.Request.HitRate))
		done.cached = all - done.prompt
	}
	most := m.fit.emptySteps(&m.shown.work) * (done.seconds + in.duration(roundWindows).Seconds())
	if cost := m.fit.of(done.tokens); m.found.Learned && cost > most {
		done.tokens = done.times(most / cost)
	}
	return done
}

func (m *memory) addToRound(in sample, p *pod, reading *signal.Engine, done *work, lost float64) {
	if done.seconds == 0 {
		return
	}
	p.held.add(1, reading.Waiting+reading.Running, done.seconds)
	m.prompts.add(reading, in.config.Engine.FirstToken, m.doubt(FirstToken)*m.found.longestPrompt, m.traffic.mix.meanRequest().prompt)

	finished := tails{reading.FirstToken, reading.PerToken, reading.Request}
	if in.config.Engine.PerToken > 0 {
		finished[podMeans] = p.gaps.add(reading, m.found.Request.Duration)
	}
	m.found.perTokenIsEstimated = reading.PerTokenIsMissing
	if reading.PerTokenIsMissing {
		finished[PerToken], finished[podMeans] = finished[podMeans], nil
	}
	if lost > 0 {
		finished.addLost(TargetsOf(in.config), lost)
		m.round.isBound = m.round.isBound || p.round.lost+lost >= 1
	}
	p.round.add(1, &record{*done, finished, lost})
}
