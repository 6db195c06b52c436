//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// reading is what one synthetic model server reports.
type reading struct {
	running int
	cache   float64
	// latency is how long each request takes.
	latency time.Duration
}

// script decides a pod's reading from the order in which it became ready, and from how many are.
type script func(index, ready int) reading

// modelServers stands for a fleet of vLLM pods, which need GPUs.
type modelServers struct {
	t    testing.TB
	port string

	mu      sync.Mutex
	startup time.Duration
	script  script
	started int
	// serving maps the name of each ready pod to its index.
	serving map[string]int
}

func newModelServers(t testing.TB, initial script) *modelServers {
	return &modelServers{t: t, port: strconv.Itoa(cluster.Port()), script: initial, serving: map[string]int{}}
}

func (m *modelServers) trigger() keys {
	return keys{"queueSource": "pods", "podServer": "vllm", "podPort": m.port, "queueTarget": "5"}
}

// play changes the readings, and how long pods take to start from now on.
func (m *modelServers) play(startup time.Duration, next script) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.startup, m.script = startup, next
}

func (m *modelServers) indexes() (indexes []int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, index := range m.serving {
		indexes = append(indexes, index)
	}
	return indexes
}

func (m *modelServers) container(ctx context.Context, pod *rig.Pod) {
	m.mu.Lock()
	startup := m.startup
	m.mu.Unlock()
	select {
	case <-ctx.Done():
		return
	case <-time.After(startup):
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(pod.IP, m.port))
	if err != nil {
		m.t.Error(err)
		return
	}
	m.mu.Lock()
	index := m.started
	m.started, m.serving[pod.Name] = index+1, index
	m.mu.Unlock()

	counters := &serverCounters{at: time.Now(), buckets: map[float64]float64{}}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		counters.write(w, m.script(index, len(m.serving)))
	})}
	go func() { _ = server.Serve(listener) }() // It ends by being closed.
	pod.SetReady(true)
	<-ctx.Done()
	server.Close()

	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.serving, pod.Name)
}

// serverCounters moves at ten requests a second while any request runs.
type serverCounters struct {
	at       time.Time
	finished float64
	buckets  map[float64]float64
}

func (c *serverCounters) write(w io.Writer, r reading) {
	finished := 0.0
	if r.running > 0 {
		finished = math.Ceil(10 * time.Since(c.at).Seconds())
	}
	c.at, c.finished = time.Now(), c.finished+finished
	series := func(name, labels string, value float64) {
		fmt.Fprintf(w, "vllm:%s{engine=\"0\",model_name=\"synthetic\"%s} %g\n", name, labels, value)
	}
	series("num_requests_running", "", float64(r.running))
	series("num_requests_waiting", "", 0)
	series("kv_cache_usage_perc", "", r.cache)
	series("generation_tokens_total", "", 100*c.finished)
	series("request_success_total", `,finished_reason="stop"`, c.finished)
	for _, bound := range []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, math.Inf(1)} {
		if r.latency.Seconds() <= bound {
			c.buckets[bound] += finished
		}
		series("e2e_request_latency_seconds_bucket", fmt.Sprintf(`,le="%g"`, bound), c.buckets[bound])
	}
	series("e2e_request_latency_seconds_count", "", c.finished)
}
