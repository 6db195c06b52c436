package workload_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

// streamKeys ask for one replica for up to four jobs.
var streamKeys = []string{"redisLayout=stream", "redisGroup=g", "scaleDownCooldown=0", "queueTarget=4"}

// holding reads one job on each of the pods.
func holding(pods ...string) func(context.Context) source.Sample {
	sample := source.Sample{Queue: queue(0, float64(len(pods))), Load: signal.PodLoad{Status: signal.OK(), ByPod: map[string]float64{}}}
	for _, pod := range pods {
		sample.Load.ByPod[pod] = 1
	}
	return returns(sample)
}

// Two of four pods hold a job that is longer than the grace period, and the vote is for one replica.
func TestScaleInStopsNoLongJobByDefault(t *testing.T) {
	const advice = "a longer terminationGracePeriodSeconds would allow it"
	for name, test := range map[string]struct {
		change func(*rig)
		want   int
		reason string
	}{
		"idle pods can go first":         {func(*rig) {}, 2, "that many pods hold a job"},
		"another trigger has a busy pod": {func(r *rig) { r.busyElsewhere = 1 }, 3, "that many pods hold a job"},
		"without the right":              {func(r *rig) { r.denied = errors.New("denied") }, 4, advice},
		"while marking fails":            {func(r *rig) { r.markErr = errors.New("timed out") }, 4, advice},
		"a busy pod is not ready":        {func(r *rig) { r.fleet.Pods[1].Phase = signal.PodUnready }, 4, "is not ready"},
		"a job is on no pod":             {func(r *rig) { r.redis = holding("a", "stranger") }, 4, "not been traced"},
		"any pod may go":                 {func(r *rig) { r.fleet.Removal = signal.RemovesAny }, 4, advice},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, true)
				r.fleet, r.redis = readyFleet("a", "b", "c", "d"), holding("a", "b")
				test.change(r)
				w, _, _ := r.call(append([]string{"longestJob=5m"}, streamKeys...)...)
				if d := after(time.Minute, w); d.Replicas != test.want || d.Fault != "" || !strings.Contains(d.Summary(), test.reason) {
					t.Errorf("got %+v, want %d replicas for %q", d, test.want, test.reason)
				}
				if test.want == 2 && len(r.marks) != 2 {
					t.Errorf("the marks are %v", r.marks)
				}
			})
		})
	}
}

func TestMarksAreLimitedUntilAScaleInDependsOnThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.fleet, r.redis, r.patchesEach = readyFleet("a", "b"), holding("a"), 50
		w, _, _ := r.call("redisLayout=stream", "redisGroup=g", "scaleDownCooldown=0", "longestJob=5m")
		// With a job waiting, both pods are wanted.
		runOn := func(pod string, waiting float64) {
			sample := holding(pod)(t.Context())
			sample.Queue.Waiting = waiting
			r.change(func() { r.redis = returns(sample) })
		}
		for second := range 103 {
			runOn([]string{"a", "b"}[second%2], 1)
			after(time.Second, w)
		}
		if r.patches < 400 || r.patches > 650 {
			t.Errorf("%d patches in 103 s, want about 5 a second", r.patches)
		}

		unmarked := "a"
		if r.marks["a"] > 0 {
			unmarked = "b"
		}
		runOn(unmarked, 0)
		if d := after(time.Second, w); d.Replicas != 2 {
			t.Errorf("before %s is marked: %+v", unmarked, d)
		}
		if d := after(time.Second, w); d.Replicas != 1 || r.marks[unmarked] != 1 {
			t.Errorf("got %+v with the marks %v", d, r.marks)
		}
	})
}

func TestBusyPodsAreHeldWhereMarksAreIgnored(t *testing.T) {
	for name, test := range map[string]struct {
		removal signal.Removal
		busy    string
		want    int
	}{
		"the lowest ordinal":     {signal.RemovesHighest, "llm-0", 1},
		"a higher ordinal":       {signal.RemovesHighest, "llm-2", 3},
		"a worker of its group":  {signal.RemovesHighest, "llm-2-1", 3},
		"a controller not known": {signal.RemovesAny, "llm-0", 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, true)
				load := signal.PodLoad{Status: signal.OK(), ByPod: map[string]float64{test.busy: 1}}
				r.redis = returns(source.Sample{Queue: queue(0, 1), Load: load})
				r.fleet = signal.Fleet{Status: signal.OK(), Wanted: 4, Ready: 4, Removal: test.removal}
				for _, leader := range []string{"llm-0", "llm-1", "llm-2", "llm-3"} {
					r.fleet.Pods = append(r.fleet.Pods, signal.Pod{Name: leader, Workers: []signal.Pod{{Name: leader + "-1"}}})
				}
				r.denied = errors.New("set rbac.patchPods=true")
				d := after(5*time.Second, r.get("redisLayout=stream", "redisGroup=g", "protectBusyPods=true", "scaleDownCooldown=0"))
				if d.Replicas != test.want || d.Fault != "" || r.marks != nil {
					t.Errorf("got %+v with marks %v, want %d replicas and no marks", d, r.marks, test.want)
				}
				if !strings.Contains(strings.Join(d.Warnings, "\n"), "protectBusyPods cannot choose which pod goes") {
					t.Errorf("the warnings are %q", d.Warnings)
				}
			})
		})
	}
}
