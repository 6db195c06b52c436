package latency

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Estimator fills in what a trigger's sources leave out: the age of the oldest waiting item, and with
// latencySource queue, the latency. That is measured where the source times jobs, and else estimated from
// its counts.
type Estimator struct {
	config *trigger.Scaling
	ledger Ledger
	window *Window
	// recent takes the window's place under learned sizing. Fixed sizing judges each step by the window,
	// which must therefore hold nothing older.
	recent *recentJobs
	// estimatedUntil is when the last request whose time is an estimate leaves the window.
	estimatedUntil time.Time
}

// NewEstimator returns an estimator for one trigger.
func NewEstimator(config *trigger.Scaling) *Estimator {
	return &Estimator{config: config, window: NewWindow(config.Latency)}
}

// Complete must see every observation, in order.
func (e *Estimator) Complete(now time.Time, observation *signal.Observation) {
	form, queue := e.config.Traits.Latency, &observation.Queue
	if form == trigger.LatencyOff {
		return
	}
	if observation.Latency.NoSeries && queue.IsIdle() {
		observation.Latency = signal.Latency{Status: signal.Nothing("there are no requests to measure")}
	}
	counted := e.count(now, queue)
	if form != trigger.LatencyEstimated {
		return
	}

	var reading signal.Latency
	switch {
	case observation.Jobs.Timed:
		reading = e.measure(now, observation.Jobs.Possible())
	case queue.State != signal.Known:
	case queue.SeesCompleted:
		reading = e.estimate(now, counted)
	default:
		reading.Status = signal.Nothing("this source does not count completions, so latency cannot be estimated")
	}
	if queue.State != signal.Known {
		reading = signal.Latency{Status: signal.Status{State: queue.State, Cause: queue.Cause}}
	}
	observation.Latency = reading
}

// count ages the queue by its counts, and returns the work that finished by them.
func (e *Estimator) count(now time.Time, queue *signal.Queue) []signal.Bucket {
	if queue.State != signal.Known {
		return nil
	}
	if !queue.SeesCompleted {
		// Work that is replaced as fast as it leaves would look as if it stood still and aged.
		e.ledger = Ledger{}
		return nil
	}
	finished, oldestWait := e.ledger.Observe(now, *queue)
	queue.OldestAge = cmp.Or(queue.OldestAge, oldestWait)
	return finished
}

func (e *Estimator) estimate(now time.Time, counted []signal.Bucket) signal.Latency {
	if len(counted) > 0 {
		e.estimatedUntil = now.Add(e.config.Latency.Window)
	}
	reading := e.window.Observe(now, counted)
	reading.Basis = signal.FromCounts
	return reading
}

func (e *Estimator) measure(now time.Time, jobs signal.Jobs) signal.Latency {
	config := e.config.Latency
	finished := bucketsOf(jobs.Finished, config.Target)
	if e.config.Learned() {
		if e.recent == nil && len(finished) == 0 {
			return tooFew()
		}
		if e.recent == nil {
			e.recent = new(recentJobs)
		}
		reading := e.recent.observe(config, now, jobs)
		reading.Finished = finished
		return reading
	}

	if jobs.AtMost != "" && len(finished) > 0 {
		e.estimatedUntil = now.Add(config.Window)
	}
	reading := e.window.Observe(now, finished)
	reading.Basis = signal.FromJobs
	if now.Before(e.estimatedUntil) {
		reading.Basis = signal.FromCounts
	}
	return reading
}
