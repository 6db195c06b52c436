package estimate

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// newStartTenths is the weight of the latest start in the estimate. It is low, so that one pod that
// had to pull its image does not become the rule.
const newStartTenths = 3

// Startup is how long a new pod takes to be ready, when there is room for it.
type Startup struct {
	// Time has as much of PlacementWait as nodeProvisioningTime allows for.
	Time time.Duration
	// PlacementWait is how long recent pods waited for a node or a quota.
	PlacementWait time.Duration
	// Measured is false while Time is the trigger's startupTime.
	Measured bool
}

type startupState struct {
	// measured is zero until a start has been seen. It leaves out placementWait.
	measured, placementWait time.Duration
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
	provisioning := min(s.placementWait, config.NodeProvisioningTime)
	if s.measured == 0 {
		// Nothing shows yet whether a start needs a new node.
		provisioning = config.NodeProvisioningTime
	}
	return Startup{
		Time:          cmp.Or(s.measured, config.StartupTime) + provisioning,
		PlacementWait: s.placementWait, Measured: s.measured > 0,
	}
}

func (s *startupState) observe(clock Clock, reading signal.Fleet, fleet Fleet) {
	if fleet.Ready > s.ready {
		waited, took := meanStartup(reading.Pods)
		if reading.Pods == nil && s.shortSince.Set {
			// Without a list of pods, the first to become ready is timed from here.
			took = clock.Covered - s.shortSince.At
		}
		if took > 0 {
			s.learn(waited, took)
		}
		s.shortSince = Moment{}
	}
	complete := fleet.Ready >= fleet.Current
	switch {
	case complete, reading.Unplaced > 0:
		s.shortSince = Moment{}
	case s.complete && reading.Starting > 0:
		// The pods were created at some time since the previous sample.
		s.shortSince = MomentAt(clock.Covered - clock.Step/2)
	}
	s.ready, s.complete = fleet.Ready, complete
}

func (s *startupState) learn(waited, took time.Duration) {
	if s.measured == 0 {
		s.placementWait, s.measured = waited, took
	}
	blend := func(estimate, latest time.Duration) time.Duration {
		return ((10-newStartTenths)*estimate + newStartTenths*latest) / 10
	}
	s.placementWait, s.measured = blend(s.placementWait, waited), blend(s.measured, took)
}

func meanStartup(pods []signal.Pod) (waited, took time.Duration) {
	var waitSeconds, seconds, timed float64
	for _, pod := range pods {
		if pod.Startup > 0 {
			waitSeconds += pod.PlacementWait.Seconds()
			seconds += pod.Startup.Seconds()
			timed++
		}
	}
	return Duration(waitSeconds / max(timed, 1)), Duration(seconds / max(timed, 1))
}
