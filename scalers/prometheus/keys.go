package prometheus

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
)

const name trigger.Source = "prometheus"

// maxInterval is how far back Prometheus looks for a sample.
const maxInterval = 5 * time.Minute

// podMetricPattern matches the metrics that model servers export about their own queues.
var podMetricPattern = regexp.MustCompile(
	`\b(vllm[:_]num_requests|sglang[:_]num_|tgi_queue|nv_inference_|nv_trt_llm_|llamacpp[:_]|jetstream_\w+_backlog)`)

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: name, Title: "Prometheus", Gives: trigger.GivesQueue | trigger.GivesLatency | trigger.GivesMemory,
		NewSettings:  func() trigger.Settings { return new(settings) },
		Placeholders: placeholders,
		Replaces:     []string{"prometheus"}, Translate: translate,
	}}
}

func placeholders(metadata map[string]string) map[string]string {
	keys := map[string]string{"prometheusURL": "http://" + source.Nowhere}
	for sourceKey, queryKey := range map[string]string{
		"queueSource": "queueQuery", "latencySource": "latencyQuery", "gpuMemorySource": "gpuMemoryQuery",
	} {
		if strings.Contains(strings.ToLower(metadata[sourceKey]), string(name)) {
			keys[queryKey] = "simulated"
		}
	}
	return keys
}

// settings holds the values of the source's keys.
type settings struct {
	// URL's user and password move to Access during validation. Its path and query may hold a secret too.
	URL trigger.Secret
	// Access carries the tenant as its extra header.
	Access connect.Access
	// Interval is zero when it is left to the server's configuration.
	Interval time.Duration
	// RunningLag may be given as zero, which HasRunningLag tells from its absence.
	RunningLag    time.Duration
	HasRunningLag bool

	QueueQuery, RunningQuery, CompletedQuery, LatencyQuery, MemoryQuery string
}

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }

func (s *settings) Keys() []trigger.Key { return append(s.serverKeys(), s.queryKeys()...) }

func (s *settings) queryKeys() []trigger.Key {
	query := func(name string, field *string, doc string, inKEDA ...string) trigger.Key {
		set := trigger.Into(field, trigger.ParseText)
		return trigger.Key{Name: name, InKEDA: inKEDA, Set: set, Doc: "PromQL for " + doc}
	}
	return []trigger.Key{
		{
			Name: "prometheusInterval", DefaultDoc: "the server's shortest scrape interval, or `15s`",
			Set: trigger.Into(&s.Interval, trigger.ParsePositiveDuration),
			Doc: "The time between two runs of a query, at most `5m`.",
		},
		{
			Name: "prometheusRunningLag", DefaultDoc: "a scrape interval plus a query interval",
			Set: trigger.Into(&s.RunningLag, trigger.ParseDuration),
			Doc: "How late `runningQuery` may show work that has left `queueQuery`. " +
				"`0` suits two queries of one exporter.",
		},
		query("queueQuery", &s.QueueQuery, "waiting work. `queueSource: prometheus` requires it.", "query"),
		query("runningQuery", &s.RunningQuery, "running work."),
		query("completedQuery", &s.CompletedQuery, "counters of finished work, not their rate."),
		query("latencyQuery", &s.LatencyQuery, "the p99 in seconds. `latencySource: prometheus` requires it."),
		query("gpuMemoryQuery", &s.MemoryQuery,
			"GPU memory use, from 0 to 1. `gpuMemorySource: prometheus` requires it."),
	}
}

func (s *settings) Validate(p *trigger.Parser) {
	s.validateServer(p)
	if s.Interval > maxInterval {
		p.Fail("prometheusInterval", "is too long: write at most 5m")
	}
	s.HasRunningLag = p.Given("prometheusRunningLag")
	if s.HasRunningLag {
		p.Require("runningQuery", "prometheusRunningLag needs a query of running work")
	}
	validateQueries(p)
}

func validateQueries(p *trigger.Parser) {
	config := p.Config
	queueKeys := []string{"queueQuery", "runningQuery", "completedQuery"}
	for _, signal := range []struct {
		isRead           bool
		sourceKey, gives string
		// queryKeys starts with the one that is required.
		queryKeys []string
	}{
		{config.QueueFrom(name), "queueSource", "waiting work", queueKeys},
		{config.LatencySource == name, "latencySource", "the p99 in seconds", []string{"latencyQuery"}},
		{config.MemorySource == name, "gpuMemorySource", "the share of GPU memory in use", []string{"gpuMemoryQuery"}},
	} {
		if signal.isRead {
			p.Require(signal.queryKeys[0], "set it to PromQL that gives "+signal.gives)
		} else if !p.Failed(signal.sourceKey) {
			p.Forbid("is never run: set "+signal.sourceKey+" to prometheus, or remove this key", signal.queryKeys...)
		}
	}
}

func (s *settings) Traits() trigger.Traits {
	traits := trigger.Traits{
		SeesRunning: s.RunningQuery != "", SeesCompletions: s.CompletedQuery != "",
		Latency: trigger.LatencyPercentile, ToSeeRunning: "Add a runningQuery.",
	}
	if podMetricPattern.MatchString(s.QueueQuery) {
		traits.PodMetricKey = "queueQuery"
	}
	return traits
}

// Work leaves out the port, which changes when TLS is turned on.
func (s *settings) Work() string {
	server, err := url.Parse(string(s.URL))
	if err != nil {
		return ""
	}
	tenant := s.Access.HeaderValue
	return fmt.Sprintf("%q", []string{
		server.Host, server.Path, server.RawQuery, tenant, s.QueueQuery, s.RunningQuery, s.CompletedQuery,
	})
}
