package redis

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/timing"
)

// rqEnqueueTime is more than a producer takes from making a job to putting it in the queue.
const rqEnqueueTime = time.Second

// timeJobs takes the jobs that have left the queues, and how many have ended by the workers' own count.
func (l *rq) timeJobs(ctx context.Context, now time.Time, queues []rqCommands, jobs []rqJob, ended int) signal.Jobs {
	if l.follower == nil {
		return signal.Jobs{}
	}
	waiting := int64(0)
	for _, queue := range queues {
		waiting += queue.waiting.Val() + max(queue.overdue.Val(), 0)
	}
	return l.follower.Read(timing.Reading{
		Now: now, Waiting: int(waiting), Running: l.dateStarted(ctx, jobs), Ended: ended, Lag: rqHandOver,
	})
}

// dateStarted returns the jobs that have left the queue, with the timestamps of those that are new. The
// timestamps are best effort.
func (l *rq) dateStarted(ctx context.Context, jobs []rqJob) []timing.Item {
	// A job is in the intermediate list and among the started ones, if it moves during a read.
	var (
		distinct []rqJob
		isListed = make(map[string]bool, len(jobs))
	)
	for _, job := range jobs {
		if !isListed[job.id()] && len(job.entry) <= 2*maxNameBytes {
			isListed[job.id()] = true
			distinct = append(distinct, job)
		}
	}
	prints := fingerprintsOf(distinct)
	items := itemsOf(prints, l.audit.stranded)
	r := l.client.newRound()
	hashes := make(map[int]*goredis.SliceCmd)
	for _, place := range undated(l.follower, prints) {
		r.payload += 3 * idBytes
		hashes[place] = r.HMGet(ctx, l.prefix+"job:"+distinct[place].id(), "started_at", "created_at", "enqueued_at")
	}
	if l.client.run(ctx, r) != nil {
		return items
	}
	for place, hash := range hashes {
		items[place].Started = rqTime(r.field(hash, 0))
		// A scheduled job is enqueued only once a worker runs, which may be long after it was due.
		created, enqueued := rqTime(r.field(hash, 1)), rqTime(r.field(hash, 2))
		if enqueued.Sub(created) <= rqEnqueueTime {
			items[place].Ready = enqueued
		}
	}
	return items
}

// rqTime is zero for text that is no date.
func rqTime(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return time.Time{}
	}
	return timeAt(parsed.UnixMilli())
}
