package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/poll"
)

const (
	// With these options RabbitMQ asks the queue itself. Its statistics have the same totals 5 to 10 s later,
	// and give a new queue's as zero.
	totalsQuery = "?disable_stats=true&enable_queue_totals=true" +
		"&columns=type,state,messages_ready,messages_unacknowledged,arguments.x-single-active-consumer," +
		"arguments.x-dead-letter-routing-key"
	statisticsQuery = "?columns=reductions,message_stats.ack,message_stats.deliver_no_ack,message_stats.get_no_ack," +
		"consumer_details.ack_required,consumer_details.channel_details.peer_host"
)

var errStream = errors.New("is a stream, which keeps the messages that have been read: name a classic or quorum queue")

// figures is what the management API says of a queue.
type figures struct {
	ready, unacknowledged int
	// isLive means that those two were true at askedAt. A quorum queue renews them only every 5 s.
	isLive  bool
	askedAt time.Time
	// oneConsumerAtATime describes a queue with a single active consumer.
	oneConsumerAtATime bool
	// isDramatiq means that the queue's arguments are those that Dramatiq declares it with.
	isDramatiq bool
	statistics
}

func (f figures) total() int { return f.ready + f.unacknowledged }

// statistics are up to 10 s old.
type statistics struct {
	// removed is the total of messages that were acknowledged, or delivered without the need for it.
	removed float64
	// hasTotal is false until a message has passed, and on a broker that keeps no message rates.
	hasTotal bool
	// reductions is Erlang's count of the work that the queue's process has done. It grows until the process
	// is replaced, and is zero for the first seconds of the next one.
	reductions float64
	// consumerHosts has the address that each consumer connects from.
	consumerHosts []string
	// autoAcknowledged means that some consumer's messages leave the queue as they are delivered.
	autoAcknowledged bool
}

func (m *management) openFigures(namespace, queue string) *poll.Poll[figures] {
	return m.figures.Open(namespace, queue, func() poll.Fetcher[figures] {
		path := "queues/" + segment(m.key.vhost) + "/" + segment(queue)
		fetcher := &figuresFetcher{management: m, queue: queue, path: path}
		return poll.Fetcher[figures]{Fetch: fetcher.fetch, Timeout: m.key.access.Timeout}
	})
}

type figuresFetcher struct {
	management  *management
	queue, path string

	previous     figures
	statisticsAt time.Time
}

func (f *figuresFetcher) fetch(ctx context.Context, memory *fair.Account) (figures, error) {
	found, err := f.fetchTotals(ctx, memory)
	if err != nil {
		f.statisticsAt = time.Time{}
		return figures{}, err
	}
	found.statistics = f.previous.statistics
	// Work that has vanished may have been lost with its queue, which only the statistics show.
	if time.Since(f.statisticsAt) >= f.management.statisticsEvery || found.total() < f.previous.total() {
		if found.statistics, err = f.fetchStatistics(ctx, memory); err != nil {
			return figures{}, err
		}
		f.statisticsAt = found.askedAt
	}
	f.previous = found
	return found, nil
}

type totalsReply struct {
	Type           string `json:"type"`
	State          string `json:"state"`
	Ready          *int   `json:"messages_ready"`
	Unacknowledged *int   `json:"messages_unacknowledged"`
	Arguments      object[struct {
		SingleActiveConsumer bool   `json:"x-single-active-consumer"`
		DeadLetterKey        string `json:"x-dead-letter-routing-key"`
	}] `json:"arguments"`
}

func (f *figuresFetcher) fetchTotals(ctx context.Context, memory *fair.Account) (figures, error) {
	askedAt := time.Now()
	reply, err := get[totalsReply](ctx, f.management, memory, f.path+totalsQuery)
	switch {
	case err != nil:
		return figures{}, err
	case reply.Type == "":
		return figures{}, errNotManagement
	case reply.Type == "stream":
		return figures{}, fmt.Errorf("the queue %q %w", f.queue, errStream)
	case !slices.Contains([]string{"running", "live", "idle", "flow"}, reply.State):
		// Over AMQP, a quorum queue that has no leader counts as empty.
		return figures{}, fmt.Errorf("the queue %q is not running: bring back the nodes that hold it", f.queue)
	case reply.Ready == nil || reply.Unacknowledged == nil || min(*reply.Ready, *reply.Unacknowledged) < 0:
		return figures{}, fmt.Errorf("the queue %q has no figures: if that lasts, check the broker's health", f.queue)
	}
	return figures{
		ready: *reply.Ready, unacknowledged: *reply.Unacknowledged, isLive: reply.Type == "classic", askedAt: askedAt,
		oneConsumerAtATime: reply.Arguments.fields.SingleActiveConsumer,
		isDramatiq:         reply.Arguments.fields.DeadLetterKey == f.queue+deadSuffix,
	}, nil
}

type statisticsReply struct {
	Reductions float64 `json:"reductions"`
	Messages   *object[struct {
		Acknowledged  float64 `json:"ack"`
		AutoDelivered float64 `json:"deliver_no_ack"`
		AutoFetched   float64 `json:"get_no_ack"`
	}] `json:"message_stats"`
	Consumers []struct {
		Acknowledges bool         `json:"ack_required"`
		Channel      object[peer] `json:"channel_details"`
	} `json:"consumer_details"`
}

type peer struct {
	Host string `json:"peer_host"`
}

func (f *figuresFetcher) fetchStatistics(ctx context.Context, memory *fair.Account) (found statistics, err error) {
	reply, err := get[object[statisticsReply]](ctx, f.management, memory, f.path+statisticsQuery)
	if err != nil {
		return found, err
	}
	found.reductions = reply.fields.Reductions
	if messages := reply.fields.Messages; messages != nil {
		found.hasTotal = true
		found.removed = messages.fields.Acknowledged + messages.fields.AutoDelivered + messages.fields.AutoFetched
	}
	for _, consumer := range reply.fields.Consumers {
		found.autoAcknowledged = found.autoAcknowledged || !consumer.Acknowledges
		if host := consumer.Channel.fields.Host; host != "" {
			found.consumerHosts = append(found.consumerHosts, host)
		}
	}
	return found, nil
}
