package trigger

// Prometheus configures the prometheus source.
type Prometheus struct {
	URL, Token                                                          Secret
	QueueQuery, RunningQuery, CompletedQuery, LatencyQuery, MemoryQuery string
}

func (s *Prometheus) keys() []key {
	return []key{
		{name: "prometheusURL", secret: true, presetDoc: "required", set: into(&s.URL, parseText), doc: "The server's URL."},
		{name: "prometheusTokenFromEnv", secret: true, set: into(&s.Token, parseText), doc: "The workload's variable that holds a bearer token."},
		{name: "queueQuery", set: into(&s.QueueQuery, parseText), doc: "PromQL for waiting work."},
		{name: "runningQuery", set: into(&s.RunningQuery, parseText), doc: "PromQL for running work."},
		{name: "completedQuery", set: into(&s.CompletedQuery, parseText), doc: "PromQL for a counter of completions."},
		{name: "latencyQuery", set: into(&s.LatencyQuery, parseText), doc: "PromQL for the p99 in seconds."},
		{name: "gpuMemoryQuery", set: into(&s.MemoryQuery, parseText), doc: "PromQL for GPU memory use, from 0 to 1."},
	}
}

func (s *Prometheus) validate(p *parser) { p.require("prometheusURL", "set it to http://host:9090") }

func (s *Prometheus) sight() Sight {
	return Sight{Running: s.RunningQuery != "", Completions: s.CompletedQuery != ""}
}
