package redis

import (
	"context"
	"math"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/moments"
)

const (
	// rqHandOver covers the time from a worker's pop to the job's entry among the started ones. The worker
	// forks in between, which takes seconds with a model in its memory.
	rqHandOver = 5 * time.Second
	// rqSilence is two of the heartbeats that put off a started job's expiry.
	rqSilence = time.Minute

	// rqExecutionBytes is the length of an execution's id, a UUID without dashes.
	rqExecutionBytes = 32

	rqRemedy = "a worker fails or retries them once they have expired, as it starts and every 10 minutes"
)

// rqJob is a job that has left the queue.
type rqJob struct {
	// entry is "ID", or "ID:EXECUTION" since RQ 2.
	entry string
	// expiry is in Unix seconds, or zero for a job in the intermediate list.
	expiry float64
}

// id allows for a colon in the id itself, as RQ 1 does.
func (j rqJob) id() string {
	colon := len(j.entry) - rqExecutionBytes - 1
	if colon > 0 && j.entry[colon] == ':' {
		return j.entry[:colon]
	}
	return j.entry
}

// expiredFor is zero for a job that has not expired.
func (j rqJob) expiredFor(now time.Time) time.Duration {
	expiry := min(j.expiry, float64(now.Unix()))
	return max(ageSince(now, int64(expiry*1000))-clockSkew, 0)
}

func (c *rqCommands) appendJobs(jobs []rqJob, details *round) []rqJob {
	for _, id := range details.texts(c.takenIDs) {
		jobs = append(jobs, rqJob{entry: id})
	}
	if c.started != nil && details.succeeded(c.started) {
		for _, started := range c.started.Val() {
			entry, _ := started.Member.(string)
			jobs = append(jobs, rqJob{entry: entry, expiry: started.Score})
		}
	}
	return jobs
}

// fingerprintsOf goes by id, which a job keeps as it moves from the intermediate list to the started ones.
func fingerprintsOf(jobs []rqJob) []uint64 {
	prints := make([]uint64, len(jobs))
	for i, job := range jobs {
		prints[i] = fingerprint(job.id())
	}
	return prints
}

// readRunning adds the jobs that have left the queue. If their audit fails, the count still stands.
func (l *rq) readRunning(
	ctx context.Context, now time.Time, running int, jobs []rqJob, workers []rqWorker, out *reading,
) {
	if running == 0 {
		l.audit, l.silent = audit{}, suspects{}
		return
	}
	if workers != nil && l.audit.isDue(now, running) {
		if err := l.auditJobs(ctx, now, jobs, workers); err != nil {
			out.load.gap = l.client.endpoint.explain(err)
		}
	}
	out.addRunning(running, l.audit.findings, now, strings.Join(l.names, ","), rqRemedy)
}

// auditJobs finds the jobs that have lost their worker. workers must have been read after the jobs.
func (l *rq) auditJobs(ctx context.Context, now time.Time, jobs []rqJob, workers []rqWorker) error {
	hosts := make(map[string]string, len(workers))
	for _, worker := range workers {
		hosts[worker.CurrentJob] = worker.Host
	}
	var suspected []rqSuspect
	r := l.client.newRound()
	for _, job := range jobs {
		host, isClaimed := hosts[job.id()]
		worker := l.pods.lookUp(host)
		holder := l.pods.holderOf(worker, now.Add(clockSkew))
		if isClaimed && (holder == livePod || holder == unknownHolder) && job.expiredFor(now) == 0 {
			continue
		}
		fields := r.HMGet(ctx, l.prefix+"job:"+job.id(), "started_at", "timeout")
		suspected = append(suspected, rqSuspect{job, worker, isClaimed, fields})
	}
	if err := l.client.run(ctx, r); err != nil {
		return err
	}

	found := audit{at: now}
	l.silent.begin()
	for _, job := range suspected {
		v, since := l.judge(r, job, now)
		found.add(v, fingerprint(job.id()), since)
	}
	if r.err == nil {
		l.audit = found
	}
	return r.err
}

// rqSuspect is a job that has expired, that no worker claims, or whose worker is on no present pod.
type rqSuspect struct {
	rqJob
	worker    workerName
	isClaimed bool
	fields    *goredis.SliceCmd
}

// judge also returns when the job was taken, as far as that is known.
func (l *rq) judge(r *round, job rqSuspect, now time.Time) (verdict, time.Time) {
	// A heartbeat changes the expiry, and so starts the silence afresh.
	silentSince := l.silent.add(fingerprint(job.entry)^math.Float64bits(job.expiry), now)
	taken := moments.Earliest(silentSince, now.Add(-job.expiredFor(now)))
	if started, err := time.Parse(time.RFC3339Nano, r.field(job.fields, 0)); err == nil && job.expiry != 0 {
		taken = started
	}
	holder := l.pods.holderOf(job.worker, taken.Add(clockSkew))
	hasNoTimeout := r.field(job.fields, 1) == "-1"
	switch {
	case holder == departedPod, l.pods.isEmpty() && !job.isClaimed:
		return isStranded, taken
	case hasNoTimeout && holder != noPod && job.expiry != 0:
		// A SimpleWorker sends no heartbeats, so such a job and its worker both expire while it runs.
		return strandedIf(now.Sub(taken) >= week), taken
	}
	return strandedIf(job.expiredFor(now) > 0 || now.Sub(silentSince) >= rqSilence), taken
}
