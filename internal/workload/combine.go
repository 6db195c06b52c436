package workload

import (
	"strings"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

type namedSample struct {
	name trigger.Source
	source.Sample
}

// samples holds one read of each of a trigger's sources.
type samples []namedSample

// observation takes each signal from the source that the trigger names for it.
func (s samples) observation(config *trigger.Config, fleet signal.Fleet) signal.Observation {
	off := signal.Status{State: signal.Empty, Cause: "turned off"}
	o := signal.Observation{Fleet: fleet, Latency: signal.Latency{Status: off}, Memory: signal.Memory{Status: off}}
	var upstream, pods signal.Queue
	for i := range s {
		sample := &s[i]
		switch {
		case sample.name == config.Upstream:
			upstream = sample.Queue
		case config.QueueFrom(sample.name):
			pods = sample.Queue
		}
		if sample.name == config.LatencySource {
			o.Latency = sample.Latency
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
		o.Queue = joinQueues(upstream, pods, config.Traits.HoldsRequests)
	}
	return o
}

// joinQueues counts nothing twice: what an upstream source calls running is inside the pods.
func joinQueues(upstream, pods signal.Queue, gateway bool) signal.Queue {
	status := joinStatus(upstream.Status, pods.Status)
	for _, q := range []*signal.Queue{&upstream, &pods} {
		if !q.HasValue() {
			*q = signal.Queue{Status: q.Status, Restarted: q.Restarted}
		}
	}
	q := upstream
	q.Status = status
	q.Waiting = upstream.Waiting + pods.Waiting
	q.Running = max(upstream.Running-pods.Waiting, pods.Running)
	if gateway && pods.State == signal.Empty {
		// A gateway counts the requests that it holds for a first pod as in flight.
		q.Waiting, q.Running = q.Demand(), 0
	}
	// A gateway's count includes requests that it turned away, so the pods' is the better one.
	if pods.SeesCompleted && (gateway || !upstream.SeesCompleted) {
		q.Completed, q.SeesCompleted = pods.Completed, true
	}
	q.SeesRunning = upstream.SeesRunning || pods.SeesRunning
	q.Progressed = upstream.Progressed || pods.Progressed || upstream.Completed+pods.Completed > 0
	q.OldestAge = max(upstream.OldestAge, pods.OldestAge)
	return q
}

func joinStatus(a, b signal.Status) signal.Status {
	joined := signal.Status{State: max(a.State, b.State), Age: max(a.Age, b.Age)}
	if a.State == signal.Unknown || b.State == signal.Unknown {
		joined.State, joined.Partial = signal.Unknown, a.HasValue() || b.HasValue()
	}
	var causes []string
	for _, status := range []signal.Status{a, b} {
		if status.State == joined.State && status.Cause != "" {
			causes = append(causes, status.Cause)
		}
	}
	joined.Cause = strings.Join(causes, "; ")
	return joined
}

// load merges what the queue sources know of each pod. busy counts the pods that hold a broker's
// job. Requests inside a model server only rank its pod: they finish within the grace period, and
// a load balancer keeps every pod busy, which would pin the fleet.
func (s samples) load(config *trigger.Config, fleet signal.Fleet) (load signal.PodLoad, busy int) {
	load = signal.PodLoad{Status: signal.Failed("no source can tell which pod is busy"), ByPod: make(map[string]float64)}
	for i := range s {
		sample := &s[i]
		if !config.QueueFrom(sample.name) {
			continue
		}
		if sample.Load.State == signal.Unknown && sample.Load.Cause != "" {
			return signal.PodLoad{Status: sample.Load.Status}, 0
		}
		if sample.Load.State != signal.Known {
			continue
		}
		load.Status = signal.OK()
		for _, pod := range fleet.Pods {
			work := sample.Load.ByPod[pod.Name]
			load.ByPod[pod.Name] = max(load.ByPod[pod.Name], work)
			if work > 0 && sample.name == config.Upstream && pod.Phase != signal.PodTerminating {
				busy++
			}
		}
	}
	return load, busy
}

func (s samples) warnings() (all []string) {
	for i := range s {
		all = append(all, s[i].Warnings...)
	}
	return all
}
