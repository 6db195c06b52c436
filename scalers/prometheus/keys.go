package prometheus

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
)

const maxPrometheusInterval = 5 * time.Minute

// podMetricPattern matches the metrics that model servers export about their own queues.
var podMetricPattern = regexp.MustCompile(`\b(vllm[:_]num_requests|sglang[:_]num_|tgi_queue|nv_inference_|nv_trt_llm_|llamacpp[:_]|jetstream_\w+_backlog)`)

const name trigger.Source = "prometheus"

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: New, Declaration: trigger.Declaration{
		Name: name, Title: "Prometheus", Gives: trigger.GivesQueue | trigger.GivesLatency | trigger.GivesMemory,
		NewSettings: func() trigger.Settings { return new(settings) }, Placeholders: placeholders,
	}}
}

func placeholders(metadata map[string]string) map[string]string {
	keys := map[string]string{"prometheusURL": "http://" + source.Nowhere}
	queries := map[string]string{"queueSource": "queueQuery", "latencySource": "latencyQuery", "gpuMemorySource": "gpuMemoryQuery"}
	for signal, query := range queries {
		if strings.Contains(strings.ToLower(metadata[signal]), string(name)) {
			keys[query] = "simulated"
		}
	}
	return keys
}

// settings holds the values of the source's keys.
type settings struct {
	// URL may hold a user and password.
	URL, Token trigger.Secret
	// CA is PEM text, or "" for the system's roots.
	CA string
	// Interval is zero when it is left to the server's configuration.
	Interval time.Duration

	QueueQuery, RunningQuery, CompletedQuery, LatencyQuery, MemoryQuery string
}

func (s *settings) Keys() []trigger.Key {
	return []trigger.Key{
		{
			Name: "prometheusURL", InKEDA: []string{"serverAddress"}, Secret: true, DefaultDoc: "required", Set: trigger.Into(&s.URL, parsePrometheusURL),
			Doc: "The server, such as `http://prometheus.monitoring.svc:9090`, with any path prefix.",
		},
		{
			Name: "prometheusTokenFromEnv", Secret: true, Set: trigger.Into(&s.Token, trigger.ParseBearerToken),
			Doc: "The workload's variable that holds a bearer token.",
		},
		{
			Name: "prometheusCA", Secret: true, DefaultDoc: "the system's", Set: trigger.Into(&s.CA, connect.ParseCA),
			Doc: "The certificates to trust for `https://`, as PEM text.",
		},
		{Name: "prometheusCAFromEnv", Secret: true, Set: trigger.Into(&s.CA, connect.ParseCA), Doc: "The workload's variable that holds them."},
		{
			Name: "prometheusInterval", DefaultDoc: "the server's shortest scrape interval, or `15s`",
			Set: trigger.Into(&s.Interval, trigger.ParsePositiveDuration), Doc: "The time between two runs of a query, at most `5m`.",
		},
		{Name: "queueQuery", InKEDA: []string{"query"}, Set: trigger.Into(&s.QueueQuery, trigger.ParseText), Doc: "PromQL for waiting work. `queueSource: prometheus` requires it."},
		{Name: "runningQuery", Set: trigger.Into(&s.RunningQuery, trigger.ParseText), Doc: "PromQL for running work."},
		{Name: "completedQuery", Set: trigger.Into(&s.CompletedQuery, trigger.ParseText), Doc: "PromQL for a counter of finished work, not its rate."},
		{Name: "latencyQuery", Set: trigger.Into(&s.LatencyQuery, trigger.ParseText), Doc: "PromQL for the p99 in seconds. `latencySource: prometheus` requires it."},
		{
			Name: "gpuMemoryQuery", Set: trigger.Into(&s.MemoryQuery, trigger.ParseText),
			Doc: "PromQL for GPU memory use, from 0 to 1. `gpuMemorySource: prometheus` requires it.",
		},
	}
}

func (s *settings) Validate(p *trigger.Parser) {
	p.Require("prometheusURL", "set it to the server, such as http://prometheus.monitoring.svc:9090")
	if server, err := url.Parse(string(s.URL)); err == nil && s.URL != "" {
		if server.Scheme != "https" {
			p.Forbid("has no effect without TLS: start prometheusURL with https://, or remove this key", "prometheusCA")
		}
		if server.User != nil {
			p.Forbid("prometheusURL has a user too: keep one of them", "prometheusTokenFromEnv")
		}
	}
	if s.Interval > maxPrometheusInterval {
		p.Fail("prometheusInterval", "is too long: write at most 5m")
	}

	c := p.Config
	for _, signal := range []struct {
		used         bool
		chosenBy, is string
		queries      []string
	}{
		{c.QueueFrom(name), "queueSource", "waiting work", []string{"queueQuery", "runningQuery", "completedQuery"}},
		{c.LatencySource == name, "latencySource", "the p99 in seconds", []string{"latencyQuery"}},
		{c.MemorySource == name, "gpuMemorySource", "the share of GPU memory in use", []string{"gpuMemoryQuery"}},
	} {
		if signal.used {
			p.Require(signal.queries[0], "set it to PromQL that gives "+signal.is)
		} else if !p.Failed(signal.chosenBy) {
			p.Forbid("is never run: set "+signal.chosenBy+" to prometheus, or remove this key", signal.queries...)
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

func (s *settings) Work() string {
	server, err := url.Parse(string(s.URL))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%q", []string{server.Hostname(), server.Path, s.QueueQuery, s.RunningQuery, s.CompletedQuery})
}

// parsePrometheusURL also takes host:port, and the URL of the query endpoint itself.
func parsePrometheusURL(text string) (trigger.Secret, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	server, err := url.Parse(text)
	if err == nil {
		_, err = trigger.ParseAddress(server.Host)
	}
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Fragment != "" {
		return "", errors.New("not an http:// or https:// URL: write one such as http://prometheus.monitoring.svc:9090")
	}
	server.Path = strings.TrimSuffix(strings.TrimRight(server.Path, "/"), "/api/v1/query")
	return trigger.Secret(server.String()), nil
}

func settingsOf(config *trigger.Config) *settings { return trigger.SettingsOf[*settings](config) }
