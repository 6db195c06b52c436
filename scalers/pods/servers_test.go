package pods

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// All pages in this file are synthetic.

func routes(pages map[string]string) behaviour {
	return func(conn net.Conn, request *http.Request) bool {
		if body, ok := pages[request.URL.RequestURI()]; ok {
			return page(body)(conn, request)
		}
		return reply(http.StatusNotFound, "", "")(conn, request)
	}
}

func TestIdleIsToldFromWrongEndpoint(t *testing.T) {
	const tgiInfo = `{"router":"text-generation-router"}`
	for name, test := range map[string]struct {
		keys         metadata
		pages        map[string]string
		state, cause string
	}{
		"new TGI":            {metadata{"podServer": "tgi"}, map[string]string{"/metrics": "", "/info": tgiInfo}, "known", ""},
		"blank, not TGI":     {metadata{"podServer": "tgi"}, map[string]string{"/metrics": "", "/info": "{}"}, "unknown", "no metrics"},
		"endless identity":   {metadata{"podServer": "tgi"}, map[string]string{"/metrics": "", "/info": strings.Repeat(tgiInfo, 1e4)}, "unknown", "no metrics"},
		"TGI's health check": {metadata{"podServer": "tgi", "podPath": "/health"}, map[string]string{"/health": "", "/info": tgiInfo}, "unknown", "podPath"},
		"TGI, renamed":       {metadata{"podServer": "tgi"}, map[string]string{"/metrics": "tgi_backlog 9\n", "/info": tgiInfo}, "unknown", "tgi_queue_size"},
		"new SGLang":         {metadata{"podServer": "sglang"}, map[string]string{"/metrics": "process_open_fds 9\n", "/get_model_info": `{"model_path":"m"}`}, "known", ""},
		"SGLang, no metrics": {metadata{"podServer": "sglang"}, map[string]string{"/get_model_info": `{"model_path":"m"}`}, "unknown", "--enable-metrics"},
		"blank vLLM":         {nil, map[string]string{"/metrics": ""}, "unknown", "--disable-log-stats"},
		"vLLM without stats": {nil, map[string]string{"/metrics": "process_open_fds 9\n"}, "unknown", "--disable-log-stats"},
		"new, old vLLM":      {nil, map[string]string{"/metrics": "vllm:cache_config_info{a=\"b\"} 1\n"}, "known", ""},
		"vLLM, renamed":      {nil, map[string]string{"/metrics": "vllm:cache_config_info 1\nvllm:backlog 9\n"}, "unknown", "num_requests_waiting"},
		"declared, unset":    {nil, map[string]string{"/metrics": "# TYPE vllm:num_requests_waiting gauge\n# TYPE vllm:num_requests_running gauge\n"}, "known", ""},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.ready(routes(test.pages))
				wantStatus(t, r.open(test.keys).read().Queue.Status, test.state, test.cause)
			})
		})
	}
}

func TestTGIFromItsFirstRequestToOverload(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(routes(map[string]string{"/metrics": "", "/info": "text-generation-router"}))
		w := r.open(metadata{"podServer": "tgi", "latencyTarget": "2s", "latencyMinSamples": "1"})
		wantStatus(t, w.read().Latency.Status, "empty", "")

		const gauges = "tgi_queue_size 0\ntgi_batch_current_size 1\ntgi_batch_inference_count 5\n"
		r.serve(1, page(gauges))
		sample := w.next()
		wantQueue(t, sample, "known", 0, 1)
		wantStatus(t, sample.Latency.Status, "empty", "")

		r.serve(1, page(gauges+`tgi_request_success 1
tgi_request_duration_bucket{le="1"} 1
tgi_request_duration_bucket{le="+Inf"} 1
tgi_request_failure{err="overloaded"} 3
`))
		sample = w.next()
		wantNear(t, "completed", sample.Queue.Completed, 1)
		wantStatus(t, sample.Latency.Status, "known", "")
		wantWarning(t, w.after(time.Minute), "--max-concurrent-requests")
	})
}

func TestBlankPageIsIdleOnlyFromANewProcess(t *testing.T) {
	blank := routes(map[string]string{"/metrics": "", "/model_info": `{"model_path":"m"}`})
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page("sglang:num_queue_reqs 30\nsglang:num_running_reqs 8\n"))
		w := r.open(metadata{"podServer": "sglang"})
		wantQueue(t, w.read(), "known", 30, 8)
		r.serve(1, blank)
		wantStatus(t, w.after(time.Minute).Queue.Status, "unknown", "vanished")

		r.serve(1, nil)
		w.next()
		r.serve(1, blank)
		wantQueue(t, w.next(), "known", 0, 0)
	})
}

