package redis

import (
	"cmp"
	"context"
	"slices"

	goredis "github.com/redis/go-redis/v9"
)

const (
	// maxBindings limits the bindings read from one exchange, and the exchanges read at once.
	maxBindings = 100
	// unackedRest keeps a large unacked hash from taking more than a fifth of the time.
	unackedRest = 4
)

// celeryNaming is the transport options that shape key names.
type celeryNaming struct{ prefix, separator string }

// celeryBroker reads what all Celery queues of a database have in common, once for all their triggers.
type celeryBroker struct {
	celeryNaming
	server     *server
	end        context.CancelFunc
	heartbeats *heartbeats
	// batches reads the unacked hash straight after the triggers' lists, so that a task which moves
	// from one to the other is never missed.
	batches *batcher[*unackedTasks]

	// The rest belongs to the batcher's goroutine. tasks is by delivery tag: a payload is read once.
	tasks map[string]knownTask
	// countable says that the hash was small enough to list at the last read.
	countable bool
}

type knownTask struct {
	// queues is nil for an entry that could not be understood.
	queues []string
	due    int64
}

// unackedTasks is one reading of the hash. Triggers share it, and must not change it.
type unackedTasks struct {
	byQueue    map[string][]heldTask
	unreadable []uint64
	total      int
	complete   bool
}

type heldTask struct {
	tag uint64
	due int64
}

func newCeleryBroker(s *server, naming celeryNaming) *celeryBroker {
	life, end := context.WithCancel(s.life)
	b := &celeryBroker{celeryNaming: naming, server: s, end: end, heartbeats: newHeartbeats(life, s, naming.prefix)}
	b.batches = newBatcher(life, b.flush)
	b.batches.restFactor = unackedRest
	return b
}

func (b *celeryBroker) Close() {
	b.end()
	b.batches.wait()
	b.heartbeats.wait()
}

// bindings describes the keys that kombu keeps for each exchange, which by default is named as its queue.
func (b *celeryBroker) bindings() search {
	return search{prefix: b.prefix + "_kombu.binding.", keyType: "set"}
}

func (b *celeryBroker) flush(ctx context.Context, commands []*goredis.Cmd) (*unackedTasks, error) {
	tags, total, err := b.listTags(ctx, commands)
	if err != nil {
		return nil, err
	}
	tasks := make(map[string]knownTask, len(tags))
	var fresh []string
	for _, tag := range tags {
		if task, ok := b.tasks[tag]; ok {
			tasks[tag] = task
		} else if len(tag) <= maxNameBytes {
			fresh = append(fresh, tag)
		}
	}
	b.tasks = tasks
	readAll, err := b.learn(ctx, fresh)
	if err != nil {
		return nil, err
	}
	unacked := &unackedTasks{byQueue: make(map[string][]heldTask), total: total, complete: readAll && total <= maxEntries}
	for tag, task := range b.tasks {
		if task.queues == nil {
			unacked.unreadable = append(unacked.unreadable, fingerprint(tag))
		}
		for _, queue := range task.queues {
			unacked.byQueue[queue] = append(unacked.byQueue[queue], heldTask{fingerprint(tag), task.due})
		}
	}
	return unacked, nil
}

// listTags sends the triggers' commands and lists the hash. HKEYS has no limit, so it waits for a
// count that allows it; over the limit, the index gives the newest tags.
func (b *celeryBroker) listTags(ctx context.Context, commands []*goredis.Cmd) (tags []string, total int, err error) {
	r := round{commands: commands}
	length := r.ask("HLEN", b.prefix+"unacked")
	var listed *goredis.Cmd
	if b.countable {
		listed = r.ask("HKEYS", b.prefix+"unacked")
	}
	b.countable = false
	if err := b.server.send(ctx, r.commands); err != nil {
		return nil, 0, err
	}
	total = r.count(length)
	if listed == nil && total > 0 {
		if total <= maxEntries {
			listed = r.ask("HKEYS", b.prefix+"unacked")
		} else {
			listed = r.ask("ZRANGE", b.prefix+"unacked_index", -maxEntries, -1)
		}
		if err := b.server.send(ctx, []*goredis.Cmd{listed}); err != nil {
			return nil, 0, err
		}
	}
	tags = r.texts(listed)
	b.countable = r.err == nil && total <= maxEntries
	return tags[:min(len(tags), maxEntries)], max(total, len(tags)), r.err
}

// learn reads the payloads of new tags, as many as one reply may hold.
func (b *celeryBroker) learn(ctx context.Context, tags []string) (readAll bool, err error) {
	var sizes, payloads round
	for _, tag := range tags {
		sizes.ask("HSTRLEN", b.prefix+"unacked", tag)
	}
	if err := b.server.send(ctx, sizes.commands); err != nil {
		return false, err
	}
	readAll = true
	var asked []string
	for i, tag := range tags {
		switch size := sizes.count(sizes.commands[i]); {
		case size > maxPayloadBytes:
			b.tasks[tag] = knownTask{}
		case payloads.payload+size > maxPayloadBytes:
			readAll = false
		default:
			payloads.payload += size
			payloads.ask("HGET", b.prefix+"unacked", tag)
			asked = append(asked, tag)
		}
	}
	if err := cmp.Or(sizes.err, b.server.send(ctx, payloads.commands)); err != nil {
		return false, err
	}
	deliveries := make(map[string]delivery, len(asked))
	for i, tag := range asked {
		// An entry that has gone was acknowledged meanwhile.
		if text := payloads.text(payloads.commands[i]); text != "" {
			if parsed, ok := parseDelivery(text); ok {
				deliveries[tag] = parsed
			} else {
				b.tasks[tag] = knownTask{}
			}
		}
	}
	return readAll, cmp.Or(payloads.err, b.routeAll(ctx, deliveries))
}

// routeAll finds each task's queue. That is its routing key, unless it came through a named exchange.
func (b *celeryBroker) routeAll(ctx context.Context, deliveries map[string]delivery) error {
	var r round
	exchanges := make(map[string]*goredis.Cmd)
	for _, d := range deliveries {
		if d.exchange != "" && exchanges[d.exchange] == nil && len(exchanges) < maxBindings {
			exchanges[d.exchange] = r.ask("SRANDMEMBER", b.bindings().prefix+d.exchange, maxBindings)
		}
	}
	if err := b.server.send(ctx, r.commands); err != nil {
		return err
	}
	routes := make(map[[2]string][]string)
	for tag, d := range deliveries {
		key := [2]string{d.exchange, d.routingKey}
		if routes[key] == nil {
			queues := route(r.texts(exchanges[d.exchange]), b.separator, d.routingKey)
			slices.Sort(queues)
			routes[key] = slices.Compact(queues)
		}
		b.tasks[tag] = knownTask{queues: routes[key], due: d.due}
	}
	return nil
}
