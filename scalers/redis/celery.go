package redis

import (
	"context"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/heartbeat"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	hoardingWarning = "workers hold more unacknowledged tasks than they can run, and new pods cannot take prefetched " +
		"tasks: set worker_prefetch_multiplier to 1 and task_acks_late to true, " +
		"with a visibility_timeout above the longest task"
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
	wantsLoad     bool
	sightings     []sighting
	// lists holds the priority lists of the first queue, then those of the second, and so on.
	lists   []celeryList
	workers *heartbeat.Account
	// timer is nil without a latency target. first is for its Holdings.
	timer *heartbeat.Timer
	first uint64

	losses         celeryLosses
	abandonment    abandonment
	progress       progress
	oldestAgeBound oldestAgeBound
}

// ourTasks is one trigger's part of the unacked hash. A worker holds a task with an ETA until it is due.
type ourTasks struct {
	// due has those that are due now, up to maxEntries.
	due []heldTask
	// unreadable has the fingerprints of entries that may be any queue's.
	unreadable   []uint64
	dueSoon, all int
	complete     bool
}

func newCelery(client tenant, config *trigger.Config) *celery {
	settings := settingsOf(config)
	naming := celeryNaming{prefix: settings.KeyPrefix, separator: settings.PrioritySeparator}
	l := &celery{
		client: client, names: settings.Queues, concurrency: config.Slots(),
		wantsLoad: config.SparesBusyPods(), sightings: make([]sighting, len(settings.Queues)),
		losses: celeryLosses{declared: make([]bool, len(settings.Queues))},
	}
	l.broker, l.releaseBroker = client.brokers.Acquire(naming, func() *celeryBroker {
		return newCeleryBroker(client.server, naming)
	})
	l.workers = heartbeat.NewAccount(&l.broker.heartbeats.roster, settings.WorkerPrefix, &config.Scaling)
	l.timer = heartbeat.NewTimer(&l.broker.heartbeats.roster, &config.Scaling)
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
	l.progress, l.oldestAgeBound = progress{}, oldestAgeBound{}
	l.losses.hashVanished = false
	l.workers.NoteDataLoss()
	l.timer.NoteDataLoss()
	for i := range l.lists {
		l.lists[i].reset()
	}
}

// workKeys leaves out the unacked hash, which all queues share. A task that is there already may come due.
func (l *celery) workKeys() (keys []string) {
	if l.losses.held > 0 {
		return nil
	}
	for i := range l.lists {
		keys = append(keys, l.lists[i].key)
	}
	return keys
}

func (l *celery) wasEmptyAt(moment time.Time) {
	l.timer.Read(new(heartbeat.Work), heartbeat.Holdings{ReadAt: moment})
}

