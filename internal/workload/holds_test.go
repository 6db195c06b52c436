package workload_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/catalog"
)

// The HPA calls trigger a every 15 s. Trigger b has useCachedMetrics, so only KEDA's poll calls it.
func TestASiblingThatIsCalledLessOftenReachesZero(t *testing.T) {
	for _, poll := range []int{30, 60, 90, 120} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, true)
			r.fleet = signal.Fleet{Status: signal.OK(), Wanted: 6, Ready: 6}
			var reasons []string
			active := false
			for s := range 3600 {
				if s%15 == 7 || s%poll == 0 {
					_, _ = r.Get(ref("test", "worker", "redisQueue=a"))
				}
				if s%poll == 0 {
					b, _ := r.Get(ref("test", "worker", "redisQueue=b"))
					d := after(0, b)
					reasons, active = d.Reasons(), d.Active
				}
				time.Sleep(time.Second)
			}
			if active {
				t.Errorf("poll %d s: idle for an hour: %q", poll, reasons)
			}
		})
	}
}

func TestAnEditKeepsTheHoldForWorkThatLeftTheQueue(t *testing.T) {
	for _, kube := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, kube)
			keys := []string{"startupTime=0"}
			if kube {
				keys = append(keys, "scaleDownCooldown=0")
			}
			lagging := func(w float64) func(context.Context) source.Sample {
				q := queue(w, 0)
				q.RunningLag = 30 * time.Second
				return returns(source.Sample{Queue: q})
			}
			r.fleet, r.redis = signal.Fleet{Status: signal.OK(), Wanted: 1, Ready: 1}, lagging(1)
			old := r.get(keys...)
			after(time.Minute, old)
			r.change(func() { r.redis = lagging(0) })
			before := after(2*time.Second, old)
			if d := after(0, r.get(append(keys, "queueTarget=2")...)); !before.Active || !d.Active {
				t.Errorf("kube %v: before %q\nafter %q", kube, before.Reasons(), d.Reasons())
			}
		})
	}
}

func TestAnEditKeepsTheHoldForLostData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		keys := []string{"scaleDownCooldown=10s", "serviceTime=10m"}
		r.fleet, r.redis = signal.Fleet{Status: signal.OK(), Wanted: 4, Ready: 4}, queued(0, 4)
		old := r.get(keys...)
		after(time.Minute, old)
		lost := queue(0, 0)
		lost.DataLoss = "Redis restarted"
		r.change(func() { r.redis = returns(source.Sample{Queue: lost}) })
		after(time.Second, old)
		r.change(func() { r.redis = queued(0, 0) })
		d := after(15*time.Second, r.get(append(keys, "queueTarget=2")...))
		if !d.Active {
			t.Errorf("old %q\nnew %q", old.Latest().Decision.Reasons(), d.Reasons())
		}
	})
}

func TestATakeoverWaitsForRunningWorkToShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		q := queue(0, 0)
		q.RunningLag = 30 * time.Second
		r.fleet, r.redis = signal.Fleet{Status: signal.OK(), Wanted: 1, Ready: 1}, returns(source.Sample{Queue: q})
		if d := after(0, r.get("scaleDownCooldown=0")); !d.Active {
			t.Errorf("%q", d.Reasons())
		}
	})
}

func TestAStreamOpenedDuringAStallHearsOfTheWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis = queued(3, 0)
		w := r.get()
		after(time.Second, w)
		r.change(func() {
			r.redis = func(context.Context) source.Sample {
				time.Sleep(30 * time.Second)
				return source.Sample{Queue: queue(3, 0)}
			}
		})
		d := after(25*time.Second, w)
		wakes, stop, _ := w.WatchWakes()
		defer stop()
		r.change(func() { r.redis = queued(3, 0) })
		if e := after(time.Minute, w); !e.Active || len(wakes) == 0 {
			t.Errorf("no wake; fault at opening: %s", d.Fault)
		}
	})
}

func TestAnEditOfWhatIsReadIsMoreThanANewPassword(t *testing.T) {
	for _, edit := range [][2]string{
		{"latencyQuery", "other"}, {"gpuMemoryQuery", "other"},
		{"prometheusURL", "http://127.0.0.1:9090/?namespace=b"},
	} {
		m := map[string]string{
			"queueSource": "prometheus", "prometheusURL": "http://127.0.0.1:9090/?namespace=a",
			"queueQuery": "q", "queueTarget": "1",
			"latencyTarget": "2s", "latencySource": "prometheus", "latencyQuery": "ms",
			"gpuMemorySource": "prometheus", "gpuMemoryQuery": "g",
		}
		a, err := catalog.Schema().Parse(m)
		m[edit[0]] = edit[1]
		b, err2 := catalog.Schema().Parse(m)
		if err != nil || err2 != nil {
			t.Fatal(err, err2)
		}
		if a.Work() == b.Work() && a.Scaling == b.Scaling {
			t.Errorf("an edit of %s carries over all state, like a password's", edit[0])
		}
	}
}

// The last, idle reading stands while a scrape hangs, with a growing age.
func TestNoSleepOnAnOldReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.fleet, r.redis = signal.Fleet{Status: signal.OK(), Wanted: 1, Ready: 1}, queued(0, 1)
		w := r.get()
		after(10*time.Minute, w)
		r.change(func() { r.redis = queued(0, 0) })
		before := after(5*time.Minute-8*time.Second, w)
		since := time.Now()
		r.change(func() {
			r.redis = func(context.Context) source.Sample {
				q := queue(0, 0)
				q.Age = time.Since(since)
				return source.Sample{Queue: q}
			}
		})
		if d := after(9*time.Second, w); !before.Active || !d.Active {
			t.Errorf("asleep on a reading %s old", w.Latest().Observation.Queue.Age)
		}
		r.change(func() { r.redis = queued(0, 0) })
		if d := after(time.Second, w); d.Active {
			t.Errorf("awake on a fresh reading: %q", d.Reasons())
		}
	})
}
