package estimate

import (
	"cmp"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// longestMemory is how long one long job is a reason to expect another.
	longestMemory = 6 * time.Hour
	// longestMargin is how many times longer than the longest so far the next job is taken to run.
	longestMargin = 1.5
	// jobsToSettle is how many jobs must have ended for a one-in-a-hundred job to be likely among them.
	jobsToSettle = 100
)

// LongestJob compares a broker's jobs with the time that a pod gets to finish them.
type LongestJob struct {
	// Grace is the shortest grace period among the replicas, or zero if none is known.
	Grace time.Duration
	// Bound is how long a job could run, and Known how long one has run or the keys say that one does.
	Bound, Known time.Duration
	// IsSettled is false while a far longer job than Bound would be no surprise.
	IsSettled bool
}

// CouldOutlastGrace reports whether stopping a busy pod risks its job.
func (l LongestJob) CouldOutlastGrace() bool { return l.Grace > 0 && l.Bound > l.Grace }

func (l LongestJob) warnings() []string {
	if l.Grace == 0 || l.Known <= l.Grace {
		return nil
	}
	return []string{"jobs can run for longer than the pods' grace period of " + words.Duration(l.Grace) +
		", so a rollout or a node drain may kill one: raise terminationGracePeriodSeconds"}
}

// longestJob works under any sizing, from whatever the source shows.
type longestJob struct {
	// seen holds the seconds that single jobs are known to have run for.
	seen Peaks
	mean ServiceTime
	// demand and running are from the previous reading.
	demand, running float64
	// changedAt, on the evidence clock, is when a job last may have ended, or none ran.
	changedAt time.Duration
}

func (l *longestJob) update(config Config, e *Estimate, pods []signal.Pod) LongestJob {
	if e.Queue.State == signal.Known {
		l.observe(config, e)
	}
	seen := time.Duration(l.seen.Highest().Value) * time.Second
	longest := LongestJob{Grace: shortestGrace(pods), Known: max(seen, config.LongestJob), IsSettled: true}
	if config.LongestJob > 0 {
		longest.Bound = longest.Known
		return longest
	}

	longest.Bound = Duration(longestMargin * seen.Seconds())
	longest.IsSettled = l.mean.Timed >= jobsToSettle
	if !e.Jobs.Timed {
		mean, _ := l.mean.Estimate(config)
		longest.Bound = max(longest.Bound, Duration(trigger.LongJobFactor*mean))
		longest.Bound = max(longest.Bound, Duration(longestMargin*l.unchangedFor(e).Seconds()))
	}
	if !longest.IsSettled {
		longest.Known = max(longest.Known, config.StatedLongestJob())
		longest.Bound = max(longest.Bound, longest.Known)
	}
	if !longest.IsSettled && e.Queue.SeesCompleted && config.Latency.Kind == trigger.LatencyRequest {
		// Until the jobs have shown otherwise, one may take all the time that the target gives it.
		longest.Bound = max(longest.Bound, config.Latency.Target)
	}
	return longest
}

func (l *longestJob) observe(config Config, e *Estimate) {
	q := e.Queue
	running, ended := max(q.Running-q.Doubtful, 0), q.Completed
	if !q.SeesCompleted {
		// An arrival hides an ending, so this makes jobs look longer than they are. serviceTime is then better.
		ended = max(l.demand-q.Demand(), 0)
	}
	if q.SeesRunning && (q.SeesCompleted || config.ServiceTime == 0) {
		l.mean.Add(running*e.Clock.Step.Seconds(), max(running-l.running+ended, 0), ended, running)
	}
	mayHaveEnded := q.Moved() || running < l.running || !q.SeesCompleted && q.Demand() != l.demand
	if mayHaveEnded || l.running == 0 {
		l.changedAt = e.Clock.Evidence
	}
	l.demand, l.running = q.Demand(), running

	var longest time.Duration
	switch {
	case e.Jobs.Timed:
		for _, job := range e.Jobs.Finished {
			longest = max(longest, job.Run)
		}
		if len(e.Jobs.RunningFor) > 0 {
			longest = max(longest, e.Jobs.RunningFor[0])
		}
	case q.SeesCompleted:
		// Counts alone prove nothing, since they also stand still between two scrapes.
		longest = l.unchangedFor(e)
	}
	l.seen.Record(int(math.Ceil(longest.Seconds())), e.Clock, longestMemory)
}

// unchangedFor is how long the same jobs seem to have been running.
func (l *longestJob) unchangedFor(e *Estimate) time.Duration {
	return max(e.Clock.Evidence-l.changedAt-e.Queue.RunningLag, 0)
}

func shortestGrace(pods []signal.Pod) (shortest time.Duration) {
	for i := range pods {
		if pod := &pods[i]; pod.Phase != signal.PodTerminating {
			shortest = min(cmp.Or(shortest, pod.Grace), pod.Grace)
		}
	}
	return shortest
}
