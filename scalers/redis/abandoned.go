package redis

import (
	"fmt"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day

	// doubtTime is how long work must look abandoned, where a worker between two steps could look the same.
	doubtTime = 30 * time.Second
	// auditInterval is how often running work is examined while none of it is suspect.
	auditInterval = 5 * time.Second
	// maxEagerAudit is the most running jobs that are examined at every read while some are suspect.
	maxEagerAudit = 500
)

// verdict says whether a job that Redis lists as running has a worker.
type verdict uint8

const (
	isRunning verdict = iota
	isDoubtful
	isStranded
)

// findings sums the verdicts on one queue's running work.
type findings struct {
	doubtful int
	// stranded has the fingerprints of the abandoned jobs, and oldest is when the first of them was taken.
	stranded []uint64
	oldest   time.Time
}

func (f *findings) add(v verdict, job uint64, taken time.Time) {
	switch v {
	case isDoubtful:
		f.doubtful++
	case isStranded:
		f.stranded = append(f.stranded, job)
		if f.oldest.IsZero() || taken.Before(f.oldest) {
			f.oldest = taken
		}
	case isRunning:
	}
}

// audit keeps findings between reads, since examining each job costs more than counting them.
type audit struct {
	findings
	at time.Time
}

// isDue is soon true while work is suspect, so that a job counts again as soon as a worker recovers it.
func (a *audit) isDue(now time.Time, listed int) bool {
	isSuspect := a.doubtful+len(a.stranded) > 0
	return now.Sub(a.at) >= auditInterval || isSuspect && listed <= maxEagerAudit
}

// addRunning adds the jobs that Redis lists as running. queue and remedy are for the warning of abandoned ones.
func (r *reading) addRunning(listed int, found findings, now time.Time, queue, remedy string) {
	stranded := min(len(found.stranded), listed)
	r.Stranded += float64(stranded)
	r.Running += float64(listed - stranded)
	r.Doubtful += float64(min(found.doubtful, listed-stranded))
	if stranded > 0 {
		r.warn(fmt.Sprintf("%.80q has %s abandoned, the oldest %s old, which keeps one replica awake: %s",
			queue, coarseCount(stranded), coarseAge(now.Sub(found.oldest).Round(time.Minute)), remedy))
	}
}

// coarseCount keeps two digits, since a warning is logged each time its text changes.
func coarseCount(count int) string {
	unit := 1
	for count/unit >= 100 {
		unit *= 10
	}
	switch {
	case count == 1:
		return "1 job"
	case unit == 1:
		return fmt.Sprintf("%d jobs", count)
	}
	return fmt.Sprintf("at least %d jobs", count/unit*unit)
}

func coarseAge(age time.Duration) string {
	switch {
	case age >= 2*day:
		return fmt.Sprintf("over %d days", age/day)
	case age >= 2*time.Hour:
		return fmt.Sprintf("over %d hours", age/time.Hour)
	case age >= time.Hour:
		return "over an hour"
	case age >= 10*time.Minute:
		return "over 10 minutes"
	}
	return "under 10 minutes"
}

// suspects remembers since when each job has looked abandoned without a break.
type suspects struct {
	since, earlier map[uint64]time.Time
}

// begin starts an audit. A job that it does not add is no longer suspect.
func (s *suspects) begin() { s.earlier, s.since = s.since, nil }

func (s *suspects) add(job uint64, now time.Time) (since time.Time) {
	since, wasSuspect := s.earlier[job]
	if !wasSuspect {
		since = now
	}
	if s.since == nil {
		s.since = make(map[uint64]time.Time)
	}
	s.since[job] = since
	return since
}

// strandedIf is the verdict on a suspect.
func strandedIf(isSure bool) verdict {
	if isSure {
		return isStranded
	}
	return isDoubtful
}
