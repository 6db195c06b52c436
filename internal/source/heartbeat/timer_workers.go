package heartbeat

import (
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/source/timing"
)

// readWorkers returns the tasks that workers have ended.
func (t *Timer) readWorkers(work *Work, now, until time.Time) (ended []timing.Span) {
	for i := range work.Workers {
		w := &work.Workers[i]
		if hasGone := w.Pod == nil && (w.IsOffline() || w.IsSilent(now)); hasGone {
			continue
		}
		runs := t.workers[w.Name]
		if runs == nil || !runs.registered.Equal(w.registered) {
			runs = &workerRuns{registered: w.registered}
			t.workers[w.Name] = runs
		}
		runs.seenAt, runs.pod = now, w.Pod
		ended = t.applyChanges(ended, w, runs, until)
	}
	for name, runs := range t.workers {
		if !runs.seenAt.Equal(now) {
			ended = t.endWorker(ended, name, now)
		}
	}
	return ended
}

// applyChanges appends the jobs that a worker has ended since the previous read.
func (t *Timer) applyChanges(jobs []timing.Span, w *Worker, runs *workerRuns, until time.Time) []timing.Span {
	for _, c := range w.between(t.heardUntil, until) {
		if c.isEvent() {
			jobs = t.finish(jobs, runs.applyEvent(c, t.acks), c)
		} else {
			jobs = t.finish(jobs, runs.applyBeat(c, t.acks, t.severalAtOnce), c)
		}
	}
	if !w.heard.After(until) && !w.hasEventSince(w.heard) {
		runs.agreeWith(int(w.Active), w.heard)
	}
	return jobs
}

// endWorker appends the last jobs of a worker that has gone. After its goodbye a worker tells nothing more,
// and its pod stays until its tasks have ended. Long tasks are the likeliest to meet that, so they must count.
func (t *Timer) endWorker(jobs []timing.Span, name string, now time.Time) []timing.Span {
	runs := t.workers[name]
	delete(t.workers, name)
	w, found := t.roster.find(name)
	if !found || !w.registered.Equal(runs.registered) {
		return jobs
	}
	jobs = t.applyChanges(jobs, &w, runs, moments.Latest(now, w.heard))
	if w.IsOffline() {
		t.goodbyeAt = now
	}
	// Tasks that were killed did not finish, and have no time.
	if !w.IsOffline() || runs.pod == nil || runs.pod.IsOutOfGrace(now) {
		return jobs
	}
	exit := change{from: t.readAt, to: now}
	return t.finish(jobs, runs.endWithPod(w.heard, exit), exit)
}

// finish appends the jobs of runs that ended in a change.
func (t *Timer) finish(jobs []timing.Span, runs []run, c change) []timing.Span {
	for _, r := range runs {
		for r.Count > 0 {
			job := r.Span
			left, found := t.acks.claim(c, atEnd, r.Count, r.Started.Add(defaultInterval/2))
			if found {
				job.Count = left.Count
			}
			r.Count -= job.Count
			if found && r.isExact && left.Name == r.Name && left.from.After(r.Started.Add(settleTime)) {
				t.acknowledges = late
			}
			switch {
			case left.reported:
			case t.acknowledges != late && r.isExact:
				jobs = append(jobs, job)
			case t.acknowledges != late:
				job.Margin = job.Ready.Sub(job.Earliest) + r.latestEnd.Sub(job.Ended)
				jobs = append(jobs, job)
			case found:
				jobs = append(jobs, t.endedWith(job, left, r.isExact))
			}
		}
	}
	return jobs
}

// endedWith joins a run and the late acknowledgement of the same time. That gives the whole latency, and
// the run says how much of it was spent prefetched.
func (t *Timer) endedWith(job timing.Span, left ack, isExact bool) timing.Span {
	length := job.Ended.Sub(job.Started)
	job.Ready, job.Earliest, job.OutOfOrder = left.Ready, left.Earliest, left.OutOfOrder
	job.Unsure = job.Unsure || left.Unsure
	if isExact {
		return job
	}
	length += t.unplaced
	job.Started, job.Ended = moments.Latest(left.Ended.Add(-length), left.Started), left.Ended
	t.unplaced = 0
	if !job.Unsure && !t.sendsEvents {
		// If the task was not held for that long, the rest of the time was another's.
		t.unplaced = length - job.Ended.Sub(job.Started)
	}
	if t.severalAtOnce {
		// The latency is good to a reading. The margin is there to mark the length as an estimate.
		job.Margin = left.to.Sub(left.from)
	}
	return job
}

func (t *Timer) runningFor(held Holdings) (ages []time.Duration) {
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
