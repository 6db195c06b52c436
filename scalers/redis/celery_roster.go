package redis

import (
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

const (
	// maxWorkers bounds a roster, at about 200 bytes a worker.
	maxWorkers = 30_000
	// workerMemory outlasts the long task of a solo worker, which sends nothing meanwhile.
	workerMemory = 6 * time.Hour
	// lastWordLifetime is how long a silent worker's last heartbeat stands, to bridge its reconnection.
	lastWordLifetime = time.Minute
	sweepEvery       = time.Second

	// A worker is silent after missing this many heartbeats, whose interval it states within these bounds.
	missedHeartbeats         = 3
	minInterval, maxInterval = 2, 600 // Seconds.
)

// worker is the last that was heard of one Celery worker.
type worker struct {
	heartbeat
	host  string
	heard time.Time
	// registered is when it was first heard, or last said that it had come online.
	registered time.Time
}

func (w *worker) silentAfter() time.Duration {
	seconds := missedHeartbeats * min(max(w.IntervalSeconds, minInterval), maxInterval)
	return time.Duration(seconds * float64(time.Second))
}

func (w *worker) silent(now time.Time) bool { return now.Sub(w.heard) > w.silentAfter() }

// roster holds the workers of one broker. It keeps them sorted, so that a trigger finds its own
// without looking at the others'.
type roster struct {
	// mu guards the fields below, and the workers.
	mu             sync.RWMutex
	byName, byHost []*worker
	// lastNewcomer is when a worker was last heard for the first time.
	lastNewcomer, lastSweep time.Time
}

func nameOf(w *worker) string { return w.Name }
func hostOf(w *worker) string { return w.host }

// firstFrom returns the index of the first worker whose key is not before the text.
func firstFrom(sorted []*worker, key func(*worker) string, text string) int {
	return sort.Search(len(sorted), func(i int) bool { return key(sorted[i]) >= text })
}

// startingWith returns the workers whose key has the prefix.
func startingWith(sorted []*worker, key func(*worker) string, prefix string) []*worker {
	start := firstFrom(sorted, key, prefix)
	end := start
	for end < len(sorted) && strings.HasPrefix(key(sorted[end]), prefix) {
		end++
	}
	return sorted[start:end]
}

func (r *roster) record(beat heartbeat, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := firstFrom(r.byName, nameOf, beat.Name); i < len(r.byName) && r.byName[i].Name == beat.Name {
		known := r.byName[i]
		if beat.Type == eventOnline || known.offline() {
			known.registered = now
		}
		known.heartbeat, known.heard = beat, now
		return
	}
	// Only a newcomer needs room, and pods' names are rarely used twice.
	if now.Sub(r.lastSweep) > sweepEvery {
		r.sweep(now)
	}
	if len(r.byName) < maxWorkers {
		newcomer := &worker{heartbeat: beat, host: hostIn(beat.Name), heard: now, registered: now}
		r.byName = slices.Insert(r.byName, firstFrom(r.byName, nameOf, beat.Name), newcomer)
		r.byHost = slices.Insert(r.byHost, firstFrom(r.byHost, hostOf, newcomer.host), newcomer)
		r.lastNewcomer = now
	}
}

// sweep forgets workers that have gone. A full roster does not wait hours for those that said no goodbye.
func (r *roster) sweep(now time.Time) {
	full := len(r.byName) >= maxWorkers
	gone := func(w *worker) bool {
		silence := now.Sub(w.heard)
		return silence > workerMemory || silence > lastWordLifetime && (full || w.offline())
	}
	r.byName = slices.DeleteFunc(r.byName, gone)
	r.byHost = slices.DeleteFunc(r.byHost, gone)
	r.lastSweep = now
}

func (r *roster) summary() (workers int, lastNewcomer time.Time) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.byName), r.lastNewcomer
}

// appendOn adds the workers whose host is the pod, with or without a domain.
func (r *roster) appendOn(found []worker, pod string) []worker {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, w := range r.byHost[firstFrom(r.byHost, hostOf, pod):] {
		if w.host != pod {
			break
		}
		found = append(found, *w)
	}
	for _, w := range startingWith(r.byHost, hostOf, pod+".") {
		found = append(found, *w)
	}
	return found
}

// withPrefix returns the workers whose name or host has the prefix.
func (r *roster) withPrefix(prefix string) []worker {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var found []worker
	for _, w := range startingWith(r.byName, nameOf, prefix) {
		found = append(found, *w)
	}
	for _, w := range startingWith(r.byHost, hostOf, prefix) {
		if !strings.HasPrefix(w.Name, prefix) {
			found = append(found, *w)
		}
	}
	return found
}

func (r *roster) all() []worker {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := make([]worker, len(r.byName))
	for i, w := range r.byName {
		found[i] = *w
	}
	return found
}
