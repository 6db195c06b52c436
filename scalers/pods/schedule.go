package pods

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// concurrentScrapes is shared by all triggers.
	concurrentScrapes = 128
	// patience is how long a scrape keeps its turn. After that it is only waiting for its pod, and
	// pods that hang must not use up the turns.
	patience = 50 * time.Millisecond
)

// schedule spreads the scrapes of all triggers over the interval, and bounds how many work at once.
type schedule struct {
	interval time.Duration
	epoch    time.Time
	issued   atomic.Uint32
	turns    chan struct{}
}

func newSchedule(interval time.Duration) *schedule {
	return &schedule{interval: interval, epoch: time.Now(), turns: make(chan struct{}, concurrentScrapes)}
}

// newOffset gives a pod its place in the interval. Multiples of the golden ratio stay evenly spread
// however many have been issued.
func (s *schedule) newOffset() time.Duration {
	_, fraction := math.Modf(float64(s.issued.Add(1)) * math.Phi)
	return time.Duration(fraction * float64(s.interval))
}

// untilNext returns the wait for the next moment with this offset.
func (s *schedule) untilNext(offset time.Duration) time.Duration {
	return s.interval - (time.Since(s.epoch)+s.interval-offset)%s.interval
}

// run waits for a turn and calls scrape, unless the context ends first.
func (s *schedule) run(ctx context.Context, scrape func()) {
	select {
	case s.turns <- struct{}{}:
	case <-ctx.Done():
		return
	}
	release := sync.OnceFunc(func() { <-s.turns })
	defer release()
	defer time.AfterFunc(patience, release).Stop()
	scrape()
}
