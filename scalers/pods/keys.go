package pods

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const name trigger.Source = "pods"

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: New, Declaration: trigger.Declaration{
		Name: name, Title: "Pods", Gives: trigger.GivesQueue | trigger.GivesLatency | trigger.GivesMemory,
		InPods: true, LatencyKey: "podServer",
		NewSettings: func() trigger.Settings { return new(settings) }, Placeholders: placeholders,
	}}
}

func placeholders(map[string]string) map[string]string {
	return map[string]string{"podServer": "vllm"}
}

// settings holds the values of the source's keys.
type settings struct {
	Server    string
	Addresses []trigger.Address
	// Port and Path are the server's own where the trigger gives none.
	Port  uint16
	Path  string
	Model string
	Token trigger.Secret

	metrics modelserver.Metrics
}

// Preset describes the server's metrics. It is nil until Server is valid.
func (s *settings) Preset() *modelserver.Preset {
	if s.Server == modelserver.CustomName {
		return modelserver.Custom(s.metrics)
	}
	return modelserver.Find(s.Server)
}

func (s *settings) Keys() []trigger.Key {
	servers := modelserver.Names()
	return append([]trigger.Key{
		{Name: "podServer", DefaultDoc: "required", Set: trigger.Into(&s.Server, trigger.OneOf(servers...)), Doc: trigger.Alternatives(servers, "`") + "."},
		{
			Name: "podAddresses", DefaultDoc: "the workload's pods", Set: trigger.Into(&s.Addresses, trigger.ParseAddresses),
			Doc: "A `host:port` list; a name stands for all its addresses. Required without Kubernetes access.",
		},
		{
			Name: "podPort", DefaultDoc: "the server's own", Set: trigger.Into(&s.Port, trigger.ParsePort),
			Doc: "The metrics port, for pods and for addresses that have none. `jetstream` and `custom` have no default.",
		},
		{Name: "podPath", DefaultDoc: "the server's own", Set: trigger.Into(&s.Path, parseMetricsPath), Doc: "The metrics path."},
		{Name: "podModel", DefaultDoc: "all", Set: trigger.Into(&s.Model, trigger.ParseText), Doc: "Count only this model (`vllm`, `sglang`, `triton`, `llamacpp`)."},
		{Name: "podTokenFromEnv", Secret: true, Set: trigger.Into(&s.Token, trigger.ParseBearerToken), Doc: "The workload's variable that holds a bearer token."},
	}, s.metricKeys()...)
}

func (s *settings) metricKeys() []trigger.Key {
	metric := func(name string, field *promtext.Selector, doc string) trigger.Key {
		return trigger.Key{Name: name, Set: trigger.Into(field, promtext.ParseSelector), Doc: "With `custom`: " + doc}
	}
	return []trigger.Key{
		metric("podWaitingMetric", &s.metrics.Waiting, "a gauge of waiting requests. Each of these keys may select by label, as in `jobs{state=\"waiting\"}`."),
		metric("podRunningMetric", &s.metrics.Running, "a gauge of running requests."),
		metric("podCompletedMetric", &s.metrics.Completed, "a counter of finished requests."),
		metric("podMemoryMetric", &s.metrics.Memory, "a gauge of GPU memory or cache use, from 0 to 1."),
		metric("podLatencyMetric", &s.metrics.Latency, "a histogram of latency in seconds."),
	}
}

func (s *settings) Validate(p *trigger.Parser) {
	p.Require("podServer", "set it to "+trigger.Alternatives(modelserver.Names(), ""))
	preset := s.Preset()
	if preset == nil {
		return
	}
	s.Port, s.Path = cmp.Or(s.Port, preset.Port), cmp.Or(s.Path, preset.Path)
	portless := len(s.Addresses) == 0 || slices.ContainsFunc(s.Addresses, func(a trigger.Address) bool { return a.Port == 0 })
	if s.Port == 0 && portless && !p.Failed("podAddresses") {
		p.Require("podPort", "podServer "+s.Server+" has no default port: set it to the port that serves the metrics")
	}
	if s.Server == modelserver.CustomName {
		s.validateCustom(p)
	} else {
		s.validatePreset(p, preset)
	}
}

