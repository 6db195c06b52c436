package jobs

import (
	"slices"
	"time"
)

// skewSamples is odd, for a median. A few jobs with odd timestamps do not move that.
const skewSamples = 5

// skew learns how far ahead of ours the clock is that dates jobs, from jobs whose arrival was seen.
type skew struct {
	recent [skewSamples]time.Duration
	next   int
	// newest is the latest timestamp that has been seen on a job.
	newest time.Time
}

// noteNewest works behind a standing backlog too: a later timestamp than any before is that of a job that just came.
func (s *skew) noteNewest(stamp time.Time, since interval) {
	if !stamp.After(s.newest) {
		return
	}
	s.newest = stamp
	if !since.isBlind() {
		s.add(stamp, since, 0)
	}
}

// add takes the timestamp of a job that came in an interval, or up to lag before it.
func (s *skew) add(stamp time.Time, came interval, lag time.Duration) {
	difference := stamp.Sub(came.middle())
	if difference.Abs() <= came.length()+lag+readingTime {
		difference = 0
	}
	s.recent[s.next] = difference
	s.next = (s.next + 1) % skewSamples
}

func (s *skew) offset() time.Duration {
	sorted := s.recent
	slices.Sort(sorted[:])
	return sorted[skewSamples/2]
}
