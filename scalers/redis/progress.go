package redis

import (
	"hash/maphash"
	"math"
	"slices"
	"time"
)

var fingerprintSeed = maphash.MakeSeed()

// fingerprint stands for an id or a payload, so that neither is kept.
func fingerprint(text string) uint64 { return maphash.String(fingerprintSeed, text) }

func fingerprints(texts []string) []uint64 {
	prints := make([]uint64, len(texts))
	for i, text := range texts {
		prints[i] = fingerprint(text)
	}
	return prints
}

// progress counts completions where Redis keeps no counter.
type progress struct {
	// running is sorted. It may hold a value twice, as a list may.
	running []uint64
	total   int
}

// advance returns the work that has ended since the previous call: the running items that vanished,
// or the fall in the total where that proves more. Work that starts and ends between two calls shows
// only in the total. advance keeps running.
func (p *progress) advance(running []uint64, total int) int {
	slices.Sort(running)
	vanished, next := 0, 0
	for _, before := range p.running {
		for next < len(running) && running[next] < before {
			next++
		}
		if next < len(running) && running[next] == before {
			next++
		} else {
			vanished++
		}
	}
	ended := max(vanished, p.total-total)
	p.running, p.total = running, total
	return ended
}

// advanceBeside is advance where some of the running items are abandoned. Those have not been
// completed, neither now nor when someone clears them away.
func (p *progress) advanceBeside(stranded, running []uint64, total int) int {
	if len(stranded) == 0 {
		return p.advance(running, total)
	}
	total = max(total-len(stranded), 0)
	// Those that were running at the previous call have left its total without ending.
	stillCounted := without(p.running, stranded)
	p.total -= len(p.running) - len(stillCounted)
	p.running = stillCounted
	return p.advance(without(running, stranded), total)
}

// without takes each of the unwanted items out once, and keeps the order of the rest.
func without(items, unwanted []uint64) (rest []uint64) {
	counts := make(map[uint64]int, len(unwanted))
	for _, item := range unwanted {
		counts[item]++
	}
	for _, item := range items {
		counts[item]--
		if counts[item] < 0 {
			rest = append(rest, item)
		}
	}
	return rest
}

// advanceBlind is advance for a reading that could not identify the running items.
func (p *progress) advanceBlind(total int) int {
	p.dropRunning()
	return p.advance(nil, total)
}

// dropRunning is for when the running items can no longer be compared with the next ones.
func (p *progress) dropRunning() { p.running = nil }

// dropTotal is for when a fall in the total would prove nothing.
func (p *progress) dropTotal() { p.total = 0 }

// oldestAgeBound bounds the oldest item's age from below, for layouts that keep no timestamp: the item
// has waited at least since the queue last moved. While a workload sleeps, that is exact.
type oldestAgeBound struct {
	since   time.Time
	waiting int
}

func (s *oldestAgeBound) age(now time.Time, waiting int, moved bool) time.Duration {
	if moved || s.waiting == 0 || waiting < s.waiting {
		s.since = now
	}
	s.waiting = waiting
	return now.Sub(s.since)
}

// timeAt is zero for a timestamp that is missing.
func timeAt(unixMillis int64) time.Time {
	const earliest = 1e12 // In 2001. Anything smaller is a counter, not a time.
	if unixMillis < earliest || unixMillis > math.MaxInt64/int64(time.Millisecond) {
		return time.Time{}
	}
	return time.UnixMilli(unixMillis)
}

// ageSince is zero for a timestamp that is missing or in the future.
func ageSince(now time.Time, unixMillis int64) time.Duration {
	stamp := timeAt(unixMillis)
	if stamp.IsZero() {
		return 0
	}
	return max(now.Sub(stamp), 0)
}
