package redis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	untracedRQ = "a running job's worker has a host name that is no pod of this workload: leave the pods' host names as they are"
	// overdue is far longer than RQ's scheduler takes to move a due job.
	overdue = time.Minute
)

// rq reads RQ 1 and 2.
type rq struct {
	server    *server
	prefix    string
	names     []string
	wantsLoad bool
	sightings []sighting

	progress progress
	// finished is the count of each worker that serves only these queues. It is nil before the first read.
	finished map[string]int64
}

// rqCommands is one queue's part of a read.
type rqCommands struct {
	due, firstDue, waiting, first, taken, running, workers, known *goredis.Cmd
	enqueued, jobs, workerKeys                                    *goredis.Cmd
}

func newRQ(s *server, config *trigger.Config) *rq {
	settings := settingsOf(config)
	return &rq{
		server: s, prefix: strings.TrimSuffix(cmp.Or(settings.KeyPrefix, "rq"), ":") + ":", names: settings.Queues,
		wantsLoad: config.ProtectBusyPods, sightings: make([]sighting, len(settings.Queues)),
	}
}

func (l *rq) forget() { l.progress, l.finished = progress{}, nil }

func (l *rq) read(ctx context.Context, request source.Request, out *reading) error {
	var counts, details round
	asked := make([]rqCommands, len(l.names))
	for i, name := range l.names {
		asked[i] = l.askCounts(&counts, name, request)
	}
	suspension := counts.ask("EXISTS", l.prefix+"suspended")
	if err := l.server.run(ctx, &counts); err != nil {
		return err
	}
	waiting, taken, running := 0, 0, 0
	for i, name := range l.names {
		c := &asked[i]
		waiting += counts.count(c.due) + counts.count(c.waiting)
		// A dead worker's jobs stay in these until a live one cleans up, so they count.
		taken, running = taken+counts.count(c.taken), running+counts.count(c.running)
		l.askDetails(&counts, &details, name, c)
	}
	if counts.err != nil {
		return counts.err
	}
	if err := l.server.run(ctx, &details); err != nil {
		return err
	}

	var jobs, workers []string
	for i, name := range l.names {
		jobs, workers = append(jobs, details.texts(asked[i].jobs)...), append(workers, details.texts(asked[i].workerKeys)...)
		l.readAge(request.Now, &counts, &details, name, &asked[i], out)
		exists := counts.count(asked[i].known)+counts.count(asked[i].workers)+waiting+running > 0
		out.warn(l.sightings[i].warning(ctx, l.server, name, exists, search{prefix: l.prefix + "queue:", keyType: "list"}))
	}
	if running > maxEntries || details.err != nil {
		jobs, l.progress.running = nil, nil
	}
	ended := l.progress.advance(fingerprints(jobs), waiting+taken+running)
	out.Completed = float64(max(ended, l.readWorkers(ctx, workers, out)))
	out.Waiting, out.Running = float64(waiting), float64(taken+running)
	if details.err != nil {
		out.load.gap = "Redis " + describe(details.err, l.server.endpoint)
	}
	if suspended, _ := suspension.Int(); suspended > 0 && waiting > 0 {
		out.Waiting, out.OldestAge = 0, 0
		out.warn("RQ is suspended, so waiting jobs are not demand: run rq resume")
	}
	return nil
}

func (l *rq) askCounts(r *round, name string, request source.Request) rqCommands {
	queue, scheduled := l.prefix+"queue:"+name, l.prefix+"scheduled:"+name
	return rqCommands{
		due:      r.ask("ZCOUNT", scheduled, "-inf", request.Now.Add(request.StartupTime).Unix()),
		firstDue: r.ask("ZRANGE", scheduled, 0, 0, "WITHSCORES"),
		waiting:  r.ask("LLEN", queue),
		first:    r.ask("LINDEX", queue, 0),
		taken:    r.ask("LLEN", queue+":intermediate"),
		running:  r.ask("ZCARD", l.prefix+"wip:"+name),
		workers:  r.ask("SCARD", l.prefix+"workers:"+name),
		known:    r.ask("SISMEMBER", l.prefix+"queues", queue),
	}
}

func (l *rq) askDetails(counts, details *round, name string, c *rqCommands) {
	if first := counts.text(c.first); first != "" && len(first) <= maxNameBytes {
		c.enqueued = details.ask("HGET", l.prefix+"job:"+first, "enqueued_at")
	}
	c.jobs = details.askIDs("ZRANGE", l.prefix+"wip:"+name, counts.count(c.running))
	if workers := min(counts.count(c.workers), maxEntries); workers > 0 {
		details.payload += workers * idBytes
		// With a count, this is SMEMBERS with a limit.
		c.workerKeys = details.ask("SRANDMEMBER", l.prefix+"workers:"+name, maxEntries)
	}
}

func (l *rq) readAge(now time.Time, counts, details *round, name string, c *rqCommands, out *reading) {
	late := ageSince(now, int64(counts.firstScore(c.firstDue)*1000))
	out.OldestAge = max(out.OldestAge, late)
	if enqueued, err := time.Parse(time.RFC3339Nano, details.text(c.enqueued)); err == nil {
		out.OldestAge = max(out.OldestAge, ageSince(now, enqueued.UnixMilli()))
	}
	if late > overdue && counts.count(c.workers) > 0 {
		out.warn(fmt.Sprintf("queue %.80q has scheduled jobs that are overdue and keep its workers awake: "+
			"start the workers with --with-scheduler", name))
	}
}

// readWorkers traces running jobs, and returns the jobs that the workers' own counters say have ended.
// Both are extras.
func (l *rq) readWorkers(ctx context.Context, keys []string, out *reading) int {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	out.load.traced = l.wantsLoad
	if len(keys) >= maxEntries {
		keys, out.load.gap = keys[:maxEntries], "there are too many workers to trace"
	}
	r := round{payload: len(keys) * 3 * idBytes}
	for _, key := range keys {
		r.ask("HMGET", key, "hostname", "current_job", "queues", "successful_job_count", "failed_job_count")
	}
	err := l.server.run(ctx, &r)
	finished, ended := make(map[string]int64, len(keys)), int64(0)
	for i := 0; err == nil && i < len(keys); i++ {
		worker := r.fields(r.commands[i])
		if worker[1] != "" && l.wantsLoad {
			out.load.add(worker[0], 1, untracedRQ)
		}
		if l.servesOnlyOurs(worker[2]) {
			finished[keys[i]] = number(worker[3]) + number(worker[4])
			if l.finished != nil {
				ended += max(finished[keys[i]]-l.finished[keys[i]], 0)
			}
		}
		err = r.err
	}
	if l.finished = finished; err != nil {
		l.finished, out.load.gap = nil, "Redis "+describe(err, l.server.endpoint)
	}
	return int(ended)
}

// servesOnlyOurs matters because a worker counts the jobs of all its queues together.
func (l *rq) servesOnlyOurs(queues string) bool {
	for name := range strings.SplitSeq(queues, ",") {
		if !slices.Contains(l.names, name) {
			return false
		}
	}
	return true
}
