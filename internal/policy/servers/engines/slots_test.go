package engines

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

func TestOnlyAQueueAtACountThatIsNeverPassedProvesSlots(t *testing.T) {
	decoding := signal.EngineWork{Completed: 5, OutputTokens: 1000}
	for name, c := range map[string]struct {
		reading signal.Engine
		want    Limit
	}{
		"a queue":      {signal.Engine{Running: 32, Waiting: 4, EngineWork: decoding}, LimitSlots},
		"no queue":     {signal.Engine{Running: 32, EngineWork: decoding}, LimitUntried},
		"a full cache": {signal.Engine{Running: 32, Waiting: 4, CacheUse: 0.99, EngineWork: decoding}, LimitUntried},
		"a prefill pod": {
			signal.Engine{Running: 3, Waiting: 4, EngineWork: signal.EngineWork{Completed: 5, OutputTokens: 5}}, LimitUntried,
		},
	} {
		var config trigger.Scaling
		config.Latency.Window = time.Minute
		var slots slotLimit
		for range 10 {
			slots.observe(&c.reading, &Sample{Config: &config})
		}
		if got := slots.presumed(&config); got.basis != c.want || got.count < c.reading.Running {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}
