package workload_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

func TestJobsThatDieWithTheirPodAreCountedOnce(t *testing.T) {
	const never = -1
	for name, test := range map[string]struct {
		busy string
		// drainsFor is how long pod b stays after its deletion, with a grace period of a minute.
		drainsFor time.Duration
		abandoned float64
		want      float64
	}{
		"the grace period runs out":                {"b", 61 * time.Second, 0, 1},
		"and the source finds the job too":         {"b", 61 * time.Second, 1, 1},
		"the job ends in time":                     {"b", 20 * time.Second, 0, 0},
		"the worker dies of SIGTERM":               {"b", 2 * time.Second, 1, 1},
		"the pod is evicted":                       {"b", never, 0, 1},
		"an idle pod goes, and a job is abandoned": {"a", 2 * time.Second, 1, 0},
		"an idle pod ignores SIGTERM":              {"a", 61 * time.Second, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, true)
				r.fleet, r.redis = readyFleet("a", "b"), holding(test.busy)
				w, _, _ := r.call(streamKeys...)
				after(5*time.Second, w)
				if test.drainsFor != never {
					draining := readyFleet("a", "b")
					draining.Pods[1].Phase, draining.Pods[1].GraceEnds = signal.PodTerminating, time.Now().Add(time.Minute)
					r.change(func() { r.fleet = draining })
					after(test.drainsFor, w)
				}
				r.change(func() { r.fleet, r.redis = readyFleet("a"), holding() })
				after(time.Minute, w)
				found := source.Sample{Queue: queue(0, 0), Load: signal.PodLoad{Status: signal.OK()}}
				found.Queue.Stranded = test.abandoned
				r.change(func() { r.redis = returns(found) })
				after(time.Hour, w)
				if got := w.Workload.History.Total().Killed; got != test.want {
					t.Errorf("got %g killed, want %g", got, test.want)
				}
			})
		})
	}
}

func TestJobsAbandonedBeforeAnyPodWentAreNotKilledOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		found := source.Sample{Queue: queue(0, 0)}
		found.Queue.Stranded = 7
		r.fleet, r.redis = readyFleet("a", "b"), returns(found)
		w, _, _ := r.call(streamKeys...)
		after(time.Minute, w)
		r.change(func() { r.fleet = readyFleet("a") })
		after(time.Minute, w)
		if got := w.Workload.History.Total().Killed; got != 0 {
			t.Errorf("got %g killed", got)
		}
	})
}

func TestKilledJobsAreCountedForEachQueueAndOnceAcrossAnEdit(t *testing.T) {
	for second, want := range map[string]float64{"redisQueue=other": 2, "unknownHold=1m": 1} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, true)
			r.fleet, r.redis = readyFleet("a", "b"), holding("b")
			w, _, _ := r.call(streamKeys...)
			r.call(append([]string{second}, streamKeys...)...)
			after(5*time.Second, w)
			r.change(func() { r.fleet, r.redis = readyFleet("a"), holding() })
			after(5*time.Second, w)
			if got := w.Workload.History.LastHour().Killed; got != want {
				t.Errorf("with %s: got %g killed, want %g", second, got, want)
			}
		})
	}
}

func TestAPodThatWasBusyLongAgoKillsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.fleet, r.redis = readyFleet("a", "b"), holding("b")
		w, _, _ := r.call(streamKeys...)
		after(5*time.Second, w)
		r.change(func() {
			r.redis = returns(source.Sample{Queue: queue(0, 0), Load: signal.PodLoad{Status: signal.Failed("unheard")}})
		})
		after(5*time.Second, w)
		r.change(func() { r.fleet = readyFleet("a") })
		after(5*time.Second, w)
		if got := w.Workload.History.Total().Killed; got != 0 {
			t.Errorf("got %g killed", got)
		}
	})
}
