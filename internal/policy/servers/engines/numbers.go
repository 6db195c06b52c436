package engines

import (
	"math"
	"time"
)

// mean is a weighted mean, in which earlier values can fade.
type mean struct{ weight, sum float64 }

func (m *mean) add(value, weight float64) {
	m.weight += weight
	m.sum += weight * value
}

func (m *mean) join(more mean) {
	m.weight += more.weight
	m.sum += more.sum
}

func (m *mean) fade(kept float64) {
	m.weight *= kept
	m.sum *= kept
}

func (m mean) value() float64 { return ratio(m.sum, m.weight) }

// elapsedWindows is a stretch of time, in latency windows.
type elapsedWindows float64

// keeps returns the share of its weight that a value keeps, in an average over a span of windows.
func (p elapsedWindows) keeps(span float64) float64 { return math.Exp(-float64(p) / span) }

// ratio is zero where there is nothing to divide by.
func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

func clamp(value, low, high float64) float64 { return min(max(value, low), high) }

// duration converts seconds. It stops at a year, so that absurd readings cannot overflow it.
func duration(seconds float64) time.Duration {
	const year = 365 * 24 * 3600
	return time.Duration(min(seconds, year) * float64(time.Second))
}
