// Package dcgm reads GPU memory use from dcgm-exporter or inferscale-gpu-agent.
package dcgm

import (
	"context"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/refresh"
	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	defaultPort  = 9400
	fetchTimeout = 5 * time.Second
	// searchInterval is for the exporters that hold none of a trigger's pods, usually nearly all.
	searchInterval = 5 * time.Second
)

type provider struct {
	interval  time.Duration
	exporters refresh.Pool[node]
}

// New returns the provider of the dcgm source.
func New(env source.Env) source.Provider {
	return &provider{interval: env.Interval, exporters: refresh.Pool[node]{
		Network: env.Network, DefaultPort: defaultPort, Fetch: fetchNode(promtext.NewParser(metrics()...)),
		Timing: refresh.Timing{Timeout: fetchTimeout, Patience: refresh.Patience},
	}}
}

func (p *provider) Open(namespace string, config *trigger.Config) source.Reader {
	return &reader{
		namespace: namespace, prefix: settingsOf(config).PodPrefix, hold: config.UnknownHold, interval: p.interval,
		exporters: p.exporters.Open(settingsOf(config).Addresses, ""),
	}
}

type reader struct {
	namespace, prefix string
	hold, interval    time.Duration
	exporters         *refresh.Servers[node]

	silentExporters refresh.Absences[scrape.Endpoint]
	missingPods     refresh.Absences[string]
}

func (r *reader) Close() { r.exporters.Close() }

func (r *reader) Read(ctx context.Context, request source.Request) source.Sample {
	r.silentExporters.Begin(request.Now)
	r.missingPods.Begin(request.Now)

	fleet := request.Fleet
	// ready stays nil when pods are told by their prefix.
	var ready map[string]bool
	switch {
	case fleet.State == signal.Known && fleet.Ready == 0:
		return source.Sample{Memory: signal.Memory{Status: signal.Nothing("no pod is ready")}}
	case fleet.State == signal.Known && fleet.Pods != nil:
		ready = make(map[string]bool, fleet.Ready)
		for _, pod := range fleet.Pods {
			if pod.Phase == signal.PodReady {
				ready[pod.Name] = true
			}
		}
	case r.prefix != "":
	case fleet.State == signal.Unknown:
		return source.Failure("dcgm cannot tell which pods are the workload's: %s", fleet.Cause)
	default:
		return source.Failure("dcgm cannot tell which pods are the workload's without Kubernetes access: set dcgmPodPrefix")
	}
	ours := func(name string) bool { return ready[name] || ready == nil && strings.HasPrefix(name, r.prefix) }

	exporters, err := r.exporters.Read(ctx, request.Now, func(exporter *refresh.Server[node]) time.Duration {
		for name := range exporter.Value.pods[r.namespace] {
			if ours(name) {
				return r.interval
			}
		}
		return max(r.interval, searchInterval)
	})
	s := survey{reader: r, ours: ours, ready: ready, found: make(map[string]usage), lost: make(map[string]bool)}
	for _, exporter := range exporters {
		s.add(exporter, request.Now)
	}
	s.addUnlisted(err)
	return s.sample()
}
