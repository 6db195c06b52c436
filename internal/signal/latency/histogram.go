package latency

import (
	"math"
	"slices"
	"sort"
)

// A histogram's buckets are 9% wide, from 8 ms to 36 hours. The first and the last take all beyond that.
const (
	bucketsPerDoubling = 8
	lowestDoubling     = -7
	histogramBuckets   = 24 * bucketsPerDoubling
)

// Histogram is a distribution of times in seconds. It takes under 1 kB, and a copy is independent.
type Histogram struct {
	// atLeast counts the times in each bucket and all above it, so that a share is one look-up.
	atLeast [histogramBuckets + 1]float32
	// longest is the exact end of the highest bucket that is in use.
	longest float64
}

// HistogramOf is the reverse of AtLeast and Longest. It returns nil for values that no histogram has.
func HistogramOf(atLeast []float32, longest float64) *Histogram {
	isPossible := len(atLeast) <= histogramBuckets && longest >= 0 && longest < math.MaxFloat32
	above := float32(0)
	for _, count := range slices.Backward(atLeast) {
		isPossible = isPossible && count >= above && count < math.MaxFloat32
		above = count
	}
	if !isPossible {
		return nil
	}
	h := &Histogram{longest: longest}
	copy(h.atLeast[:], atLeast)
	return h
}

// AtLeast counts the times in each bucket and all above it, up to the last that is in use.
func (h *Histogram) AtLeast() []float32 {
	return slices.Clone(h.atLeast[:slices.Index(h.atLeast[:], 0)])
}

// position places a time among the buckets: 2.5 is half way through the third.
func position(seconds float64) float64 {
	return min(max(bucketsPerDoubling*(math.Log2(seconds)-lowestDoubling), 0), histogramBuckets-0.5)
}

func secondsAt(position float64) float64 {
	return math.Exp2(position/bucketsPerDoubling + lowestDoubling)
}

// Add counts a time.
func (h *Histogram) Add(seconds, count float64) {
	for i := range int(position(seconds)) + 1 {
		h.atLeast[i] += float32(count)
	}
	h.longest = max(h.longest, seconds)
}

// Join adds the times of another histogram.
func (h *Histogram) Join(other *Histogram) {
	for i, count := range &other.atLeast {
		h.atLeast[i] += count
	}
	h.longest = max(h.longest, other.longest)
}

// Fade multiplies every count, and forgets the times that then weigh next to nothing.
func (h *Histogram) Fade(kept float64) {
	const negligible = 0.01
	for i, count := range &h.atLeast {
		h.atLeast[i] = count * float32(kept)
		if h.atLeast[i] < negligible {
			if count > 0 {
				clear(h.atLeast[i:])
				h.longest = min(h.longest, secondsAt(float64(i)))
			}
			return
		}
	}
}

// Count is how many times the histogram holds.
func (h *Histogram) Count() float64 { return float64(h.atLeast[0]) }

// Longest is the longest of them.
func (h *Histogram) Longest() float64 { return h.longest }

// ShareAbove returns the share of the times that are longer than some seconds.
func (h *Histogram) ShareAbove(seconds float64) float64 {
	switch {
	case h.Count() == 0 || seconds >= h.longest:
		return 0
	case seconds <= 0:
		return 1
	}
	at := position(seconds)
	i := int(at)
	passed := (at - float64(i)) / max(h.width(i), math.SmallestNonzeroFloat32)
	return (float64(h.atLeast[i]) - passed*float64(h.atLeast[i]-h.atLeast[i+1])) / h.Count()
}

// ExceededBy returns the time that only a share of the times are longer than: the p99 for 0.01. It is
// zero for an empty histogram.
func (h *Histogram) ExceededBy(share float64) float64 {
	allowed := share * h.Count()
	// The margin keeps a rounding error from making exactly 1 in 100 more than 1%.
	i := sort.Search(histogramBuckets, func(i int) bool { return float64(h.atLeast[i]) <= allowed*(1+1e-6) }) - 1
	if i < 0 {
		return 0
	}
	count := float64(h.atLeast[i])
	passed := min((count-allowed)/(count-float64(h.atLeast[i+1])), 1)
	return min(secondsAt(float64(i)+passed*h.width(i)), h.longest)
}

// width is the part of a bucket that its times are spread over: all of it, but for the highest.
func (h *Histogram) width(bucket int) float64 {
	if h.atLeast[bucket+1] > 0 {
		return 1
	}
	return min(max(position(h.longest)-float64(bucket), 0), 1)
}
