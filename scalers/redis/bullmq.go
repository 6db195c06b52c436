package redis

import (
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
	layoutBullMQ layoutName = "bullmq"
	// A delayed job's score is its due time in milliseconds times this, plus a sequence number.
	bullScoreScale = 4096
)

var (
	// The patience is a lock's lifetime.
	bullRules = jobs.Rules{
		Patience: 30 * time.Second,
		Remedy:   "a worker's check for stalled jobs recovers them, so leave skipStalledCheck off",
		Untraced: "an active job's worker is not named after a pod of this workload: " +
			"set the worker's name option to its pod's name",
	}
	// BullMQ is a library, with no command of its own.
	bullProgram = &setup.Program{
		Title: "BullMQ", Commands: []string{"bullmq"}, Images: []string{"bullmq"}, TakesJobs: true,
	}
	bullKeyPatterns = []*regexp.Regexp{
		regexp.MustCompile(`^(.+?):([^:]+):(?:wait|active|prioritized|paused|delayed)$`),
		regexp.MustCompile(`^(bull):([^:]+)$`),
	}
)

func bullMQLibrary() *library {
	return &library{
		name: layoutBullMQ, prefix: "bull", names: search{suffix: ":meta", keyType: "hash"},
		program: bullProgram, keyPatterns: bullKeyPatterns,
		workKeys: func(_ *settings, queue string) []string {
			return []string{queue + ":wait", queue + ":paused", queue + ":prioritized", queue + ":delayed", queue + ":active"}
		},
		open: func(client tenant, config *trigger.Config) layout {
			return track(&bullRules, config, func() lister { return newBullMQ(client, config) })
		},
	}
}

// bullMQ reads BullMQ 5 and 6.
type bullMQ struct {
	client  tenant
	isTimed bool
	queues  []bullQueue
}

type bullQueue struct {
	// prefix starts each of the queue's keys.
	name, prefix string
	// throttled is when the rate limit was last seen to be reached.
	throttled time.Time
	// metrics is the workers' own count, and departed is the jobs ever added less those still there.
	metrics, departed source.Counter
	// newestCompleted and newestFailed are the scores of the last jobs in those sets, if hasRead.
	newestCompleted, newestFailed float64
	hasRead                       bool
}

// bullCommands is one queue's part of the first round.
type bullCommands struct {
	delayed, due, dueSoon, prioritized, paused, waiting, active, declared *goredis.IntCmd
	lastID, firstWaiting, metrics                                         *goredis.StringCmd
	meta                                                                  *goredis.SliceCmd
	firstDue                                                              *goredis.ZSliceCmd
	firstPrioritized                                                      *goredis.StringSliceCmd
	// completed and failed count the jobs that those sets have gained since the previous read.
	completed, failed             *goredis.IntCmd
	newestCompleted, newestFailed *goredis.ZSliceCmd
}

func newBullMQ(client tenant, config *trigger.Config) *bullMQ {
	settings := settingsOf(config)
	l := &bullMQ{client: client, isTimed: config.Latency.On}
	for _, name := range settings.Queues {
		l.queues = append(l.queues, bullQueue{name: name, prefix: settings.prefix() + name + ":"})
	}
	return l
}

func (l *bullMQ) list(ctx context.Context, request *source.Request, out *reading) ([]jobs.Queue, error) {
	r := l.client.newRound()
	asked := make([]bullCommands, len(l.queues))
	for i := range l.queues {
		asked[i] = l.queues[i].ask(ctx, r, request)
	}
	if err := l.client.run(ctx, r); err != nil {
		return nil, err
	}
	queues := make([]jobs.Queue, len(l.queues))
	for i := range l.queues {
		q, c := &l.queues[i], &asked[i]
		queues[i] = c.counts(r, q.name)
		c.addTo(r, &out.footprint)
		out.exists[i] = queues[i].Total() > 0 || r.text(c.lastID) != "" || r.count(c.declared) > 0
		if r.err != nil {
			return nil, r.err
		}
		if err := l.readDetails(ctx, request, q, c, &queues[i]); err != nil {
			return nil, err
		}
	}
	for i := range l.queues {
		l.queues[i].countEnded(r, &asked[i], request, &queues[i])
	}
	return queues, nil
}

func (q *bullQueue) ask(ctx context.Context, r *round, request *source.Request) bullCommands {
	dueBy := func(moment time.Time) *goredis.IntCmd {
		score := (moment.UnixMilli()+1)*bullScoreScale - 1
		return r.ZCount(ctx, q.prefix+"delayed", "-inf", strconv.FormatInt(score, 10))
	}
	return bullCommands{
		lastID:           r.Get(ctx, q.prefix+"id"),
		delayed:          r.ZCard(ctx, q.prefix+"delayed"),
		dueSoon:          dueBy(request.Now.Add(request.StartupTime)),
		due:              dueBy(request.Now),
		firstDue:         r.ZRangeWithScores(ctx, q.prefix+"delayed", 0, 0),
		prioritized:      r.ZCard(ctx, q.prefix+"prioritized"),
		firstPrioritized: r.ZRange(ctx, q.prefix+"prioritized", 0, 0),
		paused:           r.LLen(ctx, q.prefix+"paused"),
		waiting:          r.LLen(ctx, q.prefix+"wait"),
		firstWaiting:     r.LIndex(ctx, q.prefix+"wait", -1),
		active:           r.LLen(ctx, q.prefix+"active"),
		meta:             r.HMGet(ctx, q.prefix+"meta", "paused", "concurrency", "max", "duration"),
		declared:         r.Exists(ctx, q.prefix+"meta"),
		metrics:          r.HGet(ctx, q.prefix+"metrics:completed", "count"),
		completed:        r.ZCount(ctx, q.prefix+"completed", fmt.Sprintf("(%.0f", q.newestCompleted), "+inf"),
		newestCompleted:  r.ZRangeWithScores(ctx, q.prefix+"completed", -1, -1),
		failed:           r.ZCount(ctx, q.prefix+"failed", fmt.Sprintf("(%.0f", q.newestFailed), "+inf"),
		newestFailed:     r.ZRangeWithScores(ctx, q.prefix+"failed", -1, -1),
	}
}

