package pods

import (
	"slices"
	"time"
)

// maxBatches bounds an occupancy's memory. Later requests join the last batch.
const maxBatches = 1024

// occupancy derives running work from the time that finished requests ran. A counter gains a
// request's whole time when it ends, so one request of a minute would look like sixty for a second.
// Each is instead played back at its own pace: the true figure, one request's length late.
type occupancy struct{ batches []batch }

// batch is the requests that ended between two scrapes, and the seconds of theirs left to play.
type batch struct{ requests, seconds float64 }

// advance returns the mean number of requests that ran in the elapsed time.
func (o *occupancy) advance(ended batch, elapsed time.Duration) (running float64) {
	if ended.seconds > 0 {
		if len(o.batches) < maxBatches {
			o.batches = append(o.batches, batch{})
		}
		last := &o.batches[len(o.batches)-1]
		last.requests += max(ended.requests, 1)
		last.seconds += ended.seconds
	}
	span := max(elapsed, time.Millisecond).Seconds()
	for i, b := range o.batches {
		played := min(b.seconds, b.requests*span)
		running += played / span
		o.batches[i].seconds -= played
	}
	o.batches = slices.DeleteFunc(o.batches, func(b batch) bool { return b.seconds <= 0 })
	return running
}
