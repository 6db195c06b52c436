package queue

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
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

// idleSpells follows the times for which there was no work, and whether a warm pod was worth keeping through them.
type idleSpells struct {
	// lengths is the distribution of the spells after which one helped. It fades with the budget.
	lengths sharedHistogram
	// kept is the fading that has yet to be applied to them.
	kept float64
	// since is on the evidence clock, and is set while there is no work.
	since estimate.Moment
	// helped is the seconds of the spells after which it was all that met the target, and futile those of the rest.
	helped, futile float64
	// wake is the work that ended the latest spell, until it has been done.
	wake wake
}

// wake is the work that ends an idle spell.
type wake struct {
	at estimate.Moment
	// idle is the spell's length in seconds.
	idle float64
	// burst is the requests of the last moments, and largestBurst the most before a new pod could be ready.
	burst, largestBurst float64
	// wasProvidedFor means that the forecast, a cron trigger or minReplicaCount had a replica there.
	wasProvidedFor bool
}

func (s *idleSpells) update(in input, kept float64) {
	s.kept *= kept
	now, m, w := in.Clock.Evidence, &in.Work.Model, &s.wake
	hasWork := in.Queue.Demand() > 0 || in.Queue.Moved()
	switch {
	case hasWork && s.since.Set:
		*w = wake{at: estimate.MomentAt(now), idle: (now - s.since.At).Seconds()}
		w.wasProvidedFor = in.Foreseen+in.Fleet.Floor > 0
		s.since = estimate.Moment{}
	case in.Queue.IsIdle() && !s.since.Set:
		s.since = estimate.MomentAt(now)
		s.judgeWake(in)
	}
	if w.at.Set && (now-w.at.At).Seconds() <= m.Delay() {
		w.burst = w.burst*math.Exp(-in.Work.Flow.Seconds/m.burstSpan()) + in.Work.Flow.Arrived
		w.largestBurst = max(w.largestBurst, w.burst)
	}
}

// judgeWake waits until the work is done, since only then is the length of its jobs known.
func (s *idleSpells) judgeWake(in input) {
	w, m := s.wake, &in.Work.Model
	if !w.at.Set {
		return
	}
	s.wake = wake{}
	warmSlots := m.Slots * float64(max(in.Config.Spare.Replicas, 1))
	wasTooLarge := w.largestBurst > overwhelmed*warmSlots*(1+m.Slack/m.Service)
	if w.wasProvidedFor || wasTooLarge {
		kept := math.Exp(-w.idle / futileMemory)
		s.kept, s.helped, s.futile = kept*s.kept, kept*s.helped, s.futile+w.idle
	} else {
		s.helped, s.futile = s.helped+w.idle, s.futile*math.Exp(-w.idle/futileMemory)
	}
	// Through a short spell, a pod is cheap enough to keep for the part of a burst that it can serve.
	if !w.wasProvidedFor && (!wasTooLarge || w.idle < m.Tuning.HoldSeconds) {
		lengths := s.lengths.edit()
		lengths.Fade(s.kept)
		lengths.Add(w.idle, 1)
		s.kept = 1
	}
}

// wakes matters only while there is no work, and is zero at other times.
func (s *Learned) wakes(config Config, in input) (wakes Wakes) {
	clock, m := in.Clock, in.Work.Model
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
	isOfUse := s.idle.helped >= s.idle.futile
	if isOfUse || spells > wakes.Affordable {
		wakes.RareIdle = estimate.Duration(idleMargin * lengths.ExceededBy(wakes.Affordable/max(spells, 1)))
	}
	if isOfUse && (wakes.Affordable < 1 || wakes.RareIdle > longestIdle) {
		wakes.RareIdle = forever
	}
	return wakes
}

// warmPod keeps the last pod through all but the longest idle spells, as many as the budget has cold starts for.
func warmPod(in input, wakes Wakes) plan.Reserve {
	if !in.Standing.Awake || wakes.IdleFor >= wakes.RareIdle {
		return plan.Reserve{}
	}
	reason := fmt.Sprintf("kept warm because a cold start would miss the target for %s on average, and ",
		words.Counted(wakes.Misses, "request"))
	if wakes.RareIdle == forever {
		reason += "the budget has too few misses for that: set spareReplicas to 0 to sleep anyway"
		return plan.Reserve{Replicas: 1, Reason: reason}
	}
	reason += fmt.Sprintf("the budget covers %s, as many as idle spells of over %s",
		words.Counted(math.Floor(wakes.Affordable), "such start"), words.Duration(wakes.RareIdle))
	return plan.Reserve{Replicas: 1, Reason: reason, Until: in.Clock.Now.Add(wakes.RareIdle - wakes.IdleFor)}
}

// missesAfter is the share of jobs that a wait would make late.
func (s *Learned) missesAfter(config Config, m Model, wait float64) float64 {
	shareAbove := assumedLengths(config, m).shareAbove
	if m.LongJobBasis == estimate.Measured {
		shareAbove = s.lengths.finished.read().ShareAbove
	}
	return shareAbove(m.Target-wait) - shareAbove(m.Target)
}
