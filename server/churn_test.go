package server

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/view/metrics"
	"github.com/inferscale/inferscale/internal/workload"
)

// The registry stays open throughout, so only expiry can have cleaned up.
func TestExpiredTriggersOfEverySourceLeaveNothingBehind(t *testing.T) {
	redis := redistest.StartReal(t)
	admin := redis.Client()
	redisClients := func() int { return strings.Count(admin.ClientList(t.Context()).Val(), "\n") }

	var opened, closed atomic.Int64
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "vllm:num_requests_waiting 1\nvllm:num_requests_running 1\n")
	}))
	web.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			opened.Add(1)
		case http.StateClosed:
			closed.Add(1)
		default:
		}
	}
	web.Start()
	defer web.Close()

	const interval = 50 * time.Millisecond
	registry := workload.NewRegistry(workload.Options{
		Interval: interval, Expiry: time.Second, MaxTriggers: 1000, MaxPerNamespace: 1000, Log: zap.NewNop(),
		Schema: catalog.Schema(), Providers: catalog.Providers(source.Env{Network: testkit.Loopback(t), Interval: interval}),
	})
	defer registry.Close()
	series := func() int {
		reply := httptest.NewRecorder()
		metrics.New().Handler(registry).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
		return strings.Count(reply.Body.String(), `"churn"`)
	}
	clientsBefore, goroutinesBefore := redisClients(), goleak.IgnoreCurrent()

	address := web.Listener.Addr().String()
	var closeStreams []func()
	for i := range 20 {
		for _, metadata := range []map[string]string{
			{"queueSource": "redis", "redisURL": redis.Addr, "redisQueue": "jobs", "redisLayout": "celery", "redisDatabase": fmt.Sprint(i % 4)},
			{"queueSource": "pods", "podServer": "vllm", "podAddresses": address, "gpuMemorySource": "dcgm", "dcgmAddresses": address, "dcgmPodPrefix": "w"},
			{"queueSource": "gateway", "gatewayKind": "endpoint-picker", "gatewayAddresses": address},
			{"queueSource": "prometheus", "prometheusURL": web.URL, "queueQuery": fmt.Sprint(i)},
		} {
			metadata["queueTarget"] = "1"
			w, err := registry.Get(workload.Ref{Namespace: "churn", Name: fmt.Sprint("worker-", i), Metadata: metadata})
			if err != nil {
				t.Fatal(err)
			}
			if i == 0 {
				// A stream keeps one trigger of each source from expiring before it has been seen.
				_, closeStream, err := w.WatchWakes()
				if err != nil {
					t.Fatal(err)
				}
				closeStreams = append(closeStreams, closeStream)
			}
			_, _ = w.Await(t.Context()) // Whatever it read, it has connected.
		}
	}
	if opened.Load() == 0 || redisClients() == clientsBefore || series() == 0 {
		t.Fatal("the triggers opened nothing that could leak")
	}
	for _, closeStream := range closeStreams {
		closeStream()
	}

	testkit.Eventually(t, func() error {
		connections := opened.Load() - closed.Load() + int64(redisClients()-clientsBefore)
		if connections != 0 || series() != 0 {
			return fmt.Errorf("left %d connections and %d series", connections, series())
		}
		return goleak.Find(goroutinesBefore)
	})
}