func (s *settings) validatePreset(p *trigger.Parser, preset *modelserver.Preset) {
	c := p.Config
	for _, k := range s.metricKeys() {
		p.Forbid("the "+s.Server+" preset names its own metrics: set podServer to custom, or remove this key", k.Name)
	}
	if preset.ModelLabel == "" && preset.ModelParameter == "" {
		p.Forbid(preset.Title+" serves one model: remove this key", "podModel")
	}
	switch {
	case c.LatencySource != name || p.Failed("latencySource"):
	case !preset.Request.Given():
		p.Fail("latencySource", "%s exports no latency: set this key to prometheus with a proxy's metric, or to queue for an estimate", preset.Title)
	case c.Latency.Kind == trigger.LatencyFirstToken && !preset.FirstToken.Given():
		p.Fail("latencyKind", "%s exports no first-token latency: use request, or set latencySource to prometheus", preset.Title)
	}
	if c.MemorySource == name && len(preset.Memory) == 0 {
		p.Fail("gpuMemorySource", "%s exports no cache or memory use: use dcgm, or remove this key", preset.Title)
	}
}

func (s *settings) validateCustom(p *trigger.Parser) {
	c := p.Config
	p.Forbid(`a custom server has no known model label: select by label, as in podWaitingMetric: queue_size{model="a"}`, "podModel")
	if c.QueueFrom(name) && !p.Given("podRunningMetric") {
		p.Require("podWaitingMetric", "name the gauge of waiting requests, or of running ones in podRunningMetric")
	}
	if c.LatencySource == name && !p.Failed("latencySource") {
		p.Require("podLatencyMetric", "name a histogram in seconds, or set latencySource to queue or prometheus")
	}
	if c.MemorySource == name {
		p.Require("podMemoryMetric", "name a gauge from 0 to 1, or set gpuMemorySource to dcgm")
	}
	if p.Failed("queueSource", "latencySource", "latencyTarget", "gpuMemorySource") {
		return
	}
	if !c.QueueFrom(name) {
		p.Forbid("the pods' queues are not read: add pods to queueSource, or remove this key",
			"podWaitingMetric", "podRunningMetric", "podCompletedMetric")
	}
	if c.LatencySource != name {
		p.Forbid("latency is not read from pods: set latencyTarget with latencySource pods, or remove this key", "podLatencyMetric")
	}
	if c.MemorySource != name {
		p.Forbid("GPU memory is not read from pods: set gpuMemorySource to pods, or remove this key", "podMemoryMetric")
	}
}

func (s *settings) Traits() trigger.Traits {
	traits := trigger.Traits{
		QueuesInPods: true, Latency: trigger.LatencyHistogram, MemoryIsCache: true,
		ToSeeRunning: "Read a metric of running requests, or put a gateway in queueSource.",
	}
	if preset := s.Preset(); preset != nil {
		traits.SeesRunning, traits.SeesCompletions = preset.SeesRunning(), len(preset.Completed) > 0
		// A pod whose running work is invisible would look idle while it is busy.
		traits.SeesPods = preset.SeesRunning()
	}
	return traits
}

func (s *settings) Work() string {
	return fmt.Sprint(s.Server, s.Addresses, s.Model, s.metrics.Waiting, s.metrics.Running)
}

func parseMetricsPath(text string) (string, error) {
	path := "/" + strings.TrimPrefix(text, "/")
	_, err := url.ParseRequestURI(path)
	if err != nil || strings.HasPrefix(path, "//") || strings.Contains(path, "://") || strings.ContainsAny(path, " #") {
		return "", errors.New("not a path: write one such as /metrics, with no scheme, host or spaces")
	}
	return path, nil
}

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }
