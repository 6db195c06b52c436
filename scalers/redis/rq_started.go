package redis

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/jobs"
)

const (
	// rqExecutionBytes is the length of an execution's id, a UUID without dashes.
	rqExecutionBytes = 32
	// rqEnqueueTime is more than a producer takes from making a job to putting it in the queue.
	rqEnqueueTime = time.Second
)

// rqJob is a job that has left the queue.
type rqJob struct {
	// entry is "ID", or "ID:EXECUTION" since RQ 2.
	entry string
	// expiry is in Unix seconds, or zero for a job in the intermediate list.
	expiry float64
	// registry is the key of started jobs that has the entry, or "" for a job in the intermediate list.
	registry string

	hash *goredis.SliceCmd
	// stillStarted asks the registry again. It is nil without one.
	stillStarted *goredis.FloatCmd
	// workerName is nil for an entry without an execution.
	workerName *goredis.StringCmd
}

// id allows for a colon in the id itself, as RQ 1 does.
func (j *rqJob) id() string {
	colon := len(j.entry) - rqExecutionBytes - 1
	if colon > 0 && j.entry[colon] == ':' {
		return j.entry[:colon]
	}
	return j.entry
}

// rqRegistration is one life of a worker, whose name may be used again.
type rqRegistration struct{ key, birth string }

// rqWorker is the fields of a worker's hash. Anyone may write them, so numbers are parsed leniently.
type rqWorker struct {
	Host      string `redis:"hostname"`
	Birth     string `redis:"birth"`
	State     string `redis:"state"`
	Queues    string `redis:"queues"`
	Succeeded string `redis:"successful_job_count"`
	Failed    string `redis:"failed_job_count"`
	// CurrentJob is gone in RQ 3, where a job's execution names its worker.
	CurrentJob string `redis:"current_job"`
}

var rqWorkerFields = []string{
	"hostname", "birth", "state", "queues", "successful_job_count", "failed_job_count", "current_job",
}

// appendJobs lists a job once, although it is in both keys if it moves during a read.
func (c *rqCommands) appendJobs(taken []rqJob, details *round) []rqJob {
	isStarted := make(map[string]bool)
	if c.started != nil && details.succeeded(c.started) {
		for _, started := range c.started.Val() {
			entry, _ := started.Member.(string)
			job := rqJob{entry: entry[:min(len(entry), 2*maxNameBytes)], expiry: started.Score, registry: c.registry}
			taken, isStarted[job.id()] = append(taken, job), true
		}
	}
	for _, id := range details.texts(c.takenIDs) {
		if !isStarted[id] {
			taken = append(taken, rqJob{entry: id[:min(len(id), 2*maxNameBytes)]})
		}
	}
	return taken
}

// describe lists the jobs with their workers, and counts the jobs that those have ended.
func (l *rq) describe(ctx context.Context, now time.Time, taken []rqJob, keys []string, queue *jobs.Queue) error {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	r := l.client.newRound()
	r.expectIDs(3 * (len(taken) + len(keys)))
	// The workers come first, so that a job which they count as ended is also seen to have.
	hashes := make([]*goredis.SliceCmd, len(keys))
	for i, key := range keys {
		hashes[i] = r.HMGet(ctx, key, rqWorkerFields...)
	}
	for i := range taken {
		job := &taken[i]
		job.hash = r.HMGet(ctx, l.prefix+"job:"+job.id(), "started_at", "created_at", "enqueued_at", "timeout")
		if job.registry != "" && len(job.entry) < 2*maxNameBytes { // A longer entry may have been cut.
			job.stillStarted = r.ZScore(ctx, job.registry, job.entry)
		}
		if job.entry != job.id() {
			job.workerName = r.HGet(ctx, l.prefix+"execution:"+job.entry, "worker_name")
		}
	}
	if err := l.client.run(ctx, r); err != nil {
		return err
	}

	workers := make(map[string]rqWorker, len(keys))
	hostOfJob := make(map[string]string, len(keys))
	for i, hash := range hashes {
		var worker rqWorker
		if err := hash.Scan(&worker); err != nil {
			r.fail(hash, err)
		}
		workers[keys[i]], hostOfJob[worker.CurrentJob] = worker, worker.Host
		if worker.CurrentJob != "" || worker.State == "busy" {
			queue.BusyWorkers = append(queue.BusyWorkers, worker.Host)
		}
	}
	for i := range taken {
		job := &taken[i]
		// The job's status would not do: one id can run twice at once, and the first run to end sets it.
		if job.stillStarted != nil && errors.Is(job.stillStarted.Err(), goredis.Nil) {
			queue.Running = max(queue.Running-1, 0)
			continue
		}
		host, isClaimed := hostOfJob[job.id()]
		if worker, isNamed := workers[l.prefix+"worker:"+r.text(job.workerName)]; isNamed {
			host, isClaimed = worker.Host, true
		}
		queue.Jobs = append(queue.Jobs, job.listed(r, host, isClaimed, now))
	}
	l.countEnded(workers, queue)
	queue.Gap = l.client.gapOf(r, len(taken))
	return nil
}

func (j *rqJob) listed(r *round, host string, isClaimed bool, now time.Time) jobs.Job {
	job := jobs.Job{ID: jobs.Fingerprint(j.id()), Name: jobs.NameOf(j.id()), Worker: host}
	// A scheduled job is enqueued only once a worker runs, which may be long after it was due.
	created, enqueued := rqTime(r.field(j.hash, 1)), rqTime(r.field(j.hash, 2))
	if enqueued.Sub(created) <= rqEnqueueTime {
		job.Ready = enqueued
	}
	if j.expiry == 0 {
		job.Sign = jobs.Missing
		return job
	}
	job.Started = rqTime(r.field(j.hash, 0))
	hasExpired := j.expiry < float64(now.Add(-jobs.ClockSkew).Unix())
	// A SimpleWorker sends no heartbeats, so a job with no timeout expires while it runs, and its worker does too.
	hasTimeout := r.field(j.hash, 3) != "-1"
	switch {
	case hasExpired && hasTimeout:
		job.Sign = jobs.Expired
	case isClaimed && !hasExpired:
		job.Sign = jobs.Alive
	}
	return job
}

// countEnded leaves out the workers that serve other queues too.
func (l *rq) countEnded(workers map[string]rqWorker, queue *jobs.Queue) {
	isForeign := func(name string) bool { return !slices.Contains(l.names, name) }
	totals := make(map[rqRegistration]float64, len(workers))
	for key, worker := range workers {
		servesOthers := slices.ContainsFunc(strings.Split(worker.Queues, ","), isForeign)
		if !servesOthers && len(key)+len(worker.Birth) <= 2*maxNameBytes {
			totals[rqRegistration{key, worker.Birth}] = float64(number(worker.Succeeded)) + float64(number(worker.Failed))
		}
	}
	queue.Ended, queue.Counter = int(l.finished.Advance(totals)), jobs.CountsSome
	if len(workers) > 0 && len(totals) == len(workers) {
		queue.Counter = jobs.CountsAll
	}
}
