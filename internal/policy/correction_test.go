package policy_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

func (w *world) hadSizes(want ...int) *world {
	w.t.Helper()
	if !slices.Equal(w.sizes, want) {
		w.t.Fatalf("the fleet went %v, want %v:\n%s", w.sizes, want, w.told())
	}
	return w
}

func TestTheBands(t *testing.T) {
	for _, c := range []struct {
		name    string
		p99     time.Duration
		memory  float64
		waiting float64
		want    int
	}{
		{"latency above", 2401 * time.Millisecond, 0.7, 0, 10},
		{"latency on the upper edge", 2400 * time.Millisecond, 0.1, 0, 8},
		{"latency inside", 1300 * time.Millisecond, 0.1, 0, 8},
		{"both below", time.Second, 0.5, 0, 7},
		{"latency below but work waits", time.Second, 0.5, 1, 8},
		{"memory above", time.Second, 0.86, 0, 10},
		{"memory on the upper edge", time.Second, 0.85, 0, 8},
		{"memory on the lower edge", time.Second, 0.6, 0, 8},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, 8, "queueTarget=10", "latencyTarget=2s", "gpuMemorySource=pods")
			w.queue(c.waiting, 50-c.waiting).p99(c.p99).memory(c.memory).run(6*time.Minute).wants(c.want, true)
		})
	}
}

func TestAVoteNeedsTheBucketsToProveIt(t *testing.T) {
	for _, c := range []struct {
		target             string
		p99, above, atMost time.Duration
		want               int
		says               string
	}{
		{"90s", time.Minute, time.Minute, signal.Unbounded, 8, "p99 above 1m0s"},
		{"50s", time.Minute, time.Minute, signal.Unbounded, 10, "one step up"},
		{"100ms", 297 * time.Millisecond, 0, 300 * time.Millisecond, 8, "p99 at most 300ms"},
		{"60s", 119 * time.Second, time.Minute, 2 * time.Minute, 8, "too wide"},
	} {
		w := newWorld(t, 8, "queueTarget=10", "latencyTarget="+c.target).queue(0, 50)
		w.Latency = signal.Latency{Status: signal.OK(), Value: c.p99, Above: c.above, AtMost: c.atMost}
		w.sample().says(c.says).run(6*time.Minute).wants(c.want, true)
	}
}

func TestStepsClearTheTolerance(t *testing.T) {
	newWorld(t, 20, "queueTarget=10", "latencyTarget=2s").queue(0, 150).p99(4*time.Second).sample().wants(24, true)

	w := newWorld(t, 22, "queueTarget=10", "latencyTarget=2s").queue(0, 150).p99(4 * time.Second)
	w.Fleet.Ready = 20
	w.sample().wants(25, true)

	w = newWorld(t, 23, "queueTarget=10", "latencyTarget=2s").queue(0, 120).p99(time.Second).follow(0)
	w.run(5*time.Minute).hadSizes(23).run(5*time.Minute).hadSizes(23, 20).run(5*time.Minute).hadSizes(23, 20, 17)
}

func TestLoadingPodsDoNotCompound(t *testing.T) {
	w := newWorld(t, 2, "queueTarget=10", "latencyTarget=2s").queue(20, 20).p99(4 * time.Second).follow(5 * time.Minute)
	// The window still holds the smaller fleet's slow requests for a while after the pods are ready.
	w.stays(5*time.Minute+50*time.Second, 4).p99(2*time.Second).stays(time.Hour, 4)
	w.queue(40, 20).sample().wants(6, true)
}

func TestStepsContinueWhileTheyHelp(t *testing.T) {
	w := newWorld(t, 6, "queueTarget=10", "gpuMemorySource=pods").queue(0, 50).follow(2 * time.Minute)
	w.react = func(w *world) { w.memory(5.9 / float64(w.Fleet.Ready)) }
	w.run(2*time.Hour).hadSizes(6, 8)

	w = newWorld(t, 5, "queueTarget=10", "latencyTarget=2s").queue(0, 50).follow(2 * time.Minute)
	w.react = func(w *world) { w.p99(22 * time.Second / time.Duration(w.Fleet.Ready)) }
	w.run(2*time.Hour).hadSizes(5, 6, 8, 10)
}

func TestPreallocatedMemoryIsMutedEvenWhileLatencyHolds(t *testing.T) {
	w := newWorld(t, 5, "queueTarget=10", "latencyTarget=2s", "gpuMemorySource=pods").follow(time.Minute)
	w.queue(0, 50).p99(2*time.Second).memory(0.9).run(6*time.Hour).hadSizes(5, 6, 5).says("gpuMemory is muted")
	// A marked rise in demand earns it another try.
	w.queue(0, 80).run(6*time.Hour).hadSizes(5, 6, 5, 8, 10, 8)
}

func TestSlowRequestsAreReportedAsAnUnreachableTarget(t *testing.T) {
	w := newWorld(t, 5, "queueTarget=10", "latencyTarget=2s").follow(time.Minute).queue(0, 50).p99(9 * time.Second)
	if w.run(time.Hour).hadSizes(5, 6, 5); !w.last.TargetUnreachable {
		t.Fatal("TargetUnreachable is not set")
	}
	if w.p99(2 * time.Second).sample(); w.last.TargetUnreachable {
		t.Fatal("TargetUnreachable outlived its cause")
	}
}

