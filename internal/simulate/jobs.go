package simulate

import (
	"math"
	"slices"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// heartbeat is the seconds between two reports of a worker, and heartbeatLag how late they show a job.
	heartbeat, heartbeatLag = 2, 3
	byHeartbeats            = "heartbeats count jobs and do not name them"
)

// jobTimes is what a source has recorded of single jobs.
type jobTimes struct {
	// byHeartbeat means that the source knows only how many jobs each pod started and ended between two
	// heartbeats, as with Celery on its defaults. Otherwise each job has timestamps, as with BullMQ and RQ.
	byHeartbeat bool
	// running is in the order of starting, so the longest comes first.
	running []runningJob
	// finished holds the jobs that no reading has collected.
	finished []signal.Job
}

type runningJob struct {
	request int
	pod     *pod
	// earliest is the soonest that any job which it could be mistaken for arrived.
	arrival, earliest, started float64
}

// seenAt is when the source takes something to have happened.
func (j *jobTimes) seenAt(moment float64) float64 {
	if !j.byHeartbeat {
		return moment
	}
	return (math.Floor(moment/heartbeat) + 0.5) * heartbeat
}

func (j *jobTimes) start(request int, on *pod, arrival, now float64) {
	j.running = append(j.running, runningJob{request, on, arrival, arrival, j.seenAt(now)})
}

func (j *jobTimes) finish(request int, on *pod, now float64) {
	// Heartbeats do not say which of a pod's jobs has ended, so the source takes the oldest.
	place := slices.IndexFunc(j.running, func(job runningJob) bool {
		return job.request == request && !j.byHeartbeat || job.pod == on && j.byHeartbeat
	})
	ended := j.running[place]
	j.running = slices.Delete(j.running, place, place+1)
	job := signal.Job{
		Wait: seconds(max(ended.started-ended.arrival, 0)), Run: seconds(j.seenAt(now) - ended.started), Count: 1,
	}
	if j.byHeartbeat {
		job.Margin = seconds(ended.arrival - ended.earliest + 2*heartbeat)
		for i := range j.running {
			if other := &j.running[i]; other.pod == on {
				other.earliest = min(other.earliest, ended.earliest)
			}
		}
	}
	j.finished = append(j.finished, job)
}

// readJobs reuses its slices at the next reading, since the policy keeps none.
func (s *scaler) readJobs() signal.Jobs {
	c := s.cluster
	s.runningFor = s.runningFor[:0]
	for _, job := range c.jobs.running {
		s.runningFor = append(s.runningFor, seconds(max(c.now-job.started, 0)))
	}
	reading := signal.Jobs{Timed: true, Finished: c.jobs.finished, RunningFor: s.runningFor}
	if c.jobs.byHeartbeat && len(reading.Finished) > 0 {
		reading.AtMost = byHeartbeats
	}
	c.jobs.finished = c.jobs.finished[:0]
	return reading
}
