package source

// Counter turns a total that a server keeps into its increases. The zero value is ready to use.
//
// The first total is a baseline, since a lifetime's work is not recent. A fall counts for nothing: the
// server has restarted, or the total is a sum that lost one of its parts. If the next rise passes the
// old total in one step, that part is back, and only the excess is new. So 100, 40, 103 gives 3.
type Counter struct {
	started bool
	last    float64
	// fallenFrom is the total before a fall that no rise has followed yet.
	fallenFrom float64
}

// Advance returns the increase since the previous total.
func (c *Counter) Advance(total float64) (increase float64) {
	previous, started := c.last, c.started
	c.last, c.started = total, true
	switch {
	case !started || total == previous:
		return 0
	case total < previous:
		c.fallenFrom = max(c.fallenFrom, previous)
		return 0
	case total >= c.fallenFrom:
		previous = max(previous, c.fallenFrom)
	}
	c.fallenFrom = 0
	return total - previous
}

// Last returns the latest total, and whether there has been one.
func (c *Counter) Last() (total float64, started bool) { return c.last, c.started }

// Counters is a Counter for each of several series, such as a server's models or a queue's workers.
// The zero value is ready to use.
type Counters[K comparable] struct {
	series map[K]Counter
}

// Advance returns the increase of all series together. A series that the previous call lacked is a
// baseline, even if it was there before that.
func (c *Counters[K]) Advance(totals map[K]float64) (increase float64) {
	if c.series == nil {
		c.series = make(map[K]Counter, len(totals))
	}
	for key := range c.series {
		if _, present := totals[key]; !present {
			delete(c.series, key)
		}
	}
	for key, total := range totals {
		counter := c.series[key]
		increase += counter.Advance(total)
		c.series[key] = counter
	}
	return increase
}
