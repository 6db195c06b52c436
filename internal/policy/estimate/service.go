package estimate

import "cmp"

// ShortestService is the seconds that stand for requests too short for any sample to catch running.
const ShortestService = 1e-3

// guessDivisor makes the first guess at a service time a tenth of the target.
const guessDivisor = 10

// A mean covers about the last serviceMemory requests, and serviceMemoryPerSlot more for each that is running,
// so that a large fleet remembers several rounds of work.
const serviceMemory, serviceMemoryPerSlot = 200, 4

// ServiceKept is the share of a mean's sums that outlasts some completions.
func ServiceKept(completed, running float64) float64 {
	memory := serviceMemory + serviceMemoryPerSlot*running
	return memory / (memory + completed)
}

// Basis says how sure an estimate is.
type Basis uint8

const (
	// Guessed stands until anything is known.
	Guessed Basis = iota
	// Given comes from a trigger key.
	Given
	// Measured was seen.
	Measured
)

// ServiceTime measures how long a request runs. By Little's law that is the seconds of running work
// over the requests served. Both sums fade as requests finish.
type ServiceTime struct {
	busySeconds, served float64
	// Timed counts the requests that have been measured.
	Timed float64
}

// Add takes in what happened between two readings.
func (s *ServiceTime) Add(busySeconds, started, completed, running float64) {
	kept := ServiceKept(completed, running)
	s.busySeconds = kept*s.busySeconds + busySeconds
	// A request counts half when it starts and half when it ends, so that a ramp does not bias the mean.
	s.served = kept*s.served + (started+completed)/2
	s.Timed += completed
}

const (
	// GuessWeight is how many requests a first guess weighs as much as.
	GuessWeight = 10
	// GuessTimed is how many it counts as having timed, which is too few for any verdict.
	GuessTimed = 2
)

// Doubt makes the mean a first guess.
func (s *ServiceTime) Doubt() {
	kept := GuessWeight / max(s.served, GuessWeight)
	s.busySeconds, s.served, s.Timed = kept*s.busySeconds, kept*s.served, min(s.Timed, GuessTimed)
}

// Estimate starts from the serviceTime key or a guess, whose weight fades as requests finish.
func (s *ServiceTime) Estimate(config Config) (seconds float64, basis Basis) {
	guess := cmp.Or(config.ServiceTime.Seconds(), config.Latency.Target.Seconds()/guessDivisor)
	weight := 1 / (s.Timed + 1)
	seconds = (s.busySeconds + weight*guess) / (s.served + weight)
	// Requests that have only just started are no sign that requests are short.
	seconds = max(seconds, weight*guess, ShortestService)
	switch {
	case s.Timed >= 1:
		return seconds, Measured
	case config.ServiceTime > 0:
		return seconds, Given
	}
	return seconds, Guessed
}
