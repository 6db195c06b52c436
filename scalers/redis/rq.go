package redis

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/timing"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	untracedRQ = "a running job's worker has a host name that is no pod of this workload: " +
		"leave the pods' host names as they are"
	// rqOverdue is far longer than RQ's scheduler takes to move a due job.
	rqOverdue = time.Minute
)

// rq reads RQ 1 and 2.
type rq struct {
	client    tenant
	prefix    string
	names     []string
	wantsLoad bool
	sightings []sighting
	pods      podHistory
	// follower is nil without a latency target.
	follower *timing.Follower

	audit    audit
	silent   suspects
	progress progress
	// finished has the count of each worker that serves only these queues.
	finished source.Counters[rqRegistration]
}

// rqRegistration is one life of a worker, whose name may be used again.
type rqRegistration struct{ key, birth string }

// rqWorker is the fields of a worker's hash. Anyone may write them, so numbers are parsed leniently.
type rqWorker struct {
	Host       string `redis:"hostname"`
	Birth      string `redis:"birth"`
	CurrentJob string `redis:"current_job"`
	Queues     string `redis:"queues"`
	Succeeded  string `redis:"successful_job_count"`
	Failed     string `redis:"failed_job_count"`
}

var rqWorkerFields = []string{"hostname", "birth", "current_job", "queues", "successful_job_count", "failed_job_count"}

// rqCommands is one queue's part of a read.
type rqCommands struct {
	// These are in the round of counts.
	due, waiting, taken, running, workers *goredis.IntCmd
	firstDue                              *goredis.ZSliceCmd
	first                                 *goredis.StringCmd
	declared                              *goredis.BoolCmd
	// overdue is the part of due that could start now. It is nil unless jobs are timed.
	overdue *goredis.IntCmd
	// These are in the round of details, and nil where the counts show nothing to ask about.
	enqueued             *goredis.StringCmd
	takenIDs, workerKeys *goredis.StringSliceCmd
	started              *goredis.ZSliceCmd
}

func newRQ(client tenant, config *trigger.Config) *rq {
	settings := settingsOf(config)
	return &rq{
		client: client, prefix: settings.prefix(), names: settings.Queues,
		wantsLoad: config.SparesBusyPods(), sightings: make([]sighting, len(settings.Queues)),
		follower: newFollower(config),
	}
}

func (l *rq) forget() {
	l.progress, l.finished = progress{}, source.Counters[rqRegistration]{}
	l.audit, l.silent = audit{}, suspects{}
	l.follower = restarted(l.follower)
}

func (l *rq) workKeys() (keys []string) {
	for _, name := range l.names {
		queue := l.prefix + "queue:" + name
		keys = append(keys, queue, queue+":intermediate", l.prefix+"scheduled:"+name, l.prefix+"wip:"+name)
	}
	return keys
}

func (l *rq) wasEmptyAt(moment time.Time) {
	if l.follower != nil {
		l.follower.Advance(timing.Reading{Now: moment, Lag: rqHandOver})
	}
}

func (l *rq) read(ctx context.Context, request *source.Request, out *reading) error {
	l.pods.update(request.Fleet, request.Now)
	counts, details := l.client.newRound(), l.client.newRound()
	asked := make([]rqCommands, len(l.names))
	for i, name := range l.names {
		asked[i] = l.askCounts(ctx, counts, name, request)
	}
	suspended := counts.Exists(ctx, l.prefix+"suspended")
	if err := l.client.run(ctx, counts); err != nil {
		return err
	}
	waiting, running := 0, 0
	for i, name := range l.names {
		c := &asked[i]
		waiting += counts.count(c.due) + counts.count(c.waiting)
		running += counts.count(c.taken) + counts.count(c.running)
		out.footprint.addLasting(c.declared.Val())
		out.footprint.add(holdsWaiting, c.waiting.Val())
		out.footprint.add(holdsRunning, c.running.Val())
		l.askDetails(ctx, counts, details, name, c)
	}
	if counts.err != nil {
		return counts.err
	}
	if err := l.client.run(ctx, details); err != nil {
		return err
	}

	var (
		jobs       []rqJob
		workerKeys []string
	)
	others := search{prefix: l.prefix + "queue:", keyType: "list"}
	for i, name := range l.names {
		c := &asked[i]
		jobs = c.appendJobs(jobs, details)
		workerKeys = append(workerKeys, details.texts(c.workerKeys)...)
		l.readAge(request.Now, counts, details, name, c, out)
		exists := c.declared.Val() || counts.count(c.workers)+waiting+running > 0
		out.warn(l.sightings[i].warning(ctx, l.client, name, exists, others))
	}
	workers, finished := l.readWorkers(ctx, workerKeys, &out.load)
	l.readRunning(ctx, request.Now, running, jobs, workers, out)
	var started []uint64
	if running <= maxEntries && details.err == nil {
		started = fingerprintsOf(jobs)
		out.jobs = l.timeJobs(ctx, request.Now, asked, jobs, int(finished))
	} else {
		l.progress.dropRunning()
	}
	if len(workers) > 0 && !slices.ContainsFunc(workers, l.servesOthers) {
		// The workers count exactly, whereas the total also falls while a job is popped and not yet started.
		l.progress.dropTotal()
	}
	ended := l.progress.advanceBeside(l.audit.stranded, started, waiting+running)
	out.Waiting, out.Completed, out.RunningLag = float64(waiting), max(float64(ended), finished), rqHandOver
	if details.err != nil {
		out.load.gap = l.client.endpoint.explain(details.err)
	}
	if suspended.Val() > 0 && waiting > 0 {
		out.Waiting, out.OldestAge = 0, 0
		out.warn("RQ is suspended, so waiting jobs are not demand: run rq resume")
	}
	return nil
}

