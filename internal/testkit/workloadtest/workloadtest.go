// Package workloadtest runs a real registry on readings that a test dictates, so that views can be
// tested on any signal, at any scale, and in the virtual time of testing/synctest.
package workloadtest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload"
)

// DayOfHistoryBytes is the most that a day of wakes adds to the live heap of a workload that has only slept.
const DayOfHistoryBytes = 24 << 10

// Registry has one source, which stands in for Prometheus and answers by queueQuery.
type Registry struct {
	*workload.Registry
	t testing.TB

	// mu guards the fields below.
	mu      sync.Mutex
	samples map[string]source.Sample
	fleets  map[string]signal.Fleet
}

// New returns a registry that closes with the test.
func New(t testing.TB, interval time.Duration) *Registry { return NewWithStore(t, interval, nil) }

// NewWithStore is New for a registry that saves its state.
func NewWithStore(t testing.TB, interval time.Duration, store state.Store) *Registry {
	r := &Registry{t: t, samples: make(map[string]source.Sample), fleets: make(map[string]signal.Fleet)}
	r.Registry = workload.NewRegistry(workload.Options{
		Interval: interval, MaxTriggers: 20_000, MaxPerNamespace: 20_000, Log: zap.NewNop(), Store: store,
		Schema:    catalog.Schema(),
		Providers: map[trigger.Source]source.Provider{"prometheus": provider{r}, "redis": provider{r}, "pods": provider{r}},
		Follow:    func(ref workload.Ref) workload.Target { return target{r, ref.Namespace + "/" + ref.Name} },
	})
	t.Cleanup(r.Close)
	r.OpenState(t.Context())
	return r
}

// Ref builds a trigger for "namespace/name" that reads the named sample, at 10 per replica. More
// keys and values follow in turn.
func Ref(id, sample string, keys ...string) workload.Ref {
	namespace, name, _ := strings.Cut(id, "/")
	metadata := map[string]string{"queueSource": "prometheus", "prometheusURL": "127.0.0.1:9090", "queueQuery": sample, "queueTarget": "10"}
	for i := 0; i+1 < len(keys); i += 2 {
		metadata[keys[i]] = keys[i+1]
	}
	return workload.Ref{Namespace: namespace, Name: name, Metadata: metadata}
}

// AllSignals are the keys that turn on latency, with a target of 2s, and GPU memory.
func AllSignals() []string {
	return []string{"latencyTarget", "2s", "latencySource", "prometheus", "latencyQuery", "p99", "gpuMemorySource", "prometheus", "gpuMemoryQuery", "used"}
}

// Healthy is a sample with the given work, a p99 of 1.5s and 70% of memory in use.
func Healthy(waiting, running float64) source.Sample {
	const p99 = 1500 * time.Millisecond
	return source.Sample{
		Queue:   signal.Queue{Status: signal.OK(), Waiting: waiting, Running: running, SeesRunning: true},
		Latency: signal.Latency{Status: signal.OK(), Value: p99, Above: p99, AtMost: p99},
		Memory:  signal.Memory{Status: signal.OK(), Used: 0.7},
	}
}

// Set dictates a sample.
func (r *Registry) Set(name string, sample source.Sample) { r.SetFor(Ref("", name), sample) }

// SetFor dictates the sample of every trigger that reads the same work as one.
func (r *Registry) SetFor(ref workload.Ref, sample source.Sample) {
	config, err := catalog.Schema().Parse(ref.Metadata)
	if err != nil {
		r.t.Fatal(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.samples[config.Queues()] = sample
}

// SetFleet dictates the replicas of "namespace/name". Until then there is nothing to count them by.
func (r *Registry) SetFleet(id string, fleet signal.Fleet) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fleets[id] = fleet
}

// Call asks about a trigger as KEDA does, and waits for its first sample. That reaches the history a moment
// later, so a test of charts or scores must wait again, as with synctest.Wait.
func (r *Registry) Call(ref workload.Ref) *workload.Trigger {
	r.t.Helper()
	w, err := r.Get(ref)
	if err != nil {
		r.t.Fatal(err)
	}
	for w.Latest() == nil {
		_, _ = w.Await(r.t.Context()) // It gives up early on a loaded machine.
	}
	return w
}

type provider struct{ *Registry }

func (p provider) Open(_ string, config *trigger.Config) source.Reader {
	return reader{p.Registry, config.Queues()}
}

type reader struct {
	registry *Registry
	name     string
}

func (r reader) Read(context.Context, source.Request) source.Sample {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	return r.registry.samples[r.name]
}

func (reader) Close() {}

type target struct {
	registry *Registry
	id       string
}

func (t target) Fleet(context.Context) signal.Fleet {
	t.registry.mu.Lock()
	defer t.registry.mu.Unlock()
	if fleet, ok := t.registry.fleets[t.id]; ok {
		return fleet
	}
	return signal.Fleet{Status: signal.Nothing("there is no Kubernetes access")}
}

func (target) OnChange(func()) {}

func (target) CanMark(context.Context) error { return errors.ErrUnsupported }
func (target) Mark(context.Context, map[string]float64, *rate.Limiter) (signal.Marks, error) {
	return signal.Marks{}, errors.ErrUnsupported
}

func (target) KeepAwake(context.Context, signal.Wish) error { return nil }
func (target) Announce(bool, string, string)                {}
func (target) Close()                                       {}
