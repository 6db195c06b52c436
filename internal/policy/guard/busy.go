package guard

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// passingProblem is how long it may take to trace a new job to its pod, and to mark that pod.
const passingProblem = 15 * time.Second

// busyPods keeps scale-in away from jobs. With protectBusyPods: auto, that depends on whether a job could
// outlast the grace period, and on whether scale-in can be made to take an idle pod:
//
//	               it can                   it cannot
//	could outlast  the busy pods are kept   all pods are kept while a job runs
//	too few seen   the busy pods are kept   the same for 15 s, and then as many as are busy
//	fits           no hold                  no hold
//
// With true, the first row always applies.
type busyPods struct {
	// problemSince is set while scale-in cannot be made to take an idle pod.
	problemSince estimate.Moment
}

// spare raises the answer. isHandingOver means that a job has left the queue, and shows on no pod yet.
func (b *busyPods) spare(in input, a *Answer, isHandingOver bool) {
	busy, current := in.Busy, in.Fleet.Current
	isAlways := in.config.ProtectBusyPods == trigger.ProtectAlways
	if busy.Denied {
		a.Warnings = append(a.Warnings, busy.Problem)
	}
	// An error is the only thing that KEDA shows to users. Growth still goes through.
	if isAlways && busy.Denied && a.Fault == "" && a.Replicas <= current {
		a.Fault, a.Denied = busy.Problem, true
	}

	// Where running work does not show, work that waits means that the pods are full.
	q := in.Queue
	mayRunJob := q.Running > 0 || isHandingOver || !q.SeesRunning && q.Waiting > 0 && in.Fleet.Ready > 0
	if busy.Problem == "" && isHandingOver && in.config.Traits.PodsHoldJobs {
		busy.Problem = "a job may just have started on a pod that looks idle"
	}
	hasProblem := busy.Problem != "" && mayRunJob
	switch {
	case !hasProblem:
		b.problemSince = estimate.Moment{}
	case !b.problemSince.Set:
		b.problemSince = estimate.MomentAt(in.Clock.Covered)
	}
	mayPass := in.config.Traits.PodsHoldJobs && !busy.Denied && in.Clock.Covered-b.problemSince.At < passingProblem

	longest := in.LongestJob
	isDoubtful := longest.Grace > 0 && !longest.IsSettled
	keepsBusyPods := isAlways || isDoubtful || longest.CouldOutlastGrace()
	a.NeedsMarks = keepsBusyPods && busy.Count > 0 && max(a.Replicas, busy.Count) < current
	hold := Hold{Kind: BusyPods}
	switch {
	case hasProblem && (isAlways || isDoubtful && mayPass):
		hold.Replicas, hold.Reason = current, "busy pods cannot be spared: "+busy.Problem
	case hasProblem && longest.CouldOutlastGrace():
		hold.Replicas = current
		hold.Reason = fmt.Sprintf("a job could run for %s, and scale-in might give it only %s: "+
			"a longer terminationGracePeriodSeconds would allow it. Idle pods cannot go first, since %s",
			words.Duration(longest.Bound), words.Duration(longest.Grace), busy.Problem)
	case a.NeedsMarks && busy.AreMarksOld:
		hold.Replicas, hold.Reason = current, "busy pods are marked before any pod goes"
	case keepsBusyPods:
		hold.Replicas, hold.Reason = min(busy.Count, current), busyReason(busy.Removal)
	}
	if hold.Replicas > a.Replicas {
		a.add(hold)
	}
}

func busyReason(removal signal.Removal) string {
	if removal == signal.RemovesHighest {
		return "scale-in removes the highest ordinal, and the highest of that many holds a job"
	}
	return "that many pods hold a job"
}
