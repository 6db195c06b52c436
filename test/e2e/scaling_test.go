//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// slowStart spans several turns of the HPA, in each of which a relative step would compound.
const slowStart = 10 * time.Second

func TestZeroToManyToZero(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas := s.run(0, q.worker(slowStart))
	object := s.scale(scaling{trigger: q.source().with(keys{"queueTarget": "5"})})
	s.await(object, "Active", "False")
	replicas.Stayed(time.Time{}, 0, 0)

	jobs := q.hold(40)
	replicas.Await(8)
	q.awaitRunning(8)
	release(jobs...)
	q.awaitEachDoneOnce()
	replicas.Await(0)
	s.awaitReadyPods(0)
	replicas.Stayed(time.Time{}, 0, 8)
}

func TestLongJobKeepsItsPod(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas := s.run(0, q.worker(0))
	s.scale(scaling{trigger: q.trigger()})

	jobs := q.hold(1)
	woke := replicas.Await(1).Add(time.Nanosecond)
	q.awaitRunning(1)
	s.outlastPolls(bothCooldowns)
	replicas.Stayed(woke, 1, 1)

	release(jobs...)
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
	replicas.Await(0)
}

// In each case the queue asks for exactly the replicas that there are, and one step cures the signal.
func TestOneSignalAddsReplicas(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]struct {
		trigger        keys
		strained, fine reading
	}{
		"latency": {keys{"latencyTarget": "2s"}, reading{latency: 4 * time.Second}, reading{latency: 1800 * time.Millisecond}},
		"memory":  {keys{"gpuMemorySource": "pods"}, reading{cache: 0.95}, reading{cache: 0.7}},
	} {
		// The HPA ignores 21 and 22 at 20 replicas.
		for from, to := range map[int]int{2: 3, 20: 24} {
			t.Run(fmt.Sprintf("%s from %d", name, from), func(t *testing.T) {
				t.Parallel()
				strainedBelow := func(enough int) script {
					return func(index, ready int) reading {
						r := signal.fine
						if ready < enough {
							r = signal.strained
						}
						if index < from {
							r.running = 5
						}
						return r
					}
				}
				s, servers := newScene(t, ""), newModelServers(t, strainedBelow(0))
				replicas := s.run(from, servers.container)
				s.awaitReadyPods(from)
				s.scale(scaling{min: 1, trigger: servers.trigger().with(signal.trigger).with(keys{"latencyWindow": "5s"})})
				s.outlastPolls(cooldown)
				replicas.Stayed(time.Time{}, from, from)

				servers.play(slowStart, strainedBelow(to))
				replicas.Await(to)
				s.awaitReadyPods(to)
				s.outlastPolls(cooldown)
				replicas.Stayed(time.Time{}, from, to)
			})
		}
	}
}

func TestScaleInSparesBusyConsumers(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "stream")
	replicas := s.run(0, q.worker(0))
	s.scale(scaling{trigger: q.trigger()})

	short := q.hold(5)
	q.awaitRunning(5)
	// These go to the newest pods, which a ReplicaSet left to itself removes first.
	time.Sleep(outlast / 2)
	long := q.hold(3)
	q.awaitRunning(8)

	release(short...)
	replicas.Await(3)
	s.awaitReadyPods(3)
	release(long...)
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
	replicas.Await(0)
}

func TestScaleInSparesTheBusyPodsOfEveryTrigger(t *testing.T) {
	t.Parallel()
	s, first, second := newScene(t, ""), newQueue(t, "stream"), newQueue(t, "stream")
	var started atomic.Int32
	// Pods 1 and 2 serve one queue, 3 and 4 the other, and 5 and 6 stay idle.
	replicas := s.run(6, func(ctx context.Context, pod *rig.Pod) {
		switch started.Add(1) {
		case 1, 2:
			first.worker(0)(ctx, pod)
		case 3, 4:
			second.worker(0)(ctx, pod)
		default:
			readyAtOnce(ctx, pod)
		}
	})
	jobs := append(first.hold(2), second.hold(2)...)
	first.awaitRunning(2)
	second.awaitRunning(2)
	other := s.ours(second.trigger())
	other.Name = "second"
	s.applyTriggers(workload, "", s.ours(first.trigger()), other)

	replicas.Await(4)
	s.outlastPolls(cooldown)
	replicas.Stayed(time.Time{}, 4, 6)
	first.assertNoneEvicted()
	second.assertNoneEvicted()
	release(jobs...)
	replicas.Await(0)
}

