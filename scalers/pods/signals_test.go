package pods

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

func TestSignalsAreMergedAcrossPods(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{waiting: 15, running: 1, cache: 0.9, late: 1000}.page(), vllm{waiting: 5, running: 2, cache: 0.5}.page())
		w := r.open(allSignals())
		sample := w.read()
		wantQueue(t, sample, "known", 20, 3)
		wantNear(t, "memory", sample.Memory.Used, 0.7)
		wantStatus(t, sample.Latency.Status, "empty", "too few requests")
		if q := sample.Queue; !q.SeesRunning || !q.SeesCompleted || q.Completed != 0 || q.Progressed {
			t.Errorf("the first sample is %+v", q)
		}

		r.serve(1, vllm{late: 1000, fast: 98}.page())
		r.serve(2, vllm{slow: 2}.page())
		sample = w.next()
		if l := sample.Latency; l.State != signal.Known || l.Above != time.Second || l.AtMost != 5*time.Second || l.Value != 3*time.Second {
			t.Errorf("got %+v, want a p99 of 3s between 1s and 5s", l)
		}
		wantNear(t, "completed", sample.Queue.Completed, 100)
		if sample.Queue.Age > time.Second {
			t.Errorf("the reading is %v old", sample.Queue.Age)
		}

		// No requests is not a failure, however slow the last ones were.
		wantStatus(t, w.after(time.Minute).Latency.Status, "empty", "too few requests")
	})
}

func TestP99InTheTopBucketHasNoUpperBound(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{}.page())
		w := r.open(allSignals())
		w.read()
		r.serve(1, vllm{fast: 95, late: 5}.page())
		if l := w.next().Latency; l.Above != 5*time.Second || l.AtMost != signal.Unbounded {
			t.Errorf("got %+v, want above 5s", l)
		}
	})
}

func TestQueueGrowsWhileNothingCompletes(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{}.page())
		w := r.open(allSignals())
		for waiting := 40.0; waiting < 50; waiting++ {
			r.serve(1, vllm{waiting: waiting}.page())
			sample := w.after(30 * time.Second)
			wantQueue(t, sample, "known", waiting, 0)
			wantStatus(t, sample.Latency.Status, "empty", "")
		}
	})
}

func TestWorkBetweenSamplesIsSeen(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{fast: 10, tokens: 100}.page())
		w := r.open()
		w.read()
		for _, step := range []struct {
			page       vllm
			completed  float64
			progressed bool
		}{
			{vllm{fast: 11, tokens: 100}, 1, false},
			{vllm{fast: 11, tokens: 120}, 0, true},
			{vllm{fast: 11, tokens: 120}, 0, false},
			// The page after a restart is a new baseline.
			{vllm{}, 0, false},
			{vllm{fast: 9}, 9, false},
			{vllm{fast: 2}, 0, false},
			{vllm{fast: 5}, 3, false},
		} {
			r.serve(1, step.page.page())
			if q := w.next().Queue; q.Completed != step.completed || q.Progressed != step.progressed {
				t.Fatalf("at %+v got %+v", step, q)
			}
		}
	})
}

func TestRestartResetsBuckets(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{fast: 200, late: 50}.page())
		w := r.open(allSignals())
		w.read()
		r.serve(1, vllm{fast: 1, late: 3}.page())
		wantStatus(t, w.next().Latency.Status, "empty", "too few requests")
		r.serve(1, vllm{fast: 71, late: 3}.page())
		if l := w.next().Latency; l.AtMost != time.Second || w.finished != 70 {
			t.Errorf("got %+v, want 70 requests of at most 1s", l)
		}
	})
}

func TestOnlyAMetricsFirstSeriesStartFromZero(t *testing.T) {
	const always = "waiting 0\n# TYPE done counter\n# TYPE took histogram\n"
	series := func(model string, total int) string {
		return fmt.Sprintf("done{m=%[1]q} %[2]d\ntook_bucket{m=%[1]q,le=\"+Inf\"} %[2]d\n", model, total)
	}
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page(always))
		w := r.open(metadata{
			"podServer": "custom", "podPort": "1", "latencyTarget": "2s",
			"podWaitingMetric": "waiting", "podCompletedMetric": "done", "podLatencyMetric": "took",
		})
		w.read()
		for _, step := range []struct {
			name, series string
			requests     float64
		}{
			{"the first series", series("a", 2), 2},
			{"a new one beside it", series("a", 3) + series("b", 900), 1},
			{"one is gone", series("a", 3), 0},
			{"it is back", series("a", 3) + series("b", 901), 0},
			{"all are gone", "", 0},
			{"they are back", series("a", 4) + series("b", 902), 0},
			{"both grow", series("a", 5) + series("b", 904), 3},
		} {
			w.completed, w.finished = 0, 0
			r.serve(1, page(always+step.series))
			w.next()
			wantNear(t, step.name+": completed", w.completed, step.requests)
			wantNear(t, step.name+": finished", w.finished, step.requests)
		}
	})
}

