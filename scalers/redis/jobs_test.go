package redis

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/jobtest"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

// timed turns on the timing of jobs.
func timed(keys metadata) metadata {
	all := metadata{"latencyTarget": "1m"}
	maps.Copy(all, keys)
	return all
}

func TestJobsAreTimedOnlyForALatencyTarget(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		for _, keys := range everyLayout() {
			if open(t, server.Addr, keys).expect(0, 0).Jobs.Timed {
				t.Errorf("%v is timed without a target", keys)
			}
			if !open(t, server.Addr, timed(keys)).expect(0, 0).Jobs.Timed {
				t.Errorf("%v is not timed", keys)
			}
		}
		if open(t, server.Addr, timed(nil)).expect(0, 0).Jobs.Timed {
			t.Error("a list is timed without a processing list")
		}
	})
}

func TestJobsFirstSeenInMidRunAreTimedByTheirTimestamps(t *testing.T) {
	const active = 1000
	server := redistest.StartReal(t)
	added, started := time.Now().Add(-time.Hour).UnixMilli(), time.Now().Add(-time.Minute).UnixMilli()
	doAll(t, server, push("bull:gpu:active", active))
	doAll(t, server, repeat(active, func(id string) []any { return []any{"SET", "bull:gpu:" + id + ":lock", "x"} }))
	doAll(t, server, repeat(active, func(id string) []any {
		return []any{"HSET", "bull:gpu:" + id, "timestamp", added, "processedOn", started, "opts", "{}"}
	}))
	p := open(t, server.Addr, timed(metadata{"redisLayout": "bullmq"}))
	p.expect(0, active)
	doAll(t, server, repeat(active, func(id string) []any { return []any{"LREM", "bull:gpu:active", 1, id} }))
	jobs := jobtest.Record(p.expect(0, 0).Jobs.Finished)
	if jobs.Count() != active {
		t.Errorf("got %v", jobs)
	}
	jobtest.WantNear(t, "the latency", jobs.Mean(jobtest.Latency), time.Hour, 0.05, 0)
}

// Each job waits for 6 s and runs for 2 s, behind a backlog that never clears.
func TestBullMQProducerWithAWrongClockIsCorrectedBehindABacklog(t *testing.T) {
	server := redistest.Start(t)
	p := open(t, server.Addr, timed(bullKeys)).withPods("pod-a")
	var jobs jobtest.Record
	for id := 1; id <= 30; id++ {
		now := time.Now().Add(p.ahead)
		do(t, server, "SET", "bull:gpu:id", id)
		do(t, server, "HSET", fmt.Sprint("bull:gpu:", id), "timestamp", now.Add(-time.Hour).UnixMilli(), "opts", "{}")
		do(t, server, "LPUSH", "bull:gpu:wait", id)
		if next := fmt.Sprint("bull:gpu:", id-3); id > 3 {
			do(t, server, "LREM", "bull:gpu:active", 1, id-4)
			do(t, server, "RPOPLPUSH", "bull:gpu:wait", "bull:gpu:active")
			do(t, server, "HSET", next, "processedOn", now.UnixMilli(), "pb", "pod-a")
			do(t, server, "SET", next+":lock", "x")
		}
		p.ahead += time.Second
		if id >= 3 {
			sample := p.read()
			jobs = append(jobs, sample.Jobs.Finished...)
			if id > 10 && sample.Queue.OldestAge > time.Minute {
				t.Fatalf("the oldest job seems %v old", sample.Queue.OldestAge)
			}
		}
		p.ahead += time.Second
	}
	jobtest.WantNear(t, "the median", jobs.Percentile(50, jobtest.Latency), 8*time.Second, 0, 2*time.Second)
	jobtest.WantNear(t, "the p90", jobs.Percentile(90, jobtest.Latency), 8*time.Second, 0, 2*time.Second)
}

func TestLargeWaitingItemsAreNotReadToTimeThem(t *testing.T) {
	server := redistest.StartReal(t)
	payload := strings.Repeat("x", 50_000)
	doAll(t, server, repeat(10, func(id string) []any { return []any{"LPUSH", "gpu", id + payload} }))
	p := open(t, server.Addr, timed(metadata{"redisProcessingList": "busy"}))
	before := statistic(t, server, "total_net_output_bytes:")
	p.expect(10, 0)
	if sent := statistic(t, server, "total_net_output_bytes:") - before; sent > len(payload) {
		t.Errorf("a read cost %d bytes", sent)
	}

	p.ahead += 20 * time.Second
	do(t, server, "LMOVE", "gpu", "busy", "RIGHT", "LEFT")
	p.expect(9, 1)
	p.ahead += 20 * time.Second
	do(t, server, "LREM", "busy", 1, "1"+payload)
	jobs := jobtest.Record(p.expect(9, 0).Jobs.Finished)
	jobtest.WantNear(t, "the latency", jobs.Mean(jobtest.Latency), 30*time.Second, 0.2, 0)
}

func TestListItemsThatAreAllAlikeAreLeftToTheCounts(t *testing.T) {
	server := redistest.StartReal(t)
	doAll(t, server, repeat(10, func(string) []any { return []any{"LPUSH", "gpu", "job"} }))
	do(t, server, "LPUSH", "busy", "job")
	p := open(t, server.Addr, timed(metadata{"redisProcessingList": "busy"}))
	for range 3 {
		p.expect(10, 1)
	}
	do(t, server, "RPOP", "gpu")
	if jobs := p.expect(9, 1).Jobs; jobs.Timed {
		t.Errorf("got %+v", jobs)
	}
}

func TestTooManyRunningJobsAreLeftToTheCounts(t *testing.T) {
	server := redistest.StartReal(t)
	addEntries(t, server, maxEntries+1, "x")
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", 0)
	deliver(t, server, "worker", maxEntries+1)
	if open(t, server.Addr, timed(streamKeys)).expect(0, maxEntries+1).Jobs.Timed {
		t.Error("jobs are timed, although not all were listed")
	}
}

func TestStreamEntriesThatAPodReadsAheadAreWaiting(t *testing.T) {
	server := redistest.StartReal(t)
	addEntries(t, server, 10, "x")
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", 0)
	deliver(t, server, "pod-a", 5)
	deliver(t, server, "shared-name", 4)
	for concurrency, prefetched := range map[int]float64{2: 3, 8: 0} {
		keys := timed(streamKeys)
		keys["concurrency"], keys["queueTarget"] = fmt.Sprint(concurrency), ""
		sample := open(t, server.Addr, keys).withPods("pod-a", "pod-b").expect(1+prefetched, 9-prefetched)
		if sample.Queue.Prefetched != prefetched || len(sample.Jobs.RunningFor) != int(9-prefetched) {
			t.Errorf("concurrency %d: got %+v", concurrency, sample)
		}
	}
}
