package estimate

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate/engines"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Servers is what is believed about model servers that are sized by their engines.
type Servers struct {
	// Status is that of the engines' reading.
	signal.Status
	engines.Estimate
}

type serversState struct {
	// engines is large, so triggers without one do not carry it. It is replaced and never changed.
	engines *engines.State
	readAt  time.Time
}

func (s *serversState) update(config Config, e *Estimate, reading signal.Engines) *Servers {
	sample := engines.Sample{
		Engines: reading, Config: config.Scaling, Clock: e.Clock.Covered,
		Demand: e.Queue.Demand(), Serving: e.Fleet.Serving(), Startup: e.Startup.Time,
	}
	if gap := e.Clock.Now.Sub(s.readAt); gap > 0 && gap <= max(longestGapIntervals*config.Interval, longestGap) {
		sample.SinceLast = gap
	}
	s.readAt = time.Time{}
	if reading.State != signal.Unknown || reading.Partial {
		s.readAt = e.Clock.Now
	}
	s.engines = new(*cmp.Or(s.engines, &engines.State{}))
	return &Servers{reading.Status, s.engines.Update(&sample)}
}

func (s *serversState) forgetVerdicts() {
	if s.engines != nil {
		s.engines = new(*s.engines)
		s.engines.ForgetVerdicts()
	}
}

// sanitizeEngines makes a reading with an impossible value Unknown. Token targets cannot be sized for without
// the engines, so the queue is then no more than a lower bound.
func sanitizeEngines(config Config, o *signal.Observation) {
	if !config.ReadsEngines() {
		return
	}
	if !o.Engines.IsPossible() {
		o.Engines = signal.Engines{Status: signal.Failed("an engine's reading is negative or not a number")}
	}
	if config.Sizing == trigger.TokenSizing && o.Engines.State == signal.Unknown && o.Queue.State != signal.Unknown {
		o.Queue.Partial = o.Queue.HasValue()
		o.Queue.State, o.Queue.Cause = signal.Unknown, cmp.Or(o.Engines.Cause, "no reading of the engines")
	}
}
