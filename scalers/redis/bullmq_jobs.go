package redis

import (
	"context"
	"encoding/json"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/timing"
)

// dateActive returns the active jobs, with the timestamps of those that are new. Those are best effort.
func (l *bullMQ) dateActive(ctx context.Context, q *bullQueue, ids []string) []timing.Item {
	prints := fingerprints(ids)
	items := itemsOf(prints, q.audit.stranded)
	r := l.client.newRound()
	hashes := make(map[int]*goredis.SliceCmd)
	for _, place := range undated(q.follower, prints) {
		if len(ids[place]) <= maxNameBytes {
			r.payload += 3 * idBytes
			// ats is "attempts started".
			hashes[place] = r.HMGet(ctx, q.prefix+ids[place], "processedOn", "timestamp", "ats", "opts")
		}
	}
	if l.client.run(ctx, r) != nil {
		return items
	}
	for place, hash := range hashes {
		items[place].Started = timeAt(number(r.field(hash, 0)))
		// Nothing records when a later attempt became due.
		if isFirstAttempt := number(r.field(hash, 2)) <= 1; isFirstAttempt {
			items[place].Ready = bullDueTime(number(r.field(hash, 1)), r.field(hash, 3))
		}
	}
	return items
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

// endsToTime prefers BullMQ's records. Used ids also count jobs that were removed or dropped as duplicates.
func (q *bullQueue) endsToTime(jobs bullJobs, recorded int) int {
	if counted, _ := q.metrics.Last(); counted > 0 || q.newestCompleted > 0 {
		return recorded
	}
	return jobs.departed
}
