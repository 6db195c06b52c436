package redis

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

const benchTriggers = 5000

// BenchmarkTriggers reads 5,000 triggers once per iteration, each from its own goroutine, spread over
// a second. Every queue has work waiting and running.
func BenchmarkTriggers(b *testing.B) {
	for _, layout := range []struct {
		name string
		keys func(queue string) metadata
		fill func(queue string) [][]any
	}{
		{"list", func(q string) metadata { return metadata{"redisProcessingList": q + ":busy"} }, func(q string) [][]any {
			return [][]any{{"RPUSH", q, 1, 2}, {"RPUSH", q + ":busy", 3}}
		}},
		{"stream", func(string) metadata { return metadata{"redisGroup": "g"} }, func(q string) [][]any {
			return [][]any{
				{"XADD", q, "*", "a", 1}, {"XADD", q, "*", "a", 2}, {"XGROUP", "CREATE", q, "g", 0},
				{"XREADGROUP", "GROUP", "g", "c", "COUNT", 1, "STREAMS", q, ">"},
			}
		}},
		{"celery", func(string) metadata { return metadata{} }, func(q string) [][]any {
			return [][]any{{"RPUSH", q, 1, 2}, {"HSET", "unacked", q, `[{}, "", "` + q + `"]`}}
		}},
		{"bullmq", func(string) metadata { return metadata{} }, func(q string) [][]any {
			return [][]any{{"RPUSH", "bull:" + q + ":wait", 1, 2}, {"RPUSH", "bull:" + q + ":active", 3}}
		}},
		{"rq", func(string) metadata { return metadata{} }, func(q string) [][]any {
			return [][]any{{"RPUSH", "rq:queue:" + q, 1, 2}, {"ZADD", "rq:wip:" + q, 1, 3}}
		}},
	} {
		b.Run(layout.name, func(b *testing.B) {
			server, provider := redistest.StartReal(b), newProvider(b)
			pipeline, heap := server.Client().Pipeline(), liveHeap()
			readers := make([]source.Reader, benchTriggers)
			for i := range readers {
				queue := "queue-" + strconv.Itoa(i)
				for _, command := range layout.fill(queue) {
					pipeline.Do(b.Context(), command...)
				}
				keys := layout.keys(queue)
				keys["redisLayout"], keys["redisQueue"] = layout.name, queue
				readers[i] = provider.Open("team", parse(b, server.Addr, keys))
				b.Cleanup(readers[i].Close)
			}
			if _, err := pipeline.Exec(b.Context()); err != nil {
				b.Fatal(err)
			}
			readAll(readers)
			failed, cpu := int64(0), cpuTime(b)
			for b.Loop() {
				failed += readAll(readers)
			}
			b.ReportMetric((cpuTime(b)-cpu).Seconds()/float64(b.N), "cores")
			b.ReportMetric(float64(failed), "failed")
			b.ReportMetric((liveHeap()-heap)/benchTriggers, "B/reader")
			b.ReportMetric(float64(statistic(b, server, "connected_clients:")-1), "connections")
		})
	}
}

func readAll(readers []source.Reader) int64 {
	var (
		running sync.WaitGroup
		failed  atomic.Int64
	)
	for i, reader := range readers {
		running.Go(func() {
			time.Sleep(time.Second * time.Duration(i) / benchTriggers)
			ctx, cancel := context.WithTimeout(context.Background(), source.ReadTimeout)
			defer cancel()
			if queue := reader.Read(ctx, source.Request{Now: time.Now()}).Queue; queue.State != signal.Known || queue.Running != 1 {
				failed.Add(1)
			}
		})
	}
	running.Wait()
	return failed.Load()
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
