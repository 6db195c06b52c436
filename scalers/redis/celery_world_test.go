package redis

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
)

const worldStep = 100 * time.Millisecond

// workerHabits is how all the workers of a world behave.
type workerHabits struct {
	acksLate, solo bool
	// prefetch counts the tasks that a worker holds besides the one that it runs.
	prefetch int
	// interval is zero for workers without heartbeats. Each heartbeat is late by up to lateness.
	interval, lateness time.Duration
	// skipsOnline loses a worker's first event, so that it takes tasks before it has been heard.
	skipsOnline bool
}

type worldTask struct {
	tag    string
	length time.Duration
	// shown says that a sample has found it in Redis, or a heartbeat has reported it.
	shown bool
	ends  time.Time
}

type worldWorker struct {
	pod                signal.Pod
	startsAt, nextBeat time.Time
	accepted           int
	running            *worldTask
	prefetched         []*worldTask
}

// celeryWorld plays Celery workers against the real reader and policy, in a synctest bubble. The fleet
// follows each answer at once, and only idle pods are removed while the workload is active.
type celeryWorld struct {
	workerHabits
	t      *testing.T
	random *rand.Rand
	redis  *miniredis.Miniredis
	probe  *probe
	config policy.Config
	state  policy.State
	// withoutKubernetes hides the pods from the reader.
	withoutKubernetes bool

	// mu guards connections.
	mu                   sync.Mutex
	connections          []net.Conn
	refusesSubscriptions atomic.Bool

	waiting    []*worldTask
	abandoned  []*worldTask
	workers    []*worldWorker
	serial     int
	nextSample time.Time

	sample   source.Sample
	decision policy.Decision
	// check runs after each decision, before the fleet follows it.
	check func()
}

func newCeleryWorld(t *testing.T, random *rand.Rand, habits workerHabits, keys metadata) *celeryWorld {
	w := &celeryWorld{workerHabits: habits, t: t, random: random, redis: miniredis.RunT(t), check: func() {}}
	// A bubble's clock stands still while anything listens on a socket, so connections are made in memory.
	w.redis.Server().Close()
	w.redis.Server().SetPreHook(w.intercept)
	all := metadata{"redisLayout": "celery", "scaleDownCooldown": "0s"}
	maps.Copy(all, keys)
	const address = "127.0.0.1:1"
	provider := Kind().New(source.Env{Network: testkit.Network{Dial: w.dial}.Guard(t), Interval: time.Second})
	w.probe = openWith(t, provider, address, all)
	w.config = policy.Config{Scaling: &parse(t, address, all).Scaling, Interval: time.Second}
	w.must(w.redis.SetAdd("_kombu.binding.gpu", "gpu"))
	w.nextSample = time.Now().Add(w.upTo(time.Second))
	return w
}

func (w *celeryWorld) must(_ any, err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *celeryWorld) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit) + 1))
}

func (w *celeryWorld) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	w.redis.Server().ServeConn(server)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections = append(w.connections, server)
	return client, nil
}

// intercept gives a run_id, without which a broken connection would pass for a restart and hold the fleet.
func (w *celeryWorld) intercept(peer *miniserver.Peer, command string, _ ...string) (answered bool) {
	switch {
	case strings.EqualFold(command, "INFO"):
		peer.WriteBulk("# Server\nrun_id:1\n")
	case strings.EqualFold(command, "SUBSCRIBE") && w.refusesSubscriptions.Load():
		peer.WriteError("ERR not now")
	default:
		return false
	}
	return true
}

func (w *celeryWorld) breakSubscription(length time.Duration) {
	w.refusesSubscriptions.Store(true)
	w.mu.Lock()
	for _, connection := range w.connections {
		_ = connection.Close()
	}
	w.mu.Unlock()
	w.run(length)
	w.refusesSubscriptions.Store(false)
}

func (w *celeryWorld) send(length time.Duration) {
	w.serial++
	w.enqueue(&worldTask{tag: fmt.Sprint("task-", w.serial), length: length})
}

func (w *celeryWorld) enqueue(task *worldTask) {
	w.waiting = append(w.waiting, task)
	w.must(w.redis.Lpush("gpu", syntheticTask(task.tag, 0)))
}

func (w *celeryWorld) deliver(tag string, at time.Time) {
	w.redis.HSet("unacked", tag, fmt.Sprintf(`[%s, "", "gpu"]`, syntheticTask(tag, 0)))
	w.must(w.redis.ZAdd("unacked_index", float64(at.UnixMilli())/1000, tag))
}

func (w *celeryWorld) acknowledge(task *worldTask) {
	w.redis.HDel("unacked", task.tag)
	w.must(w.redis.ZRem("unacked_index", task.tag))
}

// restore is what a worker does after visibility_timeout. The tasks keep their tags.
func (w *celeryWorld) restore() {
	for _, task := range w.abandoned {
		w.acknowledge(task)
		w.enqueue(task)
	}
	w.abandoned = nil
}

