// Package prometheus reads any signal from PromQL queries.
package prometheus

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/common/model"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (

	// usualScrapeInterval paces the queries of a server that does not show its configuration.
	usualScrapeInterval = 15 * time.Second
	// longestScrapeInterval is Prometheus's default. It bounds the delay that one rarely scraped job adds.
	longestScrapeInterval = time.Minute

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

func newSource(env source.Env) source.Provider { return newProvider(env, pollOptions()) }

func pollOptions() poll.Options {
	return poll.Options{
		Source: name, Timeout: connect.DefaultTimeout,
		AtOnce: maxQueries, AtOncePerNamespace: maxQueriesPerNamespace,
	}
}

func newProvider(env source.Env, options poll.Options) *provider {
	return &provider{env: env, poller: poll.NewPoller(env, options)}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	key := serverKey{url: settings.URL, access: settings.Access}
	server, release := p.servers.Acquire(key, func() *server { return newServer(key, p.env.Network, p.poller) })
	r := &reader{
		releaseServer: release, settings: settings, sampleInterval: p.env.Interval,
		counterRoll: source.RollCall[*query]{Hold: config.UnknownHold},
	}
	needsLag := settings.RunningQuery != "" && !settings.HasRunningLag
	if settings.Interval == 0 || needsLag {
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
	releaseServer  func()
	settings       *settings
	sampleInterval time.Duration
	// scrapeInterval is nil where the trigger's keys leave nothing to take from it.
	scrapeInterval *poll.Poll[scrapeIntervals]

	// Each is nil if the trigger has no such query. queries lists the others.
	waiting, running, completed, latency, memory *query
	queries                                      []*query

	completions source.Counters[model.Fingerprint]
	// counterRoll times for how long completed has had no series.
	counterRoll source.RollCall[*query]
}

// query is one key's share of a query, and its result in the current read.
type query struct {
	key    string
	poll   *poll.Poll[answer]
	result poll.Result[answer]
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	scrapes := r.latestScrapeIntervals(request.Now)
	every := r.queryInterval(scrapes)
	for _, q := range r.queries {
		q.poll.Refresh(request.Now, every)
	}
	for _, q := range r.queries {
		q.result = q.poll.Wait(ctx)
	}

	var sample source.Sample
	if r.waiting != nil {
		sample.Queue, sample.Warnings = r.readQueue(request)
		sample.Queue.RunningLag = r.runningLag(scrapes)
		noteAge(&sample.Queue.Status, request.Now, r.waiting, r.running, r.completed)
	}
	if r.latency != nil {
		sample.Latency = readLatency(r.latency, request.Fleet)
		noteAge(&sample.Latency.Status, request.Now, r.latency)
	}
	if r.memory != nil {
		sample.Memory = readMemory(r.memory, request.Fleet)
		noteAge(&sample.Memory.Status, request.Now, r.memory)
	}
	return sample
}

// latestScrapeIntervals never waits for the server.
func (r *reader) latestScrapeIntervals(now time.Time) scrapeIntervals {
	if r.scrapeInterval == nil {
		return scrapeIntervals{}
	}
	r.scrapeInterval.Refresh(now, rereadConfigAfter)
	return r.scrapeInterval.Latest().Value
}

func (r *reader) queryInterval(scrapes scrapeIntervals) time.Duration {
	interval := cmp.Or(r.settings.Interval, min(scrapes.shortest, longestScrapeInterval), usualScrapeInterval)
	return max(interval, r.sampleInterval)
}

// runningLag allows for a job that is taken just after its worker was scraped. It shows with the next
// scrape, and then with the next run of runningQuery.
func (r *reader) runningLag(scrapes scrapeIntervals) time.Duration {
	if r.running == nil || r.settings.HasRunningLag {
		return r.settings.RunningLag
	}
	scrape := cmp.Or(min(scrapes.longest, longestScrapeInterval), r.settings.Interval, longestScrapeInterval)
	return scrape + r.queryInterval(scrapes)
}

func noteAge(status *signal.Status, now time.Time, queries ...*query) {
	for _, q := range queries {
		if q != nil && q.result.Err == nil {
			status.Age = max(status.Age, q.result.Age(now))
			status.Overdue = status.Overdue || q.result.Overdue
		}
	}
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