func (l *rq) askCounts(ctx context.Context, r *round, name string, request *source.Request) rqCommands {
	queue, scheduled := l.prefix+"queue:"+name, l.prefix+"scheduled:"+name
	horizon := strconv.FormatInt(request.Now.Add(request.StartupTime).Unix(), 10)
	var overdue *goredis.IntCmd
	if l.follower != nil {
		overdue = r.ZCount(ctx, scheduled, "-inf", strconv.FormatInt(request.Now.Unix(), 10))
	}
	return rqCommands{
		overdue:  overdue,
		due:      r.ZCount(ctx, scheduled, "-inf", horizon),
		firstDue: r.ZRangeWithScores(ctx, scheduled, 0, 0),
		waiting:  r.LLen(ctx, queue),
		first:    r.LIndex(ctx, queue, 0),
		taken:    r.LLen(ctx, queue+":intermediate"),
		running:  r.ZCard(ctx, l.prefix+"wip:"+name),
		workers:  r.SCard(ctx, l.prefix+"workers:"+name),
		declared: r.SIsMember(ctx, l.prefix+"queues", queue),
	}
}

func (l *rq) askDetails(ctx context.Context, counts, details *round, name string, c *rqCommands) {
	if first := counts.text(c.first); first != "" && len(first) <= maxNameBytes {
		c.enqueued = details.HGet(ctx, l.prefix+"job:"+first, "enqueued_at")
	}
	taken := counts.count(c.taken)
	if taken > 0 {
		details.expectIDs(taken)
		c.takenIDs = details.LRange(ctx, l.prefix+"queue:"+name+":intermediate", 0, maxEntries-1)
	}
	if running := taken + counts.count(c.running); running > 0 {
		details.expectIDs(running)
		c.started = details.ZRangeWithScores(ctx, l.prefix+"wip:"+name, 0, maxEntries-1)
	}
	if workers := counts.count(c.workers); workers > 0 {
		details.expectIDs(workers)
		// With a count, this is SMEMBERS with a limit.
		c.workerKeys = details.SRandMemberN(ctx, l.prefix+"workers:"+name, maxEntries)
	}
}

func (l *rq) readAge(now time.Time, counts, details *round, name string, c *rqCommands, out *reading) {
	late := ageSince(now, int64(counts.firstScore(c.firstDue)*1000))
	out.OldestAge = max(out.OldestAge, late)
	out.OldestAge = max(out.OldestAge, ageSince(now, rqTime(details.text(c.enqueued)).UnixMilli()))
	if late > rqOverdue && counts.count(c.workers) > 0 {
		out.warn(fmt.Sprintf("queue %.80q has scheduled jobs that are overdue and keep its workers awake: "+
			"start the workers with --with-scheduler", name))
	}
}

// readWorkers traces running jobs, and returns the jobs that the workers' own counters say have ended.
// Both are best effort. workers is nil if they could not all be read.
func (l *rq) readWorkers(ctx context.Context, keys []string, load *podLoad) (workers []rqWorker, finished float64) {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	load.traced = l.wantsLoad
	if len(keys) >= maxEntries {
		keys = keys[:maxEntries]
		load.gap = "there are too many workers to trace"
	}
	workers, err := l.fetchWorkers(ctx, keys)
	if err != nil {
		load.gap = l.client.endpoint.explain(err)
	}
	totals := make(map[rqRegistration]float64, len(workers))
	for i, worker := range workers {
		if worker.CurrentJob != "" && l.wantsLoad && !l.pods.lookUp(worker.Host).hasDeparted {
			load.add(worker.Host, 1, untracedRQ)
		}
		if !l.servesOthers(worker) && len(keys[i])+len(worker.Birth) <= 2*maxNameBytes {
			total := float64(number(worker.Succeeded)) + float64(number(worker.Failed))
			totals[rqRegistration{keys[i], worker.Birth}] = total
		}
	}
	if err != nil || len(keys) == maxEntries {
		workers = nil
	}
	return workers, l.finished.Advance(totals)
}

// fetchWorkers returns a worker for each key, as far as it gets.
func (l *rq) fetchWorkers(ctx context.Context, keys []string) ([]rqWorker, error) {
	r := l.client.newRound()
	r.payload = len(keys) * 3 * idBytes
	hashes := make([]*goredis.SliceCmd, len(keys))
	for i, key := range keys {
		hashes[i] = r.HMGet(ctx, key, rqWorkerFields...)
	}
	if err := l.client.run(ctx, r); err != nil {
		return nil, err
	}
	workers := make([]rqWorker, len(keys))
	for i, hash := range hashes {
		if err := hash.Scan(&workers[i]); err != nil {
			return workers[:i], &commandError{command: hash, err: err}
		}
	}
	return workers, nil
}

// servesOthers matters because a worker counts the jobs of all its queues together.
func (l *rq) servesOthers(worker rqWorker) bool {
	for name := range strings.SplitSeq(worker.Queues, ",") {
		if !slices.Contains(l.names, name) {
			return true
		}
	}
	return false
}
