package heartbeat

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/source/timing"
)

const (
	// maxAcks bounds the work of matching. A task whose own is not kept takes its wait from another's.
	maxAcks = 2048
	// putBackMemory is longer than the first task of a queue waits for a new pod.
	putBackMemory = 15 * time.Minute
)

// ack is a task that has left the broker: as it started if its worker acknowledges early, or else as it ended.
// Span.Started is when a worker took it, and Span.Ended when it left.
type ack struct {
	timing.Span
	// It left between from and to.
	from, to time.Time
	// claims counts the starts and the ends that have been matched with it.
	claims [2]int
	// reported means that it has been reported as a job by itself.
	reported bool
	// mayBeBack means that it left while a worker shut down.
	mayBeBack bool
}

// edge is the start of a run or its end.
type edge int

const (
	atStart edge = iota
	atEnd
)

// acks is the recent ones, the oldest first.
type acks []ack

// claim matches up to most tasks of a change with one ack, and returns it with their number as its Count.
// An event has the task's id. Otherwise an ack from the same time is the best guess. Of several, it takes
// the last that a worker had by startedBy, which leaves the older ones for longer runs, or else the first.
func (a acks) claim(c change, at edge, most int, startedBy time.Time) (claimed ack, found bool) {
	best, bestFit := -1, 0
	for i := range a {
		fit := a[i].fit(c, at)
		isCloser := fit > 0 && fit == bestFit && !a[i].mayBeBack &&
			a[i].Started.After(a[best].Started) && a[i].Started.Before(startedBy)
		if fit > bestFit || isCloser {
			best, bestFit = i, fit
		}
	}
	if best < 0 {
		return claimed, false
	}
	claimed = a[best]
	claimed.Count = min(most, claimed.Count-claimed.claims[at])
	a[best].claims[at] += claimed.Count
	return claimed, true
}

// fit is zero for an ack that cannot be the change's.
func (a *ack) fit(c change, at edge) int {
	const sameTask, seenAtSameTime, putBack, sameTime, anyTime = 5, 4, 3, 2, 1
	bothNamed := c.isEvent() && a.Name != 0
	switch {
	case a.claims[at] == a.Count, bothNamed && a.Name != c.task:
		return 0
	case bothNamed:
		return sameTask
	case a.overlaps(c) && !a.Unseen:
		return seenAtSameTime
	case a.mayBeBack && at == atStart && !a.reported:
		// An idle worker starts such a task before any reading lists it.
		return putBack
	case a.overlaps(c):
		return sameTime
	}
	return anyTime
}

func (a *ack) overlaps(c change) bool {
	return a.from.Before(c.to.Add(settleTime)) && a.to.After(c.from)
}

// earliestFor returns the soonest that any task which may have started in the change was ready.
func (a acks) earliestFor(c change) time.Time {
	soonest := c.from
	for i := range a {
		if a[i].overlaps(c) {
			soonest = moments.Earliest(soonest, a[i].Earliest)
		}
	}
	return soonest
}

// noteGoodbye marks the tasks that have left since a time. A worker that shuts down puts its prefetched
// tasks back at the front of the queue, which looks the same as acknowledging them.
func (a acks) noteGoodbye(since time.Time) {
	for i := range a {
		a[i].mayBeBack = a[i].mayBeBack || !a[i].Unseen && a[i].to.After(since)
	}
}

// dateReturned gives the tasks that were put back, and are held again, their first time of arrival.
func (a *acks) dateReturned(held []timing.Item) {
	places := make(map[uint64]int, len(held))
	for i := range held {
		places[held[i].ID] = i
	}
	*a = slices.DeleteFunc(*a, func(left ack) bool {
		place, isHeld := places[left.ID]
		if isHeld && left.mayBeBack {
			held[place].Ready, held[place].Bypassed = left.Ready, true
		}
		return isHeld && left.mayBeBack
	})
}

// expire drops the acks from before a time, but not one that may be back in a queue that has had tasks
// since. It reports whether one left as a task ended and none started, which only late acknowledgement explains.
func (a *acks) expire(before time.Time, queueHadTasks bool) (wasLate bool) {
	*a = slices.DeleteFunc(*a, func(old ack) bool {
		mayWait := old.mayBeBack && queueHadTasks && old.to.After(before.Add(-putBackMemory))
		if mayWait || !old.to.Before(before) {
			return false
		}
		onlyEnded := old.claims[atStart] == 0 && old.claims[atEnd] > 0
		wasLate = wasLate || onlyEnded && !old.Unseen && !old.mayBeBack
		return true
	})
	if len(*a) == 0 {
		*a = nil
	}
	return wasLate
}
