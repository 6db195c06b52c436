package redis

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/moments"
)

const (
	untracedBull = "an active job's worker is not named after a pod of this workload: " +
		"set the worker's name option to its pod's name"
	bullRemedy = "a worker's check for stalled jobs recovers them, so leave skipStalledCheck off"
)

// readActive adds the active jobs to the reading. If their audit fails, the count still stands.
func (l *bullMQ) readActive(ctx context.Context, now time.Time, q *bullQueue, active int, ids []string, out *reading) {
	if active == 0 {
		q.audit, q.lockless = audit{}, suspects{}
		return
	}
	if l.wantsLoad || q.audit.isDue(now, active) {
		if err := l.auditActive(ctx, now, q, ids, &out.load); err != nil {
			out.load.gap = l.client.endpoint.explain(err)
		}
	}
	out.addRunning(active, q.audit.findings, now, q.name, bullRemedy)
}

// auditActive finds the active jobs that have lost their worker, and traces the others to pods.
func (l *bullMQ) auditActive(ctx context.Context, now time.Time, q *bullQueue, ids []string, load *podLoad) error {
	r := l.client.newRound()
	locks := make([]*goredis.IntCmd, len(ids))
	jobs := make([]*goredis.SliceCmd, len(ids))
	for i, id := range ids {
		locks[i] = r.Exists(ctx, q.prefix+id+":lock")
		jobs[i] = r.HMGet(ctx, q.prefix+id, "pb", "processedOn") // pb is "processed by".
	}
	// A job that has just ended has no lock either.
	r.expectIDs(len(ids))
	listed := r.LRange(ctx, q.prefix+"active", 0, maxEntries-1)
	if err := l.client.run(ctx, r); err != nil {
		return err
	}
	stillActive := r.texts(listed)
	slices.Sort(stillActive)

	found := audit{at: now}
	q.lockless.begin()
	for i, id := range ids {
		worker, started := r.field(jobs[i], 0), now.Add(-ageSince(now, number(r.field(jobs[i], 1))))
		isLocked := r.count(locks[i]) > 0
		if _, isActive := slices.BinarySearch(stillActive, id); !isActive {
			continue
		}
		if isLocked {
			load.add(worker, 1, untracedBull)
			continue
		}
		since := moments.Earliest(started, q.lockless.add(fingerprint(id), now))
		holder := l.pods.holderOf(l.pods.lookUp(worker), started.Add(clockSkew))
		v := strandedIf(holder == departedPod || l.pods.isEmpty() || now.Sub(since) >= doubtTime)
		if holder == livePod {
			// A job that blocks the event loop cannot renew its lock.
			v = strandedIf(now.Sub(since) >= week)
			load.add(worker, 1, untracedBull)
		}
		found.add(v, fingerprint(id), since)
	}
	if r.err == nil {
		q.audit = found
	}
	return r.err
}
