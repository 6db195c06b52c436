//go:build e2e

package scale

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// heartbeatEvery is Celery's default.
	heartbeatEvery = 2 * time.Second
	// In each celeryTick, the workers whose turn it is send their heartbeats in one pipeline.
	celeryTick = 10 * time.Millisecond
	// Each queue's arrivals and workers move every moveEvery.
	moveEvery = 200 * time.Millisecond
	// meanTask is the mean of task lengths, which are uniform from half of it to one and a half times.
	meanTask = 20 * time.Second
	// meanGap between arrivals keeps two workers busy three quarters of the time.
	meanGap = meanTask * 2 / 3
	// countMemory is how long a count stays right after it has changed, at least and at most twice over.
	// It covers a heartbeat, a sample and a busy machine.
	countMemory = 5 * time.Second
)

// celery plays the producers and workers of many queues, with acks_late and a prefetch of one. Its
// messages and commands are those of Celery 5.2 on Redis.
type celery struct {
	redis *redis.Client

	mu     sync.Mutex
	queues []*celeryQueue
	// finished counts tasks, and beats heartbeats.
	finished, beats int
	// sentTo has the sleepers that have ever been sent a task.
	sentTo map[*workload]bool
}

type celeryQueue struct {
	name string
	// backlog is how many tasks the producer keeps waiting, on top of its steady arrivals.
	backlog     int
	nextArrival time.Time
	// waiting has the tasks' delivery tags, oldest first.
	waiting []string
	workers [podsEach]celeryWorker

	recentWaiting, recentRunning recentCounts
}

type celeryWorker struct {
	name string
	// task is the delivery tag of the running task, or empty.
	task           string
	taskEnds       time.Time
	started, clock int
}

// recentCounts remembers the range of a count in this period of countMemory and the one before.
type recentCounts struct {
	earlier, current span
	since            time.Time
}

func (r *recentCounts) note(now time.Time, value int) {
	if now.Sub(r.since) > countMemory {
		r.earlier, r.current, r.since = r.current, exactly(value), now
	}
	r.current = r.current.join(exactly(value))
}

func (r *recentCounts) span() span { return r.earlier.join(r.current) }

func newCeleryQueue(w *workload, backlog int) *celeryQueue {
	q := &celeryQueue{name: w.ref.GetName(), backlog: backlog}
	for index := range q.workers {
		q.workers[index].name = "celery@" + w.podName(index)
	}
	return q
}

// startCelery runs the queues until the benchmark ends. Those of the sleepers are only declared.
func startCelery(b *testing.B, client *redis.Client, queues []*celeryQueue, sleepers []*workload) *celery {
	c := &celery{redis: client, queues: queues, sentTo: map[*workload]bool{}}
	pipe := client.Pipeline()
	now := time.Now()
	for _, q := range queues {
		declareQueue(b.Context(), pipe, q.name)
		q.nextArrival = now.Add(rand.N(meanGap))
		q.send(b.Context(), pipe, now)
		q.move(b.Context(), pipe, now)
	}
	for _, w := range sleepers {
		declareQueue(b.Context(), pipe, w.ref.GetName())
	}
	_, err := pipe.Exec(b.Context())
	rig.Must(b, err)

	background(b, func(ctx context.Context) {
		began, ticks := time.Now(), 0
		repeat(ctx, celeryTick, func() {
			// Ticks that a busy machine missed are made up, so the load does not fall with it.
			for ; ticks <= int(time.Since(began)/celeryTick) && ctx.Err() == nil; ticks++ {
				err := c.tick(ctx, ticks)
				if err != nil && ctx.Err() == nil {
					b.Errorf("playing Celery: %v", err)
				}
			}
		})
	})
	return c
}

func (c *celery) tick(ctx context.Context, tick int) error {
	const ticksPerMove, ticksPerBeat = int(moveEvery / celeryTick), int(heartbeatEvery / celeryTick)
	pipe := c.redis.Pipeline()
	now := time.Now()
	c.mu.Lock()
	for i := tick % ticksPerMove; i < len(c.queues); i += ticksPerMove {
		c.finished += c.queues[i].move(ctx, pipe, now)
	}
	for i := tick % ticksPerBeat; i < len(c.queues)*podsEach; i += ticksPerBeat {
		worker := &c.queues[i/podsEach].workers[i%podsEach]
		worker.clock += 2
		pipe.Publish(ctx, "/0.celeryev/worker.heartbeat", worker.heartbeat(now))
		c.beats++
	}
	c.mu.Unlock()
	_, err := pipe.Exec(ctx)
	return err
}

// sendOne gives a sleeper a task, which no worker takes.
func (c *celery) sendOne(ctx context.Context, w *workload) error {
	c.mu.Lock()
	c.sentTo[w] = true
	c.mu.Unlock()
	return c.redis.LPush(ctx, w.ref.GetName(), taskMessage(w.ref.GetName(), newUUID())).Err()
}

func (c *celery) wasSentTo(w *workload) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sentTo[w]
}

// totals returns the tasks finished and the heartbeats sent so far.
func (c *celery) totals() (finished, beats int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.finished, c.beats
}

