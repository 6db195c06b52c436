package pods

import (
	"maps"
	"slices"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// birth finds the one exception to the rule that a new series is a baseline. Many servers create a
// metric with their first request. If earlier pages had no series of it at all, its first ones are known
// to have started from zero, and taking them as a baseline would lose the first requests.
type birth struct{ sawPage, sawSeries bool }

// note takes a page's number of series, and reports whether they started from zero.
func (b *birth) note(series int) (fromZero bool) {
	fromZero = b.sawPage && !b.sawSeries
	b.sawPage = true
	b.sawSeries = b.sawSeries || series > 0
	return fromZero
}

// counter follows the series of one quantity.
type counter struct {
	birth  birth
	series source.Counters[modelserver.SeriesID]
}

func (c *counter) advance(totals modelserver.Totals) (increase float64) {
	fromZero := c.birth.note(len(totals))
	increase = c.series.Advance(totals)
	if fromZero {
		return totals.Sum()
	}
	return increase
}

// histograms follows the series of one histogram, with a counter for each bucket.
type histograms struct {
	birth  birth
	series map[modelserver.SeriesID]bucketCounters
}

type bucketCounters struct {
	// latest has the bounds that the counters stand for.
	latest   modelserver.Histogram
	counters []source.Counter
}

// advance returns the requests that finished since the previous page.
func (h *histograms) advance(page map[modelserver.SeriesID]modelserver.Histogram) (finished []signal.Bucket) {
	fromZero := h.birth.note(len(page))
	maps.DeleteFunc(h.series, func(id modelserver.SeriesID, known bucketCounters) bool {
		return !slices.EqualFunc(known.latest, page[id], sameBounds)
	})
	if h.series == nil && len(page) > 0 {
		h.series = make(map[modelserver.SeriesID]bucketCounters, len(page))
	}
	for id, histogram := range page {
		counters := h.series[id].counters
		if counters == nil {
			counters = make([]source.Counter, len(histogram))
		}
		h.series[id] = bucketCounters{latest: histogram, counters: counters}
		for i, bucket := range histogram {
			increase := counters[i].Advance(bucket.Count)
			if !fromZero {
				bucket.Count = increase
			}
			finished = latency.Merge(finished, []signal.Bucket{bucket})
		}
	}
	return finished
}

func sameBounds(a, b signal.Bucket) bool { return a.AtMost == b.AtMost }
