// Package inspect turns the registry's snapshots into the value that every view renders, and serves
// it as inferscale.v1.Inspect.
package inspect

import (
	"cmp"
	"slices"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/workload"
)

// Lister is the part of the registry that a view may use: nothing in it changes a trigger.
type Lister interface {
	Workloads() []*workload.Workload
	Workload(namespace, name string) *workload.Workload
}

// Workload is a workload's status, with its triggers in the order in which they are shown.
type Workload struct {
	workload.Status
	// Shown has the workloads file's entry first, then the most recently called. It is never empty.
	Shown []Trigger
}

// Trigger adds the views' methods to a trigger's status.
type Trigger struct{ workload.TriggerStatus }

// Workloads returns every workload, by namespace and name.
func Workloads(registry Lister) []Workload {
	live := registry.Workloads()
	all := make([]Workload, 0, len(live))
	for _, w := range live {
		if view, found := look(w); found {
			all = append(all, view)
		}
	}
	return all
}

// look reports false for nil, and for a workload that has just expired.
func look(live *workload.Workload) (w Workload, found bool) {
	if live == nil {
		return w, false
	}
	w.Status = live.Status()
	for _, t := range slices.Backward(w.Triggers) {
		w.Shown = append(w.Shown, Trigger{t})
	}
	slices.SortStableFunc(w.Shown, func(a, b Trigger) int {
		switch {
		case a.Pinned() == b.Pinned():
			return b.Called.Compare(a.Called)
		case a.Pinned():
			return -1
		}
		return 1
	})
	return w, len(w.Shown) > 0
}

// Find returns the place of a workload among the result of Workloads, or the place where it would be.
func Find(workloads []Workload, namespace, name string) (index int, found bool) {
	return slices.BinarySearchFunc(workloads, name, func(w Workload, name string) int {
		return cmp.Or(cmp.Compare(w.Namespace, namespace), cmp.Compare(w.Name, name))
	})
}

// Deciding returns the shown triggers that the workload's replica count follows.
func (w Workload) Deciding() []Trigger {
	return slices.DeleteFunc(slices.Clone(w.Shown), func(t Trigger) bool { return !t.Decides })
}

// IsOverBudget reports that more of the last hour's requests were late than latencyPercentile allows.
func (w Workload) IsOverBudget() bool {
	latency := &w.Shown[0].Config.Latency
	if !latency.On || w.IsPaused() {
		return false
	}
	hour := w.History.LastHour()
	return hour.Late >= 1 && hour.Late > latency.MissShare()*hour.JudgedRequests
}

// Troubled reports whether the workload has a problem that a user should act on. A paused one has none.
func (w Workload) Troubled() bool {
	return !w.IsPaused() && slices.ContainsFunc(w.Deciding(), Trigger.troubled)
}

func (t Trigger) troubled() bool {
	if t.Snapshot == nil {
		return false
	}
	for reading := range t.Readings(t.ReadAt) {
		if reading.State == signal.Unknown {
			return true
		}
	}
	d, maxReplicas := &t.Snapshot.Decision, t.Snapshot.Observation.Fleet.Max
	isCapped := maxReplicas > 0 && d.Active && d.Replicas > maxReplicas
	return d.Fault != "" || len(d.Warnings) > 0 || d.TargetUnreachable || isCapped
}
