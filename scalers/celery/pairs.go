package celery

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/source/jobs"
)

// pair is a task that was acknowledged late, and the length of a run that ended at the same time. The task gives
// the whole latency, and the length says how much of that was spent prefetched.
type pair struct {
	// task.Started is when a worker took it.
	task   jobs.Span
	length time.Duration
}

// canHaveRun reports whether the task was held for long enough. A length is good to a heartbeat at each end.
func (p pair) canHaveRun(length time.Duration) bool {
	return length <= p.task.Ended.Sub(p.task.Started)+2*defaultInterval
}

func (p pair) job() jobs.Span {
	job := p.task
	job.Started = moments.Latest(job.Started, job.Ended.Add(-p.length))
	return job
}

// pairs is those that may still be mixed up. When two workers end tasks together, the first to send a heartbeat
// may claim the other's.
type pairs []pair

// add swaps a length that is too long for its task with an earlier pair's, if that suits both.
func (p *pairs) add(next pair) {
	isMixedUp := func(earlier pair) bool {
		return earlier.task.Count == next.task.Count && earlier.canHaveRun(next.length) && next.canHaveRun(earlier.length)
	}
	if !next.canHaveRun(next.length) {
		if place := slices.IndexFunc(*p, isMixedUp); place >= 0 {
			earlier := &(*p)[place]
			earlier.length, next.length = next.length, earlier.length
		}
	}
	*p = append(*p, next)
}

// settle takes out the jobs that ended before a time.
func (p *pairs) settle(before time.Time) (ended []jobs.Span) {
	var kept pairs
	for _, next := range *p {
		if next.task.Ended.Before(before) {
			ended = append(ended, next.job())
		} else {
			kept = append(kept, next)
		}
	}
	*p = kept
	return ended
}
