package metrics

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"golang.org/x/net/http/httpguts"

	"github.com/inferscale/inferscale/internal/view/inspect"
)

// Handler serves /metrics. Workloads' series are made at each scrape, so they go when their trigger does.
func (m *Metrics) Handler(registry inspect.Lister) http.Handler {
	return &handler{workloads: registry, process: m.process, rendering: make(chan struct{}, 1)}
}

type handler struct {
	workloads inspect.Lister
	process   prometheus.Gatherer
	// rendering admits one scrape at a time, to bound memory. It is never held while a reader is awaited.
	rendering chan struct{}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var page io.Reader
	select {
	case h.rendering <- struct{}{}:
		page = h.renderInTurn()
	case <-r.Context().Done():
		return
	}

	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	w.Header().Set("Vary", "Accept-Encoding")
	if httpguts.HeaderValuesContainsToken(r.Header.Values("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
	} else {
		page, _ = gzip.NewReader(page) // Only a bad header fails.
	}
	// A failure means that the scraper has left.
	_, _ = io.Copy(w, page) //nolint:gosec // What is decompressed is our own page.
}

// renderInTurn returns the page compressed, whatever the reader accepts, since a slow reader keeps it in
// memory: 0.4 MB in place of 10 MB at 5,000 triggers. Writing to memory cannot fail.
func (h *handler) renderInTurn() *bytes.Buffer {
	defer func() { <-h.rendering }()
	page := new(bytes.Buffer)
	compressor, _ := gzip.NewWriterLevel(page, gzip.BestSpeed) // Only a bad level fails.
	text := bufio.NewWriter(compressor)
	var messages converter
	for _, family := range gatherWorkloads(inspect.Workloads(h.workloads), time.Now()) {
		_, _ = expfmt.MetricFamilyToText(text, messages.convert(family)) // It refuses a family with no series.
	}
	// An HPA may depend on the series above, so a collector that fails costs only its own.
	families, _ := h.process.Gather()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(text, family)
	}
	_ = text.Flush()
	_ = compressor.Close()
	return page
}
