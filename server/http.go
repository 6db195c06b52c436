package server

import (
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/view/page"
)

const (
	httpReadTimeout  = 10 * time.Second
	httpWriteTimeout = 30 * time.Second
	// httpIdleTimeout lets Prometheus keep its connection at its default interval of a minute.
	httpIdleTimeout = 2 * time.Minute
	maxHeaderBytes  = 64 << 10
)

func (s *Server) newHTTPServer() *http.Server {
	mux := http.NewServeMux()
	// Neither probe looks at a source: one tenant's outage must not restart the scaler of all.
	mux.HandleFunc("GET /healthz", serveOK)
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /metrics", s.metrics.Handler(s.registry))
	mux.Handle("GET /{$}", page.New(s.registry))
	return &http.Server{
		Handler:           mux,
		ErrorLog:          zap.NewStdLog(s.log),
		ReadTimeout:       httpReadTimeout,
		ReadHeaderTimeout: httpReadTimeout,
		WriteTimeout:      httpWriteTimeout,
		IdleTimeout:       httpIdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
	}
}

func serveOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.stopping:
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
	default:
		serveOK(w, r)
	}
}
