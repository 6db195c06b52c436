package celery

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/jobs"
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

// timer times one trigger's tasks. The broker shows when a task came and when it was acknowledged, and its worker
// shows when it started and ended. Task events tie the two together. Heartbeats do not, so then a run is paired
// with a task that left the broker at the same time, and its latency is a bound that holds for any such pairing.
type timer struct {
	roster     *Roster
	release    func()
	follower   jobs.Follower
	departures departures
	pairs      pairs
	workers    map[string]*workerRuns
	// readAt is the previous read, and heardUntil how far the workers' changes have been applied.
	readAt, heardUntil time.Time

	// acksLate needs proof, and isSolo holds until a worker has reported a running task.
	acksLate, isSolo           bool
	severalAtOnce, sendsEvents bool
	// Until hasHeardOfTask, a task that leaves the broker may have waited for a pool to warm up, and only now start.
	hasHeardOfTask bool
	// ranUnheld is how long heartbeats have shown running tasks since the broker last had an unacknowledged one.
	ranUnheld time.Duration
	// next is the task that was first in the queue when workers last had none, or "".
	next string
	// prefetchedAt is when workers last held more tasks than they ran, and goodbyeAt when one was shutting down.
	prefetchedAt, goodbyeAt time.Time
	// queuedAt is when the queue last had tasks, and uncrowdedAt when workers last held few.
	queuedAt, uncrowdedAt time.Time
}

func newTimer(roster *Roster, config *trigger.Scaling) *timer {
	return &timer{
		roster: roster, release: roster.keepHistory(), workers: make(map[string]*workerRuns),
		severalAtOnce: config.LeastSlots() > 1,
	}
}

// read takes how many of the oldest held tasks may be abandoned.
func (t *timer) read(w *work, held *Holdings, suspects int) signal.Jobs {
	ended := t.advance(w, held, suspects)
	ended = append(ended, t.pairs.settle(t.heardUntil.Add(-w.lag))...)
	switch {
	case w.isBlind():
		// Nothing says whether a task leaves the broker as it starts or as it ends.
		return signal.Jobs{}
	case t.sendsEvents:
		return jobs.Report(ended, t.runningFor(held), afterGoodbye)
	}
	return jobs.Report(ended, t.runningFor(held), withoutEvents)
}

// advance takes in a read, and returns the jobs that have ended, apart from those that it leaves in pairs.
func (t *timer) advance(w *work, held *Holdings, suspects int) []jobs.Span {
	if held.ReadAt.Sub(t.readAt) > jobs.LongestGap {
		clear(t.workers)
		t.readAt, t.heardUntil = held.ReadAt, held.ReadAt
	}
	until := moments.Latest(held.ReadAt.Add(-settleTime), t.heardUntil)
	t.learnHabits(w, held, suspects)
	ended := t.timeFirstTasks(w)
	ended = append(ended, t.readBroker(w, held, suspects, until)...)
	ended = t.readWorkers(ended, w, held.ReadAt, until)
	t.readAt, t.heardUntil = held.ReadAt, until

	// By then the heartbeat that goes with a departure has been heard, even if it was late.
	settled := held.ReadAt.Add(-2 * w.lag)
	if t.departures.expire(settled, t.goodbyeAt, t.queuedAt) {
		t.acksLate = true
	}
	return ended
}

func (t *timer) learnHabits(w *work, held *Holdings, suspects int) {
	if held.Waiting > 0 {
		t.queuedAt = held.ReadAt
	}
	// Short tasks are not held for long enough to be counted as prefetched, but they keep the workers crowded.
	if w.active == 0 || len(held.Held) < crowding*w.active {
		t.uncrowdedAt = held.ReadAt
	}
	if w.prefetched(held.Held, suspects, len(held.Held)+w.active) > 0 || held.ReadAt.Sub(t.uncrowdedAt) > w.lag {
		t.prefetchedAt = held.ReadAt
	}
	t.isSolo = w.isOnline && !w.someReportTasks
	for i := range w.workers {
		worker := &w.workers[i]
		t.isSolo = t.isSolo && !worker.toldOfRunningTask
		t.severalAtOnce = t.severalAtOnce || worker.Active > 1
		if worker.Active > 0 {
			t.sendsEvents = worker.sendsEvents
		}
		if worker.isOffline() && worker.pod != nil {
			t.goodbyeAt = held.ReadAt
		}
	}
	acksEarly := t.runsUnheldTasks(w, held) || w.acknowledged > 0
	t.acksLate = (t.acksLate || t.runsHeldTask(w, held)) && !acksEarly
}

