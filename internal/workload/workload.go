package workload

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/workload/history"
)

// Workload is the thing that is scaled: the triggers that share a namespace and a name, and what outlasts
// each of them. It lives as long as it has a trigger.
type Workload struct {
	Namespace, Name string
	History         history.Record
	Jobs            history.Jobs

	zeroings zeroings
	memory   memory
	// triggers has the oldest first. The list is replaced under the registry's lock, and never changed.
	triggers atomic.Pointer[[]*Trigger]
}

func newWorkload(namespace, name string) *Workload {
	w := &Workload{Namespace: namespace, Name: name, memory: memory{key: state.Key(namespace, name)}}
	w.setTriggers(nil)
	return w
}

func (w *Workload) list() []*Trigger { return *w.triggers.Load() }

func (w *Workload) setTriggers(triggers []*Trigger) { w.triggers.Store(&triggers) }

// Status is a workload at one moment. The history and every view take its answer from here.
type Status struct {
	*Workload
	// Triggers has the oldest first. It is empty if the last has just expired.
	Triggers []TriggerStatus
}

// TriggerStatus is a trigger at one moment.
type TriggerStatus struct {
	*Trigger
	// Snapshot is nil before the first sample.
	Snapshot *Snapshot
	// ReadAt is when its readings were last found to hold. That may be after the snapshot, if the workload sleeps.
	ReadAt, Called time.Time
	// Superseded means that KEDA has moved on to other triggers of the workload.
	Superseded bool
	// Decides means that the workload's count follows this trigger.
	Decides bool
}

// Status changes nothing, and postpones no expiry.
func (w *Workload) Status() Status {
	triggers := w.list()
	// An entry of the workloads file may feed an HPA, so no caller can outvote it by borrowing its name.
	entry := slices.IndexFunc(triggers, (*Trigger).Pinned)
	status := Status{Workload: w, Triggers: make([]TriggerStatus, len(triggers))}
	for i, t := range triggers {
		isSuperseded := t.IsSuperseded()
		status.Triggers[i] = TriggerStatus{
			Trigger: t, Snapshot: t.Latest(), Called: t.LastAsked(), Superseded: isSuperseded,
			Decides: i == entry || entry < 0 && !isSuperseded,
		}
		if snapshot := status.Triggers[i].Snapshot; snapshot != nil {
			status.Triggers[i].ReadAt = t.readAt(snapshot)
		}
	}
	return status
}

// Desired is the count that the deciding triggers come to. One that is still taking its first sample is left
// out, so that an edit does not show as an outage.
func (s Status) Desired() (replicas int, known bool) {
	decisions := make([]*policy.Decision, 0, 2)
	for _, t := range s.Triggers {
		if t.Decides && t.Snapshot != nil {
			decisions = append(decisions, &t.Snapshot.Decision)
		}
	}
	if len(decisions) == 0 {
		return 0, false
	}
	return policy.Join(decisions)
}

// lead returns the decision that explains what Desired returned, or nil before any sample.
func (s Status) lead(replicas int, known bool) *policy.Decision {
	for _, t := range s.Triggers {
		if !t.Decides || t.Snapshot == nil {
			continue
		}
		d := &t.Snapshot.Decision
		hasAnswer := d.Fault == ""
		if known && hasAnswer && d.Desired() == replicas || !known && !hasAnswer {
			return d
		}
	}
	return nil
}

// IsPaused reports whether KEDA has been told not to scale the workload.
func (s Status) IsPaused() bool {
	return slices.ContainsFunc(s.Triggers, func(t TriggerStatus) bool {
		return t.Decides && t.Snapshot != nil && t.Snapshot.Observation.Fleet.Paused
	})
}

// keeper returns the trigger whose samples make the history, or nil. It is the oldest that decides, which no
// later caller can displace.
func (s Status) keeper() *Trigger {
	for _, t := range s.Triggers {
		if t.Decides {
			return t.Trigger
		}
	}
	return nil
}
