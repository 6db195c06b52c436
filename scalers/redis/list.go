package redis

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

// digestScript identifies large items without sending them. The ends and length of an item are
// enough, and spare the server hashing all of it.
const digestScript = `local digests = redis.call('LRANGE', KEYS[1], 0, ARGV[1])
for i, item in ipairs(digests) do
  digests[i] = redis.sha1hex(#item .. item:sub(1, 2048) .. item:sub(-2048))
end
return digests`

const (
	untrackedWarning = "the items of redisProcessingList are too large or too many to follow, so completions are undercounted: " +
		"queue ids in place of payloads, or grant +eval_ro on Redis 7 or later"
	// retryExtras is how long to do without a command that Redis denied.
	retryExtras = time.Minute
)

// lists reads plain lists, and the list that workers move running items to.
type lists struct {
	server     *server
	names      []string
	prefix     string
	processing string
	sightings  []sighting

	progress   progress
	standstill standstill
	// digested says whether progress holds digests or whole items, which cannot be compared.
	digested     bool
	scriptDenied time.Time
	// itemBytes is the size of an item where MEMORY USAGE is denied, or zero until one has been read.
	itemBytes int
}

func newLists(s *server, config *trigger.Config) *lists {
	settings := settingsOf(config)
	l := &lists{server: s, names: settings.Queues, prefix: settings.KeyPrefix, sightings: make([]sighting, len(settings.Queues))}
	if settings.ProcessingList != "" {
		l.processing = l.prefix + settings.ProcessingList
	}
	return l
}

func (l *lists) forget() { l.progress, l.standstill = progress{}, standstill{} }

func (l *lists) read(ctx context.Context, request source.Request, out *reading) error {
	var r round
	for _, name := range l.names {
		r.ask("LLEN", l.prefix+name)
	}
	var length, size *goredis.Cmd
	if l.processing != "" {
		length, size = r.ask("LLEN", l.processing), r.askAt(2, "MEMORY", "USAGE", l.processing)
	}
	if err := l.server.run(ctx, &r); err != nil {
		return err
	}
	waiting, running := 0, 0
	for i := range l.names {
		waiting += r.count(r.commands[i])
	}
	if length != nil {
		running = r.count(length)
	}
	if r.err != nil {
		return r.err
	}

	completed := 0
	if l.processing == "" {
		out.SeesRunning, out.SeesCompleted = false, false
		out.Progressed = l.progress.advanceBlind(waiting) > 0
	} else if items, ok := l.identify(ctx, running, size, out); ok {
		completed = l.progress.advance(fingerprints(items), waiting+running)
	} else {
		completed = l.progress.advanceBlind(waiting + running)
	}
	out.Waiting, out.Running, out.Completed = float64(waiting), float64(running), float64(completed)
	out.OldestAge = l.standstill.age(request.Now, waiting, completed > 0)
	for i, name := range l.names {
		exists := r.count(r.commands[i])+running > 0
		out.warn(l.sightings[i].warning(ctx, l.server, name, exists, search{prefix: l.prefix, keyType: "list", plain: true}))
	}
	return nil
}

// identify returns something that stands for each running item. It is an extra: the counts hold without it.
func (l *lists) identify(ctx context.Context, running int, size *goredis.Cmd, out *reading) ([]string, bool) {
	if running == 0 {
		return nil, true
	}
	bytes, ok := l.measure(ctx, running, size)
	if !ok {
		return nil, false
	}
	large := bytes > lightBytes
	if running > maxEntries || bytes > maxPayloadBytes || large && time.Since(l.scriptDenied) < retryExtras {
		out.warn(untrackedWarning)
		return nil, false
	}
	// The margin keeps items that have started since the count from pushing others out of sight.
	r, last := round{payload: bytes}, min(2*running, maxEntries-1)
	if large {
		r.askAt(3, "EVAL_RO", digestScript, 1, l.processing, last)
	} else {
		r.ask("LRANGE", l.processing, 0, last)
	}
	if l.server.run(ctx, &r) != nil {
		l.itemBytes = 0
		return nil, false
	}
	items := r.texts(r.commands[0])
	if large && isDenied(r.err) {
		l.scriptDenied = time.Now()
		out.warn(untrackedWarning)
	}
	if large != l.digested {
		l.digested, l.progress.running = large, nil
	}
	if !large {
		for _, item := range items {
			l.itemBytes = max(l.itemBytes, len(item))
		}
	}
	return items, r.err == nil
}

// measure estimates the size of the processing list, from one item if Redis will not tell.
func (l *lists) measure(ctx context.Context, running int, size *goredis.Cmd) (bytes int, ok bool) {
	running = min(running, maxEntries)
	if bytes, err := size.Int(); err == nil && bytes >= 0 {
		return min(bytes, maxReplyBytes) + running*elementBytes, true
	}
	if l.itemBytes == 0 {
		r := round{payload: maxPayloadBytes}
		first := r.ask("LINDEX", l.processing, 0)
		if l.server.run(ctx, &r) != nil {
			return 0, false
		}
		l.itemBytes = len(r.text(first))
	}
	return running * (l.itemBytes + elementBytes), true
}
