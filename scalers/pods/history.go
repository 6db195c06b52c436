package pods

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// mostRunningInHandOff would take 800 hand-offs of 0.3 ms a second, far more than a language model serves.
// A model whose times add up to more really is that quick.
const mostRunningInHandOff = 0.25

// observation is how a pod stands after one scrape.
type observation struct {
	// answered means that the pod served a page, whatever was on it.
	answered bool
	faults   modelserver.Faults
	gauges
	stall stall
	// isServing means that the engine has made a step within pausedAfter.
	isServing bool
	// handsOff means that the pod's running work and request times cannot be believed.
	handsOff bool

	seesRunning, seesCompleted, occupied bool
}

type gauges struct{ waiting, running, memory float64 }

func (g gauges) demand() float64 { return g.waiting + g.running }

// growth is what counters gained.
type growth struct {
	completed, rejected float64
	progressed          bool
	// stepped means that the engine ran, if only for a health probe.
	stepped bool
	// isProbe means that the only requests were a probe's, which are left out.
	isProbe bool
	// finished has the requests that a histogram counted, and summarized those that a summary did.
	finished   []signal.Bucket
	summarized float64
}

func (g *growth) add(more growth) {
	g.completed += more.completed
	g.progressed = g.progressed || more.progressed
	g.rejected += more.rejected
	g.finished = latency.Merge(g.finished, more.finished)
	g.summarized += more.summarized
}

// history follows one pod from page to page. A failed scrape leaves it alone, so the next good one
// covers a short gap.
type history struct {
	preset *modelserver.Preset
	// longestGap is how far back growth may reach and still pass for recent.
	longestGap time.Duration

	// page is the last one, and latest what it showed.
	page      *modelserver.Reading
	latest    observation
	scrapedAt time.Time
	counters  counters
	// wasSilent means that a scrape has failed since that page.
	wasSilent bool

	stall     stall
	steppedAt time.Time
	// summarizedAt is when a summary last counted a request.
	summarizedAt time.Time
}

// counters is the part of a history that starts afresh with a new server, or after a long gap.
type counters struct {
	completed, progress, rejected, spent, queued counter
	// probed has the last totals of the preset's probed counters.
	probed []modelserver.Totals
	// queueAt is when those were last read, or zero.
	queueAt   time.Time
	occupancy occupancy

	histograms histograms
	summarized counter

	// engine is nil unless the trigger has engine targets.
	engine *engineCounters
}

// expectNoBirths is for a server whose first requests have ended. A metric that it has yet to show has
// only missed a scrape, and its total is not recent work.
func (c *counters) expectNoBirths() {
	for _, birth := range []*birth{&c.completed.birth, &c.progress.birth, &c.histograms.birth} {
		birth.sawSeries = true
	}
}

// advance takes a new page.
func (h *history) advance(page *modelserver.Reading, at time.Time) growth {
	// A server that stays unused has nothing to start afresh, and is seen to idle.
	isNewlyUnused := page.Unused && (h.page == nil || !h.page.Unused)
	if isNewlyUnused || at.Sub(h.scrapedAt) > h.longestGap || h.hasRestarted(page) {
		h.counters, h.stall = counters{}, stall{}
	}
	h.page, h.scrapedAt, h.wasSilent = page, at, false
	h.latest = observation{
		answered: true, faults: page.Faults,
		gauges:      gauges{waiting: page.Waiting, running: page.Running, memory: page.Memory},
		seesRunning: page.CountsRunning, seesCompleted: page.Completed != nil, occupied: page.Occupied,
	}
	var grown growth
	if page.Faults.Queue == nil {
		grown = h.advanceQueue()
		h.watchEngine(grown)
	}
	if page.Faults.Latency == nil {
		grown.finished = h.counters.histograms.advance(page.Histograms)
		grown.summarized = h.counters.summarized.advance(page.Summarized)
	}
	if grown.isProbe {
		grown.finished = nil
	}
	if page.Engine != nil {
		h.advanceEngine(grown)
	}
	if grown.summarized > 0 {
		h.summarizedAt = at
	}
	if hasServed(page) && h.latest.demand() == 0 {
		h.counters.expectNoBirths()
	}
	return grown
}

// hasRestarted tells a new process from a sum that lost one of its parts. After a restart a request
// counts even if it brings a total back to where it was, as in 1, 0, 1.
func (h *history) hasRestarted(page *modelserver.Reading) bool {
	if h.page == nil {
		return false
	}
	hasFallen := h.page.Completed.LargestRise(page.Completed) > 0 || h.page.Progress.LargestRise(page.Progress) > 0
	return hasFallen && (h.wasSilent || !hasServed(page))
}

func hasServed(page *modelserver.Reading) bool { return page.Completed.Sum()+page.Progress.Sum() > 0 }

func (h *history) advanceQueue() growth {
	page, c := h.page, &h.counters
	completed := c.completed.advance(page.Completed)
	progress := c.progress.advance(page.Progress)
	rejected := c.rejected.advance(page.Rejected)
	spent := c.spent.advance(page.Spent)
	queued := c.queued.advance(page.Queued)
	if page.Spent != nil && !c.queueAt.IsZero() {
		// Time in the queue is left out, since waiting requests are counted already.
		ended := batch{requests: completed, seconds: (spent - queued) * h.preset.TimeUnit.Seconds()}
		h.latest.running = c.occupancy.advance(ended, h.scrapedAt.Sub(c.queueAt))
		h.latest.seesRunning = true
	}
	probedStep, probedWork := h.advanceProbed(h.scrapedAt.Sub(c.queueAt))
	c.queueAt = h.scrapedAt
	h.latest.handsOff = page.HandsOff && h.latest.running < mostRunningInHandOff
	wasIdle := h.stall.before.demand()+h.latest.demand()+rejected == 0
	if wasIdle && progress > 0 && progress <= completed*h.preset.ProbeTokens {
		return growth{stepped: true, isProbe: true}
	}
	return growth{
		completed: completed, progressed: progress > 0 || probedWork, rejected: rejected,
		stepped: completed+progress > 0 || probedStep,
	}
}

// advanceProbed reports whether the counters that probes move rose at all, and by more than probes explain.
func (h *history) advanceProbed(elapsed time.Duration) (stepped, worked bool) {
	earlier := h.counters.probed
	h.counters.probed = h.page.Probed
	for i := range min(len(earlier), len(h.page.Probed)) {
		rise := h.page.Probed[i].LargestRise(earlier[i])
		stepped = stepped || rise > 0
		worked = worked || rise > h.preset.Probed[i].MostPerSecond*max(elapsed.Seconds(), 1)
	}
	return stepped, worked
}

func (h *history) watchEngine(grown growth) {
	if grown.stepped {
		h.steppedAt = h.scrapedAt
	}
	h.stall.advance(h.page, h.latest.gauges, grown, h.scrapedAt)
	h.latest.stall = h.stall
	h.latest.isServing = h.scrapedAt.Sub(h.steppedAt) < pausedAfter
	if h.latest.isServing {
		// An engine that steps is slow to get round to these. One that stands still waits for something else.
		h.latest.waiting += h.page.Deferred
	}
}
