package jobs

import "time"

// Rules is how one queue library differs from the others.
type Rules struct {
	// HidesRunning means that a job leaves no trace once a worker has it.
	HidesRunning bool
	// Lag is how long a job that a worker has taken may be in neither the queue nor the list of running jobs.
	Lag time.Duration
	// Patience is how old a job must be to be given up on a mere suspicion, such as a missing lock.
	Patience time.Duration
	// Surplus says what the jobs are that go beyond the workers' concurrency.
	Surplus Surplus
	// InOrder means that jobs always start in the order in which they came, and Undated that they carry no time.
	InOrder, Undated bool

	// Remedy ends the warning of abandoned jobs.
	Remedy string
	// Untraced says what to fix when a job's worker is no pod. It is "" if jobs never name their worker.
	Untraced string
}

// Surplus is what a job is taken for when its worker already runs as many as it can.
type Surplus uint8

// The first is for libraries whose jobs show signs of life, which are better evidence than concurrency.
const (
	SurplusRuns Surplus = iota
	SurplusIsPrefetched
	SurplusIsAbandoned
)

// Queue is what a source lists of one queue at one moment.
type Queue struct {
	// Name is for warnings.
	Name string

	// Waiting jobs could start now. Upcoming ones are due within a pod's start, and Later ones after that.
	Waiting, Upcoming, Later int
	// Oldest and Newest are the timestamps of the first waiting job and of the last that was added, or zero.
	Oldest, Newest time.Time
	// Paused, if set, is the warning that no worker may take the waiting jobs.
	Paused string
	// Limit is the most jobs that the broker lets run at once, or zero.
	Limit float64

	// WaitingIDs dates the jobs of an Undated queue, if AreWaitingListed. Without them it matters whether the
	// queue is Unordered, as one with priorities is.
	WaitingIDs                  []uint64
	AreWaitingListed, Unordered bool

	// Running counts the jobs that workers have taken, and Jobs lists them. Gap, if set, says why not all.
	Running int
	Jobs    []Job
	Gap     string
	// BusyWorkers names workers that say they are busy, perhaps with another queue's job.
	BusyWorkers []string

	// Ended is the broker's own count of the jobs that ended since the previous listing.
	Ended   int
	Counter Counter
	// Passed counts jobs that came and went, but may have been dropped. It stands in where there is no counter.
	Passed int
	// Progressed means that the queue has moved in some other way.
	Progressed bool
}

// Total counts all the jobs that have not ended.
func (q *Queue) Total() int { return q.Waiting + q.Upcoming + q.Later + q.Running }

// Counter says how far Queue.Ended can be relied on.
type Counter uint8

// With CountsAll, a queue that shrinks is no sign that jobs have ended.
const (
	NoCounter Counter = iota
	CountsSome
	CountsAll
)

// Job is a job that has left the queue and not ended.
type Job struct {
	// ID is a Fingerprint. It may be listed twice, for two jobs that are alike.
	ID uint64
	// Name is from NameOf, or "" in a queue that has no ids.
	Name string
	// Worker is a name that may hold a pod's, or "".
	Worker string
	// Ready is when the job could first have started, and Started when its worker took it. Either may be
	// zero, or come from a clock that is wrong.
	Ready, Started time.Time
	// Attempt changes when a job starts again without leaving the list.
	Attempt int64
	Sign    Sign
}

// Sign is what the broker itself shows of a job's worker.
type Sign uint8

const (
	// NoSign is for a library whose workers are silent while they work.
	NoSign Sign = iota
	// Alive means that the worker has lately renewed a lock or a heartbeat.
	Alive
	// Missing means that it has not, which a worker that is only blocked may also fail to do.
	Missing
	// Expired means that the library itself has given the job up.
	Expired
)
