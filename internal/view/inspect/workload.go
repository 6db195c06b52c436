// Package inspect turns the registry's snapshots into the value that every view renders, and serves
// it as inferscale.v1.Inspect.
package inspect

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/workload"
)

// supersededAfter tells an edited trigger's predecessor from a second trigger of the same workload,
// which KEDA's calls do not. Siblings are polled together, by default every 30 seconds.
const supersededAfter = 45 * time.Second

// Lister is the part of the registry that a view may use: nothing in it changes a trigger.
type Lister interface {
	// List is ordered by namespace and name.
	List() []*workload.Trigger
	Named(namespace, name string) []*workload.Trigger
}

// Workload is the triggers that share a namespace and name, as they stood at one moment.
type Workload struct {
	Namespace, Name string
	// Triggers has the workloads file's entry first, then the most recently called.
	Triggers []Trigger
}

// Trigger is a workload and its latest snapshot.
type Trigger struct {
	*workload.Trigger
	// Snapshot is nil before the first sample.
	Snapshot *workload.Snapshot
	Called   time.Time
	// Superseded means that KEDA has moved on to other triggers of the workload.
	Superseded bool
}

// Workloads returns every workload, by namespace and name.
func Workloads(registry Lister) []Workload { return group(registry.List()) }

func group(list []*workload.Trigger) []Workload {
	triggers := make([]Trigger, len(list))
	workloads := make([]Workload, 0, len(list))
	first := 0
	for i, w := range list {
		triggers[i] = Trigger{Trigger: w, Snapshot: w.Latest(), Called: w.LastAsked()}
		if next := i + 1; next == len(list) || list[next].Namespace != w.Namespace || list[next].Name != w.Name {
			workloads = append(workloads, newWorkload(triggers[first:next:next]))
			first = next
		}
	}
	return workloads
}

func newWorkload(triggers []Trigger) Workload {
	slices.SortStableFunc(triggers, func(a, b Trigger) int { return b.Called.Compare(a.Called) })
	latest := triggers[0].Called
	for i := range triggers {
		t := &triggers[i]
		t.Superseded = !t.Pinned() && latest.Sub(t.Called) > supersededAfter
	}
	if i := slices.IndexFunc(triggers, func(t Trigger) bool { return t.Pinned() }); i > 0 {
		entry := triggers[i]
		copy(triggers[1:i+1], triggers[:i])
		triggers[0] = entry
	}
	return Workload{triggers[0].Namespace, triggers[0].Name, triggers}
}

// Find returns the place of a workload among the result of Workloads, or the place where it would be.
func Find(workloads []Workload, namespace, name string) (index int, found bool) {
	return slices.BinarySearchFunc(workloads, Workload{Namespace: namespace, Name: name}, func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// Deciding returns the triggers that the workload's replica count follows. An entry of the workloads
// file may feed an HPA, so no caller can outvote it by borrowing its name.
func (w Workload) Deciding() []Trigger {
	if w.Triggers[0].Pinned() {
		return w.Triggers[:1]
	}
	if i := slices.IndexFunc(w.Triggers, func(t Trigger) bool { return t.Superseded }); i >= 0 {
		return w.Triggers[:i]
	}
	return w.Triggers
}

// Desired joins the triggers' answers as the HPA does: the highest wins, and one that is missing
// lets only growth through.
func (w Workload) Desired() (replicas int, known bool) {
	current, missing := 0, false
	for _, t := range w.Deciding() {
		if t.Snapshot == nil {
			missing = true
			continue
		}
		d := &t.Snapshot.Decision
		current = max(current, d.Current)
		if d.Fault != "" {
			missing = true
		} else {
			replicas = max(replicas, desired(d))
		}
	}
	return replicas, !missing || replicas > current
}

// Troubled reports whether the workload has a problem that a user should act on.
func (w Workload) Troubled() bool {
	return slices.ContainsFunc(w.Deciding(), func(t Trigger) bool {
		if t.Snapshot == nil {
			return false
		}
		for reading := range t.Readings(t.Snapshot.At) {
			if reading.State == signal.Unknown {
				return true
			}
		}
		d, limit := &t.Snapshot.Decision, t.Snapshot.Observation.Fleet.Max
		return d.Fault != "" || len(d.Warnings) > 0 || d.TargetUnreachable || limit > 0 && d.Active && d.Replicas > limit
	})
}

// desired folds activation into the count, since a plain HPA reads only the count: an inactive
// workload adds no replicas, so one that is asleep stays at zero.
func desired(d *policy.Decision) int {
	if d.Active {
		return d.Replicas
	}
	return min(d.Replicas, d.Current)
}
