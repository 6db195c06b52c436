package policy_test

import (
	"math"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/signal"
)

func TestQueueCount(t *testing.T) {
	for _, c := range []struct {
		target           string
		waiting, running float64
		want             int
	}{
		{"5", 20, 0, 4}, {"5", 20, 1, 5}, {"5", 1, 0, 1}, {"0.7", 21, 0, 30}, {"1", 0, 12, 12}, {"0.001", 1e14, 0, 1_000_000},
	} {
		newWorld(t, 0, "queueTarget="+c.target).queue(c.waiting, c.running).sample().wants(c.want, true)
	}
}

func TestActivationIsApartFromScaling(t *testing.T) {
	w := newWorld(t, 0, "queueTarget=10", "activationQueueDepth=50").follow(0)
	w.queue(40, 0).sample().wants(4, false).says("not above activationQueueDepth 50")
	w.queue(50, 0).sample().wants(5, false)
	w.queue(51, 0).sample().wants(6, true)
	// Once awake it drains the queue, far below the threshold.
	w.queue(3, 0).run(time.Hour).wants(1, true)
	w.queue(0, 0).run(5*time.Minute).wants(0, false)
	w.queue(40, 0).sample().wants(4, false)
	w.queue(0, 0).sample().wants(0, false)
}

func TestAnOldItemWakesBelowTheThreshold(t *testing.T) {
	keys := []string{"activationQueueDepth=50", "activationMaxWait=2m"}
	newWorld(t, 0, keys...).queue(1, 0).run(2*time.Minute).wants(1, false).sample().wants(1, true)

	w := newWorld(t, 0, keys...).queue(1, 0)
	w.Queue.OldestAge = 3 * time.Minute
	w.sample().wants(1, true).says("waited 3m")
}

func TestRunningWorkWakesBelowTheThreshold(t *testing.T) {
	newWorld(t, 0, "activationQueueDepth=50").queue(0, 1).sample().wants(1, true)
}

func TestAJobThatOutlastsTheCooldownKeepsItsPod(t *testing.T) {
	newWorld(t, 1).follow(0).queue(0, 1).stays(20*time.Minute, 1).queue(0, 0).run(5*time.Minute).wants(0, false)
}

func TestRunningWorkIsAFloorButBuysNothing(t *testing.T) {
	newWorld(t, 5, "queueTarget=10", "concurrency=1").follow(0).queue(0, 4).run(time.Hour).wants(4, true).says("4 running")
	newWorld(t, 2, "queueTarget=10", "concurrency=1").follow(0).queue(0, 4).stays(time.Hour, 2)
}

func TestWorkBetweenSamplesKeepsTheWorkloadAwake(t *testing.T) {
	for _, moved := range []signal.Queue{{Completed: 1}, {Arrived: 1}, {Progressed: true}} {
		moved.Status = signal.OK()
		w := newWorld(t, 0).follow(0)
		for range 30 {
			w.Queue = moved
			w.sample().wants(1, true).queue(0, 0).stays(55*time.Second, 1)
		}
	}
}

func TestNoisyDemandNeverShrinksInsideTheCooldown(t *testing.T) {
	w := newWorld(t, 0, "queueTarget=10").follow(0)
	for i, demand := range []float64{50, 70, 60, 75, 65, 80, 70} {
		w.queue(demand, 0).stays(15*time.Second, []int{5, 7, 7, 8, 8, 8, 8}[i])
	}
	hold := w.last.Holds[0]
	if want := w.now.Add(5*time.Minute - 20*time.Second); hold.Kind != guard.Cooldown || !hold.Until.Equal(want) {
		t.Fatalf("got %+v, want a cooldown until %s", hold, want)
	}
	w.run(5*time.Minute).wants(7, true)
}

func TestANewTriggerKeepsRunningReplicasForOneCooldown(t *testing.T) {
	newWorld(t, 7).stays(5*time.Minute, 7).says("first seen").sample().wants(0, false).run(time.Hour).wants(0, false)
}

func TestABrokerRestartHoldsForOneCooldown(t *testing.T) {
	w := newWorld(t, 6).queue(0, 2).run(10*time.Minute).wants(2, true).queue(0, 0)
	w.Queue.DataLoss = "the broker restarted"
	w.sample().wants(6, true).says("broker restarted").queue(0, 0).stays(5*time.Minute-tick, 6).sample().wants(0, false)
}

func TestTheFirstPodIsNotAbandoned(t *testing.T) {
	w := newWorld(t, 0, "scaleDownCooldown=30s").follow(400 * time.Second)
	w.queue(1, 0).run(30*time.Second).queue(0, 0).stays(370*time.Second, 1).says("first pod").run(time.Minute).wants(0, false)

	w = newWorld(t, 0, "scaleDownCooldown=30s").follow(24 * time.Hour)
	w.queue(1, 0).sample().queue(0, 0).stays(15*time.Minute-tick, 1).sample().wants(0, false)
}

func TestPodsThatAllRestartAreKeptUntilTheDeadline(t *testing.T) {
	w := newWorld(t, 4).queue(0, 4).run(10 * time.Minute)
	w.Fleet.Ready, w.Queue = 0, signal.Queue{Status: signal.Nothing("only starting pods")}
	w.stays(15*time.Minute, 4).sample().wants(0, false)
}

func TestAStuckPodIsNamedAndBlocksNothing(t *testing.T) {
	w := newWorld(t, 6, "latencyTarget=2s").queue(0, 2).p99(500 * time.Millisecond).follow(0)
	w.readyAt[5] = w.now.Add(24 * time.Hour)
	w.Fleet.Pods = []signal.Pod{{Name: "worker-5", Stuck: "Unschedulable"}}
	w.sample().says("pod worker-5 is not starting: Unschedulable").run(time.Hour).wants(2, true)
}

