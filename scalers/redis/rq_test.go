package redis

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

var rqKeys = metadata{"redisLayout": "rq", "protectBusyPods": "true"}

func TestRealRQ(t *testing.T) {
	app := pythonApplication(t, "rq")
	p := open(t, app.server.Addr, rqKeys).withPods("pod-a", "pod-b")
	app.run("send", "3")
	app.run("send", "1", "1800")
	wantNoWarning(t, p.expect(3, 0))
	open(t, app.server.Addr, metadata{"redisLayout": "rq", "redisQueue": "gpus"}).awaitWarning(`did you mean "gpu"`)

	p.request.StartupTime = time.Hour
	p.expect(4, 0)
	p.request.StartupTime, p.ahead = 0, time.Hour
	wantHourOld(t, p.expect(4, 0))
	p.ahead = 0
	p.expect(3, 0)

	kill := app.startWorker("pod-a")
	app.awaitStarted(1)
	if sample := p.expect(2, 1); !hasLoad(sample, map[string]float64{"pod-a": 1}) {
		t.Errorf("got load %+v", sample.Load)
	}

	// As many arrive as end, so only the worker's counter shows both.
	app.run("send", "2")
	app.release(2)
	app.awaitStarted(3)
	wantCompleted(t, p.expect(2, 1), 2)

	if queue := p.expect(2, 1).Queue; queue.Doubtful > 0 || queue.RunningLag == 0 {
		t.Errorf("got %+v", queue)
	}

	kill()
	p.expect(2, 1)
	p.ahead = time.Hour
	sample := p.expect(3, 0)
	wantWarning(t, sample, "--with-scheduler")
	wantStranded(t, sample, 1, "once they have expired")
}

func TestRQ2KeysAndSuspension(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		do(t, server, "RPUSH", "rq:queue:gpu", "a", "b")
		do(t, server, "RPUSH", "rq:queue:gpu:intermediate", "c")
		do(t, server, "ZADD", "rq:wip:gpu", "+inf", "d:execution")
		do(t, server, "SADD", "rq:workers:gpu", "rq:worker:shared")
		do(t, server, "HSET", "rq:worker:shared", "queues", "gpu,mail", "successful_job_count", 1)
		p := open(t, server.Addr, rqKeys)
		p.expect(2, 2)

		do(t, server, "HINCRBY", "rq:worker:shared", "successful_job_count", 50)
		wantCompleted(t, p.expect(2, 2), 0)
		do(t, server, "SET", "rq:suspended", 1)
		wantWarning(t, p.expect(0, 2), "rq resume")
	})
}

// RQ 3 has no current_job, and its SimpleWorker renews nothing while a job runs.
func TestRQ3JobsAreTracedByTheirExecutions(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		const execution = ":0123456789abcdef0123456789abcdef"
		for _, name := range []string{"a", "b", "c"} {
			do(t, server, "ZADD", "rq:wip:gpu", time.Now().Add(4*time.Minute).Unix(), name+execution)
			do(t, server, "HSET", "rq:execution:"+name+execution, "job_id", name, "worker_name", "w"+name)
			do(t, server, "SADD", "rq:workers:gpu", "rq:worker:w"+name)
			do(t, server, "HSET", "rq:worker:w"+name, "hostname", "pod-"+name, "queues", "gpu")
		}
		p := open(t, server.Addr, rqKeys).withPods("pod-a", "pod-b", "pod-c")
		for ; p.ahead <= 150*time.Second; p.ahead += 30 * time.Second {
			sample := p.expect(0, 3)
			wantDoubtful(t, sample, 0)
			if !hasLoad(sample, map[string]float64{"pod-a": 1, "pod-b": 1, "pod-c": 1}) {
				t.Fatalf("after %v, got load %+v", p.ahead, sample.Load)
			}
		}
		wantStranded(t, p.withPods("pod-a", "pod-b").expect(0, 2), 1, "expired")
	})
}

func TestRQWorkerThatJoinsDuringAReadHidesNoOther(t *testing.T) {
	server := miniredis.RunT(t)
	join := func(pod string) {
		server.HSet("rq:worker:"+pod, "hostname", pod, "current_job", "job")
		if _, err := server.SetAdd("rq:workers:gpu", "rq:worker:"+pod); err != nil {
			t.Error(err)
		}
	}
	join("pod-a")
	justBefore(server, "SRANDMEMBER", func() { join("pod-b") })
	sample := open(t, server.Addr(), rqKeys).withPods("pod-a", "pod-b").read()
	if !hasLoad(sample, map[string]float64{"pod-a": 1, "pod-b": 1}) {
		t.Errorf("got load %+v", sample.Load)
	}
}

func TestRQJobThatEndsDuringAReadEndsOnce(t *testing.T) {
	// A job that is to be tried again is queued, and one with result_ttl=0 leaves no status.
	for _, status := range []string{"finished", "failed", "stopped", "queued", ""} {
		server := miniredis.RunT(t)
		server.HSet("rq:worker:a", "queues", "gpu", "current_job", "job")
		server.HSet("rq:job:job", "status", "started", "started_at", time.Now().Format(time.RFC3339Nano))
		_, addErr := server.SetAdd("rq:workers:gpu", "rq:worker:a")
		if _, err := server.ZAdd("rq:wip:gpu", math.MaxInt32, "job"); err != nil || addErr != nil {
			t.Fatal(err, addErr)
		}
		p := open(t, server.Addr(), metadata{"redisLayout": "rq", "latencyTarget": "1m"})
		p.expect(0, 1)
		justBefore(server, "HMGET", func() {
			server.Del("rq:wip:gpu")
			server.HSet("rq:job:job", "status", status)
			server.HSet("rq:worker:a", "current_job", "", "successful_job_count", "1")
		})
		if ended := slices.Concat(p.read().Jobs.Finished, p.read().Jobs.Finished); len(ended) != 1 || ended[0].Name != "job" {
			t.Errorf("with the status %q, these jobs ended: %+v", status, ended)
		}
	}
}

func TestRQJobStillRunsWhenAnotherWithItsIDHasFinished(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		do(t, server, "ZADD", "rq:wip:gpu", "+inf", "video:0123456789abcdef0123456789abcdef")
		do(t, server, "HSET", "rq:job:video", "status", "finished")
		open(t, server.Addr, rqKeys).expect(0, 1)
	})
}

func TestRQWorkerThatIsNewOrRegistersAgainIsABaseline(t *testing.T) {
	server := redistest.Start(t)
	p := open(t, server.Addr, rqKeys)
	p.expect(0, 0)
	do(t, server, "SADD", "rq:workers:gpu", "rq:worker:a")
	for _, step := range []struct {
		birth            string
		total, completed float64
	}{{"monday", 500, 0}, {"monday", 503, 3}, {"tuesday", 600, 0}, {"tuesday", 602, 2}} {
		do(t, server, "HSET", "rq:worker:a", "queues", "gpu", "birth", step.birth, "successful_job_count", step.total)
		wantCompleted(t, p.expect(0, 0), step.completed)
	}
}
