package rabbitmq

import (
	"context"
	"net/netip"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/poll"
)

const (
	hoardingWarning = "workers hold more unacknowledged messages than they run, and new pods cannot take prefetched " +
		"messages: lower the workers' prefetch count, or if they do run that many at once, set concurrency"
	autoAcknowledgedWarning = "a consumer acknowledges automatically, so its running work is invisible and can lose " +
		"its pod: have it acknowledge each message when it is done"
	uncountedWarning = "RabbitMQ keeps no message rates, so finished work is undercounted: " +
		"leave management.rates_mode at basic, and management statistics on"

	unlistedConsumer = "the management API does not list a consumer's channel: give the user the tag monitoring"
	foreignConsumer  = "a busy consumer's address is no pod of this workload: " +
		"have workers connect with no proxy or NAT in between"
	untracedDelivery = "the management API does not yet show which pod holds each message"
)

// plain reads workers that acknowledge a message when they have finished it.
type plain struct {
	reader *reader
	// channels is nil if protectBusyPods is false.
	channels *poll.Poll[channelsByHost]
}

func newPlain(r *reader, namespace string) *plain {
	l := &plain{reader: r}
	if r.config.SparesBusyPods() && r.management != nil {
		l.channels = r.management.openChannels(namespace)
	}
	return l
}

func (l *plain) complete(ctx context.Context, request *source.Request, b *backlog, sample *source.Sample) {
	q, workers := &sample.Queue, b.workers(request.Fleet)
	q.Running = l.reader.canRun(float64(b.held), workers)
	q.Prefetched = float64(b.held) - q.Running
	q.Waiting += q.Prefetched
	if request.Fleet.NoneServing() && b.consumers == 0 {
		// RabbitMQ has yet to notice that their worker is gone.
		q.Doubtful = q.Running
	}
	if isHoarded(b.unacknowledged, q.Running, workers) {
		sample.Warnings = append(sample.Warnings, hoardingWarning)
	}
	if b.autoAcknowledged {
		q.SeesRunning = false
		sample.Warnings = append(sample.Warnings, autoAcknowledgedWarning)
	}
	if b.isUncounted {
		sample.Warnings = append(sample.Warnings, uncountedWarning)
	}
	if l.channels != nil {
		sample.Load = l.trace(ctx, request, b)
	}
}

// trace finds the pods that hold messages. Channels' figures are seconds old, so the load is known only once
// they account for all that is held.
func (l *plain) trace(ctx context.Context, request *source.Request, b *backlog) signal.PodLoad {
	load := signal.PodLoad{Status: signal.OK(), ByPod: make(map[string]float64)}
	if b.held == 0 {
		return load
	}
	l.channels.Refresh(request.Now, l.reader.management.statisticsEvery)
	channels := l.channels.Wait(ctx)
	if channels.Err != nil {
		return signal.PodLoad{Status: signal.Failed("%s", l.reader.management.explain(channels.Err))}
	}
	traced := 0
	podAddresses := make(map[netip.Addr]bool, len(request.Fleet.Pods))
	for _, pod := range request.Fleet.Pods {
		if held := channels.Value[pod.IP]; held > 0 && pod.IP.IsValid() {
			load.ByPod[pod.Name] = float64(held)
			podAddresses[pod.IP] = true
			traced += held
		}
	}
	if traced >= b.held+b.delayed {
		return load
	}
	gap := untracedDelivery
	for _, host := range b.consumerHosts {
		address := addressOf(host)
		held, isListed := channels.Value[address]
		if !isListed {
			gap = unlistedConsumer
		} else if held > 0 && !podAddresses[address] {
			gap = foreignConsumer
		}
	}
	load.Status = signal.Incomplete("%s", gap)
	return load
}

func (l *plain) close() {
	if l.channels != nil {
		l.channels.Close()
	}
}

// channelsByHost counts the unacknowledged messages, of any queue, that each client's address holds.
type channelsByHost map[netip.Addr]int

type channelReply struct {
	Unacknowledged int          `json:"messages_unacknowledged"`
	Connection     object[peer] `json:"connection_details"`
}

func (m *management) openChannels(namespace string) *poll.Poll[channelsByHost] {
	fetch := func(ctx context.Context, memory *fair.Account) (channelsByHost, error) {
		const query = "?columns=messages_unacknowledged,connection_details.peer_host"
		channels, err := get[[]object[channelReply]](ctx, m, memory, "vhosts/"+segment(m.key.vhost)+"/channels"+query)
		byHost := make(channelsByHost)
		for _, channel := range channels {
			byHost[addressOf(channel.fields.Connection.fields.Host)] += channel.fields.Unacknowledged
		}
		return byHost, err
	}
	return m.channels.Open(namespace, struct{}{}, func() poll.Fetcher[channelsByHost] {
		return poll.Fetcher[channelsByHost]{Fetch: fetch, Timeout: m.key.access.Timeout}
	})
}

// addressOf returns the zero address for a name, which RabbitMQ gives with reverse_dns_lookups.
func addressOf(host string) netip.Addr {
	address, _ := netip.ParseAddr(host)
	return address.Unmap()
}
