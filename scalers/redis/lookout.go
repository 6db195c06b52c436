package redis

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
)

const (
	// looksPerInterval leaves time, within one interval, for the read that follows a look.
	looksPerInterval = 2
	// lookTimeout is short because the reads that follow a failed look may take source.ReadTimeout as well.
	lookTimeout = source.ReadTimeout / 2
	// maxKeysAtOnce keeps one command from holding up Redis for long.
	maxKeysAtOnce = 1000
	// falseAlarmPause is how long a queue is read in full after a look has roused it for nothing. Its keys may
	// hold jobs that are due next week, or Redis may deny EXISTS.
	falseAlarmPause = time.Minute
)

// watch is one sleeping trigger's request to the lookout.
type watch struct {
	keys    []string
	sleeper source.Sleeper
	// These are guarded by the lookout's lock. emptyAt is zero until the first look.
	emptyAt   time.Time
	hasRoused bool
}

// Watch implements source.Watcher.
func (r *reader) Watch(sleeper source.Sleeper) bool {
	if r.wasRoused {
		r.falseAlarm = time.Now()
	}
	if r.watchedKeys == nil || r.hasUnwatchedWork || time.Since(r.falseAlarm) < falseAlarmPause {
		return false
	}
	r.watch = &watch{keys: r.watchedKeys, sleeper: sleeper}
	r.client.lookout.add(r.watch)
	return true
}

func (r *reader) endWatch() {
	r.wasRoused = false
	if r.watch == nil {
		return
	}
	r.client.lookout.remove(r.watch)
	if !r.watch.emptyAt.IsZero() {
		r.layout.wasEmptyAt(r.watch.emptyAt)
	}
	r.watch, r.wasRoused = nil, r.watch.hasRoused
}

// lookout asks whether any key of a server's sleeping triggers exists, for all of them in one round trip.
type lookout struct {
	server  *server
	start   sync.Once
	running sync.WaitGroup

	// mu guards watches.
	mu      sync.Mutex
	watches map[*watch]bool
}

func (l *lookout) add(w *watch) {
	l.start.Do(func() { l.running.Go(l.keepLooking) })
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watches[w] = true
}

// remove leaves the watch to its reader.
func (l *lookout) remove(w *watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.watches, w)
}

func (l *lookout) keepLooking() {
	ticks := time.Tick(l.server.interval / looksPerInterval)
	for {
		select {
		case <-ticks:
		case <-l.server.life.Done():
			return
		}
		l.mu.Lock()
		watches := slices.Collect(maps.Keys(l.watches))
		l.mu.Unlock()
		began := time.Now()
		for _, w := range l.note(watches, l.look(watches), began) {
			w.sleeper.Rouse()
		}
	}
}

// look says of each watch whether its keys are known not to exist. Nearly always none does, which one command shows.
func (l *lookout) look(watches []*watch) (isEmpty []bool) {
	ctx, cancel := context.WithTimeout(l.server.life, lookTimeout)
	defer cancel()
	var all []string
	each := make([][]string, len(watches))
	for i, w := range watches {
		all, each[i] = append(all, w.keys...), w.keys
	}
	if !l.server.endpoint.cluster && l.areAbsent(ctx, [][]string{all})[0] {
		return slices.Repeat([]bool{true}, len(watches))
	}
	return l.areAbsent(ctx, each)
}

// areAbsent says of each group whether its keys are known not to exist.
func (l *lookout) areAbsent(ctx context.Context, groups [][]string) []bool {
	keysAtOnce := maxKeysAtOnce
	if l.server.endpoint.cluster {
		keysAtOnce = 1 // A command may name only keys of one slot.
	}
	r := l.server.newRound()
	// ends has, for each group, the number of commands up to and with its own.
	ends := make([]int, len(groups))
	for i, group := range groups {
		for keys := range slices.Chunk(group, keysAtOnce) {
			r.Exists(ctx, keys...)
		}
		ends[i] = r.Len()
	}
	absent := make([]bool, len(groups))
	if r.Len() == 0 || containPanic(l.server.log, func() error { return l.server.nodes.submit(ctx, r) }) != nil {
		return absent
	}
	mayExist := func(exists goredis.Cmder) bool { return exists.Err() != nil || exists.(*goredis.IntCmd).Val() != 0 }
	first := 0
	for i, end := range ends {
		absent[i], first = !slices.ContainsFunc(r.Cmds()[first:end], mayExist), end
	}
	return absent
}

// note ends the watches whose queues may have work, and returns them.
func (l *lookout) note(watches []*watch, isEmpty []bool, lookedAt time.Time) (roused []*watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, w := range watches {
		switch {
		case !l.watches[w]:
			// Its trigger has been read meanwhile.
		case isEmpty[i]:
			w.emptyAt = lookedAt
			w.sleeper.StillEmpty(lookedAt)
		default:
			w.hasRoused = true
			delete(l.watches, w)
			roused = append(roused, w)
		}
	}
	return roused
}
