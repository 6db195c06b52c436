package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient outwaits a loaded machine, so that each read sees its own fetch.
func patient(env source.Env) source.Provider { return newProvider(env, sourcetest.Patient(name)) }

func open(t *testing.T, p source.Provider, kind, addresses string, pairs ...string) *sourcetest.Driver {
	t.Helper()
	return sourcetest.Open(t, schema, p, append([]string{
		"queueSource", "gateway", "queueTarget", "4", "unknownHold", "1m",
		"gatewayKind", kind, "gatewayAddresses", addresses, "gatewayRoute", "llama",
	}, pairs...)...)
}

// work is the figures of a reading.
type work struct{ waiting, running, arrived, completed float64 }

func expect(t *testing.T, sample source.Sample, status signal.Status, want work) {
	t.Helper()
	q := sample.Queue
	sourcetest.Expect(t, q.Status, status)
	if got := (work{q.Waiting, q.Running, q.Arrived, q.Completed}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// counts is a synthetic reply of the interceptor, with a busy route of the same name elsewhere.
func counts(concurrency, requests int) string {
	return fmt.Sprintf(`{"inference/llama":{"Concurrency":%d,"RequestCount":%d},"%s/llama":{"Concurrency":99,"RequestCount":999}}`,
		concurrency, requests, sourcetest.Planted)
}

func TestBrokenHTTPRepliesAreUnknownAndPass(t *testing.T) {
	for kind, page := range map[string]string{"keda-http": counts(3, 10), "endpoint-picker": newNames(0, 3, 10, 7)} {
		for name, fault := range sourcetest.Faults() {
			t.Run(kind+" "+name, func(t *testing.T) {
				server := sourcetest.Serve(t, page)
				d := open(t, patient(sourcetest.Env(t)), kind, server.Address)
				expect(t, d.After(0), signal.OK(), work{running: 3})
				server.Handle(fault)
				expect(t, d.After(time.Second), signal.Failed("%s", server.Address), work{})
				// The only replica is never left out.
				expect(t, d.After(time.Minute), signal.Failed("%s", server.Address), work{})
				server.Reply(page)
				expect(t, d.After(time.Second), signal.OK(), work{running: 3})
			})
		}
	}
}

func TestSilentReplicaMakesALowerBoundUntilTheHoldEnds(t *testing.T) {
	first, second := sourcetest.Serve(t, counts(3, 10)), sourcetest.Serve(t, counts(2, 500))
	d := open(t, patient(sourcetest.Env(t)), "keda-http", first.Address+","+second.Address)
	expect(t, d.After(0), signal.OK(), work{running: 5})
	second.Handle(sourcetest.Status(500, ""))
	expect(t, d.After(time.Second), signal.Incomplete("%s", second.Address), work{running: 3})
	expect(t, d.After(59*time.Second), signal.Incomplete("%s", second.Address), work{running: 3})
	sample := d.After(time.Second)
	expect(t, sample, signal.OK(), work{running: 3})
	if len(sample.Warnings) != 1 || !strings.Contains(sample.Warnings[0], second.Address) {
		t.Errorf("%q", sample.Warnings)
	}
	second.Reply(counts(2, 504))
	expect(t, d.After(time.Second), signal.OK(), work{running: 5, arrived: 4, completed: 4})
}

func TestRequestAfterARestartCountsAtTheOldTotal(t *testing.T) {
	for kind, page := range map[string]func(total int) string{
		"keda-http":       func(total int) string { return counts(0, total) },
		"endpoint-picker": func(total int) string { return newNames(0, 0, total, total) },
	} {
		server := sourcetest.Serve(t, page(1))
		d := open(t, patient(sourcetest.Env(t)), kind, server.Address)
		expect(t, d.After(0), signal.OK(), work{})
		server.Reply(page(0))
		expect(t, d.After(time.Second), signal.OK(), work{})
		server.Reply(page(1))
		expect(t, d.After(time.Second), signal.OK(), work{arrived: 1, completed: 1})
	}
}

func TestNamespacesShareOneFetch(t *testing.T) {
	server, p := sourcetest.Serve(t, counts(3, 10)), patient(sourcetest.Env(t))
	for _, namespace := range []string{"first", "second"} {
		d := sourcetest.OpenIn(t, namespace, schema, p, "queueSource", "gateway", "queueTarget", "4",
			"gatewayKind", "keda-http", "gatewayAddresses", server.Address, "gatewayRoute", "inference/llama")
		expect(t, d.After(0), signal.OK(), work{running: 3})
	}
	if got := server.Requests.Load(); got != 1 {
		t.Errorf("%d requests", got)
	}
}

func TestReplicasComeAndGo(t *testing.T) {
	server := sourcetest.Serve(t, counts(0, 10))
	_, port, _ := net.SplitHostPort(server.Address)
	var found []netip.Addr
	d := open(t, patient(sourcetest.NamedEnv(t, func() ([]netip.Addr, error) { return found, nil })), "keda-http", "gateway.test:"+port)
	for _, requests := range []int{10, 20} {
		found = nil
		expect(t, d.After(time.Minute), signal.Failed("gateway.test has no address"), work{})
		// What a new replica counted before it was found is not new work.
		found = []netip.Addr{netip.MustParseAddr("127.0.0.1")}
		server.Reply(counts(0, requests))
		expect(t, d.After(time.Minute), signal.OK(), work{})
	}
}

func TestGatewayTimeoutEndsAFetch(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(sourcetest.Hang)
	d := open(t, patient(sourcetest.Env(t)), "keda-http", server.Address, "gatewayTimeout", "50ms")
	expect(t, d.After(0), signal.Failed("raise gatewayTimeout"), work{})
}
