package rabbitmq

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/rabbittest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	localhost = "127.0.0.1"
	// interval is short, so that nothing waits long for a new connection or for statistics.
	interval = 100 * time.Millisecond
)

// shared is the package's one RabbitMQ, which the first test that needs it starts.
var shared struct {
	sync.Mutex
	server *rabbittest.Server
	// amqps and https are its TLS listeners. They demand a client certificate from authority.
	amqps, https string
	authority    testkit.Certificate
	// dir holds its certificates.
	dir string
}

func TestMain(m *testing.M) {
	m.Run()
	if shared.server != nil {
		shared.server.Close()
		_ = os.RemoveAll(shared.dir)
	}
}

func newVhost(t testing.TB, suffix string) *rabbittest.Vhost {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		// Counters show within a second. The end-to-end tests run on the default, 5 s.
		quickStatistics := []string{
			"collect_statistics_interval = 500", "management.sample_retention_policies.global.minute = 1",
			"management.sample_retention_policies.basic.minute = 1",
			"management.sample_retention_policies.detailed.10 = 1",
		}
		shared.server = rabbittest.Launch(t, append(quickStatistics, tlsSettings(t)...)...)
	}
	return shared.server.Vhost(t, suffix)
}

func tlsSettings(t testing.TB) (settings []string) {
	shared.amqps, shared.https = testkit.FreeAddress(t), testkit.FreeAddress(t)
	shared.authority = testkit.NewAuthority()
	issued := shared.authority.Issue(localhost)
	var err error
	shared.dir, err = os.MkdirTemp("", "certificates") //nolint:usetesting // They outlive the test.
	must(t, err)
	files := map[string]string{"cacertfile": shared.authority.CertPEM, "certfile": issued.CertPEM, "keyfile": issued.KeyPEM}
	options := []string{"verify = verify_peer", "fail_if_no_peer_cert = true"}
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(shared.dir, name), []byte(text), 0o600))
		options = append(options, name+" = "+filepath.Join(shared.dir, name))
	}
	for _, option := range options {
		settings = append(settings, "ssl_options."+option, "management.ssl."+option)
	}
	return append(settings, "listeners.ssl.1 = "+shared.amqps,
		"management.ssl.ip = "+localhost, "management.ssl.port = "+strings.TrimPrefix(shared.https, localhost+":"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func schema() trigger.Schema { return source.SchemaOf(Kind()) }

// patientProvider outwaits a loaded machine, so that each read sees its own fetches.
func patientProvider(t testing.TB) source.Provider {
	env := source.Env{Network: testkit.Loopback(t), Interval: interval}
	return newProvider(env, sourcetest.Patient(sourceName), sourcetest.Patient(sourceName))
}

// impatientProvider waits for the management API no longer than the product does.
func impatientProvider(t testing.TB) source.Provider {
	overHTTP := sourcetest.Patient(sourceName)
	overHTTP.MaxWait = managementWait
	return newProvider(sourcetest.Env(t), sourcetest.Patient(sourceName), overHTTP)
}

// probe reads one trigger, and adds up what its samples report once.
type probe struct {
	*sourcetest.Driver
	t         testing.TB
	completed float64
	losses    []string
}

// keysFor returns a trigger for the queue "jobs", whose workers run one job at a time.
func keysFor(v *rabbittest.Vhost, changes ...string) []string {
	return append([]string{
		"queueSource", "rabbitmq", "queueTarget", "1", "rabbitmqQueue", "jobs",
		"rabbitmqURL", v.URL(), "rabbitmqManagementURL", "http://" + v.Management,
	}, changes...)
}

func open(t testing.TB, v *rabbittest.Vhost, changes ...string) *probe {
	t.Helper()
	return openWith(t, patientProvider(t), keysFor(v, changes...)...)
}

func openWith(t testing.TB, provider source.Provider, pairs ...string) *probe {
	t.Helper()
	return &probe{Driver: sourcetest.Open(t, schema(), provider, pairs...), t: t}
}

// withPods gives the pods the addresses 127.0.0.2, 127.0.0.3 and so on.
func (p *probe) withPods(names ...string) *probe {
	p.Request.Fleet = sourcetest.Ready(names...)
	address := netip.MustParseAddr(localhost)
	for i := range names {
		address = address.Next()
		p.Request.Fleet.Pods[i].IP = address
	}
	return p
}

func (p *probe) until(accept func(source.Sample) bool) source.Sample {
	p.t.Helper()
	return p.Until(interval, func(sample source.Sample) bool {
		p.completed += sample.Queue.Completed
		if loss := sample.Queue.DataLoss; loss != "" {
			p.losses = append(p.losses, loss)
		}
		return accept(sample)
	})
}

func (p *probe) read() source.Sample {
	p.t.Helper()
	return p.until(func(source.Sample) bool { return true })
}

func shows(sample source.Sample, waiting, running float64) bool {
	return sample.Queue.State == signal.Known && sample.Queue.Waiting == waiting && sample.Queue.Running == running
}

func (p *probe) await(waiting, running float64) source.Sample {
	p.t.Helper()
	return p.until(func(sample source.Sample) bool { return shows(sample, waiting, running) })
}

// expect is await for what the very next read must show.
func (p *probe) expect(waiting, running float64) source.Sample {
	p.t.Helper()
	sample := p.read()
	if !shows(sample, waiting, running) {
		p.t.Fatalf("want %g waiting and %g running, got %+v", waiting, running, sample)
	}
	return sample
}

func (p *probe) awaitWarning(text string) source.Sample {
	p.t.Helper()
	return p.until(func(sample source.Sample) bool { return mentions(sample.Warnings, text) })
}

func (p *probe) awaitLoad(want map[string]float64) {
	p.t.Helper()
	p.until(func(sample source.Sample) bool {
		return sample.Load.State == signal.Known && maps.Equal(sample.Load.ByPod, want)
	})
}

func mentions(texts []string, part string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, part) })
}
