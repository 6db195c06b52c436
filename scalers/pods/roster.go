package pods

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferscale/inferscale/internal/pause"
	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

// podKey includes the name, since a new pod may get an old one's address.
type podKey struct {
	// name is empty for an address that Kubernetes did not give.
	name     string
	endpoint scrape.Endpoint
}

type listing struct {
	podKey
	// pod is the Kubernetes name, if that is known.
	pod   string
	phase signal.PodPhase
}

// roster is the pods that a read should hear from.
type roster struct {
	pods []listing
	// doubt says why there may be others.
	doubt error
	// missing says that a name does not resolve, and excused that this means no pods.
	missing error
	excused bool
}

func (r *reader) list(ctx context.Context, request source.Request) roster {
	if r.discovery != nil {
		return r.listAddresses(ctx, request.Fleet)
	}
	var listed roster
	switch request.Fleet.State {
	case signal.Empty:
		listed.doubt = errors.New("there is no way to find the pods: set podAddresses, or give inferscale Kubernetes access")
	case signal.Unknown:
		listed.doubt = fmt.Errorf("cannot list the workload's pods: %s", request.Fleet.Cause)
	case signal.Known:
	}
	for _, pod := range request.Fleet.Pods {
		if pod.IP.IsValid() {
			endpoint := scrape.Endpoint{Address: netip.AddrPortFrom(pod.IP, settingsOf(r.config).Port)}
			listed.pods = append(listed.pods, listing{podKey{pod.Name, endpoint}, pod.Name, pod.Phase})
		} else if serves(pod.Phase) && listed.doubt == nil {
			listed.doubt = fmt.Errorf("pod %s has no IP address: check its status", pod.Name)
		}
	}
	return listed
}

// serves reports whether a pod in this phase must answer.
func serves(phase signal.PodPhase) bool {
	return phase == signal.PodReady || phase == signal.PodUnready
}

func (r *reader) listAddresses(ctx context.Context, fleet signal.Fleet) roster {
	resolution := r.resolve(ctx)
	listed := roster{doubt: resolution.Err}
	if len(resolution.Missing) > 0 {
		listed.missing = fmt.Errorf("%s has no address: check podAddresses, unless the workload has no ready pods", resolution.Missing[0])
		// Without an upstream source nothing could wake the workload, and with ready pods a name
		// that stands for none is wrong.
		listed.excused = r.config.Upstream != "" && (fleet.Ready == 0 || len(resolution.Endpoints) > 0)
	}

	// Kubernetes, where it is there, knows which addresses need not answer.
	unmatched := signal.PodReady
	if fleet.State == signal.Known && fleet.Ready == 0 && !slices.ContainsFunc(fleet.Pods, func(pod signal.Pod) bool { return serves(pod.Phase) }) {
		unmatched = signal.PodStarting
	}
	byIP := make(map[netip.Addr][]signal.Pod, len(fleet.Pods))
	for _, pod := range fleet.Pods {
		byIP[pod.IP] = append(byIP[pod.IP], pod)
	}
	for _, endpoint := range resolution.Endpoints {
		entry := listing{podKey: podKey{endpoint: endpoint}, phase: unmatched}
		if pods := byIP[endpoint.Address.Addr()]; len(pods) == 1 {
			entry.pod, entry.phase = pods[0].Name, pods[0].Phase
		}
		listed.pods = append(listed.pods, entry)
	}
	return listed
}

// discovery resolves podAddresses in the background, so that slow DNS delays only the first read.
type discovery struct {
	resolver *scrape.Resolver
	started  bool
	// tried is closed when latest is first set.
	tried  chan struct{}
	latest atomic.Pointer[scrape.Resolution]
}

func newDiscovery(resolver *scrape.Resolver) *discovery {
	return &discovery{resolver: resolver, tried: make(chan struct{})}
}

func (r *reader) resolve(ctx context.Context) scrape.Resolution {
	d := r.discovery
	if !d.started {
		d.started = true
		r.workers.Go(func() { d.loop(r.life, r.env.Interval) })
		select {
		case <-d.tried:
		case <-ctx.Done():
		}
	}
	if latest := d.latest.Load(); latest != nil {
		return *latest
	}
	return scrape.Resolution{Err: errors.New("DNS has not answered for podAddresses: check the cluster's DNS")}
}

func (d *discovery) loop(ctx context.Context, interval time.Duration) {
	d.latest.Store(new(d.resolver.Resolve(ctx, time.Now())))
	close(d.tried)
	for pause.For(ctx, interval) == nil {
		d.latest.Store(new(d.resolver.Resolve(ctx, time.Now())))
	}
}
