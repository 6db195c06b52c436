// Package prometheus reads any signal from PromQL queries.
package prometheus

import (
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// queryTimeout outlasts a read, so that a slow query still lands in a later one.
	queryTimeout = 10 * time.Second

	// maxQueries at once stay within the 512 connections that Prometheus accepts by default.
	maxQueries = 256
	// maxQueriesPerNamespace stay below the 20 that Prometheus runs at once by default. It makes the
	// rest wait in one line, so with 64 here, slow queries delayed another namespace's by seconds each.
	maxQueriesPerNamespace = 16
)

type provider struct {
	env     source.Env
	poller  *poll.Poller
	servers source.Shared[serverKey, *server]
}

// New returns the provider of the prometheus source.
func New(env source.Env) source.Provider { return newProvider(env, pollOptions()) }

func pollOptions() poll.Options {
	return poll.Options{
		Source: name, Timeout: queryTimeout, AtOnce: maxQueries, AtOncePerNamespace: maxQueriesPerNamespace,
	}
}

func newProvider(env source.Env, options poll.Options) *provider {
	return &provider{env: env, poller: poll.NewPoller(env, options)}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	key := serverKey{url: settings.URL, access: settings.Access}
	server, release := p.servers.Acquire(key, func() *server { return newServer(key, p.env.Network, p.poller) })
	r := &reader{releaseServer: release, queryInterval: settings.Interval, sampleInterval: p.env.Interval}
	if settings.Interval == 0 {
		r.scrapeInterval = server.openScrapeInterval(namespace)
	}
	open := func(keyName, text string) *query {
		if text == "" {
			return nil
		}
		q := &query{key: keyName, poll: server.openQuery(namespace, text)}
		r.queries = append(r.queries, q)
		return q
	}
	r.waiting = open("queueQuery", settings.QueueQuery)
	r.running = open("runningQuery", settings.RunningQuery)
	r.completed = open("completedQuery", settings.CompletedQuery)
	r.latency = open("latencyQuery", settings.LatencyQuery)
	r.memory = open("gpuMemoryQuery", settings.MemoryQuery)
	return r
}

type reader struct {
	releaseServer                 func()
	queryInterval, sampleInterval time.Duration
	// scrapeInterval is nil where the trigger gives its own queryInterval.
	scrapeInterval *poll.Poll[time.Duration]

	// Each is nil if the trigger has no such query. queries lists the others.
	waiting, running, completed, latency, memory *query
	queries                                      []*query
	completions                                  source.Counter
}

// query is one key's share of a query, and its result in the current read.
type query struct {
	key    string
	poll   *poll.Poll[answer]
	result poll.Result[answer]
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	every := max(r.currentQueryInterval(request.Now), r.sampleInterval)
	for _, q := range r.queries {
		q.poll.Refresh(request.Now, every)
	}
	for _, q := range r.queries {
		q.result = q.poll.Wait(ctx)
	}

	var sample source.Sample
	if r.waiting != nil {
		sample.Queue = r.readQueue(request.Fleet)
		sample.Queue.Age = oldestAge(request.Now, r.waiting, r.running, r.completed)
	}
	if r.latency != nil {
		sample.Latency = readLatency(r.latency, request.Fleet)
		sample.Latency.Age = oldestAge(request.Now, r.latency)
	}
	if r.memory != nil {
		sample.Memory = readMemory(r.memory, request.Fleet)
		sample.Memory.Age = oldestAge(request.Now, r.memory)
	}
	return sample
}

// currentQueryInterval never waits for the server.
func (r *reader) currentQueryInterval(now time.Time) time.Duration {
	if r.scrapeInterval == nil {
		return r.queryInterval
	}
	r.scrapeInterval.Refresh(now, rereadConfigAfter)
	if found := r.scrapeInterval.Latest(); found.Answered {
		return found.Value
	}
	return usualScrapeInterval
}

func oldestAge(now time.Time, queries ...*query) (oldest time.Duration) {
	for _, q := range queries {
		if q != nil && q.result.Err == nil {
			oldest = max(oldest, q.result.Age(now))
		}
	}
	return oldest
}

func (r *reader) Close() {
	for _, q := range r.queries {
		q.poll.Close()
	}
	if r.scrapeInterval != nil {
		r.scrapeInterval.Close()
	}
	r.releaseServer()
}
