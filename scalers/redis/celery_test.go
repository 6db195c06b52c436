package redis

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

var celeryKeys = metadata{"redisLayout": "celery", "protectBusyPods": "true"}

// syntheticTask is a kombu message cut down to what the reader looks at.
func syntheticTask(body string, in time.Duration) string {
	eta := "null"
	if in != 0 {
		eta = time.Now().Add(in).Format(`"2006-01-02T15:04:05.000000-07:00"`)
	}
	return fmt.Sprintf(`{"body": %q, "headers": {"eta": %s}}`, body, eta)
}

func reserve(t *testing.T, server *redistest.Server, count int, task, exchange, routingKey string) {
	t.Helper()
	hash, index := []any{"HSET", "unacked"}, []any{"ZADD", "unacked_index"}
	for i := range count {
		tag := fmt.Sprintf("%s-%x-%d", routingKey, jobs.Fingerprint(task), i)
		hash, index = append(hash, tag, fmt.Sprintf("[%s, %q, %q]", task, exchange, routingKey)), append(index, i, tag)
	}
	do(t, server, hash...)
	do(t, server, index...)
}

// syntheticHeartbeat has the fields that Celery 5 sends.
func syntheticHeartbeat(kind, name string, active, accepted int) string {
	return heartbeatEvery(2*time.Second, kind, name, active, accepted)
}

func heartbeatEvery(interval time.Duration, kind, name string, active, accepted int) string {
	body := fmt.Sprintf(`{"hostname": %q, "utcoffset": 0, "pid": 1, "clock": 4711, "freq": %.1f, "active": %d, `+
		`"processed": %d, "loadavg": [0.41, 0.38, 0.35], "sw_ident": "py-celery", "sw_ver": "5.2.6", `+
		`"sw_sys": "Linux", "timestamp": 1790000000.123456, "type": "worker-%s"}`,
		name, interval.Seconds(), active, accepted, kind)
	return fmt.Sprintf(`{"body": %q, "content-encoding": "utf-8", "content-type": "application/json", `+
		`"headers": {"hostname": %q}, "properties": {"delivery_mode": 1, "delivery_info": {"exchange": "celeryev", `+
		`"routing_key": "worker.%s"}, "priority": 0, "body_encoding": "base64", `+
		`"delivery_tag": "6f1c0a52-8d1e-4b7a-9c55-0e2f3a4b5c6d"}}`,
		base64.StdEncoding.EncodeToString([]byte(body)), name, kind)
}

func publishBeat(t *testing.T, server *redistest.Server, kind, name string, active, accepted int) {
	t.Helper()
	message := syntheticHeartbeat(kind, name, active, accepted)
	eventually(t, "a subscriber", func() bool {
		return do(t, server, "PUBLISH", "/0.celeryev/worker."+kind, message) != int64(0)
	})
}

func TestCeleryCountsPriorityListsAndOurReservedTasks(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		do(t, server, "LPUSH", "gpu", 1)
		do(t, server, "LPUSH", "gpu\x06\x163", 1, 2)
		do(t, server, "LPUSH", "gpu\x06\x169", 1, 2, 3, 4)
		reserve(t, server, 2, syntheticTask("", 0), "", "gpu")
		reserve(t, server, 5, syntheticTask("", 0), "", "mail")
		p := open(t, server.Addr, celeryKeys).withPods("a", "b")
		wantNoWarning(t, p.expect(7, 2))

		// Once workers are known to send no heartbeats, a task that leaves the hash has ended.
		p.ahead = time.Minute
		do(t, server, "DEL", "unacked")
		reserve(t, server, 2, syntheticTask("next", 0), "", "gpu")
		wantCompleted(t, p.expect(7, 2), 2)

		do(t, server, "LPUSH", "gpu:1", 1, 2, 3)
		open(t, server.Addr, metadata{"redisLayout": "celery", "redisPrioritySteps": "[0, 1]",
			"redisPrioritySeparator": ":"}).expect(4, 2)
	})
}

