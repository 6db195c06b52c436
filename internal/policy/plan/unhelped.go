package plan

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// These rules hold for every planner. They are about work that more replicas cannot help.

// allowForStrandedWork keeps one replica, since only a live worker can recover abandoned work.
func (p *Plan) allowForStrandedWork(in Input) {
	vote := &p.Votes[0]
	// Under some scaling strategies each poll would start one more Job.
	hasJob := in.Fleet.IsJob && in.Fleet.Current > 0
	if in.Queue.Stranded > 0 && vote.Replicas == 0 && !hasJob {
		vote.Replicas = 1
		vote.Reason = words.Count(in.Queue.Stranded) + " abandoned or stuck, and one replica is enough to recover them"
	}
}

// limitToWhatMayRun asks for no replica that the queue's own limit would leave idle.
func (p *Plan) limitToWhatMayRun(in Input) {
	if in.Queue.MaxRunning == 0 {
		return
	}
	limit := estimate.ReplicasFor(in.Queue.MaxRunning, in.Config.LeastSlots())
	p.Headroom.Replicas = min(p.Headroom.Replicas, limit)
	for i := range p.Votes {
		vote := &p.Votes[i]
		if vote.Replicas > limit {
			vote.Replicas = limit
			vote.Reason += fmt.Sprintf(", but the queue's own limit lets only %s run at once",
				words.Count(in.Queue.MaxRunning))
		}
	}
}
