package redis

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

const (
	// heartbeatGrace is how long workers get to be heard before their silence is reported.
	heartbeatGrace = 10 * time.Second
	// A silent worker's last word stands this long, to bridge its reconnection.
	lastWordLifetime = time.Minute

	acksLateAdvice  = "running tasks are invisible unless task_acks_late is true, and scaling down may kill them: set it, "
	deniedWarning   = "Redis denies SUBSCRIBE to Celery's heartbeats, so " + acksLateAdvice + "or grant +subscribe and &*celeryev*"
	unheardWarning  = "no Celery worker of this workload sends heartbeats, so " + acksLateAdvice + "or drop --without-heartbeat and name workers name@%h"
	strangerWarning = "Celery workers acknowledge tasks early, and nothing says which are this workload's, so " + acksLateAdvice +
		"or set redisWorkerPrefix"
)

// celeryWorkers turns the heartbeats of one workload's workers into counts. By default Celery
// acknowledges a task as it starts, and from then on only they show it.
type celeryWorkers struct {
	prefix    string
	wantsLoad bool

	// hosts is the pods last known, and outlasts a spell without Kubernetes.
	hosts []string
	// past is by worker name, and nil before the first read.
	past map[string]workerPast
	// unheardSince is when it became plain that workers exist, although none is heard.
	unheardSince time.Time
}

type workerPast struct {
	active   int32
	accepted int64
	// uncovered is when these running tasks were first seen to outnumber all unacknowledged ones.
	uncovered time.Time
	acksEarly bool
}

// heardWork is what the workers say between them.
type heardWork struct {
	workers, active, finished int
	// acknowledged is the part of active that is known not to be in the unacked hash as well.
	acknowledged int
	// online is set while any worker has not said goodbye, even one that is silent.
	online bool
}

func (c *celeryWorkers) read(ctx context.Context, l *celery, request source.Request, unacked int, moved bool, out *reading) heardWork {
	state, now := l.broker.heartbeats.subscription(), time.Now()
	workers, ours := c.choose(ctx, l, request.Fleet, state)
	work := c.tally(workers, state, now, unacked)
	if c.wantsLoad {
		traceWorkers(workers, now, &out.load)
	}

	exist := request.Fleet.Ready > 0 || moved || request.Fleet.State != signal.Known && !c.unheardSince.IsZero()
	if !exist || work.online {
		c.unheardSince = time.Time{}
	} else if c.unheardSince.IsZero() {
		c.unheardSince = request.Now
	}
	switch {
	case state.denied:
		out.warn(deniedWarning)
	case !c.unheardSince.IsZero() && request.Now.Sub(c.unheardSince) > heartbeatGrace:
		out.warn(unheardWarning)
	case !ours && work.acknowledged > 0:
		out.warn(strangerWarning)
	}
	if !ours {
		return heardWork{}
	}
	if state.since.IsZero() && !state.denied && work.workers > 0 {
		out.Status = signal.Incomplete("the subscription to Celery's heartbeats was lost, so running tasks may be missed until it is back")
	}
	return work
}

// choose returns the workload's workers. A heartbeat names no queue, so failing other evidence it
// returns every worker, and reports that they may be another workload's.
func (c *celeryWorkers) choose(ctx context.Context, l *celery, fleet signal.Fleet, state subscription) (workers []worker, ours bool) {
	beats := l.broker.heartbeats
	if c.prefix != "" {
		return beats.matching(func(host, name string) bool {
			return strings.HasPrefix(host, c.prefix) || strings.HasPrefix(name, c.prefix)
		}), true
	}
	if fleet.Pods != nil || fleet.State == signal.Known && fleet.Ready == 0 {
		c.hosts = make([]string, len(fleet.Pods))
		for i, pod := range fleet.Pods {
			c.hosts[i] = pod.Name
		}
	} else if fleet.State != signal.Unknown {
		c.hosts = nil
	}
	if c.hosts != nil {
		return beats.on(c.hosts), true
	}
	if workers = beats.matching(func(string, string) bool { return true }); len(workers) == 0 {
		return nil, true
	}
	// Workers declare their queues before their first heartbeat.
	declared, _ := l.server.catalog.names(ctx, l.server, l.broker.bindings(), state.lastNewcomer)
	return workers, len(declared) > 0 && !slices.ContainsFunc(declared, func(name string) bool { return !slices.Contains(l.names, name) })
}

func (c *celeryWorkers) tally(workers []worker, state subscription, now time.Time, unacked int) heardWork {
	// Silence means something only while we listen.
	counts := func(w worker) bool {
		deaf := state.since.IsZero() && !state.denied || now.Sub(state.since) < heartbeatGrace
		return !w.offline() && (now.Sub(w.heard) < max(lastWordLifetime, w.patience()) || deaf && c.past[w.Name].active > 0)
	}
	work := heardWork{online: slices.ContainsFunc(workers, func(w worker) bool { return !w.offline() })}
	certain := 0
	for _, w := range workers {
		if counts(w) {
			work.workers++
			work.active += int(w.Active)
			if before := c.past[w.Name]; before.active == w.Active && before.accepted == w.Accepted && !w.silent(now) {
				certain += int(w.Active)
			}
		}
	}
	past := make(map[string]workerPast, len(workers))
	for _, w := range workers {
		before, known := c.past[w.Name]
		current := workerPast{active: w.Active, accepted: w.Accepted, acksEarly: before.acksEarly && w.Accepted >= before.accepted}
		if known {
			work.finished += int(max(w.Accepted-int64(w.Active)-before.ended(), 0))
		}
		if !counts(w) {
			current.active, current.accepted = 0, w.Accepted-int64(w.Active)
		} else if w.Active > 0 && certain > unacked && before.active == w.Active && before.accepted == w.Accepted {
			// A heartbeat can be stale. A later one with the same counts proves that the tasks ran throughout.
			if current.uncovered = before.uncovered; current.uncovered.IsZero() {
				current.uncovered = now
			}
			current.acksEarly = current.acksEarly || w.heard.After(current.uncovered)
		}
		if past[w.Name] = current; current.acksEarly {
			work.acknowledged += int(current.active)
		}
	}
	c.past = past
	return work
}

func (p workerPast) ended() int64 { return p.accepted - int64(p.active) }

// patience is three of the worker's intervals.
func (w worker) patience() time.Duration {
	return time.Duration(3 * min(max(w.Seconds, 2), 600) * float64(time.Second))
}

func (w worker) silent(now time.Time) bool { return now.Sub(w.heard) > w.patience() }

func traceWorkers(workers []worker, now time.Time, load *podLoad) {
	load.traced = true
	heard := make(map[string]bool, len(workers))
	for _, w := range workers {
		if w.offline() {
			continue
		}
		pod, isPod := load.podOf(w.host())
		heard[pod] = true
		jobs := int(w.Active)
		if w.silent(now) {
			if !isPod {
				continue
			}
			// The solo pool sends nothing while it runs a task.
			jobs = max(jobs, 1)
		}
		load.add(w.host(), jobs, "a busy Celery worker's host is no pod of this workload: name workers name@%h")
	}
	for _, pod := range load.fleet.Pods {
		if !heard[pod.Name] && (pod.Phase == signal.PodReady || pod.Phase == signal.PodUnready) {
			load.gap = "a pod has sent no Celery heartbeat, so it may be busy: drop --without-heartbeat, and name workers name@%h"
		}
	}
}
