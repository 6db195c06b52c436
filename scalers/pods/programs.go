package pods

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// program is how a model server is started, which check compares with a manifest.
type program struct {
	setup.Program
	// server is the value of podServer.
	server string
	// portOptions and hostOptions say where the metrics are served. An option is a flag or a variable.
	portOptions, hostOptions []string
	// loopbackByDefault means that it listens on 127.0.0.1 unless told otherwise.
	loopbackByDefault bool
	// metricsOptions turn the metrics on, for a server that needs one of them.
	metricsOptions []string
	// slotOptions limit the requests that run at once.
	slotOptions []string
	// requestBounds and firstTokenBounds are the histograms' default buckets, in seconds.
	requestBounds, firstTokenBounds, perTokenBounds []float64
	// requestBoundsFlag and firstTokenBoundsFlag replace them.
	requestBoundsFlag, firstTokenBoundsFlag string
	// check finds the traps that only this server has.
	check func(deployment) []setup.Trap
}

var programs = []*program{
	{
		server: "vllm",
		Program: setup.Program{
			Title: "vLLM", Commands: []string{"vllm serve", "vllm.entrypoints."}, Images: []string{"vllm-openai"},
			ServesRequests: true, FillsGPU: true, PortVariable: "VLLM_PORT", AlwaysReadsPort: true,
			Drain: &setup.Drain{Flag: "--shutdown-timeout", Since: "0.18"},
		},
		portOptions: []string{"--port"}, hostOptions: []string{"--host"}, slotOptions: []string{"--max-num-seqs"},
		requestBounds: []float64{
			.3, .5, .8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680,
		},
		firstTokenBounds: []float64{
			.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560,
		},
		perTokenBounds: []float64{.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80},
		check:          vllmTraps,
	},
	{
		// Its images are named for their models, and its buckets differ by release.
		server:      "nim",
		Program:     setup.Program{Title: "NIM", ServesRequests: true, FillsGPU: true},
		portOptions: []string{"NIM_SERVER_PORT"},
	},
	{
		server: "sglang",
		Program: setup.Program{
			Title: "SGLang", Commands: []string{"sglang.launch_server", "sglang serve"},
			ServesRequests: true, FillsGPU: true, PortVariable: "SGLANG_PORT",
			SlowPaths: []setup.SlowPath{
				{Path: "/health", Switch: "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION"}, {Path: "/health_generate"},
			},
		},
		portOptions: []string{"--port"}, hostOptions: []string{"--host"}, loopbackByDefault: true,
		metricsOptions: []string{"--enable-metrics"}, slotOptions: []string{"--max-running-requests"},
		requestBounds: []float64{
			.1, .2, .4, .6, .8, 1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400, 600, 1200, 1800, 2400,
		},
		firstTokenBounds:  []float64{.1, .2, .4, .6, .8, 1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400},
		requestBoundsFlag: "--bucket-e2e-request-latency", firstTokenBoundsFlag: "--bucket-time-to-first-token",
		check: sglangTraps,
	},
	{
		server: "tgi",
		Program: setup.Program{
			Title: "TGI", Commands: []string{"text-generation-launcher"}, Images: []string{"text-generation-inference"},
			ServesRequests: true, FillsGPU: true, Drain: &setup.Drain{Default: 90 * time.Second},
		},
		portOptions: []string{"--port", "-p", "PORT"}, hostOptions: []string{"--hostname"},
		slotOptions:   []string{"--max-batch-size", "MAX_BATCH_SIZE"},
		requestBounds: tgiBounds(), perTokenBounds: tgiBounds(),
		check: tgiTraps,
	},
	{
		server: "triton",
		Program: setup.Program{
			Title: "Triton", Commands: []string{"tritonserver "}, ServesRequests: true,
			Drain: &setup.Drain{Flag: "--exit-timeout-secs", Default: 30 * time.Second},
		},
		portOptions: []string{"--metrics-port"}, hostOptions: []string{"--metrics-address"},
		firstTokenBounds: []float64{.1, .5, 2, 5},
		check:            tritonTraps,
	},
	{
		server: "llamacpp",
		Program: setup.Program{
			Title: "llama.cpp", Commands: []string{"llama-server "}, Images: []string{"llama.cpp"},
			ServesRequests: true, FillsGPU: true, Drain: &setup.Drain{},
		},
		portOptions: []string{"--port", "LLAMA_ARG_PORT"}, hostOptions: []string{"--host", "LLAMA_ARG_HOST"},
		metricsOptions: []string{"--metrics", "LLAMA_ARG_ENDPOINT_METRICS"},
		check:          llamaTraps,
	},
	{
		server:        "jetstream",
		Program:       setup.Program{Title: "JetStream", ServesRequests: true, FillsGPU: true},
		requestBounds: []float64{1, 2.5, 5, 10, 15, 20, 30, 40, 50, 60},
		check:         jetStreamTraps,
	},
}

// tgiBounds grow by half, from 0.15 ms to 146 s.
func tgiBounds() []float64 {
	bounds := make([]float64, 35)
	for i := range bounds {
		bounds[i] = 0.0001 * math.Pow(1.5, float64(i+1))
	}
	return bounds
}

func declaredPrograms() []*setup.Program {
	declared := make([]*setup.Program, len(programs))
	for i, known := range programs {
		declared[i] = &known.Program
	}
	return declared
}
