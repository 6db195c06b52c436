package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"
)

// celeryLosses is what a trigger remembers in order to tell a flush or an eviction from a drain.
type celeryLosses struct {
	// declared says for each queue that its binding has been seen. That key outlives a drain.
	declared []bool
	// listed, held and ofHash are from the previous read. ofHash is the broker's count of losses.
	listed, held, ofHash int
}

// watchForLoss looks for a cause whenever the trigger's lists, or its part of the hash, become empty.
func (l *celery) watchForLoss(ctx context.Context, unacked *unackedTasks, listed, held int, out *reading) error {
	before := l.losses
	if before.held > 0 && unacked.losses != before.ofHash {
		out.DataLoss = "Celery's unacked hash was evicted or deleted"
	}
	if before.listed > 0 && listed == 0 || before.held > 0 && held == 0 {
		vanished, err := l.bindingVanished(ctx)
		if err != nil {
			return err
		}
		if vanished {
			out.DataLoss = "Celery's keys were flushed, evicted or deleted"
		}
	}
	if out.DataLoss != "" {
		l.workers.NoteDataLoss()
	}
	l.losses.listed, l.losses.held, l.losses.ofHash = listed, held, unacked.losses
	return nil
}

func (l *celery) bindingVanished(ctx context.Context) (vanished bool, err error) {
	r := l.client.newRound()
	bindings := make([]*goredis.IntCmd, len(l.names))
	for i, name := range l.names {
		if l.losses.declared[i] {
			bindings[i] = r.Exists(ctx, l.broker.bindings.prefix+name)
		}
	}
	if err := l.client.run(ctx, r); err != nil {
		return false, err
	}
	for i, binding := range bindings {
		if binding != nil && r.count(binding) == 0 && r.err == nil {
			l.losses.declared[i], vanished = false, true
		}
	}
	return vanished, r.err
}
