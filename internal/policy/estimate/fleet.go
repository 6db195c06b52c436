package estimate

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// Fleet is the workload's replicas. Its Status says how sure the counts are: Known ones were just
// counted, Unknown ones are the last that were, and Empty ones are assumed from our own answers.
type Fleet struct {
	signal.Status
	// Current is spec.replicas, and Ready the pods that are ready.
	Current, Ready int
	// Started counts the pods that may hold work: the ready ones, and those that are being deleted.
	Started int
	// Blocked is the replicas that make no progress: their pods cannot be placed, cannot start, or do not exist.
	Blocked int
	// Max is the most replicas that the HPA allows, or zero if that is not known.
	Max int
	// Floor is the replicas that run whatever the answer is.
	Floor int
	// Counted means that the replicas have been counted at least once, and FirstCount that this sample
	// is that first time.
	Counted, FirstCount bool
	// SurelyRunning is the count that an answer must pass to be growth beyond doubt.
	SurelyRunning int

	// MostServing is the most pods that have served at once at the present size.
	MostServing int
	// SinceGrowth is the time since MostServing last rose.
	SinceGrowth time.Duration
	// ReadingsAreFresh means that the latency window holds nothing from a smaller fleet.
	ReadingsAreFresh bool

	// IsJob is set for a ScaledJob. See signal.JobScaling for RunningShare.
	IsJob        bool
	RunningShare float64
}

// Serving leaves out ready pods beyond spec.replicas, which are surplus or on their way out.
func (f Fleet) Serving() int { return min(f.Ready, f.Current) }

// OnTheWay is the replicas that do not serve yet, and can be expected to within a start-up time.
func (f Fleet) OnTheWay() int { return max(f.Current-f.Serving()-f.Blocked, 0) }

type fleetState struct {
	counted                       bool
	current, ready, surelyRunning int
	blocked, terminating          int

	isJob        bool
	runningShare float64

	mostServing int
	grewAt      Moment

	// onTheWay holds the answers that an assumed fleet has yet to reach.
	onTheWay []assumedStart
}

type assumedStart struct {
	replicas int
	readyAt  time.Duration
}

func (f *fleetState) update(config Config, clock Clock, reading signal.Fleet, queue signal.Queue) Fleet {
	firstSight := !f.counted && f.current == 0
	firstCount := !f.counted && reading.State == signal.Known
	switch reading.State {
	case signal.Known:
		f.count(reading)
		f.blocked = countBlocked(config, clock.Now, reading)
	case signal.Empty:
		f.finishAssumedStarts(clock)
		if f.current == 0 {
			f.inferFromWork(config, clock, queue)
		}
	case signal.Unknown:
	}

	switch {
	case reading.State == signal.Known && reading.Addresses && f.ready == 0:
		// Addresses that are all silent may be a workload at zero, which known work must wake.
		f.surelyRunning = 0
	case reading.State == signal.Empty && queue.State == signal.Unknown:
		// An assumed fleet follows our answer at once, but KEDA may not have heard that answer.
	default:
		f.surelyRunning = f.current
	}

	serving := min(f.ready, f.current)
	if serving > f.mostServing && !firstSight {
		f.grewAt = MomentAt(clock.Covered)
	}
	f.mostServing = min(max(f.mostServing, serving), f.current)

	sinceGrowth := clock.Covered - f.grewAt.At
	return Fleet{
		Status: reading.Status, Current: f.current, Ready: f.ready, Blocked: f.blocked,
		Max: reading.Max, Floor: reading.Floor,
		Started: f.ready + f.terminating, Counted: f.counted, FirstCount: firstCount, SurelyRunning: f.surelyRunning,
		MostServing: f.mostServing, SinceGrowth: sinceGrowth,
		ReadingsAreFresh: !f.grewAt.Set || sinceGrowth >= config.Latency.Window,
		IsJob:            f.isJob || reading.Job != nil, RunningShare: f.runningShare,
	}
}

func (f *fleetState) count(reading signal.Fleet) {
	f.counted = true
	f.current, f.ready = max(reading.Wanted, 0), max(reading.Ready, 0)
	f.terminating, f.onTheWay = reading.Terminating, nil
	f.isJob = reading.Job != nil
	if f.isJob {
		f.runningShare = reading.Job.RunningShare
	}
}

func (f *fleetState) finishAssumedStarts(clock Clock) {
	for len(f.onTheWay) > 0 && f.onTheWay[0].readyAt <= clock.Covered {
		f.ready = max(f.ready, min(f.onTheWay[0].replicas, f.current))
		f.onTheWay = f.onTheWay[1:]
	}
}

// inferFromWork takes running work as proof of replicas that nothing can count, as after a restart.
func (f *fleetState) inferFromWork(config Config, clock Clock, queue signal.Queue) {
	f.current = ReplicasFor(queue.Running, config.Slots())
	switch {
	case !config.Traits.HoldsRequests:
		f.ready = f.current
	case f.current > 0:
		// A gateway also calls running the requests that it holds for a first pod.
		f.onTheWay = []assumedStart{{f.current, clock.Covered + config.StartupTime}}
	}
}

// Assume notes what the workload was just scaled to. Where nothing can count the replicas,
// they are taken to be ready after startupTime.
func (s *State) Assume(config Config, e *Estimate, replicas int) {
	if e.Fleet.State != signal.Empty || e.Fleet.IsJob {
		return
	}
	f := &s.fleet
	switch {
	case replicas == 0:
		f.onTheWay = nil
	case replicas > f.current:
		// Clipped, because a copy of the state may share the array.
		f.onTheWay = append(slices.Clip(f.onTheWay), assumedStart{replicas, e.Clock.Covered + config.StartupTime})
	}
	f.current, f.ready = replicas, min(f.ready, replicas)
}
