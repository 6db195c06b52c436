package pods

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

const name trigger.Source = "pods"

var keyNames = connect.SwitchedTLS("pod", "podPort or podAddresses",
	"set podTokenFromEnv to a variable with a token that the server accepts")

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: name, Title: "Pods", Gives: trigger.GivesQueue | trigger.GivesLatency | trigger.GivesMemory,
		InPods: true, LatencyKey: "podServer", Programs: declaredPrograms(),
		NewSettings: func() trigger.Settings { return new(settings) }, Placeholders: placeholders,
	}}
}

func placeholders(map[string]string) map[string]string {
	return map[string]string{"podServer": "vllm"}
}

// settings holds the values of the source's keys.
type settings struct {
	server    string
	addresses []trigger.Address
	// port and path are the server's own where the trigger gives none.
	port    uint16
	path    string
	model   string
	access  connect.Access
	metrics modelserver.Metrics
}

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }

// preset describes the server's metrics. It is nil until server is valid.
func (s *settings) preset() *modelserver.Preset {
	if s.server == modelserver.CustomName {
		return modelserver.Custom(s.metrics)
	}
	return modelserver.Find(s.server)
}

func (s *settings) Keys() []trigger.Key {
	tls := &s.access.TLS
	return slices.Concat(s.serverKeys(), []trigger.Key{tls.SwitchKey(keyNames)}, tls.Keys(keyNames), s.metricKeys())
}

func (s *settings) serverKeys() []trigger.Key {
	servers := modelserver.Names()
	return []trigger.Key{
		{
			Name: "podServer", DefaultDoc: "required", Set: trigger.Into(&s.server, trigger.OneOf(servers...)),
			Doc: trigger.Alternatives(servers, "`") + ".",
		},
		{
			Name: "podAddresses", DefaultDoc: "the workload's pods",
			Set: trigger.Into(&s.addresses, trigger.ParseAddresses),
			Doc: "A `host:port` list; a name stands for all its addresses. Required without Kubernetes access.",
		},
		{
			Name: "podPort", Common: true, DefaultDoc: "the server's own",
			Set: trigger.Into(&s.port, trigger.ParsePort),
			Doc: "The metrics port, for pods and for addresses that have none. " +
				"`jetstream` and `custom` have no default.",
		},
		{
			Name: "podPath", Common: true, DefaultDoc: "the server's own",
			Set: trigger.Into(&s.path, parseMetricsPath), Mask: trigger.MaskQuery,
			Doc: "The metrics path. Its query is never shown.",
		},
		{
			Name: "podModel", DefaultDoc: "all", Set: trigger.Into(&s.model, trigger.ParseText),
			Doc: "Count only this model (`vllm`, `nim`, `sglang`, `triton`, `llamacpp`).",
		},
		{
			Name: "podTokenFromEnv", Secret: true, Parameters: []string{"bearerToken", "token"},
			Set: trigger.Into(&s.access.Token, trigger.ParseBearerToken),
			Doc: "The workload's variable that holds a bearer token.",
		},
		s.access.TimeoutKey(keyNames),
	}
}

func (s *settings) metricKeys() []trigger.Key {
	metric := func(name string, field *promtext.Selector, doc string) trigger.Key {
		return trigger.Key{Name: name, Set: trigger.Into(field, promtext.ParseSelector), Doc: "With `custom`: " + doc}
	}
	return []trigger.Key{
		metric("podWaitingMetric", &s.metrics.Waiting, "a gauge of waiting requests. "+
			"Each of these keys may select by label, as in `jobs{state=\"waiting\"}`."),
		metric("podRunningMetric", &s.metrics.Running, "a gauge of running requests."),
		metric("podCompletedMetric", &s.metrics.Completed, "a counter of finished requests."),
		metric("podMemoryMetric", &s.metrics.Memory, "a gauge of GPU memory or cache use, from 0 to 1."),
		metric("podLatencyMetric", &s.metrics.Latency, "a histogram of latency in seconds."),
	}
}

func parseMetricsPath(text string) (string, error) {
	path := "/" + strings.TrimPrefix(text, "/")
	_, err := url.ParseRequestURI(path)
	if err != nil || strings.HasPrefix(path, "//") || strings.Contains(path, "://") || strings.ContainsAny(path, " #") {
		return "", errors.New("not a path: write one such as /metrics, with no scheme, host or spaces")
	}
	return path, nil
}

