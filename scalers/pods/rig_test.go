package pods

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/trigger"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type metadata = map[string]string

// behaviour answers one request with raw bytes, and reports whether to keep the connection.
type behaviour func(conn net.Conn, request *http.Request) (keep bool)

func reply(status int, headers, body string) behaviour {
	return raw(fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n%s\r\n%s", status, len(body), headers, body), true)
}

func page(body string) behaviour { return reply(http.StatusOK, "", body) }

func raw(text string, keep bool) behaviour {
	return func(conn net.Conn, _ *http.Request) bool {
		_, err := io.WriteString(conn, text)
		return keep && err == nil
	}
}

func hang(conn net.Conn, _ *http.Request) bool {
	_, _ = io.Copy(io.Discard, conn)
	return false
}

// rig is a simulated cluster with in-memory connections, on synctest's clock. Pod n has the address
// 127.0.x.y that ip(n) gives, and the name pod-n.
type rig struct {
	t        *testing.T
	provider source.Provider
	fleet    signal.Fleet
	// connections ends only once the source has closed them all.
	connections sync.WaitGroup

	mu      sync.Mutex
	servers map[netip.Addr]behaviour
	names   map[string][]netip.Addr
	dnsErr  error
	dialled []string
}

func ip(n int) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, byte(n >> 8), byte(n)}) }

func simulate(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, servers: make(map[netip.Addr]behaviour), names: make(map[string][]netip.Addr)}
		r.fleet.Status = signal.Nothing("no Kubernetes access")
		guard := testkit.Network{Allow: []string{"127.0.0.0/16"}, Dial: r.dial, Lookup: r.lookup}.Guard(t)
		r.provider = Kind().New(source.Env{Network: guard, Interval: time.Second})
		t.Cleanup(r.connections.Wait)
		test(t, r)
	})
}

// serve sets what pod n answers. With nil it refuses connections.
func (r *rig) serve(n int, answer behaviour) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[ip(n)] = answer
}

func (r *rig) server(address netip.Addr) behaviour {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[address]
}

func (r *rig) dial(_ context.Context, _, hostPort string) (net.Conn, error) {
	address := netip.MustParseAddrPort(hostPort).Addr()
	r.mu.Lock()
	r.dialled = append(r.dialled, hostPort)
	r.mu.Unlock()
	if r.server(address) == nil {
		return nil, syscall.ECONNREFUSED
	}
	client, server := net.Pipe()
	r.connections.Go(func() {
		defer server.Close()
		for requests := bufio.NewReader(server); ; {
			request, err := http.ReadRequest(requests)
			if answer := r.server(address); err != nil || answer == nil || !answer(server, request) {
				return
			}
		}
	})
	return client, nil
}

func (r *rig) name(host string, pods ...int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names[host] = nil
	for _, n := range pods {
		r.names[host] = append(r.names[host], ip(n))
	}
}

func (r *rig) breakDNS(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dnsErr = err
}

