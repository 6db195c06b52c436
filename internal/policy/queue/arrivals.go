package queue

import "github.com/inferscale/inferscale/internal/policy/estimate"

// Arrivals is the arrival rate, in requests a second, over three spans.
type Arrivals struct {
	// Latest covers about half a pod's start, and Recent a whole one. For both, a single request does
	// not count as load, and the rate falls towards zero when requests stop.
	Latest, Recent float64
	// Surge covers about as long as the queue can absorb a burst.
	Surge float64
}

type arrivalRates struct {
	latest, recent, surge average
	// whileBusy leaves out the time in which there was no work.
	whileBusy average
	// silence is the seconds since a reading last showed an arrival.
	silence float64
}

func (a *arrivalRates) assumeIdlePast() {
	a.latest.weight, a.recent.weight, a.surge.weight = 1, 1, 1
}

func (a *arrivalRates) add(rate, seconds float64, m Model) {
	a.silence += seconds
	if rate > 0 {
		a.silence = 0
	}
	a.latest.add(rate, seconds, m.latestSpan())
	a.recent.add(rate, seconds, m.RecentSpan())
	a.surge.add(rate, seconds, m.SurgeSpan())
}

func (a *arrivalRates) estimate() Arrivals {
	return Arrivals{Latest: a.sustained(a.latest), Recent: a.sustained(a.recent), Surge: a.surge.mean()}
}

// sustained takes one arrival off a rate, and caps it by the silence since the last.
func (a *arrivalRates) sustained(rate average) float64 {
	if rate.sum == 0 {
		return 0
	}
	return estimate.Clamp(rate.mean()-1/rate.span, 0, silentArrivals/a.silence)
}

// average is an exponential moving average that does not depend on how often it is fed.
type average struct {
	// weight rises from 0 to 1 as the average fills.
	sum, weight float64
	// span is its time constant in seconds.
	span float64
}

func (a *average) add(value, seconds, span float64) {
	const negligible = 1e-12
	share := estimate.SampleWeight(seconds, span)
	a.sum += share * (value - a.sum)
	a.weight += share * (1 - a.weight)
	a.span = span
	if a.sum < negligible {
		a.sum = 0
	}
}

func (a average) mean() float64 {
	if a.weight == 0 {
		return 0
	}
	return a.sum / a.weight
}
