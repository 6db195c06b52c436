package redis

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/jobs"
)

func (q *bullQueue) askActive(ctx context.Context, r *round, count int) *goredis.StringSliceCmd {
	r.expectIDs(count)
	return r.LRange(ctx, q.prefix+"active", 0, maxEntries-1)
}

// describeActive lists the active jobs, with their locks and workers.
func (l *bullMQ) describeActive(ctx context.Context, q *bullQueue, ids []string, queue *jobs.Queue) error {
	if len(ids) == 0 {
		return nil
	}
	// pb is "processed by", and ats "attempts started".
	fields := []string{"pb", "processedOn", "ats"}
	if l.isTimed {
		fields = append(fields, "timestamp", "opts")
	}
	r := l.client.newRound()
	r.expectIDs(len(fields) * len(ids))
	locks := make([]*goredis.IntCmd, len(ids))
	hashes := make([]*goredis.SliceCmd, len(ids))
	for i, id := range ids {
		key := q.prefix + id[:min(len(id), maxNameBytes)]
		locks[i], hashes[i] = r.Exists(ctx, key+":lock"), r.HMGet(ctx, key, fields...)
	}
	// A job that has just ended has no lock either.
	listedAgain := q.askActive(ctx, r, len(ids))
	if err := l.client.run(ctx, r); err != nil {
		return err
	}
	stillActive := r.texts(listedAgain)
	slices.Sort(stillActive)

	for i, id := range ids {
		if _, isActive := slices.BinarySearch(stillActive, id); !isActive {
			continue
		}
		job := jobs.Job{
			ID: jobs.Fingerprint(id), Name: jobs.NameOf(id), Sign: jobs.Alive, Worker: r.field(hashes[i], 0),
			Started: timeAt(number(r.field(hashes[i], 1))), Attempt: number(r.field(hashes[i], 2)),
		}
		if r.count(locks[i]) == 0 && r.err == nil {
			job.Sign = jobs.Missing
		}
		// Nothing records when a later attempt became due.
		if l.isTimed && job.Attempt <= 1 {
			job.Ready = bullDueTime(number(r.field(hashes[i], 3)), r.field(hashes[i], 4))
		}
		queue.Jobs = append(queue.Jobs, job)
	}
	queue.Gap = cmp.Or(queue.Gap, l.client.gapOf(r, len(ids)))
	return nil
}

// bullDueTime takes the delay from the job's options, since BullMQ clears the field of that name once it is due.
func bullDueTime(addedMillis int64, options string) time.Time {
	var parsed struct {
		Delay float64 `json:"delay"`
	}
	if timeAt(addedMillis).IsZero() || json.Unmarshal([]byte(options), &parsed) != nil {
		return time.Time{}
	}
	return timeAt(addedMillis + int64(max(parsed.Delay, 0)))
}
