// Package keda reads a queue from KEDA's own triggers, through the external metrics API. KEDA talks to the
// broker, so its credentials and cloud identities apply.
package keda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// A broker that hangs holds its turn until the timeout, so there are more turns than the rate needs.
	maxReadings, maxReadingsPerNamespace = 64, 16
	// longestRetry is the HPA's usual pace. Each failed read makes KEDA rebuild all of the object's clients.
	longestRetry = 15 * time.Second
)

type provider struct {
	env      source.Env
	readings *poll.Pool[planKey, counts]
	budget   *budget
}

func newSource(env source.Env) source.Provider {
	poller := poll.NewPoller(env, poll.Options{
		Source: name, Timeout: connect.DefaultTimeout, AtOnce: maxReadings, AtOncePerNamespace: maxReadingsPerNamespace,
	})
	return &provider{env: env, readings: poll.NewPool[planKey, counts](poller), budget: newBudget()}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	return &reader{
		provider: p, namespace: namespace,
		settings: trigger.SettingsOf[*settings](config), concurrency: config.Slots(),
	}
}

type reader struct {
	provider    *provider
	namespace   string
	settings    *settings
	concurrency float64

	// objects is nil until the first read.
	objects source.ScaledObjects
	// readings is nil while the object cannot be read. key tells when an edit of the object has outdated it.
	readings *poll.Poll[counts]
	key      planKey
	// failingSince is zero while readings succeed.
	failingSince time.Time
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	current, err := r.findTriggers(ctx, request)
	if err != nil {
		r.stopReading()
		return source.Failure("%v", err)
	}
	r.follow(current)
	r.refresh(current, request.Now)

	result := r.readings.Wait(ctx)
	// An overdue reading is not left to stand, since a broker that has gone silent is as down as one that refuses.
	if result.Overdue && result.Err == nil || errors.Is(result.Err, connect.ErrTimeout) {
		return source.Failure("KEDA has not read the triggers of ScaledObject %s in time: check that %s",
			current.object, brokerIsUp)
	}
	if result.Err != nil {
		return source.Failure("%v", result.Err)
	}
	sample := source.Sample{Queue: r.queueOf(result.Value, request.Fleet)}
	sample.Queue.Age = result.Age(request.Now) + result.Value.cachedFor
	sample.Queue.RunningLag = current.runningLag
	if result.Value.inverted {
		sample.Warnings = []string{waitingKey + " keeps counting more than " + totalKey +
			", so running work is not seen: check that the two are not swapped, and read the same queue"}
	}
	return sample
}

func (r *reader) findTriggers(ctx context.Context, request source.Request) (*plan, error) {
	keda := r.provider.env.KEDA
	if keda == nil {
		return nil, errors.New("queueSource: keda needs Kubernetes access: " +
			"install the chart with kubernetes=true, or run serve with --kubernetes")
	}
	if r.settings.Object == "" && request.Fleet.Job != nil {
		return nil, errors.New("KEDA does not serve a ScaledJob's triggers: " + moveTriggers)
	}
	if r.objects == nil {
		r.objects = keda.ScaledObjects(r.namespace)
	}
	objectName := cmp.Or(r.settings.Object, request.Name)
	object, err := r.objects.Get(ctx, objectName)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return nil, fmt.Errorf("there is no ScaledObject named %s/%s: set %s to the one that holds the triggers",
			r.namespace, objectName, objectKey)
	}
	return newPlan(r.settings, objectName, object)
}

// follow shares the readings of every trigger that has the same plan.
func (r *reader) follow(current *plan) {
	key := current.key(r.namespace)
	if r.readings != nil && key == r.key {
		return
	}
	r.stopReading()
	p := r.provider
	r.key = key
	r.readings = p.readings.Open(r.namespace, key, func() poll.Fetcher[counts] {
		return newFetcher(p.env.KEDA, r.namespace, current, p.budget)
	})
}

func (r *reader) refresh(current *plan, now time.Time) {
	wanted := max(cmp.Or(r.settings.Interval, current.interval), r.provider.env.Interval)
	latest := r.readings.Latest()
	allowed := max(r.provider.budget.interval(r.namespace), r.backOff(latest))
	// The poll would try again within seconds of a failure, however long an interval it is given.
	if allowed > wanted && latest.Age(now) < allowed {
		return
	}
	r.readings.Refresh(now, max(wanted, allowed))
}

// backOff waits as long as the failure has lasted, which doubles the time between tries.
func (r *reader) backOff(latest poll.Result[counts]) time.Duration {
	switch {
	case latest.Err == nil:
		r.failingSince = time.Time{}
		return 0
	case r.failingSince.IsZero():
		r.failingSince = latest.At
	}
	return min(latest.At.Sub(r.failingSince), longestRetry)
}

func (r *reader) queueOf(found counts, fleet signal.Fleet) signal.Queue {
	queue := signal.Queue{Status: signal.OK(), SeesRunning: len(r.settings.Total) > 0}
	if len(r.settings.Waiting) > 0 {
		queue.Waiting, queue.Running = found.waiting, max(found.total-found.waiting, 0)
		return queue
	}
	// A lag does not say how much of it runs. Taking every slot to be in use keeps a busy pod from being removed.
	queue.Running = min(found.total, float64(fleet.Ready+fleet.Terminating)*r.concurrency)
	queue.Waiting = found.total - queue.Running
	return queue
}

func (r *reader) stopReading() {
	if r.readings != nil {
		r.readings.Close()
		r.readings, r.failingSince = nil, time.Time{}
	}
}

func (r *reader) Close() {
	r.stopReading()
	if r.objects != nil {
		r.objects.Close()
	}
}
