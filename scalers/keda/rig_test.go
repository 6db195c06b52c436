package keda

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// fakeKEDA injects faults on synctest's clock. The tests under test/e2e use the real one. Every name but
// "absent" is an object with the triggers "waiting" and "total", and an inferscale trigger.
type fakeKEDA struct {
	t        *testing.T
	provider source.Provider

	mu               sync.Mutex
	object           source.ScaledObject
	waiting, running float64
	// beforeRead, if set, runs under the lock. spoil, if set, replaces a reply.
	beforeRead func()
	spoil      func(context.Context, source.Metric) (source.Metric, error)
	failures   []source.KEDAError
	// requests counts metrics by object, and lists of events under "events".
	requests map[string]int
}

func withKEDA(t *testing.T, test func(*testing.T, *fakeKEDA)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		k := &fakeKEDA{t: t, requests: map[string]int{}, object: source.ScaledObject{
			PollingInterval: 30 * time.Second,
			Triggers: []source.KEDATrigger{
				{Name: "waiting", Type: "rabbitmq", Metric: "s0-waiting"},
				{Name: "total", Type: "rabbitmq", Metric: "s1-total"},
				{Name: "ours", Type: "external-push", Metric: "s2-replicas", IsOurs: true},
			},
		}}
		k.provider = Kind().New(source.Env{KEDA: k, Interval: time.Second})
		test(t, k)
	})
}

func (k *fakeKEDA) change(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

func (k *fakeKEDA) count(what string) (count int) {
	k.change(func() { count = k.requests[what] })
	return count
}

func (k *fakeKEDA) countAll() (sum int) {
	k.change(func() {
		for _, count := range k.requests {
			sum += count
		}
	})
	return sum
}

func (k *fakeKEDA) failWith(text string) {
	k.change(func() {
		k.spoil = func(_ context.Context, m source.Metric) (source.Metric, error) {
			return m, &source.KEDAError{Text: text}
		}
	})
}

func (k *fakeKEDA) ScaledObjects(string) source.ScaledObjects { return k }

func (*fakeKEDA) Close() {}

func (k *fakeKEDA) Get(_ context.Context, name string) (object *source.ScaledObject, _ error) {
	if name != "absent" {
		k.change(func() {
			object = new(k.object)
			object.Triggers = slices.Clone(object.Triggers)
		})
	}
	return object, nil
}

func (k *fakeKEDA) ReadMetric(ctx context.Context, object, name string) (source.Metric, error) {
	k.mu.Lock()
	k.requests[object]++
	if k.beforeRead != nil {
		k.beforeRead()
	}
	metric, spoil := source.Metric{Name: name, Value: k.waiting, At: time.Now()}, k.spoil
	if name[len("s0-"):] == "total" {
		metric.Value += k.running
	}
	k.mu.Unlock()
	if spoil != nil {
		return spoil(ctx, metric)
	}
	return metric, nil
}

func (k *fakeKEDA) Failures(context.Context, string) (failures []source.KEDAError, _ error) {
	k.change(func() {
		k.requests["events"]++
		failures = k.failures
	})
	return failures, nil
}

// reading is a trigger of the object "worker".
type reading struct{ *sourcetest.Driver }

func (k *fakeKEDA) open(pairs ...string) reading { return k.openIn(sourcetest.Namespace, pairs...) }

func (k *fakeKEDA) openIn(namespace string, pairs ...string) reading {
	keys := []string{"queueSource", "keda", "queueTarget", "1", "kedaWaiting", "waiting", "kedaTotal", "total"}
	driver := sourcetest.OpenIn(k.t, namespace, source.SchemaOf(Kind()), k.provider, append(keys, pairs...)...)
	driver.Request.Name = "worker"
	return reading{driver}
}

// next reads a second later.
func (r reading) next() signal.Queue {
	time.Sleep(time.Second)
	return r.now().Queue
}

func (r reading) now() source.Sample {
	r.Request.Now = time.Now()
	return r.After(0)
}

func expectWork(t *testing.T, queue signal.Queue, waiting, running float64) {
	t.Helper()
	if queue.State != signal.Known || queue.Waiting != waiting || queue.Running != running {
		t.Fatalf("got %+v, want %g waiting and %g running", queue, waiting, running)
	}
}

func expectUnknown(t *testing.T, queue signal.Queue, cause string) {
	t.Helper()
	sourcetest.Expect(t, queue.Status, signal.Failed("%s", cause))
}
