package redis

import (
	"testing"
	"time"
)

// startSimpleWorker has a SimpleWorker on pod-a take a job that never ends. Such a worker runs the job in its own
// process, as one that keeps a model loaded must, and sends no heartbeat meanwhile.
func startSimpleWorker(t *testing.T, timeout string) (app *application, p *probe, kill func()) {
	t.Helper()
	app = pythonApplication(t, "rq")
	app.env = []string{"WORKER_CLASS=SimpleWorker", "JOB_TIMEOUT=" + timeout}
	p = open(t, app.server.Addr, rqKeys).withPods("pod-a", "pod-b")
	app.run("send", "1")
	p.expect(1, 0)
	kill = app.startWorker("pod-a")
	app.awaitStarted(1)
	wantPodARunning(t, p)
	return app, p, kill
}

func wantPodARunning(t *testing.T, p *probe) {
	t.Helper()
	sample := p.expect(0, 1)
	if !hasLoad(sample, map[string]float64{"pod-a": 1}) || sample.Queue.Stranded > 0 {
		t.Errorf("after %v, got load %+v and queue %+v", p.ahead, sample.Load, sample.Queue)
	}
	wantNoWarning(t, sample)
}

func TestRealRQSimpleWorkerRunsALongJobUntilItsTimeout(t *testing.T) {
	_, p, kill := startSimpleWorker(t, "3600")
	for _, p.ahead = range []time.Duration{2 * time.Minute, 10 * time.Minute, 59 * time.Minute} {
		wantPodARunning(t, p)
	}

	kill()
	p.ahead = 2 * time.Hour
	wantStranded(t, p.expect(0, 0), 1, "once they have expired")
}

func TestRealRQSimpleWorkerWithNoTimeoutOutlivesItsKeys(t *testing.T) {
	app, p, _ := startSimpleWorker(t, "-1")
	p.ahead = 5 * time.Minute
	wantPodARunning(t, p)

	// The server's clock cannot be put ahead, so delete the keys that it would expire.
	const elapsed = time.Hour
	client := app.server.Client()
	for _, key := range client.Keys(t.Context(), "rq:*").Val() {
		if ttl := client.TTL(t.Context(), key).Val(); ttl >= 0 && ttl < elapsed {
			do(t, app.server, "DEL", key)
		}
	}
	if workers := client.Keys(t.Context(), "rq:worker:*").Val(); len(workers) > 0 {
		t.Fatalf("RQ keeps %q for over %v", workers, elapsed)
	}
	for _, p.ahead = range []time.Duration{elapsed, 2 * elapsed} {
		sample := p.expect(0, 1)
		if sample.Load.HasValue() && !sample.Load.Partial && sample.Load.ByPod["pod-a"] == 0 {
			t.Errorf("after %v, the busy pod passes for idle: %+v", p.ahead, sample.Load)
		}
	}
}
