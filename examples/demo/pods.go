package main

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
)

const (
	waitingList = "requests"
	runningList = "requests:running"

	maxPods   = 8
	slots     = 10
	coldStart = 2 * time.Second
	step      = 20 * time.Millisecond
)

// traffic is a number of clients that each keep one request open.
type traffic struct {
	clients int
	// cost is the GPU time of a request. A pod shares its GPU among those that it runs.
	cost time.Duration
	// cache is the share of a pod's KV cache that a request fills.
	cache float64
}

// fleet simulates vLLM pods that take their requests from Redis.
type fleet struct {
	// mu guards the fields below and the pods' requests.
	mu      sync.Mutex
	pods    []*pod
	traffic traffic
	sent    int
	waiting []string
}

type pod struct {
	name   string
	server *httptest.Server
	// readyAt is zero while the pod does not exist.
	readyAt  time.Time
	requests []request

	running, cache prometheus.Gauge
	finished       prometheus.Counter
	latency        prometheus.Histogram
}

type request struct {
	id      string
	started time.Time
	left    time.Duration
}

func newFleet() *fleet {
	f := new(fleet)
	for i := range maxPods {
		gauge := func(name string) prometheus.Gauge { return prometheus.NewGauge(prometheus.GaugeOpts{Name: name}) }
		p := &pod{
			name:    fmt.Sprintf("simulated-%d.demo.test.", i),
			running: gauge("vllm:num_requests_running"), cache: gauge("vllm:kv_cache_usage_perc"),
			finished: prometheus.NewCounter(prometheus.CounterOpts{Name: "vllm:request_success_total"}),
			latency: prometheus.NewHistogram(prometheus.HistogramOpts{
				Name: "vllm:e2e_request_latency_seconds", Buckets: []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10},
			}),
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(gauge("vllm:num_requests_waiting"), p.running, p.cache, p.finished, p.latency)
		p.server = httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
		f.pods = append(f.pods, p)
	}
	return f
}

func (f *fleet) close() {
	for _, p := range f.pods {
		p.server.Close()
	}
}

// addresses names every pod that could exist. Only those that are ready resolve.
func (f *fleet) addresses() string {
	var all []string
	for _, p := range f.pods {
		_, port, _ := net.SplitHostPort(p.server.Listener.Addr().String())
		all = append(all, net.JoinHostPort(p.name, port))
	}
	return strings.Join(all, ",")
}

func (p *pod) ready() bool { return !p.readyAt.IsZero() && time.Now().After(p.readyAt) }

func (f *fleet) isReady(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.pods, func(p *pod) bool { return p.name == name && p.ready() })
}

func (f *fleet) scale(replicas int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, p := range f.pods {
		if i >= replicas {
			p.readyAt = time.Time{}
		} else if p.readyAt.IsZero() {
			p.readyAt = time.Now().Add(coldStart)
		}
	}
}

func (f *fleet) setTraffic(next traffic) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.traffic = next
}

func (f *fleet) run(ctx context.Context, redisAddress string) error {
	client := redis.NewClient(&redis.Options{Addr: redisAddress})
	defer client.Close()
	for last := time.Now(); ctx.Err() == nil; time.Sleep(step) {
		now := time.Now()
		if err := f.advance(context.WithoutCancel(ctx), client, now.Sub(last)); err != nil {
			return err
		}
		last = now
	}
	return nil
}

// advance changes Redis in one transaction, so that a sample never catches a client between requests.
func (f *fleet) advance(ctx context.Context, client *redis.Client, elapsed time.Duration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes := client.TxPipeline()
	open := len(f.waiting)
	for _, p := range f.pods {
		for _, id := range p.work(elapsed) {
			changes.LRem(ctx, runningList, 1, id)
		}
		open += len(p.requests)
	}
	for ; open < f.traffic.clients; open++ {
		f.sent++
		f.waiting = append(f.waiting, strconv.Itoa(f.sent))
		changes.LPush(ctx, waitingList, f.sent)
	}
	for p := f.idlest(); p != nil && len(f.waiting) > 0; p = f.idlest() {
		p.requests = append(p.requests, request{id: f.waiting[0], started: time.Now(), left: f.traffic.cost})
		f.waiting = f.waiting[1:]
		changes.RPopLPush(ctx, waitingList, runningList)
	}
	for _, p := range f.pods {
		p.running.Set(float64(len(p.requests)))
		p.cache.Set(min(float64(len(p.requests))*f.traffic.cache, 1))
	}
	_, err := changes.Exec(ctx)
	return err
}

// work returns the requests that finish.
func (p *pod) work(elapsed time.Duration) (finished []string) {
	for i := range p.requests {
		r := &p.requests[i]
		r.left -= elapsed / time.Duration(len(p.requests))
		if r.left <= 0 {
			finished = append(finished, r.id)
			p.finished.Inc()
			p.latency.Observe(time.Since(r.started).Seconds())
		}
	}
	p.requests = slices.DeleteFunc(p.requests, func(r request) bool { return r.left <= 0 })
	return finished
}

// idlest returns the ready pod with the most free slots, or nil.
func (f *fleet) idlest() (best *pod) {
	for _, p := range f.pods {
		if p.ready() && len(p.requests) < slots && (best == nil || len(p.requests) < len(best.requests)) {
			best = p
		}
	}
	return best
}
