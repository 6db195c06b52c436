package modelserver

import (
	"time"

	"github.com/inferscale/inferscale/internal/source/promtext"
)

var presets = []*Preset{
	{
		Name: "vllm", Title: "vLLM", Port: 8000, Path: "/metrics",
		Fix:        "check podServer, podPort and podPath, and that vLLM runs without --disable-log-stats",
		ModelLabel: "model_name",
		Lazy:       Lazy{Prefix: "vllm:", Constant: "vllm:cache_config_info"},
		Waiting: Quantity{{
			Terms: selectors("vllm:num_requests_waiting"), Extras: selectors("vllm:num_requests_swapped"),
		}},
		Deferred:   sum(`vllm:num_requests_waiting_by_reason{reason!="capacity"}`),
		Running:    sum("vllm:num_requests_running"),
		Memory:     firstOf("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"),
		Completed:  firstOf("vllm:request_success_total", "vllm:e2e_request_latency_seconds_count"),
		Progress:   sum("vllm:generation_tokens_total", "vllm:prompt_tokens_total"),
		Request:    histogram("vllm:e2e_request_latency_seconds"),
		FirstToken: histogram("vllm:time_to_first_token_seconds"),
	},
	{
		Name: "sglang", Title: "SGLang", Port: 30000, Path: "/metrics",
		Fix:        "check podServer, podPort and podPath, and that SGLang runs with --enable-metrics",
		ModelLabel: "model_name", RankLabels: []string{"tp_rank", "pp_rank", "moe_ep_rank"}, TotalLabel: "priority",
		Lazy: Lazy{
			Prefix: "sglang:", IdentityPaths: []string{"/model_info", "/get_model_info"}, IdentityMark: `"model_path"`,
		},
		Waiting: Quantity{{
			Terms: selectors("sglang:num_queue_reqs"),
			// Requests wait here before they reach the queue. The second is the first's older name.
			Extras: selectors(
				"sglang:num_prefill_bootstrap_queue_reqs", "sglang:num_prefill_prealloc_queue_reqs",
				"sglang:num_decode_prealloc_queue_reqs", "sglang:num_grammar_queue_reqs",
			),
		}},
		Running: Quantity{{
			Terms: selectors("sglang:num_running_reqs"),
			// These have been admitted, and hold their cache while it is sent to or from another pod.
			Extras: selectors("sglang:num_prefill_inflight_queue_reqs", "sglang:num_decode_transfer_queue_reqs"),
		}},
		Memory:    sum("sglang:token_usage"),
		Completed: firstOf("sglang:num_requests_total", "sglang:e2e_request_latency_seconds_count"),
		Progress:  sum("sglang:generation_tokens_total", "sglang:prompt_tokens_total"),
		// /health runs a prompt of one token, which may count as a whole cache page. The limits leave room
		// for several probes a second, and lie well below the pace of a real request.
		Probed: []ProbedCounter{
			{Quantity: sum(`sglang:realtime_tokens_total{mode=~"prefill.*"}`), MostPerSecond: 512},
			{Quantity: sum(`sglang:realtime_tokens_total{mode!~"prefill.*"}`), MostPerSecond: 8},
		},
		Request:    histogram("sglang:e2e_request_latency_seconds"),
		FirstToken: histogram("sglang:time_to_first_token_seconds"),
	},
	{
		Name: "tgi", Title: "TGI", Port: 80, Path: "/metrics",
		Fix:         "check podServer, podPath and podPort, which is 80 in TGI's image and 3000 outside it",
		Lazy:        Lazy{Prefix: "tgi_", IdentityPaths: []string{"/info"}, IdentityMark: "text-generation-router"},
		Waiting:     sum("tgi_queue_size"),
		Running:     sum("tgi_batch_current_size"),
		Completed:   sum("tgi_request_success"),
		Progress:    sum("tgi_batch_inference_count"),
		Rejected:    sum(`tgi_request_failure{err="overloaded"}`),
		RejectedFix: "raise --max-concurrent-requests",
		Request:     histogram("tgi_request_duration"),
	},
	{
		Name: "triton", Title: "Triton", Port: 8002, Path: "/metrics",
		Fix:        "check podServer, podPort and podPath, and that Triton has a model loaded and metrics allowed",
		ModelLabel: "model", ModelsOverlap: true,
		// TensorRT-LLM takes requests from Triton's queue and queues them again itself.
		Waiting: sum("nv_inference_pending_request_count", `nv_trt_llm_request_metrics{request_type="waiting"}`),
		Running: sum(`nv_trt_llm_request_metrics{request_type="scheduled"}`),
		Memory: Quantity{
			{Terms: selectors(`nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"}`)},
			{
				Terms:    selectors(`nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="used"}`),
				Capacity: selectors(`nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="max"}`),
			},
			{
				Terms: selectors("nv_gpu_memory_used_bytes"), Capacity: selectors("nv_gpu_memory_total_bytes"),
				WholeServer: true,
			},
		},
		Completed:   sum("nv_inference_request_success"),
		Progress:    sum(`nv_trt_llm_general_metrics{general_type="iteration_counter"}`),
		NeverFrozen: sum("nv_inference_pending_request_count"),
		Spent:       sum("nv_inference_request_duration_us"),
		Queued:      sum("nv_inference_queue_duration_us"),
		TimeUnit:    time.Microsecond,
		HandOff: HandOff{
			Marker:      sum("vllm:prompt_tokens_total", "vllm:generation_tokens_total"),
			Utilization: Quantity{{Terms: selectors("nv_gpu_utilization"), WholeServer: true}},
		},
		Request: Latency{
			Series: selector(`nv_inference_request_summary_us{quantile="0.99"}`),
			Count:  sum("nv_inference_request_summary_us_count"),
			Unit:   time.Microsecond,
			Fix:    "start Triton with --metrics-config summary_latencies=true, and keep its 0.99 quantile",
		},
		FirstToken: Latency{
			Series: selector("nv_inference_first_response_histogram_ms_bucket"),
			Unit:   time.Millisecond, Fix: "start Triton with --metrics-config histogram_latencies=true",
		},
	},
	{
		Name: "llamacpp", Title: "llama.cpp", Port: 8080, Path: "/metrics",
		Fix: "check podServer, podPort and podPath, that llama.cpp runs with --metrics, " +
			"and in router mode set podModel",
		ModelParameter: "model",
		OnDemand: OnDemand{
			NoLoadQuery: "autoload=false", NotLoadedMark: "model is not loaded",
			StatePath: "/props", AsleepMark: `"is_sleeping":true`,
		},
		Waiting: sum("llamacpp:requests_deferred"),
		Running: sum("llamacpp:requests_processing"),
		// The token counters move only when a request ends.
		Progress: sum("llamacpp:n_decode_total"),
	},
	{
		Name: "jetstream", Title: "JetStream", Path: "/",
		Fix:  "check podServer and podPath, and that podPort is JetStream's prometheus_port",
		Lazy: Lazy{Prefix: "jetstream_"},
		Waiting: sum(
			"jetstream_prefill_backlog_size", "jetstream_transfer_backlog_size", "jetstream_generate_backlog_size",
		),
		Memory:     sum("jetstream_slots_used_percentage"),
		Occupied:   sum("jetstream_slots_used_percentage"),
		Completed:  firstOf("jetstream_request_success_count_total", "jetstream_request_success_count"),
		Spent:      sum("jetstream_time_per_request_sum"),
		TimeUnit:   time.Second,
		Request:    histogram("jetstream_time_per_request"),
		FirstToken: histogram("jetstream_time_to_first_token"),
	},
}

func sum(terms ...string) Quantity { return Quantity{{Terms: selectors(terms...)}} }

func firstOf(alternatives ...string) Quantity {
	var quantity Quantity
	for _, text := range alternatives {
		quantity = append(quantity, sum(text)...)
	}
	return quantity
}

func histogram(name string) Latency {
	return Latency{Series: selector(name + "_bucket"), Unit: time.Second}
}

func selectors(texts ...string) []promtext.Selector {
	parsed := make([]promtext.Selector, len(texts))
	for i, text := range texts {
		parsed[i] = selector(text)
	}
	return parsed
}

func selector(text string) promtext.Selector {
	parsed, err := promtext.ParseSelector(text)
	if err != nil {
		panic(text + " " + err.Error())
	}
	return parsed
}
