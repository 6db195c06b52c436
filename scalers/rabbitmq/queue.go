package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
)

const (
	// quorumLag is how old a quorum queue's totals may be. It renews them every 5 s, and may miss a turn.
	quorumLag = 10 * time.Second
	// dormantIntervals is how many sample intervals pass between two requests about a queue that nobody uses.
	dormantIntervals = 5
	// missingIntervals is the same for AMQP, while the management API says that the queue does not exist.
	missingIntervals = 60

	// Dramatiq keeps a queue's delayed and dead messages in two more queues, whose names end like this.
	delayedSuffix, deadSuffix = ".DQ", ".XQ"
)

// queue follows one of a trigger's queues.
type queue struct {
	name   string
	counts *poll.Poll[counts]
	// figures is nil without the management API.
	figures *poll.Poll[figures]
	// delayQueue is nil unless this is a queue of Dramatiq's, and the trigger does not name its delay queue.
	delayQueue *poll.Poll[figures]

	// counted and managed are the results of the present read.
	counted poll.Result[counts]
	managed poll.Result[figures]
	// previous and previousFigures are the last good results before those.
	previous        counts
	previousFigures figures
	wasMissing      bool
	completions     completions
	// autoAcknowledged is what the queue's consumers did when it last had any.
	autoAcknowledged bool
}

// backlog adds up what is known of a trigger's queues.
type backlog struct {
	// held is the messages that workers have taken and not acknowledged, prefetched ones included. It errs
	// upwards where unacknowledged, the management API's own figure, is old.
	ready, held, unacknowledged int
	// delayed is the messages in Dramatiq's delay queues, which are no part of those. A worker holds each until
	// it is due, and then sends it to the queue proper.
	delayed int
	// serial is the part of ready and held whose queues have a single active consumer.
	serial int
	// hasParallel means that some queue is of the usual kind, whose consumers share its messages.
	hasParallel bool
	// consumers is the most that any one queue has, since a worker usually consumes them all.
	consumers     int
	consumerHosts []string
	// finished is the messages that have left the queues since the previous read, and justFinished the part
	// of them that is not late news.
	finished, justFinished float64
	// lag is how long a delivery may take to show in held, and age how old the oldest reply is.
	lag, age time.Duration
	overdue  bool

	autoAcknowledged, isUncounted bool
	// answered counts the queues that gave a value, and failure is the first cause of one that gave less.
	answered int
	failure  string
	dataLoss string
}

// maxRunning counts the queues with a single active consumer as one. Each picks its oldest consumer, so the
// same worker gets them all.
func (b *backlog) maxRunning(slots float64) float64 {
	var limit source.RunningLimit
	limit.Add(slots, float64(b.serial))
	if b.hasParallel {
		limit.Add(source.NoLimit, float64(b.ready+b.held-b.serial))
	}
	return limit.Value()
}

// refreshCounts asks less often about a queue that RabbitMQ refuses, since it logs each refusal. The management
// API logs nothing, so it watches for a missing queue meanwhile.
func (q *queue) refreshCounts(ctx context.Context, now time.Time, interval time.Duration) {
	var pause time.Duration
	isMissing := errors.Is(q.counted.Err, errNoQueue)
	if isMissing || errors.Is(q.counted.Err, errDenied) || errors.Is(q.counted.Err, errExclusive) {
		pause = dormantIntervals * interval
	}
	if isMissing && q.figures != nil {
		q.figures.Refresh(now, interval)
		err := q.figures.Wait(ctx).Err
		if status, _ := errors.AsType[connect.StatusError](err); status.Code == http.StatusNotFound {
			pause = missingIntervals * interval
		} else if err == nil {
			pause = 0
		}
	}
	if q.counted.Age(now) >= pause {
		q.counts.Refresh(now, interval)
	}
}

// refreshFigures spares the management API while AMQP shows that nothing is happening.
func (q *queue) refreshFigures(now time.Time, interval time.Duration, hasPods bool) {
	if q.figures == nil || q.counted.Err != nil {
		return
	}
	present, last := q.counted.Value, q.managed
	isUsed := hasPods || present.consumers > 0 || last.Value.unacknowledged > 0
	switch {
	case present.ready != q.previous.ready:
		q.figures.Refresh(now, 0)
	case isUsed || last.Err != nil:
		q.figures.Refresh(now, interval)
	default:
		q.figures.Refresh(now, dormantIntervals*interval)
	}
}