func (c *bullCommands) counts(r *round, name string) jobs.Queue {
	ready := r.count(c.waiting) + r.count(c.paused) + r.count(c.prioritized)
	// Before version 5 a marker could sit in wait. It is no job, and may outlast an upgrade.
	if ready > 0 && strings.HasPrefix(r.text(c.firstWaiting), "0:") {
		ready--
	}
	due, dueSoon := r.count(c.due), r.count(c.dueSoon)
	queue := jobs.Queue{
		Name: name, Waiting: ready + due, Running: r.count(c.active),
		Upcoming: max(dueSoon-due, 0), Later: max(r.count(c.delayed)-dueSoon, 0),
	}
	if due > 0 {
		queue.Oldest = timeAt(int64(r.firstScore(c.firstDue) / bullScoreScale))
	}
	// Version 6 leaves a paused queue's jobs in wait, so only the flag tells.
	if r.field(c.meta, 0) != "" {
		queue.Paused = fmt.Sprintf("queue %.80q is paused, so its waiting jobs are not demand: resume it", name)
	}
	return queue
}

// addTo includes the last id, which shows a loss even if a worker has written meta again.
func (c *bullCommands) addTo(r *round, f *footprint) {
	f.addLasting(r.count(c.declared) > 0)
	f.add(neverFalls, number(r.text(c.lastID)))
	// Pausing renames wait to paused.
	f.add(holdsWaiting, c.waiting.Val()+c.paused.Val())
	f.add(holdsWaiting, c.prioritized.Val())
	f.add(holdsRunning, c.active.Val())
}

// readDetails adds the timestamps, the limit and the active jobs.
func (l *bullMQ) readDetails(
	ctx context.Context, request *source.Request, q *bullQueue, c *bullCommands, queue *jobs.Queue,
) error {
	r := l.client.newRound()
	addedAt := func(id string) *goredis.StringCmd {
		if id == "" || len(id) > maxNameBytes {
			return nil
		}
		return r.HGet(ctx, q.prefix+id, "timestamp")
	}
	// The next job is the first with a priority, or the first without.
	var next []*goredis.StringCmd
	for _, id := range append(r.texts(c.firstPrioritized), r.text(c.firstWaiting)) {
		next = append(next, addedAt(id))
	}
	var newest, started *goredis.StringCmd
	if l.isTimed && queue.Total() > 0 {
		newest = addedAt(r.text(c.lastID))
	}
	limits := bullLimitsOf(r, c.meta)
	if limits.hasRate() {
		started = r.Get(ctx, q.prefix+"limiter")
	}
	var active *goredis.StringSliceCmd
	if queue.Running > 0 {
		active = q.askActive(ctx, r, queue.Running)
	}
	if err := l.client.run(ctx, r); err != nil {
		return err
	}

	for _, added := range next {
		queue.Oldest = moments.EarliestSet(queue.Oldest, timeAt(number(r.text(added))))
	}
	queue.Newest = timeAt(number(r.text(newest)))
	queue.Limit = q.maxRunning(request, limits, queue.Running, number(r.text(started)))
	ids := r.texts(active)
	queue.Gap = l.client.gapOf(r, queue.Running)
	return l.describeActive(ctx, q, ids, queue)
}

// countEnded goes by BullMQ's own records, either of which may be turned off.
func (q *bullQueue) countEnded(r *round, c *bullCommands, request *source.Request, queue *jobs.Queue) {
	q.newestCompleted = max(q.newestCompleted, r.firstScore(c.newestCompleted))
	q.newestFailed = max(q.newestFailed, r.firstScore(c.newestFailed))
	total := number(r.text(c.metrics))
	counted := int(q.metrics.Advance(float64(total)))
	if q.hasRead {
		queue.Ended = max(r.count(c.completed), counted) + r.count(c.failed)
	}
	q.hasRead = true
	if total > 0 || q.newestCompleted > 0 {
		queue.Counter = jobs.CountsSome
	}

	// Jobs that are removed on completion and end between two reads leave only a used id. So does a
	// job dropped as a duplicate, which must not wake a workload that has no pods.
	departed := q.departed.Advance(float64(number(r.text(c.lastID)) - int64(queue.Total())))
	if !request.Fleet.NoneServing() {
		queue.Passed, queue.Progressed = int(departed), departed > 0
	}
}
