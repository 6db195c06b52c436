package policy

import (
	"cmp"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// serviceMemory is about how many requests the service time is the mean of.
	serviceMemory = 200
	// minService stands for requests too short for any sample to catch running.
	minService = 1e-3
	// unseenRun, in service times, is how long work that cannot be seen is taken to run.
	unseenRun = 3
	// slotsRecovery is how slowly, in seconds, a replica that once filled early is trusted with more.
	slotsRecovery = 6 * 3600
)

// measurements is what the readings of the queue have shown.
type measurements struct {
	// readAt is the time of the previous reading, and waiting and running are its values. running is
	// an estimate where the source cannot see it.
	readAt           time.Time
	waiting, running float64
	partial          bool
	// takenAt, on the evidence clock, is when such a source last showed work that may now be running.
	takenAt optionalMoment

	// By Little's law, busySeconds over served is the service time. Both fade as requests finish.
	busySeconds, served float64
	// finished counts the requests that have been measured.
	finished float64

	// These are the arrival rate over three spans.
	latest, recent, surge average
	// silence is the seconds since a reading last showed an arrival.
	silence float64

	// headStart is the time that the pods which are starting have behind them, in all.
	headStart float64
	starting  int

	// fillsAt is the slots that a model server really has, or zero until it is seen to fill early.
	// fullest is the most that it ran while the present queue has lasted.
	fillsAt, fullest float64
}

// average is an exponential moving average that does not depend on how often it is fed.
type average struct {
	sum, weight float64
	// span is its time constant in seconds.
	span float64
}

func (a *average) add(value, elapsed, span float64) {
	share := -math.Expm1(-elapsed / span)
	a.sum, a.weight, a.span = a.sum+share*(value-a.sum), a.weight+share*(1-a.weight), span
	if a.sum < 1e-12 {
		a.sum = 0
	}
}

func (a average) mean() float64 {
	if a.weight == 0 {
		return 0
	}
	return a.sum / a.weight
}

// serviceTime starts from serviceTime, or else a tenth of the target, which fades as requests finish.
func (s *measurements) serviceTime(config Config) float64 {
	guess := cmp.Or(config.ServiceTime.Seconds(), config.Latency.Target.Seconds()/10)
	weight := 1 / (s.finished + 1)
	// Requests that have only just started are no sign that requests are short.
	return max((s.busySeconds+weight*guess)/(s.served+weight), weight*guess, minService)
}

func (s *measurements) slots(concurrency float64) float64 { return cmp.Or(s.fillsAt, concurrency) }

// measure learns from a reading of the queue.
func (r *round) measure(m model) {
	s, q := &r.learned.measured, r.Queue
	// Counts cover all the time since the previous reading, even across lost samples.
	gap := r.now.Sub(s.readAt)
	usable := gap > 0 && gap <= max(2*maxGap*r.Interval, time.Minute) && !q.Restarted
	if s.readAt.IsZero() && r.current == 0 {
		// A workload that is found asleep has been idle. One that is found awake has an unknown past.
		s.latest.weight, s.recent.weight, s.surge.weight = 1, 1, 1
	}
	running := q.Running
	blind := q.HasValue() && !q.SeesRunning && running == 0
	if blind {
		running = r.guessRunning(m)
	}
	if elapsed := gap.Seconds(); usable {
		busy, completed := (running+s.running)/2*elapsed, q.Completed
		counts := q.SeesCompleted || completed > 0
		if !counts {
			completed = busy / m.service
		} else if !blind && q.Partial == s.partial {
			s.timeRequests(busy, completed, running)
		}
		started := running - s.running + completed
		rate := (q.Waiting - s.waiting + started) / elapsed
		if blind && counts {
			rate = (q.Waiting - s.waiting + completed) / elapsed
		} else if blind && q.Waiting == 0 {
			rate = running / m.service
		}
		if s.silence += elapsed; rate > 0 {
			s.silence = 0
		}
		r.learned.urgent.ahead -= max(started, 0)
		s.latest.add(rate, elapsed, m.latestSpan())
		s.recent.add(rate, elapsed, m.recentSpan())
		s.surge.add(rate, elapsed, m.surgeSpan())
		r.trackMisses(m, elapsed, max(started, 0), completed)
		r.measureSlots(m, elapsed)
	}
	r.learned.urgent.ahead = min(r.learned.urgent.ahead, q.Waiting)
	r.trackHeadStart(m, min(max(gap.Seconds(), 0), m.startup))
	s.readAt, s.waiting, s.running, s.partial = r.now, q.Waiting, running, q.Partial
}

func (s *measurements) timeRequests(busy, completed, running float64) {
	memory := serviceMemory + 4*running
	kept := memory / (memory + completed)
	s.busySeconds = kept*s.busySeconds + busy
	// A request counts half when it starts and half when it ends, so that a ramp does not bias the mean.
	s.served = kept*s.served + (max(running-s.running+completed, 0)+completed)/2
	s.finished += completed
}

// guessRunning stands in for a count of running work. Pods are full while work waits. Arrivals that
// find a free slot are never seen, so afterwards the load is taken to fade, slowly enough that work
// begins to wait again before the fleet is far too small.
func (r *round) guessRunning(m model) float64 {
	s, q := &r.learned.measured, r.Queue
	slots := float64(max(r.serving(), 1)) * m.slots
	if q.Waiting < s.waiting || q.Waiting > 0 && r.serving() > 0 {
		s.takenAt = moment(r.evidence)
		if q.Waiting == 0 {
			return clamp(s.latest.mean()*m.service, 1, max(slots, 1))
		}
		return min(slots, s.running+max(q.Waiting, s.waiting))
	}
	running := min(s.running, float64(r.current)*m.slots)
	switch {
	case s.readAt.IsZero():
		running = float64(r.serving()) * m.slots * 0.7
	case q.SeesCompleted && moved(q):
		running = clamp(r.load(s.recent, m), 1, max(slots, 1))
	case moved(q):
		running = max(running, 1)
	}
	if r.evidence >= s.takenAt.at+duration(unseenRun*m.service) {
		running *= math.Exp(-r.elapsed.Seconds() / (max(m.startup, 4*m.service) + m.exposure*headroomMemory.Seconds()))
	}
	if running < 0.2 {
		return 0
	}
	return running
}

func (r *round) trackHeadStart(m model, elapsed float64) {
	s := &r.learned.measured
	starting := r.current - r.serving()
	gone := max(s.starting-starting, 0)
	s.headStart += float64(s.starting-gone)*elapsed - float64(gone)*m.startup
	s.headStart, s.starting = clamp(s.headStart, 0, float64(starting)*m.startup), starting
}

// measureSlots notices a model server that queues work before it reaches concurrency, as one does
// when its KV cache is full.
func (r *round) measureSlots(m model, elapsed float64) {
	s, q := &r.learned.measured, r.Queue
	if !r.Traits.QueuesInPods || q.State != signal.Known || q.Running == 0 || r.ready == 0 {
		return
	}
	each, slots := q.Running/float64(r.ready), m.slots*math.Exp(elapsed/slotsRecovery)
	if s.waiting > 0 && r.expectedWait(m) > m.slack/2 {
		// The fullest moment counts, because a pod that has just joined is empty.
		s.fullest = max(s.fullest, each)
		each = s.fullest
	} else {
		s.fullest, each = 0, max(each, slots)
	}
	slots += -math.Expm1(-elapsed/(2*m.service)) * (each - slots)
	if s.fillsAt = max(slots, 1, r.Concurrency/16); s.fillsAt >= r.Concurrency {
		s.fillsAt = 0
	}
}
