package queue

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

// Wakes says what it costs to sleep.
type Wakes struct {
	// Misses is how many requests a start from zero is expected to make late.
	Misses float64
	// Affordable is how many such starts the budget covers, for as many requests as it remembers.
	Affordable float64
	// Only that many idle spells were longer than RareIdle. It is forever if not one start is affordable.
	RareIdle time.Duration
	// IdleFor is how long the present spell has lasted.
	IdleFor time.Duration
}

// forever is a time that never ends.
const forever time.Duration = math.MaxInt64

// idleSpells is the distribution of the times for which there was no work. It fades with the budget.
type idleSpells struct {
	lengths sharedHistogram
	// kept is the fading that has yet to be applied to them.
	kept float64
	// since is on the evidence clock, and is set while there is no work.
	since estimate.Moment
}

func (s *idleSpells) update(e *estimate.Estimate, kept float64) {
	s.kept *= kept
	hasWork := e.Queue.Demand() > 0 || e.Queue.Moved()
	switch {
	case hasWork && s.since.Set:
		lengths := s.lengths.edit()
		lengths.Fade(s.kept)
		lengths.Add((e.Clock.Evidence - s.since.At).Seconds(), 1)
		s.kept, s.since = 1, estimate.Moment{}
	case e.Queue.IsIdle() && !s.since.Set:
		s.since = estimate.MomentAt(e.Clock.Evidence)
	}
}

// wakes matters only while there is no work, and is zero at other times.
func (s *Learned) wakes(config Config, clock estimate.Clock, m Model) (wakes Wakes) {
	if !s.idle.since.Set {
		return wakes
	}
	wakes.IdleFor = clock.Evidence - s.idle.since.At

	// Waking is pushed, so it waits for a sample and not for the HPA.
	wait := m.Startup + config.Interval.Seconds()
	requests := 1 + s.arrivals.whileBusy.mean()*max(wait-m.Slack, 0)
	wakes.Misses = requests * s.missesAfter(config, m, wait)
	if wakes.Misses <= 0 {
		return wakes
	}
	allowed := max(m.Budget.Allowed, leastWakeRequests*config.Latency.MissShare())
	share := min(m.Tuning.WakeShare/m.Budget.Caution, 1)
	wakes.Affordable = share * allowed / wakes.Misses

	lengths := s.idle.lengths.read()
	spells := lengths.Count() * s.idle.kept
	wakes.RareIdle = estimate.Duration(idleMargin * lengths.ExceededBy(wakes.Affordable/max(spells, 1)))
	if wakes.Affordable < 1 || wakes.RareIdle > longestIdle {
		wakes.RareIdle = forever
	}
	return wakes
}

// missesAfter is the share of jobs that a wait would make late.
func (s *Learned) missesAfter(config Config, m Model, wait float64) float64 {
	shareAbove := assumedLengths(config, m).shareAbove
	if m.LongJobBasis == estimate.Measured {
		shareAbove = s.lengths.finished.read().ShareAbove
	}
	return shareAbove(m.Target-wait) - shareAbove(m.Target)
}
