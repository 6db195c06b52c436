package policy_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
)

// The closed-loop tests of learned sizing are in internal/simulate.

func newLearner(t reporter, replicas int, keys ...string) *world {
	t.Helper()
	return newWorld(t, replicas, append([]string{"queueTarget=", "concurrency=1"}, keys...)...)
}

// flow keeps a number of requests running, each for the service time.
func (w *world) flow(running float64, service time.Duration) *world {
	w.queue(0, running)
	w.Queue.SeesCompleted, w.Queue.Completed = true, running*float64(tick)/float64(service)
	return w
}

func (w *world) startedIn(startups ...time.Duration) *world {
	w.Fleet.Pods = nil
	for _, startup := range startups {
		w.Fleet.Pods = append(w.Fleet.Pods, signal.Pod{Phase: signal.PodReady, Startup: startup})
	}
	return w
}

func TestWhatWasLearnedIsInTheReasons(t *testing.T) {
	w := newLearner(t, 0, "latencyTarget=5m").sample()
	w.says("runs for 30s (a guess").says("starts in 2m0s (from startupTime)")
	w = newLearner(t, 2, "latencyTarget=5m", "serviceTime=1m").startedIn(40*time.Second, 50*time.Second).flow(2, 10*time.Second).sample()
	w.says("runs for 1m0s (from serviceTime)").says("starts in 45s (measured)")
	w.run(time.Hour).wants(2, true).says("runs for 10s (estimated from counts)").says("a long one's 34.04s (a guess")
}

func TestStartupIsTimedWithoutPodsAndForFixedSizing(t *testing.T) {
	w := newWorld(t, 0).follow(40 * time.Second).sample()
	if w.last.StartupTime != 2*time.Minute {
		t.Errorf("the first guess is %s", w.last.StartupTime)
	}
	if got := w.queue(1, 0).run(time.Minute).last.StartupTime; (got - 40*time.Second).Abs() > tick {
		t.Errorf("a start of 40s was timed at %s", got)
	}
}

func TestAPodIsKeptWarmOnlyIfAColdStartWouldMissTheTarget(t *testing.T) {
	idle := func(keys ...string) *world {
		w := newLearner(t, 1, keys...).follow(time.Minute).startedIn(time.Minute)
		return w.flow(1, 5*time.Second).run(10*time.Minute).flow(0, time.Second)
	}
	idle("latencyTarget=30s").run(24*time.Hour).wants(1, true).says("kept warm because a cold start would miss the target")
	idle("latencyTarget=5m").run(time.Minute).wants(0, false)
	idle("latencyTarget=2s").run(time.Minute).wants(0, false).says("below the service time")
	newLearner(t, 0, "latencyTarget=30s").run(time.Hour).wants(0, false)
}

func TestAnExplicitCooldownReplacesTheLearnedHolds(t *testing.T) {
	for _, target := range []string{"30s", "1h"} {
		w := newLearner(t, 8, "latencyTarget="+target, "scaleDownCooldown=2m").follow(time.Minute).flow(8, 5*time.Second).run(time.Hour)
		held := w.last.Replicas
		w.flow(0, time.Second).stays(2*time.Minute-tick, held).run(2*tick).wants(0, false)
	}
}

func TestARestartKeepsTheFleetUntilItsLoadIsKnown(t *testing.T) {
	newLearner(t, 9, "latencyTarget=10m").startedIn(time.Minute).flow(2, 10*time.Second).
		stays(time.Minute, 9).says("first seen").run(time.Minute).wants(2, true)
	// Where new pods come too late, the fleet may be there for peaks that have yet to be seen.
	newLearner(t, 9, "latencyTarget=40s").startedIn(time.Minute).flow(2, 10*time.Second).stays(15*time.Minute, 9)
}