// unacknowledged returns the worker's tasks that are in the hash.
func (w *celeryWorld) unacknowledged(worker *worldWorker) []*worldTask {
	if worker.running != nil && (w.acksLate || w.solo) {
		return append(slices.Clone(worker.prefetched), worker.running)
	}
	return worker.prefetched
}

func (w *celeryWorld) kill(worker *worldWorker) {
	w.abandoned = append(w.abandoned, w.unacknowledged(worker)...)
	w.workers = slices.DeleteFunc(w.workers, func(other *worldWorker) bool { return other == worker })
}

func (w *celeryWorld) busyWorkers() []*worldWorker {
	return slices.DeleteFunc(slices.Clone(w.workers), func(worker *worldWorker) bool { return worker.running == nil })
}

func (w *celeryWorld) publish(worker *worldWorker, kind string) {
	if w.interval == 0 {
		return
	}
	active := 0
	if worker.running != nil {
		active = 1
	}
	message := heartbeatEvery(w.interval, kind, "celery@"+worker.pod.Name, active, worker.accepted)
	if w.redis.Publish("/0.celeryev/worker."+kind, message) > 0 && worker.running != nil {
		worker.running.shown = true
	}
}

func (w *celeryWorld) run(length time.Duration) {
	w.t.Helper()
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(worldStep) {
		for _, worker := range w.workers {
			w.work(worker, time.Now())
		}
		if !time.Now().Before(w.nextSample) {
			w.nextSample = w.nextSample.Add(time.Second)
			w.decide()
			w.check()
			w.follow()
		}
	}
}

func (w *celeryWorld) work(worker *worldWorker, now time.Time) {
	if now.Before(worker.startsAt) {
		return
	}
	if worker.nextBeat.IsZero() {
		worker.pod.Phase, worker.nextBeat = signal.PodReady, now.Add(w.interval)
		if !w.skipsOnline {
			w.publish(worker, "online")
		}
	}
	if task := worker.running; task != nil && !now.Before(task.ends) {
		worker.running = nil
		if w.acksLate || w.solo {
			w.acknowledge(task)
		}
	}
	isBlocked := w.solo && worker.running != nil
	if !isBlocked && !now.Before(worker.nextBeat) {
		worker.nextBeat = now.Add(w.interval + w.upTo(w.lateness))
		w.publish(worker, "heartbeat")
	}
	for len(w.waiting) > 0 && (len(worker.prefetched) < w.prefetch || worker.isIdle()) {
		w.must(w.redis.Pop("gpu"))
		w.deliver(w.waiting[0].tag, now)
		worker.prefetched, w.waiting = append(worker.prefetched, w.waiting[0]), w.waiting[1:]
	}
	if worker.running == nil && len(worker.prefetched) > 0 {
		worker.running, worker.prefetched = worker.prefetched[0], worker.prefetched[1:]
		worker.running.ends = now.Add(worker.running.length)
		worker.accepted++
		if !w.acksLate && !w.solo {
			w.acknowledge(worker.running)
		}
	}
}

func (w *worldWorker) isIdle() bool { return w.running == nil && len(w.prefetched) == 0 }

func (w *celeryWorld) decide() {
	fleet := signal.Fleet{Status: signal.OK(), Wanted: len(w.workers), Pods: []signal.Pod{}}
	for _, task := range w.waiting {
		task.shown = true
	}
	for _, worker := range w.workers {
		fleet.Pods = append(fleet.Pods, worker.pod)
		if worker.pod.Phase == signal.PodReady {
			fleet.Ready++
		} else {
			fleet.Starting++
		}
		for _, task := range w.unacknowledged(worker) {
			task.shown = true
		}
	}
	if w.withoutKubernetes {
		fleet = signal.Fleet{Status: signal.Nothing("no Kubernetes")}
	}
	w.probe.request.Fleet = fleet
	w.sample = w.probe.readWithin(source.ReadTimeout)
	observation := signal.Observation{Queue: w.sample.Queue, Fleet: fleet}
	observation.Latency.Status, observation.Memory.Status = signal.Nothing("off"), signal.Nothing("off")
	w.decision = policy.Decide(w.config, &w.state, &observation, time.Now())
}

func (w *celeryWorld) follow() {
	if w.decision.Fault != "" {
		return
	}
	wanted := 0
	if w.decision.Active {
		wanted = max(w.decision.Replicas, 1)
	}
	for _, worker := range slices.Clone(w.workers) {
		if len(w.workers) > wanted && (worker.isIdle() || wanted == 0) {
			if worker.pod.Phase == signal.PodReady {
				w.publish(worker, "offline")
			}
			w.kill(worker)
		}
	}
	for len(w.workers) < wanted {
		w.serial++
		w.workers = append(w.workers, &worldWorker{
			pod:      signal.Pod{Name: fmt.Sprint("pod-", w.serial), Created: time.Now()},
			startsAt: time.Now().Add(time.Second + w.upTo(4*time.Second)),
		})
	}
}
