//go:build e2e

package scale

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	neighbourCount = 20
	// The trouble is measured for isolationDuration, which outlasts the sources' timeouts, and the calm
	// before it for half as long.
	isolationDuration = 30 * time.Second
	// lookEvery is how often a changed workload is asked whether the change has shown.
	lookEvery = 40 * time.Millisecond
	// lagLimit is how long a change may take to show before it counts as lost.
	lagLimit = 20 * time.Second
	// lagTolerance is a quarter of a sample interval. A p99 that grows by no more counts as unchanged.
	lagTolerance = 0.25
)

// isolation is a healthy namespace, and another with the same kind of source that is in trouble.
type isolation struct {
	neighbours []neighbour
	troubled   []*workload
	// stalled counts the requests that the trouble has held up.
	stalled *atomic.Int64
}

// neighbour is a healthy workload that keeps changing.
type neighbour struct {
	*workload
	change func(ctx context.Context) error
	// shown returns nil once inferscale reflects the latest change.
	shown func(ctx context.Context, k *keda) error
}

// measure compares the neighbours before the trouble with the same from its first moment on.
func (c isolation) measure(b *testing.B, s section) {
	length := cmp.Or(*duration, isolationDuration)
	progress("%s: measuring the neighbours alone for %s, and with the trouble for %s", s, length/2, length)
	scaler := startScaler(b, "")
	k := newKEDA(b, scaler.GRPC)
	k.operate(b, workloadsOf(c.neighbours))
	for _, n := range c.neighbours {
		rig.Eventually(b, func() error {
			return n.blame(cmp.Or(n.shown(b.Context(), k), k.read(b.Context(), n.workload)))
		})
	}
	calmLag, calmAnswers := c.keepChanging(b, k, length/2)

	for _, w := range c.troubled {
		w.troubled = true
	}
	before := usageOf(b, scaler.PID())
	k.operate(b, c.troubled)
	lag, answers := c.keepChanging(b, k, length)
	after := usageOf(b, scaler.PID())

	s.none("The neighbour's failed or wrong answers, before", calmAnswers)
	s.none("The same, during the trouble", answers)
	s.atMost("Growth in the time for a change to show, p99", lag-calmLag, lagTolerance, seconds)
	s.under("Peak memory", after.peakMiB, 200, mebibytes)
	s.atLeast("Requests that the trouble held up", float64(c.stalled.Load()), 1, count)
	s.figure("Time for a change to show, p99: before; during", "%.2f s; %.2f s", calmLag, lag)
	s.figure("CPU during the trouble", "%.2f cores", after.coresSince(before))
}

// keepChanging changes each neighbour again and again. It returns the p99 of the time that a change took
// to show, and the checks of KEDA's reads, with one more read after each change.
func (c isolation) keepChanging(b *testing.B, k *keda, length time.Duration) (lag float64, answers outcome) {
	var (
		mu      sync.Mutex
		lags    []time.Duration
		running sync.WaitGroup
	)
	ctx, until := b.Context(), time.Now().Add(length)
	k.reads.take()
	for _, n := range c.neighbours {
		running.Go(func() {
			for time.Now().Before(until) {
				// Changes must fall at every phase of the sample interval.
				time.Sleep(rand.N(time.Second))
				if err := n.change(ctx); err != nil {
					b.Error(n.blame(err))
					return
				}
				changed := time.Now()
				err := testkit.Retry(lagLimit, lookEvery, func() error {
					_, err := k.answer(ctx, n.workload)
					k.reads.add(n.blame(err))
					return n.shown(ctx, k)
				})
				mu.Lock()
				lags = append(lags, time.Since(changed))
				mu.Unlock()
				k.reads.add(n.blame(cmp.Or(err, k.read(ctx, n.workload))))
			}
		})
	}
	running.Wait()
	return p99(lags), k.reads.take()
}

func workloadsOf(neighbours []neighbour) []*workload {
	var workloads []*workload
	for _, n := range neighbours {
		workloads = append(workloads, n.workload)
	}
	return workloads
}

// growingNeighbour has a queue that grows by step at each change, and a queueTarget of step. So each change
// is one more replica in the answer, and no cooldown hides it. size is the replicas that it needs.
func growingNeighbour(w *workload, step int) (n neighbour, size *atomic.Int64) {
	w.ref.ScalerMetadata["queueTarget"] = fmt.Sprint(step)
	size = new(atomic.Int64)
	size.Store(podsEach)
	w.rightAnswers = func() span { return span{int(size.Load()) - 1, int(size.Load())} }
	return neighbour{
		workload: w,
		change: func(context.Context) error {
			size.Add(1)
			return nil
		},
		shown: func(ctx context.Context, k *keda) error {
			replicas, err := k.answer(ctx, w)
			return cmp.Or(err, exactly(int(size.Load())).check("replicas in the answer", replicas))
		},
	}, size
}
