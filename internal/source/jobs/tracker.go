// Package jobs follows the jobs of a trigger's queues, for any broker. A source lists what waits and what
// workers hold, and a Tracker works out the rest on the request's clock: which jobs are abandoned, how many
// have ended, how long each took, and which pods are busy.
package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Tracker follows one trigger's queues.
type Tracker struct {
	rules  *Rules
	config *trigger.Scaling
	pods   podHistory
	// queues is in the order of the listings.
	queues []queueState
}

// queueState is what is remembered of one queue.
type queueState struct {
	// held is in the order in which the jobs were first seen.
	held     []heldJob
	progress Progress
	counted  agreement
	age      AgeBound
	// timer is nil without a latency target.
	timer *timer
}

// heldJob is a job that a worker has, or had.
type heldJob struct {
	Job
	// seen is the first reading that listed this attempt.
	seen    time.Time
	verdict verdict
}

// NewTracker returns a tracker that has seen nothing.
func NewTracker(rules *Rules, config *trigger.Scaling) *Tracker {
	return &Tracker{rules: rules, config: config}
}

// Forget is for a broker that has lost its data, so that the lost jobs do not count as finished.
func (t *Tracker) Forget() { t.queues = nil }

// WasEmptyAt stands for a reading that would have found nothing, so that new jobs are not dated before it.
func (t *Tracker) WasEmptyAt(moment time.Time) {
	for i := range t.queues {
		if timer := t.queues[i].timer; timer != nil {
			timer.advance(moment, &Queue{AreWaitingListed: true}, nil, 0)
		}
	}
}

// Read takes the same queues, in the same order, each time.
func (t *Tracker) Read(request *source.Request, queues []Queue) source.Sample {
	sees := !t.rules.HidesRunning
	sample := source.Sample{Queue: signal.Queue{
		Status: signal.OK(), SeesRunning: sees, SeesCompleted: sees, RunningLag: t.rules.Lag,
	}}
	t.pods.update(request.Fleet, request.Now)
	t.makeRoomFor(len(queues))
	var (
		limit source.RunningLimit
		times report
	)
	for i := range queues {
		listing, state := &queues[i], &t.queues[i]
		demandBefore := sample.Queue.Demand()
		state.remember(listing.Jobs, request.Now)
		t.judgeAll(state.held, request)
		ended := state.countEnded(listing)
		times.add(state, listing, ended, request.Now)

		t.addRunning(&sample, listing, state.held, request.Now)
		state.addWaiting(&sample, listing, ended, request.Now)
		sample.Queue.Progressed = sample.Queue.Progressed || listing.Progressed || !sees && ended > 0
		if sees {
			sample.Queue.Completed += float64(ended)
		}
		limit.Add(cmp.Or(listing.Limit, source.NoLimit), sample.Queue.Demand()-demandBefore)
	}
	sample.Queue.MaxRunning = limit.Value()
	sample.Jobs = times.result()
	sample.Load = t.load(queues)
	return sample
}

func (t *Tracker) makeRoomFor(queues int) {
	for len(t.queues) < queues {
		var state queueState
		if t.config.Latency.On && !t.rules.HidesRunning {
			state.timer = &timer{rules: t.rules}
		}
		t.queues = append(t.queues, state)
	}
}

// remember replaces the held jobs with the listed ones, and keeps what was known of each.
func (s *queueState) remember(listed []Job, now time.Time) {
	places, fresh := match(s.held, listed, func(j heldJob) uint64 { return j.ID }, func(j Job) uint64 { return j.ID })
	held := make([]heldJob, 0, len(listed))
	for i, job := range s.held {
		if places[i] == gone {
			continue
		}
		latest := listed[places[i]]
		if latest.Attempt != job.Attempt {
			job = heldJob{seen: now}
		}
		// A worker's record may go before its job does.
		latest.Worker = cmp.Or(latest.Worker, job.Worker)
		job.Job = latest
		held = append(held, job)
	}
	for _, job := range fresh {
		held = append(held, heldJob{Job: job, seen: now})
	}
	s.held = held
}

// countEnded returns the jobs that have ended since the previous reading.
func (s *queueState) countEnded(listing *Queue) int {
	var running, stranded []uint64
	for _, job := range s.held {
		if job.verdict == isStranded {
			stranded = append(stranded, job.ID)
		} else {
			running = append(running, job.ID)
		}
	}
	if listing.Gap != "" {
		s.progress.running, running = nil, nil
	}
	if listing.Counter == CountsAll {
		s.progress.total = 0
	}
	s.progress.setAside(stranded)
	derived := s.progress.Advance(running, max(listing.Total()-len(stranded), 0))
	return s.counted.join(derived, listing.Ended)
}

func (s *queueState) addWaiting(sample *source.Sample, listing *Queue, ended int, now time.Time) {
	age := s.age.Age(now, listing.Waiting, ended > 0)
	if !listing.Oldest.IsZero() {
		age = max(now.Sub(listing.Oldest)+s.timer.producerAhead(), 0)
	}
	if listing.Paused != "" && listing.Waiting+listing.Upcoming > 0 {
		sample.Warnings = append(sample.Warnings, listing.Paused)
		return
	}
	sample.Queue.Waiting += float64(listing.Waiting + listing.Upcoming)
	sample.Queue.Upcoming += float64(listing.Upcoming)
	sample.Queue.OldestAge = max(sample.Queue.OldestAge, age)
}

// addRunning counts as running the jobs that the listing left out.
func (t *Tracker) addRunning(sample *source.Sample, listing *Queue, held []heldJob, now time.Time) {
	var (
		counts [verdicts]int
		oldest time.Duration
	)
	for _, job := range held {
		counts[job.verdict]++
		if job.verdict == isStranded {
			oldest = max(oldest, job.age(now))
		}
	}
	// The count and the list are of two moments.
	stranded := min(counts[isStranded], listing.Running)
	prefetched := min(counts[isPrefetched], listing.Running-stranded)
	running := listing.Running - stranded - prefetched

	q := &sample.Queue
	q.Running += float64(running)
	q.Doubtful += float64(min(counts[isDoubtful], running))
	q.Stranded += float64(stranded)
	q.Prefetched += float64(prefetched)
	q.Waiting += float64(prefetched)
	if stranded > 0 {
		sample.Warnings = append(sample.Warnings, AbandonedWarning(listing.Name, stranded, oldest, t.rules.Remedy))
	}
	isOverdue := func(job heldJob) bool { return job.verdict == isDoubtful && job.age(now) >= day }
	if slices.ContainsFunc(held, isOverdue) {
		sample.Warnings = append(sample.Warnings, overdueWarning(listing.Name, t.rules.Remedy))
	}
}
