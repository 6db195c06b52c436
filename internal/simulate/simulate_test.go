package simulate

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// newReplay takes trigger keys as "key=value".
func newReplay(t *testing.T, requests []trace.Request, change func(*Settings), keys ...string) Replay {
	t.Helper()
	settings, metadata := Defaults(), map[string]string{}
	if change != nil {
		change(&settings)
	}
	for _, key := range keys {
		name, value, _ := strings.Cut(key, "=")
		metadata[name] = value
	}
	if err := settings.Configure(metadata); err != nil {
		t.Fatal(err)
	}
	return Replay{Requests: requests, Settings: settings}
}

func mustRun(t *testing.T, r Replay, policy Policy) Result {
	t.Helper()
	result, err := r.Run(t.Context(), policy)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func batch(count int, arrival, duration float64) (requests []trace.Request) {
	for range count {
		requests = append(requests, trace.Request{Arrival: arrival, Duration: duration})
	}
	return requests
}

func TestOneJobUnderKEDAWorkedByHand(t *testing.T) {
	// The poll at 30 s starts a pod, which is ready at 90 s and done at 190 s. The last active poll is
	// at 180 s, so the cooldown ends at 480 s.
	got := mustRun(t, newReplay(t, batch(1, 1, 100), func(s *Settings) { s.Until = time.Hour }), KEDA)
	want := Result{Policy: KEDA, GPUHours: 450.0 / 3600, IdleGPUHours: 350.0 / 3600, P99Seconds: 189, PodStarts: 1}
	want.Percentile, want.PercentileSeconds = 99, 189
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 0), cmpopts.IgnoreFields(Result{}, "Timeline")); diff != "" {
		t.Error(diff)
	}
}

func TestThePercentileSetsTheGoalForEveryPolicy(t *testing.T) {
	// With 6 pods, 18 of 20 jobs of 60 s end within three rounds.
	for _, r := range []Replay{
		newReplay(t, batch(20, 0, 60), func(s *Settings) { s.Until, s.Percentile = time.Hour, 90 }),
		newReplay(t, batch(20, 0, 60), func(s *Settings) { s.Until = time.Hour }, "latencyPercentile=90"),
	} {
		got := mustRun(t, r, Static)
		if math.Abs(got.GPUHours-6) > 1e-9 || !got.Met() || got.PercentileSeconds != 180 || got.P99Seconds != 240 {
			t.Errorf("got %+v", got)
		}
		if r.Settings.Trigger.Latency.Percentile != 90 || !strings.Contains(r.Describe(), "p90 latency target") {
			t.Errorf("inferscale is told of p%g: %s", r.Settings.Trigger.Latency.Percentile, r.Describe())
		}
	}
}

func TestTheRuleOfThumbGoesByWhetherAColdStartFits(t *testing.T) {
	for coldStart, want := range map[time.Duration]KEDASetup{
		120 * time.Second: {Metric: Demand, Target: 4.8, Window: 30 * time.Second},
		121 * time.Second: {Metric: Demand, Target: 2.4, Window: 10 * time.Minute, MinReplicas: 1},
	} {
		r := newReplay(t, batch(1, 0, 30), func(s *Settings) { s.ColdStart, s.Concurrency, s.Until = coldStart, 2, time.Hour })
		if diff := cmp.Diff(want, r.ruleOfThumb(), cmpopts.EquateApprox(1e-9, 0)); diff != "" {
			t.Error(diff)
		}
		if got := mustRun(t, r, RuleOfThumb); (got.GPUHours > 0.99) != (want.MinReplicas == 1) {
			t.Errorf("one job in an hour took %.2f GPU-hours under %+v", got.GPUHours, want)
		}
	}
}

func TestStaticIsTheSmallestFleetThatMeetsTheTarget(t *testing.T) {
	// Three rounds of 60 s fit in the target, so 20 jobs take 7 pods.
	got := mustRun(t, newReplay(t, batch(20, 0, 60), func(s *Settings) { s.Until = time.Hour }), Static)
	if math.Abs(got.GPUHours-7) > 1e-9 || got.Attainment != 1 {
		t.Errorf("got %.2f GPU-hours at %s", got.GPUHours, got.Percent())
	}
}

func TestTheHPALimitsGrowthAndIgnoresSmallChanges(t *testing.T) {
	r := newReplay(t, nil, nil)
	c := newCluster(&r.Settings, nil, 1)
	autoscaler := newHPA(c, behavior{})
	for _, step := range []struct{ asked, want int }{{500, 5}, {500, 10}, {500, 20}, {22, 20}, {18, 20}, {23, 23}, {500, 46}, {500, 92}, {500, 100}, {0, 1}} {
		if autoscaler.sync(float64(step.asked)); c.wanted != step.want {
			t.Fatalf("asked for %d, got %d, want %d", step.asked, c.wanted, step.want)
		}
	}
}

