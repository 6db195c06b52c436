package history

import "time"

// Figures says which of a score's figures a source has given.
type Figures uint16

// The figures. They are saved, so a new one goes last.
const (
	HasReplicas Figures = 1 << iota
	HasGPUs
	HasBusy
	HasStarts
	HasDesired
	HasRequests
	HasLate
	HasKilled
	// LateIsEstimated means that some requests were judged from counts or from pods' means.
	LateIsEstimated
	// LateIsLowerBound means that a histogram's bucket straddled the target, and its requests counted as in time.
	LateIsLowerBound
	// LateLeavesOutLost means that a model server's clients may have lost requests that could not be counted.
	LateLeavesOutLost
)

// Score is what a workload cost and did in some time.
type Score = sums[float64]

// sums has float32 for the many that are stored, and float64 for those that are still being added to.
type sums[F float32 | float64] struct {
	// Seconds is the time that samples covered.
	Seconds F
	// ReplicaSeconds counts the replicas that had a node, from their creation until they were gone.
	ReplicaSeconds, GPUSeconds F
	// BusySeconds is the work that was done, in full replicas, during WatchedSeconds of ReplicaSeconds.
	BusySeconds, WatchedSeconds F
	// DesiredSeconds counts the replicas that inferscale asked for.
	DesiredSeconds F
	// Late is of JudgedRequests, which is the part of Requests whose latency was known.
	Requests, JudgedRequests, Late F
	// Killed counts the jobs that died with their pod.
	Killed               F
	Starts, PeakReplicas F
	Has                  Figures
}

func (s *sums[F]) add(more sums[F], share F) {
	s.Seconds += share * more.Seconds
	s.ReplicaSeconds += share * more.ReplicaSeconds
	s.GPUSeconds += share * more.GPUSeconds
	s.BusySeconds += share * more.BusySeconds
	s.WatchedSeconds += share * more.WatchedSeconds
	s.DesiredSeconds += share * more.DesiredSeconds
	s.Requests += share * more.Requests
	s.JudgedRequests += share * more.JudgedRequests
	s.Late += share * more.Late
	s.Killed += share * more.Killed
	s.Starts += share * more.Starts
	s.PeakReplicas = max(s.PeakReplicas, more.PeakReplicas)
	s.Has |= more.Has
}

func convert[To, From float32 | float64](s sums[From]) sums[To] {
	return sums[To]{
		To(s.Seconds), To(s.ReplicaSeconds), To(s.GPUSeconds), To(s.BusySeconds), To(s.WatchedSeconds),
		To(s.DesiredSeconds), To(s.Requests), To(s.JudgedRequests), To(s.Late), To(s.Killed),
		To(s.Starts), To(s.PeakReplicas), s.Has,
	}
}

// An hour is kept in steps of hourStep, and a day in hours. Each has one more step, for the one in progress.
const hourStep = 10 * time.Minute

type scores struct {
	hourRing, dayRing ring[sums[float32]]
	hour              [time.Hour/hourStep + 1]sums[float32]
	day               [Day/time.Hour + 1]sums[float32]
}

func (s *scores) add(at time.Time, score Score) {
	var blank sums[float32]
	s.hourRing.advance(s.hour[:], stepAt(at, hourStep), blank).add(convert[float32](score), 1)
	s.dayRing.advance(s.day[:], stepAt(at, time.Hour), blank).add(convert[float32](score), 1)
}

// sumSince takes the step in which the window opens in proportion. The record began at first.
func sumSince(r *ring[sums[float32]], slots []sums[float32], step time.Duration, first, from time.Time) (sum Score) {
	for number, slot := range r.all(slots) {
		end := startOf(number+1, step)
		recorded := min(step, end.Sub(first))
		if within := end.Sub(from); within > 0 && recorded > 0 {
			sum.add(convert[float64](*slot), min(within.Seconds()/recorded.Seconds(), 1))
		}
	}
	return sum
}
