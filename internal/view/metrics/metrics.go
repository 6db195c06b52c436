// Package metrics publishes the workloads' decisions, and inferscale's own health, to Prometheus.
package metrics

import (
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/inferscale/inferscale/internal/trigger"
)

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
	callBuckets := grpcprom.WithHistogramBuckets([]float64{.0001, .001, .01, .1, 1, 3})
	m := &Metrics{
		GRPC:    grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram(callBuckets)),
		process: prometheus.NewRegistry(),
		readDurations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "inferscale_source_read_duration_seconds",
			Help:    "Time that one trigger's read of a source took.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2},
		}, []string{"source"}),
		readErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "inferscale_source_errors_total",
			Help: "Reads of a source that left a signal unknown.",
		}, []string{"source"}),
	}
	m.process.MustRegister(m.GRPC, m.readDurations, m.readErrors,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// CountStateErrors exports a count of the store's failures.
func (m *Metrics) CountStateErrors(count func() int64) {
	m.process.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "inferscale_state_errors_total",
		Help: "Reads and writes of the saved state that failed.",
	}, func() float64 { return float64(count()) }))
}

// ObserveRead counts one read of a source.
func (m *Metrics) ObserveRead(source trigger.Source, took time.Duration, failed bool) {
	m.readDurations.WithLabelValues(string(source)).Observe(took.Seconds())
	// The counter exists from the first read, so that rate() sees the first error.
	failures := m.readErrors.WithLabelValues(string(source))
	if failed {
		failures.Inc()
	}
}
