package pods

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source"
)

func bothTargets() metadata {
	return metadata{"queueTarget": "", "firstTokenTarget": "2s", "perTokenTarget": "50ms", "latencyMinSamples": "1"}
}

// workAfter serves each page from pod 1 until it has been read, and adds up that pod's work.
func (w *workload) workAfter(pages ...series) (total signal.Engine, sample source.Sample) {
	w.t.Helper()
	for _, next := range pages {
		w.serve(1, next.page())
		for range 3 {
			sample = w.next()
			if len(sample.Engines.Pods) > 0 {
				total = addWork(sample.Engines.Pods[0], total.EngineWork)
			}
		}
	}
	return total, sample
}

func addWork(e signal.Engine, earlier signal.EngineWork) signal.Engine {
	e.Elapsed += earlier.Elapsed
	e.Started += earlier.Started
	e.Completed += earlier.Completed
	e.PromptTokens += earlier.PromptTokens
	e.OutputTokens += earlier.OutputTokens
	e.TokenGaps += earlier.TokenGaps
	e.TokenGapTime += earlier.TokenGapTime
	e.FirstToken = latency.Merge(earlier.FirstToken, e.FirstToken)
	e.PerToken = latency.Merge(earlier.PerToken, e.PerToken)
	e.Request = latency.Merge(earlier.Request, e.Request)
	return e
}

func describeEngine(e signal.Engine) string {
	text := fmt.Sprintf("%g+%g cache %g, %g done, %.0f in, %g out, %g gaps in %s", e.Waiting, e.Running, e.CacheUse,
		e.Completed, e.PromptTokens, e.OutputTokens, e.TokenGaps, e.TokenGapTime)
	for i, buckets := range [][]signal.Bucket{e.FirstToken, e.PerToken, e.Request} {
		for _, bucket := range buckets {
			text += fmt.Sprintf(", %g %s<%s", bucket.Count, []string{"first", "token", "request"}[i], bucket.AtMost)
		}
	}
	if e.PerTokenIsMissing {
		text += ", gaps only"
	}
	return text
}

func TestEachServersEngineWork(t *testing.T) {
	const usual = "1+4 cache 0.25, 10 done, 4000 in, 1010 out, 1000 gaps in 20s"
	for name, test := range map[string]struct {
		keys  metadata
		after func(n float64) series
		want  string
	}{
		"vLLM":       {nil, vllmAfter, usual + ", 10 first<500ms, 10 token<25ms"},
		"older vLLM": {nil, olderVLLMAfter, usual + ", 10 first<500ms, gaps only"},
		"vLLM with both names of the gaps": {
			nil, func(n float64) series { return olderVLLMAfter(n).with(vllmAfter(n)) },
			usual + ", 10 first<500ms, 10 token<25ms",
		},
		"vLLM with two engines": {
			nil, func(n float64) series {
				return vllmAfter(n).labelled(`engine="0"`).with(vllmAfter(n).labelled(`engine="1"`))
			},
			"2+8 cache 0.25, 20 done, 8000 in, 2020 out, 2000 gaps in 40s, 20 first<500ms, 20 token<25ms",
		},
		"one of vLLM's models": {
			metadata{"podModel": "a"},
			func(n float64) series {
				return vllmAfter(n).labelled(`model_name="a"`).with(vllmAfter(3 * n).labelled(`model_name="b"`))
			},
			usual + ", 10 first<500ms, 10 token<25ms",
		},
		"vLLM with a latencyTarget": {
			metadata{"firstTokenTarget": "", "perTokenTarget": "", "latencyTarget": "5s", "concurrency": "8"},
			vllmAfter, usual + ", 10 request<2.5s",
		},
		"vLLM's prefill pod": {
			metadata{"perTokenTarget": ""},
			func(n float64) series {
				return vllmAfter(n).without("inter_token").with(series{"vllm:generation_tokens_total": n})
			},
			"1+4 cache 0.25, 10 done, 4000 in, 10 out, 0 gaps in 0s, 10 first<500ms",
		},
		"an older vLLM's decode pod": {
			metadata{"firstTokenTarget": ""},
			func(n float64) series {
				return vllmAfter(n).without("by_source").with(series{
					"vllm:external_prefix_cache_queries_total": 400 * n, "vllm:external_prefix_cache_hits_total": 399 * n,
				})
			},
			"1+4 cache 0.25, 10 done, 10 in, 1010 out, 1000 gaps in 20s, 10 token<25ms",
		},
		"NIM with the prefix": {metadata{"podServer": "nim"}, vllmAfter, usual + ", 10 first<500ms, 10 token<25ms"},
		"NIM without it": {
			metadata{"podServer": "nim"},
			func(n float64) series {
				return olderVLLMAfter(n).without("prefix_cache").renamed("vllm:", "").renamed("kv_cache", "gpu_cache").
					with(series{"request_finish_total": n, "request_success_total": n / 2})
			},
			"1+4 cache 0.25, 10 done, 10000 in, 1010 out, 1000 gaps in 20s, 10 first<500ms, gaps only",
		},
		"SGLang on two ranks": {
			metadata{"podServer": "sglang"}, sglangAfter,
			"1+4 cache 0.25, 10 done, 4000 in, 1000 out, 1000 gaps in 20s, 10 first<400ms, gaps only",
		},
		"older SGLang": {
			metadata{"podServer": "sglang"}, func(n float64) series { return sglangAfter(n).without("realtime") },
			usual + ", 10 first<400ms, gaps only",
		},
		"SGLang's decode pod": {
			metadata{"podServer": "sglang", "firstTokenTarget": ""},
			func(n float64) series { return sglangAfter(n).without("prefill_") },
			"1+4 cache 0.25, 10 done, 0 in, 1000 out, 1000 gaps in 20s, gaps only",
		},
		"SGLang's prefill pod, which takes each request for one gap": {
			metadata{"podServer": "sglang", "firstTokenTarget": "", "perTokenTarget": "", "latencyTarget": "5s", "concurrency": "8"},
			func(n float64) series {
				return sglangAfter(n).without("decode", "first_token").
					with(series{"sglang:generation_tokens_total": n, "sglang:inter_token_latency_seconds_count": n})
			},
			"1+4 cache 0.25, 10 done, 4000 in, 10 out, 0 gaps in 0s, 10 request<4s",
		},
		"TGI": {
			metadata{"podServer": "tgi", "firstTokenTarget": ""}, tgiAfter,
			"1+4 cache 0, 10 done, 10000 in, 1010 out, 1010 gaps in 25s, 10 token<30ms",
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.ready(nil)
				work, sample := r.open(bothTargets(), test.keys).workAfter(test.after(50), test.after(54), test.after(60))
				wantStatus(t, sample.Engines.Status, "known", "")
				if got := describeEngine(work); got != test.want {
					t.Errorf("got  %s\nwant %s", got, test.want)
				}
			})
		})
	}
}

