package metrics

import (
	"math"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/view/inspect"
	"github.com/inferscale/inferscale/internal/workload/history"
)

type declareFunc func(name, help string) *family

// scoreFamilies are the scorecard's counters, from which Prometheus keeps the long history.
type scoreFamilies struct {
	replicas, desired, busy, gpus, starts *family
	requests, late, allowedLate, killed   *family
}

func declareScores(declare declareFunc) scoreFamilies {
	return scoreFamilies{
		replicas: declare("inferscale_replica_seconds_total", "Time that replicas have had a node."),
		desired:  declare("inferscale_desired_replica_seconds_total", "Replica time that inferscale has asked for."),
		busy:     declare("inferscale_busy_replica_seconds_total", "Replica time that went to running work."),
		gpus:     declare("inferscale_gpu_seconds_total", "Time of the GPUs that the replicas asked for."),
		starts:   declare("inferscale_pod_starts_total", "Replicas that were created."),
		requests: declare("inferscale_requests_total", "Requests that have finished."),
		late:     declare("inferscale_late_requests_total", "Requests that missed a latency target."),
		killed:   declare("inferscale_killed_jobs_total", "Jobs that died with their pod."),
		allowedLate: declare("inferscale_allowed_late_ratio",
			"The share of requests that latencyPercentile allows to be late."),
	}
}

func (f *scoreFamilies) add(workload labels, w inspect.Workload) {
	total := w.History.Total()
	set := func(counter *family, needs history.Figures, value float64) {
		if total.Has&needs != 0 {
			counter.set(workload, rounded(value))
		}
	}
	set(f.replicas, history.HasReplicas, total.ReplicaSeconds)
	set(f.desired, history.HasDesired, total.DesiredSeconds)
	set(f.busy, history.HasBusy, total.BusySeconds)
	set(f.gpus, history.HasGPUs, total.GPUSeconds)
	set(f.starts, history.HasStarts, total.Starts)
	set(f.requests, history.HasRequests, total.Requests)
	set(f.late, history.HasLate, total.Late)
	set(f.killed, history.HasKilled, total.Killed)
	if latency := &w.Shown[0].Config.Latency; latency.On {
		set(f.allowedLate, history.HasLate, latency.MissShare())
	}
}

// rounded keeps to four decimals, which makes a scrape shorter.
func rounded(value float64) float64 { return math.Round(value*1e4) / 1e4 }

// learnedFamilies are what learned sizing has measured. A guess is no measurement, and is left out.
type learnedFamilies struct{ service, longJob, startup *family }

func declareLearned(declare declareFunc) learnedFamilies {
	return learnedFamilies{
		service: declare("inferscale_learned_service_seconds", "The mean time that a request runs."),
		longJob: declare("inferscale_learned_long_job_seconds", "The run time of jobs at latencyPercentile."),
		startup: declare("inferscale_learned_startup_seconds", "The time that a pod takes to be ready."),
	}
}

func (f *learnedFamilies) add(trigger labels, learned *policy.Learned) {
	if learned == nil {
		return
	}
	if learned.HasMeasuredServiceTime() {
		f.service.set(trigger, rounded(learned.ServiceTime().Seconds()))
	}
	if learned.HasMeasuredStartupTime() {
		f.startup.set(trigger, seconds(learned.StartupTime()))
	}
	if lengths := learned.Lengths(); lengths.Timed > 0 {
		f.longJob.set(trigger, rounded(lengths.Percentile))
	}
}
