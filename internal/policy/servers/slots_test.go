package servers

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

func TestOnlyAQueueAtACountThatIsNeverPassedProvesSlots(t *testing.T) {
	decoding := signal.EngineWork{Completed: 5, TokenGaps: 1000}
	for name, c := range map[string]struct {
		reading signal.Engine
		proves  bool
	}{
		"a queue":       {signal.Engine{Running: 32, Waiting: 4, EngineWork: decoding}, true},
		"no queue":      {signal.Engine{Running: 32, EngineWork: decoding}, false},
		"a full cache":  {signal.Engine{Running: 32, Waiting: 4, CacheUse: 0.99, EngineWork: decoding}, false},
		"a prefill pod": {signal.Engine{Running: 3, Waiting: 4, EngineWork: signal.EngineWork{Completed: 5}}, false},
	} {
		var config trigger.Scaling
		config.Latency.Window = time.Minute
		var slots slotLimit
		for range 10 {
			slots.observe(sample{Estimate: &estimate.Estimate{}, config: &config}, &c.reading)
		}
		if slots.hasShown() != c.proves || slots.most != c.reading.Running {
			t.Errorf("%s: got %+v", name, slots)
		}
	}
}
