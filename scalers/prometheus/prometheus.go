// Package prometheus reads any signal from PromQL queries.
package prometheus

import (
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/refresh"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

// queryTimeout outlasts a read, so that a slow query still lands in a later one.
const queryTimeout = 10 * time.Second

type provider struct {
	env     source.Env
	timing  refresh.Timing
	servers source.Shared[serverKey, *server]
}

// New returns the provider of the prometheus source.
func New(env source.Env) source.Provider {
	return &provider{env: env, timing: refresh.Timing{Timeout: queryTimeout, Patience: refresh.Patience}}
}

func (p *provider) Open(_ string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	key := serverKey{settings.URL, settings.Token, settings.CA}
	shared, release := p.servers.Acquire(key, func() *server { return newServer(p.env.Network, key, p.timing) })
	r := &reader{server: shared, release: release, interval: settings.Interval, sampleInterval: p.env.Interval}
	r.waiting = r.open("queueQuery", settings.QueueQuery)
	r.running = r.open("runningQuery", settings.RunningQuery)
	r.completed = r.open("completedQuery", settings.CompletedQuery)
	r.latency = r.open("latencyQuery", settings.LatencyQuery)
	r.memory = r.open("gpuMemoryQuery", settings.MemoryQuery)
	return r
}

type reader struct {
	server  *server
	release func()
	// interval is zero when the server's own applies.
	interval, sampleInterval time.Duration

	queries []*query
	// Each is nil if the trigger has no such query.
	waiting, running, completed, latency, memory *query
	completions                                  counter
}

// query is one key's share of a running query.
type query struct {
	key     string
	shared  *refresh.Value[answer]
	release func()
	refresh.Result[answer]
}

func (r *reader) open(key, text string) *query {
	if text == "" {
		return nil
	}
	q := &query{key: key}
	q.shared, q.release = r.server.acquire(text)
	r.queries = append(r.queries, q)
	return q
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	every := r.interval
	if every == 0 {
		every = r.server.scrapeInterval(request.Now)
	}
	for _, q := range r.queries {
		q.shared.Refresh(request.Now, max(every, r.sampleInterval))
	}
	for _, q := range r.queries {
		q.Result = q.shared.Wait(ctx)
	}

	var sample source.Sample
	noPods := request.Fleet.NoneServing()
	if r.waiting != nil {
		sample.Queue = r.readQueue(noPods)
		sample.Queue.Age = age(request.Now, r.waiting, r.running, r.completed)
	}
	if r.latency != nil {
		sample.Latency = readLatency(r.latency, noPods)
		sample.Latency.Age = age(request.Now, r.latency)
	}
	if r.memory != nil {
		sample.Memory = readMemory(r.memory, request.Fleet.State == signal.Known && request.Fleet.Ready == 0)
		sample.Memory.Age = age(request.Now, r.memory)
	}
	return sample
}

func age(now time.Time, queries ...*query) (oldest time.Duration) {
	for _, q := range queries {
		if q != nil && q.Err == nil {
			oldest = max(oldest, q.Age(now))
		}
	}
	return oldest
}

func (r *reader) Close() {
	for _, q := range r.queries {
		q.release()
	}
	r.release()
}
