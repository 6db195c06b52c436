package redis

import (
	"context"
)

const infoDeniedWarning = "Redis denies INFO, so every broken connection is taken for a restart and holds the fleet, " +
	"and a list that is flushed or evicted looks drained: grant +info to the user"

// The causes of a loss.
const (
	lostByRestart  = "Redis restarted or failed over"
	lostByFlush    = "Redis was flushed"
	lostByEviction = "Redis evicted keys, and the queue's vanished: set its maxmemory-policy to noeviction"
	lostByDeletion = "the queue's keys in Redis were deleted or reset"
)

// footprint is what a reading found of a trigger's keys. A layout lists them in the same order each time.
type footprint []keySize

type keySize struct {
	role keyRole
	// size may be notGiven.
	size int64
}

type keyRole uint8

const (
	// Redis removes a key of waiting or running items once it is empty, so its absence proves nothing.
	holdsWaiting keyRole = iota
	holdsRunning
	// neverFalls is for a counter, or the presence of a key that outlives a drain.
	neverFalls
)

func (f *footprint) add(role keyRole, size int64) { *f = append(*f, keySize{role, size}) }

func (f *footprint) addLasting(exists bool) {
	size := int64(0)
	if exists {
		size = 1
	}
	f.add(neverFalls, size)
}

// shrinkage is how a trigger's keys have changed between two readings.
type shrinkage struct {
	// isAny holds if there is less of anything, and isReset if there is less of what never falls.
	isAny, isReset bool
	// waiting and running count the items of keys that have vanished.
	waiting, running int64
}

func (f footprint) since(earlier footprint) (s shrinkage) {
	for i, before := range earlier {
		now := f[i].size
		if now == notGiven || now >= before.size {
			continue
		}
		s.isAny = true
		switch {
		case before.role == neverFalls:
			s.isReset = true
		case now == 0 && before.role == holdsWaiting:
			s.waiting += before.size
		case now == 0:
			s.running += before.size
		}
	}
	return s
}

// lossWatch tells work that Redis lost from work that was done, for one trigger.
type lossWatch struct {
	server *server
	// keys has a key from each master that the trigger reads.
	keys []string

	// The rest is of the previous reading, if hasRead.
	hasRead   bool
	footprint footprint
	running   float64
	previous  report
	// base is what the next removals are compared with. A report follows its reading, so it may count a
	// removal that shows in the keys only next time. Unless the keys have shown some, base is the one before.
	base removals
}

// check returns the cause of any loss since the previous reading. It must follow the reading, so that
// the first reply of a new process is known to be one.
func (w *lossWatch) check(ctx context.Context, out *reading) (cause string, err error) {
	shrunk := out.footprint.since(w.footprint)
	shrunk.isAny = shrunk.isAny || out.Queue.Completed > 0 || out.Queue.Running < w.running
	now, err := w.server.reportOn(ctx, w.keys, shrunk.isAny)
	if err != nil {
		return "", err
	}
	if w.hasRead {
		cause = w.causeOf(shrunk, now)
	}
	w.base = w.previous.removals
	if !w.hasRead || shrunk.isAny || cause != "" {
		w.base = now.removals
	}
	w.hasRead, w.previous = true, now
	w.remember(out)
	return cause, nil
}

func (w *lossWatch) remember(out *reading) {
	w.footprint, w.running = out.footprint, out.Queue.Running
}

// causeOf blames flushes, evictions and deletions, which a server that is also a cache has all the time,
// only if the commands that workers use cannot account for what vanished.
func (w *lossWatch) causeOf(shrunk shrinkage, now report) string {
	takes, acks := max(now.takes-w.base.takes, 0), max(now.acks-w.base.acks, 0)
	isUnexplained := shrunk.isReset || shrunk.waiting > takes || shrunk.running > acks
	// DEL also drains: a purge or a worker's batch deletes waiting items, and a lone worker may end its one
	// job that way. So it is a loss only where several running items went, and no command that ends one ran.
	noCommands := shrunk.running > 1 && acks == 0
	switch {
	case now.showsRestartSince(w.previous):
		return lostByRestart
	case now.flushes > w.base.flushes && isUnexplained:
		return lostByFlush
	case now.evictions > w.base.evictions && isUnexplained:
		return lostByEviction
	case shrunk.isReset, now.deletions > w.base.deletions && noCommands:
		return lostByDeletion
	}
	return ""
}

func (w *lossWatch) warning() string {
	if w.previous.denied {
		return infoDeniedWarning
	}
	return ""
}
