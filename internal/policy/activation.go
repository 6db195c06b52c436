package policy

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/signal"
)

// activation is whether the workload should exist at all. Only the queue wakes it.
type activation struct {
	awake bool
	// unservedSince is set while the workload is awake and no pod is ready.
	unservedSince optionalMoment
	// waitingSince ages the queue of a source that has no timestamps.
	waitingSince optionalMoment
}

func (r *round) wake() {
	a, q := &r.activation, r.Queue
	switch {
	case q.Waiting > 0 && !a.waitingSince.set:
		a.waitingSince = moment(r.clock)
	case q.Waiting == 0 && q.State != signal.Unknown:
		a.waitingSince = optionalMoment{}
	}
	if a.awake {
		r.decision.Activation = "active until the work is drained and the answer is zero"
	} else {
		a.awake, r.decision.Activation = r.reasonToWake()
	}
	switch {
	case r.ready > 0:
		a.unservedSince = optionalMoment{}
	case a.awake && !a.unservedSince.set:
		a.unservedSince = moment(r.clock)
	}
}

func (r *round) reasonToWake() (wake bool, reason string) {
	q := r.Queue
	waited := max(q.OldestAge, r.clock-r.activation.waitingSince.at)
	switch {
	case q.Running > 0:
		return true, "active: work is running"
	case q.Demand() > r.ActivationDepth:
		return true, fmt.Sprintf("active: %s waiting is above activationQueueDepth %s", count(q.Demand()), count(r.ActivationDepth))
	case moved(q):
		return true, "active: work came and went between samples"
	case q.Waiting > 0 && r.ActivationMaxWait > 0 && waited >= r.ActivationMaxWait:
		return true, "active: the oldest item has waited " + brief(waited)
	case q.Waiting > 0:
		return false, fmt.Sprintf("inactive: %s waiting is not above activationQueueDepth %s", count(q.Waiting), count(r.ActivationDepth))
	case q.State == signal.Unknown:
		return false, "inactive: the queue cannot be read, so nothing can wake the workload"
	}
	return false, "inactive: there is no work"
}

func (r *round) settleActivation() {
	if r.activation.awake && r.decision.Replicas == 0 && r.Queue.Demand() == 0 && r.Queue.State != signal.Unknown {
		r.activation = activation{}
		r.decision.Activation = "inactive: there is no work"
	}
	r.decision.Active = r.activation.awake
}