func TestScaleInWaitsForALongJobOnAnUnknownPod(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger().with(keys{"longestJob": "1h"})})
	full := time.Now()

	release(jobs[1:]...)
	s.awaitExplanation("a longer terminationGracePeriodSeconds would allow it")
	s.outlastPolls(cooldown)
	replicas.Stayed(full, 4, 4)
	release(jobs[0])
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
	replicas.Await(0)
}

func TestScaleInSparesBusyServers(t *testing.T) {
	t.Parallel()
	busyFrom := func(first, running int) script {
		return func(index, _ int) reading {
			if index < first {
				return reading{}
			}
			return reading{running: running}
		}
	}
	s, servers := newScene(t, ""), newModelServers(t, busyFrom(0, 5))
	replicas := s.run(5, servers.container)
	s.awaitReadyPods(5)
	s.scale(scaling{min: 1, max: 8, trigger: servers.trigger()})
	time.Sleep(outlast / 2)
	servers.play(0, busyFrom(0, 8))
	s.awaitReadyPods(8)

	// Only the three newest pods stay busy, which a ReplicaSet left to itself removes first.
	servers.play(0, busyFrom(5, 5))
	replicas.Await(3)
	rig.Eventually(t, func() error {
		if left := slices.Sorted(slices.Values(servers.indexes())); !slices.Equal(left, []int{5, 6, 7}) {
			return fmt.Errorf("pods %v are left, want the busy ones: 5, 6 and 7", left)
		}
		return nil
	})
}

func TestProtectBusyPodsNamesTheMissingRight(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, "rbac: {patchPods: false, patchOwnPods: false}"), newQueue(t, "stream")
	s.run(0, q.worker(0))
	s.scale(scaling{trigger: q.trigger().with(keys{"protectBusyPods": "true"})})
	s.awaitEvent("rbac.patchPods=true")
}

func TestCeleryZeroToManyToZero(t *testing.T) {
	t.Parallel()
	const (
		python, app = "/usr/bin/python3", "../workers/celery_app.py"
		tasks       = 12
	)
	s, broker := newScene(t, ""), redistest.StartReal(t)
	client := broker.Client()
	env := []string{
		"BROKER_URL=redis://" + broker.Addr, "PYTHONDONTWRITEBYTECODE=1",
		`CELERY_SETTINGS={"task_acks_late": true, "worker_prefetch_multiplier": 1}`,
	}
	replicas := s.run(0, func(ctx context.Context, pod *rig.Pod) {
		pod.SetReady(true)
		pod.Exec(ctx, env, python, app, "worker", "--concurrency=1", "--hostname=celery@"+pod.Name, "--without-mingle", "--without-gossip")
	})
	s.scale(scaling{trigger: keys{"queueSource": "redis", "redisURL": broker.Addr, "redisLayout": "celery", "redisQueue": "gpu", "queueTarget": "4"}})
	awaitLength := func(list string, want int) {
		t.Helper()
		rig.Eventually(t, func() error {
			if got, err := client.LLen(t.Context(), list).Result(); err != nil || int(got) != want {
				return fmt.Errorf("%s has %d items, want %d (%w)", list, got, want, err)
			}
			return nil
		})
	}

	_, err := cluster.Run("env", append(slices.Clone(env), python, app, "send", strconv.Itoa(tasks), "--", "-1")...)
	rig.Must(t, err)
	full := replicas.Await(3).Add(time.Nanosecond)
	awaitLength("test:started", 3)
	// Only the unacknowledged tasks make up the third replica now.
	rig.Must(t, client.RPush(t.Context(), "test:release", 1).Err())
	awaitLength("test:started", 4)
	s.outlastPolls(cooldown)
	replicas.Stayed(full, 3, 3)

	for range tasks - 1 {
		rig.Must(t, client.RPush(t.Context(), "test:release", 1).Err())
	}
	awaitLength("test:done", tasks)
	replicas.Await(0)
	for _, list := range []string{"test:started", "test:done"} {
		numbers := client.Sort(t.Context(), list, new(redis.Sort)).Val()
		if len(numbers) != tasks || len(slices.Compact(slices.Clone(numbers))) != tasks {
			t.Errorf("%s holds %v, want each of %d tasks once", list, numbers, tasks)
		}
	}
}
