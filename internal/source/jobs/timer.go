package jobs

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// alikeMemory is how long jobs go untimed after they could not be told apart.
const alikeMemory = 10 * time.Minute

// timer shows a Follower the jobs of one of a Tracker's queues.
type timer struct {
	rules    *Rules
	follower Follower

	// The rest is for an Undated queue. waiting is as of readAt, and whole if wasListed. A job that came
	// unseen has no Ready.
	waiting   []Job
	wasListed bool
	readAt    time.Time
	// inEither follows the jobs through both lists, so that it sees those that run between two readings.
	inEither Progress
	// running has been the same for steadyReads readings.
	running     []uint64
	steadyReads int
	alikeUntil  time.Time
}

// producerAhead is zero for no timer.
func (t *timer) producerAhead() time.Duration {
	if t == nil {
		return 0
	}
	return t.follower.skew.offset()
}

// advance takes the completions that the tracker has worked out, and returns the jobs that have ended.
func (t *timer) advance(now time.Time, listing *Queue, held []heldJob, ended int) []Span {
	reading := Reading{
		Now: now, Waiting: listing.Waiting, Newest: listing.Newest, Ended: listing.Ended, Lag: t.rules.Lag,
		InOrder: t.rules.InOrder, Unordered: listing.Unordered && !listing.AreWaitingListed,
	}
	if listing.Counter == NoCounter {
		reading.Ended = max(ended, listing.Passed)
	}
	for _, job := range held {
		if job.verdict == isPrefetched {
			reading.Waiting++
		} else {
			reading.Running = append(reading.Running, Item{Job: job.Job, Abandoned: job.verdict == isStranded})
		}
	}
	if t.rules.Undated {
		t.dateBySight(listing, &reading)
	}
	return t.follower.Advance(reading)
}

// dateBySight gives each running job the time at which it was first seen to wait.
func (t *timer) dateBySight(listing *Queue, reading *Reading) {
	var came time.Time
	if t.wasListed {
		came = interval{t.readAt, reading.Now}.middle()
	}
	since := make(map[uint64]time.Time, len(t.waiting))
	for _, job := range slices.Backward(t.waiting) {
		since[job.ID] = job.Ready
	}
	running := make([]uint64, len(reading.Running))
	for i := range reading.Running {
		item := &reading.Running[i]
		running[i], item.Ready = item.ID, came
		if ready, hasWaited := since[item.ID]; hasWaited {
			item.Ready = ready
		}
	}
	// A job that moves during a read is in both lists.
	waiting := without(listing.WaitingIDs, running)
	t.noteWaiting(waiting, came)
	if t.wasListed && listing.AreWaitingListed {
		// The ids show every end. The counts are of an earlier moment, and may show one of them again next time.
		reading.Ended = 0
	}
	t.wasListed, t.readAt = listing.AreWaitingListed, reading.Now

	if !listing.AreWaitingListed {
		t.inEither = Progress{}
	}
	reading.Ended = max(reading.Ended, t.inEither.Advance(slices.Concat(waiting, running), 0))
	t.doubtEnds(running, reading)
}

func (t *timer) noteWaiting(ids []uint64, came time.Time) {
	places, fresh := match(t.waiting, ids, func(j Job) uint64 { return j.ID }, func(id uint64) uint64 { return id })
	waiting := make([]Job, 0, len(ids))
	for i, job := range t.waiting {
		if places[i] != gone {
			waiting = append(waiting, job)
		}
	}
	for _, id := range fresh {
		waiting = append(waiting, Job{ID: id, Ready: came})
	}
	t.waiting = waiting
}

// doubtEnds is for jobs that left the queue while no worker seemed to move. They were purged, or are all alike.
func (t *timer) doubtEnds(running []uint64, reading *Reading) {
	t.steadyReads++
	if !slices.Equal(running, t.running) {
		t.running, t.steadyReads = running, 0
	}
	if reading.Ended == 0 || t.steadyReads <= 1 {
		return
	}
	reading.Ended = 0
	if len(running) > 0 {
		t.alikeUntil = reading.Now.Add(alikeMemory)
	}
}

// report gathers the times of a trigger's queues.
type report struct {
	ended      []Span
	runningFor []time.Duration
	// isPartial withholds all times, since the jobs of a queue that is not timed may be unlike the others'.
	isPartial bool
}

func (r *report) add(state *queueState, listing *Queue, ended int, now time.Time) {
	if state.timer == nil || listing.Gap != "" {
		r.isPartial = true
		return
	}
	r.ended = append(r.ended, state.timer.advance(now, listing, state.held, ended)...)
	r.runningFor = append(r.runningFor, state.timer.follower.RunningFor()...)
	r.isPartial = r.isPartial || now.Before(state.timer.alikeUntil)
}

func (r *report) result() signal.Jobs {
	if r.isPartial {
		return signal.Jobs{}
	}
	return Report(r.ended, r.runningFor, outOfOrder)
}
