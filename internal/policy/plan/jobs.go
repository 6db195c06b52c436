package plan

import (
	"cmp"
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// JobsVote answers a ScaledJob from the queue alone, since any more would start Jobs with nothing to do.
func JobsVote(in Input) Vote {
	q := in.Queue
	if !q.HasValue() {
		return Abstain(Queue, q.Cause)
	}
	perJob := cmp.Or(in.Config.QueueTarget, in.Config.Slots())
	running := q.Running
	if !q.SeesRunning {
		// KEDA subtracts running Jobs, so work that the source cannot see must be added back.
		running = float64(in.Fleet.Ready) * perJob
	}
	counted := in.Fleet.RunningShare * running
	return Vote{
		Signal: Queue, Replicas: estimate.ReplicasFor(q.Waiting+counted, perJob),
		Reason: fmt.Sprintf("%s waiting + %s running that the scalingStrategy counts, at %s per Job",
			words.Count(q.Waiting), words.Count(counted), words.Count(perJob)),
	}
}
