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
	// hashVanished is set until the loss has been taken note of.
	hashVanished bool
}

// addFootprint describes the trigger's keys. Bindings are read again only when its lists, or its part of
// the hash, have become empty.
func (l *celeryQueues) addFootprint(
	ctx context.Context, lengths []int, held int, unacked *unackedTasks, out *reading,
) error {
	listed := 0
	for _, length := range lengths {
		listed += length
		out.footprint.add(holdsWaiting, int64(length))
	}
	out.footprint.add(holdsRunning, int64(held))

	losses := &l.losses
	if losses.listed > 0 && listed == 0 || losses.held > 0 && held == 0 {
		if err := l.recheckBindings(ctx); err != nil {
			return err
		}
	}
	for _, declared := range losses.declared {
		out.footprint.addLasting(declared)
	}
	if losses.held > 0 && unacked.losses != losses.ofHash {
		losses.hashVanished = true
	}
	out.footprint.addLasting(!losses.hashVanished)
	// The hash is shared by all queues, so the lookout cannot watch it. A task that is there may come due.
	out.hasUnwatchedWork = held > 0
	losses.listed, losses.held, losses.ofHash = listed, held, unacked.losses
	return nil
}

func (l *celeryQueues) recheckBindings(ctx context.Context) error {
	r := l.client.newRound()
	bindings := make([]*goredis.IntCmd, len(l.names))
	for i, name := range l.names {
		if l.losses.declared[i] {
			bindings[i] = r.Exists(ctx, l.broker.bindings.prefix+name)
		}
	}
	if err := l.client.run(ctx, r); err != nil {
		return err
	}
	for i, binding := range bindings {
		if binding != nil && r.count(binding) == 0 && r.err == nil {
			l.losses.declared[i] = false
		}
	}
	return r.err
}