func TestCeleryHoardedTasksAreDemand(t *testing.T) {
	server := redistest.Start(t)
	reserve(t, server, 12, syntheticTask("", 0), "", "gpu")
	wantWarning(t, open(t, server.Addr, celeryKeys).withPods("a", "b").
		expect(0, 12), "new pods cannot take prefetched tasks")
}

func TestCeleryFollowsNamedExchanges(t *testing.T) {
	server := redistest.Start(t)
	do(t, server, "SADD", "_kombu.binding.media", "video.#\x06\x16^video\\..*?$\x06\x16gpu", "text\x06\x16\x06\x16cpu")
	reserve(t, server, 2, syntheticTask("", 0), "media", "video.encode")
	reserve(t, server, 3, syntheticTask("", 0), "media", "text")
	open(t, server.Addr, celeryKeys).expect(0, 2)
}

func TestCeleryETATasksCountOnceNearlyDue(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		do(t, server, "LPUSH", "gpu", syntheticTask("a", time.Hour), syntheticTask("b", time.Hour))
		reserve(t, server, 3, syntheticTask("", time.Hour), "", "gpu")
		p := open(t, server.Addr, celeryKeys)
		p.expect(0, 0)
		do(t, server, "LPUSH", "gpu", syntheticTask("c", 0))
		p.expect(1, 0)
		// A worker that shuts down returns its tasks at the other end.
		do(t, server, "RPUSH", "gpu", syntheticTask("d", 0), syntheticTask("e", 0))
		p.expect(3, 0)
		p.request.StartupTime = 2 * time.Hour
		p.expect(8, 0)
		p.ahead = time.Hour + time.Minute
		wantHourOld(t, p.expect(5, 3))
	})
}

func TestCeleryPayloadsAreReadOnceForAllTriggers(t *testing.T) {
	server, provider := redistest.StartReal(t), newProvider(t)
	payload := strings.Repeat("x", 200_000)
	reserve(t, server, 3, syntheticTask(payload, 0), "", "other")
	do(t, server, "LPUSH", "gpu", syntheticTask(payload, 0), syntheticTask(payload, 0))
	first := openWith(t, provider, server.Addr, celeryKeys)
	first.expect(2, 0)
	before := statistic(t, server, "total_net_output_bytes:")
	first.expect(2, 0)
	openWith(t, provider, server.Addr, metadata{"redisLayout": "celery", "redisQueue": "other"}).expect(0, 3)
	if sent := statistic(t, server, "total_net_output_bytes:") - before; sent > len(payload)/2 {
		t.Errorf("later reads cost %d bytes", sent)
	}
}

func TestCeleryBeyondWhatCanBeRead(t *testing.T) {
	server := redistest.StartReal(t)
	do(t, server, "HSET", "unacked", "tag", plantedSecret)
	p := open(t, server.Addr, celeryKeys)
	wantWarning(t, p.expect(0, 1), "count for every queue")

	do(t, server, "DEL", "unacked")
	reserve(t, server, maxEntries+10, syntheticTask("", 0), "", "gpu")
	for range 2 {
		p.until("a lower bound", func(s source.Sample) bool { return s.Queue.Partial && s.Queue.Running == maxEntries })
	}
}

func TestCeleryIsUnharmedByAnotherQueuesCountdownTasks(t *testing.T) {
	server := redistest.StartReal(t)
	reserve(t, server, 1, syntheticTask("", 0), "", "gpu")
	reserve(t, server, maxNewTasks+1, syntheticTask("", time.Hour), "", "mail")
	p := open(t, server.Addr, celeryKeys)
	if sample := p.read(); !sample.Queue.Partial && !has(sample, 0, 1) {
		t.Errorf("while the hash is being read, got %+v", sample.Queue)
	}
	p.await(0, 1)
	do(t, server, "HDEL", "unacked", do(t, server, "ZRANGE", "unacked_index", 0, 0).([]any)[0])
	p.expect(0, 0)
}

func TestCeleryHashBeyondListingIsALowerBound(t *testing.T) {
	server := redistest.StartReal(t)
	do(t, server, "EVAL", `for i = 0, ARGV[1] do redis.call('HSET', 'unacked', i, '') end return 1`, 0, maxUnacked)
	if sample := open(t, server.Addr, celeryKeys).read(); !sample.Queue.Partial {
		t.Errorf("got %+v", sample.Queue)
	}
}