func TestRequestsOfALongOutageAreNotRecent(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{}.page())
		w := r.open(allSignals())
		w.read()
		r.serve(1, nil)
		w.after(10 * time.Minute)
		r.serve(1, vllm{late: 5000}.page())
		wantStatus(t, w.next().Latency.Status, "empty", "too few requests")
		r.serve(1, vllm{late: 5000, fast: 3}.page())
		if l := w.next().Latency; l.AtMost != time.Second || w.completed != 3 {
			t.Errorf("got %+v and %g completions, want 3 of at most 1s", l, w.completed)
		}
	})
}

func TestEveryCompletionIsReportedOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		r.ready(vllm{}.page(), vllm{}.page())
		w := r.open(allSignals())
		w.read()
		var served [2]vllm
		for range 500 {
			for i := range served {
				served[i].fast += float64(random.IntN(4))
				good := served[i].page()
				late := func(conn net.Conn, request *http.Request) bool {
					time.Sleep(3500 * time.Millisecond)
					return good(conn, request)
				}
				r.serve(i+1, []behaviour{good, good, good, late, hang, nil, page(""), page("other 1\n")}[random.IntN(8)])
			}
			time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
			w.read()
		}
		r.ready(served[0].page(), served[1].page())
		w.after(10 * time.Second)
		wantNear(t, "completed", w.completed, served[0].fast+served[1].fast)
		wantNear(t, "finished", w.finished, served[0].fast+served[1].fast)
	})
}

func TestFaultStaysInItsSignal(t *testing.T) {
	good := vllm{waiting: 3, running: 2, cache: 0.5, fast: 7}.String()
	for name, test := range map[string]struct{ old, new, states, cause string }{
		"misnamed waiting":  {"requests_waiting", "requests_queued", "partial empty known", "no series of vllm:num_requests_waiting"},
		"misnamed running":  {"requests_running", "requests_active", "partial empty known", "no series of vllm:num_requests_running"},
		"NaN waiting":       {"} 3", "} NaN", "unknown empty known", "not a number"},
		"negative running":  {"} 2", "} -2", "unknown empty known", "negative"},
		"infinite waiting":  {"} 3", "} +Inf", "unknown empty known", "infinite"},
		"no histogram":      {"e2e_request", "other", "known unknown known", "no series of vllm:e2e_request_latency_seconds_bucket"},
		"no top bucket":     {"+Inf", "9", "known unknown known", "no +Inf bucket"},
		"falling buckets":   {`"5.0",model_name="m"} 7`, `"5.0",model_name="m"} 1`, "known unknown known", "not cumulative"},
		"bound is a word":   {`"5.0"`, `"five"`, "known unknown known", "le label"},
		"no cache":          {"kv_cache", "other", "known empty unknown", "no series of vllm:kv_cache_usage_perc"},
		"cache in per cent": {"0.5", "50", "known empty unknown", "above 1"},
		"another model":     {`"m"`, `"n"`, "unknown unknown unknown", "podModel matches no series"},
		"another server":    {"vllm:", "sglang:", "unknown unknown unknown", "check podServer"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.ready(page(strings.ReplaceAll(good, test.old, test.new)))
				s := r.open(allSignals(), metadata{"podModel": "m", "unknownHold": "2s"}).after(5 * time.Second)
				states := fmt.Sprint(describe(s.Queue.Status), " ", describe(s.Latency.Status), " ", describe(s.Memory.Status))
				if causes := s.Queue.Cause + s.Latency.Cause + s.Memory.Cause; states != test.states || !strings.Contains(causes, test.cause) {
					t.Errorf("got %s (%s), want %s (%s)", states, causes, test.states, test.cause)
				}
			})
		})
	}
}

func TestOneGaugeAloneIsALowerBound(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page("vllm:num_requests_waiting 20\n"))
		w := r.open(metadata{"unknownHold": "5s"})
		wantQueue(t, w.after(time.Minute), "partial", 20, 0)
		r.serve(1, page("vllm:num_requests_waiting 0\n"))
		wantQueue(t, w.next(), "unknown", 0, 0)

		// The hold ends beside a healthy pod, but the work that is seen still counts.
		r.ready(page("vllm:num_requests_waiting 20\n"), vllm{running: 1}.page())
		wantQueue(t, w.after(time.Minute), "known", 20, 1)
	})
}

