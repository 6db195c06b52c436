package policy_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
)

// TestMain fixes the seed; -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func drawWorld(t *rapid.T) *world {
	w := newWorld(t, rapid.IntRange(0, 40).Draw(t, "replicas"), "latencyTarget=2s", "gpuMemorySource=pods",
		fmt.Sprint("queueTarget=", rapid.IntRange(1, 20).Draw(t, "queueTarget")),
		fmt.Sprint("activationQueueDepth=", rapid.IntRange(0, 20).Draw(t, "activation")),
		"scaleDownCooldown="+rapid.SampledFrom([]string{"0s", "1m", "5m"}).Draw(t, "cooldown"))
	return w.follow(time.Duration(rapid.IntRange(0, 300).Draw(t, "coldStart")) * time.Second)
}

func drawSignals(t *rapid.T, w *world) {
	status := rapid.SampledFrom([]signal.Status{
		signal.OK(), signal.OK(), signal.OK(), signal.Nothing("none"), signal.Failed("down"), signal.Incomplete("some"),
	})
	amount := rapid.OneOf(rapid.Just(0.0), rapid.Float64Range(0, 300), rapid.Float64Range(0, 30),
		rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), -1, 1e300}))
	w.queue(amount.Draw(t, "waiting"), amount.Draw(t, "running"))
	w.p99(time.Duration(rapid.IntRange(-1, 6000).Draw(t, "p99")) * time.Millisecond).memory(amount.Draw(t, "memory") / 30)
	w.Queue.Status, w.Latency.Status, w.Memory.Status = status.Draw(t, "queue"), status.Draw(t, "latency"), status.Draw(t, "gpu")
}

// fleetSight is how much the policy is shown of the fleet.
type fleetSight string

const (
	counted fleetSight = "counted"
	// unknown is an outage of the API server.
	unknown fleetSight = "unknown"
	// assumed is a server without Kubernetes access.
	assumed fleetSight = "assumed"
)

// drawSight shows the fleet through outages of the API server, or never.
func drawSight(t *rapid.T) *rapid.Generator[fleetSight] {
	if rapid.IntRange(0, 3).Draw(t, "noKubernetes") == 0 {
		return rapid.Just(assumed)
	}
	return rapid.SampledFrom([]fleetSight{counted, counted, counted, unknown})
}

// drawHistory plays random signals and fleet states, and calls check after each sample with the fleet's
// size before it. It leaves the fleet in sight, if it ever is.
func drawHistory(t *rapid.T, w *world, check func(before int)) {
	sight := drawSight(t)
	defer func() {
		if w.sight == unknown {
			w.sight = counted
		}
	}()
	for range rapid.IntRange(1, 12).Draw(t, "phases") {
		drawSignals(t, w)
		w.sight = sight.Draw(t, "fleet")
		for range rapid.IntRange(1, 80).Draw(t, "samples") {
			before := w.Fleet.Wanted
			w.sample()
			check(before)
		}
	}
}

// shrinksOnlyOnEvidence checks the sample that took the fleet from before to its present size.
func (w *world) shrinksOnlyOnEvidence(before int) {
	w.t.Helper()
	d := w.last
	switch {
	case w.sight == assumed:
		// The policy cannot know the real size, only the one that it assumes.
		if w.Queue.State == signal.Unknown && d.Replicas < d.Current {
			w.t.Fatalf("an unknown queue shrank an assumed %d to %d:\n%s", d.Current, d.Replicas, w.told())
		}
	case w.sight == unknown || w.Queue.State == signal.Unknown:
		if w.Fleet.Wanted < before || w.sight == counted && d.Replicas < before {
			w.t.Fatalf("an unknown queue or fleet shrank %d to %d:\n%s", before, d.Replicas, w.told())
		}
	}
}

func TestJobsFollowTheQueueAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		if rapid.Bool().Draw(t, "learned") {
			w = drawLearner(t)
			drawCounters(t, w)
		}
		w.Fleet.Job = &signal.JobScaling{RunningShare: rapid.SampledFrom([]float64{0, 0.5, 1}).Draw(t, "share")}
		w.sample()
		drawHistory(t, w, func(int) {
			d, q := w.last, w.Queue
			switch {
			case len(d.Holds) > 0 || len(d.Votes) != 1 || d.Replicas != d.Votes[0].Replicas:
				t.Fatalf("more than the queue had a say:\n%s", w.told())
			case q.State == signal.Known && q.Demand() == 0 && d.Active:
				t.Fatalf("active with no work:\n%s", w.told())
			case q.State == signal.Unknown && d.Fault == "" && (q.Waiting == 0 || !q.Partial):
				t.Fatalf("an unknown queue was answered:\n%s", w.told())
			}
		})
	})
}

func TestAnswersAreAlwaysSane(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		drawHistory(t, w, func(before int) {
			d := w.last
			w.shrinksOnlyOnEvidence(before)
			switch {
			case d.Replicas < 0 || d.Replicas > 2_000_000:
				t.Fatalf("%d replicas", d.Replicas)
			case w.Queue.State == signal.Known && w.Queue.Running > 0 && d.Fault == "" && (!d.Active || d.Replicas == 0):
				t.Fatalf("asleep while work runs:\n%s", w.told())
			case len(d.Votes) != 3 || d.Activation == "":
				t.Fatalf("reasons are missing:\n%s", w.told())
			}
		})
	})
}

func TestMoreDemandNeverMeansFewerReplicas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		drawHistory(t, w, func(int) {})
		drawSignals(t, w)
		w.queue(rapid.Float64Range(0, 300).Draw(t, "base"), rapid.Float64Range(0, 300).Draw(t, "running"))
		less := policy.Decide(w.config, new(w.state), new(w.observation()), w.now)
		if again := policy.Decide(w.config, new(w.state), new(w.observation()), w.now); !reflect.DeepEqual(less, again) {
			t.Fatalf("Decide changed its input: %+v, then %+v", less, again)
		}
		w.Queue.Waiting += rapid.Float64Range(0, 300).Draw(t, "more")
		if w.sample(); w.last.Replicas < less.Replicas || less.Active && !w.last.Active {
			t.Fatalf("%v\nbecame\n%s", less.Reasons(), w.told())
		}
	})
}

func TestIdleAlwaysReachesZero(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		drawHistory(t, w, func(int) {})
		drawSignals(t, w)
		w.queue(0, 0).run(16*time.Minute).wants(0, false)
	})
}

// settles wants a fleet that turns round at most twice, to probe a size and go back, and then rests.
func (w *world) settles() {
	w.t.Helper()
	w.run(4 * time.Hour)
	changes, turns := len(w.sizes), 0
	for i := 2; i < changes; i++ {
		if (w.sizes[i] > w.sizes[i-1]) != (w.sizes[i-1] > w.sizes[i-2]) {
			turns++
		}
	}
	if w.run(time.Hour); len(w.sizes) != changes || turns > 2 {
		w.t.Fatalf("the fleet went %v:\n%s", w.sizes, w.told())
	}
}

func TestSteadyLoadSettlesInClosedLoop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t).queue(0, rapid.Float64Range(1, 200).Draw(t, "demand"))
		enough := rapid.Float64Range(1, 40).Draw(t, "enough")
		steepness := rapid.Float64Range(0.5, 12).Draw(t, "steepness")
		// The reading lags as a window does: it shows the worst of the last minute.
		var recent []int
		w.react = func(w *world) {
			recent = append(recent, max(w.Fleet.Ready, 1))
			fewest := slices.Min(recent[max(len(recent)-12, 0):])
			w.p99(time.Duration(min(2*math.Pow(enough/float64(fewest), steepness), 1e6) * float64(time.Second)))
		}
		w.settles()
	})
}

func TestASignalThatReplicasCannotImproveBuysNoneForLong(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		needed := rapid.IntRange(1, 40).Draw(t, "needed")
		w := newWorld(t, needed, "latencyTarget=2s", "gpuMemorySource=pods").queue(0, float64(needed))
		w.follow(time.Duration(rapid.IntRange(0, 600).Draw(t, "coldStart")) * time.Second)
		w.p99(time.Duration(rapid.IntRange(1, 9000).Draw(t, "p99")) * time.Millisecond).memory(rapid.Float64Range(0, 1).Draw(t, "memory"))
		w.run(30*time.Minute).stays(2*time.Hour, needed)
	})
}
