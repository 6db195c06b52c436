package redis

import (
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/testkit/conformance"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

// filler returns the commands that put the work into an empty database.
type filler func(conformance.Work) [][]any

// repeat returns a command for each of count ids.
func repeat(count int, command func(id string) []any) (commands [][]any) {
	for i := range count {
		commands = append(commands, command(strconv.Itoa(i+1)))
	}
	return commands
}

func push(key string, count int) [][]any {
	return repeat(count, func(id string) []any { return []any{"RPUSH", key, id} })
}

// startBackend restarts Redis whenever the total falls, since only that loses its data.
func startBackend(t *testing.T, secret string, fill filler) (conformance.Backend, *goredis.Client) {
	server := redistest.StartReal(t, "--requirepass", secret)
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr, Password: secret, Protocol: 2,
		ReadTimeout: patience})
	t.Cleanup(func() { _ = client.Close() })
	completed := 0
	return conformance.Backend{Address: server.Addr, SetWork: func(work conformance.Work) {
		if work.Completed < completed {
			server.Restart()
		}
		completed = work.Completed
		pipeline := client.TxPipeline()
		pipeline.FlushDB(t.Context())
		// The flush stands for what workers did, so it must not show as one.
		pipeline.ConfigResetStat(t.Context())
		for _, command := range fill(work) {
			pipeline.Do(t.Context(), command...)
		}
		if _, err := pipeline.Exec(t.Context()); err != nil {
			t.Error(err)
		}
	}}, client
}

func subject(layout metadata, fill filler) conformance.Subject {
	return conformance.Subject{
		Kind: Kind(), Prefix: "redis", TLSKey: "redisURL",
		TLSValue: func(address string) string { return "rediss://" + address },
		Keys: func(address string) conformance.Keys {
			keys := metadata{"queueSource": "redis", "queueTarget": "4", "redisURL": address, "redisQueue": "gpu"}
			maps.Copy(keys, layout)
			return keys
		},
		Credentials: func(secret string) conformance.Keys { return metadata{"redisPasswordFromEnv": secret} },
		OtherQueue:  metadata{"redisQueue": "mail"},
		Start: func(t *testing.T, secret string) conformance.Backend {
			backend, _ := startBackend(t, secret, fill)
			return backend
		},
	}
}

// A processing list does not fit the suite: it keeps no total of completions.
func TestListConformance(t *testing.T) {
	conformance.Run(t, subject(nil, func(work conformance.Work) [][]any { return push("gpu", work.Waiting) }))
}

func TestStreamConformance(t *testing.T) {
	needRedis7(t)
	conformance.Run(t, subject(streamKeys, func(work conformance.Work) [][]any {
		commands := repeat(work.Completed+work.Running+work.Waiting, func(id string) []any {
			return []any{"XADD", "gpu", id, "a", "b"}
		})
		commands = append(commands, []any{"XGROUP", "CREATE", "gpu", "workers", 0, "MKSTREAM"})
		if work.Completed > 0 {
			commands = append(commands,
				[]any{"XREADGROUP", "GROUP", "workers", "pod", "COUNT", work.Completed, "NOACK", "STREAMS", "gpu", ">"})
		}
		if work.Running > 0 {
			commands = append(commands,
				[]any{"XREADGROUP", "GROUP", "workers", "pod", "COUNT", work.Running, "STREAMS", "gpu", ">"})
		}
		return commands
	}))
}

func TestBullMQConformance(t *testing.T) {
	conformance.Run(t, subject(bullKeys, func(work conformance.Work) [][]any {
		commands := append(push("bull:gpu:wait", work.Waiting), push("bull:gpu:active", work.Running)...)
		locks := repeat(work.Running, func(id string) []any { return []any{"SET", "bull:gpu:" + id + ":lock", "x"} })
		commands = append(commands, locks...)
		return append(commands, []any{"HSET", "bull:gpu:metrics:completed", "count", work.Completed})
	}))
}

func TestRQConformance(t *testing.T) {
	conformance.Run(t, subject(rqKeys, func(work conformance.Work) [][]any {
		commands := push("rq:queue:gpu", work.Waiting)
		for id := range work.Running {
			worker := "rq:worker:" + strconv.Itoa(id)
			commands = append(commands, []any{"ZADD", "rq:wip:gpu", "+inf", id},
				[]any{"SADD", "rq:workers:gpu", worker}, []any{"HSET", worker, "queues", "gpu", "current_job", id})
		}
		return append(commands,
			[]any{"SADD", "rq:workers:gpu", "rq:worker:a"},
			[]any{"HSET", "rq:worker:a", "queues", "gpu", "successful_job_count", work.Completed})
	}))
}

// The worker acknowledges early, so only its heartbeats show running and completed tasks.
func TestCeleryConformance(t *testing.T) {
	celery := subject(metadata{"redisLayout": "celery", "redisWorkerPrefix": "gpu-"}, nil)
	celery.Start = func(t *testing.T, secret string) conformance.Backend {
		var current atomic.Pointer[conformance.Work]
		backend, client := startBackend(t, secret, func(work conformance.Work) [][]any {
			current.Store(&work)
			return repeat(work.Waiting, func(id string) []any { return []any{"LPUSH", "gpu", syntheticTask(id, 0)} })
		})
		var worker sync.WaitGroup
		t.Cleanup(worker.Wait)
		worker.Go(func() {
			for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
				if work := current.Load(); work != nil {
					beat := syntheticHeartbeat("heartbeat", "celery@gpu-1", work.Running, work.Running+work.Completed)
					client.Publish(t.Context(), "/0.celeryev/worker.heartbeat", beat) // It fails during a restart.
				}
			}
		})
		return backend
	}
	conformance.Run(t, celery)
}