// recent returns the counts that a fresh reading of a queue may show.
func (c *celery) recent(queue int) (waiting, running span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queues[queue]
	// Heartbeats of different ages can show both workers busy, although they took turns.
	return q.recentWaiting.span(), span{q.recentRunning.span().least, podsEach}
}

// move lets tasks arrive, finish and start, and returns how many finished.
func (q *celeryQueue) move(ctx context.Context, pipe redis.Pipeliner, now time.Time) (finished int) {
	if q.backlog == 0 && now.After(q.nextArrival) {
		q.send(ctx, pipe, now)
		q.nextArrival = q.nextArrival.Add(around(meanGap))
	}
	for len(q.waiting) < q.backlog {
		q.send(ctx, pipe, now)
	}
	for index := range q.workers {
		worker := &q.workers[index]
		if worker.task != "" && now.After(worker.taskEnds) {
			pipe.ZRem(ctx, "unacked_index", worker.task)
			pipe.HDel(ctx, "unacked", worker.task)
			worker.task = ""
			finished++
			q.note(now)
		}
		if worker.task == "" && len(q.waiting) > 0 {
			q.deliver(ctx, pipe, worker, now)
		}
	}
	q.note(now)
	return finished
}

func (q *celeryQueue) send(ctx context.Context, pipe redis.Pipeliner, now time.Time) {
	tag := newUUID()
	pipe.LPush(ctx, q.name, taskMessage(q.name, tag))
	q.waiting = append(q.waiting, tag)
	q.note(now)
}

func (q *celeryQueue) deliver(ctx context.Context, pipe redis.Pipeliner, worker *celeryWorker, now time.Time) {
	worker.task, q.waiting = q.waiting[0], q.waiting[1:]
	worker.taskEnds = now.Add(around(meanTask))
	worker.started++
	pipe.RPop(ctx, q.name)
	pipe.ZAdd(ctx, "unacked_index", redis.Z{Score: unixSeconds(now), Member: worker.task})
	pipe.HSet(ctx, "unacked", worker.task, fmt.Sprintf(`[%s, "", %q]`, taskMessage(q.name, worker.task), q.name))
}

func (q *celeryQueue) note(now time.Time) {
	running := 0
	for index := range q.workers {
		running += q.workers[index].active()
	}
	q.recentWaiting.note(now, len(q.waiting))
	q.recentRunning.note(now, running)
}

func (w *celeryWorker) active() int {
	if w.task == "" {
		return 0
	}
	return 1
}

func (w *celeryWorker) heartbeat(now time.Time) string {
	event := fmt.Appendf(nil, `{"hostname": "%s", "utcoffset": 0, "pid": 1, "clock": %d, "freq": 2.0, `+
		`"active": %d, "processed": %d, "loadavg": [1.77, 1.34, 1.43], "sw_ident": "py-celery", "sw_ver": "5.2.6", `+
		`"sw_sys": "Linux", "timestamp": %.6f, "type": "worker-heartbeat"}`,
		w.name, w.clock, w.active(), w.started, unixSeconds(now))
	return fmt.Sprintf(`{"body": "%s", "content-encoding": "utf-8", "content-type": "application/json", `+
		`"headers": {"hostname": "%s"}, "properties": {"delivery_mode": 1, `+
		`"delivery_info": {"exchange": "celeryev", "routing_key": "worker.heartbeat"}, "priority": 0, `+
		`"body_encoding": "base64", "delivery_tag": "%s"}}`,
		base64.StdEncoding.EncodeToString(event), w.name, newUUID())
}

// taskMessage uses the delivery tag as the task's id too.
func taskMessage(queue, tag string) string {
	body := `[["s3://inputs/` + tag + `"], {}, {"callbacks": null, "errbacks": null, "chain": null, "chord": null}]`
	return fmt.Sprintf(`{"body": "%[1]s", "content-encoding": "utf-8", "content-type": "application/json", `+
		`"headers": {"lang": "py", "task": "inference.run", "id": "%[2]s", "shadow": null, "eta": null, `+
		`"expires": null, "group": null, "group_index": null, "retries": 0, "timelimit": [null, null], `+
		`"root_id": "%[2]s", "parent_id": null, "argsrepr": "('s3://inputs/%[2]s',)", "kwargsrepr": "{}", `+
		`"origin": "gen1@producer", "ignore_result": false}, "properties": {"correlation_id": "%[2]s", `+
		`"reply_to": "645c5d79-99b5-352f-9a1d-a387e5fc5c2b", "delivery_mode": 2, `+
		`"delivery_info": {"exchange": "", "routing_key": "%[3]s"}, "priority": 0, "body_encoding": "base64", `+
		`"delivery_tag": "%[2]s"}}`,
		base64.StdEncoding.EncodeToString([]byte(body)), tag, queue)
}

// newUUID has a UUID's form, and is cheap.
func newUUID() string {
	digits := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}

// around is uniform from half of mean to one and a half times it.
func around(mean time.Duration) time.Duration { return mean/2 + rand.N(mean) }

func unixSeconds(moment time.Time) float64 { return float64(moment.UnixMicro()) / 1e6 }

func declareQueue(ctx context.Context, pipe redis.Pipeliner, name string) {
	pipe.SAdd(ctx, "_kombu.binding."+name, name+"\x06\x16\x06\x16"+name)
}
