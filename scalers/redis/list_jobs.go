package redis

import (
	"context"
	"crypto/sha1" //nolint:gosec // It is the only digest that Redis's scripts have.
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/timing"
)

const (
	// maxWaitingBytes is the most waiting items that are read, to see when each came.
	maxWaitingBytes = lightBytes / 2
	// digestedEnd is how much of each end of an item digestScript takes.
	digestedEnd = 2048
	// alikeMemory is how long jobs go untimed after their items could not be told apart.
	alikeMemory = 10 * time.Minute
)

// listTimer times the items of a list, which carry no timestamps.
type listTimer struct {
	follower timing.Follower
	// waiting has the waiting items as of readAt, if isWhole. One that came unseen has no time.
	waiting heldItems
	isWhole bool
	readAt  time.Time
	// running is sorted, and has been the same for steadyReads reads.
	running     []uint64
	steadyReads int
	// inEither follows the items through both lists, so that it sees those that run between two reads.
	inEither   progress
	alikeUntil time.Time
}

// listItems is the fingerprints that one read found.
type listItems struct {
	// waiting is complete if isWhole, and otherwise empty. isUnordered holds for queues with priorities.
	waiting              []uint64
	isWhole, isUnordered bool
	running              []timing.Item
}

// digestsOf gives an item the same fingerprint whether Redis sent it whole or as digestScript's digest.
func digestsOf(items []string, areDigests bool) []uint64 {
	if areDigests {
		return fingerprints(items)
	}
	prints := make([]uint64, len(items))
	for i, item := range items {
		end := min(len(item), digestedEnd)
		ends := strconv.Itoa(len(item)) + item[:end] + item[len(item)-end:]
		digest := sha1.Sum([]byte(ends)) //nolint:gosec // It only tells items apart.
		prints[i] = fingerprint(hex.EncodeToString(digest[:]))
	}
	return prints
}

// identifyWaiting reads the waiting items while they are few and small. No count depends on it.
func (l *lists) identifyWaiting(ctx context.Context, counts listCounts) (found listItems) {
	r := l.client.newRound()
	var listed []*goredis.StringSliceCmd
	for i, queue := range l.queues {
		length, size := counts.waiting[i].Val(), counts.waitingSizes[i]
		if length == 0 {
			continue
		}
		found.isUnordered = found.isUnordered || queue.isSorted || len(listed) > 0
		r.payload += int(min(max(size.Val(), 0), maxReplyBytes) + min(length, maxEntries)*elementBytes)
		if size.Err() != nil {
			r.payload += maxWaitingBytes
		}
		// The margin keeps items that have come since the count from pushing others out of sight.
		if queue.isSorted {
			listed = append(listed, r.ZRange(ctx, queue.key, 0, 2*length))
		} else {
			listed = append(listed, r.LRange(ctx, queue.key, 0, 2*length))
		}
	}
	if r.payload > maxWaitingBytes || l.client.run(ctx, r) != nil {
		return found
	}
	for _, items := range listed {
		found.waiting = append(found.waiting, digestsOf(r.texts(items), false)...)
	}
	found.isWhole = r.err == nil
	return found
}

// read takes the length of the queues, and the completions that their lengths and running items show.
func (t *listTimer) read(now time.Time, found listItems, waiting, completed int) signal.Jobs {
	running := make([]uint64, len(found.running))
	for i, item := range found.running {
		running[i] = item.ID
	}
	// An item that moves during a read is in both lists.
	found.waiting = without(found.waiting, running)
	t.date(now, &found)
	if !found.isWhole {
		t.inEither.dropRunning()
	}
	ended := max(completed, t.inEither.advance(slices.Concat(found.waiting, running), 0))

	slices.Sort(running)
	t.steadyReads++
	if !slices.Equal(running, t.running) {
		t.running, t.steadyReads = running, 0
	}
	if ended > 0 && t.steadyReads > 1 {
		// Items left the queue and no worker seemed to move. They were purged, or they are all alike.
		ended = 0
		if len(running) > 0 {
			t.alikeUntil = now.Add(alikeMemory)
		}
	}
	jobs := t.follower.Read(timing.Reading{
		Now: now, Waiting: waiting, Unordered: found.isUnordered && !found.isWhole,
		Running: found.running, Ended: ended,
	})
	if now.Before(t.alikeUntil) {
		return signal.Jobs{}
	}
	return jobs
}

// date gives each running item the time at which it came, where that was seen.
func (t *listTimer) date(now time.Time, found *listItems) {
	var came time.Time
	if t.isWhole {
		came = t.readAt.Add(now.Sub(t.readAt) / 2)
	}
	since := make(map[uint64]time.Time, len(t.waiting))
	for _, item := range slices.Backward(t.waiting) {
		since[item.fingerprint] = item.seen
	}
	for i := range found.running {
		item := &found.running[i]
		seen, hasWaited := since[item.ID]
		item.Ready = came
		if hasWaited {
			item.Ready = seen
		}
	}
	t.waiting.update(found.waiting, came)
	t.isWhole, t.readAt = found.isWhole, now
}
