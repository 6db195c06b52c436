package signal

import (
	"slices"
	"time"
)

// Jobs is what a queue source knows of single jobs, from their ids or timestamps. The zero value is that of
// a source that has only counts. Its slices must not be changed once they have been handed over.
type Jobs struct {
	// Timed means that the source times jobs at this reading, even if none has ended.
	Timed bool
	// Finished has the jobs that ended since the previous reading.
	Finished []Job
	// Untimed counts those that are left out of Finished, because their length is not known.
	Untimed float64
	// RunningFor says how long jobs have been running, the longest first. It may leave out the shortest.
	RunningFor []time.Duration
	// AtMost, if set, says why the times are estimates that need their Margin, and how to get exact ones.
	AtMost string
}

// Job is a job that has ended.
type Job struct {
	// Name is the job's id in its queue, or "". It is a user's text.
	Name  string
	Ended time.Time
	// Wait runs from when the job could first have started, and includes time in a worker's prefetch buffer.
	Wait, Run time.Duration
	// Margin is how much longer than Wait + Run the job may have taken. It is zero without Jobs.AtMost. It can
	// be many times the job's length, so it is for a reported bound on latency and not for sizing.
	Margin time.Duration
	// Count is how many jobs this one stands for: 1, or more where there were too many to time each.
	Count float64
}

// Possible returns the reading without the jobs whose figures cannot be true.
func (j Jobs) Possible() Jobs {
	const longest, most = 10 * 365 * 24 * time.Hour, 1e12
	isImpossibleTime := func(d time.Duration) bool { return d < 0 || d > longest }
	isImpossible := func(job Job) bool {
		isCounted := job.Count > 0 && job.Count < most
		return !isCounted || isImpossibleTime(job.Wait) || isImpossibleTime(job.Run) || isImpossibleTime(job.Margin)
	}
	if slices.ContainsFunc(j.Finished, isImpossible) {
		j.Finished = slices.DeleteFunc(slices.Clone(j.Finished), isImpossible)
	}
	if slices.ContainsFunc(j.RunningFor, isImpossibleTime) {
		j.RunningFor = slices.DeleteFunc(slices.Clone(j.RunningFor), isImpossibleTime)
	}
	return j
}
