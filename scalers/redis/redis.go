// Package redis reads queues kept in Redis: lists, Streams, Celery, BullMQ and RQ. It never writes.
package redis

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// maxEntries limits the entries of one key that a sample reads.
	maxEntries = 10_000
	// maxPageEntries and maxPages limit one request for entries with their payloads, and such requests in a read.
	maxPageEntries = 2000
	maxPages       = 8
	// maxNameBytes limits the ids and names taken from replies. It is above any pod's name.
	maxNameBytes = 300
	// retryDeniedAfter is how long to do without a command that Redis denied.
	retryDeniedAfter = time.Minute
)

// go-redis has one logger for the process. It writes to stderr and quotes replies.
var silenceLibrary = sync.OnceFunc(logging.Disable)

type provider struct {
	env     source.Env
	servers source.Shared[endpoint, *server]
}

// newSource turns off go-redis's own log for the whole process.
func newSource(env source.Env) source.Provider {
	silenceLibrary()
	return &provider{env: env}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	at := endpointOf(settings)
	shared, release := p.servers.Acquire(at, func() *server { return newServer(at, p.env) })
	client := tenant{server: shared, namespace: namespace}
	r := &reader{server: shared, release: release, losses: lossWatch{server: shared, keys: settings.mainKeys()}}
	switch settings.Layout {
	case layoutList:
		r.layout = newLists(client, config)
	case layoutStream:
		r.layout = newStreams(client, config)
	case layoutCelery:
		r.layout = newCelery(client, config)
	case layoutBullMQ:
		r.layout = newBullMQ(client, config)
	case layoutRQ:
		r.layout = newRQ(client, config)
	}
	return r
}

// layout reads one trigger's keys. Work moves between keys while they are read, so a layout reads
// them in the order that work moves: an item may then count twice, but is never missed.
type layout interface {
	read(ctx context.Context, request *source.Request, out *reading) error
	// forget drops what earlier reads remembered, once Redis may have lost its data.
	forget()
}

// reading is a sample in the making.
type reading struct {
	signal.Queue
	jobs      signal.Jobs
	load      podLoad
	footprint footprint
	warnings  []string
}

func (r *reading) warn(warning string) {
	if warning != "" {
		r.warnings = append(r.warnings, warning)
	}
}

type reader struct {
	server  *server
	release func()
	layout  layout
	losses  lossWatch
	// loss is the cause of a loss that no sample has reported yet.
	loss string

	// watch is nil unless the trigger is resting. wasRoused means that the lookout asked for the latest read.
	watch      *watch
	wasRoused  bool
	falseAlarm time.Time
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	r.endWatch()
	out, err := r.readPastLoss(ctx, &request)
	if err != nil {
		return source.Failure("%s", r.server.endpoint.explain(err))
	}
	out.DataLoss, r.loss = r.loss, ""
	out.warn(r.losses.warning())
	return source.Sample{Queue: out.Queue, Jobs: out.jobs, Load: out.load.result(), Warnings: out.warnings}
}

// readPastLoss starts afresh after a loss, so that lost work does not count as completed.
func (r *reader) readPastLoss(ctx context.Context, request *source.Request) (*reading, error) {
	out, err := r.readLayout(ctx, request)
	if err != nil {
		return nil, err
	}
	cause, err := r.losses.check(ctx, out)
	if err != nil || cause == "" {
		return out, err
	}
	r.loss = cause
	r.layout.forget()
	out, err = r.readLayout(ctx, request)
	if err != nil {
		return nil, err
	}
	r.losses.remember(out)
	return out, nil
}

func (r *reader) readLayout(ctx context.Context, request *source.Request) (*reading, error) {
	out := &reading{
		Queue:     signal.Queue{Status: signal.OK(), SeesRunning: true, SeesCompleted: true},
		load:      podLoad{fleet: request.Fleet},
		footprint: make(footprint, 0, len(r.losses.footprint)),
	}
	return out, r.layout.read(ctx, request, out)
}

func (r *reader) Close() {
	r.endWatch()
	if celery, ok := r.layout.(*celery); ok {
		celery.timer.Close()
		celery.releaseBroker()
	}
	r.release()
}
