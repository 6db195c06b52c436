package redis

import (
	"context"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	hoardingWarning = "workers hold more unacknowledged tasks than they can run, and new pods cannot take prefetched tasks: " +
		"set worker_prefetch_multiplier to 1 and task_acks_late to true (a killed worker's tasks also stay until visibility_timeout)"
	unreadableWarning = "Celery's unacked hash has entries that are too large or not Celery's, so they count for every queue: " +
		"keep payloads under 16 MiB, and check redisKeyPrefix"
)

// celery reads the keys of kombu's Redis transport.
type celery struct {
	server      *server
	broker      *celeryBroker
	release     func()
	names       []string
	concurrency float64
	sightings   []sighting
	// lists holds the priority lists of the first queue, then those of the second, and so on.
	lists   []celeryList
	workers celeryWorkers

	progress   progress
	standstill standstill
}

func newCelery(s *server, config *trigger.Config) *celery {
	settings := settingsOf(config)
	naming := celeryNaming{settings.KeyPrefix, settings.PrioritySeparator}
	l := &celery{
		server: s, names: settings.Queues, concurrency: config.Concurrency, sightings: make([]sighting, len(settings.Queues)),
		workers: celeryWorkers{prefix: settings.WorkerPrefix, wantsLoad: config.ProtectBusyPods},
	}
	l.broker, l.release = s.brokers.Acquire(naming, func() *celeryBroker { return newCeleryBroker(s, naming) })
	for _, name := range l.names {
		for _, step := range settings.PrioritySteps {
			key := naming.prefix + name
			if step != 0 {
				key += naming.separator + strconv.Itoa(step)
			}
			l.lists = append(l.lists, celeryList{key: key})
		}
	}
	return l
}

func (l *celery) close() { l.release() }

func (l *celery) forget() {
	l.progress, l.standstill = progress{}, standstill{}
	for i := range l.lists {
		l.lists[i].reset()
	}
}

func (l *celery) read(ctx context.Context, request source.Request, out *reading) error {
	l.broker.heartbeats.listen()
	var r round
	for i := range l.lists {
		r.ask("LLEN", l.lists[i].key)
	}
	bindings := make([]*goredis.Cmd, len(l.names))
	for i, name := range l.names {
		bindings[i] = r.ask("EXISTS", l.broker.bindings().prefix+name)
	}
	unacked, err := l.broker.batches.submit(ctx, &r)
	if err != nil {
		return err
	}
	listed := 0
	for i := range l.lists {
		listed += r.count(r.commands[i])
	}
	if r.err != nil {
		return r.err
	}

	horizon := request.Now.Add(request.StartupTime)
	held, soon, all := l.sortHeld(unacked, request.Now, horizon, out)
	reserved := len(held)
	ended := l.progress.advance(held, listed+all)
	if !unacked.complete {
		l.progress, ended = progress{}, 0
	}
	heard := l.workers.read(ctx, l, request, unacked.total, ended > 0, out)
	running := max(reserved+heard.acknowledged, heard.active)
	waiting := listed + soon - l.countLater(ctx, &r, horizon, running > 0 || ended > 0)

	out.Waiting, out.Running, out.Completed = float64(waiting), float64(running), float64(ended)
	if heard.online {
		// The workers' own count also sees tasks that start and end between two reads.
		out.Completed, out.Progressed = float64(heard.finished), ended > 0
	}
	out.OldestAge = l.standstill.age(request.Now, waiting, ended+heard.finished > 0)
	if holders := max(request.Fleet.Ready+request.Fleet.Terminating, heard.workers); holders > 0 &&
		float64(reserved) > max(float64(holders)*l.concurrency, float64(heard.active+holders)) {
		out.warn(hoardingWarning)
	}
	for i, name := range l.names {
		exists := r.count(bindings[i])+listed+all > 0
		out.warn(l.sightings[i].warning(ctx, l.server, name, exists, l.broker.bindings()))
	}
	return nil
}

// sortHeld divides our unacknowledged tasks. A worker holds a task with an ETA until it is due, so
// held has those that are due now, and soon counts those due by the horizon.
func (l *celery) sortHeld(unacked *unackedTasks, now, horizon time.Time, out *reading) (held []uint64, soon, all int) {
	if !unacked.complete {
		out.Status = signal.Incomplete("not all of Celery's unacknowledged tasks have been read (at most %d are): "+
			"lower worker_prefetch_multiplier, or give this workload a database of its own", maxEntries)
	}
	if len(unacked.unreadable) > 0 {
		out.warn(unreadableWarning)
	}
	held, all = slices.Clone(unacked.unreadable), len(unacked.unreadable)
	for _, name := range l.names {
		for _, task := range unacked.byQueue[name] {
			all++
			if task.due <= now.UnixMilli() {
				held = append(held, task.tag)
			} else if task.due <= horizon.UnixMilli() {
				soon++
			}
		}
	}
	return held, soon, all
}

// countLater counts the listed tasks that are not due by the horizon. They stay listed only while no
// worker runs, so a busy queue's payloads are never read.
func (l *celery) countLater(ctx context.Context, r *round, horizon time.Time, busy bool) int {
	later := 0
	for i := range l.lists {
		if list := &l.lists[i]; busy {
			list.reset()
		} else {
			list.refresh(ctx, l.server, r.count(r.commands[i]))
			later += list.dueAfter(horizon)
		}
	}
	return later
}
