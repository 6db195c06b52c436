package plan

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

const cameAndWent = "work came and went between samples"

// fixedVote divides the work by queueTarget.
func fixedVote(in input) Vote {
	q := in.Queue
	switch {
	case !q.HasValue():
		return abstain(Queue, q.Cause)
	case q.Demand() == 0 && q.Moved():
		return Vote{Signal: Queue, Replicas: 1, Reason: cameAndWent}
	}
	return Vote{
		Signal: Queue, Replicas: estimate.ReplicasFor(q.Demand(), in.config.QueueTarget),
		Reason: fmt.Sprintf("%s at %s per replica", words.Queue(q), words.Count(in.config.QueueTarget)),
	}
}
