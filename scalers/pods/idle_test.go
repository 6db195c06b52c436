package pods

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// sglang is an idle server's counters. Health probes move only the last two.
type sglang struct{ requests, prefill, decode int }

func (s sglang) lines() []string {
	return []string{
		"sglang:num_queue_reqs 0",
		"sglang:num_running_reqs 0",
		fmt.Sprint("sglang:num_requests_total ", s.requests),
		fmt.Sprint("sglang:generation_tokens_total ", 100*s.requests),
		fmt.Sprint(`sglang:realtime_tokens_total{mode="prefill_compute"} `, s.prefill),
		fmt.Sprint(`sglang:realtime_tokens_total{mode="decode"} `, s.decode),
	}
}

func pageOf(lines []string) behaviour { return page(strings.Join(lines, "\n") + "\n") }

func TestIdleFleetShowsNoMovement(t *testing.T) {
	for seed := range uint64(20) {
		simulate(t, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			servers := slices.Repeat([]sglang{{requests: 900, prefill: 50000, decode: 90000}}, 3)
			w := r.open(metadata{"podServer": "sglang"})
			for second := range 100 {
				var answers []behaviour
				for i := range servers {
					server, probes := &servers[i], random.IntN(3)
					server.prefill += probes * []int{1, 64, 256}[i]
					server.decode += probes
					lines := server.lines()
					answer := pageOf(lines)
					switch event := random.IntN(100); {
					case event < 1:
						*server, answer = sglang{}, nil
					case event < 10:
						answer = nil
					case event < 30:
						missed := random.IntN(len(lines))
						answer = pageOf(slices.Delete(lines, missed, missed+1))
					}
					answers = append(answers, answer)
				}
				r.ready(answers...)
				if q := w.next().Queue; q.Moved() || q.Demand()+q.Stranded > 0 {
					t.Fatalf("seed %d, second %d: %+v", seed, second, q)
				}
			}
		})
	}
}

func TestWorkAmongProbesIsSeen(t *testing.T) {
	for name, next := range map[string]sglang{
		"a request came and went":  {requests: 6, prefill: 12, decode: 11},
		"a chunk of a long prompt": {requests: 5, prefill: 2058, decode: 10},
		"tokens before the gauges": {requests: 5, prefill: 10, decode: 40},
	} {
		simulate(t, func(t *testing.T, r *rig) {
			r.ready(pageOf(sglang{requests: 5, prefill: 10, decode: 10}.lines()))
			w := r.open(metadata{"podServer": "sglang"})
			w.after(2 * time.Second)
			r.serve(1, pageOf(next.lines()))
			if q := w.next().Queue; !q.Moved() {
				t.Errorf("%s: %+v", name, q)
			}
		})
	}
}

func TestRequestsAfterARestartCountUpToTheOldTotal(t *testing.T) {
	for name, test := range map[string]struct {
		answers   []behaviour
		completed float64
	}{
		"from zero":           {[]behaviour{vllm{fast: 1}.page(), vllm{}.page(), vllm{fast: 1}.page()}, 1},
		"after a silence":     {[]behaviour{vllm{fast: 3}.page(), nil, vllm{fast: 1}.page(), vllm{fast: 3}.page()}, 2},
		"a part that returns": {[]behaviour{vllm{fast: 100}.page(), vllm{fast: 40}.page(), vllm{fast: 100}.page()}, 0},
	} {
		simulate(t, func(t *testing.T, r *rig) {
			w := r.open()
			for _, answer := range test.answers {
				r.ready(answer)
				w.after(2 * time.Second)
			}
			wantNear(t, name, w.completed, test.completed)
		})
	}
}
