package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

func everyLayout() []metadata {
	return []metadata{{"redisProcessingList": "busy"}, streamKeys, celeryKeys, bullKeys, rqKeys}
}

func TestKilledThenRestartedEmpty(t *testing.T) {
	onBoth(t, func(t *testing.T, server *redistest.Server) {
		do(t, server, "RPUSH", "busy", 1, 2)
		p := open(t, server.Addr, metadata{"redisProcessingList": "busy"})
		if p.expect(0, 2).Queue.DataLoss != "" {
			t.Error("the first read reports a restart")
		}
		server.Stop()
		p.expectFailure("connection refused")
		server.Restart()
		sample := p.expect(0, 0)
		if wantCompleted(t, sample, 0); sample.Queue.DataLoss == "" {
			t.Error("the restart was missed")
		}
		if p.expect(0, 0).Queue.DataLoss != "" {
			t.Error("the restart was reported twice")
		}
	})
}

func TestRestartBetweenTwoReadsReachesEveryTrigger(t *testing.T) {
	server := redistest.StartReal(t)
	provider := Kind().New(source.Env{Network: testkit.Loopback(t), Interval: time.Hour})
	var probes []*probe
	for _, keys := range everyLayout() {
		probes = append(probes, openWith(t, provider, server.Addr, keys))
		probes[len(probes)-1].expect(0, 0)
	}
	do(t, server, "CLIENT", "KILL", "TYPE", "normal")
	if probes[0].expect(0, 0).Queue.DataLoss != "" {
		t.Error("a lost connection was taken for a restart")
	}
	server.Restart()
	for i, p := range probes {
		if p.expect(0, 0).Queue.DataLoss == "" {
			t.Errorf("layout %d missed the restart", i)
		}
	}
}

func TestPausedRedisHoldsUpNoOther(t *testing.T) {
	paused, healthy, provider := redistest.StartReal(t), redistest.StartReal(t), newProvider(t)
	do(t, paused, "RPUSH", "gpu", 1)
	stuck := openWith(t, provider, paused.Addr, nil)
	stuck.expect(1, 0)
	paused.Pause()
	for _, keys := range everyLayout() {
		wantFailure(t, openWith(t, provider, paused.Addr, keys).
			readWithin(50*time.Millisecond), "no complete reply in time")
	}
	openWith(t, provider, healthy.Addr, nil).expect(0, 0)
	paused.Resume()
	if stuck.expect(1, 0).Queue.DataLoss != "" {
		t.Error("a pause was taken for a restart")
	}
}

func TestStillLoading(t *testing.T) {
	needRedis7(t)
	server := redistest.StartReal(t, "--key-load-delay", "100000", "--loading-process-events-interval-bytes", "1024",
		"--rdbcompression", "no")
	do(t, server, "RPUSH", "gpu", 1)
	for i := range 2000 {
		do(t, server, "SET", i, strings.Repeat("x", 1100))
	}
	do(t, server, "SAVE")
	server.Restart()
	p := open(t, server.Addr, nil)
	p.expectFailure("still loading")
	do(t, server, "CONFIG", "SET", "key-load-delay", 0)
	p.await(1, 0)
}

func TestPasswords(t *testing.T) {
	server, provider := redistest.StartReal(t), newProvider(t)
	do(t, server, "RPUSH", "gpu", 1)
	do(t, server, "CONFIG", "SET", "requirepass", plantedSecret)
	right := openWith(t, provider, server.Addr, metadata{"redisPasswordFromEnv": plantedSecret})
	right.expect(1, 0)
	openWith(t, provider, "redis://:"+plantedSecret+"@"+server.Addr, nil).expect(1, 0)

	// Neither can use the connection that is open.
	for _, keys := range everyLayout() {
		openWith(t, provider, server.Addr, keys).expectFailure("KEDA silently drops a FromEnv key")
	}
	openWith(t, provider, server.Addr, metadata{"redisPasswordFromEnv": plantedSecret + "?"}).
		expectFailure("rejected the user or password")

	do(t, server, "CONFIG", "SET", "requirepass", "rotated")
	do(t, server, "CLIENT", "KILL", "TYPE", "normal")
	right.expectFailure("rejected the user or password")
	openWith(t, provider, server.Addr, metadata{"redisPasswordFromEnv": "rotated"}).expect(1, 0)
	do(t, server, "ACL", "SETUSER", "default", ">"+plantedSecret)
	right.expect(1, 0)
}

