package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/inferscale/inferscale/internal/state"
)

// stateTimeout is the most that a handover waits for the last save, and then for the first read.
const stateTimeout = 5 * time.Second

// openStore returns nil if nothing is to be saved. It does no I/O.
func (s *Server) openStore(options Options) (state.Store, error) {
	switch {
	case options.StateDir != "" && options.StateNamespace != "":
		return nil, errors.New("--state-dir and --state-namespace are two places for the same state: give one")
	case options.StateDir != "":
		return state.Directory(options.StateDir), nil
	case options.StateNamespace == "":
		return nil, nil //nolint:nilnil // No store is a valid choice.
	case s.cluster == nil:
		return nil, errors.New("--state-namespace needs Kubernetes access: give --kubeconfig, or use --state-dir")
	}
	for flag, name := range map[string]string{"--state-namespace": options.StateNamespace, "--state-name": options.StateName} {
		if len(content.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%s %q: write up to 63 lower-case letters, digits and hyphens", flag, name)
		}
	}
	return s.cluster.StateStore(options.StateNamespace, options.StateName), nil
}

func (s *Server) restoreState(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	s.registry.OpenState(ctx)
}

func (s *Server) saveState() {
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	s.registry.SaveState(ctx)
}
