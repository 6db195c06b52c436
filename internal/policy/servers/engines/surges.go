package engines

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal/latency"
)

// surges remembers how far load has risen above its forecast, sooner than a pod can start.
type surges struct {
	// forecasts has one for each round, back to the last that a pod ready by now could have followed.
	forecasts []forecast
	// rises counts about a day's requests by the rise that they arrived in, in busy replicas.
	rises latency.Histogram
	// reserve is the rise that too many requests arrived in.
	reserve float64
	// recoveredAt is when the queues that the latest overload left will have drained.
	recoveredAt time.Duration
}

type forecast struct {
	at   time.Duration
	load float64
}

// riseOver notes what is expected now, and returns how far the load has surged over the forecast of one start ago.
// It goes by the load alone, so a surge that the reserve absorbed still counts.
func (s *surges) riseOver(sample *Sample, load, expected, noise float64) float64 {
	s.forecasts = append(slices.Clip(s.forecasts), forecast{sample.Clock, expected})
	for len(s.forecasts) > 1 && sample.Clock-s.forecasts[1].at >= sample.Startup || len(s.forecasts) > mostForecasts {
		s.forecasts = s.forecasts[1:]
	}
	if planned := s.forecasts[0].load; load > planned*(surgeFactor+surgeDeviations*noise) {
		return load - planned
	}
	return 0
}

func (s *surges) record(rise, requests float64, passed elapsedWindows) {
	s.rises.Fade(passed.keeps(dayWindows))
	s.rises.Add(rise, requests)
}

// restart follows a silence. The load that ends one is a wake, which no reserve is kept for.
func (s *surges) restart() { s.forecasts = nil }

func (s *surges) keepRoomFor(share float64) {
	s.reserve = s.rises.ExceededBy(share)
	if s.reserve < leastReserve {
		s.reserve = 0
	}
}

// room is the rise in load to keep room for. At first nothing is known of how this load can jump.
func (s *surges) room(load, servedWindows float64) float64 {
	feared := min(firstSurge*math.Sqrt(load), firstSurgeShare*load) * clamp(2-2*servedWindows/cautionWindows, 0, 1)
	return max(s.reserve, feared)
}

// noteOverload looks for misses that come from load that outran the fleet, and so say nothing of its capacity.
func (s *State) noteOverload(sample *Sample, missShare float64) {
	isSwamped := missShare > max(swampedShare, 2*sample.Config.Latency.MissShare())
	isOverloaded := s.load.fast.at(s.found.Prices) > outrunFactor*s.found.Capacity.Busy*float64(sample.Serving)
	if isSwamped && isOverloaded {
		draining := recoveryWindows*sample.Config.Latency.Window.Seconds() + s.load.requestDuration()
		s.surges.recoveredAt = sample.Clock + duration(draining)
	}
}
