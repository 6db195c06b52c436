package redis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

var streamKeys = metadata{"redisLayout": "stream", "redisGroup": "workers", "protectBusyPods": "true"}

// addEntries adds entries that are an hour old.
func addEntries(t *testing.T, server *redistest.Server, count int, payload string) []string {
	t.Helper()
	ids, pipeline, millis := make([]string, count), server.Client().Pipeline(), time.Now().Add(-time.Hour).UnixMilli()
	for i := range ids {
		ids[i] = fmt.Sprintf("%d-%d", millis, i)
		pipeline.Do(t.Context(), "XADD", "gpu", ids[i], "payload", payload)
	}
	if _, err := pipeline.Exec(t.Context()); err != nil {
		t.Fatal(err)
	}
	return ids
}

func deliver(t *testing.T, server *redistest.Server, consumer string, count int) {
	t.Helper()
	do(t, server, "XREADGROUP", "GROUP", "workers", consumer, "COUNT", count, "STREAMS", "gpu", ">")
}

func TestStreamThroughItsLife(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		p := open(t, server.Addr, streamKeys).withPods("pod-1", "pod-12")
		wantWarning(t, p.expect(0, 0), "never been seen")

		ids := addEntries(t, server, 10, "x")
		do(t, server, "XGROUP", "CREATE", "gpu", "others", "$")
		wantWarning(t, p.expect(10, 0), `no group "workers"`)

		do(t, server, "XGROUP", "CREATE", "gpu", "workers", "0")
		deliver(t, server, "pod-12-worker-0", 3)
		sample := p.expect(7, 3)
		wantNoWarning(t, sample)
		wantHourOld(t, sample)
		if !hasLoad(sample, map[string]float64{"pod-12": 3}) {
			t.Errorf("got load %+v", sample.Load)
		}

		do(t, server, "XACK", "gpu", "workers", ids[0], ids[1])
		deliver(t, server, "stranger", 7)
		sample = p.expect(0, 8)
		wantCompleted(t, sample, 2)
		load := sample.Load
		if !load.Partial || load.ByPod["pod-12"] != 1 || !strings.Contains(load.Cause, "name consumers") {
			t.Errorf("a stranger holds entries, but got load %+v", load)
		}
	})
}

func TestStreamWorkBetweenReadsIsCounted(t *testing.T) {
	needRedis7(t)
	server := redistest.StartReal(t)
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", "0", "MKSTREAM")
	p := open(t, server.Addr, streamKeys)
	p.expect(0, 0)
	for range 2 {
		id := do(t, server, "XADD", "gpu", "*", "a", "b")
		deliver(t, server, "pod", 1)
		do(t, server, "XACK", "gpu", "workers", id)
		wantCompleted(t, p.expect(0, 0), 1)
	}
}

func TestEntriesThatANewGroupSkipsAreNotCompleted(t *testing.T) {
	server := redistest.Start(t)
	addEntries(t, server, 10, "x")
	p := open(t, server.Addr, streamKeys)
	p.expect(10, 0)
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", "$")
	do(t, server, "XADD", "gpu", "*", "a", "b")
	deliver(t, server, "pod", 1)
	wantCompleted(t, p.expect(0, 1), 0)
}

func TestNullLagIsCountedOnce(t *testing.T) {
	needRedis7(t)
	server := redistest.StartReal(t)
	payload := strings.Repeat("x", 10_000)
	ids := addEntries(t, server, 100, payload)
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", "0")
	deliver(t, server, "pod", 2)
	do(t, server, "XDEL", "gpu", ids[50])
	if group := do(t, server, "XINFO", "GROUPS", "gpu").([]any)[0].([]any); group[len(group)-1] != nil {
		t.Fatalf("lag is not null: %v", group)
	}
	p := open(t, server.Addr, streamKeys)
	p.expect(97, 2)

	deliver(t, server, "pod", 1)
	before := statistic(t, server, "total_net_output_bytes:")
	p.expect(96, 3)
	if sent := statistic(t, server, "total_net_output_bytes:") - before; sent > 5*len(payload) {
		t.Errorf("the second read cost %d bytes", sent)
	}
	do(t, server, "XDEL", "gpu", ids[60])
	p.expect(95, 3)
}

func TestLongStreamWithoutLagIsALowerBound(t *testing.T) {
	server := redistest.StartReal(t)
	ids := addEntries(t, server, maxEntries+500, "x")
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", ids[5])
	open(t, server.Addr, streamKeys).until("a lower bound at the limit", func(s source.Sample) bool {
		return s.Queue.Partial && s.Queue.Waiting == maxEntries
	})
}

func TestTrimmedEntriesAreNotWaiting(t *testing.T) {
	server := redistest.StartReal(t)
	addEntries(t, server, 10, "x")
	do(t, server, "XGROUP", "CREATE", "gpu", "workers", "0")
	deliver(t, server, "pod", 1)
	do(t, server, "XTRIM", "gpu", "MAXLEN", 3)
	open(t, server.Addr, streamKeys).expect(3, 1)
}

// Once a group has read past entries that were trimmed or deleted, Redis 7.0 keeps them in its lag for ever.
func TestLagThatNeverClearsIsNotWaiting(t *testing.T) {
	for _, removal := range []string{"XTRIM", "XDEL"} {
		t.Run(removal, func(t *testing.T) {
			server := redistest.StartReal(t)
			ids := addEntries(t, server, 10, "x")
			do(t, server, "XGROUP", "CREATE", "gpu", "workers", "0")
			deliver(t, server, "pod", 1)
			if removal == "XTRIM" {
				do(t, server, "XTRIM", "gpu", "MAXLEN", 3)
			} else {
				do(t, server, "XDEL", "gpu", ids[1])
			}
			deliver(t, server, "pod", 10)
			for _, id := range ids {
				do(t, server, "XACK", "gpu", "workers", id)
			}
			p := open(t, server.Addr, streamKeys)
			p.expect(0, 0)
			do(t, server, "XADD", "gpu", "*", "a", "b")
			p.expect(1, 0)
		})
	}
}
