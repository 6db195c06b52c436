package pods

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// observation is how a pod stands after one scrape.
type observation struct {
	// answered means that the pod served a page, whatever was on it.
	answered bool
	faults   modelserver.Faults
	gauges
	// stillFor is how long the gauges have shown work while neither they nor any counter moved.
	stillFor time.Duration

	seesRunning, seesCompleted, occupied bool
}

type gauges struct{ waiting, running, memory float64 }

func (g gauges) demand() float64 { return g.waiting + g.running }

// growth is what counters gained.
type growth struct {
	completed            float64
	progressed, rejected bool
	// finished has the requests that a histogram counted, and summarized those that a summary did.
	finished   []signal.Bucket
	summarized float64
}

func (g *growth) add(more growth) {
	g.completed += more.completed
	g.progressed = g.progressed || more.progressed
	g.rejected = g.rejected || more.rejected
	g.finished = latency.Merge(g.finished, more.finished)
	g.summarized += more.summarized
}

// history follows one pod from page to page. A failed scrape leaves it alone, so the next good one
// covers a short gap.
type history struct {
	// timeUnit is that of the server's counters of time.
	timeUnit time.Duration
	// longestGap is how far back growth may reach and still pass for recent.
	longestGap time.Duration

	// page is the last one, and latest what it showed.
	page      *modelserver.Reading
	latest    observation
	scrapedAt time.Time
	counters  counters

	// still holds the gauges as they have been since stillSince, with no counter moving.
	still      gauges
	stillSince time.Time
	// summarizedAt is when a summary last counted a request.
	summarizedAt time.Time
}

// counters is the part of a history that starts afresh with a new server, or after a long gap.
type counters struct {
	completed, progress, rejected, spent, queued counter
	// queueAt is when those were last read, or zero.
	queueAt   time.Time
	occupancy occupancy

	histograms histograms
	summarized counter
}

// advance takes a new page.
func (h *history) advance(page *modelserver.Reading, at time.Time) growth {
	if page.Unused || at.Sub(h.scrapedAt) > h.longestGap {
		h.counters = counters{}
	}
	h.page, h.scrapedAt = page, at
	h.latest = observation{
		answered: true, faults: page.Faults,
		gauges:      gauges{waiting: page.Waiting, running: page.Running, memory: page.Memory},
		seesRunning: page.CountsRunning, seesCompleted: page.Completed != nil, occupied: page.Occupied,
	}
	var grown growth
	if page.Faults.Queue == nil {
		grown = h.advanceQueue()
		h.watchForFreezing(grown)
	}
	if page.Faults.Latency == nil {
		grown.finished = h.counters.histograms.advance(page.Histograms)
		grown.summarized = h.counters.summarized.advance(page.Summarized)
	}
	if grown.summarized > 0 {
		h.summarizedAt = at
	}
	return grown
}

func (h *history) advanceQueue() growth {
	page, c := h.page, &h.counters
	completed := c.completed.advance(page.Completed)
	progress := c.progress.advance(page.Progress)
	rejected := c.rejected.advance(page.Rejected)
	spent := c.spent.advance(page.Spent)
	queued := c.queued.advance(page.Queued)
	if page.Spent != nil && !c.queueAt.IsZero() {
		// Time in the queue is left out, since waiting requests are counted already.
		ended := batch{requests: completed, seconds: (spent - queued) * h.timeUnit.Seconds()}
		h.latest.running = c.occupancy.advance(ended, h.scrapedAt.Sub(c.queueAt))
		h.latest.seesRunning = true
	}
	c.queueAt = h.scrapedAt
	return growth{completed: completed, progressed: progress > 0, rejected: rejected > 0}
}

func (h *history) watchForFreezing(grown growth) {
	moved := h.latest.gauges != h.still || grown.progressed || grown.completed > 0
	if moved || !h.page.CanFreeze || h.latest.demand() == 0 {
		h.still, h.stillSince = h.latest.gauges, h.scrapedAt
	}
	h.latest.stillFor = h.scrapedAt.Sub(h.stillSince)
}
