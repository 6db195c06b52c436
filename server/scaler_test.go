package server_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	"github.com/inferscale/inferscale/server"
)

// listRef reads the list named like the trigger, with holds short enough to wait for.
func listRef(redis *redistest.Server, name string, metadata ...string) *externalscaler.ScaledObjectRef {
	return servertest.Ref(name, append([]string{
		"queueSource", "redis", "redisURL", redis.Addr, "redisQueue", name, "queueTarget", "5",
		"scaleDownCooldown", "200ms", "startupTime", "0s",
	}, metadata...)...)
}

func enqueue(t *testing.T, redis *redistest.Server, list string, count int) {
	t.Helper()
	if err := redis.Client().LPush(t.Context(), list, slices.Repeat([]string{"job"}, count)).Err(); err != nil {
		t.Fatal(err)
	}
}

func drain(t *testing.T, redis *redistest.Server, list string) {
	t.Helper()
	if err := redis.Client().Del(t.Context(), list).Err(); err != nil {
		t.Fatal(err)
	}
}

func TestAnswersFromRedis(t *testing.T) {
	redis, s := redistest.Start(t), servertest.Start(t, server.Options{})
	enqueue(t, redis, "plain", 20)
	enqueue(t, redis, "gated", 40)
	enqueue(t, redis, "busy", 1)
	long := listRef(redis, "long", "redisProcessingList", "busy")

	s.Await(listRef(redis, "plain"), 4, true)
	s.Await(listRef(redis, "gated", "queueTarget", "10", "activationQueueDepth", "50"), 4, false)
	s.Await(long, 1, true)

	reply, err := s.Scaler.GetMetrics(t.Context(), &externalscaler.GetMetricsRequest{ScaledObjectRef: listRef(redis, "plain")})
	if values := reply.GetMetricValues(); err != nil || len(values) != 1 || values[0].GetMetricValueFloat() != 4 || values[0].GetMetricName() != "replicas" {
		t.Errorf("got %v, %v", reply, err)
	}

	// By the time this one is asleep, the long job has outlasted a cooldown too.
	drain(t, redis, "plain")
	s.Await(listRef(redis, "plain"), 0, false)
	s.Await(long, 1, true)
	drain(t, redis, "busy")
	s.Await(long, 0, false)
}

func TestTheMetricSpecNeverFails(t *testing.T) {
	redis, s := redistest.Start(t), servertest.Start(t, server.Options{})
	redis.Stop()
	down := listRef(redis, "jobs")
	if _, _, err := s.Ask(down); status.Code(err) != codes.Unavailable {
		t.Errorf("with Redis stopped: %v", err)
	}
	for _, ref := range []*externalscaler.ScaledObjectRef{down, servertest.Ref("bad", "colour", "red"), {}} {
		reply, err := s.Scaler.GetMetricSpec(t.Context(), ref)
		if specs := reply.GetMetricSpecs(); err != nil || len(specs) != 1 || specs[0].GetTargetSize() != 1 || specs[0].GetTargetSizeFloat() != 1 {
			t.Errorf("got %v, %v", reply, err)
		}
	}
}

func TestBadMetadataListsEveryMistake(t *testing.T) {
	s := servertest.Start(t, server.Options{})
	ref := servertest.Ref("bad", "queueSource", "redis", "queueTraget", "5", "scaleDownCooldown", "30")
	_, _, askErr := s.Ask(ref)
	_, activeErr := s.Scaler.IsActive(t.Context(), ref)
	_, streamErr := openStream(t, s, ref).Recv()
	for _, err := range []error{askErr, activeErr, streamErr} {
		for _, want := range []string{"did you mean queueTarget", "write 30s", "redisURL: missing", "redisQueue: missing"} {
			if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
				t.Errorf("%v lacks %q", err, want)
			}
		}
	}
	if _, err := s.Scaler.GetMetrics(t.Context(), &externalscaler.GetMetricsRequest{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("with no trigger: %v", err)
	}
}

func openStream(t *testing.T, s *servertest.Server, ref *externalscaler.ScaledObjectRef) externalscaler.ExternalScaler_StreamIsActiveClient {
	t.Helper()
	stream, err := s.Scaler.StreamIsActive(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := stream.Header(); err != nil {
		t.Fatal(err)
	}
	return stream
}

func TestAStreamPushesOnlyTrueAndEndsCleanly(t *testing.T) {
	redis, s := redistest.Start(t), servertest.Start(t, server.Options{})
	ref := listRef(redis, "jobs")
	wantTrue := func(stream externalscaler.ExternalScaler_StreamIsActiveClient) {
		t.Helper()
		if reply, err := stream.Recv(); err != nil || !reply.GetResult() {
			t.Fatalf("got %v, %v", reply, err)
		}
	}
	stream := openStream(t, s, ref)
	s.Await(ref, 0, false)
	enqueue(t, redis, "jobs", 1)
	wantTrue(stream)
	wantTrue(openStream(t, s, ref))

	drain(t, redis, "jobs")
	s.Await(ref, 0, false)
	redis.Stop()
	s.AwaitError(ref, "")
	redis.Restart()
	enqueue(t, redis, "jobs", 1)
	wantTrue(stream)

	s.Stop()
	for {
		// A slow sample may count as an outage, after which the stream says true again.
		if reply, err := stream.Recv(); errors.Is(err, io.EOF) {
			return
		} else if err != nil || !reply.GetResult() {
			t.Fatalf("at shutdown: %v, %v", reply, err)
		}
	}
}

func TestProbesHealthAndReflection(t *testing.T) {
	s := servertest.Start(t, server.Options{})
	for _, path := range []string{"/healthz", "/readyz"} {
		if code, _ := s.Get(path); code != http.StatusOK {
			t.Errorf("%s: %d", path, code)
		}
	}
	services := []string{"externalscaler.ExternalScaler", "inferscale.v1.Inspect"}
	for _, name := range append(services, "") {
		reply, err := grpc_health_v1.NewHealthClient(s.Conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: name})
		if reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("health of %q: %v, %v", name, reply, err)
		}
	}
	stream, err := grpc_reflection_v1.NewServerReflectionClient(s.Conn).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range services {
		if err := stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
			MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name},
		}); err != nil {
			t.Fatal(err)
		}
		if reply, err := stream.Recv(); len(reply.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
			t.Errorf("reflection of %s: %v, %v", name, reply, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	redis := redistest.Start(t)
	s := servertest.Start(t, server.Options{AllowHosts: []string{"127.0.0.2"}, MaxTriggersPerNamespace: 1})
	for _, c := range []struct {
		ref  *externalscaler.ScaledObjectRef
		code codes.Code
		text string
	}{
		{listRef(redis, "first"), codes.Unavailable, "--allow-hosts"},
		{listRef(redis, "second"), codes.ResourceExhausted, "--max-triggers-per-namespace"},
		{listRef(redis, "huge", "redisQueue", strings.Repeat("x", 100_000)), codes.InvalidArgument, "over the limit"},
		{listRef(redis, "marks", "redisLayout", "stream", "redisGroup", "g", "protectBusyPods", "true"), codes.InvalidArgument, "rbac.patchPods"},
	} {
		if failure := s.AwaitError(c.ref, c.text); failure.Code() != c.code {
			t.Errorf("%s: %v", c.ref.GetName(), failure)
		}
	}
}
