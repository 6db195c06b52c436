package servers

import (
	"math"
	"time"
)

// backlog is the requests that have yet to start.
type backlog struct {
	// held wait upstream, where a new pod can take them.
	held float64
	// stands means that a new request would wait long at any pod, and has for a round, or that there is no pod.
	stands bool
	// offered is the requests that arrive in a second, served or not.
	offered float64
}

// queue follows the backlog.
type queue struct {
	backlog
	// waiting is those in the pods and upstream.
	waiting float64
	// These are when a request last had a short way to a pod, and when none was held.
	shortAt, noneHeldAt time.Duration

	// arrived counts requests since tickedAt, and lastRate is that of the tick before.
	arrived, lastRate float64
	tickedAt          time.Duration
}

// update takes the requests that left the queue since the last sample, and the start rate of the fleet. It
// returns how many of them had been held for too long.
func (q *queue) update(in sample, pods []pod, left, startRate float64) (overdue float64) {
	waiting, running, shortest := 0.0, 0.0, math.Inf(1)
	for i := range pods {
		waiting += pods[i].waiting
		running += pods[i].running
		if pods[i].takesRequests {
			shortest = min(shortest, pods[i].waiting)
		}
	}
	held := 0.0
	if in.config.Traits.WaitsUpstream && !in.Engines.Partial {
		held = max(in.Queue.Demand()-waiting-running, 0)
	}
	q.countArrivals(in, left+waiting+held-q.waiting)

	// The fleet starts this many in the time that a request may wait.
	inTime := in.patience().Seconds() * startRate
	if q.held > inTime && in.now()-q.noneHeldAt > in.patience() {
		overdue = max(q.held-held, left)
	}
	if held == 0 {
		q.noneHeldAt = in.now()
	}
	q.held, q.waiting = held, waiting+held

	hasNoPod := math.IsInf(shortest, 1)
	serving := float64(max(in.Fleet.Serving(), 1))
	if hasNoPod && held == 0 || shortest+held/serving < max(inTime/serving/2, 1) {
		q.shortAt = in.now()
	}
	q.stands = hasNoPod && held > 0 || in.since(q.shortAt) >= windows(roundWindows)
	return overdue
}

// countArrivals goes by the lower of two ticks, so that neither one burst nor one wrong reading passes for a rate.
func (q *queue) countArrivals(in sample, arrived float64) {
	q.arrived += arrived
	if q.arrived == 0 && q.lastRate == 0 {
		// A silence is no part of the first tick after it.
		q.tickedAt = in.now()
	}
	length := in.since(q.tickedAt)
	hasEnough := q.arrived >= 2*oddRequests && length >= windows(roundWindows/3)
	if !hasEnough && length < windows(roundWindows) {
		return
	}
	rate := max(q.arrived, 0) / (in.now() - q.tickedAt).Seconds()
	q.offered = min(rate, q.lastRate)
	q.arrived, q.lastRate, q.tickedAt = 0, rate, in.now()
}
