package celery

import (
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

// count is what some workers say between them.
type count struct {
	// live counts the workers that are taken to be alive, and active the tasks that they run.
	live, active int
	// acknowledged is the part of active that the broker is known not to show as well.
	acknowledged int
	// silent is the part of active whose workers have stopped sending heartbeats.
	silent int
	// maybeSolo counts the silent workers, live or not, that may be running a task in the solo pool.
	maybeSolo int
	// finished and interrupted are since the previous count. interrupted tasks were running, perhaps
	// unacknowledged, when their worker died.
	finished    float64
	interrupted int
	// isOnline is set while any worker has not said goodbye, even one that is silent.
	isOnline bool
}

// moment is the circumstances of one count.
type moment struct {
	now          time.Time
	roster       *Roster
	subscription Subscription
	// unacked counts the unacknowledged tasks that are due, of all queues.
	unacked int
	// left counts the tasks that have left the broker since the previous count.
	left int
	// silentPodHold is how long a worker that was idle and fell silent in a live pod is taken to be busy.
	silentPodHold time.Duration
}

// tally compares workers' heartbeats from one count to the next. The zero value is ready to use.
type tally struct {
	// past is by worker name.
	past map[string]*workerPast
	// A workload's workers share their settings, so what one has shown is taken to hold for the others.
	someAckEarly, someReportTasks bool
	proof                         earlyAckProof
	// lostWorkerAt is when a live worker last went or restarted.
	lostWorkerAt time.Time
}

type workerPast struct {
	counted, heard time.Time
	registered     time.Time
	ended          source.Counter
	// inPodAt is when its host was last among the workload's pods, and pod what was known of that one then.
	pod     *signal.Pod
	inPodAt time.Time
	// active is zero if the worker was no longer taken to be alive.
	active           int32
	accepted         int64
	offline, wasLive bool
	// leftSinceHeard counts the tasks that have left the broker since its last heartbeat.
	leftSinceHeard int

	acksEarly bool
	// isInProof means that its counts have been the same since before the tally's proof began.
	isInProof bool
	// acceptedAtLoss is the worker's count when the broker last lost its data.
	acceptedAtLoss int64
}

// count adds up the workers, and returns those that are taken to be alive.
func (t *tally) count(workers []worker, at moment) (sum count, live []*worker) {
	t.watchAcknowledgements(workers, at)
	live = make([]*worker, 0, len(workers))
	for i := range workers {
		w := &workers[i]
		past := t.pastOf(w)
		isLive := past.isLive(w, at)
		if hasRestarted := w.Accepted < past.accepted; hasRestarted || !isLive {
			sum.interrupted += t.interrupted(past, w.isOffline(), at)
		}
		if past.wasLive && (!isLive || !past.registered.Equal(w.registered)) {
			t.lostWorkerAt = at.now
		}
		if !isLive {
			sum.finished += past.drained(at.now)
		}
		sum.isOnline = sum.isOnline || !w.isOffline()
		sum.finished += past.advance(w)
		past.remember(w, isLive, at)
		t.someAckEarly = t.someAckEarly || past.acksEarly
		t.someReportTasks = t.someReportTasks || w.reportsTasks

		isSilent := !w.isOffline() && w.isSilent(at.now)
		if isSilent && !w.reportsTasks && (w.pod != nil || !t.someReportTasks) {
			sum.maybeSolo++
		}
		if isLive {
			live = append(live, w)
			sum.add(w, isSilent, past.acksEarly)
		}
	}
	for name, past := range t.past {
		if !past.counted.Equal(at.now) {
			// Its pod may have gone straight after its goodbye.
			lastWord, _ := at.roster.find(name)
			past.offline = past.offline || lastWord.isOffline()
			sum.interrupted += t.interrupted(past, past.offline, at)
			sum.finished += past.drained(at.now)
			if past.wasLive {
				t.lostWorkerAt = at.now
			}
			delete(t.past, name)
		}
	}
	return sum, live
}

func (c *count) add(w *worker, isSilent, acksEarly bool) {
	tasks := int(w.Active)
	if isSilent && w.pod != nil {
		// A task that blocks the worker's main thread also stops its heartbeats.
		tasks = max(tasks, 1)
	}
	c.live++
	c.active += tasks
	if isSilent {
		c.silent += tasks
	}
	if acksEarly {
		c.acknowledged += int(w.Active)
	}
}

func (t *tally) pastOf(w *worker) *workerPast {
	if t.past == nil {
		t.past = make(map[string]*workerPast)
	}
	past := t.past[w.Name]
	if past == nil {
		past = new(workerPast)
		t.past[w.Name] = past
	}
	return past
}

func (p *workerPast) sameTasks(w *worker) bool {
	return p.active == w.Active && p.accepted == w.Accepted
}

// isLive says whether the worker's last heartbeat still counts.
func (p *workerPast) isLive(w *worker, at moment) bool {
	silence := at.now.Sub(w.heard)
	switch {
	case w.isOffline():
		// After SIGTERM a worker says goodbye at once, and its pod stays until the tasks end.
		return w.pod != nil && w.pod.Phase == signal.PodTerminating
	case w.pod == nil && w.heard.Before(p.inPodAt):
		// Its pod has gone.
		return false
	case !w.isSilent(at.now):
		return true
	case w.pod != nil:
		return silence < at.silentPodHold || w.Active > 0 && silence < workerMemory
	}
	couldNotHear := at.subscription.isYoungerThan(grace, at.now)
	return silence < lastWordLifetime || couldNotHear && p.active > 0
}

// interrupted returns the tasks that a worker which is gone has surely left unacknowledged. It may have
// finished them after a goodbye, heard or not, and any task that left the broker after its last heartbeat
// may be its own.
func (t *tally) interrupted(past *workerPast, saidGoodbye bool, at moment) int {
	if saidGoodbye || t.someAckEarly || at.subscription.brokeAfter(past.heard) {
		return 0
	}
	return max(int(past.active)-past.leftSinceHeard-at.left, 0)
}

// drained returns the tasks that a worker which is gone has finished since its goodbye.
func (p *workerPast) drained(now time.Time) float64 {
	if !p.offline || p.pod != nil && p.pod.IsOutOfGrace(now) {
		return 0
	}
	return float64(p.active)
}

// advance returns the tasks that the worker has ended. One that registers again is a baseline.
func (p *workerPast) advance(w *worker) float64 {
	if !p.registered.Equal(w.registered) {
		p.registered, p.ended = w.registered, source.Counter{}
	}
	return p.ended.Advance(float64(w.Accepted - int64(w.Active)))
}

func (p *workerPast) remember(w *worker, isLive bool, at moment) {
	if w.heard.After(p.heard) {
		p.leftSinceHeard = 0
	}
	p.leftSinceHeard += at.left
	p.counted, p.heard = at.now, w.heard
	p.accepted, p.offline, p.wasLive = w.Accepted, w.isOffline(), isLive
	if w.pod != nil {
		p.pod, p.inPodAt = w.pod, at.now
	}
	p.active = 0
	if isLive {
		p.active = w.Active
	}
}

// sharedTally counts all of a broker's workers, once for all the triggers that need to.
type sharedTally struct {
	// mu guards the fields below.
	mu      sync.Mutex
	tally   tally
	count   count
	counted time.Time
}

// countAll counts all the workers, at most once in a second. unacked is Holdings.UnackedInAll.
func (r *Roster) countAll(unacked int) count {
	shared := &r.everyone
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if time.Since(shared.counted) >= time.Second {
		shared.counted = time.Now()
		at := moment{now: shared.counted, roster: r, subscription: r.currentState().subscription, unacked: unacked}
		shared.count, _ = shared.tally.count(r.all(), at)
	}
	return shared.count
}
