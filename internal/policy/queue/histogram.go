package queue

import (
	"cmp"

	"github.com/inferscale/inferscale/internal/signal/latency"
)

// sharedHistogram takes no room until it is edited, which most triggers never do. Copies of a state share it.
type sharedHistogram struct {
	current *latency.Histogram
}

var emptyHistogram latency.Histogram

// read returns a histogram that must not be changed.
func (s *sharedHistogram) read() *latency.Histogram { return cmp.Or(s.current, &emptyHistogram) }

// edit replaces the histogram with a copy, and returns that for changing.
func (s *sharedHistogram) edit() *latency.Histogram {
	s.current = new(*s.read())
	return s.current
}