func TestCeleryTellsLostKeysFromADrain(t *testing.T) {
	for name, change := range map[string]struct {
		keys   []any
		isLoss bool
	}{
		"drained":          {[]any{"DEL", "gpu", "unacked", "unacked_index"}, false},
		"the hash evicted": {[]any{"DEL", "unacked"}, true},
		"flushed":          {[]any{"FLUSHDB"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			// This server has no statistics, so only Celery's keys can tell.
			server := redistest.StartEmbedded(t)
			do(t, server, "SADD", "_kombu.binding.gpu", "x")
			reserve(t, server, 2, syntheticTask("", 0), "", "gpu")
			p := open(t, server.Addr, celeryKeys).withPods("a")
			p.expect(0, 2)
			do(t, server, change.keys...)
			if loss := p.expect(0, 0).Queue.DataLoss; (loss != "") != change.isLoss {
				t.Errorf("got the loss %q", loss)
			}
			if loss := p.expect(0, 0).Queue.DataLoss; loss != "" {
				t.Errorf("the loss %q was reported twice", loss)
			}
		})
	}
}

func TestCeleryTaskOnAnotherWorkloadsWorkerIsNotAbandoned(t *testing.T) {
	forSeeds(t, everyHabit()["late acknowledgement"], nil, func(w *celeryWorld) {
		w.check = w.checkPromises
		outsider := &worldWorker{pod: signal.Pod{Name: "outsider"}}
		w.send(time.Hour)
		for range 60 {
			w.work(outsider, time.Now())
			w.run(time.Second)
		}
		if !has(w.sample, 0, 1) {
			w.t.Errorf("got %+v", w.sample)
		}
	})
}

func TestCeleryHeartbeatsCountForTheirOwnWorkload(t *testing.T) {
	server, provider := redistest.Start(t), newProvider(t)
	do(t, server, "SADD", "_kombu.binding.gpu", "x")
	do(t, server, "SADD", "_kombu.binding.mail", "x")
	byPod := openWith(t, provider, server.Addr, celeryKeys).withPods("gpu-1")
	byPrefix := openWith(t, provider, server.Addr, metadata{"redisLayout": "celery", "redisWorkerPrefix": "gpu-"})
	blind := openWith(t, provider, server.Addr, celeryKeys)
	if load := byPod.expect(0, 0).Load; !load.Partial {
		t.Errorf("the pod has not been heard, but got %+v", load)
	}
	byPod.ahead = time.Minute
	wantWarning(t, byPod.expect(0, 0), "task_acks_late")

	publishBeat(t, server, "heartbeat", "celery@mail-1", 5, 5)
	publishBeat(t, server, "heartbeat", "celery@gpu-1.cluster.local", 2, 10)
	wantNoWarning(t, byPod.await(0, 2))
	byPrefix.expect(0, 2)
	blind.until("a warning about strangers", func(s source.Sample) bool {
		publishBeat(t, server, "heartbeat", "celery@mail-1", 5, 5)
		return has(s, 0, 0) && warns(s, "redisWorkerPrefix")
	})

	// Tasks that ran while nothing was unacknowledged prove early acknowledgement, so prefetched ones add.
	eventually(t, "the prefetched task to add", func() bool {
		do(t, server, "DEL", "unacked", "unacked_index")
		for range 2 {
			byPod.expect(0, 2)
			publishBeat(t, server, "heartbeat", "celery@gpu-1.cluster.local", 2, 10)
		}
		byPod.expect(0, 2)
		reserve(t, server, 1, syntheticTask("", 0), "", "gpu")
		return has(byPod.read(), 1, 2)
	})
	do(t, server, "DEL", "unacked")

	publishBeat(t, server, "heartbeat", "celery@gpu-1.cluster.local", 1, 14)
	wantCompleted(t, byPod.await(0, 1), 5)
	publishBeat(t, server, "offline", "celery@gpu-1.cluster.local", 1, 14)
	wantCompleted(t, byPod.await(0, 0), 0)
}

