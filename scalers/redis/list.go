package redis

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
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

const untrackedWarning = "the items of redisProcessingList are too large or too many to follow, so completions are " +
	"undercounted: queue ids in place of payloads, or grant +eval_ro on Redis 7 or later"

// lists reads plain lists or sorted sets, and the list that workers move running items to.
type lists struct {
	client tenant
	queues []listQueue
	prefix string
	// processing is a key, or "" if the trigger names no such list.
	processing         string
	concurrency        float64
	concurrencyIsGiven bool
	pods               podHistory

	items          heldItems
	found          findings
	progress       progress
	oldestAgeBound oldestAgeBound
	// digested says whether progress holds digests or whole items, which cannot be compared.
	digested     bool
	scriptDenied time.Time
	// itemBytes is the size of an item where MEMORY USAGE is denied, or zero until one has been read.
	itemBytes int
	// timer is nil without a latency target or a processing list.
	timer *listTimer
}

func newLists(client tenant, config *trigger.Config) *lists {
	settings := settingsOf(config)
	l := &lists{
		client: client, prefix: settings.KeyPrefix,
		concurrency: config.Slots(), concurrencyIsGiven: config.GivenConcurrency > 0,
	}
	for _, name := range settings.Queues {
		l.queues = append(l.queues, listQueue{name: name, key: l.prefix + name})
	}
	if settings.ProcessingList != "" {
		l.processing = l.prefix + settings.ProcessingList
	}
	if l.processing != "" && config.Latency.On {
		l.timer = new(listTimer)
	}
	return l
}

func (l *lists) forget() {
	l.progress, l.oldestAgeBound = progress{}, oldestAgeBound{}
	if l.timer != nil {
		l.timer = new(listTimer)
	}
}

func (l *lists) workKeys() (keys []string) {
	for i := range l.queues {
		keys = append(keys, l.queues[i].key)
	}
	if l.processing != "" {
		keys = append(keys, l.processing)
	}
	return keys
}

func (l *lists) wasEmptyAt(moment time.Time) {
	if l.timer != nil {
		l.timer.read(moment, listItems{isWhole: true}, 0, 0)
	}
}

func (l *lists) read(ctx context.Context, request *source.Request, out *reading) error {
	r, err := l.count(ctx)
	if err == nil && l.switchTypes(r.waiting) {
		r, err = l.count(ctx)
	}
	if err != nil {
		return err
	}
	waiting, running := 0, 0
	for _, length := range r.waiting {
		waiting += r.count(length)
		out.footprint.add(holdsWaiting, length.Val())
	}
	if l.processing != "" {
		running = r.count(r.running)
		out.footprint.add(holdsRunning, r.running.Val())
	}
	if r.err != nil {
		return r.err
	}

	completed := 0
	if l.processing == "" {
		out.SeesRunning, out.SeesCompleted = false, false
		out.Progressed = l.progress.advanceBlind(waiting) > 0
	} else {
		completed = l.readRunning(ctx, request, waiting, running, r, out)
	}
	out.Waiting, out.Completed = float64(waiting), float64(completed)
	out.OldestAge = l.oldestAgeBound.age(request.Now, waiting, completed > 0)
	others := search{prefix: l.prefix, keyType: "list", plain: true}
	for i := range l.queues {
		queue := &l.queues[i]
		exists := r.count(r.waiting[i])+running > 0
		out.warn(queue.sighting.warning(ctx, l.client, queue.name, exists, others))
	}
	return nil
}

// readRunning adds the processing list to the reading, and returns the items that have ended.
func (l *lists) readRunning(
	ctx context.Context, request *source.Request, waiting, running int, counts listCounts, out *reading,
) (completed int) {
	l.pods.update(request.Fleet, request.Now)
	var found listItems
	if l.timer != nil {
		found = l.identifyWaiting(ctx, counts)
	}
	items, ok := l.identify(ctx, running, counts.runningSize, out)
	listed := fingerprints(items)
	if !ok {
		listed = l.items.guess(min(running, maxEntries))
	}
	l.items.update(listed, request.Now)
	if request.Fleet.State != signal.Unknown {
		l.found = l.auditItems(request.Now)
	}
	out.addRunning(running, l.found, request.Now, l.processing, listRemedy)
	if !ok {
		return l.progress.advanceBlind(waiting + running)
	}
	completed = l.progress.advanceBeside(l.found.stranded, listed, waiting+running)
	if l.timer != nil {
		found.running = itemsOf(listed, l.found.stranded)
		for i, digest := range digestsOf(items, l.digested) {
			found.running[i].ID = digest
		}
		out.jobs = l.timer.read(request.Now, found, waiting, completed)
	}
	return completed
}

// identify returns something that stands for each running item. Best effort: if this fails, the counts still stand.
func (l *lists) identify(ctx context.Context, running int, size *goredis.IntCmd, out *reading) ([]string, bool) {
	if running == 0 {
		return nil, true
	}
	bytes, ok := l.measure(ctx, running, size)
	if !ok {
		return nil, false
	}
	large := bytes > lightBytes
	if running > maxEntries || bytes > maxPayloadBytes || large && time.Since(l.scriptDenied) < retryDeniedAfter {
		out.warn(untrackedWarning)
		return nil, false
	}
	// The margin keeps items that have started since the count from pushing others out of sight.
	last := int64(min(2*running, maxEntries-1))
	r := l.client.newRound()
	r.payload = bytes
	var listed *goredis.StringSliceCmd
	if large {
		// go-redis's EvalRO has an untyped reply.
		listed = goredis.NewStringSliceCmd(ctx, "eval_ro", digestScript, 1, l.processing, last)
		_ = r.Process(ctx, listed) // It only queues.
	} else {
		listed = r.LRange(ctx, l.processing, 0, last)
	}
	if l.client.run(ctx, r) != nil {
		l.itemBytes = 0
		return nil, false
	}
	items := r.texts(listed)
	if large && isDenied(r.err) {
		l.scriptDenied = time.Now()
		out.warn(untrackedWarning)
	}
	if large != l.digested {
		l.digested = large
		l.progress.dropRunning()
	}
	if !large {
		for _, item := range items {
			l.itemBytes = max(l.itemBytes, len(item))
		}
	}
	return items, r.err == nil
}

// measure estimates the size of the processing list, from one item if Redis will not tell.
func (l *lists) measure(ctx context.Context, running int, size *goredis.IntCmd) (bytes int, ok bool) {
	running = min(running, maxEntries)
	if size.Err() == nil && size.Val() >= 0 {
		return int(min(size.Val(), maxReplyBytes)) + running*elementBytes, true
	}
	if l.itemBytes == 0 {
		r := l.client.newRound()
		r.payload = maxPayloadBytes
		first := r.LIndex(ctx, l.processing, 0)
		if l.client.run(ctx, r) != nil {
			return 0, false
		}
		l.itemBytes = len(r.text(first))
	}
	return running * (l.itemBytes + elementBytes), true
}
