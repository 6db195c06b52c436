package celery

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/jobs"
)

// maxRuns is above the tasks that one worker runs at once.
const maxRuns = 1024

// run is a task on a worker. Its Span is right if the worker acknowledges early.
type run struct {
	jobs.Span
	// isExact means that events told of its start and its end.
	isExact bool
}

// workerRuns is the tasks that one worker is running, the oldest first.
type workerRuns struct {
	running    []run
	registered time.Time
	// seenAt is the last read that listed the worker.
	seenAt time.Time
	// pod is what was known of its pod then, or nil.
	pod *signal.Pod
}

// agreeWith makes up for tasks whose start or end was not heard.
func (w *workerRuns) agreeWith(active int, now time.Time) {
	active = min(active, maxRuns)
	w.running = w.running[max(len(w.running)-active, 0):]
	for len(w.running) < active {
		unheard := run{Span: jobs.Span{Ready: now, Earliest: now, Started: now, Count: 1, Unsure: true}}
		w.running = slices.Insert(w.running, 0, unheard)
	}
}

// beginner returns the runs of tasks that started at a time.
type beginner func(at time.Time, count int) []run

// apply returns the runs that ended in a change.
func (w *workerRuns) apply(c change, begin beginner, severalAtOnce bool) []run {
	if c.isEvent() {
		return w.applyEvent(c, begin)
	}
	return w.applyBeat(c, begin, severalAtOnce)
}

// applyEvent returns the run that the event ends, if its start was heard.
func (w *workerRuns) applyEvent(c change, begin beginner) []run {
	if c.started > 0 {
		if len(w.running) < maxRuns {
			w.running = append(w.running, begin(c.to, 1)...)
		}
		return nil
	}
	place := slices.IndexFunc(w.running, func(r run) bool { return r.Name == c.task })
	if place < 0 {
		place = slices.IndexFunc(w.running, func(r run) bool { return !r.isExact })
	}
	if place < 0 {
		return nil
	}
	ended := w.running[place]
	w.running = slices.Delete(w.running, place, place+1)
	ended.Name, ended.Ended = c.task, c.to
	return []run{ended}
}

// applyBeat returns the runs that ended between two heartbeats. Nothing says which, so it takes the oldest.
// That gives the right mean, and on a worker that runs several at once it may cut a long task short.
func (w *workerRuns) applyBeat(c change, begin beginner, severalAtOnce bool) (ended []run) {
	w.agreeWith(c.activeBefore, c.from)
	oldEnded := min(c.ended, len(w.running))
	short := min(c.ended-oldEnded, c.started)
	newStarted := min(c.started-short, maxRuns)

	// Slots that were busy at both heartbeats share the time evenly: with 2 s and 3 short tasks, an old
	// task ends after 0.4 s, the short ones take 0.4 s each, and a new one starts at 1.6 s.
	window := c.to.Sub(c.from)
	margin, shortRun := window/2, time.Duration(0)
	if slots := min(oldEnded, newStarted); slots > 0 {
		margin = window * time.Duration(slots) / time.Duration(short+2*slots)
		shortRun = margin
	}
	for _, old := range w.running[:oldEnded] {
		old.Ended = c.from.Add(margin)
		ended = append(ended, old)
	}
	for _, brief := range begin(c.from.Add(window/2), short) {
		brief.Ended = brief.Started.Add(shortRun)
		ended = append(ended, brief)
	}
	w.running = slices.Delete(w.running, 0, oldEnded)
	for range newStarted {
		w.running = append(w.running, begin(c.to.Add(-margin), 1)...)
	}

	soonest := c.to
	for i := range ended {
		ended[i].isExact = false
		ended[i].Unsure = ended[i].Unsure || window > jobs.LongestGap
		soonest = moments.Earliest(soonest, ended[i].Earliest)
	}
	if severalAtOnce {
		// Any task that still runs may be the one that was taken to end.
		for i := range w.running {
			w.running[i].Earliest = moments.Earliest(w.running[i].Earliest, soonest)
		}
	}
	return ended
}

// endWithPod ends the runs of a worker whose pod has gone. The last ended just before that, and the others
// are spread evenly over the time since its goodbye.
func (w *workerRuns) endWithPod(goodbye time.Time, exit change) []run {
	count := len(w.running)
	last := moments.Latest(exit.from.Add(exit.to.Sub(exit.from)/2), goodbye)
	for i := range w.running {
		r := &w.running[i]
		r.Ended = goodbye.Add(last.Sub(goodbye) / time.Duration(count) * time.Duration(i+1))
		r.isExact = r.isExact && count == 1
	}
	return w.running
}
