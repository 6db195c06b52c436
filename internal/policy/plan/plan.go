// Package plan is what the planners have in common: the Input that they read, the Plan of votes that they
// fill, and the rules that hold for all of them. It knows nothing of faults and holds.
package plan

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/forecast"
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
	// Winner has the highest vote, which is Replicas. It is "" if all Abstain.
	Winner   Signal
	Replicas int

	// Cooldown is how long a vote should be remembered.
	Cooldown time.Duration
	// StartsLapseAfter, if set, is how long a vote keeps pods that have yet to serve.
	StartsLapseAfter time.Duration
	// SettleTime is how long the planner needs to watch a fleet before its votes can be trusted to shrink it.
	SettleTime time.Duration
	// Headroom is the spare capacity that recent peaks called for, and Warm the last pod of an idle workload.
	Headroom, Warm Reserve
	// Occupied is the replicas that the work fills, whatever the size of the fleet. spareReplicas are added to it.
	Occupied int
	// Outlook is the load that is expected, where a pod that waited for it would come too late.
	Outlook forecast.Outlook
	// UnseenUntil, on the evidence clock, is how long work that the source cannot see may still run.
	UnseenUntil estimate.Moment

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

// Reserve is replicas to keep for work that new pods would come too late for. The zero value keeps none.
type Reserve struct {
	Replicas int
	Reason   string
	// Until is zero if they stay for good.
	Until time.Time
}

// Input is what every planner reads.
type Input struct {
	*estimate.Estimate
	Config   *trigger.Scaling
	Standing Standing
}

// New returns a plan without votes.
func New(config *trigger.Scaling) Plan {
	return Plan{Votes: make([]Vote, 0, 3), Cooldown: config.Cooldown, SettleTime: config.Cooldown}
}

// Add casts a vote.
func (p *Plan) Add(vote Vote) { p.Votes = append(p.Votes, vote) }

// Settle picks the winner, once all votes are cast.
func (p *Plan) Settle(in Input) {
	p.allowForStrandedWork(in)
	p.limitToWhatMayRun(in)
	if in.Fleet.Max > 0 {
		p.Outlook.LimitTo(in.Fleet.Max)
	}
	for _, vote := range p.Votes {
		if !vote.Abstains && (p.Winner == "" || vote.Replicas > p.Replicas) {
			p.Winner, p.Replicas = vote.Signal, vote.Replicas
		}
	}
}

// Abstain is the vote of a signal that asks for nothing.
func Abstain(name Signal, reason string) Vote {
	return Vote{Signal: name, Abstains: true, Reason: reason}
}
