package queue

import (
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

// unseenWork stands in for a count of running work where the source has none, as with a plain list.
//
// While work waits, the pods are full. A request that finds a free slot is never seen at all, so
// afterwards the load is taken to fade, slowly enough that work begins to wait again before the fleet
// is far too small.
type unseenWork struct {
	// takenAt, on the evidence clock, is when the source last showed work that may now be running.
	takenAt estimate.Moment
}

func (u *unseenWork) runsUntil(m Model) estimate.Moment {
	return estimate.Moment{At: u.takenAt.At + estimate.Duration(unseenRunFactor*m.Service), Set: u.takenAt.Set}
}

func (u *unseenWork) guess(e *estimate.Estimate, m Model, before queueReading, arrivals arrivalRates) float64 {
	q, serving := e.Queue, e.Fleet.Serving()
	slots := float64(max(serving, 1)) * m.Slots
	atLeastOne := func(load float64) float64 { return estimate.Clamp(load, 1, max(slots, 1)) }

	workWasTaken := q.Waiting < before.waiting || q.Waiting > 0 && serving > 0
	if workWasTaken {
		u.takenAt = estimate.MomentAt(e.Clock.Evidence)
		if q.Waiting == 0 {
			return atLeastOne(arrivals.latest.mean() * m.Service)
		}
		return min(slots, before.running+max(q.Waiting, before.waiting))
	}

	running := min(before.running, float64(e.Fleet.Current)*m.Slots)
	switch {
	case before.at.IsZero():
		running = float64(serving) * m.Slots * unseenFirstShare
		u.takenAt.At = e.Clock.Evidence
	case q.Moved() && q.SeesCompleted:
		running = atLeastOne(arrivals.estimate().Recent * m.Service)
	case q.Moved():
		running = max(running, 1)
	}
	if e.Clock.Evidence >= u.runsUntil(m).At {
		fadeSeconds := max(m.Startup, unseenFadeServices*m.Service) + m.Exposure*peakMemory.Seconds()
		running *= math.Exp(-e.Clock.Step.Seconds() / fadeSeconds)
	}
	if running < leastUnseenWork {
		return 0
	}
	return running
}
