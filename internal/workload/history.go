package workload

import (
	"slices"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload/history"
)

// Points returns the trigger's last quarter of an hour, oldest first.
func (t *Trigger) Points() []history.Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.recent.Points()
}

// record adds a published snapshot to the trigger's points, and to the workload's record if it keeps that.
func (t *Trigger) record(s *Snapshot, config *trigger.Config) {
	sample := history.Sample{
		At: s.At, Interval: t.registry.options.Interval, Config: config, Observation: &s.Observation, Decision: &s.Decision,
		Desired: s.Decision.Desired(), HasAnswer: s.Decision.Fault == "",
	}
	t.mu.Lock()
	t.recent.Add(history.PointOf(&sample))
	t.mu.Unlock()

	if t.hasHadSibling.Load() {
		deciding := t.decidingSiblings()
		if len(deciding) == 0 || deciding[0] != t {
			t.recordKilled(s, deciding)
			return
		}
		sample.Desired, sample.HasAnswer = joinAnswers(deciding)
	}
	t.History.Add(&sample)
}

// recordKilled is for a trigger that does not keep the record. During an edit, an older one sees the same jobs.
func (t *Trigger) recordKilled(s *Snapshot, deciding []*Trigger) {
	if s.Observation.Killed == 0 {
		return
	}
	first := slices.IndexFunc(deciding, func(other *Trigger) bool { return other.Config.Work() == t.Config.Work() })
	if first >= 0 && deciding[first] == t {
		t.History.AddKilled(s.Observation.Killed)
	}
}

// decidingSiblings returns the triggers that the workload's count follows. The first keeps its record: the
// entry of the workloads file, or else the oldest, which no later caller can displace.
func (t *Trigger) decidingSiblings() []*Trigger {
	// The registry puts the newest first.
	siblings := slices.DeleteFunc(t.registry.Named(t.Namespace, t.Name), (*Trigger).IsSuperseded)
	slices.Reverse(siblings)
	if at := slices.IndexFunc(siblings, (*Trigger).Pinned); at >= 0 {
		return siblings[at : at+1]
	}
	return siblings
}

// joinAnswers leaves out a trigger that has yet to answer, so that an edit does not show as an outage.
func joinAnswers(triggers []*Trigger) (replicas int, known bool) {
	decisions := make([]*policy.Decision, 0, len(triggers))
	for _, t := range triggers {
		if snapshot := t.latest.Load(); snapshot != nil {
			decisions = append(decisions, &snapshot.Decision)
		}
	}
	return policy.Join(decisions)
}

// IsPaused reports whether KEDA has been told not to scale the workload.
func (t *Trigger) IsPaused() bool {
	snapshot := t.latest.Load()
	return snapshot != nil && snapshot.Observation.Fleet.Paused
}

// outlastsPause keeps one trigger of a paused workload, which KEDA no longer calls, in sight.
func (t *Trigger) outlastsPause() bool {
	if !t.IsPaused() || t.IsSuperseded() || t.latest.Load().Observation.Fleet.State != signal.Known {
		return false
	}
	deciding := t.decidingSiblings()
	return len(deciding) > 0 && deciding[0] == t
}