func TestAnOutageTeachesNothing(t *testing.T) {
	w := newLearner(t, 4, "latencyTarget=5m").follow(time.Minute).flow(4, 10*time.Second).run(time.Hour)
	before := w.last.Learned.ServiceTime()
	w.Queue = signal.Queue{Status: signal.Failed("down")}
	w.stays(time.Hour, 4).faults(true)
	// The first reading afterwards counts the whole hour's completions.
	w.flow(4, 10*time.Second).Queue.Completed = 1440
	w.sample().flow(4, 10*time.Second).stays(time.Minute, 4)
	if after := w.last.Learned.ServiceTime(); (after - before).Abs() > 50*time.Millisecond {
		t.Errorf("the service time went from %s to %s", before, after)
	}
}

func TestPodsThatAreStartingDoNotCompound(t *testing.T) {
	w := newLearner(t, 0, "latencyTarget=10m", "serviceTime=30s", "startupTime=3m").follow(3 * time.Minute).sample()
	first := w.queue(200, 0).sample().last.Replicas
	if first < 12 || first > 30 {
		t.Fatalf("6000 s of work, with 5 minutes to do it in and more to be expected, got %d replicas", first)
	}
	w.stays(3*time.Minute-tick, first)
}

func TestAServerThatQueuesBeforeItsConcurrencyIsSizedByWhatItRuns(t *testing.T) {
	w := newLearner(t, 2, "latencyTarget=10s", "latencyKind=firstToken", "concurrency=256").flow(40, 10*time.Second)
	w.Queue.Waiting, w.Queue.OldestAge = 60, 15*time.Second
	if w.run(5 * time.Minute).says("a replica fills at 20 requests"); w.last.Replicas < 4 {
		t.Errorf("100 requests at 20 a replica:\n%s", w.told())
	}
}

func TestOnePodsQueueDoesNotMakeTheOthersLookFull(t *testing.T) {
	w := newLearner(t, 8, "latencyTarget=10s", "latencyKind=firstToken", "concurrency=32").flow(32, 10*time.Second)
	w.run(5 * time.Minute)
	w.Queue.Waiting, w.Queue.OldestAge, w.Queue.FullPodRuns = 32, 15*time.Second, 32
	w.run(25 * time.Second)
	w.Queue.Waiting, w.Queue.OldestAge, w.Queue.FullPodRuns = 0, 0, 0
	w.run(time.Minute).never("a replica fills at")
}

func drawLearner(t *rapid.T) *world {
	pick := func(key string, values ...string) string { return key + "=" + rapid.SampledFrom(values).Draw(t, key) }
	w := newLearner(t, rapid.IntRange(0, 40).Draw(t, "replicas"), pick("latencyTarget", "1ms", "2s", "1m", "1h"),
		pick("concurrency", "0.5", "1", "64"), pick("latencyKind", "request", "firstToken"), pick("serviceTime", "", "1ms", "20s"),
		pick("gpuMemorySource", "", "pods"), pick("activationQueueDepth", "0", "10"), pick("scaleDownCooldown", "", "", "1m"),
		pick("startupTime", "0s", "2m"))
	return w.follow(time.Duration(rapid.IntRange(0, 300).Draw(t, "coldStart")) * time.Second)
}

// drawCounters adds what learned sizing reads to drawHistory's signals.
func drawCounters(t *rapid.T, w *world) {
	completed := rapid.SampledFrom([]float64{0, 0.1, 3, 500}).Draw(t, "completed")
	seesRunning, seesCompleted := rapid.Bool().Draw(t, "seesRunning"), rapid.Bool().Draw(t, "seesCompleted")
	age := time.Duration(rapid.IntRange(0, 600).Draw(t, "age")) * time.Second
	jump := rapid.SampledFrom([]time.Duration{0, 0, -tick, -time.Hour, 20 * time.Second, time.Hour}).Draw(t, "jump")
	samples := 0
	w.react = func(w *world) {
		w.Queue.Completed, w.Queue.SeesRunning, w.Queue.SeesCompleted, w.Queue.OldestAge = completed, seesRunning, seesCompleted, age
		w.Latency.Finished = []signal.Bucket{{Above: w.Latency.Above, AtMost: w.Latency.AtMost, Count: completed}}
		if samples++; samples%7 == 0 {
			w.now = w.now.Add(jump)
		}
	}
}

