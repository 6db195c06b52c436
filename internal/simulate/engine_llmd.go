package simulate

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/trigger"
)

// llm-d's published recipe for scaling on latency. Times are in seconds.
const (
	llmdScrapePeriod = 5 * time.Second
	// Saturation is the worse p90 of llmdRateSpan over its target, at most llmdMostSaturation, and averaged
	// over llmdMeanSpan.
	llmdQuantile, llmdRateSpan, llmdMostSaturation, llmdMeanSpan = 0.9, 60, 2, 45
	// The fleet grows above llmdHigh, and shrinks below llmdLow.
	llmdHigh, llmdLow = 0.55, 0.40
)

// llmd scales on how near the latencies are to their targets.
type llmd struct {
	scraper scraper
	scrapes []llmdScrape
	// saturations are the recent ones, the oldest first.
	saturations []timed[float64]
}

type llmdScrape struct {
	at                   float64
	firstToken, perToken []signal.Bucket
}

func llmdLoops(c *engineCluster) []loop {
	l := &llmd{scraper: scraper{cluster: c}}
	autoscaler := newHPA(c.cluster, behavior{upWindow: 30, upPeriod: 60, downWindow: 180, downPeriod: 120})
	c.scaleTo(max(c.wanted, 1))
	return []loop{{period: llmdScrapePeriod, run: l.scrape}, hpaLoop(c.cluster, func() { autoscaler.sync(l.asked()) })}
}

func (l *llmd) scrape() {
	c := l.scraper.cluster
	engines := l.scraper.scrape()
	l.scrapes = slices.DeleteFunc(l.scrapes, func(s llmdScrape) bool { return c.now-s.at >= llmdRateSpan })
	l.scrapes = append(l.scrapes, llmdScrape{c.now, finishedOf(engines, trigger.LatencyFirstToken), finishedOf(engines, trigger.LatencyPerToken)})
	var firstToken, perToken []signal.Bucket
	for _, s := range l.scrapes {
		firstToken, perToken = latency.Merge(firstToken, s.firstToken), latency.Merge(perToken, s.perToken)
	}
	saturation := max(overTarget(firstToken, c.settings.FirstTokenTarget), overTarget(perToken, c.settings.PerTokenTarget))
	l.saturations = slices.DeleteFunc(l.saturations, func(s timed[float64]) bool { return c.now-s.at >= llmdMeanSpan })
	l.saturations = append(l.saturations, timed[float64]{c.now, min(saturation, llmdMostSaturation)})
}

// overTarget interpolates as Prometheus's histogram_quantile does.
func overTarget(buckets []signal.Bucket, target time.Duration) float64 {
	rank := 0.0
	for _, bucket := range buckets {
		rank += llmdQuantile * bucket.Count
	}
	for _, bucket := range buckets {
		if rank <= bucket.Count && target > 0 {
			return (float64(bucket.Above) + float64(bucket.AtMost-bucket.Above)*rank/bucket.Count) / float64(target)
		}
		rank -= bucket.Count
	}
	return 0
}

func (l *llmd) asked() float64 {
	c := l.scraper.cluster
	saturation := 0.0
	for _, s := range l.saturations {
		saturation += s.value / float64(len(l.saturations))
	}
	ready, _ := c.count()
	asked := float64(c.wanted)
	switch {
	case saturation > llmdHigh:
		asked = max(asked, float64(ready)*saturation/llmdHigh)
	case saturation < llmdLow:
		asked *= saturation / llmdLow
	}
	return asked
}
