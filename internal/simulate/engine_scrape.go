package simulate

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/trigger"
)

// server is a pod's engine, and what has been read of it.
type server struct {
	*engine.Engine
	busyCounted float64
	// place is the number of its GPU.
	place int
	// cached has the shared prompts that it has been sent.
	cached map[int]bool
}

// scraper reads the engines as the pods source does.
type scraper struct {
	cluster *engineCluster
	pages   map[*pod]*page
	// named counts the pods that have been given a name.
	named int
}

// page is a pod's latest scrape.
type page struct {
	name    string
	at      float64
	metrics engine.Metrics
}

func (s *scraper) scrape() (engines []signal.Engine) {
	c, pages := s.cluster, make(map[*pod]*page, len(s.pages))
	for _, p := range c.pods {
		if !p.ready {
			continue
		}
		now, last := p.server.Metrics(), s.pages[p]
		if last == nil {
			s.named++
			last = &page{name: fmt.Sprintf("pod-%d", s.named), at: c.now, metrics: now}
		}
		reading := signal.Engine{
			Name: last.name, Draining: p.draining,
			Waiting: float64(now.Waiting), Running: float64(now.Running), CacheUse: now.CacheUse,
			EngineWork: workBetween(&last.metrics, &now),
		}
		reading.Elapsed = seconds(c.now - last.at)
		if c.settings.HidesPrefixHits {
			reading.PromptTokens, reading.CachedTokens = reading.PromptTokens+reading.CachedTokens, 0
		}
		if c.settings.lacksPerTokenHistogram() {
			reading.PerToken, reading.PerTokenIsMissing = nil, true
		}
		engines = append(engines, reading)
		last.at, last.metrics = c.now, now
		pages[p] = last
	}
	s.pages = pages
	return engines
}

func workBetween(before, now *engine.Metrics) signal.EngineWork {
	hits := now.PrefixHits - before.PrefixHits
	return signal.EngineWork{
		Started:        float64(now.FirstToken.Count - before.FirstToken.Count),
		FirstTokenTime: seconds(now.FirstToken.Sum - before.FirstToken.Sum),
		Completed:      float64(now.Completed - before.Completed),
		PromptTokens:   float64(now.PromptTokens - before.PromptTokens - hits),
		CachedTokens:   float64(hits),
		OutputTokens:   float64(now.OutputTokens - before.OutputTokens),
		TokenGaps:      float64(now.TokenGap.Count - before.TokenGap.Count),
		TokenGapTime:   seconds(now.TokenGap.Sum - before.TokenGap.Sum),
		FirstToken:     bucketsBetween(&before.FirstToken, &now.FirstToken),
		PerToken:       bucketsBetween(&before.PerToken, &now.PerToken),
		Request:        bucketsBetween(&before.Request, &now.Request),
	}
}

func bucketsBetween(before, now *engine.Histogram) (buckets []signal.Bucket) {
	for i := range len(now.Bounds) + 1 {
		bucket := signal.Bucket{AtMost: signal.Unbounded, Count: float64(now.Counts[i] - before.Counts[i])}
		if bucket.Count == 0 {
			continue
		}
		if i > 0 {
			bucket.Above = seconds(now.Bounds[i-1])
		}
		if i < len(now.Bounds) {
			bucket.AtMost = seconds(now.Bounds[i])
		}
		buckets = append(buckets, bucket)
	}
	return buckets
}

// engineScaler is a scaler that reads engines.
type engineScaler struct {
	*scaler
	scraper scraper
}

func newEngineScaler(c *engineCluster) *engineScaler {
	return &engineScaler{scaler: newScaler(c.cluster), scraper: scraper{cluster: c}}
}

func (s *engineScaler) loops() []loop {
	loops := s.scaler.loops()
	loops[0].run = func() {
		if s.restartIfDue() {
			s.scraper.pages = nil
		}
		s.decide(s.observe())
	}
	return loops
}

func (s *engineScaler) observe() signal.Observation {
	engines := s.scraper.scrape()
	status := signal.OK()
	if len(engines) == 0 {
		status = signal.Nothing("no pod is ready")
	}
	o := signal.Observation{Fleet: s.readFleet(), Queue: queueOf(engines), Memory: memoryOf(engines)}
	o.Queue.Status, o.Memory.Status = status, status
	if c := s.cluster; s.config.Traits.HoldsRequests {
		gateway := signal.Queue{Status: signal.OK(), Running: float64(c.demand()), SeesRunning: true}
		o.Queue = signal.JoinQueues(gateway, o.Queue, true)
	}
	if s.config.ReadsEngines() {
		o.Engines = signal.Engines{Status: status, Pods: engines}
	}
	if s.config.Sizing == trigger.TokenSizing {
		// The planner reads the engines' own histograms, so a percentile of them would go unused.
		o.Latency.Status = status
	} else if s.config.Latency.On {
		o.Latency = s.window.Observe(s.now(), finishedOf(engines, s.config.Latency.Kind))
	}
	return o
}

func queueOf(engines []signal.Engine) signal.Queue {
	queue := signal.Queue{SeesRunning: true, SeesCompleted: true}
	for i := range engines {
		e := &engines[i]
		queue.Waiting += e.Waiting
		queue.Running += e.Running
		queue.Completed += e.Completed
		queue.Progressed = queue.Progressed || e.OutputTokens > 0
	}
	return queue
}

func memoryOf(engines []signal.Engine) (memory signal.Memory) {
	for i := range engines {
		memory.Used += engines[i].CacheUse / float64(len(engines))
	}
	return memory
}

func finishedOf(engines []signal.Engine, kind trigger.LatencyKind) (finished []signal.Bucket) {
	for i := range engines {
		switch kind {
		case trigger.LatencyFirstToken:
			finished = latency.Merge(finished, engines[i].FirstToken)
		case trigger.LatencyPerToken:
			finished = latency.Merge(finished, engines[i].PerToken)
		case trigger.LatencyRequest:
			finished = latency.Merge(finished, engines[i].Request)
		}
	}
	return finished
}
