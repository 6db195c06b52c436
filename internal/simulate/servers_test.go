package simulate

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	planner "github.com/inferscale/inferscale/internal/policy/servers"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// These tests put the planner for model servers in a closed loop, on synthetic chat.

// serverRun is a run with every decision that was made in it.
type serverRun struct {
	Result
	t         *testing.T
	decisions []policy.Decision
	// ready is the ready pods at each decision.
	ready []int
}

// runServers lets distort, if set, change what the policy sees.
func runServers(t *testing.T, r Replay, distort func(at time.Duration, o *signal.Observation)) serverRun {
	t.Helper()
	run := serverRun{t: t}
	c := newEngineCluster(&r, r.Settings.InitialReplicas)
	s := newEngineScaler(c)
	loops := s.loops()
	loops[0].run = func() {
		s.restartIfDue()
		observation := s.observe()
		if distort != nil {
			distort(seconds(c.now), &observation)
		}
		s.decide(observation)
		run.decisions = append(run.decisions, s.decision)
		run.ready = append(run.ready, observation.Fleet.Ready)
	}
	var err error
	if run.Result, err = r.play(t.Context(), Inferscale, c, loops); err != nil {
		t.Fatal(err)
	}
	t.Logf("%.2f GPU-hours at %s", run.GPUHours, run.Percent())
	return run
}

func (r serverRun) at(moment time.Duration) policy.Decision {
	return r.decisions[min(int(moment/Defaults().SampleInterval), len(r.decisions)-1)]
}

func (r serverRun) found(moment time.Duration) *planner.Findings {
	return r.at(moment).Learned.Servers
}

// keeps wants every answer of a stretch of the run to lie in a range.
func (r serverRun) keeps(from, to time.Duration, least, most int) {
	r.t.Helper()
	for at := from; at <= to; at += Defaults().SampleInterval {
		if d := r.at(at); d.Replicas < least || d.Replicas > most {
			r.t.Fatalf("at %s the answer is %d, want %d to %d:\n%s", at, d.Replicas, least, most, strings.Join(d.Reasons(), "\n"))
		}
	}
}

func (r serverRun) says(at time.Duration, text string) {
	r.t.Helper()
	if told := strings.Join(r.at(at).Reasons(), "\n"); !strings.Contains(told, text) {
		r.t.Errorf("at %s the decision does not say %q:\n%s", at, text, told)
	}
}

// warnedOf returns when a warning with some text was first given.
func (r serverRun) warnedOf(text string) (at time.Duration, warned bool) {
	i := slices.IndexFunc(r.Warnings, func(w Warning) bool { return strings.Contains(w.Text, text) })
	if i < 0 {
		return 0, false
	}
	return seconds(r.Warnings[i].FirstSeconds), true
}

func (r serverRun) meetsTargetsQuietly() {
	r.t.Helper()
	if !r.Met() || len(r.Warnings) > 0 {
		r.t.Errorf("%s met the targets, with the warnings %v", r.Percent(), r.Warnings)
	}
}

// risingChat goes from a third of its peak to the peak, over four hours.
func risingChat(peak, prompt, output float64) []trace.Request {
	const length = 4 * time.Hour
	rate := func(at float64) float64 { return peak * (1 + 2*at/length.Seconds()) / 3 }
	return SyntheticChat(2, length, peak, rate, prompt, output)
}

func TestEachLimitIsFoundBeforeItBreaksTheTargets(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name     string
		requests []trace.Request
		change   func(*Settings)
		keys     []string
		says     string
	}{
		{
			"time per token", risingChat(14, 1000, 200), func(s *Settings) { s.PerTokenTarget = 75 * time.Millisecond },
			nil, "limited by the target for the time per token",
		},
		{
			"KV cache", risingChat(5, 600, 1200), func(s *Settings) { s.CacheTokens = 80_000 },
			nil, "limited by the KV cache",
		},
		{
			"max-num-seqs", risingChat(10, 400, 300), func(s *Settings) { s.Concurrency = 24 },
			nil, "limited by its 24 slots",
		},
		{
			"concurrency", risingChat(10, 400, 300), func(*Settings) {},
			[]string{"concurrency=20"}, "limited by concurrency 20",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newReplay(t, c.requests, servers(t, "mistral24b-h100", 4, c.change), c.keys...)
			run := runServers(t, r, nil)
			run.meetsTargetsQuietly()
			run.says(4*time.Hour, c.says)
			if c.keys == nil {
				holds(t, "against the smallest fixed fleet", run.Result, 1.25, mustRun(t, r, Static))
			}
		})
	}
}

