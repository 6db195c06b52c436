// Package pods reads queue depth, latency and GPU memory from model servers' own metrics.
//
// Each pod is scraped in the background on its own schedule, so one that hangs delays neither the
// others nor a read. A read combines the latest result of each.
package pods

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

type provider struct {
	env      source.Env
	schedule *schedule
}

// New returns the pods source.
func New(env source.Env) source.Provider {
	env.Interval = cmp.Or(env.Interval, time.Second)
	return &provider{env: env, schedule: newSchedule(env.Interval)}
}

func (p *provider) Open(_ string, config *trigger.Config) source.Reader {
	life, stop := context.WithCancel(context.Background())
	r := &reader{
		env: p.env, config: config, life: life, stop: stop,
		scraper: newScraper(p.schedule, config),
		members: make(map[podKey]*member),
		window:  latency.NewWindow(config.Latency.Window, config.Latency.MinSamples),
	}
	if len(settingsOf(config).Addresses) > 0 {
		r.discovery = newDiscovery(scrape.NewResolver(p.env.Network, settingsOf(config).Addresses, settingsOf(config).Port))
	}
	return r
}

// reader shares nothing with other triggers but the schedule. Only Read and Close touch its fields.
type reader struct {
	env     source.Env
	config  *trigger.Config
	scraper *scraper
	// discovery is nil where pods come from Kubernetes.
	discovery *discovery

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	members map[podKey]*member
	// listed means that the previous read knew all the pods, so any other has just started.
	listed bool
	// missingSince is when a name stopped resolving, and rejectedAt when a pod last refused work.
	missingSince, rejectedAt time.Time
	// unreported holds growth until a reading that has a value can carry it.
	unreported growth
	window     *latency.Window
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	roster := r.list(ctx, request)
	for _, awaited := range r.enrol(roster, request.Now) {
		select {
		case <-awaited.tried:
		case <-ctx.Done():
		}
	}
	return r.sample(roster, r.collect(request.Now), request)
}

func (r *reader) Close() {
	r.stop()
	r.workers.Wait()
}
