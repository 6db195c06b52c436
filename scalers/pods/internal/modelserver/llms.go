package modelserver

import "slices"

// The presets in this file take token targets.

func vllm() *Preset {
	perToken := histogram("vllm:request_time_per_output_token_seconds")
	perToken.Optional = true
	return &Preset{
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
		PerToken:   perToken,
		// A prompt of one token, the one that a tokenizer puts before it, and a reply of one.
		ProbeTokens: 3,
		Tokens: &Tokens{
			Computed: sum(`vllm:prompt_tokens_by_source_total{source="local_compute"}`),
			Cached:   sum(`vllm:prompt_tokens_by_source_total{source!="local_compute"}`),
			Prompt:   sum("vllm:prompt_tokens_total"),
			Caches: []Cache{
				{
					Hits:    firstOf("vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"),
					Lookups: firstOf("vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"),
				},
				// This one is a prefill pod, or a store of offloaded blocks.
				{
					Hits:    sum("vllm:external_prefix_cache_hits_total"),
					Lookups: sum("vllm:external_prefix_cache_queries_total"),
				},
			},
			Output: sum("vllm:generation_tokens_total"),
			// The older histogram counts single gaps too, whatever its name suggests.
			Gaps:       firstOf("vllm:inter_token_latency_seconds_count", "vllm:time_per_output_token_seconds_count"),
			GapSeconds: firstOf("vllm:inter_token_latency_seconds_sum", "vllm:time_per_output_token_seconds_sum"),

			Started:      sum("vllm:time_to_first_token_seconds_count"),
			StartSeconds: sum("vllm:time_to_first_token_seconds_sum"),
			Preempted:    sum("vllm:num_preemptions_total"),
		},
	}
}

// nim passes vLLM's page on from version 2. Version 1 has the same names without their prefix.
func nim() *Preset {
	preset := vllm()
	preset.Name, preset.Title, preset.Path, preset.OptionalPrefix = "nim", "NIM", "/v1/metrics", "vllm:"
	preset.Fix = "check podServer, podPort and podPath, which is /metrics in early releases; " +
		"for a NIM that runs SGLang, set podServer to sglang and podPath to /v1/metrics"
	// Version 1 leaves aborted requests out of request_success_total.
	preset.Completed = slices.Concat(sum("request_finish_total"), preset.Completed)
	return preset
}

func sglang() *Preset {
	firstToken := histogram("sglang:time_to_first_token_seconds")
	firstToken.Fix = "check that SGLang runs with --enable-metrics; a prefill pod times no first tokens, " +
		"so give it a latencyTarget for the whole request"
	return &Preset{
		Name: "sglang", Title: "SGLang", Port: 30000, Path: "/metrics",
		Fix:        "check podServer, podPort and podPath, and that SGLang runs with --enable-metrics",
		ModelLabel: "model_name", RankLabels: []string{"tp_rank", "pp_rank", "moe_ep_rank"}, TotalLabel: "priority",
		// With data-parallel attention, a rank that has a dp_rank has requests of its own.
		LaterRanks: selectors(
			`sglang:num_running_reqs{pp_rank!~"0|"}`, `sglang:num_running_reqs{tp_rank!~"0|",dp_rank=""}`),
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
		FirstToken: firstToken,
		// realtime_tokens_total moves at each step, and the counters that stand in for it when a request ends.
		Tokens: &Tokens{
			Computed: sum(`sglang:realtime_tokens_total{mode="prefill_compute"}`),
			Cached:   sum(`sglang:realtime_tokens_total{mode="prefill_cache"}`),
			Prompt:   sum("sglang:prompt_tokens_total"),
			Caches:   []Cache{{Hits: sum("sglang:cached_tokens_total"), Lookups: sum("sglang:prompt_tokens_total")}},
			Output:   firstOf(`sglang:realtime_tokens_total{mode="decode"}`, "sglang:generation_tokens_total"),

			Gaps:            sum("sglang:inter_token_latency_seconds_count"),
			GapSeconds:      sum("sglang:inter_token_latency_seconds_sum"),
			GapsNeedAStream: true,

			Started:      firstOf("sglang:time_to_first_token_seconds_count", "sglang:e2e_request_latency_seconds_count"),
			StartSeconds: firstOf("sglang:time_to_first_token_seconds_sum", "sglang:e2e_request_latency_seconds_sum"),
		},
	}
}

func tgi() *Preset {
	return &Preset{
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
		// Both this and the gaps spread a request's own prefill over its tokens.
		PerToken: histogram("tgi_request_mean_time_per_token_duration"),
		Tokens: &Tokens{
			Prompt: sum("tgi_request_input_length_sum"),
			// Each step records, for each request, how many tokens it made beyond one.
			Output:     sum("tgi_request_skipped_tokens_count", "tgi_request_skipped_tokens_sum"),
			Gaps:       sum("tgi_request_generated_tokens_sum"),
			GapSeconds: sum("tgi_request_inference_duration_sum"),
		},
	}
}
