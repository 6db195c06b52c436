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
	mux.Handle("GET /metrics", s.metrics.Handler(exported{s.registry, s}))
	mux.Handle("GET /{$}", s.guardPage(page.New(s.registry)))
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
		// Until it leads or has seen another do so, a rollout must not stop the pods before it.
		if err := s.standby(); err != nil && !s.election.HasRival() {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		serveOK(w, r)
	}
}

func (s *Server) guardPage(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.standby(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	}
}
