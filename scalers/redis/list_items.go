package redis

import (
	"slices"
	"time"
)

const listRemedy = "have workers move such items back to the queue, or remove them with LREM"

// heldItem is an item of a processing list, which names neither its worker nor its time.
type heldItem struct {
	fingerprint uint64
	seen        time.Time
}

// heldItems is in the order in which they were first seen.
type heldItems []heldItem

// update takes the items that are listed now. Of several that are alike, the oldest is taken to end first.
func (h *heldItems) update(listed []uint64, now time.Time) {
	unmatched := make(map[uint64]int, len(listed))
	for _, item := range listed {
		unmatched[item]++
	}
	kept := make(heldItems, 0, len(listed))
	for _, item := range slices.Backward(*h) {
		if unmatched[item.fingerprint] > 0 {
			unmatched[item.fingerprint]--
			kept = append(kept, item)
		}
	}
	slices.Reverse(kept)
	for _, item := range listed {
		if unmatched[item] > 0 {
			unmatched[item]--
			kept = append(kept, heldItem{item, now})
		}
	}
	*h = kept
}

// guess stands in for a list of this length that could not be read. The oldest items are taken to end first.
func (h *heldItems) guess(length int) []uint64 {
	listed := make([]uint64, length)
	for i, item := range (*h)[max(len(*h)-length, 0):] {
		listed[i] = item.fingerprint
	}
	return listed
}

// auditItems leaves running as many items as the pods could hold, each on a pod that is older than it.
func (l *lists) auditItems(now time.Time) (found findings) {
	held := 0
	for _, item := range l.items {
		v := l.judge(item, now, held)
		found.add(v, item.fingerprint, item.seen)
		if v != isStranded {
			held++
		}
	}
	return found
}

// judge takes how many older items are believed to run.
func (l *lists) judge(item heldItem, now time.Time, held int) verdict {
	age := now.Sub(item.seen)
	if l.pods.isCurrent {
		pods := l.pods.countAt(item.seen)
		// The default concurrency may be less than a pod runs.
		isFull := float64(held) >= float64(pods)*l.concurrency && (l.concurrencyIsGiven || age >= day)
		if pods == 0 || isFull {
			return isStranded
		}
	} else if age >= week {
		return isStranded
	}
	if age >= day {
		return isDoubtful
	}
	return isRunning
}
