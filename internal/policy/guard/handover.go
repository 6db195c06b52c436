package guard

import (
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
)

// handOver covers the gap in which work has left the queue and the source does not yet show it running.
// A Celery worker, for one, takes a task at once and reports it with its next heartbeat.
type handOver struct {
	// lastDemand is from the previous reading that had a value.
	lastDemand float64
	// recentDemand covers the source's RunningLag, in whole requests.
	recentDemand estimate.Peaks
	// mayBeRunning is the work that was there within that time, and now shows neither as waiting nor as running.
	mayBeRunning float64
}

func (h *handOver) update(e *estimate.Estimate) {
	q := e.Queue
	if q.State == signal.Unknown {
		// The hold for an unknown queue applies meanwhile, and the evidence clock stands still.
		h.lastDemand, h.mayBeRunning = max(h.lastDemand, q.Demand()), 0
		return
	}
	// Work may have left just before this reading, so the lag is counted from now.
	seen := math.Ceil(min(max(h.lastDemand, q.Demand()), math.MaxInt32))
	h.lastDemand = q.Demand()
	if q.RunningLag == 0 {
		h.recentDemand, h.mayBeRunning = nil, 0
		return
	}
	h.recentDemand.Record(int(seen), e.Clock, q.RunningLag)
	h.mayBeRunning = max(float64(h.recentDemand.Highest().Value)-math.Ceil(q.Demand()), 0)
}

func (h *handOver) hold(in input, awake bool) Hold {
	if !awake || h.mayBeRunning == 0 {
		return Hold{}
	}
	occupied := estimate.ReplicasFor(in.Queue.Running+h.mayBeRunning, in.config.Slots())
	return Hold{
		Kind: RunningWork, Replicas: min(occupied, max(in.Fleet.Current, 1)),
		Reason: "work that left the queue may be running, " +
			"which this source shows up to " + words.Duration(in.Queue.RunningLag) + " late",
		Until: in.Clock.WhenEvidence(h.recentDemand.Highest().At + in.Queue.RunningLag),
	}
}
