package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/timing"
	"github.com/inferscale/inferscale/internal/trigger"
)

// A delayed job's score is its due time in milliseconds times this, plus a sequence number.
const bullScoreScale = 4096

// bullMQ reads BullMQ 5 and 6.
type bullMQ struct {
	client    tenant
	prefix    string
	wantsLoad bool
	pods      podHistory
	queues    []bullQueue
}

type bullQueue struct {
	// prefix starts each of the queue's keys.
	name, prefix string
	sighting     sighting
	// follower is nil without a latency target.
	follower *timing.Follower
	bullMemory
}

type bullMemory struct {
	progress progress
	audit    audit
	lockless suspects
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
	delayed, due, prioritized, paused, waiting, active, declared *goredis.IntCmd
	lastID, firstWaiting, metrics                                *goredis.StringCmd
	meta                                                         *goredis.SliceCmd
	firstDue                                                     *goredis.ZSliceCmd
	firstPrioritized                                             *goredis.StringSliceCmd
	// completed and failed count the jobs that those sets have gained since the previous read.
	completed, failed             *goredis.IntCmd
	newestCompleted, newestFailed *goredis.ZSliceCmd
	// overdue is nil unless jobs are timed.
	overdue *goredis.IntCmd
}

// bullCounts is what the first round says of one queue.
type bullCounts struct {
	// total also has the delayed jobs that are not due.
	ready, due, active, total int
	// overdue is the part of due that could start now.
	overdue          int
	paused, declared bool
	limits           bullLimits
	// lastID is the number of jobs ever added.
	lastID int64
	// firstIDs has the next job with a priority and the next without.
	firstIDs       []string
	firstDueMillis int64
}

func newBullMQ(client tenant, config *trigger.Config) *bullMQ {
	settings := settingsOf(config)
	prefix := settings.prefix()
	l := &bullMQ{client: client, prefix: prefix, wantsLoad: config.SparesBusyPods()}
	for _, name := range settings.Queues {
		l.queues = append(l.queues, bullQueue{name: name, prefix: prefix + name + ":", follower: newFollower(config)})
	}
	return l
}

func (l *bullMQ) forget() {
	for i := range l.queues {
		l.queues[i].bullMemory = bullMemory{}
		l.queues[i].follower = restarted(l.queues[i].follower)
	}
}

func (l *bullMQ) workKeys() (keys []string) {
	for i := range l.queues {
		for _, name := range []string{"wait", "paused", "prioritized", "delayed", "active"} {
			keys = append(keys, l.queues[i].prefix+name)
		}
	}
	return keys
}

func (l *bullMQ) wasEmptyAt(moment time.Time) {
	for i := range l.queues {
		if follower := l.queues[i].follower; follower != nil {
			follower.Advance(timing.Reading{Now: moment})
		}
	}
}

func (l *bullMQ) read(ctx context.Context, request *source.Request, out *reading) error {
	r := l.client.newRound()
	asked := make([]bullCommands, len(l.queues))
	for i := range l.queues {
		asked[i] = l.queues[i].ask(ctx, r, request)
	}
	if err := l.client.run(ctx, r); err != nil {
		return err
	}
	out.load.traced = l.wantsLoad
	l.pods.update(request.Fleet, request.Now)
	var (
		limit source.RunningLimit
		times jobTimes
	)
	for i := range l.queues {
		queue := &l.queues[i]
		counts := asked[i].counts(r)
		if r.err != nil {
			return r.err
		}
		asked[i].addTo(&out.footprint, counts)
		jobs, err := l.readJobs(ctx, request, queue, counts, &limit, out)
		if err != nil {
			return err
		}
		recorded := queue.recordedEnds(r, &asked[i])
		out.Completed += float64(max(jobs.vanished, recorded))
		if queue.follower != nil && jobs.areListed {
			times.add(queue.follower, timing.Reading{
				Now: request.Now, Waiting: counts.ready + counts.overdue,
				Running: l.dateActive(ctx, queue, jobs.activeIDs), Ended: queue.endsToTime(jobs, recorded),
			})
		}
	}
	out.MaxRunning, out.jobs = limit.Value(), times.result(len(l.queues))
	return nil
}

