// Package steps is fixed sizing. It divides the work by queueTarget, and lets latency and GPU memory move that
// count a step at a time. Memory's steps serve learned sizing too.
package steps

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// State is what the latency and memory votes remember. Neither signal gives a count of its own: each moves the
// fleet by a step, and then checks that the step helped. The zero value is a new trigger, and a copy is independent.
//
// None of it outlives an edit, since each step was judged by the old keys.
type State struct {
	latency, memory correction
	// queueCount is the queue's last vote on a reading that was not Unknown.
	queueCount int
	// undone is the latest step that did not help. While the fleet is still above the size that it
	// started from, the other signal's vote to hold must not keep those replicas.
	undone step
}

// Propose adds the steps to a plan that has the queue's vote.
func (s *State) Propose(in plan.Input, p *plan.Plan) {
	if in.Queue.State != signal.Unknown {
		s.queueCount = p.Votes[0].Replicas
	}
	if in.Config.Latency.On && in.Config.Sizing == trigger.FixedSizing {
		s.vote(&s.latency, latencyGauge(in), in, p)
	}
	if in.Config.Memory.On {
		s.vote(&s.memory, memoryGauge(in), in, p)
	}
}

// MemoryIsMuted reports whether more replicas were seen not to free any memory.
func (s *State) MemoryIsMuted() bool { return s.memory.isMuted() }

// FixedVote divides the work by queueTarget.
func FixedVote(in plan.Input) plan.Vote {
	q := in.Queue
	switch {
	case !q.HasValue():
		return plan.Abstain(plan.Queue, q.Cause)
	case q.Demand() == 0 && q.Moved():
		return plan.Vote{Signal: plan.Queue, Replicas: 1, Reason: plan.CameAndWent}
	}
	return plan.Vote{
		Signal: plan.Queue, Replicas: estimate.ReplicasFor(q.Demand(), in.Config.QueueTarget),
		Reason: fmt.Sprintf("%s at %s per replica", words.Queue(q), words.Count(in.Config.QueueTarget)),
	}
}
