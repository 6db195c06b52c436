//go:build e2e

package scale

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// redisAddress is the same for all cases, since it is in the ScaledObjects that they share.
var redisAddress = sync.OnceValue(func() string { return cluster.Address() })

// startRedis returns a client that holds one connection.
func startRedis(b *testing.B) *redis.Client {
	address := redisAddress()
	host, port, err := net.SplitHostPort(address)
	rig.Must(b, err)
	cluster.Serve(b, address, "redis-server", "--bind", host, "--port", port, "--save", "")
	client := redis.NewClient(&redis.Options{Addr: address, PoolSize: 1, ReadTimeout: callLimit})
	b.Cleanup(func() { client.Close() })
	return client
}

// startConstant runs an otherwise idle gRPC server that always gives the same answer, in a process of its own.
func startConstant(b *testing.B) *keda {
	address := cluster.Address()
	cluster.Serve(b, address, os.Args[0], "-constant="+address)
	return newKEDA(b, address)
}

type constantScaler struct {
	externalscaler.UnimplementedExternalScalerServer
}

func (constantScaler) GetMetrics(
	context.Context, *externalscaler.GetMetricsRequest,
) (*externalscaler.GetMetricsResponse, error) {
	return &externalscaler.GetMetricsResponse{
		MetricValues: []*externalscaler.MetricValue{{MetricName: "replicas", MetricValue: 1, MetricValueFloat: 1}},
	}, nil
}

func serveConstant(address string) error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	externalscaler.RegisterExternalScalerServer(server, constantScaler{})
	return server.Serve(listener)
}

func listen(b *testing.B, address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp4", address)
	rig.Must(b, err)
	return listener
}

func serveHTTP(b *testing.B, address string, handler http.HandlerFunc) {
	server := &httptest.Server{Listener: listen(b, address), Config: &http.Server{Handler: handler}}
	server.Start()
	b.Cleanup(server.Close)
}

// hang starts a server that reads and never answers. It counts the connections that it accepts.
func hang(b *testing.B, address string) *atomic.Int64 {
	listener, accepted := listen(b, address), new(atomic.Int64)
	context.AfterFunc(b.Context(), func() { listener.Close() })
	background(b, func(ctx context.Context) {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				// With no file descriptor left, a connection waits in the kernel, and hangs there as well.
				sleep(ctx, 100*time.Millisecond)
				continue
			}
			accepted.Add(1)
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn) // It ends when the client gives up.
			}()
		}
	})
	return accepted
}