func TestLlamaRouterIsAskedForItsModel(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const busy = "llamacpp:requests_deferred 3\nllamacpp:requests_processing 2\n"
		r.ready(routes(map[string]string{"/metrics?model=a%26b%2Fc&autoload=false": busy}))
		sample := r.open(metadata{"podServer": "llamacpp", "podModel": "a&b/c"}).read()
		wantQueue(t, sample, "known", 3, 2)
		if sample.Queue.SeesCompleted {
			t.Error("llama.cpp has no completion counter")
		}
	})
}

func triton(model string, pending, completed int, total, queued time.Duration) string {
	return fmt.Sprintf(`nv_inference_pending_request_count{model=%[1]q,version="1"} %[2]d
nv_inference_request_success{model=%[1]q,version="1"} %[3]d
nv_inference_request_duration_us{model=%[1]q,version="1"} %[4]d
nv_inference_queue_duration_us{model=%[1]q,version="1"} %[5]d
`, model, pending, completed, total.Microseconds(), queued.Microseconds())
}

func TestTritonPendingIsBelievedWhileCountersStandStill(t *testing.T) {
	const engine = "nv_trt_llm_general_metrics{general_type=\"iteration_counter\"} 7\nnv_trt_llm_request_metrics{request_type=\"scheduled\"} 1\n"
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page(triton("a", 50, 9, time.Second, 0)))
		w := r.open(metadata{"podServer": "triton"})
		wantQueue(t, w.after(20*time.Minute), "known", 50, 0)
		r.serve(1, page(triton("a", 50, 9, time.Second, 0)+engine))
		wantQueue(t, w.after(5*time.Minute), "known", 50, 1)

		// TensorRT-LLM's own gauges keep their last values when the engine stops.
		r.serve(1, page(triton("a", 0, 9, time.Second, 0)+engine))
		wantStatus(t, w.after(5*time.Minute).Queue.Status, "unknown", "frozen")
	})
}

func TestTritonRunningIsDerived(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		idle := triton("b", 0, 5, time.Second, 0)
		r.ready(page(triton("a", 0, 0, 0, 0) + idle))
		w := r.open(metadata{"podServer": "triton"})
		if w.read().Queue.SeesRunning {
			t.Error("one page cannot show running work")
		}
		w.after(2 * time.Second)

		// The idle model dilutes nothing: 100 requests in 100 ms took 1 ms each.
		r.serve(1, page(triton("a", 0, 100, 100*time.Millisecond, 0)+idle))
		sample := w.next()
		wantNear(t, "seconds per request", sample.Queue.Running/sample.Queue.Completed, 0.001)
		wantWarning(t, sample, "set podModel")

		// Two requests that each waited 5 s and ran 30 s are two running for 30 s, not 70 for one.
		r.serve(1, page(triton("a", 0, 102, 70100*time.Millisecond, 10*time.Second)+idle))
		for range 30 {
			wantQueue(t, w.next(), "known", 0, 2)
		}
		if q := w.next().Queue; q.Running > 1e-6 || !q.SeesRunning {
			t.Errorf("after the requests' time got %+v", q)
		}
	})
}

func TestTritonModelUnloadIsNoWork(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(page(triton("a", 0, 900, time.Hour, 0) + triton("b", 0, 5, time.Second, 0)))
		w := r.open(metadata{"podServer": "triton"})
		w.read()
		r.serve(1, page(triton("a", 0, 900, time.Hour, 0)))
		wantQueue(t, w.next(), "known", 0, 0)
		wantNear(t, "completed", w.completed, 0)
	})
}

func TestTritonSummariesOnlyBoundTheP99(t *testing.T) {
	summary := func(count int, p99 string) behaviour {
		return page(triton("a", 0, count, 0, 0) + fmt.Sprintf(`nv_inference_request_summary_us_count{model="a"} %d
nv_inference_request_summary_us{model="a",quantile="0.5"} 1
nv_inference_request_summary_us{model="a",quantile="0.99"} %s
`, count, p99))
	}
	simulate(t, func(t *testing.T, r *rig) {
		keys := metadata{"podServer": "triton", "latencyTarget": "2s"}
		r.ready(summary(0, "Nan"), summary(0, "Nan"), summary(7, "60000000"))
		w := r.open(keys)
		wantStatus(t, w.read().Latency.Status, "empty", "")

		r.serve(1, summary(30, "1000000"))
		if l := w.next().Latency; l.State != signal.Known || l.Above != time.Second || l.AtMost != time.Second || l.Finished != nil {
			t.Errorf("with one busy pod got %+v, want exactly 1s", l)
		}
		r.serve(2, summary(30, "3000000"))
		if l := w.next().Latency; l.Above != time.Second || l.AtMost != 3*time.Second {
			t.Errorf("with two got %+v, want 1s to 3s", l)
		}
		wantStatus(t, w.after(time.Minute).Latency.Status, "empty", "")

		r.ready(page(triton("a", 1, 0, 0, 0)))
		sample := r.open(keys).read()
		wantQueue(t, sample, "known", 1, 0)
		wantStatus(t, sample.Latency.Status, "unknown", "summary_latencies=true")
		wantStatus(t, r.open(keys, metadata{"latencyKind": "firstToken"}).read().Latency.Status, "unknown", "histogram_latencies=true")
	})
}

