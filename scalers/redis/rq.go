package redis

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

const (
	layoutRQ layoutName = "rq"
	// rqOverdue is far longer than RQ's scheduler takes to move a due job.
	rqOverdue = time.Minute
)

var (
	// Between its pop and the job's entry among the started ones, a worker forks. With a model in its memory, that
	// takes seconds. The patience is two of its heartbeats.
	rqRules = jobs.Rules{
		Lag: 5 * time.Second, Patience: time.Minute,
		Remedy: "a worker fails or retries them once they have expired, as it starts and every 10 minutes",
		Untraced: "a running job's worker has a host name that is no pod of this workload: " +
			"leave the pods' host names as they are",
	}
	rqProgram = &setup.Program{
		Title: "RQ", Commands: []string{"rq worker", "rqworker"}, TakesJobs: true, Queues: rqQueues,
		Concurrency: rqConcurrency,
	}
	rqKeyPatterns = []*regexp.Regexp{regexp.MustCompile(`^(.+?):(?:queue|wip):(.+)$`)}
)

func rqLibrary() *library {
	return &library{
		name: layoutRQ, prefix: "rq", names: search{prefix: "queue:", keyType: "list"},
		program: rqProgram, keyPatterns: rqKeyPatterns,
		workKeys: func(_ *settings, queue string) []string {
			return []string{"queue:" + queue, "queue:" + queue + ":intermediate", "scheduled:" + queue, "wip:" + queue}
		},
		open: func(client tenant, config *trigger.Config) layout {
			s := settingsOf(config)
			return track(&rqRules, config, func() lister { return &rq{client: client, prefix: s.prefix(), names: s.Queues} })
		},
	}
}

// rq reads RQ 1 to 3.
type rq struct {
	client tenant
	prefix string
	names  []string
	// finished has the count of each worker that serves only these queues.
	finished source.Counters[rqRegistration]
}

// rqCommands is one queue's part of a read.
type rqCommands struct {
	// registry is the key of the started jobs.
	registry string
	// These are in the round of counts.
	due, dueSoon, waiting, taken, running, workers *goredis.IntCmd
	firstDue                                       *goredis.ZSliceCmd
	first, last                                    *goredis.StringCmd
	declared                                       *goredis.BoolCmd
	// These are in the round of details, and nil where the counts show nothing to ask about.
	firstEnqueued, lastEnqueued *goredis.StringCmd
	takenIDs, workerKeys        *goredis.StringSliceCmd
	started                     *goredis.ZSliceCmd
}

// list gives all the queues as one, since a worker counts the jobs of all its queues together.
func (l *rq) list(ctx context.Context, request *source.Request, out *reading) ([]jobs.Queue, error) {
	counts, details := l.client.newRound(), l.client.newRound()
	asked := make([]rqCommands, len(l.names))
	for i, name := range l.names {
		asked[i] = l.askCounts(ctx, counts, name, request)
	}
	suspended := counts.Exists(ctx, l.prefix+"suspended")
	if err := l.client.run(ctx, counts); err != nil {
		return nil, err
	}
	queue := jobs.Queue{Name: strings.Join(l.names, ",")}
	if suspended.Val() > 0 {
		queue.Paused = "RQ is suspended, so waiting jobs are not demand: run rq resume"
	}
	for i, name := range l.names {
		c := &asked[i]
		c.addCounts(counts, name, request.Now, &queue, out)
		out.exists[i] = c.declared.Val() || counts.count(c.workers)+queue.Total() > 0
		l.askDetails(ctx, counts, details, name, c)
	}
	if counts.err != nil {
		return nil, counts.err
	}
	if err := l.client.run(ctx, details); err != nil {
		return nil, err
	}

	var (
		taken      []rqJob
		workerKeys []string
	)
	for i := range asked {
		c := &asked[i]
		taken = c.appendJobs(taken, details)
		workerKeys = append(workerKeys, details.texts(c.workerKeys)...)
		queue.Oldest = moments.EarliestSet(queue.Oldest, rqTime(details.text(c.firstEnqueued)))
		queue.Newest = moments.Latest(queue.Newest, rqTime(details.text(c.lastEnqueued)))
	}
	err := l.describe(ctx, request.Now, taken, workerKeys, &queue)
	queue.Gap = cmp.Or(l.client.gapOf(details, queue.Running), queue.Gap)
	return []jobs.Queue{queue}, err
}