func TestReadOnlyUser(t *testing.T) {
	server := redistest.StartReal(t)
	do(t, server, "ACL", "SETUSER", "reader", "on", ">"+plantedSecret, "~*", "+@read", "-scan", "-memory")
	do(t, server, "RPUSH", "busy", 1)
	user := "redis://reader:" + plantedSecret + "@" + server.Addr
	for _, keys := range everyLayout()[1:] {
		wantWarning(t, open(t, user, keys).expect(0, 0), "denies INFO")
	}
	open(t, user, celeryKeys).awaitWarning("grant +subscribe")

	p := open(t, server.Addr, metadata{"redisUsername": "reader", "redisPasswordFromEnv": plantedSecret,
		"redisProcessingList": "busy"})
	p.expect(0, 1)
	do(t, server, "LSET", "busy", 0, 2)
	wantCompleted(t, p.expect(0, 1), 1)
	do(t, server, "CLIENT", "KILL", "USER", "reader")
	if p.expect(0, 1).Queue.DataLoss == "" {
		t.Error("without INFO, a broken connection may be a restart")
	}
	do(t, server, "ACL", "SETUSER", "reader", "resetkeys", "~other")
	p.expectFailure(`denies LLEN "gpu"`)
}

func TestDatabases(t *testing.T) {
	server, provider := redistest.StartReal(t), newProvider(t)
	do(t, server, "RPUSH", "gpu", 1)
	do(t, server, "MOVE", "gpu", 3)
	openWith(t, provider, "redis://"+server.Addr+"/3", nil).expect(1, 0)
	openWith(t, provider, server.Addr, nil).expect(0, 0)
	openWith(t, provider, server.Addr, metadata{"redisDatabase": "99"}).expectFailure("no such database")
}

func TestWrongTypeFailsOnlyItsOwnTrigger(t *testing.T) { onBoth(t, testWrongType) }

func testWrongType(t *testing.T, server *redistest.Server) {
	provider := newProvider(t)
	for _, key := range []string{"gpu", "bull:gpu:wait", "rq:queue:gpu"} {
		do(t, server, "SET", key, plantedSecret)
	}
	do(t, server, "RPUSH", "fine", 1)
	var readers sync.WaitGroup
	for _, keys := range everyLayout() {
		broken := openWith(t, provider, server.Addr, keys)
		fine := openWith(t, provider, server.Addr, metadata{"redisQueue": "fine", "redisLayout": "celery"})
		plain := openWith(t, provider, server.Addr, metadata{"redisQueue": "fine"})
		for p, cause := range map[*probe]string{broken: "another type", fine: "", plain: ""} {
			readers.Go(func() {
				for range 10 {
					queue := p.read().Queue
					if !strings.Contains(queue.Cause, cause) || (queue.Waiting == 1) != (cause == "") {
						t.Errorf("want cause %q, got %+v", cause, queue)
					}
				}
			})
		}
	}
	readers.Wait()
}

// answering returns a provider whose connections all get the reply, over and over, without a network.
func answering(t testing.TB, reply string) source.Provider {
	t.Helper()
	return Kind().New(source.Env{Network: answeringNetwork(t, reply), Interval: time.Second})
}

func answeringNetwork(t testing.TB, reply string) *netguard.Guard {
	t.Helper()
	return testkit.Network{Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, server) }()
		go func() {
			defer server.Close()
			_, err := io.WriteString(server, "-ERR unknown command\r\n") // To HELLO.
			for i := 0; err == nil && i < 200; i++ {
				_, err = io.WriteString(server, reply)
			}
		}()
		return client, nil
	}}.Guard(t)
}

func TestGarbledRepliesAreNeverZero(t *testing.T) {
	for reply, cause := range map[string]string{
		"HTTP/1.1 400 " + plantedSecret + "\r\n": "not Redis's",
		"+" + plantedSecret + "\r\n":             "not Redis's",
		":" + plantedSecret + "\r\n":             "not Redis's",
		":-4\r\n":                                "not Redis's",
		"$-1\r\n":                                "not Redis's",
		"*1\r\n":                                 "not Redis's",
		"*2\r\n-ERR x\r\n:0\r\n":                 "not Redis's",
		"-ERR " + plantedSecret + "\r\n":         "with an error",
		"$99999999999999\r\n":                    "over the limit",
		"*9999999\r\n":                           "over the limit",
	} {
		t.Run(fmt.Sprintf("%q", reply), func(t *testing.T) {
			for _, keys := range everyLayout() {
				openWith(t, answering(t, reply), "127.0.0.1:1", keys).expectFailure(cause)
			}
		})
	}
}

