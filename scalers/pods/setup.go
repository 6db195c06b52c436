package pods

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// tgiRequestLimit is the default of --max-concurrent-requests.
const tgiRequestLimit = 128

// deployment is a model server as a manifest starts it, with the trigger that reads it.
type deployment struct {
	setup.Container
	program  *program
	settings *settings
	config   *trigger.Config
}

func (s *settings) Needs(config *trigger.Config) setup.Needs {
	pods := setup.Destination{Key: "podAddresses", EveryPod: true}
	needs := setup.Needs{Destinations: trigger.Destinations(pods, s.addresses), Traps: implausibleTargets(config)}
	index := slices.IndexFunc(programs, func(known *program) bool { return known.server == s.server })
	if index < 0 {
		return needs
	}
	known := programs[index]
	needs.Program = &known.Program
	needs.CheckContainer = func(container setup.Container) []setup.Trap {
		return deployment{Container: container, program: known, settings: s, config: config}.traps()
	}
	switch {
	case config.LatencySource != name, config.Latency.Kind == trigger.LatencyPerToken:
	case config.Latency.Kind == trigger.LatencyFirstToken:
		needs.LatencyBounds, needs.BoundsFlag = durations(known.firstTokenBounds), known.firstTokenBoundsFlag
	default:
		needs.LatencyBounds, needs.BoundsFlag = durations(known.requestBounds), known.requestBoundsFlag
	}
	return needs
}

func durations(seconds []float64) []time.Duration {
	converted := make([]time.Duration, len(seconds))
	for i, value := range seconds {
		converted[i] = time.Duration(math.Round(value * float64(time.Second)))
	}
	return converted
}

func unreadable(problem, fix string) setup.Trap {
	return setup.Trap{
		Rule: "no-metrics", Problem: problem, Fix: fix,
		Consequence: "The signal stays unknown, so the workload is not scaled on it.",
	}
}

func (d deployment) traps() []setup.Trap {
	traps := d.listenerTraps()
	options := d.program.metricsOptions
	if len(options) > 0 && d.Lacks(options...) {
		traps = append(traps, unreadable(d.program.Title+" runs without "+options[0], "Pass "+options[0]+"."))
	}
	traps = slices.Concat(traps, d.targetTraps(), d.slotTraps())
	if d.program.check != nil {
		traps = append(traps, d.program.check(d)...)
	}
	return traps
}

// listenerTraps passes over a podPort that differs from the server's own, which may be a proxy's.
func (d deployment) listenerTraps() []setup.Trap {
	usualPort, readPort := int(d.settings.preset().Port), int(d.settings.port)
	port, known := d.Number(usualPort, d.program.portOptions...)
	if !known || len(d.settings.addresses) > 0 {
		return nil
	}
	if port != readPort && readPort == usualPort {
		problem := fmt.Sprintf("%s listens on port %d, and inferscale reads %d", d.program.Title, port, readPort)
		return []setup.Trap{unreadable(problem, fmt.Sprintf(`Set podPort: "%d".`, port))}
	}
	options := d.program.hostOptions
	host, _ := d.Option(options...)
	onLoopback := host == "127.0.0.1" || host == "localhost" || (d.program.loopbackByDefault && d.Lacks(options...))
	if port == readPort && onLoopback {
		return []setup.Trap{unreadable(d.program.Title+" listens on loopback only", "Pass "+options[0]+" 0.0.0.0.")}
	}
	return nil
}

func (d deployment) slotTraps() []setup.Trap {
	slots, known := d.Number(trigger.FewestUntriedSlots, d.program.slotOptions...)
	if !known || slots >= trigger.FewestUntriedSlots || !d.config.ReadsEngines() {
		return nil
	}
	// Each of vLLM's data-parallel engines has that many.
	engines, known := d.Number(1, "--data-parallel-size", "-dp")
	if d.program.server == "vllm" && known {
		slots *= engines
	}
	isTold := d.config.GivenConcurrency > 0 && d.config.GivenConcurrency <= float64(slots)
	if slots < 1 || slots >= trigger.FewestUntriedSlots || isTold {
		return nil
	}
	return []setup.Trap{{
		Rule: "server-setting", Key: "concurrency",
		Problem: fmt.Sprintf("%s runs at most %d requests at once, and concurrency does not say so", d.program.Title, slots),
		Consequence: fmt.Sprintf("After each start, inferscale takes a pod to run %d until requests have queued, "+
			"so it removes too many.", trigger.FewestUntriedSlots),
		Fix: fmt.Sprintf(`Set concurrency: "%d".`, slots),
	}}
}

