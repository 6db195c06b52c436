package server

import (
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/source/panics"
	"github.com/inferscale/inferscale/internal/view/inspect"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// maxRequestBytes is far above the limit on metadata, so that oversized metadata gets our message.
const maxRequestBytes = 1 << 20

// streamWindowBytes is gRPC's default, and bounds what a caller can leave unread on one stream.
const streamWindowBytes = 64 << 10

func (s *Server) newGRPCServer(options Options) (*grpc.Server, error) {
	transport, err := transportCredentials(options, s.log)
	if err != nil {
		return nil, err
	}
	onPanic := recovery.WithRecoveryHandler(func(value any) error {
		s.log.Error("panic in a call", panics.Fields(value)...)
		return status.Error(codes.Internal, "a bug in inferscale: see its log")
	})
	server := grpc.NewServer(
		grpc.Creds(transport),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		// Left to size its windows itself, gRPC follows most calls with a ping.
		grpc.StaticStreamWindowSize(streamWindowBytes), grpc.StaticConnWindowSize(maxRequestBytes),
		grpc.ConnectionTimeout(10*time.Second),
		// KEDA sends no pings, so only ours can find a peer that vanished under an open stream.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 10 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{
			MinTime: 5 * time.Second, PermitWithoutStream: true,
		}),
		grpc.ChainUnaryInterceptor(
			s.metrics.GRPC.UnaryServerInterceptor(), recovery.UnaryServerInterceptor(onPanic), s.guardInspect),
		grpc.ChainStreamInterceptor(
			s.metrics.GRPC.StreamServerInterceptor(), recovery.StreamServerInterceptor(onPanic)),
	)
	externalscaler.RegisterExternalScalerServer(server, &scaler{
		registry: s.registry, standby: s.standby, keepsAwake: options.Kubernetes, stopping: s.stopping, log: s.log,
	})
	inferscalev1.RegisterInspectServer(server, inspect.NewService(s.registry))
	for service := range server.GetServiceInfo() {
		s.health.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, s.health)
	reflection.Register(server)
	return server, nil
}