func (s *settings) Validate(p *trigger.Parser) {
	s.access.TLS.Validate(p, keyNames)
	p.Require("podServer", "set it to "+trigger.Alternatives(modelserver.Names(), ""))
	preset := s.preset()
	if preset == nil {
		return
	}
	s.port = cmp.Or(s.port, preset.Port)
	s.path = cmp.Or(s.path, preset.Path)
	lacksPort := func(address trigger.Address) bool { return address.Port == 0 }
	needsPort := len(s.addresses) == 0 || slices.ContainsFunc(s.addresses, lacksPort)
	if s.port == 0 && needsPort && !p.Failed("podAddresses") {
		p.Require("podPort", "podServer "+s.server+" has no default port: set it to the port that serves the metrics")
	}
	validateTokenTargets(p, preset)
	if s.server == modelserver.CustomName {
		validateCustom(p)
	} else {
		s.validatePreset(p, preset)
	}
}

func (s *settings) validatePreset(p *trigger.Parser, preset *modelserver.Preset) {
	config := p.Config
	for _, key := range s.metricKeys() {
		p.Forbid("the "+s.server+" preset names its own metrics: set podServer to custom, or remove this key", key.Name)
	}
	if preset.ModelLabel == "" && preset.ModelParameter == "" {
		p.Forbid(preset.Title+" serves one model: remove this key", "podModel")
	}
	switch {
	case !readsLatencyTarget(p):
	case !preset.Request.Given():
		p.Fail("latencySource", "%s exports no latency: "+
			"set this key to prometheus with a proxy's metric, or to queue for an estimate", preset.Title)
	case config.Latency.Kind == trigger.LatencyFirstToken && !preset.FirstToken.Given():
		p.Fail("latencyKind", "%s exports no first-token latency: "+
			"use request, or set latencySource to prometheus", preset.Title)
	}
	if config.MemorySource == name && len(preset.Memory) == 0 {
		p.Fail("gpuMemorySource", "%s exports no cache or memory use: use dcgm, or remove this key", preset.Title)
	}
}

func validateCustom(p *trigger.Parser) {
	config := p.Config
	p.Forbid("a custom server has no known model label: "+
		`select by label, as in podWaitingMetric: queue_size{model="a"}`, "podModel")
	if config.QueueFrom(name) && !p.Given("podRunningMetric") {
		p.Require("podWaitingMetric", "name the gauge of waiting requests, or of running ones in podRunningMetric")
	}
	if readsLatencyTarget(p) {
		p.Require("podLatencyMetric", "name a histogram in seconds, or set latencySource to queue or prometheus")
	}
	if config.MemorySource == name {
		p.Require("podMemoryMetric", "name a gauge from 0 to 1, or set gpuMemorySource to dcgm")
	}
	if p.Failed("queueSource", "latencySource", "latencyTarget", "gpuMemorySource") {
		return
	}
	if !config.QueueFrom(name) {
		p.Forbid("the pods' queues are not read: add pods to queueSource, or remove this key",
			"podWaitingMetric", "podRunningMetric", "podCompletedMetric")
	}
	if config.LatencySource != name {
		p.Forbid("latency is not read from pods: set latencyTarget with latencySource pods, or remove this key",
			"podLatencyMetric")
	}
	if config.MemorySource != name {
		p.Forbid("GPU memory is not read from pods: set gpuMemorySource to pods, or remove this key", "podMemoryMetric")
	}
}

func (s *settings) Traits() trigger.Traits {
	traits := trigger.Traits{
		QueuesInPods: true, Latency: trigger.LatencyHistogram, MemoryIsCache: true,
		ToSeeRunning: "Read a metric of running requests, or put a gateway in queueSource.",
	}
	if preset := s.preset(); preset != nil {
		traits.SeesRunning = preset.SeesRunning()
		traits.SeesCompletions = preset.SeesCompletions()
		// A pod whose running work is invisible would look idle while it is busy.
		traits.SeesPods = traits.SeesRunning
		traits.CountsTokens = preset.TakesTokenTargets()
	}
	return traits
}

// Work leaves out podPort and podPath, which lead to the same pods' work by another way.
func (s *settings) Work() string {
	addresses := make([]string, len(s.addresses))
	for i, address := range s.addresses {
		addresses[i] = address.String()
	}
	slices.Sort(addresses)
	return fmt.Sprintf("%s %s %q %s %s", s.server, addresses, s.model, s.metrics.Waiting, s.metrics.Running)
}
