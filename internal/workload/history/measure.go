package history

import (
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// scoreOf takes a sample to stand for the seconds since the one before.
func scoreOf(s *Sample, seconds float64) Score {
	score := Score{Seconds: seconds}
	if s.HasAnswer {
		score.DesiredSeconds = seconds * float64(s.Desired)
		score.Has |= HasDesired
	}
	if s.Observation.Fleet.State == signal.Known {
		addFleet(&score, s)
	}
	if !s.HasAnswer {
		// With no answer the fleet stays as it is, so nothing is saved.
		score.DesiredSeconds = score.ReplicaSeconds
	}
	addRequests(&score, s)
	return score
}

func addFleet(score *Score, s *Sample) {
	fleet := &s.Observation.Fleet
	replicas, gpus := fleet.Ready+fleet.Terminating, 0
	if fleet.Pods != nil {
		replicas, gpus = countPlaced(fleet.Pods)
	}
	score.ReplicaSeconds = score.Seconds * float64(replicas)
	score.GPUSeconds = score.Seconds * float64(gpus)
	score.PeakReplicas = float64(max(replicas-fleet.Terminating, 0))
	score.Has |= HasReplicas
	// Only a source that follows single jobs, or their pods, can tell that one was killed.
	traits := &s.Config.Traits
	if fleet.Pods != nil && fleet.Job == nil && (traits.TimesJobs || traits.PodsHoldJobs) {
		score.Killed = s.Observation.Killed
		score.Has |= HasKilled
	}
	if gpus > 0 {
		score.Has |= HasGPUs
	}
	if busy, isKnown := busyReplicas(s); isKnown {
		score.BusySeconds = score.Seconds * min(busy, float64(max(replicas-fleet.Starting+fleet.Unplaced, 0)))
		score.WatchedSeconds = score.ReplicaSeconds
		score.Has |= HasBusy
	}
}

// countPlaced leaves out the pods that wait for a node, since those hold no GPU.
func countPlaced(pods []signal.Pod) (replicas, gpus int) {
	for i := range pods {
		if !pods[i].Unplaced {
			replicas++
		}
		for member := range pods[i].Members() {
			if !member.Unplaced {
				gpus += int(member.GPUs)
			}
		}
	}
	return replicas, gpus
}

// busyReplicas is the replicas that the running work fills. A model server is full at the load that it can
// serve within its targets.
func busyReplicas(s *Sample) (replicas float64, isKnown bool) {
	queue := &s.Observation.Queue
	if queue.State == signal.Unknown {
		return 0, false
	}
	if learned := s.Decision.Learned; learned != nil && learned.Servers != nil {
		servers := learned.Servers
		return servers.Load.Now / servers.Capacity.Rate, servers.Learned
	}
	return queue.Running / s.Config.Slots(), queue.SeesRunning
}

func addRequests(score *Score, s *Sample) {
	o := s.Observation
	learned, form := s.Decision.Learned, s.Config.Traits.Latency
	switch {
	case learned != nil && learned.Servers != nil:
		score.Requests, score.Late = learned.Servers.Round.Requests, learned.Servers.Round.Late
		score.JudgedRequests = score.Requests
		score.Has |= HasRequests | HasLate | LateIsEstimated
		if learned.Servers.Round.IsBound {
			score.Has |= LateLeavesOutLost
		}
	case form == trigger.LatencyHistogram && o.Latency.State != signal.Unknown,
		form == trigger.LatencyEstimated && (o.Jobs.Timed || o.Queue.SeesCompleted):
		addJudged(score, s)
	case o.Queue.SeesCompleted && o.Queue.HasValue():
		score.Requests = o.Queue.Completed
		score.Has |= HasRequests
	}
}

// addJudged counts a request as late only if its whole bucket lies beyond the target.
func addJudged(score *Score, s *Sample) {
	o, target := s.Observation, s.Config.Latency.Target
	score.Has |= HasRequests | HasLate
	for _, bucket := range o.Latency.Finished {
		score.Requests += bucket.Count
		if bucket.Above >= target {
			score.Late += bucket.Count
		} else if bucket.AtMost > target {
			score.Has |= LateIsLowerBound
		}
	}
	score.JudgedRequests = score.Requests
	isExact := s.Config.Traits.Latency == trigger.LatencyHistogram || o.Jobs.Timed && o.Jobs.AtMost == ""
	if score.Requests > 0 && !isExact {
		score.Has |= LateIsEstimated
	}
}

// countStarts counts the replicas that are new. Those of the first reading were found, and not started.
func countStarts(before, after []signal.Pod) (starts float64) {
	isSameReading := len(before) == len(after) && (len(after) == 0 || &before[0] == &after[0])
	if before == nil || isSameReading {
		return 0
	}
	// A StatefulSet gives a new pod the name of the old one.
	created := make(map[string]int64, len(before))
	for i := range before {
		created[before[i].Name] = before[i].Created.Unix()
	}
	for i := range after {
		at, isKnown := created[after[i].Name]
		if (!isKnown || at != after[i].Created.Unix()) && after[i].Phase != signal.PodTerminating {
			starts++
		}
	}
	return starts
}
