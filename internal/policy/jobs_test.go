package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
)

func (b *broker) isProbing() bool {
	return strings.Contains(b.last.Votes[0].Reason, "probe")
}

func TestIdlePodsBesideWaitingWorkHoldTheFleetUntilTheProbeGetsWork(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := drawBroker(t, seesAll, seesCounts, seesTotal)
		b.limit, b.spread, b.waiting = rapid.IntRange(1, 8).Draw(t, "limit"), 0.9, 5000
		if b.config.Traits.AssumesRunning {
			// A total alone shows only one pod that works by itself, on jobs of like length.
			b.limit, b.spread = 1, 0.25
		}
		b.run(25*time.Minute, nil)
		b.run(10*time.Minute, func() {
			b.require(b.last.Replicas == b.limit+1 && len(b.last.Warnings) > 0, "one probe and a warning are wanted")
		})

		b.limit = 0
		within := 2 * time.Second
		if b.config.Traits.AssumesRunning {
			within = 3 * b.mean
		}
		grew := false
		b.run(within, func() { grew = grew || b.last.Replicas > 20 })
		b.require(grew, "the fleet must grow once the probe has work")
	})
}

func TestARealBacklogIsNeverTakenForIdlePods(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := drawBroker(t, seesAll, seesCounts, seesTotal, seesWaiting)
		b.slots, b.prefetch = rapid.IntRange(1, 4).Draw(t, "slots"), rapid.IntRange(0, 8).Draw(t, "prefetch")
		b.loading = rapid.SampledFrom([]time.Duration{0, time.Minute, 12 * time.Minute}).Draw(t, "loading")
		b.pause = rapid.SampledFrom([]time.Duration{0, time.Second, 20 * time.Second}).Draw(t, "pause")
		b.mean = rapid.SampledFrom([]time.Duration{time.Second, 8 * time.Second, 2 * time.Minute, 20 * time.Minute}).Draw(t, "mean")
		b.spread = rapid.SampledFrom([]float64{0, 0.3, 0.95}).Draw(t, "spread")
		if rapid.Bool().Draw(t, "oneIsWarm") {
			b.pods = []*brokerPod{{}}
		}
		for range 3 {
			b.waiting += rapid.IntRange(1, 2000).Draw(t, "burst")
			b.run(drawSeconds(t, "spell", 60, 1800), func() { b.require(!b.isProbing(), "more pods would help") })
		}
	})
}

// Busy pods that are out of step end jobs at even gaps, as one pod does that works alone.
func TestJobsThatEndAtASteadyBeatAreNoSignOfOnePod(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBroker(t, rapid.SampledFrom([][]string{seesTotal, seesWaiting}).Draw(t, "source"), "queueTarget=1")
		b.mean, b.waiting = 8*time.Second, rapid.IntRange(0, 3).Draw(t, "shortJobs")
		b.run(23*time.Second, nil)

		beat := rapid.Int64Range(5, 30).Draw(t, "beat")
		b.mean = time.Duration(float64(beat)*rapid.Float64Range(4, 40).Draw(t, "busyPods")) * time.Second
		b.spread = rapid.SampledFrom([]float64{0, 0.005, 0.03}).Draw(t, "spread")
		for range 2 {
			b.run(30*time.Minute, func() {
				if b.now.Unix()%beat == 0 {
					b.waiting++
				}
				b.require(!b.isProbing(), "more pods would help")
			})
			b.waiting += rapid.SampledFrom([]int{0, 1000}).Draw(t, "backlog")
			if rapid.Bool().Draw(t, "restarts") {
				b.decider = policy.Decider{}
			}
		}
	})
}

func TestOnePodThatTakesNoWorkIsNoLimit(t *testing.T) {
	b := newBroker(t, seesCounts, "queueTarget=50")
	b.waiting = 60
	b.run(2*time.Second, nil)
	b.pods[1].freeAt = b.now.Add(time.Hour)
	b.run(4*time.Minute, nil)
	b.waiting = 500
	b.run(time.Second, nil)
	b.require(b.last.Replicas > 9, "a backlog must still grow the fleet")
}

