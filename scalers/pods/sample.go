package pods

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// rejectionMemory keeps the warning about refused requests up between bursts.
const rejectionMemory = 10 * time.Minute

// sample adds up the signals that the trigger asks of the pods.
func (r *reader) sample(listed roster, pods []*pod, request source.Request) source.Sample {
	now := request.Now
	if r.unreported.rejected > 0 {
		r.rejectedAt, r.unreported.rejected = now, 0
	}
	sample := source.Sample{Warnings: r.warnings(listed, pods, now)}
	warn := func(text string) {
		if text != "" && !slices.Contains(sample.Warnings, text) {
			sample.Warnings = append(sample.Warnings, text)
		}
	}
	if r.config.QueueFrom(name) {
		t := r.callRoll(queueSignal, listed, pods, now)
		warn(t.warning)
		sample.Queue = r.takeQueue(t)
		if r.config.SparesBusyPods() {
			sample.Load = loadOf(t)
		}
		if sample.Load.State == signal.Empty && r.config.ProtectBusyPods == trigger.ProtectAlways {
			warn(sample.Load.Cause)
		}
	}
	if r.config.LatencySource == name {
		t := r.callRoll(latencySignal, listed, pods, now)
		warn(t.warning)
		sample.Latency = r.takeLatency(t, now)
	}
	if r.config.ReadsEngines() {
		t := r.callRoll(engineSignal, listed, pods, now)
		warn(t.warning)
		sample.Engines = r.takeEngines(t)
	}
	if r.config.MemorySource == name {
		t := r.callRoll(memorySignal, listed, pods, now)
		warn(t.warning)
		sample.Memory = memoryOf(t)
	}
	if r.resolver != nil && request.Fleet.State == signal.Empty {
		sample.Fleet = countFleet(listed, pods)
	}
	return sample
}

// takeQueue also hands over the unreported completions, if the reading can carry them.
func (r *reader) takeQueue(t tally) signal.Queue {
	queue := signal.Queue{Status: t.status}
	if len(t.counted) == 0 {
		preset := r.scraper.preset
		queue.SeesRunning, queue.SeesCompleted = preset.SeesRunning(), preset.SeesCompletions()
	}
	othersServe := anyServes(t.counted)
	for _, pod := range t.counted {
		stranded := pod.stranded(othersServe)
		queue.Stranded += stranded.demand()
		queue.Waiting += pod.latest.waiting - stranded.waiting
		queue.Running += pod.latest.running - stranded.running
		if pod.latest.waiting > stranded.waiting {
			queue.FullPodRuns = max(queue.FullPodRuns, pod.latest.running)
		}
		queue.SeesRunning = queue.SeesRunning || pod.latest.seesRunning
		queue.SeesCompleted = queue.SeesCompleted || pod.latest.seesCompleted
		queue.Progressed = queue.Progressed || pod.latest.occupied && !pod.hung()
	}
	if queue.HasValue() || queue.State == signal.Empty {
		queue.Completed = r.unreported.completed
		queue.Progressed = queue.Progressed || r.unreported.progressed
		r.unreported.completed, r.unreported.progressed = 0, false
	}
	return queue
}

func loadOf(t tally) signal.PodLoad {
	// No pods at all is a complete answer to which of them are busy.
	if t.status.State == signal.Empty {
		return signal.PodLoad{Status: signal.OK()}
	}
	byPod := make(map[string]float64, len(t.counted))
	for _, pod := range t.counted {
		work := pod.latest.demand()
		if pod.latest.occupied {
			work = max(work, 1)
		}
		if pod.name != "" {
			byPod[pod.name] += work
		} else if pod.unlistedSince.IsZero() {
			return signal.PodLoad{Status: signal.Nothing("protectBusyPods cannot match podAddresses to pods: " +
				"give inferscale Kubernetes access and remove podAddresses")}
		}
	}
	return signal.PodLoad{Status: t.status, ByPod: byPod}
}