func TestFrozenGaugesAreDistrustedThenReleased(t *testing.T) {
	frozen := vllm{waiting: 15, running: 106, cache: 0.9, tokens: 5000}
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(frozen.page())
		w := r.open(allSignals())
		wantQueue(t, w.after(time.Minute), "known", 15, 106)

		sample := w.after(4 * time.Minute)
		wantQueue(t, sample, "unknown", 0, 0)
		wantStatus(t, sample.Memory.Status, "unknown", "frozen")
		wantWarning(t, sample, "pod pod-1: its gauges look frozen")

		sample = w.after(15 * time.Minute)
		wantQueue(t, sample, "known", 0, 0)
		wantStatus(t, sample.Memory.Status, "empty", "")
		wantWarning(t, sample, "frozen")

		frozen.tokens++
		r.serve(1, frozen.page())
		wantQueue(t, w.next(), "known", 15, 106)
	})
}

func TestFrozenGaugesAreReleasedAtOnceBehindAGateway(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{waiting: 15, running: 106, cache: 0.9, tokens: 5000}.page())
		gateway := metadata{"queueSource": "gateway,pods", "gatewayKind": "endpoint-picker", "gatewayAddresses": "127.0.0.9"}
		sample := r.open(allSignals(), gateway).after(frozenAfter + 2*time.Second)
		wantQueue(t, sample, "known", 0, 0)
		wantStatus(t, sample.Memory.Status, "empty", "")
		wantWarning(t, sample, "frozen")
	})
}

func TestSteadyGaugesAreNotFrozen(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllm{}.page(), vllm{cache: 0.1}.page(), page("vllm:num_requests_waiting 5\nvllm:num_requests_running 1\n"))
		w := r.open()
		for minute := range 10 {
			r.serve(1, vllm{running: 1, tokens: float64(minute)}.page())
			wantQueue(t, w.after(time.Minute), "known", 5, 2)
		}
	})
}

func TestCustomMetrics(t *testing.T) {
	const text = `jobs{state="waiting",lane="a"} 4
jobs{state="waiting",lane="b"} 1
jobs{state="running"} 2
done_total %d
gpu_share{gpu="0"} 0.2
gpu_share{gpu="1"} 0.4
took_bucket{le="2",path="/run"} %[1]d
took_bucket{le="+Inf",path="/run"} %[1]d
took_bucket{le="2",path="/other"} 0
took_bucket{le="+Inf",path="/other"} %[1]d
`
	custom := metadata{
		"podServer": "custom", "podPort": "9100", "podWaitingMetric": `jobs{state="waiting"}`, "podRunningMetric": `jobs{state=~"run.*"}`,
		"podCompletedMetric": "done_total", "podMemoryMetric": "gpu_share", "podLatencyMetric": `took{path="/run"}`,
	}
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page(fmt.Sprintf(text, 1)))
		w := r.open(allSignals(), custom)
		w.read()
		r.serve(1, page(fmt.Sprintf(text, 31)))
		sample := w.next()
		wantQueue(t, sample, "known", 5, 2)
		wantNear(t, "completed", sample.Queue.Completed, 30)
		wantNear(t, "memory", sample.Memory.Used, 0.3)
		wantNear(t, "p99", sample.Latency.Value.Seconds(), 1.98)

		for _, slip := range []metadata{{"podWaitingMetric": `jobs{state="wating"}`}, {"podRunningMetric": "job"}, {"podCompletedMetric": "done"}} {
			wantStatus(t, r.open(allSignals(), custom, slip).read().Queue.Status, "partial", "check the metric's name")
		}
		q := r.open(metadata{"podServer": "custom", "podPort": "9100", "podWaitingMetric": "jobs"}).read().Queue
		if q.Waiting != 7 || q.SeesRunning || q.SeesCompleted {
			t.Errorf("with only a waiting gauge got %+v", q)
		}

		r.serve(1, page("# TYPE jobs gauge\n# TYPE gpu_share gauge\n"))
		sample = w.next()
		wantStatus(t, sample.Queue.Status, "unknown", "no series of jobs")
		wantStatus(t, sample.Memory.Status, "unknown", "no series of gpu_share")
		r.serve(1, page("jobs{state=\"waiting\"} 0\njobs{state=\"running\"} 0\n# TYPE done_total counter\n"))
		wantQueue(t, w.next(), "known", 0, 0)
	})
}
