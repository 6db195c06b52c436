package history

import (
	"slices"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	maxLateJobs = 10
	// A recording keeps its last maxRecorded jobs, and ends once nobody has read it for recordingPatience.
	maxRecorded       = 8192
	recordingPatience = 5 * time.Minute
)

// Jobs keeps a workload's last late jobs and, only while somebody reads them, all its finished ones. It is
// safe for concurrent use, and is not saved. The zero value is empty.
type Jobs struct {
	mu   sync.Mutex
	late []LateJob
	// recording is nil while nobody records.
	recording *recording
}

// LateJob is a job that missed the latency target.
type LateJob struct {
	signal.Job
	// AtMost is that of signal.Jobs.
	AtMost string
}

// Batch is what one sample saw of the jobs that ended.
type Batch struct {
	Finished []signal.Job
	// AtMost and Untimed are those of signal.Jobs.
	AtMost  string
	Untimed float64
	// Fault, if set, says why no job could be timed.
	Fault string
	at    time.Time
}

// recording is shared by all who read it. Each keeps its own place, so a slow one holds nothing up.
type recording struct {
	// batches has every sample with news that came after from, and no later than to.
	batches  []Batch
	from, to time.Time
	// size counts the batches and their jobs.
	size   int
	readAt time.Time
}

// Add takes in the jobs of a sample.
func (j *Jobs) Add(o *signal.Observation, config *trigger.Config) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// A target for the latency that a server reports says nothing of the queue's jobs.
	if config.Traits.Latency == trigger.LatencyEstimated {
		j.addLate(&o.Jobs, config.Latency.Target)
	}
	if j.recording != nil && time.Since(j.recording.readAt) > recordingPatience {
		j.recording = nil
	}
	if j.recording != nil {
		j.recording.add(batchOf(o))
	}
}

func (j *Jobs) addLate(jobs *signal.Jobs, target time.Duration) {
	for _, job := range jobs.Finished {
		if job.Wait+job.Run <= target {
			continue
		}
		if len(j.late) == maxLateJobs {
			j.late = slices.Delete(j.late, 0, 1)
		}
		j.late = append(j.late, LateJob{job, jobs.AtMost})
	}
}

// Late returns the last late jobs that ended within a day, oldest first.
func (j *Jobs) Late(now time.Time) []LateJob {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.late), func(job LateJob) bool { return now.Sub(job.Ended) > Day })
}

func batchOf(o *signal.Observation) Batch {
	batch := Batch{Finished: o.Jobs.Finished, AtMost: o.Jobs.AtMost, Untimed: o.Jobs.Untimed}
	switch {
	case o.Jobs.Timed, o.Queue.State == signal.Empty:
	case o.Queue.State == signal.Unknown:
		batch.Fault = o.Queue.Cause
	default:
		batch.Untimed, batch.Fault = o.Queue.Completed, "the source cannot follow single jobs: see inferscale explain"
	}
	return batch
}

func (r *recording) add(batch Batch) {
	// A reader's place is a time, so each sample gets a later one, even if the clock steps back.
	r.to = moments.Latest(wallClock(), r.to.Add(time.Nanosecond))
	if len(batch.Finished) == 0 && batch.Untimed == 0 && batch.Fault == "" {
		return
	}
	batch.at = r.to
	r.batches = append(r.batches, batch)
	r.size += 1 + len(batch.Finished)
	for r.size > maxRecorded {
		oldest := r.batches[0]
		r.batches = r.batches[1:]
		r.size -= 1 + len(oldest.Finished)
		r.from = oldest.at
	}
}

// wallClock leaves out the monotonic reading, which a reader's copy of the time would lack.
func wallClock() time.Time { return time.Now().Round(0) }

// Record starts or prolongs the recording. It returns the batches after a time, which is the previous call's
// to, or zero for a new reader. If from is not that time, the jobs in between are lost.
func (j *Jobs) Record(after time.Time) (batches []Batch, from, to time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.recording == nil {
		now := wallClock()
		j.recording = &recording{from: now, to: now}
	}
	r := j.recording
	r.readAt = time.Now()
	from = moments.Latest(after, r.from)
	if after.IsZero() || after.After(r.to) {
		from = r.to
	}
	first := slices.IndexFunc(r.batches, func(batch Batch) bool { return batch.at.After(from) })
	if first >= 0 {
		batches = slices.Clone(r.batches[first:])
	}
	return batches, from, r.to
}
