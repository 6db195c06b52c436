package heartbeat

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/timing"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// settleTime lets an acknowledgement reach the broker before the heartbeat that was sent with it is used.
	settleTime = 250 * time.Millisecond
	// prefetchMemory is how long workers are taken to prefetch after they were last seen to.
	prefetchMemory = 30 * time.Second
	// crowding is how many tasks held for each that runs are a sign of prefetching. The default is 4.
	crowding = 3

	withoutEvents = "Celery's heartbeats count tasks and do not name them: start workers with -E for exact times"
	afterGoodbye  = "a Celery worker that is shutting down does not tell when each of its tasks ends"
)

// acknowledgement says when a workload's workers take a task off the broker.
type acknowledgement uint8

const (
	notShown acknowledgement = iota
	early
	late
)

// Holdings is what the broker has of one trigger's tasks.
type Holdings struct {
	// ReadAt is from just before the broker was read.
	ReadAt time.Time
	// Waiting counts the tasks that are due and have not started, apart from those in Held.
	Waiting int
	// Unordered means that they may not start in the order in which they came.
	Unordered bool
	// Held has the unacknowledged tasks that are due, named by TaskName. It is nil if the broker lists none.
	Held []timing.Item
	// HeldLong is as for Work.Prefetched.
	HeldLong int
	// First is the name of the task that was next in the queue while no worker had any, or zero.
	First uint64
}

// Timer times one trigger's tasks. The broker shows how long a task waited, and workers show how long it
// ran. Without task events, the two are matched by when they happened.
type Timer struct {
	roster   *Roster
	release  func()
	follower timing.Follower
	acks     acks
	workers  map[string]*workerRuns
	// readAt is the previous read, and heardUntil how far the workers' changes have been applied.
	readAt, heardUntil time.Time

	acknowledges  acknowledgement
	severalAtOnce bool
	sendsEvents   bool
	// prefetchedAt is when workers last held tasks that they did not run. Since crowdedSince they have seemed to.
	prefetchedAt, crowdedSince time.Time
	// goodbyeAt is when a worker was last shutting down, and queuedAt when the queue last had tasks.
	goodbyeAt, queuedAt time.Time
	// unplaced is run time that did not fit into the task that it was matched with.
	unplaced time.Duration
}

// NewTimer returns nil for a trigger without a latency target. A nil Timer times nothing.
func NewTimer(roster *Roster, config *trigger.Scaling) *Timer {
	if !config.Latency.On {
		return nil
	}
	return &Timer{
		roster: roster, release: roster.keepHistory(), workers: make(map[string]*workerRuns),
		severalAtOnce: config.LeastSlots() > 1,
	}
}

// Close ends the roster's keeping of history for this timer.
func (t *Timer) Close() {
	if t != nil {
		t.release()
	}
}

// NoteDataLoss keeps tasks that the broker has lost from being taken for ones that ran.
func (t *Timer) NoteDataLoss() {
	if t != nil {
		t.follower, t.acks = timing.Follower{}, nil
	}
}

// Read takes the Work that an Account has read since the holdings. It may change held.Held.
func (t *Timer) Read(work *Work, held Holdings) signal.Jobs {
	if t == nil {
		return signal.Jobs{}
	}
	if t.readAt.IsZero() || held.ReadAt.Sub(t.readAt) > timing.LongestGap {
		clear(t.workers)
		t.readAt, t.heardUntil = held.ReadAt, held.ReadAt
	}
	until := moments.Latest(held.ReadAt.Add(-settleTime), t.heardUntil)
	t.learnHabits(work, held)
	ended := t.readBroker(work, held, until)
	isUnexplained := len(ended) > 0 && len(work.Workers) == 0 && t.acknowledges == notShown

	// By then the heartbeat that goes with an ack has been heard, even if it was late.
	settled := held.ReadAt.Add(-2 * work.Lag)
	if t.goodbyeAt.After(settled) {
		t.acks.noteGoodbye(settled)
	}
	ended = append(ended, t.readWorkers(work, held.ReadAt, until)...)
	t.readAt, t.heardUntil = held.ReadAt, until
	if t.acks.expire(settled, t.queuedAt.After(settled)) {
		t.acknowledges = late
	}

	if work.Denied || work.Unheard || work.Strangers.Online || isUnexplained {
		// Nothing says whether a task leaves the broker as it starts or as it ends.
		return signal.Jobs{}
	}
	if t.sendsEvents {
		return timing.Report(ended, t.runningFor(held), afterGoodbye)
	}
	return timing.Report(ended, t.runningFor(held), withoutEvents)
}

func (t *Timer) learnHabits(work *Work, held Holdings) {
	if held.Waiting > 0 {
		t.queuedAt = held.ReadAt
	}
	isCrowded := work.Active > 0 && len(held.Held) >= crowding*work.Active
	if !isCrowded || t.crowdedSince.IsZero() {
		t.crowdedSince = held.ReadAt
	}
	count := len(held.Held)
	if work.Prefetched(count, held.HeldLong, count+work.Active) > 0 || held.ReadAt.Sub(t.crowdedSince) > work.Lag {
		t.prefetchedAt = held.ReadAt
	}
	isFirst := func(task timing.Item) bool { return task.Name == held.First }
	allBusy := work.Live > 0 && work.Silent == 0
	for i := range work.Workers {
		w := &work.Workers[i]
		t.severalAtOnce = t.severalAtOnce || w.Active > 1
		if w.Active > 0 {
			t.sendsEvents = w.sendsEvents
		}
		allBusy = allBusy && w.Active > 0 && w.heard.Before(held.ReadAt.Add(-settleTime))
		if w.IsOffline() && w.Pod != nil {
			t.goodbyeAt = held.ReadAt
		}
	}
	switch {
	case work.Acknowledged > 0:
		t.acknowledges = early
	case allBusy && held.First != 0 && slices.ContainsFunc(held.Held, isFirst):
		// Its worker has started a task, which must be this one.
		t.acknowledges = late
	}
}

// ranWhileHeld reports whether a task that a worker took at this time ran for as long as it stayed
// unacknowledged. That holds with late acknowledgement and no prefetching, and in the solo pool.
func (t *Timer) ranWhileHeld(taken time.Time) bool {
	return t.acknowledges != early && taken.Sub(t.prefetchedAt) > prefetchMemory
}

// readBroker notes the tasks that have left the broker, and returns those that this alone has timed.
func (t *Timer) readBroker(work *Work, held Holdings, until time.Time) (ended []timing.Span) {
	reading := timing.Reading{
		Now: held.ReadAt, Waiting: held.Waiting, Unordered: held.Unordered, Running: held.Held, Lag: work.Lag,
	}
	for i := range work.Workers {
		for _, c := range work.Workers[i].between(t.heardUntil, until) {
			if t.acknowledges == late {
				reading.Ended += c.ended
			} else {
				reading.Ended += c.started
			}
		}
	}
	t.acks.dateReturned(reading.Running)
	for _, span := range t.follower.Advance(reading) {
		left := ack{Span: span, from: t.readAt, to: held.ReadAt}
		if span.Unseen {
			left.from = left.from.Add(-work.Lag)
		}
		left.reported = t.ranWhileHeld(span.Started) && (!span.Unseen || t.acknowledges == late)
		if left.reported {
			ended = append(ended, span)
		}
		t.acks = append(t.acks, left)
	}
	t.acks = t.acks[max(len(t.acks)-maxAcks, 0):]
	return ended
}
