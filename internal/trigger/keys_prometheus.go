package trigger

import (
	"errors"
	"net/url"
	"strings"
	"time"
)

const maxPrometheusInterval = 5 * time.Minute

// Prometheus configures the prometheus source.
type Prometheus struct {
	// URL may hold a user and password.
	URL, Token Secret
	// CA is PEM text, or "" for the system's roots.
	CA string
	// Interval is zero when it is left to the server's configuration.
	Interval time.Duration

	QueueQuery, RunningQuery, CompletedQuery, LatencyQuery, MemoryQuery string
}

func (s *Prometheus) keys() []key {
	return []key{
		{
			name: "prometheusURL", secret: true, presetDoc: "required", set: into(&s.URL, parsePrometheusURL),
			doc: "The server, such as `http://prometheus.monitoring.svc:9090`, with any path prefix.",
		},
		{
			name: "prometheusTokenFromEnv", secret: true, set: into(&s.Token, parseBearerToken),
			doc: "The workload's variable that holds a bearer token.",
		},
		{
			name: "prometheusCA", secret: true, presetDoc: "the system's", set: into(&s.CA, parseCA),
			doc: "The certificates to trust for `https://`, as PEM text.",
		},
		{name: "prometheusCAFromEnv", secret: true, set: into(&s.CA, parseCA), doc: "The workload's variable that holds them."},
		{
			name: "prometheusInterval", presetDoc: "the server's shortest scrape interval, or `15s`",
			set: into(&s.Interval, parsePositiveDuration), doc: "The time between two runs of a query, at most `5m`.",
		},
		{name: "queueQuery", set: into(&s.QueueQuery, parseText), doc: "PromQL for waiting work. `queueSource: prometheus` requires it."},
		{name: "runningQuery", set: into(&s.RunningQuery, parseText), doc: "PromQL for running work."},
		{name: "completedQuery", set: into(&s.CompletedQuery, parseText), doc: "PromQL for a counter of finished work, not its rate."},
		{name: "latencyQuery", set: into(&s.LatencyQuery, parseText), doc: "PromQL for the p99 in seconds. `latencySource: prometheus` requires it."},
		{
			name: "gpuMemoryQuery", set: into(&s.MemoryQuery, parseText),
			doc: "PromQL for GPU memory use, from 0 to 1. `gpuMemorySource: prometheus` requires it.",
		},
	}
}

func (s *Prometheus) validate(p *parser) {
	p.require("prometheusURL", "set it to the server, such as http://prometheus.monitoring.svc:9090")
	if p.given("prometheusCA") {
		p.forbid("prometheusCA is set too: keep one of them", "prometheusCAFromEnv")
	}
	if server, err := url.Parse(string(s.URL)); err == nil && s.URL != "" {
		if server.Scheme != "https" {
			p.forbid("has no effect without TLS: start prometheusURL with https://, or remove this key", "prometheusCA", "prometheusCAFromEnv")
		}
		if server.User != nil {
			p.forbid("prometheusURL has a user too: keep one of them", "prometheusTokenFromEnv")
		}
	}
	if s.Interval > maxPrometheusInterval {
		p.fail("prometheusInterval", "is too long: write at most 5m")
	}

	c := p.config
	for _, signal := range []struct {
		used         bool
		chosenBy, is string
		queries      []string
	}{
		{c.QueueFrom(SourcePrometheus), "queueSource", "waiting work", []string{"queueQuery", "runningQuery", "completedQuery"}},
		{c.Latency.Source == SourcePrometheus, "latencySource", "the p99 in seconds", []string{"latencyQuery"}},
		{c.Memory.Source == SourcePrometheus, "gpuMemorySource", "the share of GPU memory in use", []string{"gpuMemoryQuery"}},
	} {
		if signal.used {
			p.require(signal.queries[0], "set it to PromQL that gives "+signal.is)
		} else if !p.failed(signal.chosenBy) {
			p.forbid("is never run: set "+signal.chosenBy+" to prometheus, or remove this key", signal.queries...)
		}
	}
}

func (s *Prometheus) sight() Sight {
	return Sight{Running: s.RunningQuery != "", Completions: s.CompletedQuery != ""}
}

// parsePrometheusURL also takes host:port, and the URL of the query endpoint itself.
func parsePrometheusURL(text string) (Secret, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	server, err := url.Parse(text)
	if err == nil {
		_, err = parseAddress(server.Host)
	}
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Fragment != "" {
		return "", errors.New("not an http:// or https:// URL: write one such as http://prometheus.monitoring.svc:9090")
	}
	server.Path = strings.TrimSuffix(strings.TrimRight(server.Path, "/"), "/api/v1/query")
	return Secret(server.String()), nil
}