func TestPanicIsLoggedWithItsStack(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	// go-redis takes an event's first element without looking.
	provider := Kind().New(source.Env{Network: answeringNetwork(t, "*0\r\n"), Interval: time.Second, Log: zap.New(core)})
	p := openWith(t, provider, "127.0.0.1:1", celeryKeys)
	p.expectFailure("not Redis's")
	eventually(t, "the log", func() bool { return logs.Len() > 0 })
	if stack, _ := logs.All()[0].ContextMap()["stack"].(string); !strings.Contains(stack, "subscribe") {
		t.Errorf("got %+v", logs.All()[0])
	}

	err := containPanic(zap.NewNop(), func() error { panic(plantedSecret) })
	if cause := serverOf(p).endpoint.explain(err); !strings.Contains(cause, "a bug in the redis source") {
		t.Errorf("got %q", cause)
	}
}

func TestClusterOfTooManyNodesIsRefused(t *testing.T) {
	var reply strings.Builder
	fmt.Fprintf(&reply, "*%d\r\n", maxClusterNodes+1)
	for i := range maxClusterNodes + 1 {
		fmt.Fprintf(&reply, "*3\r\n:%d\r\n:%[1]d\r\n*2\r\n+127.0.0.1\r\n:%d\r\n", i, i+1)
	}
	openWith(t, answering(t, reply.String()), "127.0.0.1:1", metadata{"redisCluster": "true"}).
		expectFailure("over 1000 nodes")
}

func TestGuardDecidesWhatIsDialled(t *testing.T) {
	guard := testkit.Network{
		Allow: []string{"127.0.0.1"},
		Lookup: func(context.Context, string) ([]netip.Addr, error) {
			return nil, &net.DNSError{Err: "no such host", IsNotFound: true}
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			t.Errorf("dialled %s", address)
			return nil, errors.New("not dialled")
		},
	}.Guard(t)
	provider := Kind().New(source.Env{Network: guard, Interval: time.Second})
	for _, keys := range []metadata{nil, {"redisCluster": "true"}, {"redisSentinelMaster": "main"}} {
		openWith(t, provider, "127.0.0.2:6379", keys).expectFailure("--allow-hosts")
	}
	openWith(t, provider, "redis://nowhere", nil).expectFailure("does not resolve")
}

func TestManyTriggersShareFewConnections(t *testing.T) {
	server := redistest.StartReal(t)
	provider := Kind().New(source.Env{Network: testkit.Loopback(t), Interval: time.Hour})
	before := statistic(t, server, "connected_clients:")
	var (
		readers sync.WaitGroup
		probes  []*probe
	)
	for i := range 300 {
		p := openWith(t, provider, server.Addr, everyLayout()[i%5])
		probes = append(probes, p)
		readers.Go(func() {
			if sample := p.read(); !has(sample, 0, 0) {
				t.Errorf("got %+v", sample.Queue)
			}
		})
	}
	readers.Wait()
	if used := statistic(t, server, "connected_clients:") - before; used > maxConnections+1 {
		t.Errorf("300 triggers use %d connections", used)
	}
	if calls := statistic(t, server, "cmdstat_info:calls="); calls > 20 {
		t.Errorf("300 reads called INFO %d times", calls)
	}
	if writes := statistic(t, server, "rdb_changes_since_last_save:"); writes != 0 {
		t.Errorf("reading changed Redis %d times", writes)
	}
	for _, p := range probes {
		p.reader.Close()
	}
	eventually(t, "the connections to close", func() bool {
		return statistic(t, server, "connected_clients:") == before
	})
}

func TestDocumentedUserNeedsNothingMore(t *testing.T) {
	needRedis7(t)
	page, err := os.ReadFile("../../docs/guides/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	var command []any
	for word := range strings.FieldsSeq(regexp.MustCompile(`ACL SETUSER .*`).FindString(string(page))) {
		command = append(command, word)
	}
	server := redistest.StartReal(t)
	do(t, server, command...)
	do(t, server, "RPUSH", "busy", strings.Repeat("x", 2*lightBytes))
	do(t, server, "MOVE", "busy", 1)
	for _, keys := range everyLayout() {
		queue := open(t, "redis://inferscale:PASSWORD@"+server.Addr+"/1", keys).read().Queue
		if queue.State != signal.Known {
			t.Errorf("got %+v", queue)
		}
	}
	eventually(t, "the subscription", func() bool { return statistic(t, server, "pubsub_channels:") > 0 })
	if denied := do(t, server, "ACL", "LOG").([]any); len(denied) > 0 {
		t.Errorf("Redis denied %v", denied)
	}
}
