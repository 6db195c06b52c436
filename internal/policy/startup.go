package policy

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// startupState measures the time from a pod's creation to its being ready.
type startupState struct {
	// measured is zero until a start has been seen.
	measured time.Duration
	ready    int
	// shortSince is when the fleet last went from complete to having pods on the way.
	shortSince optionalMoment
	complete   bool
}

func (r *round) startupTime() time.Duration { return cmp.Or(r.startup.measured, r.StartupTime) }

func (r *round) measureStartup() {
	if r.Fleet.State != signal.Known {
		return
	}
	s := &r.startup
	if r.ready > s.ready {
		seen := meanStartup(r.Fleet.Pods)
		if seen == 0 && s.shortSince.set {
			// Without the pods' own times, the first to become ready is timed from here.
			seen = r.clock - s.shortSince.at
		}
		if seen > 0 {
			// One pod that had to wait for a node must not become the rule.
			s.measured = (7*cmp.Or(s.measured, seen) + 3*seen) / 10
		}
		s.shortSince = optionalMoment{}
	}
	complete := r.ready >= r.current
	switch {
	case complete:
		s.shortSince = optionalMoment{}
	case s.complete && r.Fleet.Starting > 0:
		s.shortSince = moment(r.clock - r.elapsed/2)
	}
	s.ready, s.complete = r.ready, complete
}

func meanStartup(pods []signal.Pod) time.Duration {
	var sum, timed float64
	for _, pod := range pods {
		if pod.Startup > 0 {
			sum, timed = sum+pod.Startup.Seconds(), timed+1
		}
	}
	return duration(sum / max(timed, 1))
}
