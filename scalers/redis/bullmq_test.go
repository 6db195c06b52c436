package redis

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

var bullKeys = metadata{"redisLayout": "bullmq", "protectBusyPods": "true"}

func TestRealBullMQ(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"bullmq5", "bullmq6"} {
		t.Run(version, func(t *testing.T) {
			app := bullApplication(t, version)
			p := open(t, app.server.Addr, bullKeys).withPods("pod-a", "pod-b")
			app.run("send", `{"removeOnComplete":true}`, `{}`, `{"priority":5}`, `{"delay":1800000}`,
				`{"delay":86400000}`)
			wantNoWarning(t, p.expect(3, 0))
			open(t, app.server.Addr, metadata{"redisLayout": "bullmq", "redisQueue": "gpus"}).
				awaitWarning(`did you mean "gpu"`)

			p.request.StartupTime = time.Hour
			p.expect(4, 0)
			p.request.StartupTime, p.ahead = 0, time.Hour
			wantHourOld(t, p.expect(4, 0))
			p.ahead = 0

			app.run("pause")
			wantWarning(t, p.expect(0, 0), "is paused")
			app.run("resume")
			wantCompleted(t, p.expect(3, 0), 0)

			kill := app.startWorker("pod-b")
			app.awaitStarted(1)
			if sample := p.expect(2, 1); !hasLoad(sample, map[string]float64{"pod-b": 1}) {
				t.Errorf("got load %+v", sample.Load)
			}
			app.release(2)
			app.awaitStarted(3)
			wantCompleted(t, p.expect(0, 1), 2)

			kill()
			// The lock would take 30 s to expire.
			do(t, app.server, "DEL", "bull:gpu:3:lock")
			wantDoubtful(t, p.expect(0, 1), 1)
			sample := p.withPods("pod-a").expect(0, 0)
			wantStranded(t, sample, 1, "skipStalledCheck")
			if !hasLoad(sample, nil) {
				t.Errorf("a dead worker's job is on no pod, but got %+v", sample.Load)
			}
		})
	}
}

func TestRealBullMQJobsBetweenReadsAreNoticed(t *testing.T) {
	app := bullApplication(t, "bullmq6")
	p := open(t, app.server.Addr, bullKeys).withPods("pod-a")
	app.startWorker("unrelated")
	p.expect(0, 0)
	runUnseen := func(options string, started int64) source.Sample {
		app.release(1)
		app.run("send", options)
		app.awaitStarted(started)
		eventually(t, "the job to end", func() bool { return do(t, app.server, "LLEN", "bull:gpu:active") == int64(0) })
		return p.expect(0, 0)
	}
	wantCompleted(t, runUnseen(`{}`, 1), 1)
	if queue := runUnseen(`{"removeOnComplete":true}`, 2).Queue; !queue.Progressed {
		t.Errorf("a job ran, but got %+v", queue)
	}
	if queue := p.expect(0, 0).Queue; queue.Progressed || queue.Completed > 0 {
		t.Errorf("nothing ran, but got %+v", queue)
	}

	app.run("send", `{}`)
	if load := p.await(0, 1).Load; !load.Partial || !strings.Contains(load.Cause, "name option") {
		t.Errorf("the worker is no pod, but got %+v", load)
	}
}

func TestRealBullMQLimits(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"bullmq5", "bullmq6"} {
		t.Run(version, func(t *testing.T) {
			app := bullApplication(t, version)
			p := open(t, app.server.Addr, bullKeys).withPods("pod-a")
			app.run(append([]string{"send"}, slices.Repeat([]string{"{}"}, 60)...)...)
			wantMaxRunning(t, p.expect(60, 0), 0)

			app.run("setGlobalConcurrency", "3")
			config := policy.Config{Scaling: &parse(t, app.server.Addr, bullKeys).Scaling, Interval: time.Second}
			observation := signal.Observation{Queue: p.expect(60, 0).Queue, Fleet: p.request.Fleet}
			decision := policy.Decide(config, new(policy.State), &observation, time.Now())
			reasons := fmt.Sprint(decision.Reasons())
			if decision.Replicas != 3 || !strings.Contains(reasons, "only 3") {
				t.Errorf("got %d replicas: %s", decision.Replicas, reasons)
			}

			// One job an hour, so that one more may start beside the one that runs.
			app.run("setGlobalRateLimit", "1", "3600000")
			p.request.StartupTime = 5 * time.Hour
			wantMaxRunning(t, p.expect(60, 0), 3)
			app.startWorker("pod-a")
			app.awaitStarted(1)
			wantMaxRunning(t, p.expect(59, 1), 2)
		})
	}
}

func wantMaxRunning(t *testing.T, sample source.Sample, want float64) {
	t.Helper()
	if sample.Queue.MaxRunning != want {
		t.Errorf("want at most %v running, got %+v", want, sample.Queue)
	}
}

func TestBullMQLimitOfOneQueueSparesTheOthers(t *testing.T) {
	server := redistest.Start(t)
	doAll(t, server, append(push("bull:a:wait", 60), push("bull:b:wait", 5)...))
	do(t, server, "HSET", "bull:a:meta", "concurrency", 3)
	p := open(t, server.Addr, metadata{"redisLayout": "bullmq", "redisQueue": "a,b"})
	wantMaxRunning(t, p.expect(65, 0), 8)
	do(t, server, "HSET", "bull:b:meta", "concurrency", 50)
	wantMaxRunning(t, p.expect(65, 0), 8)
}

func TestBullMQWithPrefixAndMetrics(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		do(t, server, "ZADD", "{app}:gpu:prioritized", 1, "1", 2, "2")
		do(t, server, "HSET", "{app}:gpu:meta", "opts.maxLenEvents", 10000)
		do(t, server, "LPUSH", "{app}:gpu:active", "3")
		do(t, server, "HSET", "{app}:gpu:metrics:completed", "count", 40)
		p := open(t, server.Addr, metadata{"redisLayout": "bullmq", "redisKeyPrefix": "{app}"})
		wantCompleted(t, p.expect(2, 1), 0)
		do(t, server, "HINCRBY", "{app}:gpu:metrics:completed", "count", 7)
		wantCompleted(t, p.expect(2, 1), 7)
		open(t, server.Addr, metadata{"redisLayout": "bullmq", "redisKeyPrefix": "{app}", "redisQueue": "gpus"}).
			awaitWarning(`mean "gpu"`)
	})
}

func TestBullMQOldMarkerIsNoJob(t *testing.T) {
	server := redistest.Start(t)
	do(t, server, "LPUSH", "bull:gpu:wait", "0:0")
	p := open(t, server.Addr, bullKeys)
	p.expect(0, 0)
	do(t, server, "LPUSH", "bull:gpu:wait", "10")
	p.expect(1, 0)
}

func TestBullMQJobThatStartsDuringAReadHidesNoOther(t *testing.T) {
	server := miniredis.RunT(t)
	start := func(id, pod string) {
		server.HSet("bull:gpu:"+id, "pb", pod)
		_, err := server.Lpush("bull:gpu:active", id)
		if errors.Join(err, server.Set("bull:gpu:"+id+":lock", "x")) != nil {
			t.Errorf("job %s did not start", id)
		}
	}
	start("1", "pod-a")
	p := open(t, server.Addr(), bullKeys).withPods("pod-a", "pod-b")
	p.expect(0, 1)
	justBefore(server, "LRANGE", func() { start("2", "pod-b") })
	sample := p.read()
	if wantCompleted(t, sample, 0); sample.Load.ByPod["pod-a"] != 1 {
		t.Errorf("got load %+v", sample.Load)
	}
}
