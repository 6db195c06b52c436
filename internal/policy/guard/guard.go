// Package guard turns a plan into an answer that is safe to act on. It keeps replicas for unknown signals,
// running work, busy pods, the cooldown and a takeover, decides whether the workload is active, and withholds
// an answer that would be a guess. It knows nothing of how a count was worked out.
package guard

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Answer is what KEDA is told, and what made it differ from the plan.
type Answer struct {
	Replicas int
	Active   bool
	// Fault, if set, says why there is no answer to give. Replicas then shows what is being held.
	Fault string
	// Denied means that the fault is a missing right rather than an outage.
	Denied bool
	// Holds lists what keeps Replicas above the winning vote.
	Holds []Hold
	// NeedsMarks means that a scale-in is wanted, and that a job depends on its taking idle pods first.
	NeedsMarks bool
	// Activation says why the workload is active or not.
	Activation string
	Warnings   []string
}

// State is what the guard remembers. The zero value is a new trigger, and a copy is independent.
type State struct {
	Learned
	// answer is the previous count, before busy pods raised it.
	answer      int
	recentVotes estimate.Peaks
	// recentlyOccupied is kept only with spareReplicas.
	recentlyOccupied estimate.Peaks
	takeover         takeover
	activation       activation
	busyPods         busyPods
}

// Learned is the part of State that outlives an edit of the trigger: the work that may be running out of sight.
type Learned struct {
	lostWork lostWork
	handOver handOver
}

// input is what every rule reads.
type input struct {
	*estimate.Estimate
	config *trigger.Scaling
	plan   *plan.Plan
}

// Begin takes over replicas that no vote accounts for, and returns how the workload then stands.
func (s *State) Begin(config *trigger.Scaling, e *estimate.Estimate) plan.Standing {
	s.takeover.begin(e)
	s.lostWork.begin(config, e, s.answer)
	inherited := max(s.takeover.replicas, s.lostWork.replicas())
	if inherited > 0 {
		s.activation.awake = true
	}
	return plan.Standing{Awake: s.activation.awake, Answer: s.answer, Inherited: inherited}
}

// Decide answers a plan. Begin must have seen the same estimate.
func (s *State) Decide(config *trigger.Scaling, e *estimate.Estimate, p *plan.Plan) Answer {
	in := input{e, config, p}
	if e.Fleet.IsJob {
		return s.decideJobs(in)
	}
	a := Answer{Replicas: p.Replicas, Warnings: unknownSignalWarnings(in)}
	s.handOver.update(e)
	a.Activation = s.activation.wake(in, e.Queue.Moved() || s.handOver.mayBeRunning > 0)
	if !s.activation.awake && e.Fleet.Current == 0 {
		// With no replica, what leaves the queue was removed from it.
		s.handOver = handOver{}
	}
	s.remember(in)
	s.applyHolds(in, &a)
	s.activation.sleepIfDrained(e, &a)
	s.answer = a.Replicas
	a.Active = s.activation.awake
	a.Fault = fault(in, a.Active)

	if config.SparesBusyPods() && e.Fleet.State == signal.Known {
		s.busyPods.spare(in, &a, s.handOver.mayBeRunning > 0)
	}
	return a
}

// decideJobs holds nothing, since a hold would start Jobs with nothing to do. For the same reason a
// ScaledJob is active only while there is work, and not for work that has come and gone.
func (s *State) decideJobs(in input) Answer {
	s.activation.awake = false
	a := Answer{Replicas: in.plan.Replicas, Activation: s.activation.wake(in, false)}
	a.Active = s.activation.awake
	// The value depends on the scaling strategy, and on the Jobs that run if the source cannot see them.
	needsFleet := !in.Fleet.Counted || !in.Queue.SeesRunning
	switch {
	case in.Queue.State == signal.Unknown && (!a.Active || in.Queue.Waiting == 0):
		a.Fault = in.Queue.Cause
	case in.Fleet.State == signal.Unknown && needsFleet:
		a.Fault = in.Fleet.Cause
	}
	s.answer = a.Replicas
	return a
}

// fault withholds an answer that could only be a guess. Growth is never withheld.
func fault(in input, active bool) string {
	isGrowth := active && in.plan.Replicas > in.Fleet.SurelyRunning
	switch {
	case in.Fleet.State == signal.Unknown && !in.Fleet.Counted:
		// With the fleet's size never seen, any number might shrink it.
		return in.Fleet.Cause
	case in.Queue.State == signal.Unknown && !isGrowth:
		return in.Queue.Cause
	}
	return ""
}

func (a *Answer) add(hold Hold) {
	a.Holds = append(a.Holds, hold)
	a.Replicas = max(a.Replicas, hold.Replicas)
}
