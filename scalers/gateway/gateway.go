// Package gateway reads the requests that an HTTP gateway holds for a workload, which lets a model
// server sleep at zero replicas.
package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/refresh"
	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	defaultPort = 9090
	maxCount    = 1e14

	warnLeftOut = "gateway: a replica has given no reading for unknownHold and is left out: check the pods behind gatewayAddresses"
)

type provider struct {
	interval     time.Duration
	interceptors refresh.Pool[routes]
	pickers      refresh.Pool[promtext.Page]
}

// New returns the provider of the gateway source.
func New(env source.Env) source.Provider {
	timing := refresh.Timing{Timeout: source.ReadTimeout, Patience: refresh.Patience}
	return &provider{
		interval:     env.Interval,
		interceptors: refresh.Pool[routes]{Network: env.Network, Timing: timing, DefaultPort: defaultPort, Fetch: fetchRoutes},
		pickers:      refresh.Pool[promtext.Page]{Network: env.Network, Timing: timing, DefaultPort: defaultPort, Fetch: pickerFetch()},
	}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	if settings.Kind == kedaHTTP {
		return &reader[routes]{
			interval: p.interval, hold: config.UnknownHold, kind: newInterceptor(namespace, config),
			replicas: p.interceptors.Open(settings.Addresses, ""),
		}
	}
	return &reader[promtext.Page]{
		interval: p.interval, hold: config.UnknownHold, kind: &picker{pool: settings.Route},
		replicas: p.pickers.Open(settings.Addresses, settings.Token),
	}
}

// kind is what differs between gateways whose replicas reply with a T.
type kind[T any] interface {
	// count reads one replica's reply, and brings what is remembered of that replica up to date.
	count(reply T, memory *replicaMemory, request source.Request) tally
	// finish adjusts the sum of all replicas.
	finish(sum *signal.Queue, request source.Request)
}

// tally is one replica's share.
type tally struct {
	signal.Queue
	warning string
}

// replicaMemory is kept for each replica, since each has its own counters and restarts.
type replicaMemory struct {
	arrived, finished, rejected counter
	waiting                     float64
	// queued means that this process of an endpoint picker has shown its queue.
	queued bool
}

// counter turns a total into increases. A first total and a reset are not work.
type counter struct {
	total   float64
	started bool
}

func (c *counter) advance(total float64) (increase float64) {
	if c.started {
		increase = max(total-c.total, 0)
	}
	c.total, c.started = total, true
	return increase
}

type reader[T any] struct {
	kind           kind[T]
	interval, hold time.Duration
	replicas       *refresh.Servers[T]
	memories       map[scrape.Endpoint]*replicaMemory
	silent         refresh.Absences[scrape.Endpoint]
}

func (r *reader[T]) Close() { r.replicas.Close() }

func (r *reader[T]) Read(ctx context.Context, request source.Request) source.Sample {
	replicas, err := r.replicas.Read(ctx, request.Now, func(*refresh.Server[T]) time.Duration { return r.interval })
	r.silent.Begin(request.Now)
	var all sum
	if err != nil {
		all.add(tally{Queue: failed("gatewayAddresses: %v", err)}, r.silent.Missing(scrape.Endpoint{}) >= r.hold)
	}
	memories := make(map[scrape.Endpoint]*replicaMemory, len(replicas))
	for _, replica := range replicas {
		memory := cmp.Or(r.memories[replica.Endpoint], new(replicaMemory))
		memories[replica.Endpoint] = memory
		one := tally{Queue: failed("%v", replica.Err)}
		if replica.Err == nil {
			one = r.kind.count(replica.Value, memory, request)
			one.Age = replica.Age(request.Now)
		}
		if one.State != signal.Known {
			one.Cause = fmt.Sprintf("gateway %s: %s", replica.Endpoint, one.Cause)
		}
		all.add(one, one.State != signal.Known && r.silent.Missing(replica.Endpoint) >= r.hold)
	}
	r.memories = memories
	sample := all.sample()
	r.kind.finish(&sample.Queue, request)
	return sample
}

func failed(format string, args ...any) signal.Queue {
	return signal.Queue{Status: signal.Failed(format, args...)}
}

// sum adds up the replicas of one read.
type sum struct {
	queue    signal.Queue
	warnings []string
	// complete counts the replicas with a Known reading, and valued those with any figures.
	complete, valued int
	// awaited and leftOut are the first causes of replicas within and past the hold.
	awaited, leftOut string
}

func (s *sum) add(one tally, overdue bool) {
	switch {
	case one.State == signal.Known:
		s.complete++
	case overdue:
		s.leftOut = cmp.Or(s.leftOut, one.Cause)
	default:
		s.awaited = cmp.Or(s.awaited, one.Cause)
	}
	if one.warning != "" && !slices.Contains(s.warnings, one.warning) {
		s.warnings = append(s.warnings, one.warning)
	}
	if !one.HasValue() {
		return
	}
	q := &s.queue
	q.SeesCompleted = one.SeesCompleted && (q.SeesCompleted || s.valued == 0)
	q.SeesRunning, q.Progressed, q.Age = true, q.Progressed || one.Progressed, max(q.Age, one.Age)
	q.Waiting += one.Waiting
	q.Running += one.Running
	q.Arrived += one.Arrived
	q.Completed += one.Completed
	s.valued++
}

func (s *sum) sample() source.Sample {
	q := s.queue
	if s.complete > 0 && s.awaited == "" {
		q.State = signal.Known
		if s.leftOut != "" {
			s.warnings = append(s.warnings, warnLeftOut)
		}
	} else {
		q.Partial, q.Cause = s.valued > 0, cmp.Or(s.awaited, s.leftOut)
	}
	return source.Sample{Queue: q, Warnings: s.warnings}
}
