package redis

import (
	"context"
	"errors"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// backlogLifetime bounds how long an entry that was deleted before delivery still counts.
const backlogLifetime = 30 * time.Second

// backlog remembers the ids of a stream's undelivered entries, since XRANGE sends whole payloads.
type backlog struct {
	ids []streamID
	// delivered and length are the group's and the stream's at the previous read.
	delivered streamID
	length    int
	emptied   time.Time
	// entryBytes is the largest entry of the last page, or zero before the first.
	entryBytes int
}

// dropThrough forgets what has been delivered, and everything if entries may have been deleted.
func (b *backlog) dropThrough(delivered streamID, length int) {
	deleted := length < b.length && delivered == b.delivered
	if deleted || delivered.before(b.delivered) || time.Since(b.emptied) > backlogLifetime {
		b.ids, b.emptied = nil, time.Now()
	}
	b.ids = slices.DeleteFunc(b.ids, func(id streamID) bool { return !delivered.before(id) })
	b.delivered, b.length = delivered, length
}

// extend reads the entries that it has not seen: all of them, or else just enough to know the first.
func (b *backlog) extend(ctx context.Context, client tenant, key string, all bool) (reachedEnd bool, err error) {
	// A first page that fits a batch is all that a queue which keeps up ever needs.
	budget, pageBytes := maxPayloadBytes, lightBytes/2
	for range maxPages {
		if !all && len(b.ids) > 0 || len(b.ids) >= maxEntries || budget <= 0 {
			return false, nil
		}
		count := 1
		if all && b.entryBytes > 0 {
			count = max(1, min(pageBytes/b.entryBytes, maxPageEntries, maxEntries-len(b.ids)))
		}
		got, err := b.readPage(ctx, client, key, count)
		if err != nil || got < count {
			return err == nil, err
		}
		budget -= got * b.entryBytes
		pageBytes = budget / 2
	}
	return false, nil
}

func (b *backlog) readPage(ctx context.Context, client tenant, key string, count int) (got int, err error) {
	r := client.newRound()
	r.payload = count * b.entryBytes
	if b.entryBytes == 0 {
		// The first entry may be of any size. If there is none, later ones are taken to be small.
		r.payload, b.entryBytes = maxPayloadBytes, 4*idBytes
	}
	last := b.delivered
	if len(b.ids) > 0 {
		last = b.ids[len(b.ids)-1]
	}
	page := r.XRangeN(ctx, key, last.next(), "+", int64(count))
	if err := client.run(ctx, r); err != nil {
		if errors.Is(err, errTooLarge) {
			b.entryBytes = maxPayloadBytes
		}
		return 0, err
	}
	if !r.succeeded(page) {
		return 0, r.err
	}
	entries := page.Val()
	if len(entries) > count {
		return 0, errGarbled
	}
	if len(entries) > 0 {
		b.entryBytes = 0
	}
	for _, entry := range entries {
		id, ok := parseStreamID(entry.ID)
		if !ok {
			return 0, errGarbled
		}
		b.ids = append(b.ids, id)
		b.entryBytes = max(b.entryBytes, sizeOf(entry))
	}
	return len(entries), nil
}

func sizeOf(entry goredis.XMessage) (bytes int) {
	for field, value := range entry.Values {
		text, _ := value.(string)
		bytes += len(field) + len(text) + 2*elementBytes
	}
	return bytes + 2*idBytes
}
