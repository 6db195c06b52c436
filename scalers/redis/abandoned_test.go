package redis

import (
	"fmt"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

const day, week = 24 * time.Hour, 7 * 24 * time.Hour

func wantStranded(t *testing.T, sample source.Sample, want float64, remedy string) {
	t.Helper()
	if sample.Queue.Stranded != want || sample.Queue.Completed > 0 {
		t.Errorf("want %v abandoned and none completed, got %+v", want, sample.Queue)
	}
	if want > 0 {
		wantWarning(t, sample, fmt.Sprintf("has %v job", want))
		wantWarning(t, sample, remedy)
	}
}

func wantDoubtful(t *testing.T, sample source.Sample, want float64) {
	t.Helper()
	if sample.Queue.Doubtful != want {
		t.Errorf("want %v doubtful, got %+v", want, sample.Queue)
	}
}

// podsAged returns a fleet whose pods were all created so long ago.
func podsAged(age time.Duration, names ...string) signal.Fleet {
	fleet := sourcetest.Ready(names...)
	for i := range fleet.Pods {
		fleet.Pods[i].Created = time.Now().Add(-age)
	}
	return fleet
}

var noKubernetes = signal.Fleet{Status: signal.Nothing("no Kubernetes")}

func TestPendingEntriesAreJudgedByAgeAndPod(t *testing.T) {
	const pod, sibling = "gpu-7f9c6d5b4-x2k4p", "gpu-5d8b9c7f6-m8w7q"
	server := redistest.StartReal(t)
	ids := addEntries(t, server, 30, "x")
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", 0)
	deliver(t, server, "first", 30)
	for name, test := range map[string]struct {
		consumer           string
		age                time.Duration
		fleet              signal.Fleet
		stranded, doubtful float64
	}{
		"a week, without Kubernetes":  {"a", week, noKubernetes, 30, 0},
		"two days, one of them held":  {"a", 2 * day, noKubernetes, 29, 1},
		"hours, without Kubernetes":   {"a", 20 * time.Hour, noKubernetes, 0, 0},
		"hours, on a live pod":        {pod + ":1", 20 * time.Hour, podsAged(day, pod), 0, 0},
		"hours, maybe on a live pod":  {"a", 20 * time.Hour, podsAged(day, pod), 0, 0},
		"a week, on a live pod":       {pod, week, podsAged(2*week, pod), 29, 1},
		"no pods":                     {"a", time.Minute, podsAged(0), 30, 0},
		"no pods, just delivered":     {"a", 0, podsAged(0), 0, 30},
		"before any pod":              {"a", time.Hour, podsAged(time.Minute, pod), 30, 0},
		"before its pod's namesake":   {"gpu-0", time.Hour, podsAged(time.Minute, "gpu-0"), 30, 0},
		"another pod of the workload": {sibling + ":1", time.Minute, podsAged(day, pod), 30, 0},
		"named like a pod by chance":  {"gpu-1", time.Hour, podsAged(day, "gpu-0"), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			for _, id := range ids {
				do(t, server, "XCLAIM", "gpu", "workers", test.consumer, 0, id, "IDLE", test.age.Milliseconds())
			}
			p := open(t, server.Addr, streamKeys)
			p.request.Fleet = test.fleet
			sample := p.expect(0, 30-test.stranded)
			wantStranded(t, sample, test.stranded, "XAUTOCLAIM")
			wantDoubtful(t, sample, test.doubtful)
			if test.age == week {
				wantWarning(t, sample, "over 7 days")
			}
		})
	}
}

func TestEntriesOfAPodThatGoesAreAbandonedUntilClaimed(t *testing.T) {
	server := redistest.StartReal(t)
	ids := addEntries(t, server, 3, "x")
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", 0)
	deliver(t, server, "pod-a", 3)
	p := open(t, server.Addr, streamKeys).withPods("pod-a", "pod-b")
	p.expect(0, 3)
	sample := p.withPods("pod-b").expect(0, 0)
	wantStranded(t, sample, 3, "XAUTOCLAIM")
	if !hasLoad(sample, nil) {
		t.Errorf("got load %+v", sample.Load)
	}

	p.request.Fleet = signal.Fleet{Status: signal.Failed("the API server is away")}
	wantStranded(t, p.expect(0, 0), 3, "XAUTOCLAIM")
	do(t, server, "XCLAIM", "gpu", "workers", "pod-b", 0, ids[0])
	wantStranded(t, p.withPods("pod-b").expect(0, 1), 2, "XAUTOCLAIM")
}

