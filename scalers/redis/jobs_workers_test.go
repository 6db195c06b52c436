package redis

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/jobtest"
)

const (
	celeryLate     = `CELERY_SETTINGS={"task_acks_late": true, "worker_prefetch_multiplier": 1}`
	celeryOnlyLate = `CELERY_SETTINGS={"task_acks_late": true}`
)

// realWorkers is a worker library with two slots in all.
type realWorkers struct {
	start func(t *testing.T) *application
	keys  metadata
	env   string
	// workers has each worker's arguments.
	workers [][]string
	promise jobtest.Promise
	// acksLate means that the promise holds only once the workers have been seen to run out of tasks.
	acksLate bool
}

func python(library string, args ...string) func(*testing.T) *application {
	return func(t *testing.T) *application { return startPython(t, library, args...) }
}

func bull(version string) func(*testing.T) *application {
	return func(t *testing.T) *application { return startBull(t, version) }
}

func celeryWorkers(count int, args ...string) (workers [][]string) {
	for _, pod := range []string{"pod-a", "pod-b"}[:count] {
		own := []string{"--hostname=celery@" + pod, fmt.Sprint("--concurrency=", 2/count)}
		workers = append(workers, append(own, args...))
	}
	return workers
}

func TestRealWorkersJobsAreTimedAsTheyTimeThemselves(t *testing.T) {
	t.Parallel()
	two := [][]string{{"pod-a"}, {"pod-b"}}
	celery := func(promise jobtest.Promise, workers [][]string) realWorkers {
		return realWorkers{start: python("celery"), keys: celeryKeys, workers: workers, promise: promise}
	}
	lateCelery := func(env string) realWorkers {
		workers := celery(jobtest.Everything, celeryWorkers(2))
		workers.env, workers.acksLate = env, true
		return workers
	}
	// The cases mostly sleep, so they all run at once, which t.Parallel would not allow.
	var running sync.WaitGroup
	defer running.Wait()
	for name, library := range map[string]realWorkers{
		"list":    {start: python("redis", "list"), keys: metadata{"redisProcessingList": "busy"}, workers: two},
		"stream":  {start: python("redis", "stream"), keys: streamKeys, workers: two},
		"rq":      {start: python("rq"), keys: rqKeys, workers: two},
		"bullmq5": {start: bull("bullmq5"), keys: bullKeys, workers: two},
		"bullmq6, delayed and removed": {
			start: bull("bullmq6"), keys: bullKeys, workers: [][]string{{"pod-a", "2"}},
			env: `JOB_OPTIONS={"delay": 5000, "removeOnComplete": true}`,
		},
		"stream, read ahead": {
			start: python("redis", "stream"), workers: [][]string{{"pod-a", "4"}, {"pod-b", "4"}},
			keys: metadata{"redisLayout": "stream", "redisGroup": "workers", "queueTarget": ""},
		},
		"celery":                 celery(jobtest.BoundAndLengths, celeryWorkers(2)),
		"celery, two at once":    celery(jobtest.BoundAndMean, celeryWorkers(1)),
		"celery, solo":           celery(jobtest.Everything, celeryWorkers(2, "--pool=solo")),
		"celery, solo, events":   celery(jobtest.Everything, celeryWorkers(2, "--pool=solo", "-E")),
		"celery, events":         celery(jobtest.Everything, celeryWorkers(1, "-E")),
		"celery, late":           lateCelery(celeryLate),
		"celery, late, prefetch": lateCelery(celeryOnlyLate),
	} {
		running.Go(func() { t.Run(name, library.compare) })
	}
}

func (w realWorkers) compare(t *testing.T) {
	plan := jobtest.MixedPlan(rand.New(rand.NewPCG(1, 2)), 30, 1500*time.Millisecond, 2)
	truth, got, atMost := w.play(t, plan)
	t.Logf("timed %v, recorded %v", got, truth)
	jobtest.WantTruth(t, got, truth, atMost, w.promise)
	if w.acksLate && atMost != "" {
		t.Errorf("the times are only bounds: %s", atMost)
	}
}

// play reads once a second while the workers start and run the plan.
func (w realWorkers) play(t *testing.T, plan jobtest.Plan) (truth, got jobtest.Record, atMost string) {
	app := w.start(t)
	if w.env != "" {
		app.env = []string{w.env}
	}
	p := open(t, app.server.Addr, timed(w.keys)).withPods([]string{"pod-a", "pod-b"}[:len(w.workers)]...)
	p.read()
	for _, args := range w.workers {
		app.startWorker(args...)
	}
	if w.acksLate {
		watchLoneTask(app, p)
	}
	producer := app.prepare(plan.Play())
	producer.Stderr = t.Output()
	if err := producer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = producer.Process.Kill() // It has ended, unless the test failed.
		_ = producer.Wait()
	})

	// A Celery task is timed up to 5 s after its end, once every worker has sent a heartbeat.
	const readsAfterLastJob = 8
	readPast(t, plan.Span()+2*patience, readsAfterLastJob, func() (ended, all int) {
		jobs := p.read().Jobs
		got = append(got, jobs.Finished...)
		if jobs.AtMost != "" {
			atMost = jobs.AtMost
		}
		truth, _ = jobtest.Recorded(t, app.server.Client())
		return len(truth), len(plan)
	})
	return truth, got, atMost
}

// readPast calls read once a second, until it has said that all jobs have ended a number of times.
func readPast(t *testing.T, limit time.Duration, readsLeft int, read func() (ended, all int)) {
	t.Helper()
	err := testkit.Retry(limit, time.Second, func() error {
		ended, all := read()
		if ended >= all {
			readsLeft--
		}
		if readsLeft > 0 {
			return fmt.Errorf("%d of %d jobs have ended", ended, all)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// watchLoneTask reads while Celery's workers run one task and fall idle. In a backlog that never ends, a task that
// runs unacknowledged looks the same as one that is prefetched.
func watchLoneTask(app *application, p *probe) {
	app.run("send", "1", "4")
	// It takes up to 8 s to be sure that no task started as that one left the broker.
	const readsAfterTask = 11
	readPast(app.t, 2*patience, readsAfterTask, func() (ended, all int) {
		p.read()
		return int(app.server.Client().LLen(app.t.Context(), "test:done").Val()), 1
	})
}
