package celery

import (
	"sort"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
)

const (
	// abandonedAfter is the least time for which a task must have been without a worker.
	abandonedAfter = 10 * time.Second
	// startAllowance is how long an idle worker may take to start a task that it holds.
	startAllowance = 2 * time.Second
	// maxCountedTasks is above what RabbitMQ lets one consumer prefetch.
	maxCountedTasks = 100_000
)

// abandonment finds the unacknowledged tasks that no worker is going to run soon. No broker names a task's
// worker, so there are two proofs: every live worker has been idle since the task was delivered, or a
// worker died while it ran tasks and the others do not account for them.
type abandonment struct {
	// emptyAt is the latest that heartbeats have given and the broker's figures have caught up with. The next
	// is awaited until they have.
	emptyAt, awaited time.Time
	// interrupted counts the tasks of dead workers that the broker may still hold. diedAt is the last death.
	interrupted int
	diedAt      time.Time
	// suspects is the tasks that either proof points to, and sure the part that no other worker can explain.
	suspects, sure int
}

func (a *abandonment) update(broker *Broker, held *Holdings, w *work, roster *Roster) {
	if w.isProvisional {
		// A worker may yet be heard, so nothing that is concluded now is kept.
		defer func(before time.Time) { a.emptyAt, a.awaited = before, time.Time{} }(a.emptyAt)
		a.sure = 0
	}
	a.noteIdleWorkers(held, w)
	if broker.NamesTasks && w.interrupted > 0 {
		a.interrupted, a.diedAt = a.interrupted+w.interrupted, w.now
	}
	tasks := held.Held
	a.interrupted = min(a.interrupted, heldBefore(tasks, a.diedAt))
	unstarted := heldBefore(tasks, a.emptyAt.Add(-startAllowance))
	a.suspects = max(unstarted, a.interrupted)

	proven := min(unstarted, heldBefore(tasks, w.now.Add(-abandonedAfter)))
	if w.now.Sub(a.diedAt) >= abandonedAfter {
		unreported := heldBefore(tasks, w.now.Add(-w.lag)) - (w.active - w.acknowledged)
		proven = max(proven, min(a.interrupted, unreported))
	}
	// Counting the other workloads' workers is costly, so it is done only before more tasks are given up.
	if proven > a.sure && broker.NamesTasks {
		proven -= runElsewhere(held, w, roster)
	}
	a.sure = min(max(a.sure, proven-w.maybeSolo), a.suspects)
}

func (a *abandonment) noteIdleWorkers(held *Holdings, w *work) {
	if w.live < held.Consumers || held.IsPartial {
		return
	}
	if !a.awaited.After(a.emptyAt) {
		a.awaited = w.emptyAt
	}
	if w.now.Sub(a.awaited) >= held.Lag {
		a.emptyAt = moments.Latest(a.emptyAt, a.awaited)
	}
}

// runElsewhere counts the tasks that other workloads' workers report, and other queues do not account for.
func runElsewhere(held *Holdings, w *work, roster *Roster) int {
	reported := func(c count) int { return max(c.active-c.acknowledged-c.silent, 0) }
	otherWorkers := reported(roster.countAll(held.UnackedInAll)) - reported(w.count)
	otherQueues := max(held.UnackedInAll-len(held.Held), 0)
	return max(otherWorkers-otherQueues, 0)
}

// doubtful counts the other tasks that no worker says it runs, although all have spoken since they were
// delivered. Their time with the broker is not a job's length.
func (a *abandonment) doubtful(tasks []Task, w *work, prefetched int) int {
	unreported := 0
	if w.isOnline {
		unreported = min(heldBefore(tasks, w.now.Add(-w.lag)), len(tasks)-(w.active-w.acknowledged))
	}
	return max(a.suspects, unreported-prefetched) - a.sure
}

// heldBefore counts among tasks that are in the order of Since.
func heldBefore(tasks []Task, moment time.Time) int {
	return sort.Search(len(tasks), func(i int) bool { return tasks[i].Since >= moment.UnixMilli() })
}

// countedTasks makes tasks out of a count. The newest is taken to leave first, so that those held before a
// time are the fewest that have been held since.
type countedTasks []Task

func (c *countedTasks) update(count int, now time.Time) []Task {
	count = min(count, maxCountedTasks)
	*c = (*c)[:min(len(*c), count)]
	for len(*c) < count {
		*c = append(*c, Task{Since: now.UnixMilli()})
	}
	if count == 0 {
		*c = nil
	}
	return *c
}
