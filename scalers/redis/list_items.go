package redis

import (
	"context"
	"crypto/sha1" //nolint:gosec // It is the only digest that Redis's scripts have.
	"encoding/hex"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/source/jobs"
)

// This file tells a list's items apart, without moving large payloads. No count depends on it.

// digestScript identifies large items without sending them. The ends and length of an item are
// enough, and spare the server hashing all of it.
const digestScript = `local digests = redis.call('LRANGE', KEYS[1], 0, ARGV[1])
for i, item in ipairs(digests) do
  digests[i] = redis.sha1hex(#item .. item:sub(1, 2048) .. item:sub(-2048))
end
return digests`

const (
	// digestedEnd is how much of each end of an item digestScript takes.
	digestedEnd = 2048
	// maxWaitingBytes is the most waiting items that are read, to see when each came.
	maxWaitingBytes = lightBytes / 2

	untrackedWarning = "the items of redisProcessingList are too large or too many to follow, so completions are " +
		"undercounted: queue ids in place of payloads, or grant +eval_ro on Redis 7 or later"
)

// digestOf does what digestScript does, so that an item keeps its id whichever way it is read.
func digestOf(item string) string {
	end := min(len(item), digestedEnd)
	ends := strconv.Itoa(len(item)) + item[:end] + item[len(item)-end:]
	digest := sha1.Sum([]byte(ends)) //nolint:gosec // It only tells items apart.
	return hex.EncodeToString(digest[:])
}

// listWaiting reads the waiting items while they are few and small.
func (l *lists) listWaiting(ctx context.Context, counts listCounts, queue *jobs.Queue) {
	r := l.client.newRound()
	var listed []*goredis.StringSliceCmd
	for i, list := range l.queues {
		length, size := counts.waiting[i].Val(), counts.waitingSizes[i]
		if length == 0 {
			continue
		}
		queue.Unordered = queue.Unordered || list.isSorted || len(listed) > 0
		r.payload += int(min(max(size.Val(), 0), maxReplyBytes) + min(length, maxEntries)*elementBytes)
		if size.Err() != nil {
			r.payload += maxWaitingBytes
		}
		// The margin keeps items that have come since the count from pushing others out of sight.
		if list.isSorted {
			listed = append(listed, r.ZRange(ctx, list.key, 0, 2*length))
		} else {
			listed = append(listed, r.LRange(ctx, list.key, 0, 2*length))
		}
	}
	if r.payload > maxWaitingBytes || l.client.run(ctx, r) != nil {
		return
	}
	for _, items := range listed {
		for _, item := range r.texts(items) {
			queue.WaitingIDs = append(queue.WaitingIDs, jobs.Fingerprint(digestOf(item)))
		}
	}
	queue.AreWaitingListed = r.err == nil
}

// listRunning gives items that cannot be read as all alike, so that they can still be found abandoned.
func (l *lists) listRunning(ctx context.Context, size *goredis.IntCmd, queue *jobs.Queue, out *reading) {
	digests, ok := l.readDigests(ctx, queue.Running, size, out)
	if !ok {
		queue.Jobs, queue.Gap = make([]jobs.Job, min(queue.Running, maxEntries)), untrackedWarning
		return
	}
	queue.Jobs = make([]jobs.Job, len(digests))
	for i, digest := range digests {
		queue.Jobs[i].ID = jobs.Fingerprint(digest)
	}
}

func (l *lists) readDigests(ctx context.Context, running int, size *goredis.IntCmd, out *reading) ([]string, bool) {
	bytes, ok := l.measure(ctx, running, size)
	if !ok {
		return nil, false
	}
	large := bytes > lightBytes
	if running > maxEntries || bytes > maxPayloadBytes || large && time.Since(l.scriptDenied) < retryDeniedAfter {
		out.warn(untrackedWarning)
		return nil, false
	}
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
	if !large {
		for i, item := range items {
			l.itemBytes = max(l.itemBytes, len(item))
			items[i] = digestOf(item)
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
