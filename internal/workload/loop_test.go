package workload_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

var withPods = []string{"queueSource=redis,pods", "podServer=vllm"}

func TestUpstreamAndPodsCountNothingTwice(t *testing.T) {
	gateway := []string{
		"queueSource=gateway,pods", "podServer=vllm", "redisURL=", "redisQueue=",
		"gatewayKind=keda-http", "gatewayAddresses=gateway:9090", "gatewayRoute=test/worker",
	}
	none, down := signal.Queue{Status: signal.Nothing("no pods")}, signal.Queue{Status: signal.Failed("down"), Waiting: 99}
	for _, c := range []struct {
		keys           []string
		upstream, pods signal.Queue
		want           string
	}{
		{withPods, queue(5, 8), queue(2, 4), "known 7+6"},
		{withPods, queue(5, 1), queue(2, 4), "known 7+4"},
		{withPods, queue(5, 1), none, "known 5+1"},
		{gateway, queue(0, 3), none, "known 3+0"},
		{withPods, down, queue(2, 4), "unknown 2+4 partial"},
		{withPods, queue(5, 0), down, "unknown 5+0 partial"},
		{withPods, down, none, "unknown 0+0"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, false)
			r.redis, r.pods = returns(source.Sample{Queue: c.upstream}), returns(source.Sample{Queue: c.pods})
			w := r.get(c.keys...)
			after(0, w)
			q := w.Latest().Observation.Queue
			got := fmt.Sprintf("%s %g+%g", q.State, q.Waiting, q.Running)
			if q.Partial {
				got += " partial"
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestAHangingSourceIsReportedWithinThreeSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis, r.pods = hangs, hangs
		started := time.Now()
		snapshot, err := r.get(withPods...).Await(t.Context())
		if err != nil || !strings.Contains(snapshot.Decision.Fault, "timed out") || time.Since(started) >= 3*time.Second {
			t.Fatalf("got %+v, %v after %s", snapshot, err, time.Since(started))
		}
	})
}

func TestAStuckLoopGivesNoStaleAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		w := r.get()
		after(time.Second, w)
		r.change(func() {
			r.redis = func(ctx context.Context) source.Sample {
				time.Sleep(time.Minute)
				return hangs(ctx)
			}
		})
		if d := after(30*time.Second, w); !strings.Contains(d.Fault, "old") {
			t.Errorf("got %+v", d)
		}
	})
}

func TestAPanicTakesDownOnlyItsOwnReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis, r.pods = queued(2, 0), panics
		healthy, broken := r.get(), r.get("queueSource=pods", "podServer=vllm", "redisURL=", "redisQueue=")
		if d := after(time.Minute, broken); !strings.Contains(d.Fault, "a bug in the pods source") || after(0, healthy).Replicas != 2 {
			t.Fatalf("got %+v", d)
		}
		if text := fmt.Sprint(r.logs.All()); strings.Contains(text, "planted-secret") || r.logs.Len() > 15 {
			t.Errorf("%d lines: %s", r.logs.Len(), text)
		}
		r.change(func() { r.pods = queued(0, 3) })
		if d := after(time.Second, broken); d.Fault != "" || d.Replicas != 3 {
			t.Errorf("no recovery: %+v", d)
		}
	})
}

func TestOnlyAChangeOfAnswerIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis = returns(source.Sample{Queue: queue(2, 0), Warnings: []string{"use acks_late"}})
		w := r.get()
		after(time.Minute, w)
		r.change(func() { r.redis = queued(7, 0) })
		after(time.Hour, w)
		lines := r.logs.All()
		if len(lines) != 3 || len(w.Changes()) != 2 || !strings.Contains(fmt.Sprint(lines[2].ContextMap()), "queue votes 7: 7 waiting") {
			t.Errorf("got %v", lines)
		}
		if points := w.Points(); len(points) != 180 || points[179].Demand != 7 {
			t.Errorf("got %d points", len(points))
		}
	})
}