func (q *bullQueue) ask(ctx context.Context, r *round, request *source.Request) bullCommands {
	dueBy := func(moment time.Time) *goredis.IntCmd {
		score := (moment.UnixMilli()+1)*bullScoreScale - 1
		return r.ZCount(ctx, q.prefix+"delayed", "-inf", strconv.FormatInt(score, 10))
	}
	var overdue *goredis.IntCmd
	if q.follower != nil {
		overdue = dueBy(request.Now)
	}
	return bullCommands{
		overdue:          overdue,
		lastID:           r.Get(ctx, q.prefix+"id"),
		delayed:          r.ZCard(ctx, q.prefix+"delayed"),
		due:              dueBy(request.Now.Add(request.StartupTime)),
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

func (c *bullCommands) counts(r *round) bullCounts {
	counts := bullCounts{
		ready:          r.count(c.waiting) + r.count(c.paused) + r.count(c.prioritized),
		due:            r.count(c.due),
		active:         r.count(c.active),
		paused:         r.field(c.meta, 0) != "",
		declared:       r.count(c.declared) > 0,
		lastID:         number(r.text(c.lastID)),
		firstIDs:       append(r.texts(c.firstPrioritized), r.text(c.firstWaiting)),
		firstDueMillis: int64(r.firstScore(c.firstDue) / bullScoreScale),
		limits: bullLimits{
			concurrency: number(r.field(c.meta, 1)),
			starts:      number(r.field(c.meta, 2)),
			window:      time.Duration(number(r.field(c.meta, 3))) * time.Millisecond,
		},
	}
	if c.overdue != nil {
		counts.overdue = r.count(c.overdue)
	}
	// Before version 5 a marker could sit in wait. It is no job, and may outlast an upgrade.
	if counts.ready > 0 && strings.HasPrefix(r.text(c.firstWaiting), "0:") {
		counts.ready--
	}
	counts.total = counts.ready + counts.active + r.count(c.delayed)
	return counts
}

// addTo includes the last id, which shows a loss even if a worker has written meta again.
func (c *bullCommands) addTo(f *footprint, counts bullCounts) {
	f.addLasting(counts.declared)
	f.add(neverFalls, counts.lastID)
	// Pausing renames wait to paused.
	f.add(holdsWaiting, c.waiting.Val()+c.paused.Val())
	f.add(holdsWaiting, c.prioritized.Val())
	f.add(holdsRunning, c.active.Val())
}

// bullJobs is what the second round says of one queue.
type bullJobs struct {
	activeIDs []string
	areListed bool
	// vanished counts the jobs that are known to have gone, and departed adds the ids that were used meanwhile.
	vanished, departed int
}

// readJobs adds one queue to the reading.
func (l *bullMQ) readJobs(
	ctx context.Context, request *source.Request, q *bullQueue, counts bullCounts, limit *source.RunningLimit, out *reading,
) (jobs bullJobs, err error) {
	r := l.client.newRound()
	var active *goredis.StringSliceCmd
	if counts.active > 0 {
		r.expectIDs(counts.active)
		active = r.LRange(ctx, q.prefix+"active", 0, maxEntries-1)
	}
	var started *goredis.StringCmd
	if counts.limits.hasRate() {
		started = r.Get(ctx, q.prefix+"limiter")
	}
	var timestamps []*goredis.StringCmd
	for _, id := range counts.firstIDs {
		if id != "" && len(id) <= maxNameBytes {
			timestamps = append(timestamps, r.HGet(ctx, q.prefix+id, "timestamp"))
		}
	}
	if err := l.client.run(ctx, r); err != nil {
		return jobs, err
	}
	activeIDs := r.texts(active)
	demandBefore := out.Demand()

	// Version 6 leaves a paused queue's jobs in wait, so only the flag tells. No worker can take them.
	if counts.paused && counts.ready+counts.due > 0 {
		out.warn(fmt.Sprintf("queue %.80q is paused, so its waiting jobs are not demand: resume it", q.name))
	} else {
		out.Waiting += float64(counts.ready + counts.due)
		out.OldestAge = max(out.OldestAge, ageSince(request.Now, counts.firstDueMillis))
		for _, timestamp := range timestamps {
			out.OldestAge = max(out.OldestAge, ageSince(request.Now, number(r.text(timestamp))))
		}
	}
	l.readActive(ctx, request.Now, q, counts.active, activeIDs, out)
	limit.Add(q.maxRunning(request, counts, number(r.text(started))), out.Demand()-demandBefore)
	jobs.areListed = counts.active <= maxEntries && r.err == nil
	if jobs.areListed {
		jobs.activeIDs = activeIDs
	} else {
		q.progress.dropRunning()
		out.load.gap = "the active jobs could not all be listed"
	}
	// Jobs that are removed on completion and end between two reads leave only a used id. So does a
	// job dropped as a duplicate, which must not wake a workload that has no pods.
	departed := q.departed.Advance(float64(counts.lastID - int64(counts.total)))
	noPods := request.Fleet.State == signal.Known && request.Fleet.Ready+request.Fleet.Terminating == 0
	if departed > 0 && !noPods {
		out.Progressed, jobs.departed = true, int(departed)
	}

	exists := counts.total > 0 || counts.lastID > 0 || counts.declared
	others := search{prefix: l.prefix, suffix: ":meta", keyType: "hash"}
	out.warn(q.sighting.warning(ctx, l.client, q.name, exists, others))
	jobs.vanished = q.progress.advanceBeside(q.audit.stranded, fingerprints(jobs.activeIDs), counts.total)
	return jobs, nil
}

// recordedEnds counts what BullMQ itself recorded since the previous read. Either record may be turned off.
func (q *bullQueue) recordedEnds(r *round, c *bullCommands) int {
	q.newestCompleted = max(q.newestCompleted, r.firstScore(c.newestCompleted))
	q.newestFailed = max(q.newestFailed, r.firstScore(c.newestFailed))
	counted := q.metrics.Advance(float64(number(r.text(c.metrics))))
	if !q.hasRead {
		q.hasRead = true
		return 0
	}
	return max(r.count(c.completed), int(counted)) + r.count(c.failed)
}