func TestARemovedPodFinishesItsWorkAndIsPaidFor(t *testing.T) {
	for spareBusy, podSeconds := range map[bool]float64{false: 200, true: 120} {
		requests := []trace.Request{{Duration: 10}, {Duration: 100}}
		r := newReplay(t, requests, nil)
		c := newCluster(&r.Settings, requests, 2)
		c.spareBusy = spareBusy
		c.runTo(20)
		c.scaleTo(1)
		if c.runTo(1000); c.podSeconds != podSeconds || c.latencies[1] != 100 {
			t.Errorf("sparing busy pods %t: %g pod-seconds, latencies %v", spareBusy, c.podSeconds, c.latencies)
		}
	}
}

func TestTheBatchingServerWorkedByHand(t *testing.T) {
	// Alone, each takes 1 s of prefill and 3 s of generation. The cache holds two, at half speed.
	request := trace.FromTokens(0, 10_000, 100)
	requests := []trace.Request{request, request, request}
	for kind, want := range map[string][]float64{"request": {8, 8, 12}, "firstToken": {2.06, 2.06, 9.03}} {
		r := newReplay(t, requests, func(s *Settings) { s.Concurrency, s.Slowdown, s.CacheTokens = 3, 3, 25_000 }, "latencyKind="+kind)
		c := newCluster(&r.Settings, requests, 1)
		c.runTo(100)
		if diff := cmp.Diff(want, c.latencies, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
			t.Errorf("%s: %s", kind, diff)
		}
	}
}

func TestRunsAreRepeatableAndAccountForAllTheWork(t *testing.T) {
	requests := BuiltIn()[:400]
	work := 0.0
	for _, request := range requests {
		work += request.Duration / 2 / 3600
	}
	r := newReplay(t, requests, func(s *Settings) { s.Jitter, s.Concurrency = 0.3, 2 })
	for _, policy := range Policies() {
		first := mustRun(t, r, policy)
		if diff := cmp.Diff(first, mustRun(t, r, policy), cmpopts.EquateNaNs()); diff != "" {
			t.Errorf("%s: %s", policy, diff)
		}
		plotted := 0.0
		for _, interval := range first.Timeline {
			plotted += interval.Replicas * (interval.End - interval.Start) / 3600
		}
		if math.Abs(first.GPUHours-first.IdleGPUHours-work) > 1e-6 || math.Abs(plotted-first.GPUHours) > 1e-6 {
			t.Errorf("%s: %g GPU-hours, %g idle and %g plotted, for %g of work", policy, first.GPUHours, first.IdleGPUHours, plotted, work)
		}
	}
}

func TestRequestsThatNeverWakeTheWorkloadEndTheRun(t *testing.T) {
	r := newReplay(t, batch(3, 0, 1), func(s *Settings) { s.SampleInterval = time.Hour }, "queueTarget=1", "activationQueueDepth=5")
	if got := mustRun(t, r, Inferscale); got.Unfinished != 3 || got.Attainment != 0 || math.IsInf(got.P99Seconds, 0) {
		t.Errorf("got %d unfinished at %s, p99 %g", got.Unfinished, got.Percent(), got.P99Seconds)
	}
}

func TestRunsThatCannotEndSoonAreRefusedOrStopped(t *testing.T) {
	r := newReplay(t, batch(1, 1e7, 1), func(s *Settings) { s.SampleInterval = time.Millisecond })
	if _, err := r.Run(t.Context(), Inferscale); err == nil || !strings.Contains(err.Error(), "--sample-interval 1ms over") {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	r = newReplay(t, BuiltIn(), nil)
	r.Progress = func(done float64) {
		if done > 0.1 {
			cancel()
		}
	}
	if _, err := r.Run(ctx, KEDA); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestLongIntervalsStillGiveARun(t *testing.T) {
	for _, interval := range []time.Duration{185 * time.Second, 5 * time.Minute, 10 * time.Minute, time.Hour} {
		for flag, change := range map[string]func(*Settings){
			"--sample-interval":  func(s *Settings) { s.SampleInterval = interval },
			"--polling-interval": func(s *Settings) { s.PollingInterval = interval },
			"--hpa-period":       func(s *Settings) { s.HPAPeriod = interval },
		} {
			for _, policy := range Policies() {
				got := mustRun(t, newReplay(t, batch(3, 10, 1200), change), policy)
				if got.Unfinished > 0 || got.GPUHours < 1 {
					t.Errorf("%s %s under %s: %d unfinished, %g GPU-hours for an hour of work",
						flag, interval, policy, got.Unfinished, got.GPUHours)
				}
			}
		}
	}
}
