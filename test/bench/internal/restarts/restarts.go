// Package restarts compares runs in which inferscale restarts from its saved state with runs in which it does not.
package restarts

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
)

// Every is how often it restarts.
const Every = 6 * time.Hour

// The most that restarts may change the cost, in percent, and the share of requests in time, in points.
const mostPercent, mostPoints = 1, 0.1

// Effect adds up scenarios.
type Effect struct {
	scenarios, beyond         int
	percent, points           float64
	worstPercent, worstPoints float64
}

// Add takes one scenario's two results.
func (e *Effect) Add(steady, restarted simulate.Result) {
	percent := 100 * (restarted.GPUHours/steady.GPUHours - 1)
	points := 100 * (steady.Attainment - restarted.Attainment)
	e.scenarios++
	e.percent, e.points = e.percent+percent, e.points+points
	e.worstPercent, e.worstPoints = max(e.worstPercent, percent), max(e.worstPoints, points)
	if percent > mostPercent || points > mostPoints {
		e.beyond++
	}
}

// IsSmall goes by the means, since any change sends a single scenario down another path.
func (e *Effect) IsSmall() bool {
	count := float64(e.scenarios)
	return math.Abs(e.percent/count) <= mostPercent && math.Abs(e.points/count) <= mostPoints
}

func (e *Effect) String() string {
	count := float64(e.scenarios)
	return fmt.Sprintf("a restart every %g hours adds %.2f%% to the cost and loses %.3f points on average "+
		"(at worst %.2f%% and %.3f), against limits of %d%% and %g; %d of %d scenarios are beyond them",
		Every.Hours(), e.percent/count, e.points/count, e.worstPercent, e.worstPoints,
		mostPercent, mostPoints, e.beyond, e.scenarios)
}