// addTo takes in the results of the present read.
func (q *queue) addTo(ctx context.Context, b *backlog, r *reader, now time.Time) {
	if err := q.counted.Err; err != nil {
		q.wasMissing = q.wasMissing || errors.Is(err, errNoQueue) && q.counted.Answered
		b.failure = cmp.Or(b.failure, fmt.Sprintf("RabbitMQ at %s: %v", r.broker.key.address, err))
		return
	}
	if errors.Is(q.managed.Err, errStream) {
		b.failure = cmp.Or(b.failure, q.managed.Err.Error())
		return
	}
	present, previous := q.counted.Value, q.previous
	loss := q.loss()
	q.previous, q.previousFigures, q.wasMissing = present, q.managed.Value, false
	b.answered++
	b.consumers = max(b.consumers, present.consumers)
	b.age, b.overdue = max(b.age, q.counted.Age(now)), b.overdue || q.counted.Overdue
	b.dataLoss = cmp.Or(b.dataLoss, loss)
	if loss != "" {
		q.completions.forgetTotals()
	}
	before := b.ready + b.held
	switch {
	case strings.HasSuffix(q.name, delayedSuffix):
		b.delayed += max(present.ready, q.managed.Value.total())
	case q.figures == nil:
		b.ready += present.ready
		b.justFinished += float64(max(previous.ready-present.ready, 0))
	case q.managed.Err != nil:
		b.ready += present.ready
		b.failure = cmp.Or(b.failure, r.management.explain(q.managed.Err))
	default:
		q.addMessages(b, now, r.interval)
		q.addStatistics(b, now)
	}
	// Until the management API's first reply, any queue may have a single active consumer.
	awaitsFirst := !q.managed.Answered && q.managed.At.IsZero() && errors.Is(q.managed.Err, connect.ErrTimeout)
	if q.managed.Value.oneConsumerAtATime || awaitsFirst {
		b.serial += b.ready + b.held - before
	} else {
		b.hasParallel = true
	}
	q.addDelayQueue(ctx, b, r, now)
}

// addDelayQueue finds Dramatiq's retries, which would otherwise wake no worker.
func (q *queue) addDelayQueue(ctx context.Context, b *backlog, r *reader, now time.Time) {
	if !q.managed.Value.isDramatiq || r.names(q.name+delayedSuffix) {
		return
	}
	if q.delayQueue == nil {
		q.delayQueue = r.management.openFigures(r.namespace, q.name+delayedSuffix)
	}
	q.delayQueue.Refresh(now, dormantIntervals*r.interval)
	if delayed := q.delayQueue.Wait(ctx); delayed.Err == nil {
		b.delayed += delayed.Value.total()
	}
}

// loss says why the queue may no longer show work that is running. A worker that loses its connection goes
// on with its job, while the broker drops that message or makes it ready again.
func (q *queue) loss() string {
	switch {
	case q.wasMissing:
		return fmt.Sprintf("the queue %q was gone for a while", q.name)
	case !q.previous.connected.IsZero() && !q.previous.connected.Equal(q.counted.Value.connected):
		return "the connection to RabbitMQ broke, as it does in a restart"
	case q.wasReplaced():
		return fmt.Sprintf("the queue %q was declared again, or restarted", q.name)
	}
	return ""
}

// wasReplaced notices a queue that was deleted and declared again between two reads.
func (q *queue) wasReplaced() bool {
	present, previous := q.managed.Value, q.previousFigures
	if previous.reductions > 0 {
		return present.reductions < previous.reductions
	}
	// The queue was too new to have statistics. A deletion drops its consumers together with its messages.
	lostConsumers := q.previous.consumers > 0 && q.counted.Value.consumers == 0
	return lostConsumers && previous.unacknowledged > 0 && present.total() < previous.total()
}

func (q *queue) addMessages(b *backlog, now time.Time, interval time.Duration) {
	present, f, age := q.counted.Value, q.managed.Value, q.managed.Age(now)
	b.unacknowledged += f.unacknowledged
	b.age, b.overdue = max(b.age, age), b.overdue || q.managed.Overdue
	if f.isLive && !f.askedAt.Before(present.at) {
		b.ready += f.ready
		b.held += f.unacknowledged
		return
	}
	// The figures are the older of the two. What they call ready, and AMQP no longer does, has been delivered.
	b.ready += present.ready
	b.held += max(f.unacknowledged, f.total()-present.ready)
	lag := age + interval
	if !f.isLive {
		lag += quorumLag
	}
	b.lag = max(b.lag, lag)
}

func (q *queue) addStatistics(b *backlog, now time.Time) {
	f := q.managed.Value
	finished, recent, wasReset := q.completions.advance(f, now)
	if wasReset {
		b.dataLoss = cmp.Or(b.dataLoss, fmt.Sprintf("RabbitMQ's counters for the queue %q were reset", q.name))
	}
	if len(f.consumerHosts) > 0 {
		q.autoAcknowledged = f.autoAcknowledged
	}
	b.finished += finished
	b.justFinished += recent
	b.consumerHosts = append(b.consumerHosts, f.consumerHosts...)
	b.autoAcknowledged = b.autoAcknowledged || q.autoAcknowledged
	b.isUncounted = b.isUncounted || q.completions.isUncounted
}

func (q *queue) close() {
	q.counts.Close()
	if q.figures != nil {
		q.figures.Close()
	}
	if q.delayQueue != nil {
		q.delayQueue.Close()
	}
}
