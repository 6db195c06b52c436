// Package redis reads queues kept in Redis: lists, Streams, Celery, BullMQ and RQ. It never writes.
package redis

import (
	"context"
	"slices"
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
	library := libraryNamed(settings.Layout)
	r := &reader{
		client: client, release: release, layout: library.open(client, config),
		names: library.names.under(settings.prefix()), losses: lossWatch{server: shared, keys: []string{""}},
	}
	var keys []string
	for _, queue := range settings.Queues {
		r.sightings = append(r.sightings, sighting{name: queue})
		for _, key := range library.workKeys(settings, queue) {
			keys = append(keys, settings.prefix()+key)
		}
	}
	if settings.Cluster {
		r.losses.keys = slices.Clone(keys)
		for _, key := range library.sharedKeys {
			r.losses.keys = append(r.losses.keys, settings.prefix()+key)
		}
	}
	if !library.keepsEmptyKeys {
		r.watchedKeys = keys
	}
	return r
}

type reader struct {
	client  tenant
	release func()
	layout  layout
	// sightings has one for each queue, and names finds the queues that theirs may be mistaken for.
	sightings []sighting
	names     search
	losses    lossWatch
	// loss is the cause of a loss that no sample has reported yet.
	loss string

	// watchedKeys is what the lookout may watch, unless hasUnwatchedWork.
	watchedKeys      []string
	hasUnwatchedWork bool
	// watch is nil unless the trigger is resting. wasRoused means that the lookout asked for the latest read.
	watch      *watch
	wasRoused  bool
	falseAlarm time.Time
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	r.endWatch()
	out, err := r.readPastLoss(ctx, &request)
	if err != nil {
		return source.Failure("%s", r.client.endpoint.explain(err))
	}
	out.Queue.DataLoss, r.loss = r.loss, ""
	r.hasUnwatchedWork = out.hasUnwatchedWork
	for i, exists := range out.exists {
		out.warn(r.sightings[i].warning(ctx, r.client, exists, r.names))
	}
	out.warn(r.losses.warning())
	return out.Sample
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
	out := &reading{exists: make([]bool, len(r.sightings)), footprint: make(footprint, 0, len(r.losses.footprint))}
	out.Queue.Status = signal.OK()
	return out, r.layout.read(ctx, request, out)
}

func (r *reader) Close() {
	r.endWatch()
	r.layout.close()
	r.release()
}
