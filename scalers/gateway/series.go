package gateway

// seriesCounters follows the series of one of an endpoint picker's counters. Unlike source.Counters, it
// counts a new series from zero: the picker creates each for a request, which may be the one that must
// wake the workload.
type seriesCounters struct {
	hasBaseline bool
	// last and beforeLast are the two latest pages, so a series may miss one without looking new.
	last, beforeLast map[uint64]float64
}

// advance returns the increase since the previous page.
func (c *seriesCounters) advance(page map[uint64]float64) (increase float64) {
	if c.hasBaseline {
		increase = c.increaseTo(page)
	}
	c.hasBaseline, c.last, c.beforeLast = true, page, c.last
	return increase
}

// increaseTo is at most the rise of the sum, since a sum that falls shows a restart.
func (c *seriesCounters) increaseTo(page map[uint64]float64) float64 {
	var ofSeries, ofSum float64
	for id, total := range page {
		previous, wasThere := c.last[id]
		if !wasThere {
			previous = c.beforeLast[id]
		}
		ofSeries += max(total-previous, 0)
		ofSum += total
	}
	for _, total := range c.last {
		ofSum -= total
	}
	return max(min(ofSeries, ofSum), 0)
}
