package rabbitmq

import (
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/scalers/celery"
)

var celeryOnRabbitMQ = celery.Broker{
	KeyPrefix: "rabbitmq", AcksLate: ", which shows running tasks only with rabbitmqManagementURL",
	Rights: `let the user configure, write and read ^celeryev\.inferscale\., and configure and read ^celeryev$`,
	// A dead worker's tasks go back to the queue, so only live ones hold any.
	Stranded: func(string, int, time.Duration) string {
		return "idle workers hold tasks that they do not start, as with a countdown or a rate_limit: " +
			"those keep one replica, however many there are"
	},
}

// celeryQueues describes a trigger's queues to the join with its workers' heartbeats.
type celeryQueues struct {
	heartbeats        *heartbeats
	releaseHeartbeats func()
	join              *celery.Join
	// neighbours is nil where the trigger names its workers, and without the management API.
	neighbours *neighbours
}

func newCelery(r *reader, namespace string, settings *settings) *celeryQueues {
	l := new(celeryQueues)
	create := func() *heartbeats { return newHeartbeats(r.broker) }
	l.heartbeats, l.releaseHeartbeats = r.broker.heartbeats.Acquire(struct{}{}, create)
	l.join = celery.NewJoin(&celeryOnRabbitMQ, &l.heartbeats.roster, settings.WorkerPrefix, &r.config.Scaling)
	if r.management != nil && settings.WorkerPrefix == "" {
		l.neighbours = &neighbours{ours: settings.Queues, listing: r.management.openQueueNames(namespace)}
	}
	return l
}

func (l *celeryQueues) complete(ctx context.Context, request *source.Request, b *backlog, sample *source.Sample) {
	l.heartbeats.listen(b.consumers > 0 || len(request.Fleet.Pods) > 0)
	if b.dataLoss != "" {
		l.join.Forget()
	}
	held := celery.Holdings{
		ReadAt: time.Now(), Lag: b.lag, Waiting: b.ready, Unacked: b.held, UnackedInAll: b.held,
		IsPartial: b.failure != "", Left: int(max(b.finished, b.justFinished)), Consumers: b.consumers,
		HasOnlyOurQueues: func(listedAfter time.Time) bool {
			return l.neighbours != nil && l.neighbours.areNone(ctx, request.Now, listedAfter)
		},
	}
	joined := l.join.Read(request, held)

	// The broker's own findings stand beside the join's.
	fromBroker := sample.Queue
	sample.Queue, sample.Load = joined.Queue, joined.Load
	sample.Warnings = append(sample.Warnings, joined.Warnings...)
	q := &sample.Queue
	if fromBroker.State != signal.Known || q.State == signal.Known {
		q.Status = fromBroker.Status
	}
	q.DataLoss, q.MaxRunning = fromBroker.DataLoss, fromBroker.MaxRunning
}

func (l *celeryQueues) close() {
	if l.neighbours != nil {
		l.neighbours.listing.Close()
	}
	l.releaseHeartbeats()
}