// takeLatency also hands over the unreported requests, if the reading can carry them.
func (r *reader) takeLatency(t tally, now time.Time) signal.Latency {
	if t.status.State == signal.Unknown && !t.status.Partial {
		return signal.Latency{Status: t.status}
	}
	var reading signal.Latency
	if r.scraper.latency.IsSummary() {
		reading = r.joinSummaries(t, now)
	} else {
		reading = r.window.Observe(now, r.unreported.finished)
	}
	r.unreported.finished, r.unreported.summarized = nil, 0

	hasValue := reading.State == signal.Known
	switch {
	case t.status.State == signal.Empty, t.status.Partial && !hasValue:
		// With no p99 there is no lower bound either.
		t.status.Partial = false
		return signal.Latency{Status: t.status, Finished: reading.Finished}
	case hasValue:
		reading.Status = t.status
	case r.config.Latency.Kind == trigger.LatencyPerToken && slices.ContainsFunc(t.counted, (*pod).lacksPerToken):
		reading.Cause = r.scraper.preset.Title + " times single tokens, not each request's mean, so there is no p99"
	}
	return reading
}

// joinSummaries bounds the fleet's p99 by the pods' own. The window only counts the requests.
func (r *reader) joinSummaries(t tally, now time.Time) signal.Latency {
	requests := r.window.Observe(now, []signal.Bucket{{AtMost: signal.Unbounded, Count: r.unreported.summarized}})
	if requests.State != signal.Known {
		return signal.Latency{Status: requests.Status}
	}
	var all modelserver.Range
	for _, pod := range t.counted {
		if now.Sub(pod.history.summarizedAt) < r.config.Latency.Window {
			all = all.Join(pod.history.page.Summaries)
		}
	}
	if !all.Set {
		return signal.Latency{Status: signal.Nothing("too few requests for a p99")}
	}
	return signal.Latency{Status: signal.OK(), Value: all.Low + (all.High-all.Low)/2, Above: all.Low, AtMost: all.High}
}

// memoryOf counts a silent pod as empty, which makes a partial mean a lower bound.
func memoryOf(t tally) signal.Memory {
	reading := signal.Memory{Status: t.status}
	for _, pod := range t.counted {
		reading.Used += pod.latest.memory
	}
	reading.Used /= float64(max(len(t.counted)+t.awaited, 1))
	return reading
}

// countFleet stands in for Kubernetes.
func countFleet(listed roster, pods []*pod) *signal.Fleet {
	fleet := &signal.Fleet{Status: signal.OK(), Wanted: len(listed.pods), Addresses: true}
	if len(listed.pods) == 0 && (listed.doubt != nil || !listed.missingIsAsleep) {
		fleet.Status = signal.Failed("%v", cmp.Or(listed.doubt, listed.missingName))
	}
	for _, pod := range pods {
		switch {
		case pod.phase == signal.PodTerminating:
			fleet.Terminating++
		case pod.latest.answered:
			fleet.Ready++
		case !pod.expected:
			fleet.Starting++
		}
	}
	return fleet
}

func (r *reader) warnings(listed roster, pods []*pod, now time.Time) (warnings []string) {
	preset := r.scraper.preset
	if listed.missingIsAsleep {
		warnings = append(warnings, listed.missingName.Error())
	}
	warnings = append(warnings, stallWarnings(pods)...)
	if slices.ContainsFunc(pods, func(p *pod) bool { return p.latest.answered && p.history.page.Overlap }) {
		warnings = append(warnings, preset.Title+" serves several models, and an ensemble's requests count again "+
			"for each step: set podModel if one of them is an ensemble")
	}
	if now.Sub(r.rejectedAt) < rejectionMemory {
		warnings = append(warnings, preset.Title+" refuses requests for lack of room, "+
			"so its queue understates demand: "+preset.RejectedFix)
	}
	return warnings
}
