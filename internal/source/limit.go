package source

import "math"

// NoLimit is the limit of a queue that has none.
var NoLimit = math.Inf(1)

// RunningLimit joins the limits of a trigger's queues into signal.Queue.MaxRunning. The zero value has no queue.
type RunningLimit struct {
	// all is their sum, and usable the part of it that their work could take up.
	all, usable float64
	binds       bool
}

// Add takes the most work that one queue lets run at once, and the work that it has.
func (l *RunningLimit) Add(most, demand float64) {
	l.all += most
	l.usable += min(most, demand)
	l.binds = l.binds || demand > most
}

// Value is zero for no limit. With a limit of 2 on a queue of 50 jobs, and none on a queue of 3, it is 5.
func (l *RunningLimit) Value() float64 {
	switch {
	case l.binds:
		return l.usable
	case l.all == NoLimit:
		return 0
	}
	return l.all
}
