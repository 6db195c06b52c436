// Package estimate is the policy's first stage. It turns observations into what is believed about a
// workload: its fleet, its start-up time, and with learned sizing its arrivals, job length, capacity
// and misses. It knows nothing of how many replicas to ask for.
package estimate

import (
	"cmp"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Config is a trigger's scaling keys, and how often it is sampled.
type Config struct {
	*trigger.Scaling
	Interval time.Duration
	// Tuning is nil but while the constants are being fitted.
	Tuning *Tuning
}

// Estimate is what is believed at one sample.
type Estimate struct {
	Clock Clock

	// These are the readings. One that had an impossible value is Unknown.
	Queue   signal.Queue
	Jobs    signal.Jobs
	Latency signal.Latency
	Memory  signal.Memory
	Busy    signal.BusyPods

	LatencyOutage, MemoryOutage Outage
	// MeanDemand is a moving average of waiting plus running work over latencyWindow.
	MeanDemand float64
	// WindowWeight is this sample's share in such an average.
	WindowWeight float64

	Fleet   Fleet
	Startup Startup
	// LongestJob is set for a broker's jobs on replicas that can be scaled in.
	LongestJob LongestJob
	// Work is set with learned sizing for a queue, and Servers with that for model servers. A model server's
	// latencyTarget has both.
	Work    Work
	Servers *Servers

	// Warnings name what is wrong with the fleet.
	Warnings []string
}

// State is what the stage remembers. The zero value is a new trigger, and a copy is independent.
type State struct {
	clock                       Clock
	meanDemand                  float64
	latencyOutage, memoryOutage Outage
	fleet                       fleetState
	startup                     startupState
	longestJob                  longestJob
	work                        workState
	servers                     serversState
}

// Update takes in one observation, which Sanitize has seen.
func (s *State) Update(config Config, o *signal.Observation, now time.Time) (e Estimate) {
	isFirst := s.clock.Now.IsZero()
	s.clock.advance(now, config.Interval, o.Queue.State != signal.Unknown && !o.Queue.Overdue)
	s.latencyOutage.follow(o.Latency.Status, s.clock)
	s.memoryOutage.follow(o.Memory.Status, s.clock)

	e = Estimate{
		Clock: s.clock, Queue: o.Queue, Jobs: o.Jobs, Latency: o.Latency, Memory: o.Memory, Busy: o.Busy,
		LatencyOutage: s.latencyOutage, MemoryOutage: s.memoryOutage,
		WindowWeight: sampleWeight(s.clock.Step.Seconds(), config.Latency.Window.Seconds()),
		Warnings:     fleetWarnings(config, now, o.Fleet),
	}
	switch {
	case o.Queue.State == signal.Unknown:
	case isFirst:
		s.meanDemand = o.Queue.Demand()
	default:
		s.meanDemand += e.WindowWeight * (o.Queue.Demand() - s.meanDemand)
	}
	e.MeanDemand = s.meanDemand

	e.Fleet = s.fleet.update(config, s.clock, o.Fleet, o.Queue)
	e.Startup = s.startup.update(config, s.clock, o.Fleet, e.Fleet)
	if config.RunsJobs() && !e.Fleet.IsJob {
		e.LongestJob = s.longestJob.update(config, &e, o.Fleet.Pods)
		e.Warnings = append(e.Warnings, e.LongestJob.warnings()...)
	}
	if config.Learned() && config.Sizing != trigger.TokenSizing && !e.Fleet.IsJob {
		e.Work = s.work.update(config, &e)
	}
	if config.ReadsEngines() && !e.Fleet.IsJob {
		e.Servers = s.servers.update(config, &e, o.Engines)
	}
	return e
}

// Edit adapts the state to a trigger whose scaling keys have changed. Arrivals, job length and
// start-up time belong to the workload, and stay. Misses and capacity stay if their own keys do.
// The fleet is seen afresh.
func (s *State) Edit(before, after *trigger.Scaling) {
	s.fleet = fleetState{}
	s.latencyOutage, s.memoryOutage = Outage{}, Outage{}
	if before.Latency != after.Latency {
		s.work.misses, s.work.lengths.isStale = misses{}, true
	}
	if before.Latency != after.Latency || before.Engine != after.Engine {
		s.servers.forgetVerdicts()
	}
	if before.Slots() != after.Slots() {
		s.work.capacity = capacity{}
	}
}

// maxValue is above any real count, and leaves room to add and multiply.
const maxValue = 1e15

// Sanitize makes a reading with an impossible value Unknown, and clears values that mean nothing.
func Sanitize(config Config, o *signal.Observation) {
	possible := func(value float64) bool { return value >= 0 && value < maxValue }
	q := &o.Queue
	for _, value := range [...]float64{
		q.Waiting, q.Running, q.Completed, q.Arrived, q.Doubtful, q.Stranded, q.MaxRunning,
	} {
		if !possible(value) {
			q.Status = signal.Failed("the queue reading is negative or not a number")
		}
	}
	*q = q.Meaningful()
	o.Jobs = o.Jobs.Possible()
	if o.Memory.HasValue() && !possible(o.Memory.Used) {
		o.Memory.Status = signal.Failed("the GPU memory reading is negative or not a number")
	}
	if o.Latency.HasValue() && (o.Latency.Above < 0 || o.Latency.AtMost < o.Latency.Above) {
		o.Latency.Status = signal.Failed("the latency reading is negative")
	}
	if q.State == signal.Unknown {
		q.Cause = cmp.Or(q.Cause, "no reading")
	}
	if o.Fleet.State == signal.Unknown {
		o.Fleet.Cause = cmp.Or(o.Fleet.Cause, "no reading")
	}
	sanitizeEngines(config, o)
}

// MaxReplicas keeps absurd demand within what the HPA's arithmetic can hold.
const MaxReplicas = 1_000_000

// ReplicasFor returns the replicas that an amount of work occupies. It rounds up, but not for a
// floating-point error: 21 at 0.7 each is 30.
func ReplicasFor(work, perReplica float64) int {
	const roundingError = 1e-9
	if work <= 0 {
		return 0
	}
	return int(clamp(math.Ceil(work/perReplica-roundingError), 1, MaxReplicas))
}

func clamp(value, low, high float64) float64 { return min(max(value, low), high) }
