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

const (
	warnIdlePods = "ready pods stay idle while work waits, so no more are started: look for a limit in the queue, " +
		"such as few message groups or partitions, and check that every pod consumes it"
	warnSerial = "jobs end one at a time however many pods are ready, so no more are started: " +
		"spread the work over more partitions or message groups"
)

// limitToWhatMayRun asks for no replica that would be idle, by the queue's own limit or by what pods are seen to do.
func (p *Plan) limitToWhatMayRun(in Input) {
	if most := in.Queue.MaxRunning; most > 0 {
		p.limitTo(estimate.ReplicasFor(most, in.Config.LeastSlots()),
			"the queue's own limit lets only "+words.Count(most)+" run at once")
	}
	found := in.Unhelped
	if found.Replicas == 0 {
		return
	}
	p.limitTo(found.Replicas, fmt.Sprintf("only %s got work while it waited, and %d more is kept as a probe",
		words.Counted(found.Working, "replica"), found.Replicas-found.Working))
	if found.IsInferred {
		p.Warnings = append(p.Warnings, warnSerial)
	} else {
		p.Warnings = append(p.Warnings, warnIdlePods)
	}
}

func (p *Plan) limitTo(replicas int, reason string) {
	p.Headroom.Replicas = min(p.Headroom.Replicas, replicas)
	p.Occupied = min(p.Occupied, replicas)
	p.Outlook.LimitTo(replicas)
	for i := range p.Votes {
		if vote := &p.Votes[i]; vote.Replicas > replicas {
			vote.Replicas = replicas
			vote.Reason += ", but " + reason
		}
	}
}