func TestCacheHitsThatAreCountedAtOtherMomentsThanPrompts(t *testing.T) {
	type step struct{ lookups, hits, prompt float64 }
	for name, test := range map[string]struct {
		steps []step
		want  float64
	}{
		"looked up a scrape before the first token": {[]step{{1000, 900, 0}, {1000, 900, 1000}}, 100},
		"prompts overlap":        {[]step{{1000, 900, 0}, {3000, 900, 1000}, {3000, 900, 3000}}, 2100},
		"counted in blocks":      {[]step{{100, 25, 1600}}, 1200},
		"looked up at each step": {[]step{{30000, 15000, 1000}, {60000, 30000, 2000}}, 1000},
		"no lookups":             {[]step{{0, 0, 1000}}, 1000},
		"more hits than lookups": {[]step{{10, 5000, 1000}}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				var pages []series
				for _, s := range append([]step{{}}, test.steps...) {
					pages = append(pages, vllmAfter(1).without("by_source").with(series{
						"vllm:prefix_cache_queries_total": s.lookups, "vllm:prefix_cache_hits_total": s.hits,
						"vllm:prompt_tokens_total": s.prompt,
					}))
				}
				r.ready(nil)
				work, _ := r.open(bothTargets()).workAfter(pages...)
				wantNear(t, "the computed prompt", work.PromptTokens, test.want)
			})
		})
	}
}

func TestEngineWorkAcrossSilenceAndRestarts(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(vllmAfter(50).page())
		w := r.open(bothTargets())
		if first := w.read().Engines.Pods[0]; first.Name != "pod-1" || first.Elapsed != 0 || first.OutputTokens != 0 {
			t.Fatalf("a lifetime's totals are read as %+v", first)
		}
		if again := w.after(3 * time.Second).Engines.Pods[0]; again.Elapsed != time.Second {
			t.Fatalf("a second between scrapes is read as %s", again.Elapsed)
		}
		if twice := w.read().Engines.Pods[0]; twice.Elapsed != 0 {
			t.Fatalf("a scrape is handed over twice: %+v", twice)
		}

		r.serve(1, nil)
		wantStatus(t, w.after(10*time.Second).Engines.Status, "unknown", "pod-1")
		work, _ := w.workAfter(vllmAfter(60))
		if work.Completed != 10 || work.Elapsed < 10*time.Second {
			t.Fatalf("after a silence, got %g requests in %s", work.Completed, work.Elapsed)
		}

		// The second in which the totals fell is not a second without work.
		work, _ = w.workAfter(vllmAfter(2), vllmAfter(5))
		if work.Completed != 3 || work.OutputTokens != 303 || work.Elapsed != 5*time.Second {
			t.Fatalf("after a restart, got %s in %s", describeEngine(work), work.Elapsed)
		}
	})
}

func TestALazyServersFirstTokensCount(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(nil)
		w := r.open(bothTargets(), metadata{"podServer": "tgi", "firstTokenTarget": ""})
		begun := tgiAfter(1).without("success", "generated", "duration")
		_, sample := w.workAfter(begun)
		wantStatus(t, sample.Engines.Status, "known", "")
		work, _ := w.workAfter(tgiAfter(2))
		const want = "1+4 cache 0, 2 done, 1000 in, 101 out, 202 gaps in 5s, 2 token<30ms"
		if got := describeEngine(work); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestSGLangIsReadBeforeItHasStreamed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(nil)
		w := r.open(bothTargets(), metadata{"podServer": "sglang"})
		work, sample := w.workAfter(sglangAfter(1).without("inter_token"), sglangAfter(3).without("inter_token"))
		wantStatus(t, sample.Engines.Status, "known", "")
		if work.Started != 2 || work.OutputTokens != 200 || work.TokenGaps != 0 {
			t.Errorf("%g started: %s", work.Started, describeEngine(work))
		}
	})
}

