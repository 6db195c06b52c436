package server

import (
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/view/page"
)

func (s *Server) newHTTPServer() *http.Server {
	mux := http.NewServeMux()
	// Neither probe looks at a source: one tenant's outage must not restart the scaler of all.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-s.stopping:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	mux.Handle("GET /metrics", s.metrics.Handler(s.registry))
	mux.Handle("GET /{$}", page.New(s.registry))
	return &http.Server{
		Handler: mux, ErrorLog: zap.NewStdLog(s.log),
		ReadTimeout: 10 * time.Second, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
}
