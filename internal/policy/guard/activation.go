package guard

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
)

const noWork = "inactive: there is no work"

// activation is whether the workload should have any replica at all. Only the queue and the forecast wake it.
type activation struct {
	awake bool
	// unservedSince is set while the workload is awake and no pod is ready.
	unservedSince estimate.Moment
	// waitingSince ages the queue of a source that has no timestamps.
	waitingSince estimate.Moment
	// drainedSince is set while nothing keeps the workload awake but the age of the reading.
	drainedSince estimate.Moment
}

// wake wakes the workload if it has cause to, and returns why it is active or not. moved means that work
// came and went since the previous sample.
func (a *activation) wake(in input, moved bool) (reason string) {
	e := in.Estimate
	now := estimate.MomentAt(e.Clock.Covered)
	switch {
	case e.Queue.Waiting > 0 && !a.waitingSince.Set:
		a.waitingSince = now
	case e.Queue.Waiting == 0 && e.Queue.State != signal.Unknown:
		a.waitingSince = estimate.Moment{}
	}

	reason = "active until the work is drained and the answer is zero"
	if !a.awake {
		a.awake, reason = a.causeToWake(in, moved)
	}

	switch {
	case e.Fleet.Ready > 0:
		a.unservedSince = estimate.Moment{}
	case a.awake && !a.unservedSince.Set:
		a.unservedSince = now
	}
	return reason
}

// sleepIfDrained goes only by a reading that was taken after the last hold ended. An older one may come
// from a server that has since taken work and become slow to answer.
func (a *activation) sleepIfDrained(e *estimate.Estimate, answer *Answer) {
	isDrained := e.Queue.State != signal.Unknown && e.Queue.Demand() == 0
	if !a.awake || !isDrained || answer.Replicas > 0 {
		a.drainedSince = estimate.Moment{}
		return
	}
	if !a.drainedSince.Set {
		a.drainedSince = estimate.MomentAt(e.Clock.Covered)
	}
	if e.Queue.Age > e.Clock.Covered-a.drainedSince.At {
		answer.add(Hold{Kind: RunningWork, Replicas: 1, Reason: "waiting for a newer reading before going to sleep"})
		return
	}
	*a = activation{}
	answer.Activation = noWork
}

func (a *activation) causeToWake(in input, moved bool) (wake bool, reason string) {
	e, config := in.Estimate, in.config
	q, depth := e.Queue, config.ActivationDepth
	waited := max(q.OldestAge, e.Clock.Covered-a.waitingSince.At)
	switch {
	case q.Running > 0:
		return true, "active: work is running"
	case q.Waiting > depth:
		return true, fmt.Sprintf("active: %s waiting is above activationQueueDepth %s",
			words.Count(q.Waiting), words.Count(depth))
	case q.Stranded > 0:
		return true, "active: abandoned or stuck work needs a replica to recover it"
	case moved:
		return true, "active: work came and went between samples"
	case q.Waiting > 0 && config.ActivationMaxWait > 0 && waited >= config.ActivationMaxWait:
		return true, "active: the oldest item has waited " + words.Duration(waited)
	case forecastHold(in).Replicas > 0:
		return true, "active: load is expected"
	case q.Waiting > 0:
		return false, fmt.Sprintf("inactive: %s waiting is not above activationQueueDepth %s",
			words.Count(q.Waiting), words.Count(depth))
	case q.State == signal.Unknown:
		return false, "inactive: the queue cannot be read, so nothing can wake the workload"
	}
	return false, noWork
}