func TestCapacityFollowsThePromptMix(t *testing.T) {
	t.Parallel()
	// In the second hour the prompts grow to three times their length.
	requests := SyntheticChat(3, 3*time.Hour, 10, steady(10), 500, 150)
	for i := range requests {
		requests[i].InputTokens *= 1 + 2*min(max(requests[i].Arrival/3600-1, 0), 1)
	}
	run := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 3)), nil)
	run.meetsTargetsQuietly()
	before, after := run.found(time.Hour), run.found(3*time.Hour)
	short, long := before.Capacity.Rate, after.Capacity.Rate
	if long > 0.6*short {
		t.Errorf("a replica serves %.1f short prompts a second, and %.1f long ones", short, long)
	}
	if load := after.Load.Now; math.Abs(load-10) > 1.5 || math.Abs(after.Request.Prompt-1500) > 150 {
		t.Errorf("the load is %.1f a second of %+v, want 10 with prompts of 1500", load, after.Request)
	}
}

func TestAHotPodIsNamedAndBuysNothing(t *testing.T) {
	t.Parallel()
	requests := steadyChat(time.Hour, 14)
	even := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 6)), nil)
	even.meetsTargetsQuietly()

	pinned := func(s *Settings) { s.PinnedShare = 0.45 }
	hot := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 6, pinned)), nil)
	if at, warned := hot.warnedOf("pod-1 holds far more requests"); !warned || at > 5*time.Minute {
		t.Errorf("the hot pod was named: %t, at %s", warned, at)
	}
	hot.keeps(10*time.Minute, time.Hour, 3, even.at(time.Hour).Replicas+1)
	if _, warned := hot.warnedOf("cannot be met"); warned {
		t.Error("a hot pod made the target look unreachable")
	}
}

func TestAFleetWakesForHeldRequestsAndSleepsWhenTheyEnd(t *testing.T) {
	t.Parallel()
	// There is traffic from minute 10 to 40, and again from 70 to 100.
	rate := func(at float64) float64 {
		if minute := math.Mod(at/60, 60); minute >= 10 && minute < 40 {
			return 12
		}
		return 0
	}
	toZero := func(s *Settings) { s.MinReplicas, s.Until = 0, 2*time.Hour }
	requests := SyntheticChat(4, 2*time.Hour, 12, rate, 1000, 200)
	run := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 0, toZero)), nil)
	for _, hour := range []time.Duration{0, time.Hour} {
		run.keeps(hour, hour+9*time.Minute, 0, 0)
		// Four replicas can serve this, and the first is ready at minute 12.
		run.keeps(hour+11*time.Minute, hour+12*time.Minute, 4, 30)
		run.says(hour+10*time.Minute+10*time.Second, "to catch up on")
		run.keeps(hour+30*time.Minute, hour+40*time.Minute, 4, 10)
		run.keeps(hour+48*time.Minute, hour+time.Hour, 0, 0)
	}
	if run.Unfinished > 0 || len(run.Warnings) > 0 {
		t.Errorf("%d requests never finished; warnings: %v", run.Unfinished, run.Warnings)
	}
}

func TestAGuessAtTheWakeOfASmallModelIsBounded(t *testing.T) {
	t.Parallel()
	toZero := func(s *Settings) { s.MinReplicas = 0 }
	small := servers(t, "step=4ms,prompt=4us,decode=5us", 0, toZero)
	run := runServers(t, newReplay(t, steadyChat(40*time.Minute, 100), small), nil)
	run.keeps(time.Minute, 2*time.Minute, 16, 16)
	run.says(time.Minute, "which buys 16 at most")
	run.keeps(30*time.Minute, 39*time.Minute, 1, 6)
}

