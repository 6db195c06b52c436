package queue

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

const (
	// An arrival can hide an end, so a drain teaches only while the count has fallen drainRatio times what it rose.
	drainRatio = 4
	// burstSeconds is how long the burst that starts a spell may take to arrive.
	burstSeconds = 10
	// leastJobs make a mean that is worth keeping.
	leastJobs = 20
	// drainLife lets one night's batch teach for the next.
	drainLife = 36 * time.Hour
	// A length that differs from serviceTime by surpriseRatio is worth a warning. Chance does not make the
	// mean of leastJobs wrongRatio times too short.
	surpriseRatio, wrongRatio = 1.5, 3
)

// drain learns how long jobs run from how fast a backlog falls, for a source that counts no completions.
//
// Say that 4 jobs have been running for 100 s in all, and none has ended: the mean is at least 25 s. If after 500 s
// 4 have ended and 4 more run, it lies between 62 and 125 s. The estimate moves only as far as such bounds force it.
type drain struct {
	// seconds is the estimate that earlier spells have left, or zero. age is how long ago that was.
	seconds float64
	age     time.Duration
	spell   drainSpell
	// latest covers the last few ends, backlog or not. lastFall is the last that was believed.
	latest   ends
	lastFall float64
}

// ends is running time, and the falls of the count in it.
type ends struct {
	busySeconds, fell float64
	// found is the jobs that were running at its start, whose time is not all in busySeconds.
	found float64
}

func (e *ends) add(step ends) {
	e.busySeconds, e.fell = e.busySeconds+step.busySeconds, e.fell+step.fell
}

// atMost is the longest that the mean can be. Ends that arrivals hide only raise it.
func (e *ends) atMost() float64 { return e.busySeconds / max(e.fell-e.found, 0) }

// drainSpell lasts from when work comes until there is none.
type drainSpell struct {
	ends
	served, rose float64
	// mostJobs is the highest count at which jobs waited behind running ones.
	mostJobs float64
	// seconds is the estimate with this spell in it, or zero.
	seconds float64
}

func (s *drainSpell) teaches() bool {
	return s.seconds > 0 && s.mostJobs > 0 && drainRatio*s.rose <= s.fell
}

func (d *drain) estimate() float64 {
	if d.spell.teaches() {
		return d.spell.seconds
	}
	return d.seconds
}

// lasting leaves out a spell of too few jobs.
func (d *drain) lasting() float64 {
	if d.spell.mostJobs < leastJobs {
		return d.seconds
	}
	return d.estimate()
}

func (d *drain) add(before, now queueReading, m Model) {
	if d.age += now.at.Sub(before.at); d.age > drainLife {
		d.seconds = 0
	}
	change := now.waiting + now.running - before.waiting - before.running
	var step ends
	if before.running > 0 {
		// A purge is no work. Jobs that are short end as fast at the next reading, and are believed by degrees.
		step.fell = min(max(-change, 0), max(before.running, 2*d.lastFall))
		step.busySeconds = before.running * now.at.Sub(before.at).Seconds()
	}
	if step.fell > 0 {
		d.lastFall = step.fell
	}
	d.spell.add(before, now, step, m)
	d.check(step, now.running)
	if now.waiting+now.running > 0 {
		return
	}
	if learned := d.lasting(); learned != d.seconds {
		d.seconds, d.age = learned, 0
	}
	d.spell, d.lastFall = drainSpell{}, 0
}

func (s *drainSpell) add(before, now queueReading, step ends, m Model) {
	if *s == (drainSpell{}) {
		s.found = before.running
	}
	if before.running > 0 {
		s.served += now.at.Sub(before.at).Seconds()
	}
	s.ends.add(step)
	if s.served > burstSeconds {
		s.rose += max(now.waiting+now.running-before.waiting-before.running, 0)
	}
	if now.waiting > 0 && now.running > 0 {
		s.mostJobs = max(s.mostJobs, now.waiting+now.running)
	}
	if s.busySeconds == 0 {
		return
	}
	length := estimate.Clamp(m.Service, s.busySeconds/(s.fell+now.running), s.atMost())
	if length != m.Service || s.fell > s.found {
		s.seconds = length
	}
}

// check undoes what a stall has taught, under any load.
func (d *drain) check(step ends, running float64) {
	d.latest.add(step)
	if d.latest.fell-d.latest.found < leastJobs {
		return
	}
	if d.estimate() > wrongRatio*d.latest.atMost() {
		d.seconds, d.spell = 0, drainSpell{}
	}
	d.latest = ends{found: running}
}

// warning is "" while serviceTime agrees with what was seen.
func (d *drain) warning(config Config) string {
	seen, given := d.lasting(), config.ServiceTime.Seconds()
	const text = "the backlog drains as if jobs ran for much %s than serviceTime (%s), and is sized for that: " +
		"correct the key, or check that %s"
	switch {
	case given == 0 || seen == 0:
	case seen >= surpriseRatio*given:
		return fmt.Sprintf(text, "longer", inWords(given), "every replica gets work")
	case wrongRatio*seen <= given:
		return fmt.Sprintf(text, "less time", inWords(given), "they do not fail")
	}
	return ""
}
