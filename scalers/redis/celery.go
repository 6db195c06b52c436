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
	hoardingWarning = "workers hold more unacknowledged tasks than they can run, and new pods cannot take prefetched " +
		"tasks: set worker_prefetch_multiplier to 1 and task_acks_late to true " +
		"(a killed worker's tasks also stay until visibility_timeout)"
	unreadableWarning = "Celery's unacked hash has entries that are too large or not Celery's, so they count for " +
		"every queue: keep payloads under 16 MiB, and check redisKeyPrefix"
)

// celery reads the keys of kombu's Redis transport.
type celery struct {
	client        tenant
	broker        *celeryBroker
	releaseBroker func()
	names         []string
	concurrency   float64
	sightings     []sighting
	// lists holds the priority lists of the first queue, then those of the second, and so on.
	lists   []celeryList
	workers celeryWorkers

	progress   progress
	standstill standstill
}

// ourTasks is one trigger's part of the unacked hash. A worker holds a task with an ETA until it is due.
type ourTasks struct {
	// due has the fingerprints of those that are due now.
	due          []uint64
	dueSoon, all int
}

func newCelery(client tenant, config *trigger.Config) *celery {
	settings := settingsOf(config)
	naming := celeryNaming{prefix: settings.KeyPrefix, separator: settings.PrioritySeparator}
	l := &celery{
		client: client, names: settings.Queues, concurrency: config.Concurrency,
		sightings: make([]sighting, len(settings.Queues)),
	}
	l.broker, l.releaseBroker = client.brokers.Acquire(naming, func() *celeryBroker {
		return newCeleryBroker(client.server, naming)
	})
	l.workers = celeryWorkers{
		client: client, broker: l.broker, queues: l.names,
		prefix: settings.WorkerPrefix, wantsLoad: config.ProtectBusyPods,
	}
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

func (l *celery) forget() {
	l.progress, l.standstill = progress{}, standstill{}
	for i := range l.lists {
		l.lists[i].reset()
	}
}

func (l *celery) read(ctx context.Context, request source.Request, out *reading) error {
	l.broker.heartbeats.listen()
	r := l.client.newRound()
	lengths := make([]*goredis.IntCmd, len(l.lists))
	for i := range l.lists {
		lengths[i] = r.LLen(ctx, l.lists[i].key)
	}
	bindings := make([]*goredis.IntCmd, len(l.names))
	for i, name := range l.names {
		if !l.sightings[i].seen {
			bindings[i] = r.Exists(ctx, l.broker.bindings.prefix+name)
		}
	}
	unacked, err := l.broker.batches.submit(ctx, r)
	if err != nil {
		return err
	}
	listed := 0
	for _, length := range lengths {
		listed += r.count(length)
	}
	if r.err != nil {
		return r.err
	}

	horizon := request.Now.Add(request.StartupTime)
	ours := unacked.of(l.names, request.Now, horizon)
	reserved := len(ours.due)
	ended := l.progress.advance(ours.due, listed+ours.all)
	if !unacked.complete {
		l.progress, ended = progress{}, 0
		out.Status = signal.Incomplete("not all of Celery's unacknowledged tasks have been read (at most %d are): "+
			"lower worker_prefetch_multiplier, or give this workload a database of its own", maxEntries)
	}
	if len(unacked.unreadable) > 0 {
		out.warn(unreadableWarning)
	}
	heard := l.workers.read(ctx, request, unacked.total, ended > 0, out)
	running := max(reserved+heard.acknowledged, heard.active)
	waiting := listed + ours.dueSoon - l.countLater(ctx, lengths, horizon, running > 0 || ended > 0)

	out.Waiting, out.Running, out.Completed = float64(waiting), float64(running), float64(ended)
	if heard.online {
		// The workers' own count also sees tasks that start and end between two reads.
		out.Completed, out.Progressed = heard.finished, ended > 0
	}
	out.OldestAge = l.standstill.age(request.Now, waiting, ended > 0 || heard.finished > 0)
	if l.hoards(reserved, heard, request.Fleet) {
		out.warn(hoardingWarning)
	}
	for i, name := range l.names {
		exists := listed+ours.all > 0 || bindings[i] != nil && r.count(bindings[i]) > 0
		out.warn(l.sightings[i].warning(ctx, l.client, name, exists, l.broker.bindings))
	}
	return nil
}

// hoards allows each worker its concurrency, or one task more than it runs.
func (l *celery) hoards(reserved int, heard heardWork, fleet signal.Fleet) bool {
	holders := max(fleet.Ready+fleet.Terminating, heard.workers)
	return holders > 0 && float64(reserved) > float64(holders)*l.concurrency && reserved > heard.active+holders
}

// of returns the tasks of these queues, with those whose queue is not known.
func (u *unackedTasks) of(queues []string, now, horizon time.Time) ourTasks {
	ours := ourTasks{due: slices.Clone(u.unreadable), all: len(u.unreadable)}
	for _, queue := range queues {
		for _, task := range u.byQueue[queue] {
			ours.all++
			if task.dueMillis <= now.UnixMilli() {
				ours.due = append(ours.due, task.tag)
			} else if task.dueMillis <= horizon.UnixMilli() {
				ours.dueSoon++
			}
		}
	}
	return ours
}

// countLater counts the listed tasks that are not due by the horizon. They stay listed only while no
// worker runs, so a busy queue's payloads are never read.
func (l *celery) countLater(ctx context.Context, lengths []*goredis.IntCmd, horizon time.Time, busy bool) int {
	later := 0
	for i := range l.lists {
		list := &l.lists[i]
		if busy {
			list.reset()
			continue
		}
		list.refresh(ctx, l.client, int(lengths[i].Val()))
		later += list.dueAfter(horizon)
	}
	return later
}
