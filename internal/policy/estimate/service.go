package estimate

import "cmp"

// serviceTime measures how long a request runs. By Little's law that is the seconds of running work
// over the requests served. Both sums fade as requests finish.
type serviceTime struct {
	busySeconds, served float64
	// timed counts the requests that have been measured.
	timed float64
}

func (s *serviceTime) add(busySeconds, started, completed, running float64) {
	memory := serviceMemory + serviceMemoryPerSlot*running
	kept := memory / (memory + completed)
	s.busySeconds = kept*s.busySeconds + busySeconds
	// A request counts half when it starts and half when it ends, so that a ramp does not bias the mean.
	s.served = kept*s.served + (started+completed)/2
	s.timed += completed
}

// estimate starts from the serviceTime key or a guess, whose weight fades as requests finish.
func (s *serviceTime) estimate(config Config) (seconds float64, basis Basis) {
	guess := cmp.Or(config.ServiceTime.Seconds(), config.Latency.Target.Seconds()/guessDivisor)
	weight := 1 / (s.timed + 1)
	seconds = (s.busySeconds + weight*guess) / (s.served + weight)
	// Requests that have only just started are no sign that requests are short.
	seconds = max(seconds, weight*guess, shortestService)
	switch {
	case s.timed >= 1:
		return seconds, Measured
	case config.ServiceTime > 0:
		return seconds, Given
	}
	return seconds, Guessed
}
