package redis

import (
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

// lossCase is a layout with eight items in one key.
type lossCase struct {
	name string
	keys metadata
	key  string
	fill [][]any
}

func lossCases() []lossCase {
	entries := repeat(8, func(id string) []any { return []any{"XADD", "gpu", id, "a", "b"} })
	tasks := repeat(8, func(id string) []any { return []any{"LPUSH", "gpu", syntheticTask(id, 0)} })
	started := repeat(8, func(id string) []any { return []any{"ZADD", "rq:wip:gpu", "+inf", id} })
	return []lossCase{
		{"list", nil, "gpu", push("gpu", 8)},
		{"processing list", metadata{"redisProcessingList": "busy"}, "busy", push("busy", 8)},
		{"stream", streamKeys, "gpu", append(entries,
			[]any{"XGROUP", "CREATE", "gpu", "workers", 0},
			[]any{"XREADGROUP", "GROUP", "workers", "pod", "STREAMS", "gpu", ">"})},
		{"bullmq", bullKeys, "bull:gpu:active", push("bull:gpu:active", 8)},
		{"rq", rqKeys, "rq:wip:gpu", started},
		{"celery", celeryKeys, "gpu", tasks},
	}
}

func doAll(t testing.TB, server *redistest.Server, commands [][]any) {
	t.Helper()
	for _, command := range commands {
		do(t, server, command...)
	}
}

// evict has Redis evict the key, and no other.
func evict(t testing.TB, server *redistest.Server, key string) {
	t.Helper()
	do(t, server, "EXPIRE", key, 3600)
	do(t, server, "CONFIG", "SET", "maxmemory-policy", "volatile-random")
	do(t, server, "CONFIG", "SET", "maxmemory", 1)
	eventually(t, "the eviction", func() bool { return do(t, server, "EXISTS", key) == int64(0) })
	do(t, server, "CONFIG", "SET", "maxmemory", 0)
}

func wantLoss(t *testing.T, sample source.Sample, cause string) {
	t.Helper()
	queue := sample.Queue
	if !strings.Contains(queue.DataLoss, cause) || queue.Moved() {
		t.Errorf("want a loss by %q and no completions, got %+v", cause, queue)
	}
}

func wantNoLoss(t *testing.T, sample source.Sample) {
	t.Helper()
	if sample.Queue.DataLoss != "" {
		t.Errorf("nothing was lost, but got %q", sample.Queue.DataLoss)
	}
}

func TestLossIsReportedOnceWithItsCause(t *testing.T) {
	t.Parallel()
	for _, layout := range lossCases() {
		t.Run(layout.name, func(t *testing.T) {
			server := redistest.StartReal(t)
			p := open(t, server.Addr, layout.keys)
			for _, loss := range []struct {
				cause string
				lose  func()
			}{
				{"flushed", func() { do(t, server, "FLUSHDB") }},
				{"flushed", func() { do(t, server, "FLUSHALL", "ASYNC") }},
				{"evicted", func() { evict(t, server, layout.key) }},
				{"deleted", func() { do(t, server, "DEL", layout.key) }},
				{"deleted", func() { do(t, server, "UNLINK", layout.key) }},
			} {
				doAll(t, server, layout.fill)
				before := p.read()
				wantNoLoss(t, before)
				loss.lose()
				if loss.cause == "deleted" && before.Queue.Running == 0 {
					// That is a purge, or a worker that takes a batch.
					wantNoLoss(t, p.expect(0, 0))
					continue
				}
				wantLoss(t, p.expect(0, 0), loss.cause)
				wantNoLoss(t, p.expect(0, 0))
			}
		})
	}
}

func TestKeyThatOutlivesADrainShowsALossWithoutINFO(t *testing.T) {
	group := []any{"XGROUP", "CREATE", "gpu", "workers", 0, "MKSTREAM"}
	entry := []any{"XADD", "gpu", "*", "a", "b"}
	delivery := []any{"XREADGROUP", "GROUP", "workers", "pod", "STREAMS", "gpu", ">"}
	meta, flush := []any{"HSET", "bull:gpu:meta", "a", "b"}, []any{"FLUSHDB"}
	for name, test := range map[string]struct {
		keys          metadata
		before, after [][]any
	}{
		"stream":            {streamKeys, [][]any{group}, [][]any{flush}},
		"group":             {streamKeys, [][]any{group}, [][]any{{"XGROUP", "DESTROY", "gpu", "workers"}}},
		"group made again":  {streamKeys, [][]any{group, entry, delivery}, [][]any{flush, group}},
		"meta":              {bullKeys, [][]any{meta}, [][]any{flush}},
		"meta made again":   {bullKeys, [][]any{meta, {"SET", "bull:gpu:id", 9}}, [][]any{flush, meta}},
		"RQ's set of names": {rqKeys, [][]any{{"SADD", "rq:queues", "rq:queue:gpu"}}, [][]any{flush}},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.StartReal(t, "--rename-command", "INFO", "")
			doAll(t, server, test.before)
			p := open(t, server.Addr, test.keys)
			wantNoLoss(t, p.read())
			doAll(t, server, test.after)
			wantLoss(t, p.expect(0, 0), "deleted or reset")
		})
	}
}

func TestDrainBesideABusyCacheIsNoLoss(t *testing.T) {
	server := redistest.StartReal(t)
	p := open(t, server.Addr, metadata{"redisProcessingList": "busy"})
	churn := func() {
		do(t, server, "MSET", "cached", 1, "stale", 1)
		do(t, server, "DEL", "stale")
		evict(t, server, "cached")
		do(t, server, "EVAL", "redis.call('SELECT', 1); return redis.call('FLUSHDB')", 0)
	}
	doAll(t, server, push("gpu", 3))
	p.expect(3, 0)
	churn()
	doAll(t, server, repeat(3, func(string) []any { return []any{"RPOPLPUSH", "gpu", "busy"} }))
	wantNoLoss(t, p.expect(0, 3))
	churn()
	doAll(t, server, repeat(3, func(id string) []any { return []any{"LREM", "busy", 1, id} }))
	sample := p.expect(0, 0)
	wantNoLoss(t, sample)
	wantCompleted(t, sample, 3)
	do(t, server, "RPUSH", "busy", "alone")
	p.expect(0, 1)
	do(t, server, "DEL", "busy")
	wantCompleted(t, p.expect(0, 0), 1)
	churn()
	do(t, server, "FLUSHALL")
	wantNoLoss(t, open(t, server.Addr, nil).expect(0, 0))
	wantNoLoss(t, p.expect(0, 0))
}
