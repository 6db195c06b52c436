package estimate

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// newStartTenths is the weight of the latest start in the estimate. It is low, so that one pod that
// had to wait for a node does not become the rule.
const newStartTenths = 3

// Startup is the time from a pod's creation to its being ready.
type Startup struct {
	Time time.Duration
	// Measured is false while Time is the trigger's startupTime.
	Measured bool
}

type startupState struct {
	// measured is zero until a start has been seen.
	measured time.Duration
	// ready and complete are from the previous count. Complete means that no pod was missing.
	ready    int
	complete bool
	// shortSince is when the fleet last went from complete to having pods on the way.
	shortSince Moment
}

func (s *startupState) update(config Config, clock Clock, reading signal.Fleet, fleet Fleet) Startup {
	if reading.State == signal.Known {
		s.observe(clock, reading, fleet)
	}
	return Startup{Time: cmp.Or(s.measured, config.StartupTime), Measured: s.measured > 0}
}

func (s *startupState) observe(clock Clock, reading signal.Fleet, fleet Fleet) {
	if fleet.Ready > s.ready {
		took := meanStartup(reading.Pods)
		if took == 0 && s.shortSince.Set {
			// Without the pods' own times, the first to become ready is timed from here.
			took = clock.Covered - s.shortSince.At
		}
		if took > 0 {
			s.measured = ((10-newStartTenths)*cmp.Or(s.measured, took) + newStartTenths*took) / 10
		}
		s.shortSince = Moment{}
	}
	complete := fleet.Ready >= fleet.Current
	switch {
	case complete:
		s.shortSince = Moment{}
	case s.complete && reading.Starting > 0:
		// The pods were created at some time since the previous sample.
		s.shortSince = MomentAt(clock.Covered - clock.Step/2)
	}
	s.ready, s.complete = fleet.Ready, complete
}

func meanStartup(pods []signal.Pod) time.Duration {
	var seconds, timed float64
	for _, pod := range pods {
		if pod.Startup > 0 {
			seconds += pod.Startup.Seconds()
			timed++
		}
	}
	return Duration(seconds / max(timed, 1))
}

// headStart is the seconds that the pods which are starting have behind them, in all.
type headStart struct {
	seconds  float64
	starting int
}

func (h *headStart) update(fleet Fleet, elapsed, startup float64) {
	starting := fleet.Current - fleet.Serving()
	finished := max(h.starting-starting, 0)
	h.seconds += float64(h.starting-finished)*elapsed - float64(finished)*startup
	h.seconds = clamp(h.seconds, 0, float64(starting)*startup)
	h.starting = starting
}
