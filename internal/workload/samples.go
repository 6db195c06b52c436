package workload

import (
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

type namedSample struct {
	name trigger.Source
	source.Sample
	// lackedCPU means that it failed, and that the process itself is the likelier cause.
	lackedCPU bool
}

// failed reports whether a signal that the trigger takes from this source is Unknown.
func (s *namedSample) failed(config *trigger.Config) bool {
	return config.QueueFrom(s.name) && s.Queue.State == signal.Unknown ||
		config.LatencySource == s.name && s.Latency.State == signal.Unknown ||
		config.MemorySource == s.name && s.Memory.State == signal.Unknown
}

// fail makes every signal Unknown.
func (s *namedSample) fail(cause string) {
	s.Sample = source.Failure("%s", cause)
}

// blameOurselves puts the likelier cause of a failure first.
func (s *namedSample) blameOurselves() {
	s.lackedCPU = true
	for _, status := range []*signal.Status{&s.Queue.Status, &s.Latency.Status, &s.Memory.Status} {
		if status.State == signal.Unknown {
			status.Cause = "inferscale is short of CPU: " +
				"raise its CPU request and limit. That may be why " + status.Cause
		}
	}
}

// samples holds one read of each of a trigger's sources.
type samples []namedSample

func (s samples) failed(config *trigger.Config) bool {
	for i := range s {
		if s[i].failed(config) {
			return true
		}
	}
	return false
}

// lackedCPU is false if any source was read, since its reader will not give the same news again.
func (s samples) lackedCPU() bool {
	for i := range s {
		if !s[i].lackedCPU || s[i].Queue.HasValue() {
			return false
		}
	}
	return len(s) > 0
}

// addToCauses adds a possible cause, if there is one, to every signal that is Unknown.
func (s samples) addToCauses(text string) {
	for i := range s {
		for _, status := range []*signal.Status{&s[i].Queue.Status, &s[i].Latency.Status, &s[i].Memory.Status} {
			if text != "" && status.State == signal.Unknown {
				status.Cause += "; " + text
			}
		}
	}
}

// combine takes each signal from the source that the trigger names for it.
func (s samples) combine(config *trigger.Config, fleet signal.Fleet, o *signal.Observation) {
	off := signal.Status{State: signal.Empty, Cause: "turned off"}
	o.Fleet, o.Latency.Status, o.Memory.Status = fleet, off, off
	var upstream, pods signal.Queue
	for i := range s {
		sample := &s[i]
		switch sample.name {
		case config.Upstream:
			upstream, o.Jobs = sample.Queue, sample.Jobs
		case config.PodQueue:
			pods = sample.Queue
		default:
		}
		if sample.name == config.LatencySource {
			o.Latency, o.Engines = sample.Latency, sample.Engines
		}
		if sample.name == config.MemorySource {
			o.Memory = sample.Memory
		}
		if sample.Fleet != nil && fleet.State == signal.Empty {
			o.Fleet = *sample.Fleet
		}
	}
	switch {
	case config.PodQueue == "":
		o.Queue = upstream
	case config.Upstream == "":
		o.Queue = pods
	default:
		o.Queue = signal.JoinQueues(upstream, pods, config.Traits.HoldsRequests)
	}
}

func (s samples) warnings() (all []string) {
	for i := range s {
		all = append(all, s[i].Warnings...)
	}
	return all
}
