package redis

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

const (
	benchTriggers   = 5000
	benchNamespaces = 100
	// benchWarmUp covers the first reads, and a heartbeat of every worker.
	benchWarmUp = 4 * time.Second
)

var benchTimed = flag.Bool("timed", false, "give BenchmarkTriggers' triggers a latencyTarget, so that they time jobs")

// benchCase is a layout whose every queue has work waiting and running.
type benchCase struct {
	name string
	keys func(queue string) metadata
	fill func(queue string) [][]any
	// workers adds two Celery workers to each queue, and pods tells the trigger where they run.
	workers, pods bool
}

func benchCases() []benchCase {
	fillCelery := func(q string) [][]any {
		return [][]any{{"RPUSH", q, 1, 2}, {"SADD", "_kombu.binding." + q, "x"}}
	}
	plainCelery := func(string) metadata { return celeryKeys }
	return []benchCase{
		{
			name: "list",
			keys: func(q string) metadata { return metadata{"redisProcessingList": q + ":busy"} },
			fill: func(q string) [][]any { return [][]any{{"RPUSH", q, 1, 2}, {"RPUSH", q + ":busy", 3}} },
		},
		{
			name: "stream",
			keys: func(string) metadata { return metadata{"redisLayout": "stream", "redisGroup": "g"} },
			fill: func(q string) [][]any {
				return [][]any{
					{"XADD", q, "*", "a", 1}, {"XADD", q, "*", "a", 2}, {"XGROUP", "CREATE", q, "g", 0},
					{"XREADGROUP", "GROUP", "g", "c", "COUNT", 1, "STREAMS", q, ">"},
				}
			},
		},
		{
			name: "bullmq",
			keys: func(string) metadata { return metadata{"redisLayout": "bullmq"} },
			fill: func(q string) [][]any {
				return [][]any{
					{"RPUSH", "bull:" + q + ":wait", 1, 2}, {"RPUSH", "bull:" + q + ":active", 3},
					{"SET", "bull:" + q + ":3:lock", "x"},
				}
			},
		},
		{
			name: "rq",
			keys: func(string) metadata { return metadata{"redisLayout": "rq"} },
			fill: func(q string) [][]any {
				return [][]any{
					{"RPUSH", "rq:queue:" + q, 1, 2}, {"ZADD", "rq:wip:" + q, "+inf", 3},
					{"SADD", "rq:workers:" + q, "rq:worker:" + q},
					{"HSET", "rq:worker:" + q, "queues", q, "current_job", 3},
				}
			},
		},
		{name: "celery-by-pod", keys: plainCelery, fill: fillCelery, workers: true, pods: true},
		{
			name: "celery-by-prefix", fill: fillCelery, workers: true,
			keys: func(q string) metadata { return metadata{"redisLayout": "celery", "redisWorkerPrefix": q + "-"} },
		},
		{name: "celery-unattributed", keys: plainCelery, fill: fillCelery, workers: true},
	}
}

type benchTrigger struct {
	reader source.Reader
	fleet  signal.Fleet
}

// BenchmarkTriggers has 5,000 triggers read once a second, each by its own goroutine. An iteration is a second.
func BenchmarkTriggers(b *testing.B) {
	for _, layout := range benchCases() {
		b.Run(layout.name, func(b *testing.B) {
			server := redistest.StartReal(b)
			heap := liveHeap()
			var (
				running      sync.WaitGroup
				good, failed atomic.Int64
			)
			ctx, stop := context.WithCancel(b.Context())
			defer running.Wait()
			defer stop()
			for i, trigger := range layout.start(b, server) {
				running.Go(func() {
					time.Sleep(time.Second * time.Duration(i) / benchTriggers)
					trigger.readEverySecond(ctx, &good, &failed)
				})
			}
			time.Sleep(benchWarmUp)
			good.Store(0)
			failed.Store(0)
			cpu := cpuTime(b)
			b.ReportAllocs()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric((cpuTime(b)-cpu).Seconds()/b.Elapsed().Seconds(), "cores")
			b.ReportMetric(float64(good.Load())/b.Elapsed().Seconds(), "reads/s")
			b.ReportMetric(float64(failed.Load()), "failed")
			stop()
			running.Wait()
			b.ReportMetric((liveHeap()-heap)/benchTriggers, "B/trigger")
		})
	}
}

