package latency

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// maxCohorts bounds a ledger's memory: beyond it, neighbouring cohorts are joined.
	maxCohorts = 256
	// roundingError absorbs rounding in fractional counts.
	roundingError = 1e-6
)

// Ledger estimates latency for a source that only counts. It assumes that work finishes in the order
// it arrived, which understates the tail when long and short jobs run side by side.
type Ledger struct {
	cohorts  []cohort
	lastRead time.Time
	// stranded is from the previous reading.
	stranded float64
}

// cohort is unfinished work that arrived between two moments.
type cohort struct {
	from, to time.Time
	count    float64
}

// Observe takes a Known reading. It returns the work that finished since the previous one, and how
// long the first waiting item has waited at least.
func (l *Ledger) Observe(now time.Time, queue signal.Queue) (finished []signal.Bucket, oldestWait time.Duration) {
	// Work that is lost or given up on has not finished.
	wasGivenUp := queue.Stranded > l.stranded && queue.Demand() < l.held()
	if l.lastRead.IsZero() || queue.DataLoss != "" || wasGivenUp {
		l.cohorts, l.lastRead, queue.Completed = nil, now, 0
	}
	l.stranded = queue.Stranded
	held := l.held()
	// What left without being counted has finished too.
	left := max(queue.Completed, held-queue.Demand())
	if arrived := queue.Demand() - held + left; arrived > roundingError {
		l.add(cohort{from: l.lastRead, to: now, count: arrived})
	}
	for left > roundingError && len(l.cohorts) > 0 {
		first := &l.cohorts[0]
		count := min(left, first.count)
		finished = append(finished, signal.Bucket{
			Above:  roundDown(max(l.lastRead.Sub(first.to), 0)),
			AtMost: roundUp(now.Sub(first.from)),
			Count:  count,
		})
		left -= count
		first.count -= count
		if first.count <= roundingError {
			l.cohorts = l.cohorts[1:]
		}
	}
	l.lastRead = now
	return finished, l.oldestWait(now, queue.Running)
}

func (l *Ledger) held() (count float64) {
	for _, c := range l.cohorts {
		count += c.count
	}
	return count
}

func (l *Ledger) add(arrivals cohort) {
	if len(l.cohorts) >= maxCohorts {
		joined := l.cohorts[:0]
		for pair := range slices.Chunk(l.cohorts, 2) {
			c := pair[0]
			if len(pair) == 2 {
				c.to, c.count = pair[1].to, c.count+pair[1].count
			}
			joined = append(joined, c)
		}
		l.cohorts = joined
	}
	l.cohorts = append(l.cohorts, arrivals)
}

func (l *Ledger) oldestWait(now time.Time, running float64) time.Duration {
	for _, c := range l.cohorts {
		running -= c.count
		if running < -roundingError {
			return now.Sub(c.to)
		}
	}
	return 0
}

func roundDown(d time.Duration) time.Duration { return d.Truncate(grain(d)) }
func roundUp(d time.Duration) time.Duration   { return (d + grain(d) - 1).Truncate(grain(d)) }

// grain is about 2% of a latency. Rounding to it leaves a window few distinct buckets.
func grain(d time.Duration) time.Duration {
	step := time.Millisecond
	for step*100 < d {
		step *= 2
	}
	return step
}
