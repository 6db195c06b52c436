package simulate

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// Synthetic returns random arrivals at a changing rate per second, which must stay at or below
// peakRate. Durations are log-normal, with the given mean and ratio of deviation to mean.
func Synthetic(
	seed uint64, length time.Duration, peakRate float64, rate func(at float64) float64, mean, spread float64,
) []trace.Request {
	random := seeded(seed)
	sigma := math.Sqrt(math.Log1p(spread * spread))
	var requests []trace.Request
	for at := random.ExpFloat64() / peakRate; at < length.Seconds(); at += random.ExpFloat64() / peakRate {
		if random.Float64()*peakRate < rate(at) {
			requests = append(requests, trace.Request{
				Arrival: at, Duration: mean * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2),
			})
		}
	}
	return requests
}

// BuiltIn returns a synthetic day of 30-second jobs: a quiet night, a working day and two batches.
func BuiltIn() []trace.Request {
	return Synthetic(1, 24*time.Hour, 0.8, func(at float64) float64 {
		hour := at / 3600
		rate := 0.001
		if hour > 7 && hour < 19 {
			rate += 0.2 * math.Sin((hour-7)/12*math.Pi)
		}
		if hour > 3 && hour < 3.1 || hour > 21 && hour < 21.1 {
			rate += 0.4
		}
		return rate
	}, 30, 0.4)
}
