// Package dcgm reads GPU memory use from dcgm-exporter or inferscale-gpu-agent.
package dcgm

import (
	"context"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	defaultPort = 9400
	// searchInterval is for the exporters that hold none of a trigger's pods, usually nearly all.
	searchInterval = 5 * time.Second

	// A trigger reads every GPU node. At 50 ms a page, 2,000 of them take under half a second.
	maxFetches, maxFetchesPerNamespace = 1024, 256
)

type provider struct {
	env       source.Env
	poller    *poll.Poller
	exporters *poll.Servers[node]
}

func newSource(env source.Env) source.Provider {
	return newProvider(env, poll.Options{
		Source: name, Timeout: connect.DefaultTimeout,
		AtOnce: maxFetches, AtOncePerNamespace: maxFetchesPerNamespace,
	})
}

func newProvider(env source.Env, options poll.Options) *provider {
	poller, fetch := poll.NewPoller(env, options), newNodeFetch()
	exporters := poll.NewServers(poller, func() poll.HTTPFetch[node] { return fetch })
	return &provider{env: env, poller: poller, exporters: exporters}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	settings := settingsOf(config)
	connector := connect.NewConnector(p.env.Network, keyNames(), settings.Access)
	return &reader{
		namespace:    namespace,
		podPrefix:    settings.PodPrefix,
		interval:     p.env.Interval,
		resolver:     p.poller.NewResolver(namespace, settings.Addresses, defaultPort),
		exporters:    poll.NewMembers[node, struct{}](p.exporters, namespace, connector),
		exporterRoll: source.RollCall[poll.ID]{Hold: config.UnknownHold, Members: "exporters"},
		podRoll:      source.RollCall[string]{Hold: config.UnknownHold, Members: "pods"},
	}
}

type reader struct {
	namespace, podPrefix string
	interval             time.Duration
	resolver             *poll.Resolver
	exporters            *poll.Members[node, struct{}]

	// exporterRoll awaits only exporters that have never answered. What any other holds is known, so
	// podRoll awaits those pods instead.
	exporterRoll source.RollCall[poll.ID]
	podRoll      source.RollCall[string]
}

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	r.exporterRoll.Begin(request.Now)
	r.podRoll.Begin(request.Now)
	if request.Fleet.State == signal.Known && request.Fleet.Ready == 0 {
		return source.Sample{Memory: signal.Memory{Status: signal.Nothing("no pod is ready")}}
	}
	ours, err := selectPods(r.namespace, r.podPrefix, request.Fleet)
	if err != nil {
		return source.Failure("%v", err)
	}
	survey := r.survey(ctx, ours, request.Now)
	return survey.sample(survey.cover(&r.podRoll))
}

func (r *reader) survey(ctx context.Context, ours podSelection, now time.Time) *survey {
	resolution := r.resolver.Resolve(ctx, now)
	exporters := r.exporters.Follow(resolution.Servers)
	for _, exporter := range exporters {
		every := r.interval
		if !ours.anyOn(exporter.Latest().Value) {
			every = max(every, searchInterval)
		}
		exporter.Refresh(now, every)
	}

	s := newSurvey(ours, &r.exporterRoll)
	for _, exporter := range exporters {
		result := exporter.Wait(ctx)
		if result.Err == nil {
			s.addAnswer(result, now)
		} else {
			s.addSilent(exporter.ID, result)
		}
	}
	if err := resolution.Doubt(); err != nil {
		s.addUnlisted(err)
	}
	return s
}

func (r *reader) Close() {
	r.exporters.Close()
	r.resolver.Close()
}
