package redis

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// selfSigned returns a certificate for 127.0.0.1, and a file that holds it with its key.
func selfSigned(t *testing.T) (certificate, path string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "redis"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	path = filepath.Join(t.TempDir(), "redis.pem")
	if err := os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), public...), 0o600); err != nil {
		t.Fatal(err)
	}
	return string(public), path
}

func TestTLS(t *testing.T) {
	certificate, path := selfSigned(t)
	address, provider := testkit.FreeAddress(t), newProvider(t)
	server := redistest.StartReal(t, "--tls-port", portOf(address), "--tls-cert-file", path, "--tls-key-file", path, "--tls-auth-clients", "no")
	do(t, server, "RPUSH", "gpu", 1)
	openWith(t, provider, "rediss://"+address, metadata{"redisCAFromEnv": certificate}).expect(1, 0)
	openWith(t, provider, "rediss://"+address, nil).expectFailure("set redisCA")
	openWith(t, provider, "redis://"+address, nil).expectFailure("rediss://")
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
		return s.Queue.Restarted
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	master := redistest.StartReal(t, "--repl-diskless-sync-delay", "0")
	do(t, master, "RPUSH", "gpu", 1, 2)
	replica := redistest.StartReal(t, "--replicaof", "127.0.0.1", portOf(master.Addr))
	awaitReplica(t, replica)
	sentinel := redistest.StartReal(t, "--sentinel")
	do(t, sentinel, "SENTINEL", "MONITOR", "main", "127.0.0.1", portOf(master.Addr), 1)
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
		nodes[i] = redistest.StartReal(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", "0")
		if i < 3 {
			do(t, nodes[i], "CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1)
			do(t, nodes[i], "CLUSTER", "SET-CONFIG-EPOCH", i+1)
		}
		for _, earlier := range nodes[:i] {
			do(t, earlier, "CLUSTER", "MEET", "127.0.0.1", portOf(nodes[i].Addr), bus)
		}
	}
	first := do(t, nodes[0], "CLUSTER", "MYID")
	eventually(t, "the nodes to meet", func() bool { return nodes[3].Client().Do(t.Context(), "CLUSTER", "REPLICATE", first).Err() == nil })
	for _, node := range nodes {
		eventually(t, "the cluster to form", func() bool { return strings.Contains(do(t, node, "CLUSTER", "INFO").(string), "cluster_state:ok") })
	}
	return nodes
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
