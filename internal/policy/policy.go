// Package policy decides how many replicas a workload wants, for the server, the simulator and the
// views alike. It has no I/O, clock or logger, and goes by a source's traits, never its name.
//
// A decision takes three stages, each a package with its own state: estimate says what is believed,
// plan says what each signal asks for, and guard says what is safe to answer.
package policy

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Config is a trigger's scaling keys, and how often it is sampled.
type Config = estimate.Config

// State is what the policy remembers between samples. The zero value is a new trigger. A copy is
// independent, so an old one can be kept and replayed.
type State struct {
	estimate estimate.State
	plan     plan.State
	guard    guard.State
}

// Decide returns the answer for one observation, and advances the state. It first makes impossible readings
// Unknown, in place, so that the caller is left with the readings that the decision went by.
func Decide(config Config, state *State, observation *signal.Observation, now time.Time) Decision {
	estimate.Sanitize(config, observation)
	believed := state.estimate.Update(config, observation, now)
	standing := state.guard.Begin(&believed)
	planned := state.plan.Propose(config.Scaling, &believed, standing)
	answer := state.guard.Decide(config.Scaling, &believed, &planned)

	scaledTo := 0
	if answer.Active {
		scaledTo = answer.Replicas
	}
	state.estimate.Assume(config, &believed, scaledTo)

	return Decision{
		Current:       believed.Fleet.Current,
		StartupTime:   believed.Startup.Time,
		PlacementWait: believed.Startup.PlacementWait,

		Votes:             planned.Votes,
		Winner:            planned.Winner,
		Learned:           planned.Learned,
		TargetUnreachable: planned.TargetUnreachable,

		Replicas:      answer.Replicas,
		Active:        answer.Active,
		Fault:         answer.Fault,
		Denied:        answer.Denied,
		Holds:         answer.Holds,
		KeepsBusyPods: answer.KeepsBusyPods,
		Activation:    answer.Activation,

		Warnings: slices.Concat(believed.Warnings, planned.Warnings, answer.Warnings),
	}
}

// Edit adapts the state to a new trigger that reads the same work as the old one did. A new password
// changes nothing. With other scaling keys, what was learned of the workload stays, what was found
// against an old objective goes, and the fleet is taken over as after a restart.
func (s *State) Edit(before, after *trigger.Scaling) {
	if *before != *after {
		s.estimate.Edit(before, after)
		s.plan.Edit(before, after)
		s.guard.Edit()
	}
}
