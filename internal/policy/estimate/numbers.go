package estimate

import (
	"math"
	"time"
)

// MaxReplicas keeps absurd demand within what the HPA's arithmetic can hold.
const MaxReplicas = 1_000_000

// ReplicasFor returns the replicas that an amount of work occupies. It rounds up, but not for a
// floating-point error: 21 at 0.7 each is 30.
func ReplicasFor(work, perReplica float64) int {
	const roundingError = 1e-9
	if work <= 0 {
		return 0
	}
	return int(Clamp(math.Ceil(work/perReplica-roundingError), 1, MaxReplicas))
}

// Clamp keeps a value within two limits.
func Clamp(value, low, high float64) float64 { return min(max(value, low), high) }

// SampleWeight is the share, in a moving average over a span, of a sample that covers some seconds.
func SampleWeight(seconds, span float64) float64 { return -math.Expm1(-seconds / span) }

// Duration converts seconds. It stops at a year, so that absurd readings cannot overflow it.
func Duration(seconds float64) time.Duration {
	const year = 365 * 24 * 3600
	return time.Duration(min(seconds, year) * float64(time.Second))
}
