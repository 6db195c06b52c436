package policy

import (
	"fmt"
	"math"

	"github.com/inferscale/inferscale/internal/signal"
)

// replicasFor rounds up, but not for a floating-point crumb: 21 at 0.7 each is 30.
func replicasFor(work, perReplica float64) int {
	if work <= 0 {
		return 0
	}
	return int(min(max(math.Ceil(work/perReplica-1e-9), 1), maxReplicas))
}

// moved reports work that came and went between two samples.
func moved(q signal.Queue) bool {
	return q.Completed > 0 || q.Progressed || q.Arrived > 0 && q.Demand() == 0
}

func (r *round) queueVote(perReplica float64) Vote {
	q := r.Queue
	vote := Vote{Signal: Queue, Replicas: replicasFor(q.Demand(), perReplica)}
	switch {
	case !q.HasValue():
		vote.Abstains, vote.Reason = true, q.Cause
	case vote.Replicas == 0 && moved(q):
		vote.Replicas, vote.Reason = 1, "work came and went between samples"
	default:
		vote.Reason = fmt.Sprintf("%s at %s per replica", describeQueue(q), count(perReplica))
	}
	return vote
}

func describeQueue(q signal.Queue) string {
	text := count(q.Waiting) + " waiting"
	if q.SeesRunning || q.Running > 0 {
		text += " + " + count(q.Running) + " running"
	}
	if q.Partial {
		text = "at least " + text
	}
	return text
}
