package jobs

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"
)

var fingerprintSeed = maphash.MakeSeed()

// Fingerprint stands for an id or a payload, so that no payload is kept.
func Fingerprint(text string) uint64 { return maphash.String(fingerprintSeed, text) }

// NameOf returns a job's id as users see it. A long one is cut short, and still differs from the others.
func NameOf(id string) string {
	const maxBytes = 100
	if len(id) <= maxBytes {
		return id
	}
	return fmt.Sprintf("%s...%x", id[:maxBytes], Fingerprint(id))
}

// gone is the place of a job that is no longer listed.
const gone = -1

// match returns the place in listed of each known job, and the listed jobs that are new. Of several that are
// alike, the oldest is taken to end first.
func match[K, L any](known []K, listed []L, knownID func(K) uint64, listedID func(L) uint64) (places []int, fresh []L) {
	unmatched := make(map[uint64][]int, len(known))
	places = make([]int, len(known))
	for i, job := range known {
		unmatched[knownID(job)] = append(unmatched[knownID(job)], i)
		places[i] = gone
	}
	for place, job := range listed {
		alike := unmatched[listedID(job)]
		if len(alike) == 0 {
			fresh = append(fresh, job)
			continue
		}
		newest := len(alike) - 1
		places[alike[newest]] = place
		unmatched[listedID(job)] = alike[:newest]
	}
	return places, fresh
}

// without takes each of the unwanted ids out once.
func without(ids, unwanted []uint64) []uint64 {
	if len(unwanted) == 0 {
		return ids
	}
	itself := func(id uint64) uint64 { return id }
	_, rest := match(unwanted, ids, itself, itself)
	return rest
}

// Progress counts completions where the broker keeps no counter. The zero value is ready to use.
type Progress struct {
	running []uint64
	total   int
}

// Advance returns the work that has ended since the previous call: the running jobs that vanished, or the
// fall in the total where that proves more. Work that starts and ends between two calls shows only in the
// total. Advance keeps running.
func (p *Progress) Advance(running []uint64, total int) int {
	ended := p.total - total
	if !slices.Equal(p.running, running) {
		ended = max(ended, len(without(p.running, running)))
	}
	p.running, p.total = running, total
	return max(ended, 0)
}

// setAside takes out jobs that have been abandoned. They have not ended, neither now nor when someone clears them away.
func (p *Progress) setAside(stranded []uint64) {
	rest := without(p.running, stranded)
	p.total -= len(p.running) - len(rest)
	p.running = rest
}

// agreement joins two counts of the same completions, of which either may be a reading ahead of the other.
type agreement struct{ derivedAhead, countedAhead int }

func (a *agreement) join(derived, counted int) int {
	derived, counted = max(derived-a.countedAhead, 0), max(counted-a.derivedAhead, 0)
	ended := max(derived, counted)
	a.derivedAhead, a.countedAhead = ended-counted, ended-derived
	return ended
}

// AgeBound bounds the oldest job's age from below, where jobs carry no timestamp: it has waited at least since
// the queue last moved. While a workload sleeps, that is exact.
type AgeBound struct {
	since   time.Time
	waiting int
}

// Age takes whether a job has ended since the previous call.
func (s *AgeBound) Age(now time.Time, waiting int, moved bool) time.Duration {
	if moved || s.waiting == 0 || waiting < s.waiting {
		s.since = now
	}
	s.waiting = waiting
	return now.Sub(s.since)
}
