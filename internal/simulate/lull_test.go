package simulate

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/inferscale/inferscale/internal/simulate/trace"
)

const year = 365 * 24 * time.Hour

// lullCases has workloads that sleep through a lull, and ones that keep a pod.
func lullCases(t *testing.T, requests []trace.Request) map[string]Replay {
	t.Helper()
	toZero := func(s *Settings) { s.MinReplicas = 0 }
	return map[string]Replay{
		"asleep":            newReplay(t, requests, func(s *Settings) { s.Target = 10 * time.Minute }),
		"kept warm":         newReplay(t, requests, func(s *Settings) { s.Target = 20 * time.Second }),
		"a minimum":         newReplay(t, requests, func(s *Settings) { s.MinReplicas = 2 }),
		"a long cooldown":   newReplay(t, requests, nil, "queueTarget=2", "scaleDownCooldown=7h"),
		"a plain list":      newReplay(t, requests, nil, "redisLayout=list", "serviceTime=1h"),
		"servers":           newReplay(t, requests, servers(t, "mistral24b-h100", 2)),
		"servers that stop": newReplay(t, requests, servers(t, "mistral24b-h100", 2, toZero)),
	}
}

func ticking(r Replay) []Policy {
	if r.Settings.Engine != nil {
		return []Policy{Inferscale, KEDA, LLMD}
	}
	return []Policy{Inferscale, KEDA, CPU, Knative}
}

// playCounting returns a result, and how often the policy's first loop ran for it.
func playCounting(t *testing.T, r Replay, policy Policy, skipsLulls bool) (result Result, ticks int) {
	t.Helper()
	m := r.start()
	loops := m.loops(policy)
	run := loops[0].run
	loops[0].run = func() {
		ticks++
		run()
	}
	if !skipsLulls {
		loops[0].isAtRest = func(time.Duration) bool { return false }
	}
	result, err := r.play(t.Context(), policy, m, loops)
	if err != nil {
		t.Fatal(err)
	}
	return result, ticks
}

func twoRowsAYearApart() []trace.Request {
	return []trace.Request{trace.FromTokens(0, 1000, 200), trace.FromTokens(year.Seconds(), 1000, 200)}
}

func TestAnEmptyYearTakesNoMoreStepsThanADay(t *testing.T) {
	for name, r := range lullCases(t, twoRowsAYearApart()) {
		for _, policy := range ticking(r) {
			result, ticks := playCounting(t, r, policy, true)
			if most := int(24 * time.Hour / r.Settings.SampleInterval); ticks > most || result.Unfinished > 0 {
				t.Errorf("%s under %s: %d steps, over %d, with %d unfinished", name, policy, ticks, most, result.Unfinished)
			}
		}
	}
}

func TestSkippingLullsChangesNoResult(t *testing.T) {
	var requests []trace.Request
	for i, hour := range []float64{0, 1.3, 9.1, 40.7} {
		for _, request := range SyntheticChat(uint64(i), 20*time.Minute, 2, steady(2), 1000, 200) {
			request.Arrival += hour * 3600
			requests = append(requests, request)
		}
	}
	for name, r := range lullCases(t, requests) {
		r.Settings.Until = 50 * time.Hour
		for _, policy := range ticking(r) {
			t.Run(fmt.Sprint(name, " under ", policy), func(t *testing.T) {
				want, all := playCounting(t, r, policy, false)
				got, fewer := playCounting(t, r, policy, true)
				if fewer >= all {
					t.Errorf("took %d steps of %d", fewer, all)
				}
				if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 1e-9), cmpopts.EquateNaNs()); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}
