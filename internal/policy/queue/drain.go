package queue

import "fmt"

const (
	// An arrival can hide an end, so a drain teaches only while the count has fallen drainRatio times what it rose.
	drainRatio = 4
	// burstSeconds is how long the burst that starts a spell may take to arrive.
	burstSeconds = 10
	// A length that differs from serviceTime by surpriseRatio is worth a warning.
	surpriseRatio = 1.5
)

// drain learns how long jobs run from how fast a backlog falls, for a source that counts no completions.
//
// Say that 4 jobs have been running for 100 s in all, and none has ended: the mean is at least 25 s. If after 500 s
// 4 have ended and 4 more run, it lies between 62 and 125 s. The estimate moves only as far as such bounds force it.
type drain struct {
	// seconds is the estimate that earlier spells have left, or zero.
	seconds float64
	spell   drainSpell
}

// drainSpell lasts from when work comes until there is none.
type drainSpell struct {
	served, busySeconds float64
	fell, rose          float64
	hasQueued           bool
	// seconds is the estimate with this spell in it, or zero.
	seconds float64
}

func (d *drain) estimate() float64 {
	if s := &d.spell; s.seconds > 0 && s.hasQueued && drainRatio*s.rose <= s.fell {
		return s.seconds
	}
	return d.seconds
}

func (d *drain) add(before, now queueReading, m Model) {
	s, seconds := &d.spell, now.at.Sub(before.at).Seconds()
	change := now.waiting + now.running - before.waiting - before.running
	if before.running > 0 {
		s.served += seconds
		s.busySeconds += before.running * seconds
		s.fell += max(-change, 0)
	}
	if s.served > burstSeconds {
		s.rose += max(change, 0)
	}
	s.hasQueued = s.hasQueued || now.waiting > 0

	if s.busySeconds > 0 {
		length := max(m.Service, s.busySeconds/(s.fell+now.running))
		if s.fell > 0 {
			length = min(length, s.busySeconds/s.fell)
		}
		if length != m.Service || s.fell > 0 {
			s.seconds = length
		}
	}
	if now.waiting+now.running == 0 {
		*d = drain{seconds: d.estimate()}
	}
}

// warning is "" while serviceTime agrees with what was seen.
func (d *drain) warning(config Config) string {
	seen, given := d.estimate(), config.ServiceTime.Seconds()
	if given == 0 || seen < surpriseRatio*given {
		return ""
	}
	return fmt.Sprintf("the backlog drains as if jobs ran for much longer than serviceTime (%s), and is sized for that: "+
		"correct the key, or check that every replica gets work", inWords(given))
}
