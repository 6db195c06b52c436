package celery

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/source/jobs"
)

const (
	// maxDepartures bounds the work of pairing.
	maxDepartures = 2048
	// putBackMemory is longer than the first task of a queue waits for a new pod.
	putBackMemory = 15 * time.Minute
)

// departure is a task that left the broker between two times: as it started if its worker acknowledges early,
// or else as it ended. Span.Started is when a worker took it, and Span.Count is zero once a run has claimed it.
type departure struct {
	jobs.Span
	from, to time.Time
	// metEnd means that a run ended at the same time.
	metEnd bool
	// mayBeBack means that it left while a worker shut down. Such a worker puts its prefetched tasks back in the
	// queue, which looks the same as acknowledging them.
	mayBeBack bool
}

func (d *departure) overlaps(c change) bool {
	return d.from.Before(c.to.Add(settleTime)) && d.to.After(c.from)
}

// predatesIdleness reports a task that had left for good before a heartbeat in which the worker was idle. Nothing
// that the worker did afterwards is about it.
func (d *departure) predatesIdleness(c change) bool {
	wasIdle := !c.isEvent() && c.activeBefore == 0
	return wasIdle && !d.Unseen && !d.mayBeBack && !d.to.After(c.from)
}

// departures is the recent ones, the oldest first.
type departures []departure

// named returns the place of an event's own task, or -1.
func (d departures) named(c change) int {
	return slices.IndexFunc(d, func(left departure) bool { return left.Count > 0 && c.isEvent() && left.Name == c.task })
}

// claim takes up to most tasks for a change: its own, or else one that was seen to leave at the same time, or
// else the oldest.
func (d departures) claim(c change, most int) (claimed jobs.Span, found bool) {
	isFree := func(left departure) bool { return left.Count > 0 && (left.Name == "" || !c.isEvent()) }
	place := d.named(c)
	if place < 0 {
		place = slices.IndexFunc(d, func(left departure) bool { return isFree(left) && !left.Unseen && left.overlaps(c) })
	}
	if place < 0 {
		place = slices.IndexFunc(d, func(left departure) bool { return isFree(left) && !left.predatesIdleness(c) })
	}
	if place < 0 {
		return claimed, false
	}
	claimed = d[place].Span
	claimed.Count = min(claimed.Count, most)
	d[place].Count -= claimed.Count
	return claimed, true
}

// earliestFor returns the soonest that any task which the change may be about was ready.
func (d departures) earliestFor(c change) time.Time {
	soonest := c.from
	for i := range d {
		if d[i].overlaps(c) || d[i].Count > 0 {
			soonest = moments.Earliest(soonest, d[i].Earliest)
		}
	}
	return soonest
}

// begin returns the runs of tasks that started in a change. With claims, they get the waits of departures.
func (d departures) begin(c change, at time.Time, count int, claims bool) (runs []run) {
	for count > 0 {
		span := jobs.Span{Name: c.task, Ready: at, Earliest: at, Started: at, Count: count}
		if claims {
			if left, found := d.claim(c, count); found {
				span.Ready, span.Earliest = moments.Earliest(left.Ready, at), left.Earliest
				span.Count, span.OutOfOrder = left.Count, left.OutOfOrder
				span.Name = cmp.Or(span.Name, left.Name)
			}
		}
		if !c.isEvent() {
			// The number of waiting tasks hides an arrival for as long as a start goes unreported.
			span.Earliest = moments.Earliest(span.Earliest, d.earliestFor(c)).Add(-c.to.Sub(c.from))
			span.Unsure = c.to.Sub(c.from) > jobs.LongestGap
		}
		runs = append(runs, run{Span: span, isExact: c.isEvent()})
		count -= span.Count
	}
	return runs
}

// noteEnd marks the tasks that left as a run ended.
func (d departures) noteEnd(c change) {
	for i := range d {
		d[i].metEnd = d[i].metEnd || d[i].overlaps(c)
	}
}

// endWith pairs a run with the late acknowledgements of the same time.
func (d departures) endWith(r run, c change, severalAtOnce bool) (paired []pair) {
	for r.Count > 0 {
		task, found := d.claim(c, r.Count)
		if !found {
			break
		}
		r.Count -= task.Count
		task.Name, task.Unsure = cmp.Or(task.Name, r.Name), task.Unsure || r.Unsure
		if severalAtOnce && !r.isExact {
			// The latency is good to a reading. The margin is there to mark the length as an estimate.
			task.Margin = settleTime
		}
		paired = append(paired, pair{task: task, length: r.Ended.Sub(r.Started)})
	}
	return paired
}

// dateReturned gives the tasks that were put back, and are held again, their first time of arrival.
func (d departures) dateReturned(held []jobs.Item) {
	for i := range d {
		left := &d[i]
		if left.Count == 0 || left.Unseen {
			continue
		}
		if place := slices.IndexFunc(held, func(item jobs.Item) bool { return item.ID == left.ID }); place >= 0 {
			held[place].Ready, held[place].Bypassed, left.Count = left.Ready, true, 0
		}
	}
}

// expire drops the departures from before a time, but for those that may be back in a queue that still has tasks.
// It reports whether one left as a task ended and none started, which only late acknowledgement explains.
func (d *departures) expire(before, goodbyeAt, queuedAt time.Time) (wasLate bool) {
	var kept departures
	for _, left := range *d {
		isUnclaimed := left.Count > 0 && !left.Unseen
		left.mayBeBack = isUnclaimed && (left.mayBeBack || goodbyeAt.After(before))
		mayWait := left.mayBeBack && queuedAt.After(before)
		switch {
		case !left.to.Before(before), mayWait && left.to.After(before.Add(-putBackMemory)):
			kept = append(kept, left)
		case isUnclaimed && left.metEnd && !mayWait:
			wasLate = true
		}
	}
	*d = kept
	return wasLate
}
