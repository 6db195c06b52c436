package pods

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

const (
	// mostTokensInPrefill is the longest that prompts between their lookup and their first token are taken
	// to be. It is a whole context of most models.
	mostTokensInPrefill = 128 << 10
	// mostSeconds keeps a garbled sum within a Duration.
	mostSeconds = 1e9
)

// engineCounters follows what a pod's engine does.
type engineCounters struct {
	prompt, cached, output, gaps, gapSeconds counter
	started, startSeconds, preempted         counter
	// demand is the waiting and running requests of the previous page.
	demand   float64
	caches   []prefixCache
	perToken histograms

	// last is the previous page, or nil if that had a fault, and lastAt is its time.
	last   *modelserver.Engine
	lastAt time.Time
	// unreported is the work up to the latest page, until a reading takes it.
	unreported unreportedWork
}

type unreportedWork struct {
	signal.EngineWork
	// finished is the growth of the histogram that the latency signal reads too.
	finished []signal.Bucket
}

// prefixCache takes a cache's hits out of the prompt tokens.
//
// Subtracting them would not do. vLLM counts a lookup when it tries to admit a request, again at each step
// that the request has to wait, and the prompt only at its first token. So the share that hit is applied to the
// prompts as they are counted. That share stands still while requests are preempted, since those find their own
// blocks when they return.
type prefixCache struct {
	hits, lookups counter
	// hitShare is of the pending tokens, which were looked up and have yet to be counted as a prompt.
	hitShare, pending float64
}

func (c *prefixCache) advance(page modelserver.CacheTotals, prompt float64, isPreempting bool) (missed float64) {
	hits, lookups := c.hits.advance(page.Hits), c.lookups.advance(page.Lookups)
	if lookups > 0 && !isPreempting {
		c.hitShare = (c.hitShare*c.pending + min(hits, lookups)) / (c.pending + lookups)
	}
	c.pending = min(max(c.pending+lookups-prompt, 0), mostTokensInPrefill)
	return prompt * (1 - c.hitShare)
}

// advanceEngine takes the latest page, and what the pod's other counters gained from it.
func (h *history) advanceEngine(grown growth) {
	page := h.page
	if page.Faults.Queue != nil || page.Faults.Latency != nil || page.Engine.Fault != nil {
		// The other counters have moved on, so the next page is only a baseline.
		h.counters.engine = nil
		return
	}
	if h.counters.engine == nil {
		h.counters.engine = &engineCounters{caches: make([]prefixCache, len(h.preset.Tokens.Caches))}
	}
	engine := h.counters.engine
	// vLLM counts a preemption only when the request returns. Until then it shows as a queue before a full cache.
	awaitsCache := h.latest.waiting > 0 && h.latest.memory > 0.5
	work := engine.advance(page.Engine, h.scrapedAt, awaitsCache)
	queuedMore := h.latest.demand() - engine.demand
	engine.demand = h.latest.demand()
	if work.Elapsed == 0 {
		engine.unreported = unreportedWork{}
		return
	}
	work.Completed, work.Lost = grown.completed, grown.rejected
	if len(page.Engine.Started) == 0 {
		work.Started = work.Completed
	}
	if h.stall.isHang() {
		work.Lost += max(queuedMore, 0)
	}
	if grown.isProbe {
		work = signal.EngineWork{Elapsed: work.Elapsed}
	}
	if !grown.progressed && grown.completed == 0 && h.latest.demand() == 0 {
		// These were a health probe's.
		work.PromptTokens, work.OutputTokens = 0, 0
	}
	engine.unreported = unreportedWork{work, grown.finished}
}

// advance leaves Elapsed at zero if the page cannot be compared with the previous one.
func (c *engineCounters) advance(page *modelserver.Engine, at time.Time, awaitsCache bool) (work signal.EngineWork) {
	inSeconds := func(sum float64) time.Duration { return time.Duration(min(sum, mostSeconds) * float64(time.Second)) }
	isPreempting := c.preempted.advance(page.Preempted) > 0 || awaitsCache
	counted := c.prompt.advance(page.Prompt)
	work.PromptTokens = counted
	for i := range c.caches {
		work.PromptTokens = c.caches[i].advance(page.Cache(i), work.PromptTokens, isPreempting)
	}
	work.CachedTokens = counted - work.PromptTokens + c.cached.advance(page.Cached)
	work.OutputTokens = c.output.advance(page.Output)
	work.Started = c.started.advance(page.Started)
	work.FirstTokenTime = inSeconds(c.startSeconds.advance(page.StartSeconds))
	work.TokenGaps = c.gaps.advance(page.Gaps)
	work.TokenGapTime = inSeconds(c.gapSeconds.advance(page.GapSeconds))
	work.PerToken = c.perToken.advance(page.PerToken)

	// A counter that fell has gained something unknown, which is not the same as nothing.
	if c.last != nil && c.last.Output.LargestRise(page.Output) == 0 {
		work.Elapsed = at.Sub(c.lastAt)
	}
	c.last, c.lastAt = page, at
	return work
}

// takeEngines hands over each pod's unreported work. A pod that answers without a needed metric is never
// left out as a silent one is, since the fleet's load would then be too low for as long as it serves.
func (r *reader) takeEngines(t tally) signal.Engines {
	engines := signal.Engines{Status: t.status, Pods: make([]signal.Engine, 0, len(t.counted))}
	othersServe := anyServes(t.counted)
	var lack error
	var groups groupEngines
	for _, pod := range t.counted {
		fault := pod.history.page.Engine.Fault
		switch {
		case pod.isWorker(), fault == nil && pod.leader != "":
			groups.add(pod, r.takeEngine(pod, othersServe))
		case fault == nil:
			engines.Pods = append(engines.Pods, r.takeEngine(pod, othersServe))
		case pod.expected && lack == nil:
			lack = podError{pod, fault}
		}
	}
	engines.Pods = append(engines.Pods, groups.engines()...)
	if lack != nil {
		engines.State, engines.Cause = signal.Unknown, lack.Error()
	}
	engines.Partial = engines.State == signal.Unknown && len(engines.Pods) > 0
	return engines
}

func (r *reader) takeEngine(p *pod, othersServe bool) signal.Engine {
	counters, stranded := p.history.counters.engine, p.stranded(othersServe)
	if counters == nil {
		// A worker may show only gauges, and leave the counting to its leader.
		counters = &engineCounters{}
	}
	engine := signal.Engine{
		Name:       p.name,
		Draining:   p.phase == signal.PodTerminating || p.phase == signal.PodUnready,
		Hung:       p.hung(),
		Waiting:    p.latest.waiting - stranded.waiting,
		Running:    p.latest.running - stranded.running,
		CacheUse:   p.latest.memory - stranded.memory,
		EngineWork: counters.unreported.EngineWork,
	}
	if r.resolver != nil {
		// Several addresses may lead to one pod, and its name is lost while Kubernetes is away.
		engine.Name = p.id.Endpoint.Address.String()
	}
	engine.PerTokenIsMissing = p.lacksPerToken()
	switch r.config.Latency.Kind {
	case trigger.LatencyFirstToken:
		engine.FirstToken = counters.unreported.finished
	case trigger.LatencyRequest:
		engine.Request = counters.unreported.finished
	case trigger.LatencyPerToken:
	}
	counters.unreported = unreportedWork{}
	return engine
}

func (p *pod) lacksPerToken() bool { return p.history.page.Engine.PerTokenIsMissing }