func (l *celery) read(ctx context.Context, request *source.Request, out *reading) error {
	l.broker.heartbeats.listen()
	readAt := time.Now()
	r := l.client.newRound()
	lengths := make([]*goredis.IntCmd, len(l.lists))
	for i := range l.lists {
		lengths[i] = r.LLen(ctx, l.lists[i].key)
	}
	bindings := make([]*goredis.IntCmd, len(l.names))
	for i, name := range l.names {
		if !l.losses.declared[i] {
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
	for i, binding := range bindings {
		if binding != nil && r.count(binding) > 0 {
			l.losses.declared[i] = true
		}
	}

	horizon := request.Now.Add(request.StartupTime)
	ours := unacked.of(l.names, request.Now, horizon)
	if err := l.addFootprint(ctx, lengths, ours.all, unacked, out); err != nil {
		return err
	}
	ended := l.progress.advance(ours.tags(), listed+ours.all)
	if !ours.complete {
		l.progress, ended = progress{}, 0
		out.Status = signal.Incomplete("not all of Celery's unacknowledged tasks have been read (at most %d due "+
			"tasks of a trigger are, among %d in all): lower worker_prefetch_multiplier, or give this workload "+
			"a database of its own", maxEntries, maxUnacked)
	}
	if len(ours.unreadable) > 0 {
		out.warn(unreadableWarning)
	}
	work := l.readWorkers(ctx, request, unacked, ended, out)
	l.countRunning(&ours, unacked, &work, request.Fleet, out)
	isBusy := out.Running > 0 || ended > 0
	waiting := listed + ours.dueSoon - l.countLater(ctx, lengths, horizon, isBusy)

	if l.timer != nil && ours.complete {
		out.jobs = l.timer.Read(&work, l.holdings(readAt, lengths, &ours, out))
	}

	out.Waiting, out.Completed = float64(waiting)+out.Prefetched, float64(ended)
	if work.Online {
		// The workers' own count also sees tasks that start and end between two reads.
		out.Completed, out.Progressed = work.Finished, ended > 0
	}
	out.OldestAge = l.oldestAgeBound.age(request.Now, waiting, ended > 0 || work.Finished > 0)
	for i, name := range l.names {
		exists := listed+ours.all > 0 || l.losses.declared[i]
		out.warn(l.sightings[i].warning(ctx, l.client, name, exists, l.broker.bindings))
	}
	return nil
}

// countRunning joins the two views of running work. A task may be in both, unless its worker is known
// to acknowledge early.
func (l *celery) countRunning(
	ours *ourTasks, unacked *unackedTasks, work *heartbeat.Work, fleet signal.Fleet, out *reading,
) {
	now := time.Now()
	l.abandonment.update(ours.due, work, now, func() int { return l.runElsewhere(ours, unacked, work) })
	reserved := len(ours.due) + len(ours.unreadable) - l.abandonment.sure
	prefetched := l.countPrefetched(ours.due, work, fleet, now)
	running := max(reserved+work.Acknowledged, work.Active) - prefetched
	// A solo worker is silent for the length of every task, which stays in the hash meanwhile.
	oddlySilent := max(work.Silent-min(work.MaybeSolo, reserved), 0)
	doubtful := l.abandonment.doubtful(ours.due, work, now, prefetched) + oddlySilent

	out.Running, out.Doubtful = float64(running), float64(min(doubtful, running))
	out.Stranded, out.Prefetched = float64(l.abandonment.sure), float64(prefetched)
	out.warn(l.abandonment.warning(ours.due, now))
	if oddlySilent > 0 && work.Status.State == signal.Known {
		out.warn(heartbeat.SilentWarning)
	}
	if l.hoards(len(ours.due)+len(ours.unreadable)-l.abandonment.suspects, work, fleet) {
		out.warn(hoardingWarning)
	}
}

// runElsewhere counts the tasks that other workloads' workers report, and other queues do not account for.
func (l *celery) runElsewhere(ours *ourTasks, unacked *unackedTasks, work *heartbeat.Work) int {
	reported := func(c heartbeat.Count) int { return max(c.Active-c.Acknowledged-c.Silent, 0) }
	otherWorkers := reported(l.broker.heartbeats.roster.Everyone(unacked.due)) - reported(work.Count)
	otherQueues := max(unacked.due-len(ours.due), 0)
	return max(otherWorkers-otherQueues, 0)
}

// hoards allows each worker its concurrency, or one task more than it runs.
func (l *celery) hoards(reserved int, work *heartbeat.Work, fleet signal.Fleet) bool {
	holders := max(fleet.Ready+fleet.Terminating, work.Live)
	return holders > 0 && float64(reserved) > float64(holders)*l.concurrency && reserved > work.Active+holders
}

// of returns the tasks of these queues, with those whose queue is not known.
func (u *unackedTasks) of(queues []string, now, horizon time.Time) ourTasks {
	ours := ourTasks{unreadable: u.unreadable, all: len(u.unreadable), complete: u.complete}
	for _, queue := range queues {
		for _, task := range u.byQueue[queue] {
			ours.all++
			if task.dueMillis <= now.UnixMilli() {
				ours.due = append(ours.due, task)
			} else if task.dueMillis <= horizon.UnixMilli() {
				ours.dueSoon++
			}
		}
	}
	if len(ours.due) > maxEntries {
		ours.due, ours.complete = ours.due[:maxEntries], false
	}
	return ours
}

// tags returns the fingerprints of the tasks that may be running.
func (o *ourTasks) tags() []uint64 {
	tags := make([]uint64, 0, len(o.due)+len(o.unreadable))
	for _, task := range o.due {
		tags = append(tags, task.tag)
	}
	return append(tags, o.unreadable...)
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
