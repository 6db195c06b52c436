package policy

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// fleetState is the last sure count of the replicas, or the stand-in where none can be counted.
type fleetState struct {
	counted       bool
	wanted, ready int

	// surelyRunning is the count that a vote must pass to be growth beyond doubt.
	surelyRunning int

	job          bool
	runningShare float64

	// serving is the most pods that have served at once at the present size. grewAt is when it last
	// rose, which is when latency and memory readings began to describe the present fleet.
	serving int
	grewAt  optionalMoment

	// ordered holds the answers that an uncounted fleet has yet to reach.
	ordered []order
}

type order struct {
	replicas int
	readyAt  time.Duration
}

// optionalMoment is a moment on the policy's clock, where zero is a real moment.
type optionalMoment struct {
	at  time.Duration
	set bool
}

func moment(at time.Duration) optionalMoment { return optionalMoment{at, true} }

func (r *round) countFleet() {
	f := &r.fleet
	first := !f.counted && f.wanted == 0
	switch r.Fleet.State {
	case signal.Known:
		f.wanted, f.ready, f.ordered = max(r.Fleet.Wanted, 0), max(r.Fleet.Ready, 0), nil
		if f.job = r.Fleet.Job != nil; f.job {
			f.runningShare = r.Fleet.Job.RunningShare
		}
	case signal.Empty:
		for len(f.ordered) > 0 && f.ordered[0].readyAt <= r.clock {
			f.ready, f.ordered = max(f.ready, min(f.ordered[0].replicas, f.wanted)), f.ordered[1:]
		}
		if f.wanted == 0 {
			r.inferFleet()
		}
	case signal.Unknown:
		r.warn("replicas cannot be counted, so nothing shrinks: %s", r.Fleet.Cause)
	}
	r.current, r.ready = f.wanted, f.ready

	switch {
	case r.Fleet.State == signal.Known && r.Fleet.Addresses && r.ready == 0:
		// Addresses that are all silent may be a workload at zero, which known work must wake.
		f.surelyRunning = 0
	case r.Fleet.State != signal.Empty || r.Queue.State != signal.Unknown:
		// An assumed fleet follows our answer at once, before KEDA has heard it.
		f.surelyRunning = r.current
	}

	serving := r.serving()
	if serving > f.serving && !first {
		f.grewAt = moment(r.clock)
	}
	f.serving = min(max(f.serving, serving), r.current)

	if r.Fleet.State == signal.Known && !f.counted {
		f.counted = true
		r.takeOver(r.current, "replicas were running when this trigger was first seen")
	}
	if r.Queue.Restarted {
		r.takeOver(r.current, "the broker restarted, and may have lost sight of running work")
	}
	for _, pod := range r.Fleet.Pods {
		if pod.Stuck != "" {
			r.warn("pod %s is not starting: %s", pod.Name, pod.Stuck)
			break
		}
	}
}

// serving leaves out ready pods beyond spec.replicas, which are surplus or on their way out.
func (r *round) serving() int { return min(r.ready, r.current) }

// inferFleet takes running work as proof of replicas that nothing can count, as after a restart.
func (r *round) inferFleet() {
	f := &r.fleet
	f.wanted = replicasFor(r.Queue.Running, r.Concurrency)
	if !r.Traits.HoldsRequests {
		f.ready = f.wanted
	} else if f.wanted > 0 {
		// A gateway also calls running the requests that it holds for a first pod.
		f.ordered = []order{{f.wanted, r.clock + r.StartupTime}}
	}
}

// assumeFleet stands in for replicas that nothing can count: an answer is reached after startupTime.
func (r *round) assumeFleet() {
	if r.Fleet.State != signal.Empty {
		return
	}
	f := &r.fleet
	wanted := 0
	if r.decision.Active {
		wanted = r.decision.Replicas
	}
	if wanted > f.wanted {
		f.ordered = append(slices.Clip(f.ordered), order{wanted, r.clock + r.StartupTime})
	}
	f.wanted, f.ready = wanted, min(f.ready, wanted)
	if wanted == 0 {
		f.ordered = nil
	}
}

// The HPA ignores a change of 10% or less.

// smallestStepUp is the lowest count above current that the HPA acts on: 23 from 20.
func smallestStepUp(current int) int { return current*11/10 + 1 }

// smallestStepDown is the highest count below current that the HPA acts on: 20 from 23.
func smallestStepDown(current int) int { return max(current*9-1, 0) / 10 }
