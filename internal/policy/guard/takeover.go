package guard

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// takeover keeps a fleet that was found running until there is evidence of what it does.
type takeover struct {
	replicas int
	// at is on the evidence clock.
	at time.Duration
}

func (t *takeover) begin(e *estimate.Estimate) {
	if e.Fleet.FirstCount {
		*t = takeover{replicas: e.Fleet.Current, at: e.Clock.Evidence}
	}
	// Another replica of inferscale may know better and have shrunk the fleet. That must not be undone.
	t.replicas = min(t.replicas, e.Fleet.Current)
}

// end also leaves time for work that had just left the queue to show as running.
func (t *takeover) end(in input) time.Duration {
	return t.at + max(in.plan.SettleTime, in.Queue.RunningLag)
}

func (t *takeover) expire(in input) {
	if in.Queue.State != signal.Unknown && in.Clock.Evidence >= t.end(in) {
		*t = takeover{}
	}
}

func (t *takeover) hold(in input) Hold {
	const reason = "replicas were running when this trigger was first seen"
	return Hold{Takeover, t.replicas, reason, in.Clock.WhenEvidence(t.end(in))}
}

// leastLossHold applies where the cooldown is shorter. It gives workers time to reconnect and report.
const leastLossHold = time.Minute

// dataLoss keeps the answer after a source has lost its data, which makes a busy queue look empty.
type dataLoss struct {
	replicas int
	// at is on the evidence clock.
	at    time.Duration
	cause string
}

func (d *dataLoss) begin(e *estimate.Estimate, lastAnswer int) {
	// Nothing can be running on a workload that sleeps.
	if e.Queue.DataLoss == "" || e.Fleet.Current == 0 {
		return
	}
	*d = dataLoss{replicas: max(e.Fleet.Current, lastAnswer), at: e.Clock.Evidence, cause: e.Queue.DataLoss}
}

func (d *dataLoss) end(in input) time.Duration {
	return d.at + max(in.plan.SettleTime, in.config.ServiceTime, leastLossHold)
}

func (d *dataLoss) expire(in input) {
	if in.Clock.Evidence >= d.end(in) {
		*d = dataLoss{}
	}
}

func (d *dataLoss) hold(in input) Hold {
	if d.replicas == 0 {
		return Hold{}
	}
	reason := d.cause + ", so work may be running out of sight"
	return Hold{Takeover, d.replicas, reason, in.Clock.WhenEvidence(d.end(in))}
}
