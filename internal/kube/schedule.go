package kube

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/inferscale/inferscale/internal/source/fair"
)

// /scale cannot be watched. It is read on a hint, which is when pods come or go and when KEDA acts, and as
// a routine for changes that leave no such trace.
const (
	// settleTime gathers a burst of hints into one read.
	settleTime = 100 * time.Millisecond
	// firstRecheck follows a change, or a hint that may come just before one. Rechecks double up to minRoutine.
	firstRecheck = time.Second
	// Routine reads are minRoutine apart, or more if together they would pass routineReadsPerSecond.
	minRoutine            = 5 * time.Second
	routineReadsPerSecond = 25
	// routineAtZero is long because a target does not leave zero without a hint: KEDA acts, or a pod comes.
	routineAtZero = time.Minute
	// routineJitter spreads out targets that were first read together.
	routineJitter = 0.5
	// lastRetry bounds the wait after a quick failure, so that a target is known within 30 s of its repair.
	lastRetry = 20 * time.Second
	// A read that times out has held a turn for requestTimeout, so the waits after it are longer.
	firstTimeoutRetry = 4 * time.Second
	lastTimeoutRetry  = 2 * time.Minute
)

// schedule says when one target's /scale is read next. The zero value has read nothing.
type schedule struct {
	// recheck is the next wait if it is under minRoutine, and zero when only routine reads are due.
	recheck time.Duration
	// retry is the last wait after a failure, and zero after a success.
	retry time.Duration
	// attempted is set by the first read, and timedOut describes the last one.
	attempted, timedOut bool
}

// expectChange has the next few reads follow closely.
func (s *schedule) expectChange() { s.recheck = firstRecheck }

// next returns the wait after a read that ended with err.
func (s *schedule) next(err error, routine time.Duration) time.Duration {
	s.attempted, s.timedOut = true, errors.Is(err, errTimeout)
	switch {
	case s.timedOut:
		s.retry = min(max(2*s.retry, firstTimeoutRetry), lastTimeoutRetry)
		return wait.Jitter(s.retry, retryJitter)
	case err != nil:
		s.retry = min(max(2*s.retry, firstRetry), routine, lastRetry)
		return wait.Jitter(s.retry, retryJitter)
	}
	s.retry = 0
	recheck := s.recheck
	if recheck == 0 || recheck >= minRoutine {
		s.recheck = 0
		return wait.Jitter(routine, routineJitter)
	}
	s.recheck *= 2
	return wait.Jitter(recheck, retryJitter)
}

func (s *schedule) priority() fair.Priority {
	switch {
	case s.timedOut:
		return fair.Failing
	case !s.attempted:
		return fair.Untried
	}
	return fair.Proven
}

// routineInterval gives each target an equal share of routineReadsPerSecond. A namespace with few targets
// gets a namespace's equal share instead, so that a large neighbour does not slow it. That at most doubles
// the total.
func routineInterval(targetsInAll, targetsInNamespace, namespaces int64) time.Duration {
	shares := min(targetsInAll, targetsInNamespace*namespaces)
	return max(minRoutine, time.Duration(shares)*time.Second/routineReadsPerSecond)
}
