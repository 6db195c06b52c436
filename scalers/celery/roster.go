package celery

import (
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// maxWorkers bounds a roster, at about 250 bytes a worker.
	maxWorkers = 30_000
	// workerMemory outlasts the long task of a solo worker, which sends nothing meanwhile.
	workerMemory = 6 * time.Hour
	// lastWordLifetime is how long a silent worker's last heartbeat stands where no pod shows that it lives.
	lastWordLifetime = time.Minute
	sweepEvery       = time.Second
	// A worker is silent after missing this many heartbeats.
	missedHeartbeats = 3
)

// worker is the last that was heard of one Celery worker.
type worker struct {
	Beat
	// host follows the @ in the name. In a pod it is the pod's name, perhaps with a domain.
	host string
	// pod is set by an account, if the host is a pod of its workload.
	pod *signal.Pod

	heard time.Time
	// registered is when it was first heard, or last said that it had come online.
	registered time.Time
	// emptyAt is the last time at which it is known to have held no task that was due.
	emptyAt time.Time
	// unusedAt is the last time at which it had yet to start a task. It may have held some.
	unusedAt time.Time
	// saidOnline means that it was heard to start.
	saidOnline bool
	// reportsTasks rules out the solo pool, which sends heartbeats only between tasks.
	reportsTasks bool
	history
}

func (w *worker) silentAfter() time.Duration { return missedHeartbeats * w.Interval() }

// isSilent reports a worker whose heartbeats have stopped.
func (w *worker) isSilent(now time.Time) bool { return now.Sub(w.heard) > w.silentAfter() }

func (w *worker) update(beat Beat, now time.Time) {
	if beat.Type == Online || w.isOffline() {
		w.registered = now
	}
	switch {
	case beat.Active > 0:
		w.reportsTasks = true
	case beat.Accepted == 0 && beat.Type == Online:
		w.emptyAt, w.saidOnline = now, true
	case beat.Accepted == 0:
		w.unusedAt = now
	case w.Active == 0 && w.Accepted == beat.Accepted:
		// One idle heartbeat may fall between two tasks. Two alike show that there was none to start.
		w.emptyAt = w.heard
	}
	w.toldOfRunningTask = w.toldOfRunningTask && beat.Active > 0
	w.Beat, w.heard = beat, now
}

// Subscription says whether heartbeats can be heard.
type Subscription struct {
	// Since is zero while there is no subscription.
	Since time.Time
	// Denied means that the broker does not allow one.
	Denied bool
}

func (s Subscription) isLost() bool { return s.Since.IsZero() && !s.Denied }

func (s Subscription) brokeAfter(moment time.Time) bool { return s.isLost() || moment.Before(s.Since) }

// isYoungerThan also holds for a lost subscription, which has heard even less.
func (s Subscription) isYoungerThan(age time.Duration, now time.Time) bool {
	return s.isLost() || now.Sub(s.Since) < age
}

// Roster holds the workers of one broker. It indexes them, so that a trigger finds its own
// without looking at the others'. The zero value is ready to use.
type Roster struct {
	// mu guards the fields below, and the workers.
	mu sync.RWMutex
	// byName and byHost are sorted, for searches by prefix.
	byName, byHost []*worker
	// named and byLabel serve the searches of every heartbeat and every sample. The key of byLabel is the
	// host up to its first dot.
	named     map[string]*worker
	byLabel   map[string][]*worker
	state     rosterState
	lastSweep time.Time

	everyone sharedTally
	timers   atomic.Int32
}

// rosterState is what holds for all of a roster's workers.
type rosterState struct {
	subscription Subscription
	workers      int
	// lastNewcomer is when a worker was last heard for the first time.
	lastNewcomer time.Time
	// overflowsUntil is in the future while a busy worker is being turned away for lack of room.
	overflowsUntil time.Time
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

// SetSubscription is called whenever the subscription begins or ends.
func (r *Roster) SetSubscription(subscription Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.subscription = subscription
}

// Record takes in a heartbeat that has just arrived.
func (r *Roster) Record(beat Beat, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.named[beat.Name]; known != nil {
		if r.IsTimed() {
			known.noteBeat(beat, now)
		}
		known.update(beat, now)
		return
	}
	// Only a newcomer needs room, and pods' names are rarely used twice.
	if now.Sub(r.lastSweep) > sweepEvery {
		r.sweep(now)
	}
	newcomer := &worker{host: beat.Name[strings.LastIndexByte(beat.Name, '@')+1:], registered: now}
	newcomer.update(beat, now)
	switch {
	case len(r.byName) < maxWorkers:
		r.add(newcomer)
		r.state.lastNewcomer = now
	case beat.Active > 0:
		r.state.overflowsUntil = moments.Latest(r.state.overflowsUntil, now.Add(newcomer.silentAfter()))
	}
	r.state.workers = len(r.byName)
}

func (r *Roster) add(w *worker) {
	if r.named == nil {
		r.named, r.byLabel = make(map[string]*worker), make(map[string][]*worker)
	}
	r.byName = slices.Insert(r.byName, firstFrom(r.byName, nameOf, w.Name), w)
	r.byHost = slices.Insert(r.byHost, firstFrom(r.byHost, hostOf, w.host), w)
	r.named[w.Name] = w
	label := firstLabel(w.host)
	r.byLabel[label] = append(r.byLabel[label], w)
}

func firstLabel(host string) string {
	label, _, _ := strings.Cut(host, ".")
	return label
}

// sweep forgets workers that have gone. A full roster does not wait hours for those that said no goodbye.
func (r *Roster) sweep(now time.Time) {
	full := len(r.byName) >= maxWorkers
	gone := func(w *worker) bool {
		silence := now.Sub(w.heard)
		hasFinished := w.isOffline() && w.Active == 0
		return silence > workerMemory || silence > lastWordLifetime && w.isSilent(now) && (full || hasFinished)
	}
	for _, w := range r.byName {
		if !gone(w) {
			continue
		}
		delete(r.named, w.Name)
		label := firstLabel(w.host)
		r.byLabel[label] = slices.DeleteFunc(r.byLabel[label], gone)
		if len(r.byLabel[label]) == 0 {
			delete(r.byLabel, label)
		}
	}
	r.byName = slices.DeleteFunc(r.byName, gone)
	r.byHost = slices.DeleteFunc(r.byHost, gone)
	r.lastSweep = now
}

func (r *Roster) currentState() rosterState {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.state
}

// on returns the workers whose host is one of the pods, with or without a domain.
func (r *Roster) on(pods []signal.Pod) []worker {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := make([]worker, 0, len(pods))
	for i := range pods {
		replica := &pods[i]
		for pod := range replica.Members() {
			for _, w := range r.byLabel[firstLabel(pod.Name)] {
				domain, isPod := strings.CutPrefix(w.host, pod.Name)
				if isPod && (domain == "" || domain[0] == '.') {
					found = append(found, *w)
					found[len(found)-1].pod = replica
				}
			}
		}
	}
	return found
}

// withPrefix returns the workers whose name or host has the prefix.
func (r *Roster) withPrefix(prefix string) []worker {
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

func (r *Roster) find(name string) (w worker, found bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if known := r.named[name]; known != nil {
		return *known, true
	}
	return w, false
}

func (r *Roster) all() []worker {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := make([]worker, len(r.byName))
	for i, w := range r.byName {
		found[i] = *w
	}
	return found
}
