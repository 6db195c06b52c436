package signal

import (
	"cmp"
	"strings"
	"time"
)

// handOverTime is how long a worker may take to pass a job that it has taken to its model server.
const handOverTime = time.Second

// JoinQueues adds the pods' own queues to an upstream source's, and counts nothing twice: what the
// upstream calls running is inside the pods. holdsRequests is that trait of the upstream source.
func JoinQueues(upstream, pods Queue, holdsRequests bool) Queue {
	status := joinStatus(upstream.Status, pods.Status)
	upstream, pods = upstream.Meaningful(), pods.Meaningful()

	q := upstream
	q.Status = status
	q.Waiting = upstream.Waiting + pods.Waiting
	q.Running = max(upstream.Running-pods.Waiting-pods.Stranded, pods.Running)
	q.Stranded = upstream.Stranded + pods.Stranded
	q.FullPodRuns = pods.FullPodRuns
	q.DataLoss = cmp.Or(upstream.DataLoss, pods.DataLoss)
	if !upstream.SeesRunning {
		// What left the upstream queue shows only in the next reading of the pods.
		q.RunningLag = pods.RunningLag + pods.Age + handOverTime
	}
	if holdsRequests && pods.State == Empty {
		// A gateway counts the requests that it holds for a first pod as in flight.
		q.Waiting, q.Running = q.Demand(), 0
	}
	// A gateway's count includes requests that it turned away, so the pods' is the better one.
	if pods.SeesCompleted && (holdsRequests || !upstream.SeesCompleted) {
		q.Completed, q.SeesCompleted = pods.Completed, true
	}
	q.SeesRunning = upstream.SeesRunning || pods.SeesRunning
	q.Progressed = upstream.Progressed || pods.Progressed || upstream.Completed+pods.Completed > 0
	q.OldestAge = max(upstream.OldestAge, pods.OldestAge)
	return q
}

// Meaningful returns the reading with its values cleared, if they mean nothing.
func (q Queue) Meaningful() Queue {
	if q.HasValue() {
		return q
	}
	return Queue{Status: q.Status, DataLoss: q.DataLoss}
}

func joinStatus(a, b Status) Status {
	joined := Status{State: Empty, Age: max(a.Age, b.Age), Overdue: a.Overdue || b.Overdue}
	switch {
	case a.State == Unknown || b.State == Unknown:
		joined.State, joined.Partial = Unknown, a.HasValue() || b.HasValue()
	case a.State == Known || b.State == Known:
		joined.State = Known
	}
	var causes []string
	for _, status := range []Status{a, b} {
		if status.State == joined.State && status.Cause != "" {
			causes = append(causes, status.Cause)
		}
	}
	joined.Cause = strings.Join(causes, "; ")
	return joined
}