func (c benchCase) start(b *testing.B, server *redistest.Server) []benchTrigger {
	provider, pipeline := newProvider(b), server.Client().Pipeline()
	triggers := make([]benchTrigger, benchTriggers)
	for i := range triggers {
		queue := "queue-" + strconv.Itoa(i)
		commands := c.fill(queue)
		pods := []string{queue + "-7f9c6d5b4-x2k4p", queue + "-7f9c6d5b4-m8w7q"}
		if c.workers {
			commands = append(commands, addWorker(queue, pods[0])...)
			commands = append(commands, addWorker(queue, pods[1])...)
		}
		for _, command := range commands {
			pipeline.Do(b.Context(), command...)
		}
		keys := metadata{"redisQueue": queue}
		maps.Copy(keys, c.keys(queue))
		if *benchTimed {
			keys = timed(keys)
		}
		triggers[i].reader = provider.Open("team-"+strconv.Itoa(i%benchNamespaces), parse(b, server.Addr, keys))
		b.Cleanup(triggers[i].reader.Close)
		triggers[i].fleet = signal.Fleet{Status: signal.Nothing("no Kubernetes")}
		if c.pods {
			triggers[i].fleet = sourcetest.Ready(pods...)
		}
	}
	if _, err := pipeline.Exec(b.Context()); err != nil {
		b.Fatal(err)
	}
	if c.workers {
		runWorkers(b, server)
	}
	return triggers
}

// addWorker returns the commands that give a worker its heartbeat and a running task.
func addWorker(queue, pod string) [][]any {
	tag := fmt.Sprintf("%036x", jobs.Fingerprint(pod))
	return [][]any{
		{"RPUSH", "bench:workers", tag},
		{"HSET", "bench:heartbeats", tag, syntheticHeartbeat("heartbeat", "celery@"+pod, 1, 7)},
		{"HSET", "unacked", tag, fmt.Sprintf(`[%s, "", %q]`, syntheticTask(tag, 0), queue)},
	}
}

// workersScript sends each worker's heartbeat every two seconds. A task ends at every seventh heartbeat,
// and the worker's next one takes its place under a new tag.
const workersScript = `
local time = redis.call('TIME')
local due = math.floor((time[1] + time[2] / 1e6) * redis.call('LLEN', 'bench:workers') / 2)
local sent = tonumber(redis.call('GETSET', 'bench:sent', due) or due)
for n = sent + 1, due do
  local worker = redis.call('RPOPLPUSH', 'bench:workers', 'bench:workers')
  redis.call('PUBLISH', '/0.celeryev/worker.heartbeat', redis.call('HGET', 'bench:heartbeats', worker))
  if n % 7 == 0 then
    local old, new = redis.call('HGET', 'bench:tags', worker) or worker, redis.sha1hex(n):sub(1, 36)
    redis.call('HSET', 'unacked', new, redis.call('HGET', 'unacked', old))
    redis.call('HDEL', 'unacked', old)
    redis.call('HSET', 'bench:tags', worker, new)
  end
end`

// runWorkers uses another process, so that its CPU time is not measured.
func runWorkers(b *testing.B, server *redistest.Server) {
	command := exec.CommandContext(b.Context(), testkit.Program(b, "redis-cli"),
		"-u", "redis://"+server.Addr, "-r", "-1", "-i", "0.0002", "EVAL", workersScript, "0")
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = command.Wait() }) // It ends by being killed.
}

func (t benchTrigger) readEverySecond(ctx context.Context, good, failed *atomic.Int64) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		readCtx, cancel := context.WithTimeout(context.Background(), source.ReadTimeout)
		queue := t.reader.Read(readCtx, source.Request{Now: time.Now(), Fleet: t.fleet}).Queue
		cancel()
		if queue.State == signal.Known && queue.Running > 0 {
			good.Add(1)
		} else {
			failed.Add(1)
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