func TestARestartKeepsTheFindingThatMorePodsDoNotHelp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBroker(t, rapid.SampledFrom([][]string{seesAll, seesTotal}).Draw(t, "source"), "queueTarget=5")
		b.limit, b.spread, b.waiting = 1, 0.2, 5000
		b.run(drawSeconds(t, "before", 1500, 1600), nil)
		restored, err := policy.Restore(b.decider.Save(b.config.Scaling), b.config.Scaling, b.now)
		if err != nil {
			t.Fatal(err)
		}
		b.decider = *restored
		b.run(10*time.Minute, func() { b.require(b.last.Replicas == 2, "one probe is wanted") })
	})
}

func TestABrokenProbeIsJoinedByAnother(t *testing.T) {
	b := newBroker(t, seesCounts, "queueTarget=1")
	b.limit, b.waiting = 1, 5000
	b.run(20*time.Minute, nil)
	b.limit, b.pods[1].freeAt = 0, b.now.Add(24*time.Hour)
	b.run(30*time.Minute, func() { b.require(b.last.Replicas == 2, "nothing shows that the limit has gone") })
	b.run(20*time.Minute, nil)
	b.require(len(b.pods) > 20, "a second probe must find that out")
}

func TestJobsThatAreNotDueYetLeavePodsIdle(t *testing.T) {
	b := newBroker(t, seesAll, "queueTarget=1")
	b.distort = func(q *signal.Queue) { q.Waiting, q.Upcoming = 10, 10 }
	b.run(time.Hour, func() { b.require(b.last.Replicas == 10, "the pods must be ready for them") })
}

func TestRunningWorkEndsOnlyOnEvidence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := drawBroker(t, seesAll, seesCounts, seesTotal)
		b.config.Cooldown, b.config.LearnsCooldown = 0, false
		b.mean, b.waiting = time.Hour, rapid.IntRange(1, 30).Draw(t, "jobs")
		b.run(6*time.Minute, nil)
		before := len(b.pods)

		ways := []string{"while the queue could not be read", "stopped showing running work"}
		if b.config.Traits.SeesCompletions {
			ways = append(ways, "with no completion")
		}
		way := rapid.SampledFrom(ways).Draw(t, "way")
		if way == ways[0] {
			b.distort = func(q *signal.Queue) { *q = signal.Queue{Status: signal.Failed("down")} }
			b.run(drawSeconds(t, "outage", 1, 120), nil)
		}
		b.distort = func(q *signal.Queue) { q.Waiting, q.Running, q.SeesRunning = 0, 0, way != ways[1] }
		b.run(time.Minute, func() {
			b.require(b.last.Active && b.last.Replicas >= before, "the fleet must be held")
		})
		isNamed := func(hold policy.Hold) bool { return strings.Contains(hold.Reason, way) }
		b.require(b.last.Votes[0].Replicas >= before || slices.ContainsFunc(b.last.Holds, isNamed), "the cause must be named")

		b.pods = nil
		b.run(2*time.Hour, nil)
		b.require(!b.last.Active, "the hold must end")
	})
}

func TestWorkThatEndsIsNotLostHoweverLateItIsCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBroker(t, seesAll, "queueTarget=1", "scaleDownCooldown=0s")
		b.spread, b.waiting = 0.9, rapid.IntRange(1, 200).Draw(t, "jobs")
		delayed := make([]float64, rapid.IntRange(0, 25).Draw(t, "delay"))
		b.distort = func(q *signal.Queue) {
			delayed = append(delayed, q.Completed)
			q.Completed, delayed = delayed[0], delayed[1:]
		}
		for b.waiting+b.running() > 0 {
			b.run(time.Second, nil)
		}
		b.run(28*time.Second, nil)
		b.require(!strings.Contains(b.told(), "out of sight"), "nothing may be held once all is counted")
	})
}

