package simulate

import (
	"math"
	"slices"
)

// roundingError keeps a share such as 0.999, which no float holds exactly, from missing itself.
const roundingError = 1e-9

// Met reports whether the percentile is within the target.
func (r Result) Met() bool { return r.Attainment >= r.Percentile/100-roundingError }

// Result is what one policy cost and achieved.
type Result struct {
	Policy       Policy  `json:"policy"`
	GPUHours     float64 `json:"gpuHours"`
	IdleGPUHours float64 `json:"idleGpuHours"`
	// Attainment is the share of requests within the target.
	Attainment float64 `json:"attainment"`
	P99Seconds float64 `json:"p99Seconds"`
	// Percentile is the one that the target is for, and PercentileSeconds the latency at it.
	Percentile        float64 `json:"percentile"`
	PercentileSeconds float64 `json:"percentileSeconds"`
	PodStarts         int     `json:"podStarts"`
	// Unfinished counts the requests that the run gave up on. They miss the target.
	Unfinished int `json:"unfinished,omitempty"`
	// Tokens is set for model servers.
	Tokens *TokenLatency `json:"tokenPercentile,omitempty"`
	// Learned is what inferscale had learned when the most replicas ran, and Warnings all that it warned of.
	Learned  string    `json:"learned,omitempty"`
	Warnings []Warning `json:"warnings,omitempty"`

	Timeline []Interval `json:"-"`
}

func (c *cluster) summarize(policy Policy) Result {
	within := 0
	for i, took := range c.latencies {
		if math.IsInf(took, 1) {
			c.latencies[i] = max(c.now-c.requests[i].Arrival, 0)
		} else if c.isInTime(took) {
			within++
		}
	}
	sorted := sortedCopy(c.latencies)
	return Result{
		Policy:            policy,
		GPUHours:          c.podSeconds / 3600,
		IdleGPUHours:      c.idleGPUHours(),
		Attainment:        float64(within) / float64(len(c.requests)),
		P99Seconds:        percentileOfSorted(sorted, DefaultPercentile),
		Percentile:        c.settings.Percentile,
		PercentileSeconds: percentileOfSorted(sorted, c.settings.Percentile),
		PodStarts:         c.podStarts,
		Unfinished:        len(c.requests) - c.completed,
		Learned:           c.findings.learnedInWords(),
		Warnings:          c.findings.warnings,
	}
}

func percentileOf(latencies []float64, percentile float64) float64 {
	return percentileOfSorted(sortedCopy(latencies), percentile)
}

func sortedCopy(values []float64) []float64 {
	values = slices.Clone(values)
	slices.Sort(values)
	return values
}

func percentileOfSorted(latencies []float64, percentile float64) float64 {
	if len(latencies) == 0 {
		return math.NaN()
	}
	rank := math.Ceil(float64(len(latencies))*percentile/100 - roundingError)
	return latencies[int(rank)-1]
}
