// Package estimate turns observations into what every planner and the guard believe about a workload: its
// readings, its fleet and its start-up time. It knows nothing of how many replicas to ask for.
package estimate

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Config is a trigger's scaling keys, and how often it is sampled.
type Config struct {
	*trigger.Scaling
	Interval time.Duration
}

// Estimate is what is believed at one sample.
type Estimate struct {
	Clock Clock

	// These are the readings. One that had an impossible value is Unknown.
	Queue   signal.Queue
	Jobs    signal.Jobs
	Latency signal.Latency
	Memory  signal.Memory
	Engines signal.Engines
	Busy    signal.BusyPods

	LatencyOutage, MemoryOutage Outage
	// MeanDemand is a moving average of waiting plus running work over latencyWindow.
	MeanDemand float64
	// WindowWeight is this sample's share in such an average.
	WindowWeight float64

	Fleet   Fleet
	Startup Startup
	// HasNewTemplate is set for the one sample at which every pod has turned out to be of a new pod template.
	HasNewTemplate bool
	// LongestJob is set for a broker's jobs on replicas that can be scaled in.
	LongestJob LongestJob
	// Unhelped is looked for under the same conditions.
	Unhelped Unhelped

	// Warnings name what is wrong with the fleet.
	Warnings []string
}

// State is what is remembered between samples. The zero value is a new trigger, and a copy is independent.
type State struct {
	Learned
	latencyOutage, memoryOutage Outage
	fleet                       fleetState
}

// Learned is the part of State that outlives an edit of the trigger.
type Learned struct {
	// clock dates what the planners and the guard have learned too.
	clock      Clock
	meanDemand float64
	startup    startupState
	longestJob longestJob
	unhelped   unhelpedState
	// template is the last that all pods had, or zero.
	template uint32
}

// Update takes in one observation, which Sanitize has seen.
func (s *State) Update(config Config, o *signal.Observation, now time.Time) (e Estimate) {
	isFirst := s.clock.Now.IsZero()
	s.clock.advance(now, config.Interval, o.Queue.State != signal.Unknown && !o.Queue.Overdue)
	s.latencyOutage.follow(o.Latency.Status, s.clock)
	s.memoryOutage.follow(o.Memory.Status, s.clock)

	e = Estimate{
		Clock: s.clock, Queue: o.Queue, Jobs: o.Jobs, Latency: o.Latency, Memory: o.Memory,
		Engines: o.Engines, Busy: o.Busy,
		LatencyOutage: s.latencyOutage, MemoryOutage: s.memoryOutage,
		WindowWeight: SampleWeight(s.clock.Step.Seconds(), config.Latency.Window.Seconds()),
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
	if template := sharedTemplate(o.Fleet.Pods); template != 0 {
		e.HasNewTemplate = s.template != 0 && s.template != template
		s.template = template
	}
	if config.RunsJobs() && !e.Fleet.IsJob {
		e.LongestJob = s.longestJob.update(config, &e, o.Fleet.Pods)
		e.Unhelped = s.unhelped.update(config, &e)
		e.Unhelped.correct(config, &e.Queue)
		e.Warnings = append(e.Warnings, e.LongestJob.warnings()...)
	}
	return e
}

// sharedTemplate is zero during a rollout.
func sharedTemplate(pods []signal.Pod) (template uint32) {
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Phase == signal.PodTerminating:
		case template != 0 && pod.Template != template:
			return 0
		default:
			template = pod.Template
		}
	}
	return template
}
