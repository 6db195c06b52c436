package redis

import (
	"context"
	"maps"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/scalers/celery"
)

const (
	// maxBindings limits the bindings read from one exchange, and the exchanges read at once.
	maxBindings = 100
	// Every flush lists the whole unacked hash. This rest keeps that to a twentieth of the time, or to
	// five times a second.
	unackedRestFactor = 20
	// maxUnacked is the largest hash that is listed whole, in a reply of about 9 MiB. One queue's countdown
	// tasks can fill it, so it is well above what one trigger counts.
	maxUnacked = 100_000
	// maxNewTasks limits the payloads read in one flush, so that it ends in time.
	maxNewTasks = 20_000
)

// celeryNaming is the transport options that shape key names.
type celeryNaming struct{ prefix, separator string }

// celeryBroker reads what all Celery queues of a database have in common, once for all their triggers.
type celeryBroker struct {
	celeryNaming
	server     *server
	end        context.CancelFunc
	unackedKey string
	// indexKey scores each delivery tag with the time of its delivery.
	indexKey   string
	bindings   search
	heartbeats *heartbeats
	// batches reads the unacked hash straight after the triggers' lists, so that a task which moves
	// from one to the other is never missed.
	batches *batcher[*unackedTasks]

	// The rest belongs to the batcher's goroutine. tasks is by the fingerprint of the delivery tag, so
	// that a payload is read once.
	tasks map[uint64]*knownTask
	// listable says that the hash was small enough to list at the last read.
	listable bool
	flushes  uint64
	// dated is when the index was last asked for the times of delivery.
	dated time.Time
	// dueTags is from the last flush.
	dueTags []string
	losses  int
	// queuesHeld is how many queues had tasks in the hash at the last read.
	queuesHeld int
}

type knownTask struct {
	// queues is nil for an entry that could not be understood.
	queues    []string
	dueMillis int64
	name      string
	// wasEarly means that a worker took it before it was due.
	wasEarly bool
	// heldMillis is the latest that its present delivery can have been, by our clock.
	heldMillis int64
	// score is from the index, or zero.
	score float64
	// listedIn is the last flush that found it.
	listedIn uint64
}

// unackedTasks is one reading of the hash. Triggers share it, and must not change it.
type unackedTasks struct {
	byQueue    map[string][]celery.Task
	unreadable []uint64
	// due leaves out the tasks that are known to wait for their ETA.
	due      int
	complete bool
	// losses counts the times that the hash has vanished with tasks in it.
	losses int
}

func newCeleryBroker(s *server, naming celeryNaming) *celeryBroker {
	life, end := context.WithCancel(s.life)
	b := &celeryBroker{
		celeryNaming: naming, server: s, end: end,
		unackedKey: naming.prefix + "unacked", indexKey: naming.prefix + "unacked_index",
		bindings:   celeryBindings.under(naming.prefix),
		heartbeats: newHeartbeats(life, s, naming.prefix),
	}
	b.batches = &batcher[*unackedTasks]{life: life, log: s.log, flush: b.flush, restFactor: unackedRestFactor}
	return b
}

func (b *celeryBroker) Close() {
	b.end()
	b.batches.wait()
	b.heartbeats.wait()
}

func (b *celeryBroker) flush(ctx context.Context, commands []goredis.Cmder) (*unackedTasks, error) {
	tags, total, err := b.listTags(ctx, commands)
	if err != nil {
		return nil, err
	}
	if total == 0 && b.indexOutlivedHash(ctx) {
		b.losses++
	}
	unknown := b.keepOnly(tags)
	readAll, err := b.learn(ctx, unknown[:min(len(unknown), maxNewTasks)])
	if err != nil {
		return nil, err
	}
	now := time.Now()
	b.findDue(tags, now)
	if now.Sub(b.dated) >= b.server.interval/2 {
		b.dated = now
		b.dateDeliveries(ctx, now)
	}

	unacked := &unackedTasks{
		byQueue: make(map[string][]celery.Task, b.queuesHeld), due: total, losses: b.losses,
		complete: readAll && len(unknown) <= maxNewTasks && total <= maxUnacked,
	}
	for tag, task := range b.tasks {
		if task.queues == nil {
			unacked.unreadable = append(unacked.unreadable, tag)
		}
		if task.dueMillis > now.UnixMilli() {
			unacked.due--
		}
		held := celery.Task{
			Tag: tag, Name: task.name, Due: task.dueMillis, WasEarly: task.wasEarly,
			Since: max(task.heldMillis, task.dueMillis), Delivered: int64(task.score * 1000),
		}
		for _, queue := range task.queues {
			unacked.byQueue[queue] = append(unacked.byQueue[queue], held)
		}
	}
	b.queuesHeld = len(unacked.byQueue)
	return unacked, nil
}

