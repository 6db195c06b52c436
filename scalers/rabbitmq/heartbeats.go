package rabbitmq

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/inferscale/inferscale/internal/source/panics"
	"github.com/inferscale/inferscale/scalers/celery"
)

const (
	// eventExchange is Celery's default, and eventQueuePrefix starts the name of the queue that we bind to it.
	eventExchange    = "celeryev"
	eventQueuePrefix = "celeryev.inferscale."
	workerEvents     = "worker.*"
	// eventLifetime keeps events from piling up in the broker, and an old one from passing for news.
	eventLifetime = 5 * time.Second
	// maxEventBytes is far above a heartbeat's 400.
	maxEventBytes = 64 << 10
	// retryDeniedAfter is how long to do without a subscription that the broker refused.
	retryDeniedAfter = time.Minute
)

// heartbeats listens to the events that the Celery workers of one virtual host publish every two seconds.
type heartbeats struct {
	broker *broker
	roster celery.Roster
	// wanted asks for a subscription, if there is none.
	wanted chan struct{}
	life   context.Context
	end    context.CancelFunc
	start  sync.Once
}

func newHeartbeats(b *broker) *heartbeats {
	h := &heartbeats{broker: b, wanted: make(chan struct{}, 1)}
	h.life, h.end = context.WithCancel(b.life)
	h.wanted <- struct{}{}
	return h
}

// listen is called at each read. The first starts a subscription. One that has failed is tried again only
// while there may be workers: the exchange does not exist before the first, and RabbitMQ logs every try.
func (h *heartbeats) listen(mayHaveWorkers bool) {
	h.start.Do(func() { go h.keepSubscribed() })
	if mayHaveWorkers {
		h.want()
	}
}

func (h *heartbeats) want() {
	select {
	case h.wanted <- struct{}{}:
	default:
	}
}

// Close does not wait, since a request to a broker that hangs ends only with its connection.
func (h *heartbeats) Close() { h.end() }

func (h *heartbeats) keepSubscribed() {
	for {
		select {
		case <-h.wanted:
		case <-h.life.Done():
			return
		}
		code := replyCode(h.subscribe())
		h.roster.SetSubscription(celery.Subscription{Denied: code == amqp.AccessRefused})
		pause := h.broker.env.Interval / 2
		if code == amqp.AccessRefused {
			pause = retryDeniedAfter
		}
		if code != amqp.NotFound {
			h.want()
		}
		select {
		case <-time.After(pause):
		case <-h.life.Done():
			return
		}
	}
}

// subscribe returns when the subscription ends.
func (h *heartbeats) subscribe() (err error) {
	defer panics.Recover(h.broker.env.Logger(), where, &err)
	s, err := h.broker.connect(h.life)
	if err != nil {
		return err
	}
	channel, err := s.connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	events, err := consumeEvents(channel)
	if err != nil {
		return err
	}
	h.roster.SetSubscription(celery.Subscription{Since: time.Now()})
	for {
		select {
		case event, open := <-events:
			if !open {
				return amqp.ErrClosed
			}
			s.socket.expectMore()
			h.record(event.Body)
		case <-h.life.Done():
			return nil
		}
	}
}

func (h *heartbeats) record(body []byte) {
	if len(body) > maxEventBytes {
		return
	}
	if beat, ok := celery.Parse(body); ok {
		h.roster.Record(beat, time.Now())
	}
}

// consumeEvents binds a queue of our own to Celery's exchange. It never declares the exchange, since workers
// would fail to start if their settings for it differed.
func consumeEvents(channel *amqp.Channel) (<-chan amqp.Delivery, error) {
	const durable, autoDelete, exclusive, autoAck, noWait = false, true, true, true, false
	err := channel.ExchangeDeclarePassive(eventExchange, amqp.ExchangeTopic, true, false, false, noWait, nil)
	if err != nil {
		return nil, err
	}
	name := eventQueuePrefix + rand.Text()
	lifetime := eventLifetime.Milliseconds()
	// The expiry removes a queue that we may declare and not consume.
	arguments := amqp.Table{
		amqp.QueueTypeArg: amqp.QueueTypeClassic, amqp.QueueMessageTTLArg: lifetime, amqp.QueueTTLArg: 2 * lifetime,
	}
	if _, err := channel.QueueDeclare(name, durable, autoDelete, exclusive, noWait, arguments); err != nil {
		return nil, err
	}
	if err := channel.QueueBind(name, workerEvents, eventExchange, noWait, nil); err != nil {
		return nil, err
	}
	return channel.Consume(name, "", autoAck, exclusive, false, noWait, nil)
}
