package estimate

import (
	"cmp"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// maxValue is above any real count, and leaves room to add and multiply.
const maxValue = 1e15

// Sanitize makes a reading with an impossible value Unknown, and clears values that mean nothing.
func Sanitize(config Config, o *signal.Observation) {
	possible := func(value float64) bool { return value >= 0 && value < maxValue }
	q := &o.Queue
	for _, value := range [...]float64{
		q.Waiting, q.Running, q.Completed, q.Arrived, q.Doubtful, q.Stranded, q.MaxRunning, q.Upcoming,
	} {
		if !possible(value) {
			q.Status = signal.Failed("the queue reading is negative or not a number")
		}
	}
	*q = q.Meaningful()
	o.Jobs = o.Jobs.Possible()
	if o.Memory.HasValue() && !possible(o.Memory.Used) {
		o.Memory.Status = signal.Failed("the GPU memory reading is negative or not a number")
	}
	if o.Latency.HasValue() && (o.Latency.Above < 0 || o.Latency.AtMost < o.Latency.Above) {
		o.Latency.Status = signal.Failed("the latency reading is negative")
	}
	if q.State == signal.Unknown {
		q.Cause = cmp.Or(q.Cause, "no reading")
	}
	if o.Fleet.State == signal.Unknown {
		o.Fleet.Cause = cmp.Or(o.Fleet.Cause, "no reading")
	}
	sanitizeEngines(config, o)
}

// sanitizeEngines makes a reading with an impossible value Unknown. Token targets cannot be sized for without
// the engines, so the queue is then no more than a lower bound.
func sanitizeEngines(config Config, o *signal.Observation) {
	if !config.ReadsEngines() {
		return
	}
	if !o.Engines.IsPossible() {
		o.Engines = signal.Engines{Status: signal.Failed("an engine's reading is negative, absurdly large or not a number")}
	}
	if config.Sizing == trigger.TokenSizing && o.Engines.State == signal.Unknown && o.Queue.State != signal.Unknown {
		o.Queue.Partial = o.Queue.HasValue()
		o.Queue.State, o.Queue.Cause = signal.Unknown, cmp.Or(o.Engines.Cause, "no reading of the engines")
	}
}
