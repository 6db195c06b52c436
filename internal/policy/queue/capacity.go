package queue

import (
	"cmp"
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// capacity notices a model server that queues work before it reaches concurrency, as one does when its
// KV cache is full.
type capacity struct {
	// fillsAt is the slots that a replica really has, or zero until it is seen to fill early.
	fillsAt float64
	// fullest is the most that a replica ran while the present queue has lasted.
	fullest float64
}

func (c *capacity) slots(config Config) float64 { return cmp.Or(c.fillsAt, config.Slots()) }

func (c *capacity) update(config Config, e *estimate.Estimate, flow Flow, wasWaiting bool) {
	q, m := e.Queue, flow.Model
	if !config.Traits.QueuesInPods || q.State != signal.Known || q.Running == 0 || e.Fleet.Ready == 0 {
		return
	}
	perReplica := q.Running / float64(e.Fleet.Ready)
	slots := m.Slots * math.Exp(flow.Seconds/capacityRecovery)

	var shown float64
	if wasWaiting && m.expectedWait(e) > m.Slack/queuedSlackDivisor {
		// The fullest moment and the fullest pod count, because a pod that has just joined is empty.
		c.fullest = max(c.fullest, perReplica, q.FullPodRuns)
		shown = c.fullest
	} else {
		// With no queue, what runs is only a lower bound.
		c.fullest = 0
		shown = max(perReplica, slots)
	}
	slots += estimate.SampleWeight(flow.Seconds, capacityServices*m.Service) * (shown - slots)

	c.fillsAt = max(slots, 1, config.Slots()/leastCapacityDivisor)
	if c.fillsAt >= config.Slots() {
		c.fillsAt = 0
	}
}
