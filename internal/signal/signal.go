// Package signal holds the readings that sources produce and the policy consumes.
package signal

import (
	"fmt"
	"math"
	"time"
)

// State says how far a reading can be trusted.
type State uint8

// Unknown is the zero value, so a reading that nobody filled in never looks idle.
const (
	// Unknown is a failed, stale or partial reading. Nothing shrinks on it.
	Unknown State = iota
	// Empty means that there is nothing to measure, such as no pods. It abstains.
	Empty
	// Known is a complete reading.
	Known
)

func (s State) String() string {
	switch s {
	case Known:
		return "known"
	case Empty:
		return "empty"
	default:
		return "unknown"
	}
}

// Status is the part that every reading shares.
type Status struct {
	State State
	// Partial marks an Unknown reading whose values are a lower bound, which may grow the fleet.
	Partial bool
	// Cause says why the reading is not Known. Users see it, so it never holds a secret or a
	// response body.
	Cause string
	// Age is how old the data was when it was read, for sources that cache.
	Age time.Duration
	// Overdue marks a reading that stands in for one that is unusually late. It is answered, but nothing
	// shrinks on it.
	Overdue bool
}

// OK is the status of a complete reading.
func OK() Status { return Status{State: Known} }

// Nothing is the status of an Empty reading.
func Nothing(format string, args ...any) Status {
	return Status{State: Empty, Cause: fmt.Sprintf(format, args...)}
}

// Failed is the status of a reading with no usable value.
func Failed(format string, args ...any) Status {
	return Status{Cause: fmt.Sprintf(format, args...)}
}

// Incomplete is the status of a reading whose values are a lower bound.
func Incomplete(format string, args ...any) Status {
	return Status{Partial: true, Cause: fmt.Sprintf(format, args...)}
}

// HasValue reports whether the reading's values mean anything.
func (s Status) HasValue() bool { return s.State == Known || s.Partial }

// Queue is the work that a workload has.
type Queue struct {
	Status
	Waiting, Running float64
	// Completed and Arrived count work since the source's previous reading. Only a source with an
	// arrivals counter sets Arrived.
	Completed, Arrived float64
	// SeesRunning and SeesCompleted tell a real zero from a source that cannot count.
	SeesRunning, SeesCompleted bool
	// Progressed means that another counter, such as generated tokens, moved.
	Progressed bool
	// OldestAge is how long the first waiting item has waited, or zero if the source cannot tell.
	OldestAge time.Duration
	// DataLoss, if set, says how the source may have lost data since the previous reading, as by a restart,
	// a failover, a flush or an eviction. The work that it knew of may still be running.
	DataLoss string

	// RunningLag is how long work can run after it left the queue before Running is sure to show it.
	RunningLag time.Duration
	// Prefetched is the part of Waiting that busy workers have reserved, and that a new pod cannot take.
	Prefetched float64
	// Upcoming is the part of Waiting that is not due yet, and will be by the time that a new pod is ready.
	Upcoming float64
	// Doubtful is the part of Running whose worker may have died. It keeps replicas, and teaches nothing.
	Doubtful float64
	// Stranded is work that more replicas would not get done: abandoned by a worker that died, or stuck in
	// a pod that hangs. It is no part of Waiting or Running, and buys only the one replica that can recover
	// it. The source warns of it, with the remedy.
	Stranded float64
	// MaxRunning is the most work that the queue itself lets run at once, or zero if it has no such limit.
	MaxRunning float64
	// FullPodRuns is the most work that a pod with a queue of its own runs, or zero if no such pod is known.
	FullPodRuns float64
}

// Demand is waiting plus running work.
func (q Queue) Demand() float64 { return q.Waiting + q.Running }

// IsIdle reports a queue that is known to have had no work since the previous reading.
func (q Queue) IsIdle() bool { return q.State != Unknown && q.Demand() == 0 && !q.Moved() }

// IsAtItsLimit reports that work waits only because of MaxRunning.
func (q Queue) IsAtItsLimit() bool { return q.MaxRunning > 0 && q.Running >= q.MaxRunning }

// Moved reports work that finished or advanced since the previous reading, or that came and went.
func (q Queue) Moved() bool {
	return q.Completed > 0 || q.Progressed || q.Arrived > 0 && q.Demand() == 0
}

// Unbounded is the upper limit of a histogram's top bucket.
const Unbounded time.Duration = math.MaxInt64

// Bucket counts requests that took longer than Above and no longer than AtMost.
type Bucket struct {
	Above, AtMost time.Duration
	Count         float64
}

// LatencyBasis says what a latency reading rests on.
type LatencyBasis uint8

const (
	// FromServer is a server's own histogram or percentile.
	FromServer LatencyBasis = iota
	// FromJobs is each job's wait and run time.
	FromJobs
	// FromJobBounds is upper bounds on those: see Jobs.AtMost.
	FromJobBounds
	// FromCounts is an estimate, which takes work to end in the order that it came or started.
	FromCounts
)

func (b LatencyBasis) String() string {
	switch b {
	case FromJobBounds:
		return "bound"
	case FromCounts:
		return "estimate"
	default:
		return "measured"
	}
}

// Latency is the trigger's latencyPercentile, the 99th unless it is set, over recent requests.
type Latency struct {
	Status
	Basis LatencyBasis
	// Value is the best estimate of that percentile. The data proves only that it lies between Above and
	// AtMost; a source that gives an exact figure sets all three alike.
	Value, Above, AtMost time.Duration
	// Requests is how many the reading rests on, or zero if the source does not tell, and WithinTarget
	// the share of them that met the target.
	Requests, WithinTarget float64
	// Finished holds the requests that ended since the previous reading, where the source has
	// them. It is set even when there are too few for a percentile.
	Finished []Bucket
	// NoSeries marks an Unknown reading whose server answered with nothing, as some do when there have been
	// no requests. While the queue is known to be idle, it counts as Empty.
	NoSeries bool
}

// Memory is the mean GPU memory use of the ready pods.
type Memory struct {
	Status
	// Used runs from 0 to 1.
	Used float64
}

// Observation is everything known about a workload at one moment.
type Observation struct {
	Queue   Queue
	Jobs    Jobs
	Latency Latency
	Engines Engines
	Memory  Memory
	Fleet   Fleet
	// Busy is not set if protectBusyPods is false, or without Kubernetes access.
	Busy BusyPods
	// Killed counts the jobs that have been found, since the previous reading, to have died with their pod.
	Killed float64
}