func TestWithNothingToCountAnAnswerIsReachedAfterStartupTime(t *testing.T) {
	w := newWorld(t, 0, "scaleDownCooldown=10s", "startupTime=1m")
	w.Fleet = signal.Fleet{Status: signal.Nothing("no access")}
	w.sample().wants(0, false)
	w.queue(3, 0).sample().wants(3, true).queue(0, 0).stays(tick, 3).stays(50*time.Second, 1).sample().wants(0, false)
}

func TestAnUnknownQueueHoldsAndStopsTheCooldown(t *testing.T) {
	w := newWorld(t, 8).queue(0, 8).run(10 * time.Minute)
	w.Queue = signal.Queue{Status: signal.Failed("empty result")}
	w.stays(time.Hour, 8).faults(true).says("empty result")
	w.queue(0, 0).stays(5*time.Minute-tick, 8).faults(false).sample().wants(0, false)
}

func TestAnOverdueReadingIsAnsweredAndShrinksNothing(t *testing.T) {
	w := newWorld(t, 8).queue(0, 8).run(10*time.Minute).queue(0, 0).stays(5*time.Minute-tick, 8)
	w.Queue.Overdue = true
	w.stays(time.Minute, 8).faults(false).says("overdue")
	w.queue(0, 0).sample().wants(0, false)
}

func TestAPartialQueueMayOnlyGrow(t *testing.T) {
	w := newWorld(t, 4).queue(0, 4).run(10*time.Minute).queue(0, 2)
	w.Queue.Status = signal.Incomplete("2 of 4 pods are silent")
	w.stays(10*time.Minute, 4).faults(true)
	w.Queue.Waiting = 7
	w.sample().wants(9, true).faults(false).says("at least 7 waiting")
}

func TestImpossibleValuesAreUnknown(t *testing.T) {
	for _, value := range []float64{math.NaN(), math.Inf(1), -1} {
		newWorld(t, 3).queue(value, 0).stays(time.Hour, 3).faults(true)
	}
}

func TestAnUnreachableAPIServerShrinksNothing(t *testing.T) {
	w := newWorld(t, 5).queue(0, 5).run(10 * time.Minute)
	w.Fleet = signal.Fleet{Status: signal.Failed("the API server is away")}
	w.queue(0, 0).stays(time.Hour, 5).faults(false).says("the API server is away").queue(9, 0).sample().wants(9, true)

	w = newWorld(t, 0).queue(2, 0)
	w.Fleet = signal.Fleet{Status: signal.Failed("the API server is away")}
	w.sample().faults(true)
}

func TestAClockJumpRunsOutNoHold(t *testing.T) {
	for _, jump := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		w := newWorld(t, 6).queue(6, 0).run(10*time.Minute).queue(0, 0)
		w.now = w.now.Add(jump)
		w.stays(4*time.Minute, 6).run(2*time.Minute).wants(0, false)
	}
}

func TestAScaledJobGetsWhatItsStrategyNeeds(t *testing.T) {
	for share, want := range map[float64]int{1: 2, 0: 1} {
		w := newWorld(t, 1, "latencyTarget=1s").queue(1, 1).p99(time.Minute)
		w.Fleet.Job = &signal.JobScaling{RunningShare: share}
		w.sample().wants(want, true)
		w.Queue.Running, w.Queue.SeesRunning = 0, false
		w.sample().wants(want, true)
		w.queue(0, 0).Queue.Completed = 2
		w.sample().wants(0, false)
		w.Queue.Status = signal.Failed("down")
		w.sample().faults(true)
	}
}

func TestSpareBusyPods(t *testing.T) {
	for _, c := range []struct {
		running    float64
		busy, want int
		problem    string
	}{{3, 3, 3, ""}, {1, 1, 1, ""}, {9, 9, 4, ""}, {1, 0, 4, "unknown"}, {0, 0, 1, "unknown"}} {
		w := newWorld(t, 4, "queueTarget=100", "scaleDownCooldown=0", "protectBusyPods=true").queue(1, c.running)
		w.Busy = signal.BusyPods{Count: c.busy, Problem: c.problem}
		w.sample().wants(c.want, true)
	}
}

func TestGrowthOnAPartialQueueLastsUntilKEDAAsks(t *testing.T) {
	w := newWorld(t, 0).queue(8, 0)
	w.Fleet, w.Queue.Status = signal.Fleet{Status: signal.Nothing("no access")}, signal.Incomplete("a gateway is silent")
	w.stays(10*time.Minute, 8).faults(false)
}

func TestKnownWorkWakesAListOfSilentAddresses(t *testing.T) {
	w := newWorld(t, 2, "queueTarget=5")
	w.Fleet.Addresses, w.Fleet.Ready, w.Queue.Status = true, 0, signal.Incomplete("the pods refuse connections")
	w.sample().faults(true).Queue.Waiting = 3
	w.sample().wants(2, true).faults(false)
}

func TestRunningWorkProvesReplicasThatNothingCanCount(t *testing.T) {
	for _, sizing := range [][]string{{"queueTarget=10", "concurrency=1"}, {"queueTarget=", "concurrency=1", "latencyTarget=1h"}} {
		w := newWorld(t, 0, sizing...).queue(0, 20)
		w.Fleet = signal.Fleet{Status: signal.Nothing("no access")}
		w.stays(20*time.Minute, 20)
	}
}
