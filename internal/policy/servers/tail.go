package servers

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Objective names a latency that a model server can have a target for.
type Objective uint8

// The objectives.
const (
	FirstToken Objective = iota
	PerToken
	WholeRequest
	objectives
)

// Latencies holds a time for each objective, or zero where there is none.
type Latencies [objectives]time.Duration

// TargetsOf returns a trigger's targets.
func TargetsOf(config *trigger.Scaling) Latencies {
	return Latencies{config.Engine.FirstToken, config.Engine.PerToken, config.Engine.Request}
}

// tail is a histogram of latencies, with the server's own bounds.
type tail []signal.Bucket

// plus returns a new histogram that has a share of this one's requests, and more.
func (t tail) plus(kept float64, more []signal.Bucket) tail {
	if kept == 1 && len(more) == 0 {
		return t
	}
	const negligible = 1e-4
	sum := make(tail, 0, len(t)+1)
	for _, bucket := range t {
		bucket.Count *= kept
		if bucket.Count > negligible {
			sum = append(sum, bucket)
		}
	}
	return latency.Merge(sum, more)
}

func (t tail) count() (requests float64) {
	for _, bucket := range t {
		requests += bucket.Count
	}
	return requests
}

// shareAbove returns the share of requests that took longer than some seconds. Within a bucket it follows
// the log-normal curve through the bucket's two ends: with bounds of 1 s and 2.5 s, and 10% and 0.1% of
// requests above them, 0.4% are above 2 s, where a straight line would give 3.4%.
//
// A bucket that reaches down to the median says too little of the slowest requests for that. There it follows
// the shape of finer, if that has any.
func (t tail) shareAbove(seconds float64, finer tail) float64 {
	limit := estimate.Duration(seconds)
	at := slices.IndexFunc(t, func(bucket signal.Bucket) bool { return bucket.AtMost > limit })
	if at < 0 {
		return 0
	}
	total, bucket := t.count(), t[at]
	upper := t[at+1:].count() / total
	lower := upper + bucket.Count/total
	if bucket.Above >= limit || bucket.AtMost == signal.Unbounded {
		return lower
	}
	if lower > 0.5 && len(finer) > 0 {
		low, high := finer.shareAbove(bucket.Above.Seconds(), nil), finer.shareAbove(bucket.AtMost.Seconds(), nil)
		if low > high {
			return upper + (lower-upper)*(finer.shareAbove(seconds, nil)-high)/(low-high)
		}
	}
	// An end of the bucket with no request beyond it is taken to have half of one.
	unseen := min(0.5/total, bucket.Count/total/4)
	from, to := deviations(min(lower, 1-unseen)), deviations(max(upper, unseen))
	// A logarithm needs the first bucket to start above zero.
	start := max(bucket.Above, bucket.AtMost/10)
	passed := max(math.Log(seconds/start.Seconds()), 0) / math.Log(float64(bucket.AtMost)/float64(start))
	return math.Erfc((from+passed*(to-from))/math.Sqrt2) / 2
}

// deviations is how far above its mean a normal distribution leaves a share: 2.33 for 1%.
func deviations(share float64) float64 { return math.Sqrt2 * math.Erfcinv(2*share) }

// tails is the requests' latencies for each objective, and then podMeans.
type tails [objectives + 1]tail

// podMeans estimates the times per token in narrow buckets: see gapSpan.
const podMeans = objectives

func (t *tails) add(kept float64, more *tails) {
	for o := range t {
		t[o] = t[o].plus(kept, more[o])
	}
}

// addLost counts requests that never got a token as missing the first of the targets.
func (t *tails) addLost(targets Latencies, requests float64) {
	if o := slices.IndexFunc(targets[:], func(target time.Duration) bool { return target > 0 }); o >= 0 {
		t[o] = t[o].plus(1, tail{{Above: signal.Unbounded - 1, AtMost: signal.Unbounded, Count: requests}})
	}
}

func (t *tails) count() float64 {
	return max(t[FirstToken].count(), t[PerToken].count(), t[WholeRequest].count())
}

// misses returns each objective's share of misses, were all targets multiplied by a factor.
func (t *tails) misses(targets Latencies, factor float64) (shares [objectives]float64) {
	finer := [objectives]tail{PerToken: t[podMeans]}
	for o, target := range targets {
		if target > 0 {
			shares[o] = t[o].shareAbove(factor*target.Seconds(), finer[o])
		}
	}
	return shares
}

// missShare counts a request that misses two targets twice, since histograms cannot tell.
func (t *tails) missShare(targets Latencies, factor float64) float64 {
	shares := t.misses(targets, factor)
	return min(shares[FirstToken]+shares[PerToken]+shares[WholeRequest], 1)
}

// pressure is the factor on all targets at which a share of the requests would have missed: 0.5 where
// latency could double.
func (t *tails) pressure(targets Latencies, share float64) float64 {
	const lowest, highest, halvings = 1.0 / 64, 64, 12
	low, high := lowest, float64(highest)
	for range halvings {
		if middle := math.Sqrt(low * high); t.missShare(targets, middle) > share {
			low = middle
		} else {
			high = middle
		}
	}
	return high
}

// firstToMiss returns the objective that most requests would miss at a pressure, or do miss.
func (t *tails) firstToMiss(targets Latencies, pressure float64) Objective {
	misses := t.misses(targets, min(pressure, 1)*0.98)
	return Objective(slices.Index(misses[:], slices.Max(misses[:]))) //nolint:gosec // One of three.
}