func TestAnIdleFleetWithoutAGatewayKeepsOneReplica(t *testing.T) {
	t.Parallel()
	longer := func(s *Settings) { s.Until = 40 * time.Minute }
	run := runServers(t, newReplay(t, steadyChat(20*time.Minute, 12), servers(t, "mistral24b-h100", 5, longer)), nil)
	run.keeps(28*time.Minute, 40*time.Minute, 1, 1)
	run.says(30*time.Minute, "only a pod can show the next one")
}

func TestATrickleOfRequestsDoesNotKeepALargeFleet(t *testing.T) {
	t.Parallel()
	run := runServers(t, newReplay(t, steadyChat(2*time.Hour, 1.0/60), servers(t, "mistral24b-h100", 10)), nil)
	run.keeps(45*time.Minute, 2*time.Hour, 1, 1)
	run.meetsTargetsQuietly()
}

func TestATargetThatAnEmptyServerMissesIsNamedAndBuysLittle(t *testing.T) {
	t.Parallel()
	requests := steadyChat(2*time.Hour, 10)
	reachable := mustRun(t, newReplay(t, requests, servers(t, "mistral24b-h100", 4)), Inferscale)
	for key, tighten := range map[string]func(*Settings){
		"firstTokenTarget": func(s *Settings) { s.FirstTokenTarget = 250 * time.Millisecond },
		"perTokenTarget":   func(s *Settings) { s.PerTokenTarget = 20 * time.Millisecond },
	} {
		run := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 4, tighten)), nil)
		if at, warned := run.warnedOf(key + " cannot be met"); !warned || at > 15*time.Minute || len(run.Warnings) > 1 {
			t.Errorf("%s: the warnings are %v", key, run.Warnings)
		}
		if !run.at(2*time.Hour).TargetUnreachable || run.GPUHours > 2*reachable.GPUHours {
			t.Errorf("%s: %.1f GPU-hours, against %.1f for a reachable target", key, run.GPUHours, reachable.GPUHours)
		}
	}
}

func TestAReachableTargetIsNeverCalledUnreachable(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Settings){
		"too few replicas are allowed": func(s *Settings) { s.MaxReplicas = 2 },
		"the fleet starts too small":   func(s *Settings) { s.InitialReplicas = 1 },
		"it takes near-empty replicas": func(s *Settings) { s.PerTokenTarget = 45 * time.Millisecond },
	} {
		run := runServers(t, newReplay(t, steadyChat(time.Hour, 12), servers(t, "mistral24b-h100", 2, change)), nil)
		if at, warned := run.warnedOf("cannot be met"); warned {
			t.Errorf("%s: called unreachable at %s", name, at)
		}
		run.keeps(10*time.Minute, time.Hour, 4, 60)
	}
}

func TestARestartKeepsTheCapacityAndHoldsTheFleet(t *testing.T) {
	t.Parallel()
	restart := func(s *Settings) { s.RestartEvery = time.Hour }
	run := runServers(t, newReplay(t, steadyChat(90*time.Minute, 14), servers(t, "mistral24b-h100", 6, restart)), nil)
	before, after := run.found(time.Hour-10*time.Second), run.found(time.Hour+10*time.Second)
	if !after.Learned || math.Abs(after.Capacity.Rate/before.Capacity.Rate-1) > 0.05 {
		t.Errorf("a replica could serve %.2f requests a second, and after the restart %+v", before.Capacity.Rate, after.Capacity)
	}
	fleet := run.at(time.Hour).Current
	run.keeps(time.Hour, time.Hour+2*time.Minute, fleet, fleet)
	run.meetsTargetsQuietly()
}

