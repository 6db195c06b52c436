package server

import (
	"context"
	"errors"
	"strings"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload"
)

// scaler answers KEDA from snapshots. Its calls are repeated and concurrent, so none advances state.
type scaler struct {
	externalscaler.UnimplementedExternalScalerServer
	registry *workload.Registry
	standby  func() error
	// keepsAwake is false without Kubernetes access.
	keepsAwake bool
	stopping   <-chan struct{}
	log        *zap.Logger
}

// GetMetricSpec never fails: KEDA's fallback does not count its errors, so they would freeze the fleet.
//
// KEDA calls it before it restarts an edited object's polling, whose first poll may find the object inactive.
// So it waits for a new trigger's first sample, by the end of which a busy object is held awake.
func (s *scaler) GetMetricSpec(
	ctx context.Context, ref *externalscaler.ScaledObjectRef,
) (*externalscaler.GetMetricSpecResponse, error) {
	if s.keepsAwake {
		_, _ = s.decision(ctx, ref) // The calls that follow report any error.
	}
	return &externalscaler.GetMetricSpecResponse{
		MetricSpecs: []*externalscaler.MetricSpec{{MetricName: trigger.MetricName, TargetSize: 1, TargetSizeFloat: 1}},
	}, nil
}

func (s *scaler) GetMetrics(
	ctx context.Context, request *externalscaler.GetMetricsRequest,
) (*externalscaler.GetMetricsResponse, error) {
	decision, err := s.decision(ctx, request.GetScaledObjectRef())
	s.trace("GetMetrics", request.GetScaledObjectRef(), decision, err)
	if err != nil {
		return nil, err
	}
	return &externalscaler.GetMetricsResponse{MetricValues: []*externalscaler.MetricValue{
		{
			MetricName:  trigger.MetricName,
			MetricValue: int64(decision.Replicas), MetricValueFloat: float64(decision.Replicas),
		},
	}}, nil
}

func (s *scaler) IsActive(
	ctx context.Context, ref *externalscaler.ScaledObjectRef,
) (*externalscaler.IsActiveResponse, error) {
	decision, err := s.decision(ctx, ref)
	s.trace("IsActive", ref, decision, err)
	if err != nil {
		return nil, err
	}
	return &externalscaler.IsActiveResponse{Result: decision.Active}, nil
}

// StreamIsActive sends only true, since a false could override an object's other triggers. It outlasts
// a source's outage and ends with OK at shutdown, because any error lengthens KEDA's wait to reconnect.
func (s *scaler) StreamIsActive(
	ref *externalscaler.ScaledObjectRef, stream externalscaler.ExternalScaler_StreamIsActiveServer,
) error {
	t, err := s.trigger(ref)
	s.trace("StreamIsActive", ref, nil, err)
	if err != nil {
		return toStatus(ignore(err, workload.ErrClosed))
	}
	// gRPC keeps the request for as long as the stream is open.
	ref.Reset()
	wakes, stop, err := t.WatchWakes()
	if err != nil {
		return toStatus(err)
	}
	defer stop()
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for {
		select {
		case <-wakes:
			if err := stream.Send(&externalscaler.IsActiveResponse{Result: true}); err != nil {
				return err
			}
		case <-s.stopping:
			return nil
		case <-stream.Context().Done():
			return toStatus(stream.Context().Err())
		}
	}
}

func (s *scaler) trigger(ref *externalscaler.ScaledObjectRef) (*workload.Trigger, error) {
	if err := s.standby(); err != nil {
		return nil, err
	}
	if ref == nil {
		return nil, trigger.Mistakes{
			{Key: "scaledObjectRef", Text: "missing: send the name, namespace and scalerMetadata in it"},
		}
	}
	return s.registry.Get(workload.Ref{
		Namespace: ref.GetNamespace(), Name: ref.GetName(), Metadata: ref.GetScalerMetadata(),
	})
}

func (s *scaler) decision(ctx context.Context, ref *externalscaler.ScaledObjectRef) (*policy.Decision, error) {
	t, err := s.trigger(ref)
	if err != nil {
		return nil, toStatus(err)
	}
	snapshot, err := t.Await(ctx)
	switch {
	case err != nil:
		return nil, toStatus(err)
	case snapshot.Invalid != nil:
		return nil, toStatus(snapshot.Invalid)
	case snapshot.Decision.Denied:
		return nil, status.Error(codes.FailedPrecondition, snapshot.Decision.Fault)
	case snapshot.Decision.Fault != "":
		return nil, toStatus(errors.New(snapshot.Decision.Fault))
	}
	return &snapshot.Decision, nil
}

// trace is for --log-level debug. It leaves out the metadata, which may hold secrets.
func (s *scaler) trace(method string, ref *externalscaler.ScaledObjectRef, answer *policy.Decision, err error) {
	entry := s.log.Check(zap.DebugLevel, "call")
	if entry == nil {
		return
	}
	fields := []zap.Field{
		zap.String("method", method), zap.String("namespace", ref.GetNamespace()), zap.String("name", ref.GetName()),
		zap.Error(err),
	}
	if answer != nil {
		fields = append(fields, zap.Int("replicas", answer.Replicas), zap.Bool("active", answer.Active))
	}
	entry.Write(fields...)
}

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	code := codes.Unavailable
	if _, invalid := errors.AsType[trigger.Mistakes](err); invalid {
		code = codes.InvalidArgument
	}
	if _, overLimit := errors.AsType[*fair.LimitError](err); overLimit {
		code = codes.ResourceExhausted
	}
	return status.Error(code, strings.ToValidUTF8(err.Error(), "?"))
}