func TestBusyPodsAreMarkedBeforeTheCountFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		load := signal.PodLoad{Status: signal.OK(), ByPod: map[string]float64{"a": 1, "c": 1}}
		r.redis = returns(source.Sample{Queue: queue(0, 2), Load: load})
		r.fleet = readyFleet("a", "b", "c")
		r.denied = errors.New("set rbac.patchPods=true")
		w := r.get("redisLayout=stream", "redisGroup=g", "protectBusyPods=true", "scaleDownCooldown=0", "queueTarget=4")
		if d := after(time.Second, w); d.Fault != "set rbac.patchPods=true" || !d.Denied {
			t.Fatalf("without the right: %+v", d)
		}
		r.change(func() { r.denied, r.markErr = nil, errors.New("conflict") })
		if d := after(time.Second, w); d.Replicas != 3 || d.Fault != "" {
			t.Fatalf("while marking fails: %+v", d)
		}
		r.change(func() { r.markErr = nil })
		if d := after(time.Second, w); d.Replicas != 2 || !maps.Equal(r.marks, map[string]float64{"a": 1, "c": 1}) {
			t.Fatalf("got %+v with marks %v", d, r.marks)
		}
		r.change(func() {
			r.redis = returns(source.Sample{Queue: queue(0, 2), Load: signal.PodLoad{Status: signal.Failed("no such consumer")}})
		})
		if d := after(time.Second, w); d.Replicas != 3 {
			t.Fatalf("while busyness is unknown: %+v", d)
		}
	})
}

// The real demand never changes, so any fall in the answer is the work of a fault.
func TestRandomFaultsShrinkNothing(t *testing.T) {
	for seed := range uint64(10) {
		for _, sizing := range [][]string{{"queueTarget=1"}, {"queueTarget=", "concurrency=1"}} {
			synctest.Test(t, func(t *testing.T) { runRandomFaults(t, rand.New(rand.NewPCG(seed, 0)), sizing) })
		}
	}
}

func runRandomFaults(t *testing.T, random *rand.Rand, sizing []string) {
	const replicas = 8
	calm := func(q signal.Queue) source.Sample {
		return source.Sample{Queue: q, Latency: signal.Latency{Status: signal.Nothing("few")}, Memory: signal.Memory{Status: signal.OK(), Used: 0.7}}
	}
	partial, blind := calm(queue(0, 1)), calm(queue(0, replicas))
	partial.Queue.Status, blind.Memory.Status = signal.Incomplete("injected silence"), signal.Failed("injected silence")
	faults := []func(*script){
		func(s *script) { s.redis = returns(source.Failure("injected refusal")) },
		func(s *script) { s.redis = hangs },
		func(s *script) { s.redis = panics },
		func(s *script) { s.redis = queued(-1, 0) },
		func(s *script) { s.pods = hangs },
		func(s *script) { s.pods = panics },
		func(s *script) { s.pods = returns(partial) },
		func(s *script) { s.pods = returns(blind) },
		func(s *script) { s.fleet = signal.Fleet{Status: signal.Failed("injected API outage")} },
	}
	healthy := script{
		redis: queued(0, replicas/2), pods: returns(calm(queue(0, replicas))),
		fleet: signal.Fleet{Status: signal.OK(), Wanted: replicas, Ready: replicas},
	}
	r := newRig(t, true)
	r.script = healthy
	w := r.get(append(append(sizing, withPods...), "gpuMemorySource=pods", "latencyTarget=2s", "scaleDownCooldown=20s")...)
	started := time.Now()
	floor := min(after(time.Minute, w).Replicas, replicas)
	for range 15 {
		r.change(func() {
			for range 1 + random.IntN(2) {
				faults[random.IntN(len(faults))](&r.script)
			}
		})
		for range 5 + random.IntN(60) {
			if d := after(time.Second, w); d.Replicas < floor || !d.Active {
				t.Fatalf("fell from %d: %v", floor, d.Reasons())
			}
		}
		o := w.Latest().Observation
		if o.Queue.Cause+o.Memory.Cause+o.Fleet.Cause+w.Latest().Decision.Fault == "" {
			t.Fatalf("no cause shows: %+v", o)
		}
		r.change(func() { r.script = healthy })
		if d := after(4*time.Second, w); d.Fault != "" || d.Replicas < floor {
			t.Fatalf("no recovery: %v", d.Reasons())
		}
	}
	if limit := 15 + int(time.Since(started)/time.Minute); r.logs.Len() > limit {
		t.Errorf("%d log lines, want at most %d", r.logs.Len(), limit)
	}
}

