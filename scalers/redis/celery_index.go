package redis

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/scalers/celery"
)

// findDue sets dueTags.
func (b *celeryBroker) findDue(tags []string, now time.Time) {
	clear(b.dueTags)
	b.dueTags = b.dueTags[:0]
	for _, tag := range tags {
		task := b.tasks[jobs.Fingerprint(tag)]
		if task != nil && task.dueMillis <= now.UnixMilli() && len(b.dueTags) < maxEntries {
			b.dueTags = append(b.dueTags, tag)
		}
	}
}

// dueScores returns the index's score for each of dueTags, or zero where it has none. No count depends on
// the index, so a failure returns no scores.
func (b *celeryBroker) dueScores(ctx context.Context) []float64 {
	if len(b.dueTags) == 0 {
		return nil
	}
	scores := b.server.newRound().ZMScore(ctx, b.indexKey, b.dueTags...)
	if b.server.send(ctx, []goredis.Cmder{scores}) != nil || scores.Err() != nil || len(scores.Val()) != len(b.dueTags) {
		return nil
	}
	return scores.Val()
}

// dateDeliveries finds tasks that were delivered before we first saw them, and those that have been
// delivered again. A task that is restored and taken between two flushes keeps its tag, and only its
// score shows that a live worker has it.
func (b *celeryBroker) dateDeliveries(ctx context.Context, now time.Time) {
	for i, score := range b.dueScores(ctx) {
		task := b.tasks[jobs.Fingerprint(b.dueTags[i])]
		if score == 0 || score == task.score {
			continue
		}
		if task.score != 0 {
			task.heldMillis = now.UnixMilli()
		}
		task.score = score
		if delivered := timeAt(int64(score * 1000)); !delivered.IsZero() {
			task.heldMillis = min(task.heldMillis, delivered.Add(celery.ClockSkew).UnixMilli())
		}
	}
}

// indexOutlivedHash is asked when the hash is empty. Celery removes a task from both in one transaction,
// so a task that is left in the index was not acknowledged.
func (b *celeryBroker) indexOutlivedHash(ctx context.Context) bool {
	return slices.ContainsFunc(b.dueScores(ctx), func(score float64) bool { return score != 0 })
}