func TestStepsThatHelpedSurviveOneThatDidNot(t *testing.T) {
	w := newWorld(t, 5, "queueTarget=10", "latencyTarget=2s").follow(time.Minute).queue(0, 50)
	w.react = func(w *world) { w.p99(24 * time.Second / time.Duration(min(w.Fleet.Ready, 6))) }
	w.run(6*time.Hour).hadSizes(5, 6, 8, 6)
}

func TestAStepThatNeverStartsIsNotRepeatedOnTop(t *testing.T) {
	newWorld(t, 5, "queueTarget=10", "latencyTarget=2s").follow(24*time.Hour).queue(0, 50).p99(9*time.Second).stays(3*time.Hour, 6)
}

func TestIdleSignalsPinNothing(t *testing.T) {
	w := newWorld(t, 7, "latencyTarget=2s", "gpuMemorySource=pods").follow(0)
	w.memory(0.9).p99(time.Minute).run(6*time.Minute).wants(0, false)
	newWorld(t, 7, "latencyTarget=2s").follow(0).run(6*time.Minute).wants(0, false).says("latency abstains")
}

func TestSilentHistogramsDoNotHideAGrowingQueue(t *testing.T) {
	newWorld(t, 2, "queueTarget=5", "latencyTarget=2s").queue(40, 0).sample().wants(8, true)
}

func TestAnUnknownCorrectionHoldsForALimitedTime(t *testing.T) {
	w := newWorld(t, 6, "gpuMemorySource=pods").follow(0)
	w.Memory.Status = signal.Failed("no such metric")
	w.stays(15*time.Minute, 6).faults(false).says("no such metric")
	w.sample().wants(0, false).says("gpuMemory has been unknown for over 15m")
}

func TestAKnownSignalGrowsTheFleetWhileTheQueueIsUnknown(t *testing.T) {
	w := newWorld(t, 5, "latencyTarget=2s").queue(0, 5).p99(2 * time.Second).run(10 * time.Minute)
	w.Queue = signal.Queue{Status: signal.Failed("down")}
	w.sample().faults(true).p99(4*time.Second).sample().wants(6, true).faults(false)
}

func TestARollingUpdateMovesNothing(t *testing.T) {
	w := newWorld(t, 8, "queueTarget=10", "latencyTarget=2s").queue(0, 50).p99(2 * time.Second).run(10 * time.Minute)
	for _, ready := range []int{6, 10, 7, 9, 8} {
		w.Fleet.Ready = ready
		w.stays(6*time.Minute, 8)
	}
}

func TestAStepThatLowersDemandDoesNotUndoItself(t *testing.T) {
	w := newWorld(t, 2, "queueTarget=10", "latencyTarget=2s").follow(time.Minute)
	w.react = func(w *world) {
		w.queue(0, 24/float64(w.Fleet.Ready)).p99(6 * time.Second / time.Duration(w.Fleet.Ready))
	}
	w.run(3*time.Hour).hadSizes(2, 3)
	w.react = nil
	w.queue(0, 1).run(10*time.Minute).wants(2, true)
}

func TestAShorterQueueShowsWhatAFullCacheCannot(t *testing.T) {
	w := newWorld(t, 10, "queueTarget=10", "gpuMemorySource=pods").follow(time.Minute)
	w.react = func(w *world) {
		ready := float64(w.Fleet.Ready)
		running := min(7*ready, 100)
		w.queue(100-running, running).memory(min(14/ready, 0.99))
	}
	w.run(3*time.Hour).hadSizes(10, 12, 15, 18)
}

func TestNoiseBuysNoReplicasForGood(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, 10, "queueTarget=5", "latencyTarget=2s").follow(time.Minute).queue(0, 50)
		samples, replicas := 0, 0
		w.react = func(w *world) {
			if samples%12 == 0 {
				w.p99(8*time.Second + time.Duration(random.Int64N(int64(4*time.Second))))
			}
			samples, replicas = samples+1, replicas+w.Fleet.Wanted
		}
		if w.run(6 * time.Hour); replicas > 11*samples {
			t.Errorf("seed %d: %.1f replicas on average, where 10 do as well: %v", seed, float64(replicas)/float64(samples), w.sizes)
		}
	}
}

func TestAFailedStepSparesWhatTheOtherSignalEarned(t *testing.T) {
	w := newWorld(t, 10, "queueTarget=5", "latencyTarget=2s", "gpuMemorySource=pods").follow(time.Minute).queue(0, 50).p99(10 * time.Second)
	w.react = func(w *world) { w.memory(9.5 / float64(w.Fleet.Ready)) }
	w.run(3*time.Hour).hadSizes(10, 12)
}

func TestHoldingDoesNotAdoptSurgePods(t *testing.T) {
	w := newWorld(t, 20, "queueTarget=10", "latencyTarget=2s").queue(0, 200).p99(2*time.Second).stays(10*time.Minute, 20)
	for _, adopted := range []int{21, 22, 20} {
		w.Fleet.Wanted, w.Fleet.Ready = adopted, adopted
		w.stays(time.Minute, 20)
	}
}

func TestALatencyOutageDoesNotUseUpTheCooldown(t *testing.T) {
	w := newWorld(t, 8, "queueTarget=10", "latencyTarget=2s").follow(0).queue(0, 40).p99(2 * time.Second).run(10 * time.Minute)
	w.Latency.Status = signal.Failed("down")
	w.stays(6*time.Minute, 8).Latency.Status = signal.Nothing("too few")
	w.stays(5*time.Minute, 8).sample().wants(4, true)
}