func (r *rig) lookup(_ context.Context, host string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dnsErr == nil && len(r.names[host]) == 0 {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return r.names[host], r.dnsErr
}

const gone = signal.PodPhase(255)

// pods gives Kubernetes access, with pod 1 in the first phase and so on.
func (r *rig) pods(phases ...signal.PodPhase) {
	r.fleet = signal.Fleet{Status: signal.OK()}
	for i, phase := range phases {
		if phase != gone {
			r.fleet.Pods = append(r.fleet.Pods, signal.Pod{Name: fmt.Sprint("pod-", i+1), IP: ip(i + 1), Phase: phase})
		}
		if phase == signal.PodReady {
			r.fleet.Ready++
		}
	}
}

// ready makes a fleet of ready pods with these answers.
func (r *rig) ready(answers ...behaviour) {
	phases := make([]signal.PodPhase, len(answers))
	for i, answer := range answers {
		phases[i] = signal.PodReady
		r.serve(i+1, answer)
	}
	r.pods(phases...)
}

// workload reads one trigger as the sampling loop would.
type workload struct {
	*rig
	reader source.Reader
	// completed and finished add up every reading that has a value or is Empty.
	completed, finished float64
}

// allSignals turns on latency and memory.
func allSignals() metadata {
	return metadata{"latencyTarget": "2s", "latencyMinSamples": "1", "gpuMemorySource": "pods"}
}

func parse(t testing.TB, layers ...metadata) *trigger.Config {
	t.Helper()
	all := metadata{"queueSource": "pods", "podServer": "vllm", "queueTarget": "5"}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	config, err := schema.Parse(all)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func (r *rig) open(layers ...metadata) *workload {
	r.t.Helper()
	return r.openIn("default", layers...)
}

func (r *rig) openIn(namespace string, layers ...metadata) *workload {
	r.t.Helper()
	w := &workload{rig: r, reader: r.provider.Open(namespace, parse(r.t, layers...))}
	r.t.Cleanup(w.reader.Close)
	return w
}

func (w *workload) read() source.Sample {
	ctx, cancel := context.WithTimeout(w.t.Context(), source.ReadTimeout)
	defer cancel()
	sample := w.reader.Read(ctx, source.Request{Now: time.Now(), Fleet: w.fleet})
	if sample.Queue.HasValue() || sample.Queue.State == signal.Empty {
		w.completed += sample.Queue.Completed
	}
	for _, bucket := range sample.Latency.Finished {
		w.finished += bucket.Count
	}
	return sample
}

// after reads every second for a time, and returns the last sample.
func (w *workload) after(wait time.Duration) (sample source.Sample) {
	for range wait / time.Second {
		time.Sleep(time.Second)
		synctest.Wait()
		sample = w.read()
	}
	return sample
}

func (w *workload) next() source.Sample { return w.after(time.Second) }

// vllm is a synthetic page. Its requests took up to 1 s (fast), 1 to 5 s (slow) or longer (late).
type vllm struct{ waiting, running, cache, tokens, fast, slow, late float64 }

func (v vllm) String() string {
	all := v.fast + v.slow + v.late
	return fmt.Sprintf(`vllm:num_requests_waiting{model_name="m"} %g
vllm:num_requests_running{model_name="m"} %g
vllm:kv_cache_usage_perc{model_name="m"} %g
vllm:generation_tokens_total{model_name="m"} %g
vllm:request_success_total{model_name="m"} %g
vllm:e2e_request_latency_seconds_bucket{le="1.0",model_name="m"} %g
vllm:e2e_request_latency_seconds_bucket{le="5.0",model_name="m"} %g
vllm:e2e_request_latency_seconds_bucket{le="+Inf",model_name="m"} %g
`, v.waiting, v.running, v.cache, v.tokens, all, v.fast, v.fast+v.slow, all)
}

func (v vllm) page() behaviour { return page(v.String()) }

// describe gives "known", "empty", "partial" or "unknown".
func describe(status signal.Status) string {
	if status.Partial {
		return "partial"
	}
	return status.State.String()
}

func wantStatus(t *testing.T, status signal.Status, state, cause string) {
	t.Helper()
	if describe(status) != state || !strings.Contains(status.Cause, cause) {
		t.Fatalf("got %s (%s), want %s with a cause that holds %q", describe(status), status.Cause, state, cause)
	}
}

func wantQueue(t *testing.T, sample source.Sample, state string, waiting, running float64) {
	t.Helper()
	if q := sample.Queue; describe(q.Status) != state || q.Waiting != waiting || q.Running != running {
		t.Fatalf("got %s (%s) with %g waiting and %g running, want %s with %g and %g",
			describe(q.Status), q.Cause, q.Waiting, q.Running, state, waiting, running)
	}
}

func wantWarning(t *testing.T, sample source.Sample, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(sample.Warnings, "\n"), text) {
		t.Fatalf("got warnings %q, want one that holds %q", sample.Warnings, text)
	}
}

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if tolerance := 1e-4*want + 1e-9; !(got >= want-tolerance && got <= want+tolerance) {
		t.Fatalf("%s is %g, want %g", what, got, want)
	}
}
