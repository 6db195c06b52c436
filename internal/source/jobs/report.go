package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// maxReported limits the finished jobs of one reading, and the running ones.
const maxReported = 256

// outOfOrder is the Jobs.AtMost of a queue that gives no dates and keeps no order.
const outOfOrder = "jobs have priorities and no timestamps, so any of them may have waited since the queue was empty"

// Span is the course of a job that has ended.
type Span struct {
	// ID and Name are the Item's, or zero if it is Unseen.
	ID                    uint64
	Name                  string
	Ready, Started, Ended time.Time
	// Earliest is the soonest that Ready can have been.
	Earliest time.Time
	// Margin is for signal.Job. Report works it out for a job that is OutOfOrder.
	Margin time.Duration
	// Count is above 1 for jobs that cannot be told apart.
	Count int
	// Unseen means that no reading listed the job, and OutOfOrder that Ready may be another job's.
	Unseen, OutOfOrder bool
	// Unsure means that its length is not known: its start or end was missed, or its worker died.
	Unsure bool
}

// Report makes a reading of jobs. atMost explains any margins. It keeps runningFor.
func Report(ended []Span, runningFor []time.Duration, atMost string) signal.Jobs {
	slices.SortFunc(runningFor, func(a, b time.Duration) int { return cmp.Compare(b, a) })
	jobs := signal.Jobs{Timed: true, RunningFor: slices.Clone(runningFor[:min(len(runningFor), maxReported)])}
	for _, span := range ended {
		if span.Unsure {
			jobs.Untimed += float64(span.Count)
			continue
		}
		job := signal.Job{
			Wait: max(span.Started.Sub(span.Ready), 0), Run: max(span.Ended.Sub(span.Started), 0),
			Name: span.Name, Ended: span.Ended, Margin: span.Margin, Count: float64(span.Count),
		}
		if job.Margin > 0 {
			jobs.AtMost = atMost
		} else if span.OutOfOrder {
			job.Margin, jobs.AtMost = max(span.Ready.Sub(span.Earliest), 0), cmp.Or(jobs.AtMost, outOfOrder)
		}
		jobs.Finished = append(jobs.Finished, job)
	}
	jobs.Finished = thin(jobs.Finished)
	return jobs
}

// thin lets one job stand for its neighbours in latency, so that the percentiles stay as they are.
func thin(jobs []signal.Job) []signal.Job {
	if len(jobs) <= maxReported {
		return jobs
	}
	took := func(job signal.Job) time.Duration { return job.Wait + job.Run }
	slices.SortFunc(jobs, func(a, b signal.Job) int { return cmp.Compare(took(a), took(b)) })
	kept := make([]signal.Job, 0, maxReported)
	for neighbours := range slices.Chunk(jobs, (len(jobs)+maxReported-1)/maxReported) {
		middle := neighbours[len(neighbours)/2]
		middle.Count = 0
		for _, job := range neighbours {
			middle.Count += job.Count
			if job.Margin > 0 {
				middle.Margin = max(middle.Margin, took(job)+job.Margin-took(middle))
			}
		}
		kept = append(kept, middle)
	}
	return kept
}
