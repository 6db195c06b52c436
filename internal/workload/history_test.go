package workload_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/workload"
)

// poll asks about a trigger every 10 s for a while, as KEDA does.
func (r *rig) poll(length time.Duration, keys ...string) (w *workload.Trigger) {
	r.t.Helper()
	for range length / (10 * time.Second) {
		var err error
		if w, err = r.Get(ref("test", "worker", keys...)); err != nil {
			r.t.Fatal(err)
		}
		after(10*time.Second, w)
	}
	return w
}

func (r *rig) takeEvents() (events []string) {
	r.change(func() { events, r.events = r.events, nil })
	return events
}

func TestAWorkloadsHistoryOutlastsAnEditAndCountsNothingTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.redis, r.fleet = queued(0, 3), signal.Fleet{Status: signal.OK(), Wanted: 3, Ready: 3}
		r.poll(10 * time.Minute)
		total := r.poll(20*time.Minute, "activationQueueDepth=2").Workload.History.Total()
		if want := 3.0 * 30 * 60; math.Abs(total.ReplicaSeconds-want) > 6 || math.Abs(total.DesiredSeconds-want) > 6 {
			t.Errorf("got %+v, want %g replica-seconds", total, want)
		}
	})
}

func TestAPausedWorkloadStaysInSightAndAnnouncesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		w := r.poll(time.Minute)
		r.change(func() {
			r.fleet.Paused = true
			r.redis = returns(source.Sample{Queue: queue(9, 0), Warnings: []string{"use acks_late"}})
		})
		after(time.Hour, w)
		if events := r.takeEvents(); len(r.List()) != 1 || len(events) > 0 {
			t.Errorf("an hour into the pause there are %d triggers, and the events %q", len(r.List()), events)
		}
		r.change(func() { r.fleet.Paused = false })
		if after(time.Minute, w); len(r.List()) != 0 {
			t.Error("a trigger that KEDA does not call again outlasted the pause")
		}
	})
}

func TestEventsTellAWakeItsRampAWarningAndTheSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		const cooldown = "scaleDownCooldown=0s"
		w := r.poll(time.Minute, cooldown)
		for waiting := 1; waiting <= 20; waiting++ {
			r.change(func() { r.redis = queued(float64(waiting), 0) })
			after(time.Second, w)
		}
		r.change(func() {
			r.fleet.Wanted, r.fleet.Ready = 20, 20
			r.redis = returns(source.Sample{Queue: queue(0, 20), Warnings: []string{"use acks_late"}})
		})
		r.poll(5*time.Minute, cooldown)
		r.change(func() { r.redis = queued(0, 0) })
		r.poll(time.Minute, cooldown)

		want := []string{
			"Waking: Wants 1 replica (queue: 1 waiting + 0 running at 1 per replica)",
			"ScalingWarning: use acks_late",
			"AnswerChanged: Wants 20 replicas, from 1 (queue: 0 waiting + 20 running at 1 per replica)",
			"Sleeping: Wants no replica (inactive: there is no work)",
		}
		if got := r.takeEvents(); !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestARestartAnnouncesNothingOfARunningFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.redis, r.fleet = queued(0, 3), signal.Fleet{Status: signal.OK(), Wanted: 3, Ready: 3}
		r.poll(10 * time.Minute)
		if events := r.takeEvents(); len(events) > 0 {
			t.Errorf("got %q", events)
		}
	})
}

func TestDebugLogsReadingsThatChangeNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		r := newRig(t, false, func(_ *rig, o *workload.Options) { o.Log = zap.New(core) })
		r.redis = queued(2, 0)
		w := r.get("queueTarget=10")
		after(time.Minute, w)
		before := logs.FilterMessage("sample").Len()
		r.change(func() { r.redis = queued(3, 0) })
		after(time.Minute, w)
		if got := logs.FilterMessage("sample").Len() - before; got != 1 || logs.FilterMessage("answer changed").Len() != 1 {
			t.Errorf("a new reading gave %d lines: %v", got, logs.All())
		}
	})
}