func TestOurOwnShortageOfCPUIsNotBlamedOnTheSource(t *testing.T) {
	for overrun, ours := range map[time.Duration]bool{0: false, time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, false)
			r.redis = func(ctx context.Context) source.Sample {
				defer time.Sleep(overrun)
				return hangs(ctx)
			}
			fault := after(10*time.Second, r.get()).Fault
			if strings.HasPrefix(fault, "inferscale is short of CPU") != ours || !strings.Contains(fault, "timed out") {
				t.Errorf("a deadline that is noticed %s late: %s", overrun, fault)
			}
		})
	}
}

func TestALatencyQueryWithNoSeriesIsEmptyOnlyWhileTheQueueIsIdle(t *testing.T) {
	for waiting, want := range map[float64]signal.State{0: signal.Empty, 3: signal.Unknown} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, false)
			r.redis = queued(waiting, 0)
			r.pods = returns(source.Sample{Latency: signal.Latency{Status: signal.Failed("no series"), NoSeries: true}})
			w := r.get("podServer=vllm", "latencyTarget=2s")
			after(time.Second, w)
			if got := w.Latest().Observation.Latency.State; got != want {
				t.Errorf("with %g waiting: %s", waiting, got)
			}
		})
	}
}

func TestAStuckPodsQueueIsNotCountedAgainAtTheGateway(t *testing.T) {
	pods := queue(0, 4)
	pods.Stranded = 300
	if q := signal.JoinQueues(queue(0, 304), pods, true); q.Demand() != 4 || q.Stranded != 300 {
		t.Errorf("got %+v", q)
	}
}

func TestSourcesAreReadOnceKubernetesHasAnsweredOrFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.redis, r.fleet = queued(3, 0), signal.Fleet{Status: signal.Failed("still waiting"), Pending: true}
		w := r.get()
		d := after(5*time.Second, w)
		r.change(func() {
			if d.Fault != "still waiting" || r.reads != 0 {
				t.Errorf("after %d reads: %q", r.reads, d.Reasons())
			}
			r.fleet = signal.Fleet{Status: signal.Failed("may not list pods")}
		})
		if d := after(time.Second, w); d.Fault != "may not list pods" || d.Votes[0].Replicas != 3 {
			t.Errorf("got %q", d.Reasons())
		}
	})
}

func lacksCPU(ctx context.Context) source.Sample {
	defer time.Sleep(time.Second)
	return hangs(ctx)
}

func TestAReadThatLackedCPULeavesOnlyAnAnswerThatStopsNoPod(t *testing.T) {
	for waiting, mayStand := range map[float64]bool{0: false, 1: false, 3: true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, true)
			r.redis, r.fleet = queued(waiting, 0), readyFleet("a", "b")
			w := r.get("protectBusyPods=false")
			after(10*time.Minute, w)
			r.change(func() { r.redis = lacksCPU })
			if d := after(10*time.Second, w); (d.Fault == "") != mayStand {
				t.Errorf("after %g waiting, at first: %q", waiting, d.Reasons())
			}
			if d := after(15*time.Second, w); !strings.Contains(d.Fault, "short of CPU") {
				t.Errorf("after %g waiting, in the end: %q", waiting, d.Reasons())
			}
		})
	}
}

func TestASourceThatLackedCPUHidesNoOthersNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis = queued(2, 0)
		w := r.get(withPods...)
		after(time.Minute, w)
		r.change(func() { r.redis, r.pods = queued(9, 0), lacksCPU })
		if d := after(4*time.Second, w); d.Replicas != 9 {
			t.Errorf("got %q", d.Reasons())
		}
	})
}
