// Package redis reads queues kept in Redis: lists, Streams, Celery, BullMQ and RQ. It never writes.
package redis

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9/logging"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// maxEntries limits the entries of one key that a sample reads.
	maxEntries = 10_000
	// maxNameBytes limits the ids and names taken from replies. It is above any pod's name.
	maxNameBytes = 300
)

// go-redis has one logger for the process. It writes to stderr and quotes replies.
var silenceLibrary = sync.OnceFunc(logging.Disable)

type provider struct {
	env     source.Env
	servers source.Shared[endpoint, *server]
}

// New returns the Redis source. It turns off go-redis's own log for the whole process.
func New(env source.Env) source.Provider {
	silenceLibrary()
	return &provider{env: env}
}

func (p *provider) Open(_ string, config *trigger.Config) source.Reader {
	key := endpointOf(settingsOf(config))
	shared, release := p.servers.Acquire(key, func() *server { return newServer(key, p.env) })
	r := &reader{server: shared, release: release}
	switch settingsOf(config).Layout {
	case layoutStream:
		r.layout = newStreams(shared, config)
	case layoutCelery:
		r.layout = newCelery(shared, config)
	case layoutBullMQ:
		r.layout = newBullMQ(shared, config)
	case layoutRQ:
		r.layout = newRQ(shared, config)
	default:
		r.layout = newLists(shared, config)
	}
	return r
}

// layout reads one trigger's keys. Work moves between keys while they are read, so a layout reads
// them in the order that work moves: an item may then count twice, but is never missed.
type layout interface {
	read(ctx context.Context, request source.Request, out *reading) error
	// forget drops what earlier reads remembered, once Redis may have lost its data.
	forget()
}

// reading is a sample in the making.
type reading struct {
	signal.Queue
	load     podLoad
	warnings []string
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
	// epoch is the server's at the previous reading, if hasRead.
	epoch   uint64
	hasRead bool
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	out, err := r.readLayout(ctx, request)
	epoch, warning := r.server.identity.current()
	restarted := r.hasRead && epoch != r.epoch
	if restarted {
		// Work that the restart lost must not count as completed.
		r.layout.forget()
		if err == nil {
			out, err = r.readLayout(ctx, request)
		}
	}
	if err != nil {
		return source.Failure("Redis at %s %s", r.server.endpoint.addresses, describe(err, r.server.endpoint))
	}
	r.epoch, r.hasRead = epoch, true
	out.Restarted = restarted
	out.warn(warning)
	return source.Sample{Queue: out.Queue, Load: out.load.result(), Warnings: out.warnings}
}

func (r *reader) readLayout(ctx context.Context, request source.Request) (*reading, error) {
	out := &reading{
		Queue: signal.Queue{Status: signal.OK(), SeesRunning: true, SeesCompleted: true},
		load:  podLoad{fleet: request.Fleet},
	}
	return out, r.layout.read(ctx, request, out)
}

func (r *reader) Close() {
	if closer, ok := r.layout.(interface{ close() }); ok {
		closer.close()
	}
	r.release()
}
