package guard

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// briefTakeover is the least that a fleet is held for after a restart that lost nothing.
const briefTakeover = time.Minute

// takeover keeps a fleet that was found running until there is evidence of what it does.
type takeover struct {
	replicas int
	// at is on the evidence clock.
	at time.Duration
	// isSettled means that a takeover has ended, perhaps just before a restart. The load is then known.
	isSettled bool
}

func (t *takeover) begin(e *estimate.Estimate) {
	if e.Fleet.FirstCount {
		t.replicas, t.at = e.Fleet.Current, e.Clock.Evidence
	}
	// A user, or a replica of inferscale that knew better, may have shrunk the fleet. That must not be undone.
	t.replicas = min(t.replicas, e.Fleet.Current)
}

// end also leaves time for work that had just left the queue to show as running.
func (t *takeover) end(in input) time.Duration {
	length := in.plan.SettleTime
	if t.isSettled && in.Queue.SeesRunning {
		length = min(length, max(briefTakeover, in.plan.Cooldown, in.LongestJob.Bound))
	}
	return t.at + max(length, in.Queue.RunningLag)
}

func (t *takeover) expire(in input) {
	if in.Queue.State != signal.Unknown && in.Clock.Evidence >= t.end(in) {
		*t = takeover{isSettled: t.isSettled || in.Fleet.Counted}
	}
}

func (t *takeover) hold(in input) Hold {
	const reason = "replicas were running when this trigger was first seen"
	return Hold{Takeover, t.replicas, reason, in.Clock.WhenEvidence(t.end(in))}
}
