package workload

import (
	"cmp"
	"slices"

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
func (t *Trigger) record(s *Snapshot, config *trigger.Config, status Status) {
	sample := history.Sample{
		At: s.At, Interval: t.registry.options.Interval, Config: config, Observation: &s.Observation, Decision: &s.Decision,
		Desired: s.Decision.Desired(), HasAnswer: s.Decision.Fault == "",
	}
	t.mu.Lock()
	t.recent.Add(history.PointOf(&sample))
	t.mu.Unlock()

	if timesJobs(config) && t.isFirstOfItsQueue(status, timesJobs) {
		status.Jobs.Add(&s.Observation, config)
	}
	if status.keeper() == t {
		sample.Desired, sample.HasAnswer = status.Desired()
		sample.Lead = cmp.Or(status.lead(sample.Desired, sample.HasAnswer), &s.Decision)
		sample.Desired = t.limits.apply(sample.Desired)
		status.History.Add(&sample)
	} else if s.Observation.Killed > 0 && t.isFirstOfItsQueue(status, anyTrigger) {
		status.History.AddKilled(s.Observation.Killed)
	}
}

func anyTrigger(*trigger.Config) bool { return true }

func timesJobs(config *trigger.Config) bool { return config.Traits.TimesJobs && config.Latency.On }

// TimesJobs reports whether any deciding trigger adds to the workload's Jobs.
func (s Status) TimesJobs() bool {
	return slices.ContainsFunc(s.Triggers, func(t TriggerStatus) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.Decides && timesJobs(t.current)
	})
}

// isFirstOfItsQueue is false during an edit, when an older trigger that counts sees the same jobs.
func (t *Trigger) isFirstOfItsQueue(status Status, counts func(*trigger.Config) bool) bool {
	first := slices.IndexFunc(status.Triggers, func(other TriggerStatus) bool {
		// Queues builds a text, which is too dear for each sample of a workload's only trigger.
		return other.Decides && counts(other.Config) && (other.Trigger == t || other.Config.Queues() == t.Config.Queues())
	})
	return first >= 0 && status.Triggers[first].Trigger == t
}

// outlastsPause keeps one trigger of a paused workload, which KEDA no longer calls, in sight.
func (t *Trigger) outlastsPause() bool {
	snapshot := t.latest.Load()
	if snapshot == nil {
		return false
	}
	fleet := &snapshot.Observation.Fleet
	return fleet.Paused && fleet.State == signal.Known && t.Workload.Status().keeper() == t
}