func TestJetStreamSlotsInUseAreWork(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(routes(map[string]string{"/": "jetstream_prefill_backlog_size 0\njetstream_slots_used_percentage{idx=\"0\"} 0.1\n"}))
		sample := r.open(metadata{"podServer": "jetstream", "podPort": "9100", "protectBusyPods": "true"}).read()
		if !sample.Queue.Progressed || sample.Load.ByPod["pod-1"] != 1 {
			t.Errorf("got %+v and %+v, want signs of work", sample.Queue, sample.Load)
		}
	})
}

func TestTritonHandOffIsNeverKnown(t *testing.T) {
	const (
		busyGPU, idleGPU = "nv_gpu_utilization{gpu_uuid=\"a\"} 0.9\n", "nv_gpu_utilization{gpu_uuid=\"a\"} 0.01\n"
		engine           = "vllm:prompt_tokens_total{model=\"a\",version=\"1\"} 9\n"
		quick            = 300 * time.Microsecond
	)
	gateway := metadata{
		"queueSource": "gateway,pods", "gatewayKind": "endpoint-picker", "gatewayAddresses": "127.0.0.9",
	}
	for name, test := range map[string]struct {
		perSecond    int
		each         time.Duration
		more         string
		keys         metadata
		state, cause string
	}{
		"no other sign":          {10, quick, "", nil, "partial", "only the hand-off"},
		"a busy GPU":             {10, quick, busyGPU, nil, "partial", "put a gateway in queueSource"},
		"vLLM's own metrics":     {10, 5 * time.Millisecond, engine + idleGPU, nil, "partial", "only the hand-off"},
		"behind a gateway":       {10, quick, engine, gateway, "known", ""},
		"a quick model":          {10, quick, idleGPU, nil, "known", ""},
		"a quick model, in load": {3000, quick, busyGPU, nil, "known", ""},
		"a usual model":          {10, 20 * time.Millisecond, busyGPU, nil, "known", ""},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				r.pods(signal.PodReady)
				w := r.open(metadata{"podServer": "triton"}, test.keys)
				for second := range 5 {
					done := (100 + second) * test.perSecond
					r.serve(1, page(triton("a", 0, done, time.Duration(done)*test.each, 0)+test.more))
					if sample := w.next(); second > 2 {
						wantStatus(t, sample.Queue.Status, test.state, test.cause)
					}
				}
			})
		})
	}
}

func TestSGLangQueuesAllCount(t *testing.T) {
	for queue, want := range map[string]gauges{
		"prefill_bootstrap": {waiting: 64}, "prefill_prealloc": {waiting: 64}, "decode_prealloc": {waiting: 64},
		"grammar": {waiting: 64}, "prefill_inflight": {running: 64}, "decode_transfer": {running: 64},
	} {
		simulate(t, func(t *testing.T, r *rig) {
			const ranks = "sglang:num_%[1]s_queue_reqs{tp_rank=\"0\"} 64\nsglang:num_%[1]s_queue_reqs{tp_rank=\"1\"} 64\n"
			r.ready(page("sglang:num_queue_reqs 0\nsglang:num_running_reqs 0\n" + fmt.Sprintf(ranks, queue)))
			wantQueue(t, r.open(metadata{"podServer": "sglang"}).read(), "known", want.waiting, want.running)
		})
	}
}

func TestDeferredRequestsWaitWhileTheEngineSteps(t *testing.T) {
	const stepping = `vllm:num_requests_waiting 25
vllm:num_requests_waiting_by_reason{reason="deferred"} 25
vllm:num_requests_running 4
vllm:generation_tokens_total %d
`
	simulate(t, func(t *testing.T, r *rig) {
		r.ready(nil)
		w := r.open()
		for second := range 5 {
			w.serve(1, page(fmt.Sprintf(stepping, 100*second)))
			w.next()
		}
		wantQueue(t, w.read(), "known", 25, 4)
	})
}

func TestDeferredRequestsOfAStillEngineBuyNothing(t *testing.T) {
	const reasons = `vllm:num_requests_waiting_by_reason{model_name="m",reason="capacity"} %g
vllm:num_requests_waiting_by_reason{model_name="m",reason="deferred"} 40
`
	for _, capacity := range []float64{3, 0} {
		simulate(t, func(t *testing.T, r *rig) {
			r.ready(page(vllm{waiting: 40 + capacity}.String() + fmt.Sprintf(reasons, capacity)))
			sample := r.open(metadata{"protectBusyPods": "true"}).read()
			wantQueue(t, sample, "known", capacity, 0)
			if sample.Queue.IsIdle() || sample.Load.ByPod["pod-1"] == 0 {
				t.Errorf("deferred requests are no work in %+v", sample)
			}
		})
	}
}