// listTags sends the triggers' commands and lists the hash. HKEYS has no limit, so it waits for a
// count that allows it; over the limit, the index gives the newest tags.
func (b *celeryBroker) listTags(ctx context.Context, commands []goredis.Cmder) (tags []string, total int, err error) {
	r := b.server.newRound()
	length := r.HLen(ctx, b.unackedKey)
	var listed *goredis.StringSliceCmd
	if b.listable {
		listed = r.HKeys(ctx, b.unackedKey)
	}
	b.listable = false
	if err := b.server.send(ctx, append(commands, r.Cmds()...)); err != nil {
		return nil, 0, err
	}
	total = r.count(length)
	if listed == nil && total > 0 {
		if total <= maxUnacked {
			listed = r.HKeys(ctx, b.unackedKey)
		} else {
			listed = r.ZRange(ctx, b.indexKey, -maxEntries, -1)
		}
		if err := b.server.send(ctx, []goredis.Cmder{listed}); err != nil {
			return nil, 0, err
		}
	}
	tags = r.texts(listed)
	b.listable = r.err == nil && total <= maxUnacked
	return tags[:min(len(tags), maxUnacked)], max(total, len(tags)), r.err
}

// keepOnly forgets the tasks that have been acknowledged, and returns the tags that are new.
func (b *celeryBroker) keepOnly(tags []string) (unknown []string) {
	b.flushes++
	for _, tag := range tags {
		if task := b.tasks[jobs.Fingerprint(tag)]; task != nil {
			task.listedIn = b.flushes
		} else if len(tag) <= maxNameBytes {
			unknown = append(unknown, tag)
		}
	}
	maps.DeleteFunc(b.tasks, func(_ uint64, task *knownTask) bool { return task.listedIn != b.flushes })
	if len(b.tasks) == 0 {
		// A map keeps the room of its largest size.
		b.tasks = make(map[uint64]*knownTask)
	}
	return unknown
}

// learn reads the payloads of new tags, as many as one reply may hold.
func (b *celeryBroker) learn(ctx context.Context, tags []string) (readAll bool, err error) {
	sizes, err := b.payloadSizes(ctx, tags)
	if err != nil {
		return false, err
	}
	readAll = true
	r := b.server.newRound()
	payloads := make(map[uint64]*goredis.StringCmd, len(tags))
	for i, tag := range tags {
		switch {
		case sizes[i] > maxPayloadBytes:
			b.tasks[jobs.Fingerprint(tag)] = new(knownTask)
		case r.payload+sizes[i] > maxPayloadBytes:
			readAll = false
		default:
			r.payload += sizes[i]
			payloads[jobs.Fingerprint(tag)] = r.HGet(ctx, b.unackedKey, tag)
		}
	}
	if err := b.server.send(ctx, r.Cmds()); err != nil {
		return false, err
	}
	deliveries := make(map[uint64]delivery, len(payloads))
	for tag, payload := range payloads {
		text := r.text(payload)
		if text == "" {
			continue // It was acknowledged meanwhile.
		}
		if parsed, ok := parseDelivery(text); ok {
			deliveries[tag] = parsed
		} else {
			b.tasks[tag] = new(knownTask)
		}
	}
	if r.err != nil {
		return false, r.err
	}
	return readAll, b.routeAll(ctx, deliveries)
}

func (b *celeryBroker) payloadSizes(ctx context.Context, tags []string) ([]int, error) {
	r := b.server.newRound()
	lengths := make([]*goredis.IntCmd, len(tags))
	for i, tag := range tags {
		lengths[i] = r.HStrLen(ctx, b.unackedKey, tag)
	}
	if err := b.server.send(ctx, r.Cmds()); err != nil {
		return nil, err
	}
	sizes := make([]int, len(tags))
	for i, length := range lengths {
		sizes[i] = r.count(length)
	}
	return sizes, r.err
}

// routeAll finds each task's queue. That is its routing key, unless it came through a named exchange.
func (b *celeryBroker) routeAll(ctx context.Context, deliveries map[uint64]delivery) error {
	r := b.server.newRound()
	exchanges := make(map[string]*goredis.StringSliceCmd)
	for _, d := range deliveries {
		if d.exchange != "" && exchanges[d.exchange] == nil && len(exchanges) < maxBindings {
			exchanges[d.exchange] = r.SRandMemberN(ctx, b.bindings.prefix+d.exchange, maxBindings)
		}
	}
	if err := b.server.send(ctx, r.Cmds()); err != nil {
		return err
	}
	nowMillis := time.Now().UnixMilli()
	routes := make(map[destination][]string)
	for tag, d := range deliveries {
		if routes[d.destination] == nil {
			queues := route(r.texts(exchanges[d.exchange]), b.separator, d.routingKey)
			slices.Sort(queues)
			routes[d.destination] = slices.Compact(queues)
		}
		b.tasks[tag] = &knownTask{
			queues: routes[d.destination], dueMillis: d.dueMillis, heldMillis: nowMillis,
			name: d.name, wasEarly: d.dueMillis > nowMillis,
		}
	}
	return nil
}
