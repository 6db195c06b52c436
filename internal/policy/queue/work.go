package queue

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// Work is what learned sizing has found out about a workload's requests.
type Work struct {
	Model    Model
	Lengths  Lengths
	Arrivals Arrivals
	// Running is the running work at the last reading, or a guess at it where the source cannot see it.
	Running float64
	// UnseenUntil, on the evidence clock, is how long work that left such a source's queue may still run.
	UnseenUntil estimate.Moment
	// ExpectedWait is the seconds that a request which arrives now would wait.
	ExpectedWait float64
	// HeldShare is the share of the slots whose jobs are expected to outlast the slack, while work waits.
	HeldShare float64
	// HeadStart is the seconds that the pods which are starting have behind them, in all.
	HeadStart float64
	// QueuedLately means that waiting could account for what the latency window shows.
	QueuedLately bool

	// WasRead is false if the queue gave nothing to learn from at this sample.
	WasRead bool
	// Flow is zero if the reading cannot be compared with the one before it.
	Flow Flow
}

// Flow is what happened between two readings of the queue.
type Flow struct {
	Seconds                     float64
	Arrived, Started, Completed float64
	// Waited is the requests that missed the target for having waited.
	Waited float64
	// SlowMisses is the misses that waiting does not explain, less the budget for them. It is negative
	// while that budget is being earned back.
	SlowMisses float64
	// Model is how the workload was seen when the first of the two readings was taken.
	Model Model
}

// queueReading is a reading of the queue as learned sizing takes it.
type queueReading struct {
	at               time.Time
	waiting, running float64
	// doubtful is a part of running, and stranded is apart from it.
	doubtful, stranded float64
	partial            bool
	// guessed means that the source cannot see running work, so running is a guess.
	guessed bool
}

func (s *Learned) update(config Config, e *estimate.Estimate) Work {
	work := Work{WasRead: e.Queue.State != signal.Unknown || e.Queue.Partial}
	s.lengths.update(config, e, s.misses.budget.estimate(config).Caution)
	if work.WasRead {
		work.Flow = s.learn(config, e)
	}
	work.Model = s.model(config, e.Startup)
	work.Lengths = s.lengths.summary
	if e.Queue.Waiting > 0 {
		slots := max(float64(e.Fleet.Serving())*work.Model.Slots, e.Queue.Running, 1)
		work.HeldShare = min(s.lengths.stillRunning(e.Jobs.RunningFor, work.Model.Slack)/slots, 1)
	}
	work.Arrivals = s.arrivals.estimate()
	work.Running = s.previous.running
	work.UnseenUntil = s.unseen.runsUntil(work.Model)
	work.ExpectedWait = work.Model.expectedWait(e)
	work.HeadStart = s.headStart.seconds
	work.QueuedLately = isInLatencyWindow(s.misses.queuedAt, config, e.Clock)
	return work
}

// learn takes in a reading of the queue.
func (s *Learned) learn(config Config, e *estimate.Estimate) (flow Flow) {
	m, q := s.model(config, e.Startup), e.Queue
	if s.previous.at.IsZero() && e.Fleet.Current == 0 {
		// A workload that is found asleep has been idle. One that is found awake has an unknown past.
		s.arrivals.assumeIdlePast()
	}
	reading := queueReading{
		at: e.Clock.Now, waiting: q.Waiting, running: q.Running, partial: q.Partial,
		doubtful: min(q.Doubtful, q.Running), stranded: q.Stranded,
	}
	if q.HasValue() && !q.SeesRunning && q.Running == 0 {
		reading.guessed = true
		reading.running = s.unseen.guess(e, m, s.previous, s.arrivals)
	}

	// Counts cover all the time since the previous reading, even across lost samples.
	gap := reading.at.Sub(s.previous.at)
	isRecent := gap > 0 && gap <= config.LongestGap()
	wasGivenUp := q.Stranded > s.previous.stranded && q.Demand() < s.previous.waiting+s.previous.running
	if isRecent && q.DataLoss == "" && !wasGivenUp {
		flow = s.measureFlow(q, reading, m)
		isUnhelped := e.Unhelped.Replicas > 0
		if isUnhelped {
			// Pods that were taken to be working were not.
			s.drain.spell = drainSpell{}
		} else if q.SeesRunning && !q.SeesCompleted && !q.Partial {
			s.drain.add(s.previous, reading, m)
		}
		// What more replicas cannot help would miss on any fleet.
		if !q.IsAtItsLimit() && !isUnhelped {
			flow.Waited, flow.SlowMisses = s.misses.update(config, e, flow)
		}
		s.capacity.update(config, e, flow, s.previous.waiting > 0)
	}
	s.headStart.update(e.Fleet, estimate.Clamp(gap.Seconds(), 0, m.Startup), m.Startup)
	s.previous = reading
	return flow
}

// measureFlow works out what arrived, started and finished since the previous reading.
func (s *Learned) measureFlow(q signal.Queue, now queueReading, m Model) Flow {
	before := s.previous
	seconds := now.at.Sub(before.at).Seconds()
	busySeconds := ((now.running - now.doubtful) + (before.running - before.doubtful)) / 2 * seconds

	completed := q.Completed
	countsCompletions := q.SeesCompleted || completed > 0
	if !countsCompletions {
		completed = busySeconds / m.Service
	}
	started := now.running - before.running + completed
	// A member that drops out of a partial reading would look like work that finished.
	if countsCompletions && !now.guessed && now.partial == before.partial {
		s.service.Add(busySeconds, max(started, 0), completed, now.running)
	}

	queueGrowth := now.waiting - before.waiting
	rate := (queueGrowth + started) / seconds
	switch {
	case now.guessed && countsCompletions:
		rate = (queueGrowth + completed) / seconds
	case now.guessed && now.waiting == 0:
		rate = now.running / m.Service
	}
	s.arrivals.add(rate, seconds, m)
	if now.waiting+now.running > 0 || completed > 0 {
		s.arrivals.whileBusy.add(rate, seconds, busyRateMemory)
	}
	return Flow{Seconds: seconds, Arrived: rate * seconds, Started: max(started, 0), Completed: completed, Model: m}
}
