package workloadtest

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/workload"
)

// BatchRef is a queue whose target no cold start fits in.
func BatchRef() workload.Ref {
	return workload.Ref{Namespace: "ml", Name: "batch", Metadata: map[string]string{
		"queueSource": "redis", "redisURL": "redis://queue.test:6379", "redisLayout": "bullmq", "redisQueue": "batch",
		"latencyTarget": "1m",
	}}
}

// BatchSample has some jobs of 20 s that have finished since the previous sample, or none.
func BatchSample(finished float64) source.Sample {
	sample := source.Sample{
		Queue: signal.Queue{Status: signal.OK(), Completed: finished, SeesRunning: true, SeesCompleted: true},
		Jobs:  signal.Jobs{Timed: true},
	}
	if finished > 0 {
		sample.Jobs.Finished = []signal.Job{{Run: 20 * time.Second, Count: finished}}
	}
	return sample
}

// RunBatch has a job of BatchRef end at each sample for five minutes.
func (r *Registry) RunBatch() {
	r.SetFor(BatchRef(), BatchSample(1))
	time.Sleep(5 * time.Minute)
	r.SetFor(BatchRef(), BatchSample(0))
}
