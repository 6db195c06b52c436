// Package plan is the policy's second stage. It turns estimates and objectives into votes for a replica
// count, each with its reason. It knows nothing of faults and holds.
//
// The queue's vote comes from one planner: fixed.go with a queueTarget, learned.go without one, servers.go
// for a model server's targets, and jobs.go for a ScaledJob. Latency and GPU memory can only adjust that count: see correction.go, and
// batching.go for latency under learned sizing.
package plan

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Signal names a voter.
type Signal string

// The three signals.
const (
	Queue   Signal = "queue"
	Latency Signal = "latency"
	Memory  Signal = "gpuMemory"
)

// Vote is the replica count that one signal asks for.
type Vote struct {
	Signal   Signal
	Replicas int
	Abstains bool
	Reason   string
}

// Plan is what the signals ask for at one sample.
type Plan struct {
	// Votes has one entry per signal that is turned on, the queue first.
	Votes []Vote
	// Winner has the highest vote, which is Replicas. It is "" if all abstain.
	Winner   Signal
	Replicas int

	// Cooldown is how long a vote should be remembered.
	Cooldown time.Duration
	// SettleTime is how long the planner needs to watch a fleet before its votes can be trusted to shrink it.
	SettleTime time.Duration
	// Headroom is the spare capacity that recent peaks called for, and Warm the last pod of an idle workload.
	Headroom, Warm Reserve

	// Learned is nil with fixed sizing.
	Learned  *Learned
	Warnings []string
	// TargetUnreachable is set while more replicas cannot meet the latency target.
	TargetUnreachable bool
}

// Standing is how the workload stands after the previous decision.
type Standing struct {
	Awake bool
	// Answer is the previous replica count.
	Answer int
	// Inherited is the replicas that were found running and that no vote of ours accounts for yet.
	Inherited int
}

// State is what the stage remembers. The zero value is a new trigger, and a copy is independent.
type State struct {
	learned     learnedPlanner
	corrections corrections
}

// input is what every planner reads.
type input struct {
	*estimate.Estimate
	config   *trigger.Scaling
	standing Standing
}

// Propose casts the votes for one estimate.
func (s *State) Propose(config *trigger.Scaling, e *estimate.Estimate, standing Standing) Plan {
	in := input{e, config, standing}
	p := Plan{Votes: make([]Vote, 0, 3), Cooldown: config.Cooldown, SettleTime: config.Cooldown}
	s.vote(in, &p)
	p.allowForStrandedWork(in)
	p.limitToWhatMayRun(in)
	for _, vote := range p.Votes {
		if !vote.Abstains && (p.Winner == "" || vote.Replicas > p.Replicas) {
			p.Winner, p.Replicas = vote.Signal, vote.Replicas
		}
	}
	return p
}

func (s *State) vote(in input, p *Plan) {
	switch {
	case in.Fleet.IsJob:
		p.add(jobsVote(in))
		return
	case in.config.Sizing == trigger.TokenSizing:
		proposeForServers(in, p)
	case in.Servers != nil && in.Servers.Learned && in.Servers.HasValue():
		proposeForServers(in, p)
		s.learned.standBy(in, p)
	case in.config.Learned():
		s.learned.propose(in, s.corrections.memory.isMuted(), p)
	default:
		p.add(fixedVote(in))
	}

	if in.Queue.State != signal.Unknown {
		s.corrections.queueCount = p.Votes[0].Replicas
	}
	if in.config.Latency.On && !in.config.Learned() {
		s.corrections.vote(&s.corrections.latency, latencyGauge(in), in, p)
	}
	if in.config.Memory.On {
		s.corrections.vote(&s.corrections.memory, memoryGauge(in), in, p)
	}
}

// Edit adapts the state to a trigger whose scaling keys have changed. Peaks in load stay. Steps were
// judged by the old keys, and go.
func (s *State) Edit(before, after *trigger.Scaling) {
	s.corrections = corrections{}
	if before.Latency != after.Latency {
		s.learned.batching = batching{}
	}
	if before.Memory != after.Memory {
		s.learned.cachePeaks = nil
	}
}

func (p *Plan) add(vote Vote) { p.Votes = append(p.Votes, vote) }

func abstain(name Signal, reason string) Vote {
	return Vote{Signal: name, Abstains: true, Reason: reason}
}
