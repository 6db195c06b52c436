// Package rabbitmq reads RabbitMQ's classic and quorum queues. AMQP gives the waiting messages, and the
// management API those that workers hold or have finished. It never takes a message from a trigger's queue.
package rabbitmq

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// brokerTimeout makes a broker that hangs unknown within 3 s, of which one may pass before it is asked.
	brokerTimeout = 1500 * time.Millisecond
	// managementWait is the most that a slow management API adds to a read, and so to a wake.
	managementWait = 400 * time.Millisecond

	maxRequests, maxRequestsPerNamespace = 256, 32

	delayedWarning = "Dramatiq has delayed messages, which only a running worker can release: " +
		"those keep one replica, however many there are"
)

type provider struct {
	env                            source.Env
	brokerPoller, managementPoller *poll.Poller
	brokers                        source.Shared[brokerKey, *broker]
	managements                    source.Shared[managementKey, *management]
}

func newSource(env source.Env) source.Provider {
	overAMQP := poll.Options{
		Source: sourceName, Timeout: brokerTimeout, MaxWait: source.ReadTimeout,
		AtOnce: maxRequests, AtOncePerNamespace: maxRequestsPerNamespace,
	}
	overHTTP := overAMQP
	overHTTP.Timeout, overHTTP.MaxWait = connect.DefaultTimeout, managementWait
	return newProvider(env, overAMQP, overHTTP)
}

func newProvider(env source.Env, overAMQP, overHTTP poll.Options) *provider {
	return &provider{
		env: env, brokerPoller: poll.NewPoller(env, overAMQP), managementPoller: poll.NewPoller(env, overHTTP),
	}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := trigger.SettingsOf[*settings](config)
	r := &reader{namespace: namespace, config: config, interval: p.env.Interval}
	key := settings.brokerKey()
	r.broker, r.releaseBroker = p.brokers.Acquire(key, func() *broker { return newBroker(key, p.env, p.brokerPoller) })
	if settings.HasManagement {
		key := settings.managementKey()
		create := func() *management { return newManagement(key, p.env, p.managementPoller) }
		r.management, r.releaseManagement = p.managements.Acquire(key, create)
	}
	r.queues = make([]queue, len(settings.Queues))
	for i, name := range settings.Queues {
		r.queues[i] = queue{name: name, counts: r.broker.openCounts(namespace, name)}
		if settings.HasManagement {
			r.queues[i].figures = r.management.openFigures(namespace, name)
		}
	}
	if settings.Layout == layoutCelery {
		r.layout = newCelery(r, namespace, settings)
	} else {
		r.layout = newPlain(r, namespace)
	}
	if settings.Layout == layoutCelery && settings.HasManagement {
		r.alarms = r.management.openAlarms(namespace)
	}
	return r
}

// layout tells running work from waiting work.
type layout interface {
	// complete is given a sample that has the status, the ready messages and the finished ones.
	complete(ctx context.Context, request *source.Request, b *backlog, sample *source.Sample)
	close()
}

type reader struct {
	namespace string
	config    *trigger.Config
	interval  time.Duration
	broker    *broker
	// management and releaseManagement are nil without rabbitmqManagementURL.
	management                       *management
	releaseBroker, releaseManagement func()
	queues                           []queue
	layout                           layout
	// alarms is nil but for the celery layout with the management API.
	alarms *alarms
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	b := r.readQueues(ctx, &request)
	if b.answered == 0 {
		return source.Failure("%s", b.failure)
	}
	if r.alarms != nil && (b.consumers > 0 || len(request.Fleet.Pods) > 0) {
		b.failure = cmp.Or(r.alarms.cause(ctx, request.Now), b.failure)
	}
	status := signal.OK()
	if b.failure != "" {
		status = signal.Incomplete("%s", b.failure)
	}
	status.Age, status.Overdue = b.age, b.overdue
	sample := source.Sample{
		Queue: signal.Queue{
			Status: status, Waiting: float64(b.ready), Completed: b.finished, RunningLag: b.lag, DataLoss: b.dataLoss,
			SeesRunning: r.management != nil, SeesCompleted: r.management != nil,
			MaxRunning: b.maxRunning(r.config.LeastSlots()),
		},
		Load: signal.PodLoad{Status: signal.Nothing("messages are not traced to pods")},
	}
	r.layout.complete(ctx, &request, &b, &sample)
	if b.delayed > 0 {
		sample.Queue.Stranded += float64(b.delayed)
		sample.Warnings = append(sample.Warnings, delayedWarning)
	}
	return sample
}

// names reports whether the trigger names a queue.
func (r *reader) names(name string) bool {
	return slices.ContainsFunc(r.queues, func(q queue) bool { return q.name == name })
}

// readQueues asks the management API second, so that its totals are the newer if it answers in time.
func (r *reader) readQueues(ctx context.Context, request *source.Request) (b backlog) {
	for i := range r.queues {
		r.queues[i].refreshCounts(ctx, request.Now, r.interval)
	}
	for i := range r.queues {
		q := &r.queues[i]
		q.counted = q.counts.Wait(ctx)
		q.refreshFigures(request.Now, r.interval, len(request.Fleet.Pods) > 0)
	}
	for i := range r.queues {
		q := &r.queues[i]
		if q.figures != nil && q.counted.Err == nil {
			q.managed = q.figures.Wait(ctx)
		}
		q.addTo(ctx, &b, r, request.Now)
	}
	return b
}

// workers counts those that could hold a message. It is zero where nothing shows any.
func (b *backlog) workers(fleet signal.Fleet) int {
	// A pod that is finishing its last job, or that polls for messages, is no consumer.
	return max(b.consumers, fleet.Ready+fleet.Terminating)
}

// canRun returns how many of the messages that workers hold they can run at once. The rest are prefetched.
func (r *reader) canRun(held float64, workers int) float64 {
	if workers == 0 {
		return held
	}
	return min(held, float64(workers)*r.config.Slots())
}

// isHoarded allows each worker one message more than it runs.
func isHoarded(unacknowledged int, running float64, workers int) bool {
	return workers > 0 && float64(unacknowledged) > running+float64(workers)
}

func (r *reader) Close() {
	r.layout.close()
	for i := range r.queues {
		r.queues[i].close()
	}
	if r.alarms != nil {
		r.alarms.check.Close()
	}
	if r.management != nil {
		r.releaseManagement()
	}
	r.releaseBroker()
}
