// Package forecast finds the rises of load that come back each day or week, so that replicas can be ready before
// them. Both learned planners use it. docs/design/forecast.md has the rule.
//
// rises.go notes each rise, history.go keeps two weeks of them, recall.go finds those that recur, and
// outlook.go turns them into replicas.
package forecast

import (
	"time"
)

const (
	day = 24 * time.Hour
	// recallEvery is how often the history is searched, besides after each rise.
	recallEvery = time.Hour
)

// Sample is what happened since the previous one. Work is in a unit of the planner's choice, which must not depend
// on how much a replica can take: seconds of run time, or tokens.
type Sample struct {
	Now time.Time
	// Seconds is the time that the counts cover. It is zero if they could not be read.
	Seconds float64
	// Arrived and Finished count requests, and Work is that of the finished ones.
	Arrived, Finished, Work float64
	// Late is the requests that waited too long, less those that may. It can be negative.
	Late float64
	// Span is the seconds over which arrivals are averaged. A queue absorbs a burst that is shorter.
	Span float64
	// Startup is how long a new pod takes.
	Startup time.Duration
	// Headroom is the requests a second that the planner keeps replicas for, since load often comes back.
	Headroom float64
	// IsAsleep means that there is no replica, so there has been no load lately.
	IsAsleep bool
}

// Learned is all that is remembered. The zero value is a new trigger, and a copy is independent.
type Learned struct {
	watcher watcher
	history history

	recalled   recalled
	recalledAt time.Time
}

// Recall brings what is expected up to date. It comes before any question at each sample.
func (l *Learned) Recall(now time.Time) {
	if now.Sub(l.recalledAt).Abs() >= recallEvery {
		l.history.forgetOld(now)
		l.recalled, l.recalledAt = l.history.recall(now), now
	}
}

// Watch takes in one sample.
func (l *Learned) Watch(s Sample) {
	if s.Seconds == 0 {
		return
	}
	if hadGap := l.history.noteWatched(s); hadGap || l.watcher.minute == 0 {
		l.keep(l.watcher.restart(s))
		l.history.noteGap(s.Now, l.watcher.blindUntil)
	}
	ended := l.watcher.add(s)
	l.keep(ended)
	if ended == nil {
		return
	}
	if isRoutine, _ := l.history.judge(*ended, ended.start.Add(day), 1); isRoutine {
		l.watcher.routineAt, l.watcher.trough = s.Now, l.watcher.rate
	}
}

// keep takes a rise that has ended, or nil.
func (l *Learned) keep(ended *rise) {
	if ended != nil {
		l.history.add(*ended)
		l.recalledAt = time.Time{}
	}
}

// Foresees reports that rises of about some work a second are known to recur, and that none as large has lately
// come at another time.
func (l *Learned) Foresees(work float64) bool {
	return l.recalled.largestRoutine*alike >= work && l.recalled.largestSurprise*alike < work
}

// LargestRoutine is the work a second of the largest rise that recurs, or zero.
func (l *Learned) LargestRoutine() float64 { return l.recalled.largestRoutine }
