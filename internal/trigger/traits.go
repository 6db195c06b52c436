package trigger

import "cmp"

// Traits says how a source behaves, as far as its keys can tell. The policy, check and simulate go
// by traits, never by a source's name.
type Traits struct {
	// SeesRunning and SeesCompletions mean that running and finished work are counted or derived.
	SeesRunning, SeesCompletions bool
	// TimesJobs means that readings come with signal.Jobs.
	TimesJobs bool
	// HearsHeartbeats means that workers report only how many jobs they run, every few seconds.
	HearsHeartbeats bool
	// AssumesRunning means that only the total is counted, and that every slot is taken to be in use.
	AssumesRunning bool
	// SeesPods means that work can be traced to the pod that holds it.
	SeesPods bool
	// PodsHoldJobs means that such work is a broker's jobs, not requests inside a model server. The key
	// engine sets it.
	PodsHoldJobs bool
	// HoldsRequests describes a gateway. It keeps requests open until a first pod is ready, and counts
	// them as running meanwhile.
	HoldsRequests bool
	// WaitsUpstream means that work waits where any pod can take it: in a broker or a gateway. The key
	// engine sets it.
	WaitsUpstream bool
	// QueuesInPods means that each pod has a queue of its own, as a model server does.
	QueuesInPods bool
	Latency      LatencyForm
	// CountsTokens means that the latency comes with signal.Engines.
	CountsTokens bool
	// MemoryIsCache means that GPU memory is a KV cache, which fills and empties with the load.
	MemoryIsCache bool

	// ToSeeRunning is a sentence that tells a user how to make running work visible.
	ToSeeRunning string
	// PodMetricKey names a key whose value seems to read the workload's own pods, which are gone
	// while it sleeps.
	PodMetricKey string
}

// LatencyForm says what a latency reading is made of.
type LatencyForm uint8

const (
	// LatencyOff is the form of a trigger without a latencyTarget.
	LatencyOff LatencyForm = iota
	// LatencyEstimated is worked out from the queue: from its jobs' times, or else from its counts.
	LatencyEstimated
	// LatencyHistogram has each finished request in a bucket.
	LatencyHistogram
	// LatencyPercentile is one percentile alone.
	LatencyPercentile
)

// joinTraits takes from each source the traits of the signals that the trigger reads from it.
func (c *Config) joinTraits() Traits {
	joined := Traits{WaitsUpstream: c.Upstream != ""}
	if c.LatencySource == SourceQueue {
		joined.Latency = LatencyEstimated
	}
	for _, used := range c.used {
		traits := used.settings.Traits()
		if c.QueueFrom(used.name) {
			joined.addQueue(traits)
		}
		if used.name == c.Upstream {
			joined.PodsHoldJobs, joined.TimesJobs = traits.SeesPods, traits.TimesJobs
			joined.HearsHeartbeats, joined.AssumesRunning = traits.HearsHeartbeats, traits.AssumesRunning
			joined.ToSeeRunning = cmp.Or(traits.ToSeeRunning, joined.ToSeeRunning)
		}
		if used.name == c.LatencySource {
			joined.Latency, joined.CountsTokens = traits.Latency, traits.CountsTokens
		}
		if used.name == c.MemorySource {
			joined.MemoryIsCache = traits.MemoryIsCache
		}
	}
	return joined
}

func (t *Traits) addQueue(source Traits) {
	t.SeesRunning = t.SeesRunning || source.SeesRunning
	t.SeesCompletions = t.SeesCompletions || source.SeesCompletions
	t.SeesPods = t.SeesPods || source.SeesPods
	t.HoldsRequests = t.HoldsRequests || source.HoldsRequests
	t.QueuesInPods = t.QueuesInPods || source.QueuesInPods
	t.ToSeeRunning = cmp.Or(t.ToSeeRunning, source.ToSeeRunning)
	t.PodMetricKey = cmp.Or(t.PodMetricKey, source.PodMetricKey)
}