// A rollout often changes nothing that matters, as with kubectl rollout restart.
func TestANewPodTemplateDoesNotUpsetTheFleet(t *testing.T) {
	t.Parallel()
	rollOut := func(at time.Duration, o *signal.Observation) {
		for i := range o.Fleet.Pods {
			o.Fleet.Pods[i].Template = 1 + uint32(at/time.Hour)
		}
	}
	run := runServers(t, newReplay(t, steadyChat(90*time.Minute, 14), servers(t, "mistral24b-h100", 6)), rollOut)
	before := run.found(time.Hour - 10*time.Second).Capacity
	if guess := run.found(time.Hour + 80*time.Second); !guess.Learned || guess.Capacity.Limit != before.Limit {
		t.Errorf("after the rollout the capacity is %+v, and was %+v", guess.Capacity, before)
	}
	fleet := run.at(time.Hour).Current
	run.keeps(time.Hour, 89*time.Minute, fleet-1, fleet+1)
	run.meetsTargetsQuietly()
}

func TestBrokenEngineReadingsHoldTheFleetAndSayWhy(t *testing.T) {
	t.Parallel()
	for cause, breakIt := range map[string]func(*signal.Engines){
		"no token counters": func(e *signal.Engines) { *e = signal.Engines{Status: signal.Failed("no token counters")} },
		"one pod is silent": func(e *signal.Engines) { e.Status, e.Pods = signal.Incomplete("one pod is silent"), e.Pods[1:] },
		"not a number":      func(e *signal.Engines) { e.Pods[0].OutputTokens = math.NaN() },
	} {
		const from, to = 30 * time.Minute, 50 * time.Minute
		r := newReplay(t, steadyChat(80*time.Minute, 14), servers(t, "mistral24b-h100", 6))
		run := runServers(t, r, func(at time.Duration, o *signal.Observation) {
			if at >= from && at < to {
				breakIt(&o.Engines)
			}
		})
		before := run.at(from).Current
		run.keeps(from, to, before, before+2)
		run.keeps(to, 80*time.Minute, before-2, before+2)
		run.says(to-time.Minute, cause)
		run.meetsTargetsQuietly()
	}
}

func TestLateRequestsAreCountedAboutAsTheyWere(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Settings){
		"a target between bounds": func(s *Settings) { s.PerTokenTarget = 65 * time.Millisecond },
		"too few replicas":        func(s *Settings) { s.MaxReplicas = 4 },
		"a hot pod":               func(s *Settings) { s.PinnedShare = 0.3 },
	} {
		requests := steadyChat(3*time.Hour, 15)
		run := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 4, change)), nil)
		finished, late := run.score().Requests, run.score().Late
		counted, truth := late/finished, 1-run.Attainment
		t.Logf("%s: %.4f of requests counted as late, against %.4f", name, counted, truth)
		if math.Abs(finished/float64(len(requests))-1) > 0.01 || counted < truth/1.5 || counted > 1.5*truth {
			t.Errorf("%s: counted %.0f of %d requests", name, finished, len(requests))
		}
	}
}

func (r serverRun) score() (total planner.Score) {
	for _, d := range r.decisions {
		round := d.Learned.Servers.Round
		total.Requests += round.Requests
		total.Late += round.Late
		total.IsBound = total.IsBound || round.IsBound
	}
	return total
}

func TestRequestsThatClientsLostAreLate(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*Settings){
		"clients give up in a pod's queue": func(s *Settings) {
			s.MaxReplicas, s.Concurrency, s.ClientTimeout = 1, 32, s.FirstTokenTarget-100*time.Millisecond
		},
		"a gateway holds them for a start": func(s *Settings) { s.MinReplicas, s.InitialReplicas = 0, 0 },
	} {
		run := runServers(t, newReplay(t, steadyChat(20*time.Minute, 12), servers(t, "mistral24b-h100", 1, change)), nil)
		score := run.score()
		if inTime := 1 - score.Late/score.Requests; !score.IsBound || inTime < run.Attainment-0.02 || inTime > run.Attainment+0.1 {
			t.Errorf("%s: %.3f in time by %+v, and %.3f by the clients", name, inTime, score, run.Attainment)
		}
	}
}

