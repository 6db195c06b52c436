package redis

import (
	"context"
	"slices"
	"time"
)

const (
	// backlogLifetime bounds how long an entry that was deleted before delivery still counts.
	backlogLifetime = 30 * time.Second
	maxPage         = 2000
	pagesPerRead    = 8
)

// backlog remembers the ids of a stream's undelivered entries, since XRANGE sends whole payloads.
type backlog struct {
	ids       []streamID
	delivered streamID
	length    int
	filled    time.Time
	// entryBytes is the largest entry of the last page, or zero before the first.
	entryBytes int
}

// dropThrough forgets what has been delivered, and everything if entries may have been deleted.
func (b *backlog) dropThrough(delivered streamID, length int) {
	deleted := length < b.length && delivered == b.delivered
	if deleted || delivered.before(b.delivered) || time.Since(b.filled) > backlogLifetime {
		b.ids, b.filled = nil, time.Now()
	}
	b.ids = slices.DeleteFunc(b.ids, func(id streamID) bool { return !delivered.before(id) })
	b.delivered, b.length = delivered, length
}

// extend reads the entries that it has not seen: all of them, or else just enough to know the first.
// It reports whether it reached the end of the stream.
func (b *backlog) extend(ctx context.Context, s *server, key string, all bool) (complete bool, err error) {
	budget, count := maxPayloadBytes, 1
	for range pagesPerRead {
		if !all && len(b.ids) > 0 || len(b.ids) >= maxEntries || budget <= 0 {
			return false, nil
		}
		if all && b.entryBytes > 0 {
			// A first page that fits a batch is all that a queue which keeps up ever needs.
			room := lightBytes / 2
			if budget < maxPayloadBytes {
				room = budget / 2
			}
			count = max(1, min(room/b.entryBytes, maxPage, maxEntries-len(b.ids)))
		}
		got, err := b.readPage(ctx, s, key, count)
		if err != nil || got < count {
			return err == nil, err
		}
		budget -= got * b.entryBytes
	}
	return false, nil
}

func (b *backlog) readPage(ctx context.Context, s *server, key string, count int) (int, error) {
	r := round{payload: count * b.entryBytes}
	if b.entryBytes == 0 {
		r.payload, b.entryBytes = maxPayloadBytes, 4*idBytes
	}
	last := b.delivered
	if len(b.ids) > 0 {
		last = b.ids[len(b.ids)-1]
	}
	page := r.ask("XRANGE", key, last.next(), "+", "COUNT", count)
	if err := s.run(ctx, &r); err != nil {
		if isTooLarge(err) {
			b.entryBytes = maxPayloadBytes
		}
		return 0, err
	}
	entries := r.array(page)
	if len(entries) > count {
		return 0, errGarbled
	}
	if len(entries) > 0 {
		b.entryBytes = 0
	}
	for _, entry := range entries {
		id, bytes, ok := decodeEntry(entry)
		if !ok {
			return 0, errGarbled
		}
		b.ids, b.entryBytes = append(b.ids, id), max(b.entryBytes, bytes)
	}
	return len(entries), r.err
}

func decodeEntry(entry any) (id streamID, bytes int, ok bool) {
	parts, _ := entry.([]any)
	if len(parts) != 2 {
		return id, 0, false
	}
	fields, _ := parts[1].([]any)
	for _, field := range fields {
		text, _ := field.(string)
		bytes += len(text) + elementBytes
	}
	text, _ := parts[0].(string)
	id, ok = parseStreamID(text)
	return id, bytes + 2*idBytes, ok
}
