package server

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/workload/workloadfile"
)

// pinWorkloads starts the file's workloads. It runs before the ports open, so that they come first
// within the limits on triggers.
func (s *Server) pinWorkloads(path string) error {
	if path == "" {
		return nil
	}
	entries, err := workloadfile.Read(path)
	if err != nil {
		return fmt.Errorf("--workloads: %w", err)
	}
	for _, entry := range entries {
		if _, err := s.registry.Pin(entry.Ref); err != nil {
			return fmt.Errorf("--workloads: %s:%d: %w", path, entry.Line, err)
		}
	}
	s.log.Info("sampling the workloads file", zap.Int("workloads", len(entries)))
	return nil
}
