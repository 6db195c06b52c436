package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/workload"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

func (s *Server) openElection(options Options) (err error) {
	if options.Lease == "" {
		return nil
	}
	candidate := kube.Candidate{Pod: options.PodName}
	candidate.Namespace, candidate.Lease, _ = strings.Cut(options.Lease, "/")
	candidate.Label, candidate.Value, _ = strings.Cut(options.LeaderLabel, "=")
	if s.cluster == nil || candidate.Namespace == "" || candidate.Lease == "" || candidate.Pod == "" || candidate.Value == "" {
		return errors.New("--lease NAMESPACE/NAME needs Kubernetes access, --pod-name and --leader-label KEY=VALUE")
	}
	s.election, err = s.cluster.NewElection(candidate)
	return err
}

// lead runs at most once, before the pod takes the Service's label or answers a call.
func (s *Server) lead(ctx context.Context) {
	s.restoreState(ctx)
	s.pinWorkloads()
	if s.cluster != nil {
		s.stopSweep = s.cluster.Sweep(s.namespaces)
	}
	s.hasLed.Store(true)
	if s.election != nil {
		s.log.Info("leading")
	}
}

// resign runs at most once, after lead and before the Lease is released. Calls are then answered from the
// last snapshots.
func (s *Server) resign(isStillLeader bool) {
	s.hasResigned.Store(true)
	s.stopSweep()
	s.registry.Close()
	// A successor that leads already has newer state than this replica.
	if isStillLeader {
		s.saveState()
	}
	if s.election != nil {
		s.log.Info("resigned", zap.Bool("stillLeader", isStillLeader))
	}
}

// standby returns nil once this replica has led, and until then says whom to ask.
func (s *Server) standby() error {
	if s.election == nil || s.hasLed.Load() {
		return nil
	}
	leader := "no pod leads yet"
	if pod := s.election.Leader(); pod != "" {
		leader = "the pod " + pod + " leads"
	}
	return fmt.Errorf("this replica of inferscale stands by, and %s: ask through the Service", leader)
}

// guardInspect keeps a standby from saying that there is no such workload.
func (s *Server) guardInspect(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	_, isInspect := info.Server.(inferscalev1.InspectServer)
	if err := s.standby(); isInspect && err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return handle(ctx, request)
}

// exported is the workloads that Prometheus sees. Those of a replica that has resigned are its successor's.
type exported struct {
	*workload.Registry
	server *Server
}

func (e exported) Workloads() []*workload.Workload {
	if e.server.hasResigned.Load() {
		return nil
	}
	return e.Registry.Workloads()
}
