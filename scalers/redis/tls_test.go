package redis

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// authority issues certificates for Redis servers and their client. They list a name and no address.
type authority struct {
	testkit.Certificate
	t *testing.T
}

func newAuthority(t *testing.T) authority { return authority{testkit.NewAuthority(), t} }

func (a authority) write(text string) string {
	path := filepath.Join(a.t.TempDir(), "redis.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		a.t.Fatal(err)
	}
	return path
}

// start returns a server, and its TLS address. By default that demands a client certificate.
func (a authority) start(args ...string) (server *redistest.Server, address string) {
	issued := a.Issue("redis.test")
	address = testkit.FreeAddress(a.t)
	args = append(args, "--tls-port", portOf(address), "--tls-ca-cert-file", a.write(a.CertPEM),
		"--tls-cert-file", a.write(issued.CertPEM), "--tls-key-file", a.write(issued.KeyPEM))
	return redistest.StartReal(a.t, args...), address
}

// keys returns all that a trigger needs, and then the changes.
func (a authority) keys(changes ...metadata) metadata {
	client := a.Issue("inferscale")
	keys := metadata{
		"redisCAFromEnv": a.CertPEM, "redisServerName": "redis.test",
		"redisClientCertFromEnv": client.CertPEM, "redisClientKeyFromEnv": client.KeyPEM,
	}
	for _, change := range changes {
		maps.Copy(keys, change)
	}
	return keys
}

var noClientCertificate = metadata{"redisClientCertFromEnv": "", "redisClientKeyFromEnv": ""}

// expectClientCertificateAdvice reads several times, since a refusal arrives as an alert or as a reset.
func expectClientCertificateAdvice(p *probe) {
	p.t.Helper()
	for range 3 {
		sample := p.read()
		wantFailure(p.t, sample, "redisClientCert")
		if strings.Contains(sample.Queue.Cause, "rediss://") {
			p.t.Errorf("TLS is on already, but got %q", sample.Queue.Cause)
		}
	}
}

func TestTLSWithoutClientCertificates(t *testing.T) {
	ca, provider := newAuthority(t), newProvider(t)
	server, address := ca.start("--tls-auth-clients", "no")
	do(t, server, "RPUSH", "gpu", 1)
	openWith(t, provider, "rediss://"+address, ca.keys(noClientCertificate)).expect(1, 0)
	openWith(t, provider, "rediss://"+address, metadata{"redisServerName": "redis.test"}).expectFailure("set redisCA")
	openWith(t, provider, "rediss://"+address, metadata{"redisCA": ca.CertPEM}).expectFailure("set redisServerName")
	openWith(t, provider, "redis://"+address, nil).expectFailure("rediss://")
}

func TestClientCertificates(t *testing.T) {
	for _, version := range []string{"TLSv1.2", "TLSv1.3"} {
		t.Run(version, func(t *testing.T) {
			ca, provider := newAuthority(t), newProvider(t)
			server, address := ca.start("--tls-protocols", version)
			url := "rediss://" + address
			for _, layout := range everyLayout() {
				openWith(t, provider, url, ca.keys(layout)).expect(0, 0)
			}
			eventually(t, "the subscription", func() bool { return statistic(t, server, "pubsub_channels:") > 0 })
			do(t, server, "RPUSH", "gpu", 1)
			openWith(t, provider, url, ca.keys()).expect(1, 0)

			expectClientCertificateAdvice(openWith(t, provider, url, ca.keys(noClientCertificate)))
			stranger := newAuthority(t).keys(metadata{"redisCAFromEnv": ca.CertPEM})
			expectClientCertificateAdvice(openWith(t, provider, url, stranger))
		})
	}
}

// openByName leaves out redisServerName, and names the server in the URL.
func openByName(t *testing.T, address string, keys metadata) *probe {
	delete(keys, "redisServerName")
	env := sourcetest.NamedEnv(t, func() ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	})
	return openWith(t, Kind().New(env), "rediss://redis.test:"+portOf(address), keys)
}

func TestClientCertificatesWithSentinel(t *testing.T) {
	needRedis7(t)
	ca := newAuthority(t)
	master, masterAddress := ca.start()
	do(t, master, "RPUSH", "gpu", 1)
	sentinel, address := ca.start("--sentinel", "--tls-replication", "yes")
	do(t, sentinel, "SENTINEL", "MONITOR", "main", "127.0.0.1", portOf(masterAddress), 1)
	topology := metadata{"redisSentinelMaster": "main"}
	open(t, "rediss://"+address, ca.keys(topology)).expect(1, 0)
	expectClientCertificateAdvice(open(t, "rediss://"+address, ca.keys(topology, noClientCertificate)))
	openByName(t, address, ca.keys(topology)).expect(1, 0)

	// The same authority's certificate for another name does not pass.
	other := ca.Issue("other.test")
	do(t, master, "CONFIG", "SET", "tls-cert-file", ca.write(other.CertPEM), "tls-key-file", ca.write(other.KeyPEM))
	openByName(t, address, ca.keys(topology)).expectFailure("redisServerName")

	byAddress := ca.Issue("127.0.0.1")
	do(t, master, "CONFIG", "SET",
		"tls-cert-file", ca.write(byAddress.CertPEM), "tls-key-file", ca.write(byAddress.KeyPEM))
	openByName(t, address, ca.keys(topology)).expect(1, 0)
}

func TestClientCertificatesWithCluster(t *testing.T) {
	needRedis7(t)
	t.Parallel()
	ca := newAuthority(t)
	firstBus, secondBus := portOf(testkit.FreeAddress(t)), portOf(testkit.FreeAddress(t))
	first, seed := ca.start("--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", firstBus)
	second, other := ca.start("--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", secondBus)
	do(t, first, "CLUSTER", "ADDSLOTSRANGE", 0, 8191)
	do(t, second, "CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
	do(t, first, "CLUSTER", "MEET", "127.0.0.1", portOf(other), secondBus)
	awaitCluster(t, first, second)
	// These names hash to the first and the second node.
	do(t, first, "RPUSH", "b", 1)
	do(t, second, "RPUSH", "a", 1, 2)
	topology := metadata{"redisCluster": "true", "redisQueue": "a,b"}
	open(t, "rediss://"+seed, ca.keys(topology)).expect(3, 0)
	openByName(t, seed, ca.keys(topology)).expect(3, 0)
	expectClientCertificateAdvice(open(t, "rediss://"+seed, ca.keys(topology, noClientCertificate)))
}
