// Package history keeps a workload's last day: what it cost, how it fared, and the episodes in which it scaled.
// Thousands of workloads each have one, so its parts are small and of a bounded size.
package history

import (
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Day is how far back a record reaches.
const Day = 24 * time.Hour

// Sample is a workload at one moment.
type Sample struct {
	At time.Time
	// Interval is the usual time between samples.
	Interval    time.Duration
	Config      *trigger.Config
	Observation *signal.Observation
	Decision    *policy.Decision
	// Desired is the count that all of the workload's triggers come to, if HasAnswer.
	Desired   int
	HasAnswer bool
	// Lead is the decision that explains that count, which may be another trigger's.
	Lead *policy.Decision
}

// Record is safe for concurrent use. The zero value is empty.
type Record struct {
	mu sync.Mutex
	lastDay
	// total is since the process began.
	total Score
	// pods is from the last sample that knew them.
	pods []signal.Pod
}

// lastDay is the part of a record that is saved.
type lastDay struct {
	generation int
	// latest is when the last sample was taken, and first when the first was.
	first, latest time.Time
	scores        scores
	points        points
	episodes      episodes
}

// Forget drops the last day, for a new stateGeneration.
func (r *Record) Forget(generation int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastDay = lastDay{generation: generation}
}

// Generation is the one that Forget was last given.
func (r *Record) Generation() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.generation
}

// Add takes in a sample. One that is older than the last is dropped.
func (r *Record) Add(s *Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.At.Before(r.latest) {
		return
	}
	if r.first.IsZero() {
		r.first, r.latest = s.At, s.At
	}
	seconds := s.covers(s.At.Sub(r.latest)).Seconds()
	r.latest = s.At

	score := scoreOf(s, seconds)
	if fleet := &s.Observation.Fleet; fleet.State == signal.Known && fleet.Pods != nil {
		score.Starts = countStarts(r.pods, fleet.Pods)
		score.Has |= HasStarts
		r.pods = fleet.Pods
	}
	r.addScore(score)
	r.points.add(PointOf(s), DayStep, Day)
	r.episodes.add(s, seconds, score.Late)
}

// AddKilled counts the killed jobs of another queue than the samples'.
func (r *Record) AddKilled(jobs float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.latest.IsZero() {
		r.addScore(Score{Killed: jobs, Has: HasKilled})
	}
}

func (r *Record) addScore(score Score) {
	r.total.add(score, 1)
	r.scores.add(r.latest, score)
}

// covers leaves out a pause of the process, of which nothing is known.
func (s *Sample) covers(sinceLast time.Duration) time.Duration {
	const longestGapIntervals, longestGap = 3, time.Minute
	if sinceLast > max(longestGapIntervals*s.Interval, longestGap) {
		return 0
	}
	return sinceLast
}

// Total returns the sums since this process first saw the workload.
func (r *Record) Total() Score {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total
}

// LastHour returns the sums of the hour before the last sample.
func (r *Record) LastHour() Score {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sumSince(&r.scores.hourRing, r.scores.hour[:], hourStep, r.first, r.latest.Add(-time.Hour))
}

// LastDay returns the sums of the day before the last sample.
func (r *Record) LastDay() Score {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sumSince(&r.scores.dayRing, r.scores.day[:], time.Hour, r.first, r.latest.Add(-Day))
}

// Points returns the day's peaks, oldest first.
func (r *Record) Points() []Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.points.list(DayStep, Day)
}

// Episodes returns those of the last day, oldest first.
func (r *Record) Episodes() []Episode {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.episodes.list(r.latest)
}
