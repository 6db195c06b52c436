package latency_test

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/trigger"
)

func TestPercentileAndWhatItProves(t *testing.T) {
	const s, top = time.Second, signal.Unbounded
	for name, c := range map[string]struct {
		buckets            [][3]time.Duration
		p99, above, atMost time.Duration
	}{
		"interpolated":      {[][3]time.Duration{{0, s, 98}, {s, 3 * s, 2}}, 2 * s, s, 3 * s},
		"exactly 99 in 100": {[][3]time.Duration{{0, s, 99}, {s, top, 1}}, s, 0, s},
		"top bucket":        {[][3]time.Duration{{0, 60 * s, 95}, {60 * s, top, 5}}, 60 * s, 60 * s, top},
		"unlike pods":       {[][3]time.Duration{{0, 10 * s, 50}, {2 * s, 4 * s, 50}}, 2*s + 8*s*89/90, 2 * s, 10 * s},
	} {
		var buckets []signal.Bucket
		for _, b := range c.buckets {
			buckets = append(buckets, signal.Bucket{Above: b[0], AtMost: b[1], Count: float64(b[2])})
		}
		got := latency.Percentile(buckets, 99)
		if (got.Value-c.p99).Abs() > time.Microsecond || got.Above != c.above || got.AtMost != c.atMost {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAWindowFillsAndForgets(t *testing.T) {
	window, start := latency.NewWindow(trigger.Latency{Window: time.Minute, MinSamples: 20, Percentile: 99}), time.Unix(0, 0)
	for _, step := range []struct {
		second int
		count  float64
		want   signal.State
	}{{0, 19, signal.Empty}, {30, 1, signal.Known}, {59, 0, signal.Known}, {60, 0, signal.Empty}} {
		finished := []signal.Bucket{{AtMost: time.Second, Count: step.count}}
		if got := window.Observe(start.Add(time.Duration(step.second)*time.Second), finished); got.State != step.want {
			t.Errorf("%+v: got %s", step, got.State)
		}
	}
}
