// Package pods reads queue depth, latency and GPU memory from model servers' own metrics.
//
// A read lists the pods (roster.go), takes each one's latest page and asks for its next (pod.go,
// scraper.go), works out what its counters gained (history.go) and whether its engine still moves
// (stall.go), decides whose values count (tally.go) and adds those up (sample.go), or hands them over
// pod by pod (engines.go, and groups.go for a LeaderWorkerSet). A pod that hangs delays no other.
package pods

import (
	"cmp"
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

const (
	scrapeTimeout = connect.DefaultTimeout
	// At one scrape a second, a namespace's turns serve 5,000 pods that each take 100 ms to answer.
	scrapesAtOnce, scrapesAtOncePerNamespace = 1024, 512
)

type provider struct {
	env    source.Env
	poller *poll.Poller
}

func newSource(env source.Env) source.Provider {
	env.Interval = cmp.Or(env.Interval, time.Second)
	return &provider{env: env, poller: poll.NewPoller(env, poll.Options{
		Source: name, Timeout: scrapeTimeout, AtOnce: scrapesAtOnce, AtOncePerNamespace: scrapesAtOncePerNamespace,
	})}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	scraper := newScraper(config)
	// Triggers share no scrapes, since each reads its own metrics from the page.
	servers := poll.NewServers(p.poller, scraper.newFetch)
	connector := connect.NewConnector(p.env.Network, keyNames, settings.access)
	r := &reader{
		config: config, interval: p.env.Interval, scraper: scraper,
		members: poll.NewMembers[*modelserver.Reading, pod](servers, namespace, connector),
		window:  latency.NewWindow(config.Latency),
	}
	if len(settings.addresses) > 0 {
		r.resolver = p.poller.NewResolver(namespace, settings.addresses, settings.port)
	}
	for kind := range r.rollCalls {
		r.rollCalls[kind] = source.RollCall[*pod]{Hold: config.UnknownHold, Members: "pods"}
	}
	return r
}

// member is a pod's scrapes, together with what the reader remembers of it.
type member = poll.Member[*modelserver.Reading, pod]

// reader reads the pods of one trigger.
type reader struct {
	config   *trigger.Config
	interval time.Duration
	scraper  *scraper
	// resolver is nil where pods come from Kubernetes.
	resolver *poll.Resolver
	members  *poll.Members[*modelserver.Reading, pod]

	// knewAllPods describes the previous read. If it is set, a pod that is new has just started.
	knewAllPods bool
	rollCalls   [signalKinds]source.RollCall[*pod]
	// unreported holds growth until a reading that has a value can carry it.
	unreported growth
	// rejectedAt is when a pod last refused work.
	rejectedAt time.Time
	window     *latency.Window
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	listed := r.list(ctx, request)
	members := r.follow(listed, request.Now)
	r.refresh(ctx, members, request.Now)
	pods := r.collect(members, request.Now)
	return r.sample(listed, pods, request)
}

func (r *reader) Close() {
	r.members.Close()
	if r.resolver != nil {
		r.resolver.Close()
	}
}
