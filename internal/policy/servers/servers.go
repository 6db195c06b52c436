// Package servers is learned sizing for model servers. It divides the load by what one replica can serve within
// the targets, both of which engines estimates. docs/design/llm-sizing.md has the rule.
package servers

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/servers/engines"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// State is what the planner remembers. The zero value is a new trigger, and a copy is independent.
type State struct {
	Learned
	// readAt is when the engines were last read, or zero after a failure.
	readAt time.Time
}

// Learned is the part of State that outlives an edit of the trigger.
type Learned struct {
	// engines is large, so triggers without one do not carry it. It is replaced and never changed.
	engines *engines.State
	// latency and targets are the keys that its verdicts were reached under.
	latency trigger.Latency
	targets trigger.EngineTargets
}

// Findings is what has been found out about the servers, as of one sample.
type Findings struct {
	// Status is that of the engines' reading.
	signal.Status
	engines.Estimate
}

// input is what the vote reads.
type input struct {
	plan.Input
	Servers *Findings
}

// Update takes in one sample.
func (s *State) Update(config estimate.Config, e *estimate.Estimate) *Findings {
	sample := engines.Sample{
		Engines: e.Engines, Config: config.Scaling, Clock: e.Clock.Covered,
		Demand: e.Queue.Demand(), Serving: e.Fleet.Serving(), Startup: e.Startup.Time,
	}
	if gap := e.Clock.Now.Sub(s.readAt); gap > 0 && gap <= config.LongestGap() {
		sample.SinceLast = gap
	}
	s.readAt = time.Time{}
	if e.Engines.State != signal.Unknown || e.Engines.Partial {
		s.readAt = e.Clock.Now
	}
	s.engines = new(*cmp.Or(s.engines, &engines.State{}))
	if s.latency != config.Latency || s.targets != config.Engine {
		s.latency, s.targets = config.Latency, config.Engine
		s.engines.ForgetVerdicts()
	}
	return &Findings{e.Engines.Status, s.engines.Update(&sample)}
}
