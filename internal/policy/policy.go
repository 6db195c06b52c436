// Package policy decides how many replicas a workload wants, for the server, the simulator and the
// views alike. It has no I/O, clock or logger, and goes by a source's traits, never its name.
//
// A decision takes three stages. estimate says what is believed, a planner fills a plan with votes, and guard
// says what is safe to answer. The planners are steps, queue and servers, and the trigger's Sizing picks one.
package policy

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/queue"
	"github.com/inferscale/inferscale/internal/policy/servers"
	"github.com/inferscale/inferscale/internal/policy/steps"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Config is a trigger's scaling keys, and how often it is sampled.
type Config struct {
	*trigger.Scaling
	Interval time.Duration
	// Tuning is nil but while the constants are being fitted.
	Tuning *queue.Tuning
}

func (c Config) shared() estimate.Config {
	return estimate.Config{Scaling: c.Scaling, Interval: c.Interval}
}

// State is what the policy remembers between samples. The zero value is a new trigger. A copy is
// independent, so an old one can be kept and replayed.
type State struct {
	estimate estimate.State
	steps    steps.State
	queue    queue.Learned
	servers  servers.State
	guard    guard.State
}

// Decide returns the answer for one observation, and advances the state. It first makes impossible readings
// Unknown, in place, so that the caller is left with the readings that the decision went by.
func Decide(config Config, state *State, observation *signal.Observation, now time.Time) Decision {
	estimate.Sanitize(config.shared(), observation)
	believed := state.estimate.Update(config.shared(), observation, now)
	if believed.HasNewTemplate {
		state.doubt()
	}
	standing := state.guard.Begin(config.Scaling, &believed)
	in := plan.Input{Estimate: &believed, Config: config.Scaling, Standing: standing}
	planned := plan.New(config.Scaling)
	learned := state.vote(config, in, &planned)
	planned.Settle(in)
	answer := state.guard.Decide(config.Scaling, &believed, &planned)

	scaledTo := 0
	if answer.Active {
		scaledTo = answer.Replicas
	}
	state.estimate.Assume(config.shared(), &believed, scaledTo)

	return Decision{
		Current:       believed.Fleet.Current,
		StartupTime:   believed.Startup.Time,
		PlacementWait: believed.Startup.PlacementWait,

		Votes:             planned.Votes,
		Winner:            planned.Winner,
		Learned:           learned,
		Outlook:           planned.Outlook,
		TargetUnreachable: planned.TargetUnreachable,

		Replicas:   answer.Replicas,
		Active:     answer.Active,
		Fault:      answer.Fault,
		Denied:     answer.Denied,
		Holds:      answer.Holds,
		NeedsMarks: answer.NeedsMarks,
		Activation: answer.Activation,

		Warnings: slices.Concat(believed.Warnings, planned.Warnings, answer.Warnings),
	}
}

// vote has the trigger's planner fill the plan, and returns what that planner has learned.
func (s *State) vote(config Config, in plan.Input, p *plan.Plan) (learned *Learned) {
	if in.Fleet.IsJob {
		p.Add(plan.JobsVote(in))
		return nil
	}
	switch config.Sizing {
	case trigger.FixedSizing:
		p.Add(steps.FixedVote(in))
		p.Occupied = p.Votes[0].Replicas
	case trigger.QueueSizing:
		learned = s.voteAsQueue(config, in, s.steps.MemoryIsMuted(), p)
	case trigger.ServerSizing:
		learned = s.voteAsServersOrQueue(config, in, p)
	case trigger.TokenSizing:
		found := s.servers.Update(config.shared(), in.Estimate)
		found.Propose(in, p)
		learned = &Learned{Servers: found, startup: in.Startup}
	}
	s.steps.Propose(in, p)
	return learned
}

func (s *State) voteAsQueue(config Config, in plan.Input, memoryIsMuted bool, p *plan.Plan) *Learned {
	found := s.queue.Propose(queue.Config{Config: config.shared(), Tuning: config.Tuning}, in, memoryIsMuted, p)
	return &Learned{queue: found, startup: in.Startup}
}

// voteAsServersOrQueue sizes model servers as a queue while their engines are not known or cannot be read.
// At other times that planner keeps learning, and decides only when the last replica may sleep.
func (s *State) voteAsServersOrQueue(config Config, in plan.Input, p *plan.Plan) *Learned {
	found := s.servers.Update(config.shared(), in.Estimate)
	if !found.Learned || !found.HasValue() {
		return s.voteAsQueue(config, in, s.steps.MemoryIsMuted(), p)
	}
	found.Propose(in, p)
	var asQueue plan.Plan
	s.voteAsQueue(config, in, true, &asQueue)
	p.Warm, p.UnseenUntil = asQueue.Warm, asQueue.UnseenUntil
	return &Learned{Servers: found, startup: in.Startup}
}

// Edit adapts the state to a new trigger that reads the same work as the old one did. A new password
// changes nothing. With other scaling keys only what was learned stays, and the fleet is taken over as after
// a restart. Each planner then drops for itself what it had found against an old objective.
func (s *State) Edit(before, after *trigger.Scaling) {
	if *before == *after {
		return
	}
	*s = State{
		estimate: estimate.State{Learned: s.estimate.Learned},
		queue:    s.queue,
		servers:  servers.State{Learned: s.servers.Learned},
		guard:    guard.State{Learned: s.guard.Learned},
	}
}
