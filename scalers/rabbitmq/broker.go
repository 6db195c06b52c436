package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/panics"
	"github.com/inferscale/inferscale/internal/source/poll"
)

const where = "the rabbitmq source"

// RabbitMQ logs an error each time that it answers with one of these.
var (
	errNoQueue = errors.New("does not exist, or its node is down: " +
		"check rabbitmqQueue and the virtual host, or declare the queue")
	errDenied    = errors.New("is closed to the user: add it to the user's configure permission")
	errExclusive = errors.New("is exclusive to one connection: name one that workers share")
)

// broker is what the triggers with one brokerKey share, in whichever namespace: one connection, which is
// made again when it fails.
type broker struct {
	key brokerKey
	env source.Env
	// counts is by queue name.
	counts *poll.Pool[string, counts]
	// heartbeats has one entry, while any trigger has the celery layout.
	heartbeats source.Shared[struct{}, *heartbeats]

	life context.Context
	end  context.CancelFunc

	// mu guards latest, which is nil until a connection is first needed.
	mu     sync.Mutex
	latest *attempt
}

// attempt is one try at connecting. Its other fields are set once done is closed.
type attempt struct {
	done    chan struct{}
	session *session
	err     error
	ended   time.Time
}

func newBroker(key brokerKey, env source.Env, poller *poll.Poller) *broker {
	b := &broker{key: key, env: env, counts: poll.NewPool[string, counts](poller)}
	b.life, b.end = context.WithCancel(context.Background())
	return b
}

// connect returns the open session. Connecting outlasts ctx, so that a slow login serves a later read.
func (b *broker) connect(ctx context.Context) (*session, error) {
	current := b.currentAttempt()
	select {
	case <-current.done:
		return current.session, current.err
	case <-ctx.Done():
		return nil, connect.ErrTimeout
	}
}

func (b *broker) currentAttempt() *attempt {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest != nil && !b.latest.isSpent(b.env.Interval) {
		return b.latest
	}
	next := &attempt{done: make(chan struct{})}
	b.latest = next
	go func() {
		defer close(next.done)
		defer panics.Recover(b.env.Logger(), where, &next.err)
		next.session, next.err = dial(b.life, b.env.Network, b.key)
		next.ended = time.Now()
	}()
	return next
}

// isSpent lets a failure stand for half an interval, so that many queues do not each try again.
func (a *attempt) isSpent(interval time.Duration) bool {
	select {
	case <-a.done:
	default:
		return false
	}
	if a.err != nil {
		return time.Since(a.ended) >= interval/2
	}
	return a.session.connection.IsClosed()
}

// Close comes after the last use of the broker.
func (b *broker) Close() {
	b.end()
	b.mu.Lock()
	last := b.latest
	b.mu.Unlock()
	if last == nil {
		return
	}
	<-last.done
	if last.err == nil {
		last.session.close()
	}
}

// counts is what AMQP says of a queue. Unlike the management API's figures, it is never out of date.
type counts struct {
	ready, consumers int
	// at is when the reply came, and connected when its connection was made.
	at, connected time.Time
}

func (b *broker) openCounts(namespace, queue string) *poll.Poll[counts] {
	return b.counts.Open(namespace, queue, func() poll.Fetcher[counts] {
		inspector := &inspector{broker: b, queue: queue, turn: make(chan struct{}, 1)}
		return poll.Fetcher[counts]{Fetch: inspector.fetch}
	})
}

// inspector asks about one queue. A request cannot be called off, so the next waits for its turn. A queue
// that hangs therefore holds one channel, and leaves the connection to the others.
type inspector struct {
	broker *broker
	queue  string
	turn   chan struct{}
}

func (i *inspector) fetch(ctx context.Context, _ *fair.Account) (counts, error) {
	s, err := i.broker.connect(ctx)
	if err != nil {
		return counts{}, err
	}
	select {
	case i.turn <- struct{}{}:
	case <-ctx.Done():
		return counts{}, connect.ErrTimeout
	}
	var found amqp.Queue
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { <-i.turn }()
		defer panics.Recover(i.broker.env.Logger(), where, &failure)
		found, failure = s.inspect(i.queue)
		failure = i.explain(s, failure)
	}()
	select {
	case <-done:
		return counts{ready: found.Messages, consumers: found.Consumers, at: time.Now(), connected: s.opened}, failure
	case <-ctx.Done():
		return counts{}, connect.ErrTimeout
	}
}

func (i *inspector) explain(s *session, err error) error {
	if err == nil {
		return nil
	}
	switch replyCode(err) {
	case amqp.NotFound:
		return fmt.Errorf("the queue %q %w", i.queue, errNoQueue)
	case amqp.AccessRefused:
		return fmt.Errorf("the queue %q %w", i.queue, errDenied)
	case amqp.ResourceLocked:
		return fmt.Errorf("the queue %q %w", i.queue, errExclusive)
	}
	return s.explain(err)
}