func TestLearnedAnswersAreAlwaysSane(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawLearner(t)
		drawCounters(t, w)
		drawHistory(t, w, func(before int) {
			d, q := w.last, w.Queue
			w.shrinksOnlyOnEvidence(before)
			switch {
			case d.Replicas < 0 || d.Replicas > 2_000_000 || d.Learned.ServiceTime() < 0 || d.Learned.StartupTime() < 0:
				t.Fatalf("%d replicas, having learned %+v", d.Replicas, *d.Learned)
			case strings.Contains(d.Learned.Reason()+d.Votes[0].Reason+d.Votes[1].Reason, "NaN") || strings.Contains(d.Learned.Reason(), " -"):
				t.Fatalf("%s", w.told())
			case q.State == signal.Known && q.Running > 0 && d.Fault == "" && (!d.Active || d.Replicas == 0):
				t.Fatalf("asleep while work runs:\n%s", w.told())
			}
		})
		first := policy.Decide(w.config, new(w.state), new(w.observation()), w.now)
		if again := policy.Decide(w.config, new(w.state), new(w.observation()), w.now); !reflect.DeepEqual(first, again) {
			t.Fatalf("Decide changed its input: %+v, then %+v", first, again)
		}
	})
}

func TestLearnedIdleReachesZeroOrExplainsTheWarmPod(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawLearner(t)
		drawCounters(t, w)
		drawHistory(t, w, func(int) {})
		w.react, w.Latency = nil, signal.Latency{Status: signal.Nothing("idle")}
		w.flow(0, time.Second).memory(0.9).sample()
		// An average takes a number of its spans to fade, and a span is a service time and more.
		wait := time.Hour + 10*w.last.Learned.ServiceTime()
		w.config.Interval = wait / 200
		for range 400 {
			w.sample().now = w.now.Add(wait/200 - tick)
		}
		if w.last.Active {
			w.wants(1, true).says("kept warm because a cold start would miss the target")
		}
	})
}

func TestLearnedSizingSettlesUnderSteadyLoad(t *testing.T) {
	for _, running := range []int{1, 7, 150} {
		for _, target := range []string{"10s", "80s", "15m"} {
			w := newLearner(t, running, "latencyTarget="+target)
			w.follow(time.Minute).flow(float64(running), 5*time.Second).settles()
			if got := w.last.Replicas; got < running || got > running*5/4+2 {
				t.Errorf("%d replicas for a load of %d:\n%s", got, running, w.told())
			}
		}
	}
}

func TestTheFleetDoesNotShrinkIntoAFullCache(t *testing.T) {
	w := newLearner(t, 4, "latencyTarget=2s", "latencyKind=firstToken", "concurrency=256", "gpuMemorySource=pods").follow(time.Minute)
	// The requests would fit in one replica's slots, and fill two caches.
	w.react = func(w *world) { w.memory(min(2/float64(w.Fleet.Ready), 1)) }
	w.flow(40, 10*time.Second).run(30*time.Minute).stays(time.Hour, 3).says("KV cache")
}

func TestPreallocatedMemoryBuysNothingForLongInLearnedSizing(t *testing.T) {
	settled := func(used float64) int {
		w := newLearner(t, 6, "latencyTarget=20s", "concurrency=4", "gpuMemorySource=pods").follow(time.Minute)
		return w.flow(20, 5*time.Second).memory(used).run(time.Hour).last.Replicas
	}
	if full, empty := settled(0.95), settled(0.1); full != empty {
		t.Errorf("%d replicas with memory stuck at 95%%, and %d at 10%%", full, empty)
	}
}
