package simulate

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// servers sets up model servers with loose targets, of which some are running.
func servers(t testing.TB, name string, replicas int, changes ...func(*Settings)) func(*Settings) {
	t.Helper()
	spec, err := engine.Parse(name)
	if err != nil {
		t.Fatal(err)
	}
	return func(s *Settings) {
		s.Engine, s.Concurrency, s.Balancer = &spec, spec.Slots, LeastRequest
		s.FirstTokenTarget, s.PerTokenTarget = 2500*time.Millisecond, 100*time.Millisecond
		s.ColdStart, s.InitialReplicas, s.MinReplicas = 2*time.Minute, replicas, 1
		for _, change := range changes {
			change(s)
		}
	}
}

func steady(perSecond float64) func(float64) float64 {
	return func(float64) float64 { return perSecond }
}

func steadyChat(length time.Duration, perSecond float64) []trace.Request {
	return SyntheticChat(1, length, perSecond, steady(perSecond), 1000, 200)
}

func TestARequestMustMeetBothTargets(t *testing.T) {
	// Alone on a pod, a prompt of 1,000 tokens takes 110 ms and each further token 10 ms, give or take 5%.
	requests := []trace.Request{trace.FromTokens(1, 1000, 50)}
	for _, c := range []struct {
		firstToken, perToken time.Duration
		want                 float64
	}{
		{120 * time.Millisecond, 11 * time.Millisecond, 1},
		{100 * time.Millisecond, 11 * time.Millisecond, 0},
		{120 * time.Millisecond, 9 * time.Millisecond, 0},
		{0, 11 * time.Millisecond, 1},
	} {
		r := newReplay(t, requests, servers(t, "step=10ms,prompt=100us", 1, func(s *Settings) {
			s.FirstTokenTarget, s.PerTokenTarget = c.firstToken, c.perToken
		}))
		if got := mustRun(t, r, KEDA); got.Attainment != c.want {
			t.Errorf("with %s and %s: attainment %g, want %g, at %+v", c.firstToken, c.perToken, got.Attainment, c.want, got.Tokens)
		}
	}
}

func TestBalancersThatSpreadEvenlyGiveFasterTokens(t *testing.T) {
	requests := steadyChat(20*time.Minute, 12)
	perToken := func(balancer Balancer) float64 {
		r := newReplay(t, requests, servers(t, "mistral24b-h100", 4, func(s *Settings) {
			s.Balancer, s.MinReplicas, s.MaxReplicas = balancer, 4, 4
		}))
		return mustRun(t, r, KEDA).Tokens.PerTokenSeconds
	}
	random := perToken(Random)
	for _, balancer := range []Balancer{RoundRobin, LeastRequest} {
		if got := perToken(balancer); got >= random {
			t.Errorf("%s gives %.3f s a token, and random %.3f s", balancer, got, random)
		}
	}
}

func TestPrefixHitsLowerTheFleetThatIsNeeded(t *testing.T) {
	hours := func(rates ...float64) float64 {
		hit := func(s *Settings) { s.PrefixHitRates = rates }
		return mustRun(t, newReplay(t, steadyChat(10*time.Minute, 20), servers(t, "mistral24b-h100", 1, hit)), Static).GPUHours
	}
	none, most, falling := hours(), hours(0.8), hours(0.8, 0.8, 0, 0)
	if most > 0.6*none || falling <= most {
		t.Errorf("GPU-hours: %.2f without hits, %.2f with 80%%, and %.2f where they end", none, most, falling)
	}
}

func TestLLMDGrowsOnLatencyAndShrinksOnePodAtATime(t *testing.T) {
	if got := mustRun(t, newReplay(t, steadyChat(30*time.Minute, 12), servers(t, "mistral24b-h100", 2)), LLMD); got.PodStarts < 2 {
		t.Errorf("an overloaded fleet started %d pods", got.PodStarts)
	}
	got := mustRun(t, newReplay(t, steadyChat(10*time.Minute, 1), servers(t, "llama8b-a100", 20)), LLMD)
	if last := got.Timeline[len(got.Timeline)-1].Replicas; math.Abs(last-16) > 1.5 {
		t.Errorf("20 idle pods became %.1f in 10 minutes, want about 16", last)
	}
}

func TestTheReportOnModelServersPlotsBothLatencies(t *testing.T) {
	r := newReplay(t, steadyChat(10*time.Minute, 2), servers(t, "llama8b-a100", 1))
	var page strings.Builder
	if err := WriteReport(&page, "chat", []Outcome{{r, []Result{mustRun(t, r, Inferscale)}}}); err != nil {
		t.Fatal(err)
	}
	for _, title := range []string{"p99 to the first token", "p99 per token"} {
		if !strings.Contains(page.String(), title) {
			t.Errorf("no plot is called %q", title)
		}
	}
}
