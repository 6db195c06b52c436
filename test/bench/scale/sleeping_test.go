//go:build e2e

package scale

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	sleepingDuration = time.Minute
	chartLimitMiB    = 1024
	// heapGrowth is the memory that Go takes for each live byte, under the GOGC that inferscale sets.
	heapGrowth = 1.5
	// wakeCount sleepers each get a task, at a random moment of wakesSpread.
	wakeCount, wakesSpread = 40, 10 * time.Second
	// wakeTarget is the sample interval, and a tenth more for the read and for annotating the ScaledObject.
	wakeTarget = 1100 * time.Millisecond
)

// wakeTimes are in seconds, from a task's being sent to the message on the stream.
type wakeTimes struct{ median, slowest float64 }

func benchmarkSleeping(b *testing.B) {
	s, f := section("Sleeping"), startFleet(b, 0, *workloadCount*3/5)
	before := f.measureBaseline(b, s, sleepingDuration)
	f.serve(b, startScaler)
	seen := f.measure(s, sleepingDuration)
	f.reportService(s, seen, 3)
	if *baseline != "" {
		s.aimAt("CPU, over the baseline's", seen.cores/before.cores, 0.25, 0.65, times)
		s.aimAt("Peak memory, likewise", seen.peakMiB/before.peakMiB, 0.6, 0.9, times)
	}
}

// benchmarkMixed has twice the fleet's workloads, of which nine in ten sleep.
func benchmarkMixed(b *testing.B) {
	busy := *workloadCount / 5
	s, f := section("Mixed"), startFleet(b, busy, 9*busy)
	f.serve(b, startScaler)
	seen := f.measure(s, sleepingDuration)
	f.reportService(s, seen, 5)
	dayMiB := float64(len(f.workloads)) * workloadtest.DayOfHistoryBytes * heapGrowth / mebibyte
	s.figure("What a full day of history would add at most", "%.0f MiB", dayMiB)
	s.aimAt("Peak memory, with that", seen.peakMiB+dayMiB, chartLimitMiB/2, chartLimitMiB, mebibytes)
}

// timeWakes takes the tasks away again, so that the next inferscale finds every sleeper idle.
func (f *fleet) timeWakes() wakeTimes {
	ctx := f.b.Context()
	took := make([]time.Duration, min(wakeCount, len(f.sleepers)))
	var wakes errgroup.Group
	for i, place := range rand.Perm(len(f.sleepers))[:len(took)] {
		w := f.sleepers[place]
		wakes.Go(func() error {
			time.Sleep(rand.N(wakesSpread))
			w.wokenAt.Store(nil)
			if err := f.celery.sendOne(ctx, w); err != nil {
				return err
			}
			sent := time.Now()
			err := testkit.Retry(lagLimit, lookEvery, func() error {
				at := w.wokenAt.Load()
				if at == nil {
					return w.blame(errors.New("not woken"))
				}
				took[i] = at.Sub(sent)
				return nil
			})
			return errors.Join(err, f.celery.redis.Del(ctx, w.ref.GetName()).Err())
		})
	}
	rig.Must(f.b, wakes.Wait())
	slices.Sort(took)
	return wakeTimes{median: took[len(took)/2].Seconds(), slowest: took[len(took)-1].Seconds()}
}
