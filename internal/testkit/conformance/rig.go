package conformance

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// interval is the sample interval, about as long as testkit.Eventually waits between two tries.
	interval = 25 * time.Millisecond
	// unknownHold is longer than any check, so only a jump of the clock ends it.
	unknownHold = 10 * time.Minute
	// stuckAfter is how long past its deadline a read may take on a loaded machine.
	stuckAfter = 5 * time.Second
	// hostName resolves to 127.0.0.1.
	hostName = "backend.test"
)

// busy is the work that a backend starts with, and busier what it changes to.
var (
	busy   = Work{Waiting: 5, Running: 2, Completed: 100, MemoryPercent: 40}
	busier = Work{Waiting: 9, Running: 3, Completed: 100, MemoryPercent: 70}
)

// rig is one provider, on a network that leads only to the rig's proxies.
type rig struct {
	Subject
	t        *testing.T
	provider source.Provider
	// lookups and dials count what the provider has asked of the network.
	lookups, dials atomic.Int64
	// proxies maps an address to its *proxy.
	proxies sync.Map
}

// newRig allows loopback unless given other hosts.
func newRig(t *testing.T, subject Subject, allow ...string) *rig {
	r := &rig{Subject: subject, t: t}
	network := testkit.Network{Allow: allow, Lookup: r.lookUp, Dial: r.dial}
	r.provider = subject.Kind.New(source.Env{Network: network.Guard(t), Interval: interval})
	return r
}

func (r *rig) lookUp(_ context.Context, host string) ([]netip.Addr, error) {
	r.lookups.Add(1)
	if host != hostName {
		return nil, &net.DNSError{Name: host, IsNotFound: true}
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (r *rig) dial(ctx context.Context, network, address string) (net.Conn, error) {
	r.dials.Add(1)
	found, ok := r.proxies.Load(address)
	if !ok || found.(*proxy).state().fault == refuses {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// start starts a busy backend behind a plain proxy.
func (r *rig) start() *proxy {
	backend := r.Start(r.t, sourcetest.Planted)
	backend.SetWork(busy)
	return r.proxyTo(backend, nil)
}

func (r *rig) proxyTo(backend Backend, config *tls.Config) *proxy {
	p := startProxy(r.t, backend, config)
	r.proxies.Store(p.address, p)
	return p
}

// byName writes a proxy's address with hostName.
func byName(address string) string { return strings.Replace(address, "127.0.0.1", hostName, 1) }

func (s Subject) kinds() []source.Kind { return append([]source.Kind{s.Kind}, s.Beside...) }

func (s Subject) schema() trigger.Schema { return source.SchemaOf(s.kinds()...) }

// parse returns the subject's trigger, with the right credentials and then the changes.
func (s Subject) parse(t *testing.T, address string, changes ...Keys) *trigger.Config {
	t.Helper()
	metadata := Keys{"unknownHold": unknownHold.String()}
	maps.Copy(metadata, s.Keys(address))
	if s.Credentials != nil {
		maps.Copy(metadata, s.Credentials(sourcetest.Planted))
	}
	for _, change := range changes {
		maps.Copy(metadata, change)
	}
	config, err := s.schema().Parse(metadata)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// reader reads one trigger as the sampling loop does, and checks what holds for every sample.
type reader struct {
	t      *testing.T
	name   trigger.Source
	config *trigger.Config
	reader source.Reader
	close  func()
	// skipped is how far the reader's clock is ahead of the real one.
	skipped time.Duration
	// completed and arrived add up all its samples.
	completed, arrived float64
}

func (r *rig) open(t *testing.T, address string, changes ...Keys) *reader {
	t.Helper()
	config := r.parse(t, address, changes...)
	opened := r.provider.Open(sourcetest.Namespace, config)
	result := &reader{t: t, name: r.Kind.Name, config: config, reader: opened, close: sync.OnceFunc(opened.Close)}
	t.Cleanup(result.close)
	return result
}

func (r *reader) read() source.Sample {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), source.ReadTimeout)
	defer cancel()
	watchdog := time.AfterFunc(source.ReadTimeout+stuckAfter, func() { r.t.Error("Read ignores its deadline") })
	defer watchdog.Stop()
	sample := r.reader.Read(ctx, source.Request{
		Now: time.Now().Add(r.skipped), Fleet: signal.Fleet{Status: signal.Nothing("no Kubernetes access")},
	})

	if text := fmt.Sprintf("%+v", sample); strings.Contains(text, sourcetest.Planted) {
		r.t.Fatalf("the sample shows a secret or a reply: %s", text)
	}
	if status := r.status(sample); status.State != signal.Known && status.Cause == "" {
		r.t.Fatalf("the reading has no cause: %+v", sample)
	}
	if r.config.ReadsEngines() {
		r.checkEngines(sample)
	}
	r.completed += sample.Queue.Completed
	r.arrived += sample.Queue.Arrived
	return sample
}

// checkEngines holds each pod's reading to the queue's, which the suite checks in every other way.
func (r *reader) checkEngines(sample source.Sample) {
	r.t.Helper()
	engines, queue := sample.Engines, sample.Queue
	var demand, completed float64
	for _, pod := range engines.Pods {
		demand += pod.Waiting + pod.Running
		completed += pod.Completed
	}
	// Work from around a reset cannot be timed, and is left out.
	addsUp := demand == queue.Demand() && completed <= queue.Completed
	if engines.State != queue.State || engines.Partial != queue.Partial || engines.Cause != queue.Cause || !addsUp {
		r.t.Fatalf("the engines %+v disagree with the queue %+v", engines, queue)
	}
}

func (r *reader) readsQueue() bool  { return r.config.QueueFrom(r.name) }
func (r *reader) readsMemory() bool { return r.config.MemorySource == r.name }

// status is that of the source's main signal.
func (r *reader) status(sample source.Sample) signal.Status {
	if r.readsQueue() {
		return sample.Queue.Status
	}
	return sample.Memory.Status
}

// shows reports whether the sample is a Known reading of the work, held by each of so many members.
func (r *reader) shows(sample source.Sample, work Work, members int) bool {
	demand := work.Waiting
	if r.config.Traits.SeesRunning {
		demand += work.Running
	}
	queue, memory := sample.Queue, sample.Memory
	queueIsRight := queue.State == signal.Known && queue.Demand() == float64(members*demand)
	memoryIsRight := memory.State == signal.Known && math.Abs(100*memory.Used-float64(work.MemoryPercent)) < 1e-6
	return (queueIsRight || !r.readsQueue()) && (memoryIsRight || !r.readsMemory())
}

// until reads until a sample is accepted. want describes such a sample.
func (r *reader) until(want string, accept func(source.Sample) bool) (sample source.Sample) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		sample = r.read()
		if !accept(sample) {
			return fmt.Errorf("want %s, got %+v", want, sample)
		}
		return nil
	})
	return sample
}

func (r *reader) awaitWork(work Work) source.Sample {
	r.t.Helper()
	return r.until(fmt.Sprintf("%+v", work), func(sample source.Sample) bool { return r.shows(sample, work, 1) })
}

// awaitCause reads a trigger that must never give a value, until its cause holds the text.
func (r *reader) awaitCause(text string) {
	r.t.Helper()
	r.until("a cause with "+text, func(sample source.Sample) bool {
		status := r.status(sample)
		if status.State != signal.Unknown || status.Partial {
			r.t.Fatalf("want a failure, got %+v", sample)
		}
		return strings.Contains(status.Cause, text)
	})
}
