package workload_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/workload"
)

func liveHeap() int {
	var stats runtime.MemStats
	// Interned strings and pools take more than one collection to go.
	for range 3 {
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The benchmark of a large fleet cannot run for a day, and adds this bound to what it measures.
func TestADayOfWakesKeepsWithinItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workloads, interval = 20, time.Minute
		r := newRig(t, true, func(_ *rig, o *workload.Options) { o.Interval, o.Log = interval, zap.NewNop() })
		// Each workload keeps the texts of its own reasons only if they differ from the others'.
		next := 0.0
		show := func(waiting float64, pods ...string) {
			r.change(func() {
				r.fleet, r.events = readyFleet(pods...), nil
				r.redis = func(context.Context) (sample source.Sample) {
					r.change(func() { next += 0.01 })
					sample.Queue, sample.Jobs.Timed = queue(0, 0), true
					if waiting > 0 {
						r.change(func() { sample.Queue = queue(waiting+next, 1) })
						sample.Queue.Completed, sample.Queue.SeesCompleted = 1, true
						sample.Jobs.Finished = []signal.Job{{Wait: time.Second, Run: 20 * time.Second, Count: 1}}
					}
					return sample
				}
			})
		}
		show(0)
		for i := range workloads {
			if _, err := r.Pin(ref("test", fmt.Sprint("worker-", i), append(learnedSizing, "scaleDownCooldown=1m")...)); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(2 * interval)
		before := liveHeap()
		for range 48 {
			show(10, "a")
			time.Sleep(3 * interval)
			show(0)
			time.Sleep(27 * interval)
		}
		growth := (liveHeap() - before) / workloads
		episodes := len(r.Workloads()[0].History.Episodes())
		if growth > workloadtest.DayOfHistoryBytes || episodes < 24 {
			t.Errorf("a workload has grown by %d bytes, with %d episodes", growth, episodes)
		}
	})
}
