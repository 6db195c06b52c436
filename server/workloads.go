package server

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/workload/workloadfile"
)

// readWorkloads starts nothing. A mistake must stop a standby too, or it would stop the rollout only once that leads.
func (s *Server) readWorkloads(path string) error {
	if path == "" {
		return nil
	}
	entries, err := workloadfile.Read(path)
	if err != nil {
		return fmt.Errorf("--workloads: %w", err)
	}
	for _, entry := range entries {
		s.fromFile = append(s.fromFile, entry.Ref)
	}
	if index, err := s.registry.CheckPins(s.fromFile); err != nil {
		return fmt.Errorf("--workloads: %s:%d: %w", path, entries[index].Line, err)
	}
	return nil
}

// pinWorkloads runs before any call is answered, so that the file's workloads come first within the limits on triggers.
func (s *Server) pinWorkloads() {
	for _, ref := range s.fromFile {
		_, _ = s.registry.Pin(ref) // It has been checked.
	}
	if len(s.fromFile) > 0 {
		s.log.Info("sampling the workloads file", zap.Int("workloads", len(s.fromFile)))
	}
	s.fromFile = nil
}
