package policy

import (
	"cmp"
	"fmt"

	"github.com/inferscale/inferscale/internal/signal"
)

// decideJobs answers a ScaledJob from the queue alone: a hold or a correction would start Jobs with
// nothing to do.
func (r *round) decideJobs() {
	q := r.Queue
	perJob := cmp.Or(r.QueueTarget, r.Concurrency)
	running := q.Running
	if !q.SeesRunning {
		// KEDA subtracts running Jobs, so work that the source cannot see must be added back.
		running = float64(r.ready) * perJob
	}
	vote := Vote{Signal: Queue, Abstains: !q.HasValue(), Reason: q.Cause}
	if q.HasValue() {
		counted := r.fleet.runningShare * running
		vote.Replicas = replicasFor(q.Waiting+counted, perJob)
		vote.Reason = fmt.Sprintf("%s waiting + %s running that the scalingStrategy counts, at %s per Job",
			count(q.Waiting), count(counted), count(perJob))
		r.decision.Winner = Queue
	}
	r.decision.Votes, r.decision.Replicas = []Vote{vote}, vote.Replicas

	r.Queue.Completed, r.Queue.Arrived, r.Queue.Progressed = 0, 0, false
	r.activation.awake = false
	r.wake()
	r.decision.Active = r.activation.awake
	if q.State == signal.Unknown && (!r.decision.Active || q.Waiting == 0) {
		r.decision.Fault = q.Cause
	}
}
