package pods

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// rejectionMemory keeps the warning about refused requests up between bursts.
const rejectionMemory = 10 * time.Minute

func (r *reader) sample(listed roster, members []*member, request source.Request) source.Sample {
	now := request.Now
	if r.missingSince = cmp.Or(r.missingSince, now); listed.missing == nil {
		r.missingSince = time.Time{}
	}
	var sample source.Sample
	warnings := r.warnings(listed, members, now)
	ask := func(kind signalKind) poll {
		p := r.poll(kind, listed, members, now)
		warnings = append(warnings, p.warning)
		return p
	}
	if r.config.QueueFrom(name) {
		p := ask(queueSignal)
		sample.Queue = r.queue(p)
		if r.config.ProtectBusyPods {
			if sample.Load = load(p); sample.Load.State == signal.Empty {
				warnings = append(warnings, sample.Load.Cause)
			}
		}
	}
	if r.config.LatencySource == name {
		sample.Latency = r.latency(ask(latencySignal), now)
	}
	if r.config.MemorySource == name {
		sample.Memory = memory(ask(memorySignal))
	}
	if r.discovery != nil && request.Fleet.State == signal.Empty {
		sample.Fleet = countFleet(listed, members)
	}
	for _, warning := range warnings {
		if warning != "" && !slices.Contains(sample.Warnings, warning) {
			sample.Warnings = append(sample.Warnings, warning)
		}
	}
	return sample
}

func (r *reader) queue(p poll) signal.Queue {
	preset := r.scraper.preset
	queue := signal.Queue{Status: p.status}
	if len(p.heard) == 0 {
		queue.SeesRunning, queue.SeesCompleted = preset.SeesRunning(), len(preset.Completed) > 0
	}
	for _, m := range slices.Concat(p.heard, p.partly) {
		queue.Waiting += m.latest.waiting
		queue.Running += m.latest.running
		queue.SeesRunning = queue.SeesRunning || m.latest.seesRunning
		queue.SeesCompleted = queue.SeesCompleted || m.latest.seesCompleted
		queue.Progressed = queue.Progressed || m.latest.occupied
	}
	if queue.HasValue() || queue.State == signal.Empty {
		queue.Completed, queue.Progressed = r.unreported.completed, queue.Progressed || r.unreported.progressed
		r.unreported.completed, r.unreported.progressed = 0, false
	}
	return queue
}

func load(p poll) signal.PodLoad {
	// No pods at all is a complete answer to which of them are busy.
	if p.status.State == signal.Empty {
		return signal.PodLoad{Status: signal.OK()}
	}
	byPod := make(map[string]float64, len(p.heard))
	for _, m := range slices.Concat(p.heard, p.partly) {
		if m.pod == "" && m.unlistedSince.IsZero() {
			return signal.PodLoad{Status: signal.Nothing(
				"protectBusyPods cannot match podAddresses to pods: give inferscale Kubernetes access and remove podAddresses")}
		}
		work := m.latest.waiting + m.latest.running
		if m.latest.occupied {
			work = max(work, 1)
		}
		if m.pod != "" {
			byPod[m.pod] += work
		}
	}
	return signal.PodLoad{Status: p.status, ByPod: byPod}
}

func (r *reader) latency(p poll, now time.Time) signal.Latency {
	if p.status.State == signal.Unknown && !p.status.Partial {
		return signal.Latency{Status: p.status}
	}
	var reading signal.Latency
	if len(r.scraper.latency.Count) > 0 {
		reading = r.summarize(p, now)
	} else {
		reading = r.window.Observe(now, r.unreported.finished)
	}
	r.unreported.finished, r.unreported.summarized = nil, 0

	switch {
	case p.status.State == signal.Empty || p.status.Partial && reading.State != signal.Known:
		p.status.Partial = false
		return signal.Latency{Status: p.status, Finished: reading.Finished}
	case reading.State == signal.Known:
		reading.Status = p.status
	}
	return reading
}

// summarize bounds the fleet's p99 by the pods' own. The window only counts the requests.
func (r *reader) summarize(p poll, now time.Time) signal.Latency {
	counted := r.window.Observe(now, []signal.Bucket{{AtMost: signal.Unbounded, Count: r.unreported.summarized}})
	if counted.State != signal.Known {
		return signal.Latency{Status: counted.Status}
	}
	var all modelserver.Range
	for _, m := range p.heard {
		if now.Sub(m.servedAt) < r.config.Latency.Window {
			all = all.Join(m.latest.summaries)
		}
	}
	if !all.Set {
		return signal.Latency{Status: signal.Nothing("too few requests for a p99")}
	}
	return signal.Latency{Status: signal.OK(), P99: all.Low + (all.High-all.Low)/2, Above: all.Low, AtMost: all.High}
}

// memory counts a silent pod as empty, which makes a partial mean a lower bound.
func memory(p poll) signal.Memory {
	reading := signal.Memory{Status: p.status}
	for _, m := range p.heard {
		reading.Used += m.latest.memory
	}
	reading.Used /= float64(max(len(p.heard)+p.silent, 1))
	return reading
}

// countFleet stands in for Kubernetes.
func countFleet(listed roster, members []*member) *signal.Fleet {
	fleet := &signal.Fleet{Status: signal.OK(), Wanted: len(listed.pods), Addresses: true}
	if len(listed.pods) == 0 && (listed.doubt != nil || !listed.excused) {
		fleet.Status = signal.Failed("%v", cmp.Or(listed.doubt, listed.missing))
	}
	for _, m := range members {
		switch {
		case m.phase == signal.PodTerminating:
			fleet.Terminating++
		case m.latest.answered:
			fleet.Ready++
		case !m.expected:
			fleet.Starting++
		}
	}
	return fleet
}

func (r *reader) warnings(listed roster, members []*member, now time.Time) (warnings []string) {
	preset := r.scraper.preset
	if listed.excused {
		warnings = append(warnings, listed.missing.Error())
	}
	if i := slices.IndexFunc(members, func(m *member) bool { return m.frozen }); i >= 0 {
		warnings = append(warnings, fmt.Sprintf("%s: %v", members[i], errFrozen))
	}
	if slices.ContainsFunc(members, func(m *member) bool { return m.latest.overlap }) {
		warnings = append(warnings, preset.Title+" serves several models, and an ensemble's requests count again for each step: "+
			"set podModel if one of them is an ensemble")
	}
	if r.unreported.rejected {
		r.rejectedAt, r.unreported.rejected = now, false
	}
	if now.Sub(r.rejectedAt) < rejectionMemory {
		warnings = append(warnings, preset.Title+" refuses requests for lack of room, so its queue understates demand: "+preset.RejectedFix)
	}
	return warnings
}
