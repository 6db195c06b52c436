package latency

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Estimator fills in what a trigger's sources leave out: the age of the oldest waiting item, and
// with latencySource queue, the latency.
type Estimator struct {
	form   trigger.LatencyForm
	ledger Ledger
	window *Window
}

// NewEstimator returns an estimator for one trigger.
func NewEstimator(config *trigger.Scaling) *Estimator {
	return &Estimator{form: config.Traits.Latency, window: NewWindow(config.Latency.Window, config.Latency.MinSamples)}
}

// Complete must see every observation, in order.
func (e *Estimator) Complete(now time.Time, observation *signal.Observation) {
	if e.form == trigger.LatencyOff {
		return
	}
	queue := &observation.Queue
	if observation.Latency.NoSeries && queue.IsIdle() {
		observation.Latency = signal.Latency{Status: signal.Nothing("there are no requests to measure")}
	}
	estimate := signal.Latency{Status: signal.Status{State: queue.State, Cause: queue.Cause}}
	if queue.State == signal.Known && !queue.SeesCompleted {
		// Work that is replaced as fast as it leaves would look as if it stood still and aged.
		e.ledger = Ledger{}
		estimate.Status = signal.Status{
			State: signal.Empty, Cause: "this source does not count completions, so latency cannot be estimated",
		}
	} else if queue.State == signal.Known {
		finished, oldestWait := e.ledger.Observe(now, *queue)
		queue.OldestAge = cmp.Or(queue.OldestAge, oldestWait)
		if e.form == trigger.LatencyEstimated {
			estimate = e.window.Observe(now, finished)
		}
	}
	if e.form == trigger.LatencyEstimated {
		observation.Latency = estimate
	}
}