func (l *rq) askCounts(ctx context.Context, r *round, name string, request *source.Request) rqCommands {
	queue, scheduled := l.prefix+"queue:"+name, l.prefix+"scheduled:"+name
	registry := l.prefix + "wip:" + name
	dueBy := func(moment time.Time) *goredis.IntCmd {
		return r.ZCount(ctx, scheduled, "-inf", strconv.FormatInt(moment.Unix(), 10))
	}
	return rqCommands{
		registry: registry,
		dueSoon:  dueBy(request.Now.Add(request.StartupTime)),
		due:      dueBy(request.Now),
		firstDue: r.ZRangeWithScores(ctx, scheduled, 0, 0),
		waiting:  r.LLen(ctx, queue),
		first:    r.LIndex(ctx, queue, 0),
		last:     r.LIndex(ctx, queue, -1),
		taken:    r.LLen(ctx, queue+":intermediate"),
		running:  r.ZCard(ctx, registry),
		workers:  r.SCard(ctx, l.prefix+"workers:"+name),
		declared: r.SIsMember(ctx, l.prefix+"queues", queue),
	}
}

func (c *rqCommands) addCounts(r *round, name string, now time.Time, queue *jobs.Queue, out *reading) {
	due := r.count(c.due)
	queue.Waiting += due + r.count(c.waiting)
	queue.Upcoming += max(r.count(c.dueSoon)-due, 0)
	queue.Running += r.count(c.taken) + r.count(c.running)
	out.footprint.addLasting(c.declared.Val())
	out.footprint.add(holdsWaiting, c.waiting.Val())
	out.footprint.add(holdsRunning, c.running.Val())
	if due == 0 {
		return
	}
	firstDue := timeAt(int64(r.firstScore(c.firstDue) * 1000))
	queue.Oldest = moments.EarliestSet(queue.Oldest, firstDue)
	if now.Sub(firstDue) > rqOverdue && r.count(c.workers) > 0 {
		out.warn(fmt.Sprintf("queue %.80q has scheduled jobs that are overdue and keep its workers awake: "+
			"start the workers with --with-scheduler", name))
	}
}

func (l *rq) askDetails(ctx context.Context, counts, details *round, name string, c *rqCommands) {
	enqueuedAt := func(id string) *goredis.StringCmd {
		if id == "" || len(id) > maxNameBytes {
			return nil
		}
		return details.HGet(ctx, l.prefix+"job:"+id, "enqueued_at")
	}
	c.firstEnqueued, c.lastEnqueued = enqueuedAt(counts.text(c.first)), enqueuedAt(counts.text(c.last))
	taken := counts.count(c.taken)
	if taken > 0 {
		details.expectIDs(taken)
		c.takenIDs = details.LRange(ctx, l.prefix+"queue:"+name+":intermediate", 0, maxEntries-1)
	}
	if running := taken + counts.count(c.running); running > 0 {
		details.expectIDs(running)
		c.started = details.ZRangeWithScores(ctx, c.registry, 0, maxEntries-1)
	}
	if workers := counts.count(c.workers); workers > 0 {
		details.expectIDs(workers)
		// With a count, this is SMEMBERS with a limit.
		c.workerKeys = details.SRandMemberN(ctx, l.prefix+"workers:"+name, maxEntries)
	}
}

// rqTime is zero for text that is no date.
func rqTime(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return time.Time{}
	}
	return timeAt(parsed.UnixMilli())
}
