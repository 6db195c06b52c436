package redis

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/source/jobs"
)

// listRecheck bounds how long a list that was refilled to the same length is mistaken for the old one.
const listRecheck = 10 * time.Second

// celeryList remembers the ETAs in one priority list, so that each payload is read once. Producers
// push on the left, so positions counted from the right stay put while nothing is taken.
type celeryList struct {
	key string
	// known counts the entries read, and newest is the fingerprint of the last of them.
	known   int
	newest  uint64
	checked time.Time
	// dueMillis holds the ETAs among them.
	dueMillis []int64
	// first names the oldest of those without one, or is "".
	first string
	// entryBytes is the largest entry of the last page, or zero before the first.
	entryBytes int
}

func (l *celeryList) reset() { l.known, l.dueMillis, l.first = 0, nil, "" }

func (l *celeryList) dueAfter(horizon time.Time) (count int) {
	for _, due := range l.dueMillis {
		if due > horizon.UnixMilli() {
			count++
		}
	}
	return count
}

// refresh is best effort: an entry that it could not read counts as due.
func (l *celeryList) refresh(ctx context.Context, client tenant, length int) {
	if length < l.known {
		l.reset()
	}
	length = min(length, maxEntries)
	for budget, page := maxPayloadBytes, 0; budget > 0 && page < maxPages; page++ {
		// Payloads this large are not worth reading for an ETA.
		if l.entryBytes > maxPayloadBytes/4 {
			l.reset()
			if length == 0 {
				l.entryBytes = 0
			}
			return
		}
		if l.known == length && (len(l.dueMillis) == 0 || time.Since(l.checked) < listRecheck) {
			return
		}
		count := min(length-l.known, 1)
		if l.entryBytes > 0 {
			count = min(length-l.known, maxPageEntries, max(budget/2/l.entryBytes, 1))
		}
		if !l.readPage(ctx, client, count) {
			l.reset()
			return
		}
		budget -= count * l.entryBytes
	}
}

// readPage reads count new entries, and the last known one again to prove that nothing has shifted.
func (l *celeryList) readPage(ctx context.Context, client tenant, count int) bool {
	overlap := min(l.known, 1)
	r := client.newRound()
	r.payload = (count + overlap) * l.entryBytes
	if l.entryBytes == 0 {
		r.payload = maxPayloadBytes
	}
	page := r.LRange(ctx, l.key, -int64(l.known+count), -int64(l.known+1-overlap))
	if err := client.run(ctx, r); err != nil {
		if errors.Is(err, errTooLarge) {
			l.entryBytes = maxPayloadBytes
		}
		return false
	}
	entries := r.texts(page)
	if r.err != nil || len(entries) != count+overlap {
		return false
	}
	if overlap > 0 && jobs.Fingerprint(entries[count]) != l.newest {
		l.reset()
		return true
	}
	l.entryBytes = 0
	for _, entry := range entries {
		l.entryBytes = max(l.entryBytes, len(entry)+elementBytes)
	}
	for _, entry := range slices.Backward(entries[:count]) {
		message := parseListed(entry)
		if due := message.dueMillis(); due != 0 {
			l.dueMillis = append(l.dueMillis, due)
		} else if l.first == "" {
			l.first = jobs.NameOf(message.Headers.ID)
		}
	}
	l.known, l.newest, l.checked = l.known+count, jobs.Fingerprint(entries[0]), time.Now()
	return true
}
