// Package metrics publishes the workloads' decisions, and inferscale's own health, to Prometheus.
package metrics

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"
	"golang.org/x/net/http/httpguts"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/view/inspect"
)

// maxScrapes at once bounds the memory that scrapes hold. More wait their turn.
const maxScrapes = 3

// Metrics holds the series that outlive a trigger.
type Metrics struct {
	// GRPC gives the server's interceptors.
	GRPC *grpcprom.ServerMetrics

	process       *prometheus.Registry
	readDurations *prometheus.HistogramVec
	readErrors    *prometheus.CounterVec
}

// New returns metrics with a registry of their own, so that servers in one process share nothing.
func New() *Metrics {
	m := &Metrics{
		GRPC: grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram(
			grpcprom.WithHistogramBuckets([]float64{.0001, .001, .01, .1, 1, 3}))),
		process: prometheus.NewRegistry(),
		readDurations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "inferscale_source_read_duration_seconds", Help: "Time that one trigger's read of a source took.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2},
		}, []string{"source"}),
		readErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "inferscale_source_errors_total", Help: "Reads of a source that left a signal unknown.",
		}, []string{"source"}),
	}
	m.process.MustRegister(m.GRPC, m.readDurations, m.readErrors,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// ObserveRead counts one read of a source.
func (m *Metrics) ObserveRead(source trigger.Source, took time.Duration, failed bool) {
	m.readDurations.WithLabelValues(string(source)).Observe(took.Seconds())
	// The counter exists from the first read, so that rate() sees the first error.
	if failures := m.readErrors.WithLabelValues(string(source)); failed {
		failures.Inc()
	}
}

// Handler serves /metrics. Workloads' series are made at each scrape, so they go when their trigger does.
func (m *Metrics) Handler(registry inspect.Lister) http.Handler {
	turns := make(chan struct{}, maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
			return
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		w.Header().Set("Vary", "Accept-Encoding")
		var body io.Writer = w
		if httpguts.HeaderValuesContainsToken(r.Header.Values("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // Only a bad level fails.
			defer compressed.Close()
			body = compressed
		}
		m.write(body, registry)
	})
}

// write has nobody to tell of a failure, which means that the scraper has left.
func (m *Metrics) write(body io.Writer, registry inspect.Lister) {
	out := bufio.NewWriter(body)
	for _, g := range gatherWorkloads(inspect.Workloads(registry), time.Now()) {
		g.write(out)
	}
	// An HPA may depend on the series above, so a collector that fails costs only its own.
	families, _ := m.process.Gather()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(out, family)
	}
	_ = out.Flush()
}
