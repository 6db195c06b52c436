// Package latency turns finished requests into a percentile.
package latency

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// slotsPerWindow bounds a window's memory, whatever the sample interval.
const slotsPerWindow = 30

// Window holds the requests that finished within latencyWindow.
type Window struct {
	config trigger.Latency
	slots  []slot
}

type slot struct {
	opened  time.Time
	buckets []signal.Bucket
}

// NewWindow returns a window that is Empty until it holds latencyMinSamples requests.
func NewWindow(config trigger.Latency) *Window { return &Window{config: config} }

// Observe adds the requests that finished since the previous call and returns the window's reading.
// The buckets may come from several pods with different bounds.
func (w *Window) Observe(now time.Time, finished []signal.Bucket) signal.Latency {
	w.slots = slices.DeleteFunc(w.slots, func(s slot) bool { return now.Sub(s.opened) >= w.config.Window })
	if len(finished) > 0 {
		if len(w.slots) == 0 || now.Sub(w.slots[len(w.slots)-1].opened) >= w.config.Window/slotsPerWindow {
			w.slots = append(w.slots, slot{opened: now})
		}
		last := &w.slots[len(w.slots)-1]
		last.buckets = Merge(last.buckets, finished)
	}
	var all []signal.Bucket
	for _, s := range w.slots {
		all = Merge(all, s.buckets)
	}
	reading := tooFew()
	if requests := total(all); requests >= float64(max(w.config.MinSamples, 1)) {
		reading = Percentile(all, w.config.Percentile)
		reading.Requests, reading.WithinTarget = requests, countUpTo(all, w.config.Target)/requests
	}
	reading.Finished = finished
	return reading
}

func tooFew() signal.Latency {
	return signal.Latency{Status: signal.Status{State: signal.Empty, Cause: "too few requests for a percentile"}}
}

// Merge adds the counts of more to sum, which it may change, and returns the result.
func Merge(sum, more []signal.Bucket) []signal.Bucket {
	for _, bucket := range more {
		if bucket.Count <= 0 {
			continue
		}
		i, found := slices.BinarySearchFunc(sum, bucket, byUpperBound)
		if found {
			sum[i].Count += bucket.Count
		} else {
			sum = slices.Insert(sum, i, bucket)
		}
	}
	return sum
}

// Percentile returns a percentile, such as 99, of buckets that hold at least one request. Its bounds
// assume nothing about where in its bucket a request fell, so they hold when buckets overlap.
func Percentile(buckets []signal.Bucket, percentile float64) signal.Latency {
	sorted := Merge(nil, buckets)
	rank := percentile / 100 * total(sorted)
	atMost := atRank(sorted, rank).AtMost
	slices.SortFunc(sorted, func(a, b signal.Bucket) int { return cmp.Compare(a.Above, b.Above) })
	above := atRank(sorted, rank).Above

	estimate := above
	if atMost != signal.Unbounded {
		low, high := countUpTo(sorted, above), countUpTo(sorted, atMost)
		if high > low {
			estimate += time.Duration(float64(atMost-above) * min(max((rank-low)/(high-low), 0), 1))
		}
	}
	return signal.Latency{Status: signal.OK(), Value: estimate, Above: above, AtMost: atMost}
}

func byUpperBound(a, b signal.Bucket) int {
	return cmp.Or(cmp.Compare(a.AtMost, b.AtMost), cmp.Compare(a.Above, b.Above))
}

func total(buckets []signal.Bucket) (count float64) {
	for _, bucket := range buckets {
		count += bucket.Count
	}
	return count
}

func atRank(sorted []signal.Bucket, rank float64) (found signal.Bucket) {
	for _, found = range sorted {
		rank -= found.Count
		if rank <= 1e-9 {
			break
		}
	}
	return found
}

// countUpTo spreads each bucket's requests evenly over its range.
func countUpTo(buckets []signal.Bucket, limit time.Duration) (count float64) {
	for _, bucket := range buckets {
		switch {
		case bucket.AtMost <= limit:
			count += bucket.Count
		case bucket.Above < limit:
			count += bucket.Count * float64(limit-bucket.Above) / float64(bucket.AtMost-bucket.Above)
		}
	}
	return count
}