func TestRealCeleryWithEarlyAcknowledgement(t *testing.T) {
	app := pythonApplication(t, "celery")
	p := open(t, app.server.Addr, celeryKeys).withPods("pod-a")
	app.run("send", "1", "-1", "--priority", "5")
	app.run("send", "1", "0", "--countdown", "3600")
	wantNoWarning(t, p.expect(1, 0))
	open(t, app.server.Addr, metadata{"redisLayout": "celery", "redisQueue": "gpus"}).
		awaitWarning(`did you mean "gpu"`)

	app.startWorker("--concurrency=1", "--hostname=celery@pod-a", "--without-mingle", "--heartbeat-interval=1")
	app.awaitStarted(1)
	// The task has been acknowledged, and only heartbeats show it. The one with an ETA is held.
	eventually(t, "the lists to drain", func() bool {
		return do(t, app.server, "EXISTS", "gpu", "gpu\x06\x163") == int64(0) &&
			do(t, app.server, "HLEN", "unacked") == int64(1)
	})
	if sample := p.await(0, 1); !hasLoad(sample, map[string]float64{"pod-a": 1}) {
		t.Errorf("got load %+v", sample.Load)
	}
	open(t, app.server.Addr, celeryKeys).await(0, 1)

	app.run("send", "1", "-1")
	app.release(2)
	// A heartbeat between the two tasks shows an idle worker too.
	completed := 0.0
	p.until("both tasks to end", func(s source.Sample) bool {
		completed += s.Queue.Completed
		return has(s, 0, 0) && completed >= 2
	})
	if completed != 2 {
		t.Errorf("%v completed", completed)
	}
}

func TestRealCeleryWithLateAcknowledgementAndPrefix(t *testing.T) {
	app := pythonApplication(t, "celery")
	app.env = []string{`CELERY_SETTINGS={"task_acks_late": true, "worker_prefetch_multiplier": 1,
		"broker_transport_options": {"global_keyprefix": "app:"}}`}
	p := open(t, app.server.Addr, metadata{"redisLayout": "celery", "redisKeyPrefix": "app:",
		"protectBusyPods": "true"}).withPods("pod-a")
	app.run("send", "5", "-1")
	p.expect(5, 0)
	kill := app.startWorker("--concurrency=2", "--hostname=celery@pod-a", "--without-mingle", "--heartbeat-interval=1")
	p.until("a heartbeat", func(s source.Sample) bool { return hasLoad(s, map[string]float64{"pod-a": 2}) })
	wantNoWarning(t, p.expect(3, 2))

	kill()
	sample := p.withPods().read()
	if queue := sample.Queue; queue.Waiting != 3 || queue.Doubtful+queue.Stranded != 2 {
		t.Errorf("just after the kill, got %+v", queue)
	}
	sample = p.await(3, 0)
	wantWarning(t, sample, "has 2 jobs abandoned, the oldest under 10 minutes old")
	if sample.Queue.Stranded != 2 {
		t.Errorf("got %+v", sample.Queue)
	}
}

func TestRealCeleryHoldsATaskWhileItLoadsAModel(t *testing.T) {
	app := pythonApplication(t, "celery")
	app.env = []string{"WARM_UP=20", `CELERY_SETTINGS={"worker_proc_alive_timeout": 120}`}
	p := open(t, app.server.Addr, celeryKeys).withPods("pod-a")
	app.run("send", "1", "-1")
	p.expect(1, 0)
	app.startWorker("--concurrency=1", "--hostname=celery@pod-a", "--without-mingle")
	p.until("the task to start", func(s source.Sample) bool {
		if s.Queue.Stranded > 0 {
			t.Fatalf("the task was given up: %+v", s.Queue)
		}
		return do(t, app.server, "LLEN", "test:started") == int64(1)
	})
}

