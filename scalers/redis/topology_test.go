package redis

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func awaitReplica(t *testing.T, replica *redistest.Server) {
	t.Helper()
	eventually(t, "replication", func() bool {
		return strings.Contains(do(t, replica, "INFO", "replication").(string), "master_link_status:up")
	})
}

// awaitFailover fails on any reading that is neither unknown nor right.
func awaitFailover(t *testing.T, p *probe, waiting float64) {
	t.Helper()
	p.until("the new master", func(s source.Sample) bool {
		if s.Queue.HasValue() && s.Queue.Waiting != waiting {
			t.Fatalf("during the failover, got %+v", s.Queue)
		}
		return s.Queue.DataLoss != ""
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	master := redistest.StartReal(t, "--repl-diskless-sync-delay", "0")
	do(t, master, "RPUSH", "gpu", 1, 2)
	replica := redistest.StartReal(t, "--replicaof", "127.0.0.1", portOf(master.Addr))
	awaitReplica(t, replica)
	sentinel := startSentinel(t, master.Addr)
	eventually(t, "the sentinel to find the replica", func() bool {
		return strings.Contains(fmt.Sprint(do(t, sentinel, "SENTINEL", "REPLICAS", "main")), "master-link-status ok")
	})
	do(t, sentinel, "SENTINEL", "SET", "main", "down-after-milliseconds", 1500, "failover-timeout", 5000)

	open(t, sentinel.Addr, metadata{"redisSentinelMaster": "other"}).expectFailure("redisSentinelMaster")
	open(t, sentinel.Addr, nil).expectFailure("redisSentinelMaster")
	do(t, sentinel, "ACL", "SETUSER", "default", ">"+plantedSecret)
	open(t, sentinel.Addr, metadata{"redisSentinelMaster": "main"}).expectFailure("redisSentinelPasswordFromEnv")

	p := open(t, "sentinel://"+testkit.FreeAddress(t)+";sentinel://"+sentinel.Addr,
		metadata{"redisLayout": "celery", "redisSentinelMaster": "main", "redisSentinelPasswordFromEnv": plantedSecret})
	p.expect(2, 0)
	master.Stop()
	awaitFailover(t, p, 2)
	do(t, replica, "RPUSH", "gpu", 3)
	p.expect(3, 0)

	sentinel.Stop()
	do(t, replica, "CLIENT", "KILL", "TYPE", "normal")
	p.expect(3, 0)
}

// startCluster returns three masters, and a replica of the first.
func startCluster(t *testing.T) []*redistest.Server {
	t.Helper()
	nodes := make([]*redistest.Server, 4)
	for i := range nodes {
		bus := portOf(testkit.FreeAddress(t))
		nodes[i] = redistest.StartReal(t, "--cluster-enabled", "yes", "--cluster-port", bus,
			"--repl-diskless-sync-delay", "0")
		if i < 3 {
			do(t, nodes[i], "CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1)
			do(t, nodes[i], "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		}
		for _, earlier := range nodes[:i] {
			do(t, earlier, "CLUSTER", "MEET", "127.0.0.1", portOf(nodes[i].Addr), bus)
		}
	}
	first := do(t, nodes[0], "CLUSTER", "MYID")
	eventually(t, "the nodes to meet", func() bool {
		return nodes[3].Client().Do(t.Context(), "CLUSTER", "REPLICATE", first).Err() == nil
	})
	awaitCluster(t, nodes...)
	return nodes
}

func awaitCluster(t *testing.T, nodes ...*redistest.Server) {
	t.Helper()
	for _, node := range nodes {
		eventually(t, "the cluster to form", func() bool {
			return strings.Contains(do(t, node, "CLUSTER", "INFO").(string), "cluster_state:ok")
		})
	}
}

func TestClusterFailover(t *testing.T) {
	needRedis7(t)
	t.Parallel()
	nodes, provider := startCluster(t), newProvider(t)
	// These names hash to the first, second and third master.
	for i, name := range []string{"b", "c", "a"} {
		do(t, nodes[i], "RPUSH", name, 1)
	}
	awaitReplica(t, nodes[3])
	eventually(t, "the item to replicate", func() bool { return do(t, nodes[3], "DBSIZE") == int64(1) })
	open(t, nodes[0].Addr, metadata{"redisQueue": "a"}).expectFailure("set redisCluster")
	open(t, redistest.StartReal(t).Addr, metadata{"redisCluster": "true"}).expectFailure("not a cluster")

	seeds := nodes[0].Addr + "," + nodes[1].Addr
	for _, layout := range everyLayout() {
		keys := metadata{"redisCluster": "true"}
		maps.Copy(keys, layout)
		openWith(t, provider, seeds, keys).expect(0, 0)
	}
	p := openWith(t, provider, seeds, metadata{"redisCluster": "true", "redisQueue": "a,b,c"})
	elsewhere := openWith(t, provider, seeds, metadata{"redisCluster": "true", "redisQueue": "c"})
	p.expect(3, 0)

	nodes[0].Stop()
	if queue := p.read().Queue; queue.HasValue() {
		t.Errorf("a shard is down, but got %+v", queue)
	}
	elsewhere.expect(1, 0)
	do(t, nodes[3], "CLUSTER", "FAILOVER", "TAKEOVER")
	awaitFailover(t, p, 3)
}

func TestHungClusterNodeFailsOnlyTheTriggersOfItsShard(t *testing.T) {
	needRedis7(t)
	t.Parallel()
	nodes, provider := startCluster(t), newProvider(t)
	for _, node := range nodes {
		// Past this the cluster itself stops serving, unless a replica takes over.
		do(t, node, "CONFIG", "SET", "cluster-node-timeout", time.Hour.Milliseconds())
	}
	onShard := func(tag string, layout metadata) *probe {
		keys := metadata{"redisCluster": "true", "redisKeyPrefix": tag}
		maps.Copy(keys, layout)
		p := openWith(t, provider, nodes[0].Addr, keys)
		p.expect(0, 0)
		return p
	}
	var hung, healthy []*probe
	for _, layout := range everyLayout() {
		hung, healthy = append(hung, onShard("{a}", layout)), append(healthy, onShard("{c}", layout))
	}

	nodes[2].Pause()
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, p := range hung {
		readers.Go(func() {
			for ctx.Err() == nil {
				if queue := p.readWithin(100 * time.Millisecond).Queue; queue.HasValue() {
					t.Errorf("the shard hangs, but got %+v", queue)
				}
			}
		})
	}
	// A read that waited for the hung node would take all of ReadTimeout.
	for range 3 {
		for _, p := range healthy {
			eventually(t, "a reading of the healthy shard", func() bool {
				sample := p.readWithin(source.ReadTimeout / 2)
				return has(sample, 0, 0) && sample.Queue.DataLoss == ""
			})
		}
		time.Sleep(time.Second) // The reports become outdated.
	}
}

// startSentinel returns a sentinel that names the address as the master of main.
func startSentinel(t *testing.T, master string) *redistest.Server {
	t.Helper()
	sentinel := redistest.StartReal(t, "--sentinel")
	do(t, sentinel, "SENTINEL", "MONITOR", "main", "127.0.0.1", portOf(master), 1)
	return sentinel
}

func TestMasterThatASentinelNamesGoesThroughTheGuard(t *testing.T) {
	sentinel := startSentinel(t, redistest.StartReal(t).Addr)
	guard := testkit.Network{
		Allow: []string{"sentinel.test"},
		Lookup: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != sentinel.Addr {
				t.Errorf("dialled %s", address)
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}.Guard(t)
	provider := Kind().New(source.Env{Network: guard, Interval: time.Second})
	p := openWith(t, provider, "sentinel.test:"+portOf(sentinel.Addr), metadata{"redisSentinelMaster": "main"})
	p.expectFailure("127.0.0.1 is not allowed")
}

func TestSentinelThatNamesNoAddressIsGarbled(t *testing.T) {
	p := openWith(t, answering(t, "*0\r\n"), "127.0.0.1:1", metadata{"redisSentinelMaster": "main"})
	p.expectFailure("not Redis's")
}

func TestNameWhoseFirstAddressHangsStillConnects(t *testing.T) {
	needRedis7(t)
	t.Parallel()
	plain := redistest.StartReal(t)
	node := redistest.StartReal(t, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1",
		"--cluster-port", portOf(testkit.FreeAddress(t)))
	do(t, node, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	awaitCluster(t, node)
	guard := testkit.Network{
		Lookup: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.1")}, nil
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if !strings.HasPrefix(address, "127.0.0.2:") {
				return new(net.Dialer).DialContext(ctx, network, address)
			}
			// net.Dialer gives the first of two addresses half of its time, which is more than a read has.
			ctx, cancel := context.WithTimeout(ctx, netguard.DialTimeout/2)
			defer cancel()
			<-ctx.Done()
			return nil, os.ErrDeadlineExceeded
		},
	}.Guard(t)
	provider := Kind().New(source.Env{Network: guard, Interval: time.Second})
	for server, keys := range map[*redistest.Server]metadata{
		plain:                        nil,
		node:                         {"redisCluster": "true"},
		startSentinel(t, plain.Addr): {"redisSentinelMaster": "main"},
	} {
		p := openWith(t, provider, "redis.test:"+portOf(server.Addr), keys)
		eventually(t, fmt.Sprint("a reading with ", keys), func() bool {
			return has(p.readWithin(source.ReadTimeout), 0, 0)
		})
	}
}
