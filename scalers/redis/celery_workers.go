package redis

import (
	"context"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

const (
	// heartbeatGrace is how long workers get to be heard before their silence is reported.
	heartbeatGrace = 10 * time.Second

	acksLateAdvice = "running tasks are invisible unless task_acks_late is true, " +
		"and scaling down may kill them: set it, "
	deniedWarning = "Redis denies SUBSCRIBE to Celery's heartbeats, so " + acksLateAdvice +
		"or grant +subscribe and &*celeryev*"
	unheardWarning = "no Celery worker of this workload sends heartbeats, so " + acksLateAdvice +
		"or drop --without-heartbeat and name workers name@%h"
	strangerWarning = "Celery workers acknowledge tasks early, and nothing says which are this workload's, so " +
		acksLateAdvice + "or set redisWorkerPrefix"

	untracedWorker = "a busy Celery worker's host is no pod of this workload: name workers name@%h"
	unheardPod     = "a pod has sent no Celery heartbeat, so it may be busy: " +
		"drop --without-heartbeat, and name workers name@%h"
)

// celeryWorkers turns the heartbeats of one workload's workers into counts. By default Celery
// acknowledges a task as it starts, and from then on only they show it.
type celeryWorkers struct {
	client    tenant
	broker    *celeryBroker
	queues    []string
	prefix    string
	wantsLoad bool

	// pods is the last that were known, if knowsPods. It outlasts a spell without Kubernetes.
	pods      []signal.Pod
	knowsPods bool
	tally     tally
	// unheardSince is when it became plain that workers exist, although none is heard.
	unheardSince time.Time
}

// read returns nothing for workers that may be another workload's. tasksEnded proves that some worker runs.
func (c *celeryWorkers) read(
	ctx context.Context, request source.Request, unacked int, tasksEnded bool, out *reading,
) heardWork {
	state := *c.broker.heartbeats.state.Load()
	workers, found := c.findOurs(ctx, request.Fleet)
	now := time.Now()
	ours := c.tally.count(workers, state, now, unacked)
	var strangers heardWork
	if !found {
		strangers = c.broker.countEveryone(state, unacked)
	}
	if c.wantsLoad {
		traceWorkers(workers, now, &out.load)
		if strangers.active > 0 {
			out.load.gap = untracedWorker
		}
	}

	unheardFor := c.timeUnheard(request, ours.online || strangers.online, tasksEnded)
	switch {
	case state.denied:
		out.warn(deniedWarning)
	case unheardFor > heartbeatGrace:
		out.warn(unheardWarning)
	case strangers.acknowledged > 0:
		out.warn(strangerWarning)
	}
	if state.lost() && ours.workers > 0 {
		out.Status = signal.Incomplete("the subscription to Celery's heartbeats was lost, " +
			"so running tasks may be missed until it is back")
	}
	return ours
}

// findOurs returns the workload's workers. A heartbeat names no queue, so that takes other evidence.
func (c *celeryWorkers) findOurs(ctx context.Context, fleet signal.Fleet) (workers []worker, found bool) {
	roster := &c.broker.heartbeats.roster
	if c.prefix != "" {
		return roster.withPrefix(c.prefix), true
	}
	if fleet.Pods != nil || fleet.State == signal.Known && fleet.Ready == 0 {
		c.pods, c.knowsPods = fleet.Pods, true
	} else if fleet.State != signal.Unknown {
		c.pods, c.knowsPods = nil, false
	}
	if c.knowsPods {
		workers = make([]worker, 0, len(c.pods))
		for _, pod := range c.pods {
			workers = roster.appendOn(workers, pod.Name)
		}
		return workers, true
	}
	count, lastNewcomer := roster.summary()
	if count == 0 {
		return nil, true
	}
	// Workers declare their queues before their first heartbeat.
	declared, _ := c.client.queueNames(ctx, c.broker.bindings, lastNewcomer)
	isForeign := func(queue string) bool { return !slices.Contains(c.queues, queue) }
	if len(declared) == 0 || slices.ContainsFunc(declared, isForeign) {
		return nil, false
	}
	return roster.all(), true
}

// timeUnheard returns how long workers have been known to exist without a heartbeat.
func (c *celeryWorkers) timeUnheard(request source.Request, heard, tasksEnded bool) time.Duration {
	presumed := request.Fleet.State != signal.Known && !c.unheardSince.IsZero()
	exist := request.Fleet.Ready > 0 || tasksEnded || presumed
	if heard || !exist {
		c.unheardSince = time.Time{}
		return 0
	}
	if c.unheardSince.IsZero() {
		c.unheardSince = request.Now
	}
	return request.Now.Sub(c.unheardSince)
}

func traceWorkers(workers []worker, now time.Time, load *podLoad) {
	load.traced = true
	heard := make(map[string]bool, len(workers))
	for i := range workers {
		w := &workers[i]
		if w.offline() {
			continue
		}
		pod, isPod := load.podOf(w.host)
		heard[pod] = true
		jobs := int(w.Active)
		if w.silent(now) {
			if !isPod {
				continue
			}
			// The solo pool sends nothing while it runs a task.
			jobs = max(jobs, 1)
		}
		load.addToPod(pod, jobs, untracedWorker)
	}
	for _, pod := range load.fleet.Pods {
		if !heard[pod.Name] && (pod.Phase == signal.PodReady || pod.Phase == signal.PodUnready) {
			load.gap = unheardPod
		}
	}
}
