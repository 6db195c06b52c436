package redis

import (
	"maps"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/source"
)

// heardWork is what some workers say between them.
type heardWork struct {
	workers, active int
	// acknowledged is the part of active that is known not to be in the unacked hash as well.
	acknowledged int
	// finished is since the previous count.
	finished float64
	// online is set while any worker has not said goodbye, even one that is silent.
	online bool
}

// tally compares workers' heartbeats from one count to the next. The zero value is ready to use.
type tally struct {
	// past is by worker name.
	past map[string]*workerPast
}

type workerPast struct {
	counted    time.Time
	registered time.Time
	ended      source.Counter
	// active is zero if the worker's word no longer stood.
	active   int32
	accepted int64
	// uncoveredSince is when these running tasks were first seen to outnumber all unacknowledged ones.
	uncoveredSince time.Time
	acksEarly      bool
}

// count adds up the workers. unacked is the size of the whole hash.
func (t *tally) count(workers []worker, state subscription, now time.Time, unacked int) heardWork {
	// A task that two heartbeats in a row report ran when the hash was read. If the hash is too small
	// for all such tasks, their workers acknowledge early.
	steady := 0
	for i := range workers {
		w := &workers[i]
		if !w.offline() && !w.silent(now) && t.pastOf(w).sameTasks(w) {
			steady += int(w.Active)
		}
	}
	var work heardWork
	for i := range workers {
		w := &workers[i]
		past := t.pastOf(w)
		stands := past.wordStands(w, state, now)
		work.online = work.online || !w.offline()
		work.finished += past.advance(w)
		past.watchAcknowledgements(w, stands && steady > unacked, now)
		past.counted, past.active, past.accepted = now, 0, w.Accepted
		if !stands {
			continue
		}
		past.active = w.Active
		work.workers++
		work.active += int(w.Active)
		if past.acksEarly {
			work.acknowledged += int(w.Active)
		}
	}
	maps.DeleteFunc(t.past, func(_ string, past *workerPast) bool { return !past.counted.Equal(now) })
	return work
}

func (t *tally) pastOf(w *worker) *workerPast {
	if t.past == nil {
		t.past = make(map[string]*workerPast)
	}
	past := t.past[w.Name]
	if past == nil {
		past = new(workerPast)
		t.past[w.Name] = past
	}
	return past
}

func (p *workerPast) sameTasks(w *worker) bool {
	return p.active == w.Active && p.accepted == w.Accepted
}

// wordStands says whether the worker's last heartbeat still counts. A busy worker's does for as long
// as we could not have heard another.
func (p *workerPast) wordStands(w *worker, state subscription, now time.Time) bool {
	recent := now.Sub(w.heard) < max(lastWordLifetime, w.silentAfter())
	couldNotHear := state.lost() || now.Sub(state.since) < heartbeatGrace
	return !w.offline() && (recent || couldNotHear && p.active > 0)
}

// advance returns the tasks that the worker has ended. One that registers again is a baseline.
func (p *workerPast) advance(w *worker) float64 {
	if !p.registered.Equal(w.registered) {
		p.registered, p.ended = w.registered, source.Counter{}
	}
	return p.ended.Advance(float64(w.Accepted - int64(w.Active)))
}

// watchAcknowledgements sets acksEarly. A heartbeat can be stale, so it takes a later one with the
// same counts to prove that the tasks ran while the hash did not cover them.
func (p *workerPast) watchAcknowledgements(w *worker, uncovered bool, now time.Time) {
	if restarted := w.Accepted < p.accepted; restarted {
		p.acksEarly = false
	}
	switch {
	case !uncovered || w.Active == 0 || !p.sameTasks(w):
		p.uncoveredSince = time.Time{}
	case p.uncoveredSince.IsZero():
		p.uncoveredSince = now
	case w.heard.After(p.uncoveredSince):
		p.acksEarly = true
	}
}

// sharedTally counts all of a broker's workers, once for all the triggers that cannot tell their own.
type sharedTally struct {
	// mu guards the fields below.
	mu      sync.Mutex
	tally   tally
	work    heardWork
	counted time.Time
}

func (b *celeryBroker) countEveryone(state subscription, unacked int) heardWork {
	shared := &b.everyone
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if time.Since(shared.counted) >= b.server.interval {
		shared.counted = time.Now()
		shared.work = shared.tally.count(b.heartbeats.roster.all(), state, shared.counted, unacked)
	}
	return shared.work
}