func TestItemsThatNoPodCanHoldAreAbandoned(t *testing.T) {
	server := redistest.Start(t)
	doAll(t, server, push("busy", 30))
	keys := metadata{"redisProcessingList": "busy"}
	p := open(t, server.Addr, keys).withPods()
	wantStranded(t, p.expect(0, 0), 30, "LREM")
	wantStranded(t, p.withPods("pod-a").expect(0, 0), 30, "LREM")
	do(t, server, "RPUSH", "busy", "new")
	p.expect(0, 1)
	do(t, server, "LTRIM", "busy", 10, -1)
	wantStranded(t, p.expect(0, 1), 20, "LREM")

	blind := open(t, server.Addr, keys)
	blind.expect(0, 21)
	blind.ahead = week
	wantStranded(t, blind.expect(0, 0), 21, "over 7 days")

	open(t, server.Addr, keys).withPods("pod-a", "pod-b").expect(0, 21)
	keys["concurrency"] = "4"
	wantStranded(t, open(t, server.Addr, keys).withPods("pod-a", "pod-b").expect(0, 8), 13, "LREM")
}

func TestBullMQJobsWithoutALock(t *testing.T) {
	server := redistest.Start(t)
	hourAgo := time.Now().Add(-time.Hour).UnixMilli()
	do(t, server, "RPUSH", "bull:gpu:active", "locked", "old", "new", "blocking")
	do(t, server, "SET", "bull:gpu:locked:lock", "x")
	do(t, server, "HSET", "bull:gpu:locked", "processedOn", hourAgo)
	do(t, server, "HSET", "bull:gpu:old", "processedOn", hourAgo)
	do(t, server, "HSET", "bull:gpu:new", "processedOn", time.Now().UnixMilli())
	do(t, server, "HSET", "bull:gpu:blocking", "processedOn", hourAgo, "pb", "pod-a")
	keys := metadata{"redisLayout": "bullmq"}
	wantStranded(t, open(t, server.Addr, keys).expect(0, 2), 2, "over an hour")

	p := open(t, server.Addr, keys).withPods("pod-a")
	wantDoubtful(t, p.expect(0, 3), 2)
	p.ahead = bullRules.Patience
	wantStranded(t, p.expect(0, 2), 2, "skipStalledCheck")
	do(t, server, "LREM", "bull:gpu:active", 1, "old")
	do(t, server, "RPUSH", "bull:gpu:wait", "old")
	wantStranded(t, p.expect(1, 2), 1, "skipStalledCheck")
}

func TestRQJobsWithoutAWorker(t *testing.T) {
	const execution = ":0123456789abcdef0123456789abcdef"
	server := redistest.Start(t)
	past, future := time.Now().Add(-time.Hour).Unix(), time.Now().Add(time.Hour).Unix()
	do(t, server, "ZADD", "rq:wip:gpu", past, "expired", past, "endless", future, "claimed"+execution,
		future, "unclaimed", future, "unnamed")
	do(t, server, "RPUSH", "rq:queue:gpu:intermediate", "popped")
	do(t, server, "HSET", "rq:job:endless", "timeout", -1)
	do(t, server, "SADD", "rq:workers:gpu", "rq:worker:a")
	do(t, server, "HSET", "rq:worker:a", "hostname", "pod-a", "queues", "gpu", "current_job", "claimed")
	p := open(t, server.Addr, rqKeys).withPods("pod-a", "pod-b")
	sample := p.expect(0, 5)
	wantStranded(t, sample, 1, "expired")
	wantDoubtful(t, sample, 1)

	// A job that no worker claims runs until RQ itself gives it up, or until no pod can have it.
	p.ahead = rqRules.Patience
	wantStranded(t, p.expect(0, 4), 2, "expired")
	wantStranded(t, p.withPods("pod-b").expect(0, 3), 3, "expired")
	wantStranded(t, p.withPods().expect(0, 0), 6, "expired")
}
