// Package gateway reads the requests that an HTTP gateway holds for a workload, which lets a model
// server sleep at zero replicas.
package gateway

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	defaultPort = 9090
	// maxCount is far above any real count, and low enough for sums to stay exact.
	maxCount = 1e14

	// A gateway has a few replicas, so these fetches are reached only while many gateways hang.
	maxFetches, maxFetchesPerNamespace = 1024, 256
)

type provider struct {
	env          source.Env
	poller       *poll.Poller
	interceptors *poll.Servers[routes]
	pickers      *poll.Servers[promtext.Page]
}

func newSource(env source.Env) source.Provider {
	return newProvider(env, poll.Options{
		Source: name, Timeout: connect.DefaultTimeout,
		AtOnce: maxFetches, AtOncePerNamespace: maxFetchesPerNamespace,
	})
}

func newProvider(env source.Env, options poll.Options) *provider {
	poller, fetchPage := poll.NewPoller(env, options), newPickerFetch()
	return &provider{
		env: env, poller: poller,
		interceptors: poll.NewServers(poller, func() poll.HTTPFetch[routes] { return fetchRoutes }),
		pickers:      poll.NewServers(poller, func() poll.HTTPFetch[promtext.Page] { return fetchPage }),
	}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	if settings.Kind == kedaHTTP {
		return newReader(p, namespace, config, p.interceptors, newInterceptor(namespace, config))
	}
	return newReader(p, namespace, config, p.pickers, &picker{pool: settings.Route})
}

// interpreter is what differs between gateways whose replicas reply with a T.
type interpreter[T any] interface {
	// count reads one replica's reply, and brings its history up to date.
	count(reply T, history *replicaHistory, fleet signal.Fleet) replicaCount
	// split decides how much of all replicas' work waits, and how much runs.
	split(sum signal.Queue, fleet signal.Fleet) signal.Queue
}

// replicaCount is one replica's part of a reading.
type replicaCount struct {
	signal.Queue
	warning string
}

func failedCount(err error) replicaCount {
	return replicaCount{Queue: signal.Queue{Status: signal.Failed("%v", err)}}
}

// replicaHistory is kept for each replica, since each has its own counters and restarts.
type replicaHistory struct {
	repliedAt time.Time
	// isRepeat means that the previous read had the same reply, since the next is still on its way.
	isRepeat bool

	// arrived and finished are an interceptor's.
	arrived, finished source.Counter

	// counters has an endpoint picker's, for the families that are counters.
	counters [families]seriesCounters
	// waiting is an endpoint picker's queue at the previous read.
	waiting float64
	// hasQueued means that this process of an endpoint picker has shown its queue.
	hasQueued bool
}

type reader[T any] struct {
	interpreter interpreter[T]
	keyNames    connect.KeyNames
	interval    time.Duration
	resolver    *poll.Resolver
	replicas    *poll.Members[T, replicaHistory]
	rollCall    source.RollCall[poll.ID]
}

func newReader[T any](
	p *provider, namespace string, config *trigger.Config, servers *poll.Servers[T], interpreter interpreter[T],
) *reader[T] {
	settings := settingsOf(config)
	connector := connect.NewConnector(p.env.Network, settings.keyNames(), settings.Access)
	return &reader[T]{
		interpreter: interpreter,
		keyNames:    settings.keyNames(),
		interval:    p.env.Interval,
		resolver:    p.poller.NewResolver(namespace, settings.Addresses, defaultPort),
		replicas:    poll.NewMembers[T, replicaHistory](servers, namespace, connector),
		rollCall:    source.RollCall[poll.ID]{Hold: config.UnknownHold, Members: "gateway replicas"},
	}
}

func (r *reader[T]) Read(ctx context.Context, request source.Request) source.Sample {
	resolution := r.resolver.Resolve(ctx, request.Now)
	replicas := r.replicas.Follow(resolution.Servers)
	for _, replica := range replicas {
		replica.Refresh(request.Now, r.interval)
	}

	r.rollCall.Begin(request.Now)
	if err := resolution.Doubt(); err != nil {
		// Any replicas that were not found count as one that is absent.
		r.rollCall.Absent(poll.ID{}, fmt.Errorf("gatewayAddresses: %w", err))
	}
	var all sum
	for _, replica := range replicas {
		count := r.count(ctx, replica, request)
		all.add(count)
		if count.State == signal.Known {
			r.rollCall.Present()
		} else {
			r.rollCall.Absent(replica.ID, fmt.Errorf("gateway %s: %s", replica.Endpoint, count.Cause))
		}
	}
	sample := all.sample(r.rollCall.End())
	sample.Queue = r.interpreter.split(sample.Queue, request.Fleet)
	return sample
}

func (r *reader[T]) count(
	ctx context.Context, replica *poll.Member[T, replicaHistory], request source.Request,
) replicaCount {
	result := replica.Wait(ctx)
	if result.Err != nil {
		return failedCount(r.keyNames.WithTimeoutFix(result.Err))
	}
	replica.State.isRepeat = result.At.Equal(replica.State.repliedAt)
	replica.State.repliedAt = result.At
	count := r.interpreter.count(result.Value, &replica.State, request.Fleet)
	count.Age, count.Overdue = result.Age(request.Now), result.Overdue
	return count
}

func (r *reader[T]) Close() {
	r.replicas.Close()
	r.resolver.Close()
}

// sum adds up the replicas of one read.
type sum struct {
	queue    signal.Queue
	warnings []string
	// counted is how many replicas gave figures, if only as a lower bound.
	counted int
}

func (s *sum) add(count replicaCount) {
	s.warn(count.warning)
	if !count.HasValue() {
		return
	}
	queue := &s.queue
	queue.Waiting += count.Waiting
	queue.Running += count.Running
	queue.Arrived += count.Arrived
	queue.Completed += count.Completed
	queue.SeesRunning = true
	queue.SeesCompleted = count.SeesCompleted && (queue.SeesCompleted || s.counted == 0)
	queue.Progressed = queue.Progressed || count.Progressed
	queue.Age = max(queue.Age, count.Age)
	queue.Overdue = queue.Overdue || count.Overdue
	s.counted++
}

func (s *sum) warn(warning string) {
	if warning != "" && !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
	}
}

func (s *sum) sample(attendance source.Attendance) source.Sample {
	s.warn(attendance.Warning)
	queue := s.queue
	queue.State, queue.Cause = attendance.Status.State, attendance.Status.Cause
	queue.Partial = queue.State != signal.Known && s.counted > 0
	return source.Sample{Queue: queue, Warnings: s.warnings}
}

func isCount(value float64) bool { return value >= 0 && value <= maxCount }