// runsUnheldTasks reports workers that have run tasks for a while without the broker having any unacknowledged.
// That undoes a wrong proof: an expired task that is dropped as another ends looks like a late acknowledgement.
func (t *timer) runsUnheldTasks(w *work, held *Holdings) bool {
	if held.UnackedInAll > 0 {
		t.ranUnheld = 0
		return false
	}
	// A worker that is silent or shutting down may have ended the tasks that it last reported.
	if w.active == 0 || w.silent > 0 || t.goodbyeAt.Equal(held.ReadAt) {
		return false
	}
	t.ranUnheld += held.ReadAt.Sub(t.readAt)
	return t.ranUnheld > 2*w.lag
}

// runsHeldTask proves late acknowledgement as a fleet wakes: every worker has started a task, so the first in the
// queue has started, and it is still unacknowledged.
func (t *timer) runsHeldTask(w *work, held *Holdings) bool {
	if w.active+len(held.Held) == 0 {
		t.next = held.Next
	}
	mayBeIdle := func(w worker) bool { return w.Active == 0 || w.heard.After(held.ReadAt.Add(-settleTime)) }
	allBusy := w.live > 0 && w.silent == 0 && !slices.ContainsFunc(w.workers, mayBeIdle)
	return allBusy && t.next != "" && slices.ContainsFunc(held.Held, func(task Task) bool { return task.Name == t.next })
}

// leavesAtEnd reports whether a task leaves the broker as it ends.
func (t *timer) leavesAtEnd() bool { return t.acksLate || t.isSolo }

// ranWhileHeld reports whether a task that a worker took at this time ran for as long as it was unacknowledged.
func (t *timer) ranWhileHeld(taken time.Time) bool {
	return t.leavesAtEnd() && taken.Sub(t.prefetchedAt) > prefetchMemory
}

// timeFirstTasks waits for a worker to tell of a task. Only then is it known whether those that have left the broker
// so far ran while they were held. It returns the ones that did.
func (t *timer) timeFirstTasks(w *work) (ended []jobs.Span) {
	hasStartedTask := func(w worker) bool { return w.Accepted > 0 }
	if t.hasHeardOfTask || !slices.ContainsFunc(w.workers, hasStartedTask) {
		return nil
	}
	t.hasHeardOfTask = true
	for i := range t.departures {
		if left := &t.departures[i]; left.Count > 0 && t.ranWhileHeld(left.Started) {
			ended = append(ended, left.Span)
			left.Count = 0
		}
	}
	return ended
}

// readBroker notes the tasks that have left the broker, and returns those that this alone has timed.
func (t *timer) readBroker(w *work, held *Holdings, suspects int, until time.Time) (ended []jobs.Span) {
	reading := jobs.Reading{Now: held.ReadAt, Waiting: held.Waiting, Unordered: held.Unordered, Lag: w.lag}
	for i, task := range held.Held {
		reading.Running = append(reading.Running, task.item(i < suspects))
	}
	for i := range w.workers {
		for _, c := range w.workers[i].between(t.heardUntil, until) {
			if t.leavesAtEnd() {
				reading.Ended += c.ended
			} else {
				reading.Ended += c.started
			}
		}
	}
	t.departures.dateReturned(reading.Running)
	for _, span := range t.follower.Advance(reading) {
		if t.hasHeardOfTask && t.ranWhileHeld(span.Started) {
			ended = append(ended, span)
			continue
		}
		left := departure{Span: span, from: t.readAt, to: held.ReadAt}
		if span.Unseen {
			left.from = left.from.Add(-w.lag)
		}
		t.departures = append(t.departures, left)
	}
	t.departures = t.departures[max(len(t.departures)-maxDepartures, 0):]
	return ended
}