func vllmTraps(d deployment) []setup.Trap {
	if d.Has("--disable-log-stats") {
		return []setup.Trap{unreadable("vLLM runs with --disable-log-stats", "Remove that flag.")}
	}
	return nil
}

func sglangTraps(d deployment) []setup.Trap {
	mode, _ := d.Option("--disaggregation-mode")
	if mode == "prefill" && d.config.Latency.On && d.config.Latency.Kind != trigger.LatencyRequest {
		return []setup.Trap{unreadable("an SGLang prefill pod times neither first tokens nor later ones",
			"Use latencyTarget with concurrency: on this pod, a request ends at its first token.")}
	}
	return nil
}

func tgiTraps(d deployment) []setup.Trap {
	limit, known := d.Number(tgiRequestLimit, "--max-concurrent-requests", "MAX_CONCURRENT_REQUESTS")
	if !known || d.config.Upstream != "" || d.config.QueueTarget < float64(limit) {
		return nil
	}
	return []setup.Trap{{
		Rule: "server-setting", Key: "queueTarget",
		Problem:     fmt.Sprintf("queueTarget is not below the %d requests that TGI accepts", limit),
		Consequence: "TGI refuses the rest, so the queue never asks for another replica.",
		Fix:         "Lower queueTarget, or raise --max-concurrent-requests.",
	}}
}

func tritonTraps(d deployment) []setup.Trap {
	var traps []setup.Trap
	allowed, _ := d.Option("--allow-metrics")
	on, err := trigger.ParseBool(allowed)
	if err == nil && !on {
		traps = append(traps, unreadable("Triton's --allow-metrics is off", "Remove that flag."))
	}
	latencies := "summary_latencies=true"
	if d.config.Latency.Kind == trigger.LatencyFirstToken {
		latencies = "histogram_latencies=true"
	}
	if d.config.LatencySource == name && !d.HiddenFlags && !d.Mentions(latencies) {
		traps = append(traps, unreadable("Triton runs without "+latencies, "Pass --metrics-config "+latencies+"."))
	}
	if strings.Contains(d.Image, "-vllm-") && d.config.Upstream == "" {
		traps = append(traps, setup.Trap{
			Rule: "running-unseen", Key: "podServer",
			Problem:     "the image has Triton's vLLM backend, which times only the hand-off of a request",
			Consequence: "Requests that run or wait inside vLLM are invisible, so a busy fleet looks idle.",
			Fix:         "Put a gateway in queueSource, or run vLLM itself.",
		})
	}
	return traps
}

func llamaTraps(d deployment) []setup.Trap {
	var traps []setup.Trap
	if d.Has("--api-key", "--api-key-file", "LLAMA_API_KEY") && !d.config.Given("podTokenFromEnv") {
		traps = append(traps, unreadable("llama.cpp's API key also guards its metrics", "Set podTokenFromEnv."))
	}
	isRouter := d.Has("--models-dir", "--models-preset", "--models-max", "LLAMA_ARG_MODELS_DIR")
	if isRouter && d.settings.model == "" {
		traps = append(traps, unreadable("llama.cpp runs as a router, and no model is named", "Set podModel."))
	}
	idleSeconds, _ := d.Number(0, "--sleep-idle-seconds")
	if idleSeconds > 0 {
		traps = append(traps, setup.Trap{
			Rule: "server-setting", Problem: "llama.cpp runs with --sleep-idle-seconds",
			Consequence: "Every scrape wakes it, so it never sleeps.",
			Fix:         "Remove that flag, and scale to zero behind a gateway.",
		})
	}
	return traps
}

func jetStreamTraps(d deployment) []setup.Trap {
	for _, word := range d.Words {
		text, found := strings.CutPrefix(word, "prometheus_port=")
		port, err := strconv.Atoi(text)
		if found && err == nil && port != int(d.settings.port) && len(d.settings.addresses) == 0 {
			fix := fmt.Sprintf(`Set podPort: "%d".`, port)
			return []setup.Trap{unreadable("podPort is not JetStream's prometheus_port", fix)}
		}
	}
	return nil
}