func TestAJobsLengthIsLearnedFromHowFastABacklogDrains(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := rapid.SampledFrom([][]string{seesCounts, seesTotal}).Draw(t, "source")
		b := newBroker(t, source, "latencyTarget=10m", "serviceTime=30s")
		b.mean, b.spread = drawSeconds(t, "length", 5, 240), rapid.Float64Range(0, 0.5).Draw(t, "spread")
		b.waiting = rapid.IntRange(40, 200).Draw(t, "jobs")
		for b.waiting+b.running() > 0 {
			b.run(time.Second, nil)
		}
		learned := b.last.Learned.ServiceTime()
		b.require(learned > b.mean*3/4 && learned < b.mean*5/4+time.Second, "the length must be learned")
		if isWarned := strings.Contains(b.told(), "longer than serviceTime"); b.mean > time.Minute && !isWarned {
			t.Fatalf("no warning: %s", b.told())
		}
	})
}

func TestAPurgeAStallAndAFewJobsLeaveNoWrongLength(t *testing.T) {
	for name, disturb := range map[string]func(*broker){
		"a purge": func(b *broker) {
			b.waiting = 20_000
			b.run(2*time.Minute, nil)
			b.waiting = 0
		},
		"a stall": func(b *broker) {
			b.loading, b.waiting = time.Hour, 100
			b.run(2*time.Hour, nil)
			b.loading = 0
		},
		"one long job": func(b *broker) {
			b.mean, b.waiting = 5*time.Minute, 1
			b.run(10*time.Minute, nil)
			b.mean = 30 * time.Second
		},
	} {
		for _, source := range [][]string{seesTotal, seesCounts} {
			b := newBroker(t, source, "latencyTarget=3m", "serviceTime=30s")
			b.spread = 0.5
			disturb(b)
			b.run(30*time.Minute, nil)
			b.run(30*time.Minute, func() {
				if b.random.IntN(4) == 0 {
					b.waiting++
				}
			})
			learned := b.last.Learned.ServiceTime()
			b.require(learned > 18*time.Second && learned < time.Minute, "the length must be about right after "+name)
		}
	}
}

func TestAnEditOfServiceTimeReplacesWhatADrainTaught(t *testing.T) {
	b := newBroker(t, seesTotal, "latencyTarget=3m", "serviceTime=30s")
	b.mean, b.waiting = 5*time.Second, 500
	b.run(time.Hour, nil)
	b.require(strings.Contains(b.told(), "much less time than serviceTime"), "a warning is wanted")
	b.config = newBroker(t, seesTotal, "latencyTarget=3m", "serviceTime=40s").config
	b.run(time.Second, nil)
	b.require(b.last.Learned.ServiceTime() == 40*time.Second, "the key must be believed")
}

func TestAJobInSightDoesNotStretchTheHoldForLostOnes(t *testing.T) {
	b := newBroker(t, seesAll, "queueTarget=1", "scaleDownCooldown=0s")
	b.mean, b.waiting = 10*time.Hour, 3
	b.run(40*time.Second, nil)
	b.pods[1].ends, b.pods[2].ends = nil, nil
	b.run(time.Minute, func() { b.require(b.last.Replicas == 3, "the fleet must be held") })
	b.run(5*time.Minute, nil)
	b.require(b.last.Replicas == 1, "the hold must end")
}

// Each fall of such a count hides many ends and arrivals.
func TestSteadyTrafficOnSlowCountsTeachesNoLength(t *testing.T) {
	b := newBroker(t, seesTotal, "latencyTarget=2m", "serviceTime=5s")
	b.mean = 5 * time.Second
	var scraped signal.Queue
	b.distort = func(q *signal.Queue) {
		if b.now.Unix()%30 == 0 || scraped.State != signal.Known {
			scraped = *q
		}
		*q = scraped
	}
	b.run(10*time.Minute, func() { b.waiting += b.random.IntN(5) })
	b.run(time.Hour, func() {
		b.waiting += b.random.IntN(5)
		b.require(b.last.Learned.ServiceTime() < 10*time.Second, "the length must stay")
	})
}
