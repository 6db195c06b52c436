//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// job runs until the test releases it, or for its duration if it has one.
type job struct {
	duration time.Duration
	released chan struct{}

	// queue.mu guards the rest.
	added, finished time.Time
	starts, ends    int
	// evicted means that its pod was told to stop while it ran.
	evicted bool
}

// queue is a list or a stream in a real Redis, and a record of what its workers did.
type queue struct {
	t      testing.TB
	server *redistest.Server
	client *redis.Client
	layout string

	mu   sync.Mutex
	jobs []*job
}

func newQueue(t testing.TB, layout string) *queue {
	t.Helper()
	q := &queue{t: t, server: redistest.StartReal(t), layout: layout}
	// A command is never repeated, so the test's own client cannot be why a job ran twice.
	q.client = redis.NewClient(&redis.Options{Addr: q.server.Addr, MaxRetries: -1, PoolSize: 64, ReadTimeout: rig.Patience})
	t.Cleanup(func() { q.client.Close() })
	if layout == "stream" {
		rig.Must(t, q.client.XGroupCreateMkStream(t.Context(), "jobs", "workers", "0").Err())
	}
	return q
}

// source says where the queue is, and trigger adds that a pod runs one job at a time.
func (q *queue) source() keys {
	source := keys{"queueSource": "redis", "redisURL": q.server.Addr, "redisLayout": q.layout, "redisQueue": "jobs"}
	if q.layout == "stream" {
		return source.with(keys{"redisGroup": "workers"})
	}
	return source.with(keys{"redisProcessingList": "running"})
}

func (q *queue) trigger() keys { return q.source().with(keys{"queueTarget": "1"}) }

// hold adds jobs that run until they are released.
func (q *queue) hold(count int) []*job { return q.add(count, 0) }

func (q *queue) add(count int, duration time.Duration) (added []*job) {
	q.t.Helper()
	// After an outage the pool may hold dead connections.
	rig.Eventually(q.t, func() error { return q.client.Ping(q.t.Context()).Err() })
	pipe := q.client.TxPipeline()
	q.mu.Lock()
	for range count {
		j := &job{duration: duration, released: make(chan struct{}), added: time.Now()}
		if q.layout == "stream" {
			pipe.XAdd(q.t.Context(), &redis.XAddArgs{Stream: "jobs", Values: []any{"job", len(q.jobs)}})
		} else {
			pipe.LPush(q.t.Context(), "jobs", len(q.jobs))
		}
		q.jobs, added = append(q.jobs, j), append(added, j)
	}
	q.mu.Unlock()
	_, err := pipe.Exec(q.t.Context())
	rig.Must(q.t, err)
	return added
}

func release(jobs ...*job) {
	for _, j := range jobs {
		close(j.released)
	}
}

// worker takes one job at a time, and finishes the one it has when told to stop.
func (q *queue) worker(startup time.Duration) rig.Container {
	return func(ctx context.Context, pod *rig.Pod) {
		if pod.ReadyAfter(ctx, startup) {
			q.consume(ctx, pod)
		}
	}
}

func (q *queue) consume(ctx context.Context, pod *rig.Pod) {
	for ctx.Err() == nil {
		if number, receipt, err := q.claim(pod.Name); err == nil {
			q.work(ctx, number, receipt)
		} else if !errors.Is(err, redis.Nil) {
			time.Sleep(time.Second)
		}
	}
}

// claim waits a second at most. A stream's consumer is named after its pod.
func (q *queue) claim(pod string) (number int, receipt string, err error) {
	ctx := q.t.Context()
	if q.layout != "stream" {
		number, err = q.client.BLMove(ctx, "jobs", "running", "RIGHT", "LEFT", time.Second).Int()
		return number, strconv.Itoa(number), err
	}
	streams, err := q.client.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: "workers", Consumer: pod, Streams: []string{"jobs", ">"}, Count: 1, Block: time.Second,
	}).Result()
	if err != nil {
		return 0, "", err
	}
	entry := streams[0].Messages[0]
	number, err = strconv.Atoi(fmt.Sprint(entry.Values["job"]))
	return number, entry.ID, err
}

func (q *queue) work(podContext context.Context, number int, receipt string) {
	q.mu.Lock()
	j := q.jobs[number]
	j.starts++
	q.mu.Unlock()

	var elapsed <-chan time.Time
	if j.duration > 0 {
		elapsed = time.After(j.duration)
	}
	select {
	case <-j.released:
	case <-elapsed:
	case <-q.t.Context().Done():
	}
	evicted := podContext.Err() != nil
	for q.acknowledge(receipt) != nil && q.t.Context().Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	j.ends, j.evicted, j.finished = j.ends+1, evicted, time.Now()
}

func (q *queue) acknowledge(receipt string) error {
	if q.layout == "stream" {
		return q.client.XAck(q.t.Context(), "jobs", "workers", receipt).Err()
	}
	return q.client.LRem(q.t.Context(), "running", 1, receipt).Err()
}

func (q *queue) count(is func(*job) bool) (count int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range q.jobs {
		if is(j) {
			count++
		}
	}
	return count
}

func (q *queue) awaitRunning(want int) {
	q.t.Helper()
	rig.Eventually(q.t, func() error {
		if got := q.count(func(j *job) bool { return j.starts > j.ends }); got != want {
			return fmt.Errorf("%d jobs are running, want %d", got, want)
		}
		return nil
	})
}

func (q *queue) awaitEachDoneOnce() {
	q.t.Helper()
	rig.Eventually(q.t, func() error {
		if wrong := q.count(func(j *job) bool { return j.starts != 1 || j.ends != 1 }); wrong > 0 {
			return fmt.Errorf("%d jobs were not done exactly once", wrong)
		}
		return nil
	})
}

func (q *queue) assertNoneEvicted() {
	q.t.Helper()
	if evicted := q.count(func(j *job) bool { return j.evicted }); evicted > 0 {
		q.t.Errorf("%d jobs had their pod deleted while they ran", evicted)
	}
}