func TestRealCelerySoloPoolKeepsItsTaskUnacknowledged(t *testing.T) {
	app := pythonApplication(t, "celery")
	app.run("send", "1", "-1")
	app.startWorker("--pool=solo", "--without-mingle")
	app.awaitStarted(1)
	open(t, app.server.Addr, celeryKeys).withPods("unheard").expect(0, 1)
}

func TestCeleryRoutesEntriesWhosePayloadIsNoMessage(t *testing.T) {
	server := redistest.Start(t)
	for _, payload := range []string{`"job"`, `7`, `null`, `{}`, `{"headers": []}`} {
		reserve(t, server, 1, payload, "", "gpu")
		reserve(t, server, 2, payload, "", "mail")
	}
	wantNoWarning(t, open(t, server.Addr, celeryKeys).expect(0, 5))
}

func TestCeleryHearsPodsWithDotsInTheirNames(t *testing.T) {
	server, provider := redistest.Start(t), newProvider(t)
	byPod := openWith(t, provider, server.Addr, celeryKeys).withPods("llama-3.1-a", "llama-3.1-b")
	byPrefix := openWith(t, provider, server.Addr, metadata{"redisLayout": "celery", "redisWorkerPrefix": "llama-3.1-"})
	byPod.expect(0, 0)
	publishBeat(t, server, "heartbeat", "celery@llama-3.2-a", 5, 5)
	publishBeat(t, server, "heartbeat", "celery@llama-3.1-a", 1, 1)
	publishBeat(t, server, "heartbeat", "celery@llama-3.1-b.cluster.local", 2, 2)
	if sample := byPod.await(0, 3); !hasLoad(sample, map[string]float64{"llama-3.1-a": 1, "llama-3.1-b": 2}) {
		t.Errorf("got load %+v", sample.Load)
	}
	byPrefix.expect(0, 3)
}

func TestCeleryWorkerThatIsNewOrRegistersAgainIsABaseline(t *testing.T) {
	server := redistest.Start(t)
	p := open(t, server.Addr, celeryKeys).withPods("a")
	p.expect(0, 0)
	for _, step := range []struct {
		event         string
		active, ended int
		completed     float64
	}{{"heartbeat", 1, 500, 0}, {"heartbeat", 2, 503, 3}, {"online", 1, 600, 0}, {"heartbeat", 2, 602, 2}} {
		publishBeat(t, server, step.event, "celery@a", step.active, step.active+step.ended)
		wantCompleted(t, p.await(0, float64(step.active)), step.completed)
	}
}

func TestHeartbeatIsFoundHoweverTheEnvelopeIsWritten(t *testing.T) {
	body := base64.StdEncoding.EncodeToString([]byte(`{"hostname": "celery@???", "active": 3}`))
	if !strings.Contains(body, "/") {
		t.Fatalf("%s has no slash to escape", body)
	}
	for _, envelope := range []string{
		`{"body":"` + body + `"}`,
		`{"properties": {"body_encoding": "base64"}, "body" : "` + body + `"}`,
		`{"body": "` + strings.ReplaceAll(body, "/", `\/`) + `"}`,
	} {
		if beat, ok := parseHeartbeat(envelope); !ok || beat.Active != 3 {
			t.Errorf("%s: got %+v", envelope, beat)
		}
	}
}

func TestFloodOfHeartbeatsKeepsTheSubscription(t *testing.T) {
	server := redistest.StartReal(t, "--client-output-buffer-limit", "pubsub 0 0 0")
	p := open(t, server.Addr, celeryKeys).withPods("a")
	p.expect(0, 0)
	publishBeat(t, server, "heartbeat", "celery@a", 1, 1)
	const script = `for i = 1, ARGV[1] do redis.call('PUBLISH', '/0.celeryev/worker.heartbeat', ARGV[2]) end return 1`
	other := syntheticHeartbeat("heartbeat", "celery@b", 0, 0)
	do(t, server, "EVAL", script, 0, 2*maxReplyBytes/len(other), other)
	publishBeat(t, server, "heartbeat", "celery@a", 2, 2)
	p.await(0, 2)
	if calls := statistic(t, server, "cmdstat_subscribe:calls="); calls != 1 {
		t.Errorf("subscribed %d times", calls)
	}
}
