package pods

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// growth is what counters gained.
type growth struct {
	completed, summarized float64
	progressed, rejected  bool
	finished              []signal.Bucket
}

func (g *growth) add(more growth) {
	g.completed += more.completed
	g.summarized += more.summarized
	g.progressed = g.progressed || more.progressed
	g.rejected = g.rejected || more.rejected
	g.finished = latency.Merge(g.finished, more.finished)
}

// history holds one pod's last good counters. A failed scrape leaves it alone, so the next good one
// covers a short gap. The first reading only sets it, since a lifetime's requests are not recent.
type history struct {
	// readAt is when a page was last read, and queueAt the queue's counters, or zero.
	readAt, queueAt                              time.Time
	completed, progress, spent, queued, rejected modelserver.Counters
	occupancy                                    occupancy

	hasLatency bool
	histograms map[string]modelserver.Histogram
	summarized modelserver.Counters
}

func (h *history) advance(reading modelserver.Reading, unit time.Duration, now time.Time) (result, growth) {
	h.readAt = now
	latest := result{
		answered: true, faults: reading.Faults,
		gauges:      gauges{reading.Waiting, reading.Running, reading.Memory},
		summaries:   reading.Summaries,
		seesRunning: reading.CountsRunning, seesCompleted: reading.Completed != nil,
		occupied: reading.Occupied, canFreeze: reading.CanFreeze, overlap: reading.Overlap,
	}
	var grown growth
	if reading.Faults.Queue == nil {
		completed, progress := step(&h.completed, reading.Completed), step(&h.progress, reading.Progress)
		rejected := step(&h.rejected, reading.Rejected)
		// Time in the queue is left out, since waiting requests are counted already.
		ran := (step(&h.spent, reading.Spent) - step(&h.queued, reading.Queued)) * unit.Seconds()
		if !h.queueAt.IsZero() {
			grown = growth{completed: completed, progressed: progress > 0, rejected: rejected > 0}
			if reading.Spent != nil {
				latest.running, latest.seesRunning = h.occupancy.advance(ran, completed, now.Sub(h.queueAt)), true
			}
		}
		h.queueAt = now
	}
	if reading.Faults.Latency == nil {
		grown.finished, grown.summarized = h.advanceLatency(reading)
	}
	return latest, grown
}

func (h *history) advanceLatency(reading modelserver.Reading) (finished []signal.Bucket, summarized float64) {
	for key, histogram := range reading.Histograms {
		finished = latency.Merge(finished, histogram.Since(h.histograms[key]))
	}
	if reading.Histograms != nil {
		h.histograms = reading.Histograms
	}
	summarized = step(&h.summarized, reading.Summarized)
	if !h.hasLatency {
		h.hasLatency = true
		return nil, 0
	}
	return finished, summarized
}

// step returns a counter's growth and moves its baseline. A page that lacks the metric keeps the
// baseline, or its return would count as a lifetime's growth.
func step(baseline *modelserver.Counters, current modelserver.Counters) float64 {
	if current == nil {
		return 0
	}
	gained := current.Since(*baseline)
	*baseline = current
	return gained
}

// maxBatches bounds an occupancy's memory.
const maxBatches = 1024

// occupancy derives running work from the time that finished requests ran. A counter gains a
// request's whole time when it ends, so one request of a minute would look like sixty for a second.
// Each is instead played back at its own pace: the true figure, one request's length late.
type occupancy []batch

// batch is the requests that ended between two scrapes, and the seconds of theirs left to play.
type batch struct{ requests, seconds float64 }

func (o *occupancy) advance(seconds, requests float64, elapsed time.Duration) (running float64) {
	if seconds > 0 {
		if len(*o) < maxBatches {
			*o = append(*o, batch{})
		}
		last := &(*o)[len(*o)-1]
		last.requests += max(requests, 1)
		last.seconds += seconds
	}
	span := max(elapsed, time.Millisecond).Seconds()
	left := (*o)[:0]
	for _, b := range *o {
		played := min(b.seconds, b.requests*span)
		running += played / span
		if b.seconds -= played; b.seconds > 0 {
			left = append(left, b)
		}
	}
	*o = left
	return running
}