func TestOneSlowPodIsNamedAndScored(t *testing.T) {
	t.Parallel()
	even := func(s *Settings) { s.Balancer, s.MinReplicas = "round-robin", 4 }
	run := runServers(t, newReplay(t, steadyChat(time.Hour, 3), servers(t, "mistral24b-h100,slow=0.2", 4, even)), nil)
	if _, warned := run.warnedOf("pod-3 is too slow"); !warned {
		t.Errorf("the warnings are %v", run.Warnings)
	}
	run.keeps(10*time.Minute, time.Hour, 1, 4)
	if day := run.found(time.Hour).Day; math.Abs(1-day.Late/day.Requests-run.Attainment) > 0.02 {
		t.Errorf("%s met the targets, and the score is %+v", run.Percent(), day)
	}
}

func TestAFewHopelessPromptsAreNamedWithTheLengthThatFits(t *testing.T) {
	t.Parallel()
	// On an empty server these take 3.3 s, and the target of 2.5 s allows about 15,000 tokens.
	requests := steadyChat(time.Hour, 3)
	for i := 0; i < len(requests); i += 33 {
		requests[i].InputTokens = 20_000
	}
	firstTokenOnly := func(s *Settings) { s.PerTokenTarget = 0 }
	run := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 3, firstTokenOnly)), nil)
	if at, warned := run.warnedOf("firstTokenTarget cannot be met"); !warned || at > 30*time.Minute {
		t.Errorf("the warnings are %v", run.Warnings)
	}
	run.says(50*time.Minute, "with a prompt of over about 1")
	run.keeps(30*time.Minute, time.Hour, 1, 4)
}

func TestALowerPercentileCostsLess(t *testing.T) {
	t.Parallel()
	hours := map[float64]float64{}
	for _, percentile := range []float64{90, 99.9} {
		change := func(s *Settings) { s.Percentile, s.PerTokenTarget = percentile, 60*time.Millisecond }
		run := runServers(t, newReplay(t, steadyChat(4*time.Hour, 10), servers(t, "mistral24b-h100", 8, change)), nil)
		run.meetsTargetsQuietly()
		hours[percentile] = run.GPUHours
	}
	if hours[90] > 0.85*hours[99.9] {
		t.Errorf("GPU-hours by percentile: %v", hours)
	}
}

func TestALatencyTargetOnAModelServerIsSizedByItsEngines(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"request", "firstToken"} {
		target := map[string]time.Duration{"request": 60 * time.Second, "firstToken": 2 * time.Second}[kind]
		judge := func(s *Settings) {
			s.FirstTokenTarget, s.PerTokenTarget, s.Target = 0, 0, target
			if kind == "firstToken" {
				s.FirstTokenTarget = target
			}
		}
		r := newReplay(t, risingChat(14, 1000, 200), servers(t, "mistral24b-h100", 3, judge),
			fmt.Sprint("latencyTarget=", target), "latencyKind="+kind)
		run := runServers(t, r, nil)
		run.meetsTargetsQuietly()
		run.says(time.Hour, "a replica can serve")

		withoutCounters := runServers(t, r, func(_ time.Duration, o *signal.Observation) { o.Engines = signal.Engines{} })
		withoutCounters.says(time.Hour, "a request runs for")
		if fault := withoutCounters.at(time.Hour).Fault; fault != "" {
			t.Errorf("a server without token counters gets no answer: %s", fault)
		}
	}
}

func TestPrefillAndDecodePoolsAreSizedByOneTargetEach(t *testing.T) {
	t.Parallel()
	prefill, decode := risingChat(12, 2000, 1), risingChat(40, 1, 400)
	for i := range prefill {
		prefill[i].OutputTokens = 1
	}
	for name, r := range map[string]Replay{
		"prefill": newReplay(t, prefill, servers(t, "mistral24b-h100", 4, func(s *Settings) { s.PerTokenTarget = 0 })),
		"decode": newReplay(t, decode, servers(t, "mistral24b-h100", 4, func(s *Settings) {
			s.FirstTokenTarget, s.PerTokenTarget = 0, 30*time.Millisecond
		})),
	} {
		run := runServers(t, r, nil)
		run.meetsTargetsQuietly()
		holds(t, name, run.Result, 1.3, mustRun(t, r, Static))
	}
}
