// Package servertest runs a real server on loopback, and calls it as KEDA does.
package servertest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/server"
)

// Interval is the sample interval of a test server, unless its options say otherwise.
const Interval = 50 * time.Millisecond

// Server is a running server and a plaintext client of it.
type Server struct {
	*server.Server
	Conn   *grpc.ClientConn
	Scaler externalscaler.ExternalScalerClient
	Logs   *observer.ObservedLogs
	// Stop shuts the server down and waits for it. The end of the test does so too.
	Stop func()
	t    testing.TB
}

// Start serves on free ports. Triggers can reach this machine only.
func Start(t testing.TB, options server.Options) *Server {
	t.Helper()
	core, logs := observer.New(zap.DebugLevel)
	options.Log = zap.New(core)
	options.GRPCAddress = "127.0.0.1:0"
	options.HTTPAddress = "127.0.0.1:0"
	if options.SampleInterval == 0 {
		options.SampleInterval = Interval
	}
	if options.AllowHosts == nil {
		options.AllowHosts = []string{"127.0.0.0/8", "::1"}
	}
	running, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- running.Serve(ctx) }()
	s := &Server{Server: running, Logs: logs, t: t, Stop: sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})}
	t.Cleanup(s.Stop)
	s.Conn, err = grpc.NewClient(running.GRPCAddress(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Conn.Close() })
	s.Scaler = externalscaler.NewExternalScalerClient(s.Conn)
	return s
}

// Ref builds a trigger in the namespace "test" from keys and values in turn.
func Ref(name string, metadata ...string) *externalscaler.ScaledObjectRef {
	ref := &externalscaler.ScaledObjectRef{Namespace: "test", Name: name, ScalerMetadata: map[string]string{}}
	for i := 0; i+1 < len(metadata); i += 2 {
		ref.ScalerMetadata[metadata[i]] = metadata[i+1]
	}
	return ref
}

// Ask calls GetMetrics, then IsActive.
func (s *Server) Ask(ref *externalscaler.ScaledObjectRef) (replicas int64, active bool, err error) {
	request := &externalscaler.GetMetricsRequest{ScaledObjectRef: ref, MetricName: "replicas"}
	metrics, err := s.Scaler.GetMetrics(s.t.Context(), request)
	if err != nil {
		return 0, false, err
	}
	reply, err := s.Scaler.IsActive(s.t.Context(), ref)
	return metrics.GetMetricValues()[0].GetMetricValue(), reply.GetResult(), err
}

// Await asks until the answer is the given one.
func (s *Server) Await(ref *externalscaler.ScaledObjectRef, replicas int64, active bool) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		gotReplicas, gotActive, err := s.Ask(ref)
		if err == nil && (gotReplicas != replicas || gotActive != active) {
			err = fmt.Errorf("got %d replicas and active %t, want %d and %t", gotReplicas, gotActive, replicas, active)
		}
		return err
	})
}

// AwaitError asks until a call fails with a message that holds the text.
func (s *Server) AwaitError(ref *externalscaler.ScaledObjectRef, text string) (failure *status.Status) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		replicas, _, err := s.Ask(ref)
		failure = status.Convert(err)
		if err == nil || !strings.Contains(failure.Message(), text) {
			return fmt.Errorf("got %d replicas and error %q, want an error with %q", replicas, failure.Message(), text)
		}
		return nil
	})
	return failure
}

// Get fetches a path from the HTTP port.
func (s *Server) Get(path string) (code int, body string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.HTTPAddress()+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// LogText returns everything logged so far, as JSON lines.
func (s *Server) LogText() string {
	s.t.Helper()
	encoder := zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
	var text strings.Builder
	for _, entry := range s.Logs.All() {
		line, err := encoder.EncodeEntry(entry.Entry, entry.Context)
		if err != nil {
			s.t.Fatal(err)
		}
		text.Write(line.Bytes())
	}
	return text.String()
}