func TestAnUnusedServerIsSeenToIdle(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(nil)
		work, sample := r.open(bothTargets()).workAfter(series{"vllm:cache_config_info": 1})
		wantStatus(t, sample.Engines.Status, "known", "")
		if work.Elapsed == 0 {
			t.Error("no time passes on it")
		}
	})
}

func TestHealthProbesAreNoEngineWork(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		idle := func(probes float64) series {
			return sglangAfter(5).without("_rank").with(series{
				"sglang:num_queue_reqs": 0, "sglang:num_running_reqs": 0,
				`sglang:realtime_tokens_total{mode="prefill_compute"}`: 2000 + 64*probes,
			})
		}
		r.ready(nil)
		work, _ := r.open(bothTargets(), metadata{"podServer": "sglang"}).workAfter(idle(0), idle(1), idle(2))
		if work.Elapsed == 0 || work.PromptTokens != 0 {
			t.Errorf("got %s in %s", describeEngine(work), work.Elapsed)
		}
	})
}

func TestAPodThatLacksAMetricIsNeverLeftOut(t *testing.T) {
	released := metadata{"queueTarget": "", "latencyTarget": "5s", "concurrency": "8", "latencyMinSamples": "1"}
	for _, lacking := range []string{"prompt_tokens", "generation_tokens_total", "inter_token_latency_seconds_sum"} {
		simulate(t, func(t *testing.T, r *rig) {
			idle := series{"vllm:num_requests_waiting": 0, "vllm:num_requests_running": 0}
			r.ready(vllmAfter(5).with(idle).page(), vllmAfter(5).with(idle).without(lacking).page())
			for _, keys := range []metadata{bothTargets(), released} {
				sample := r.open(keys, metadata{"unknownHold": "10s"}).after(time.Minute)
				wantStatus(t, sample.Engines.Status, "partial", "pod pod-2: no series of vllm:"+lacking)
				wantQueue(t, sample, "known", 0, 0)
				wantStatus(t, sample.Latency.Status, "empty", "too few")
				if len(sample.Warnings) > 0 || len(sample.Engines.Pods) != 1 {
					t.Errorf("got warnings %q and %+v", sample.Warnings, sample.Engines.Pods)
				}
			}
		})
	}
}

func TestEnginesFollowThePodsPhases(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		w := r.open(bothTargets())
		r.pods()
		wantStatus(t, w.read().Engines.Status, "empty", "no ready pod")

		busy := vllmAfter(5).page()
		r.ready(busy, busy, busy, nil)
		r.pods(signal.PodReady, signal.PodUnready, signal.PodTerminating, signal.PodStarting)
		engines := w.after(3 * time.Second).Engines
		wantStatus(t, engines.Status, "known", "")
		var got []string
		for _, engine := range engines.Pods {
			got = append(got, fmt.Sprint(engine.Name, " ", engine.Draining))
		}
		if want := []string{"pod-1 false", "pod-2 true", "pod-3 true"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}

		twoPorts := r.open(bothTargets(), metadata{"podAddresses": "127.0.0.1:8000,127.0.0.1:8001"})
		if pods := twoPorts.after(3 * time.Second).Engines.Pods; len(pods) != 2 || pods[0].Name == pods[1].Name {
			t.Errorf("two servers in one pod are read as %+v", pods)
		}
	})
}

func TestLatencyOfAPerTokenTargetAlone(t *testing.T) {
	alone := metadata{"firstTokenTarget": ""}
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(nil)
		_, sample := r.open(bothTargets(), alone).workAfter(vllmAfter(5), vllmAfter(10))
		if sample.Latency.State != signal.Known || sample.Latency.AtMost != 25*time.Millisecond {
			t.Errorf("got %+v", sample.Latency)
		}
		for server, after := range map[string]func(float64) series{"vllm": olderVLLMAfter, "sglang": sglangAfter} {
			_, sample = r.open(bothTargets(), alone, metadata{"podServer": server}).workAfter(after(5), after(10))
			wantStatus(t, sample.Latency.Status, "empty", "times single tokens")
			wantStatus(t, sample.Engines.Status, "known", "")
		}
	})
}

func TestOtherTriggersReadNoEngines(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page(vllm{waiting: 1}.String() + "vllm:inter_token_latency_seconds_sum{garbled 1\n"))
		sample := r.open().after(2 * time.Second)
		wantQueue(t, sample, "known", 1, 0)
		if sample.Engines.Pods != nil {
			t.Errorf("got %+v", sample.Engines)
		}
		wantStatus(t, r.open(bothTargets()).after(2*time.Second).Engines.Status, "unknown", "not Prometheus text")
	})
}
