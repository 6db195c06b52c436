package rabbitmq

import (
	"context"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/heartbeat"
)

const (
	invisibleTasks = "running tasks are invisible unless task_acks_late is true and rabbitmqManagementURL is set, " +
		"and scaling down may kill those that outlast a minute or serviceTime: "
	deniedWarning = "RabbitMQ denies a queue for Celery's heartbeats, so " + invisibleTasks +
		"let the user configure, write and read ^celeryev\\.inferscale\\., and read ^celeryev$"
	unheardWarning = "no Celery worker of this workload sends heartbeats, so " + invisibleTasks +
		"drop --without-heartbeat, and name workers name@%h"
	strangerWarning = "nothing says which Celery workers are this workload's, so " + invisibleTasks +
		"set rabbitmqWorkerPrefix"
	celeryHoardingWarning = "workers hold more unacknowledged tasks than they run, and new pods cannot take " +
		"prefetched tasks: set worker_prefetch_multiplier to 1 and task_acks_late to true"
	heldBackWarning = "idle workers hold tasks that they do not start, as with a countdown or a rate_limit: " +
		"those keep one replica, however many there are"
)

// celery joins what the broker holds with what the workers' heartbeats say.
type celery struct {
	reader            *reader
	heartbeats        *heartbeats
	releaseHeartbeats func()
	workers           *heartbeat.Account
	// neighbours is nil where the trigger names its workers, and without the management API.
	neighbours *neighbours

	heldBack heldBack
	// active is the workers' last count of running tasks, and changedAt when one last started or ended.
	active    int
	changedAt time.Time
	// reserved is the previous count of held tasks. taken of them may be newer than the heartbeats, and the
	// last came at takenAt.
	reserved, taken int
	takenAt         time.Time
}

func newCelery(r *reader, namespace string, settings *settings) *celery {
	l := &celery{reader: r}
	create := func() *heartbeats { return newHeartbeats(r.broker) }
	l.heartbeats, l.releaseHeartbeats = r.broker.heartbeats.Acquire(struct{}{}, create)
	l.workers = heartbeat.NewAccount(&l.heartbeats.roster, settings.WorkerPrefix, &r.config.Scaling)
	if r.management != nil && settings.WorkerPrefix == "" {
		l.neighbours = &neighbours{ours: settings.Queues, listing: r.management.openQueueNames(namespace)}
	}
	return l
}

func (l *celery) complete(ctx context.Context, request *source.Request, b *backlog, sample *source.Sample) {
	work := l.readWorkers(ctx, request, b)
	q := &sample.Queue
	q.SeesRunning, q.SeesCompleted, q.RunningLag = true, true, max(q.RunningLag, work.Lag)
	if q.State == signal.Known && work.Status.State != signal.Known {
		q.Status = work.Status
	}
	if work.Online {
		// An early acknowledgement is the start of a task, so only the workers know of its end.
		q.Completed, q.Progressed = work.Finished, b.justFinished > 0
	}
	l.countHeld(b, &work, b.workers(request.Fleet), sample)

	switch {
	case work.Denied:
		sample.Warnings = append(sample.Warnings, deniedWarning)
	case work.Unheard:
		sample.Warnings = append(sample.Warnings, unheardWarning)
	case work.Strangers.Online && b.consumers > 0:
		sample.Warnings = append(sample.Warnings, strangerWarning)
	}
	if l.reader.config.SparesBusyPods() {
		sample.Load = work.Load(request.Fleet)
	}
}

func (l *celery) readWorkers(ctx context.Context, request *source.Request, b *backlog) heartbeat.Work {
	l.heartbeats.listen(b.consumers > 0 || len(request.Fleet.Pods) > 0)
	if b.dataLoss != "" {
		l.workers.NoteDataLoss()
	}
	unacked := b.held
	if b.failure != "" || time.Since(l.changedAt) < b.lag {
		// A task that the broker does not show yet must not prove that its worker acknowledges early.
		unacked = math.MaxInt32
	}
	work := l.workers.Read(request, heartbeat.Broker{
		Unacked: unacked, Left: int(max(b.finished, b.justFinished)),
		HasOnlyOurQueues: func(listedAfter time.Time) bool {
			return l.neighbours != nil && l.neighbours.areNone(ctx, request.Now, listedAfter)
		},
	})
	if work.Active != l.active || work.Finished > 0 {
		l.active, l.changedAt = work.Active, time.Now()
	}
	return work
}

// countHeld sorts the tasks that workers have into running, prefetched and held back. A running task is also
// among the broker's, unless its worker is known to acknowledge early.
func (l *celery) countHeld(b *backlog, work *heartbeat.Work, workers int, sample *source.Sample) {
	now := time.Now()
	stranded := l.heldBack.update(b, work, now)
	reserved := b.held - stranded
	if now.Sub(l.takenAt) > work.Lag {
		l.taken = 0
	}
	if reserved > l.reserved {
		l.taken, l.takenAt = l.taken+reserved-l.reserved, now
	}
	l.reserved = reserved

	inWorkers := max(reserved+work.Acknowledged, work.Active)
	mayRun := inWorkers
	if heardAll := work.Live > 0 && work.Live >= workers && work.MaybeSolo == 0; heardAll {
		mayRun = min(inWorkers, work.Active+l.taken)
	}
	q := &sample.Queue
	q.Running = max(float64(work.Active), l.reader.canRun(float64(mayRun), workers))
	q.Prefetched = float64(inWorkers) - q.Running
	q.Waiting += q.Prefetched
	q.Stranded = float64(stranded)
	// A solo worker is silent for the length of every task.
	q.Doubtful = float64(max(work.Silent-work.MaybeSolo, 0))

	if q.Doubtful > 0 && work.Status.State == signal.Known {
		sample.Warnings = append(sample.Warnings, heartbeat.SilentWarning)
	}
	if stranded > 0 {
		sample.Warnings = append(sample.Warnings, heldBackWarning)
	} else if work.Active > 0 && isHoarded(b.unacknowledged, q.Running, workers) {
		sample.Warnings = append(sample.Warnings, celeryHoardingWarning)
	}
}

func (l *celery) close() {
	if l.neighbours != nil {
		l.neighbours.listing.Close()
	}
	l.releaseHeartbeats()
}

// heldBack counts the tasks that workers hold and choose not to run. A worker takes every task that has a
// countdown, whatever its prefetch count, and the broker cannot tell those from prefetched ones.
type heldBack struct {
	count int
	// least is the fewest tasks that were held at any read since since, while no worker ran one.
	least int
	since time.Time
}

func (h *heldBack) update(b *backlog, work *heartbeat.Work, now time.Time) int {
	if b.failure != "" {
		h.least = 0
		return min(h.count, b.held)
	}
	h.count, h.least = min(h.count, b.held), min(h.least, b.held)
	switch {
	case work.Active > 0 || work.Finished > 0 || work.Live < max(b.consumers, 1):
		h.least = 0
	case h.least == 0:
		h.least, h.since = b.held, now
	case work.EmptyAt.After(h.since.Add(b.lag + time.Second)):
		// Every worker has had nothing to start, well after these tasks reached it.
		h.count = h.least
		h.least, h.since = b.held, now
	}
	return h.count
}