func (t Task) item(isAbandoned bool) jobs.Item {
	item := jobs.Item{Job: jobs.Job{ID: t.Tag, Name: t.Name}, Abandoned: isAbandoned}
	switch {
	case t.WasEarly:
		item.Ready, item.Started, item.Bypassed = time.UnixMilli(t.Due), time.UnixMilli(t.Due), true
	case t.Delivered > 0:
		item.Started = time.UnixMilli(t.Delivered)
	}
	return item
}

// readWorkers appends the tasks that workers have ended.
func (t *timer) readWorkers(ended []jobs.Span, w *work, now, until time.Time) []jobs.Span {
	for i := range w.workers {
		worker := &w.workers[i]
		if hasGone := worker.pod == nil && (worker.isOffline() || worker.isSilent(now)); hasGone {
			continue
		}
		runs := t.workers[worker.Name]
		if runs == nil || !runs.registered.Equal(worker.registered) {
			runs = &workerRuns{registered: worker.registered}
			t.workers[worker.Name] = runs
		}
		runs.seenAt, runs.pod = now, worker.pod
		ended = t.applyChanges(ended, worker, runs, until)
	}
	for name, runs := range t.workers {
		if !runs.seenAt.Equal(now) {
			ended = t.endWorker(ended, name, now)
		}
	}
	return ended
}

func (t *timer) applyChanges(ended []jobs.Span, w *worker, runs *workerRuns, until time.Time) []jobs.Span {
	for _, c := range w.between(t.heardUntil, until) {
		begin := func(at time.Time, count int) []run { return t.departures.begin(c, at, count, !t.leavesAtEnd()) }
		ended = t.finish(ended, runs.apply(c, begin, t.severalAtOnce), c)
	}
	if !w.heard.After(until) && !w.hasEventSince(w.heard) {
		runs.agreeWith(int(w.Active), w.heard)
	}
	return ended
}

// endWorker appends the last jobs of a worker that has gone. After its goodbye a worker tells nothing more,
// and its pod stays until its tasks have ended. Long tasks are the likeliest to meet that, so they must count.
func (t *timer) endWorker(ended []jobs.Span, name string, now time.Time) []jobs.Span {
	runs := t.workers[name]
	delete(t.workers, name)
	w, found := t.roster.find(name)
	if !found || !w.registered.Equal(runs.registered) {
		return ended
	}
	ended = t.applyChanges(ended, &w, runs, moments.Latest(now, w.heard))
	if w.isOffline() {
		t.goodbyeAt = now
	}
	// Tasks that were killed did not finish, and have no time.
	if !w.isOffline() || runs.pod == nil || runs.pod.IsOutOfGrace(now) {
		return ended
	}
	exit := change{from: t.readAt, to: now}
	return t.finish(ended, runs.endWithPod(w.heard, exit), exit)
}

// finish appends the jobs of runs that ended in a change. Those that are paired with late acknowledgements come later.
func (t *timer) finish(ended []jobs.Span, runs []run, c change) []jobs.Span {
	for _, r := range runs {
		if own := t.departures.named(c); own >= 0 && t.departures[own].from.After(r.Started.Add(settleTime)) {
			t.acksLate = true
		}
		if t.leavesAtEnd() {
			for _, paired := range t.departures.endWith(r, c, t.severalAtOnce) {
				t.pairs.add(paired)
			}
			continue
		}
		t.departures.noteEnd(c)
		if !r.isExact {
			// For all that is known, the task may be one that left the broker just now.
			r.Earliest = moments.Earliest(r.Earliest, t.departures.earliestFor(c))
			r.Margin = r.Ready.Sub(r.Earliest) + moments.Latest(c.to, r.Ended).Sub(r.Ended)
		}
		ended = append(ended, r.Span)
	}
	return ended
}

func (t *timer) runningFor(held *Holdings) (ages []time.Duration) {
	if t.ranWhileHeld(held.ReadAt) && len(held.Held) > 0 {
		return t.follower.RunningFor()
	}
	for _, runs := range t.workers {
		for i := range runs.running {
			ages = append(ages, max(held.ReadAt.Sub(runs.running[i].Started), 0))
		}
	}
	return ages
}
