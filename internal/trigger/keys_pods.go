package trigger

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/modelserver"
	"github.com/inferscale/inferscale/internal/scrape/promtext"
)

// Pods configures the pods source.
type Pods struct {
	Server    string
	Addresses []Address
	// Port and Path are the server's own where the trigger gives none.
	Port  uint16
	Path  string
	Model string
	Token Secret

	metrics modelserver.Metrics
}

// Preset describes the server's metrics. It is nil until Server is valid.
func (s *Pods) Preset() *modelserver.Preset {
	if s.Server == modelserver.CustomName {
		return modelserver.Custom(s.metrics)
	}
	return modelserver.Find(s.Server)
}

func (s *Pods) keys() []key {
	servers := modelserver.Names()
	return append([]key{
		{name: "podServer", presetDoc: "required", set: into(&s.Server, oneOf(servers...)), doc: alternatives(servers, "`") + "."},
		{
			name: "podAddresses", presetDoc: "the workload's pods", set: into(&s.Addresses, parseAddresses),
			doc: "A `host:port` list; a name stands for all its addresses. Required without Kubernetes access.",
		},
		{
			name: "podPort", presetDoc: "the server's own", set: into(&s.Port, parsePort),
			doc: "The metrics port, for pods and for addresses that have none. `jetstream` and `custom` have no default.",
		},
		{name: "podPath", presetDoc: "the server's own", set: into(&s.Path, parseMetricsPath), doc: "The metrics path."},
		{name: "podModel", presetDoc: "all", set: into(&s.Model, parseText), doc: "Count only this model (`vllm`, `sglang`, `triton`, `llamacpp`)."},
		{name: "podTokenFromEnv", secret: true, set: into(&s.Token, parseBearerToken), doc: "The workload's variable that holds a bearer token."},
	}, s.metricKeys()...)
}

func (s *Pods) metricKeys() []key {
	metric := func(name string, field *promtext.Selector, doc string) key {
		return key{name: name, set: into(field, promtext.ParseSelector), doc: "With `custom`: " + doc}
	}
	return []key{
		metric("podWaitingMetric", &s.metrics.Waiting, "a gauge of waiting requests. Each of these keys may select by label, as in `jobs{state=\"waiting\"}`."),
		metric("podRunningMetric", &s.metrics.Running, "a gauge of running requests."),
		metric("podCompletedMetric", &s.metrics.Completed, "a counter of finished requests."),
		metric("podMemoryMetric", &s.metrics.Memory, "a gauge of GPU memory or cache use, from 0 to 1."),
		metric("podLatencyMetric", &s.metrics.Latency, "a histogram of latency in seconds."),
	}
}

func (s *Pods) validate(p *parser) {
	p.require("podServer", "set it to "+alternatives(modelserver.Names(), ""))
	preset := s.Preset()
	if preset == nil {
		return
	}
	s.Port, s.Path = cmp.Or(s.Port, preset.Port), cmp.Or(s.Path, preset.Path)
	portless := len(s.Addresses) == 0 || slices.ContainsFunc(s.Addresses, func(a Address) bool { return a.Port == 0 })
	if s.Port == 0 && portless && !p.failed("podAddresses") {
		p.require("podPort", "podServer "+s.Server+" has no default port: set it to the port that serves the metrics")
	}
	if s.Server == modelserver.CustomName {
		s.validateCustom(p)
	} else {
		s.validatePreset(p, preset)
	}
}

func (s *Pods) validatePreset(p *parser, preset *modelserver.Preset) {
	c := p.config
	for _, k := range s.metricKeys() {
		p.forbid("the "+s.Server+" preset names its own metrics: set podServer to custom, or remove this key", k.name)
	}
	if preset.ModelLabel == "" && preset.ModelParameter == "" {
		p.forbid(preset.Title+" serves one model: remove this key", "podModel")
	}
	switch {
	case c.Latency.Source != SourcePods || p.failed("latencySource"):
	case !preset.Request.Given():
		p.fail("latencySource", "%s exports no latency: set this key to prometheus with a proxy's metric, or to queue for an estimate", preset.Title)
	case c.Latency.Kind == LatencyFirstToken && !preset.FirstToken.Given():
		p.fail("latencyKind", "%s exports no first-token latency: use request, or set latencySource to prometheus", preset.Title)
	}
	if c.Memory.Source == SourcePods && len(preset.Memory) == 0 {
		p.fail("gpuMemorySource", "%s exports no cache or memory use: use dcgm, or remove this key", preset.Title)
	}
}

func (s *Pods) validateCustom(p *parser) {
	c := p.config
	p.forbid(`a custom server has no known model label: select by label, as in podWaitingMetric: queue_size{model="a"}`, "podModel")
	if c.PodQueue && !p.given("podRunningMetric") {
		p.require("podWaitingMetric", "name the gauge of waiting requests, or of running ones in podRunningMetric")
	}
	if c.Latency.Source == SourcePods && !p.failed("latencySource") {
		p.require("podLatencyMetric", "name a histogram in seconds, or set latencySource to queue or prometheus")
	}
	if c.Memory.Source == SourcePods {
		p.require("podMemoryMetric", "name a gauge from 0 to 1, or set gpuMemorySource to dcgm")
	}
	if p.failed("queueSource", "latencySource", "latencyTarget", "gpuMemorySource") {
		return
	}
	if !c.PodQueue {
		p.forbid("the pods' queues are not read: add pods to queueSource, or remove this key",
			"podWaitingMetric", "podRunningMetric", "podCompletedMetric")
	}
	if c.Latency.Source != SourcePods {
		p.forbid("latency is not read from pods: set latencyTarget with latencySource pods, or remove this key", "podLatencyMetric")
	}
	if c.Memory.Source != SourcePods {
		p.forbid("GPU memory is not read from pods: set gpuMemorySource to pods, or remove this key", "podMemoryMetric")
	}
}

func (s *Pods) sight() Sight {
	preset := s.Preset()
	if preset == nil {
		return Sight{}
	}
	// A pod whose running work is invisible would look idle while it is busy.
	return Sight{Running: preset.SeesRunning(), Completions: len(preset.Completed) > 0, Pods: preset.SeesRunning()}
}

func parseMetricsPath(text string) (string, error) {
	path := "/" + strings.TrimPrefix(text, "/")
	_, err := url.ParseRequestURI(path)
	if err != nil || strings.HasPrefix(path, "//") || strings.Contains(path, "://") || strings.ContainsAny(path, " #") {
		return "", errors.New("not a path: write one such as /metrics, with no scheme, host or spaces")
	}
	return path, nil
}
