package workload

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The throttle is set once in judgeEvery, by how late the ticks were on average.
	judgeEvery = time.Second
	// Ticks are a millisecond or two late in a process that has enough CPU.
	tooLate, onTime = 50 * time.Millisecond, 20 * time.Millisecond
	// Under leastRate samples a second, it is not they that use the CPU, and fewer would not help.
	leastRate = 200
	// A scrape of /metrics beside a garbage collection makes ticks late too, but not this many times in a row.
	lateInARow = 3
	// longestStretched is the most time that the policy lets one sample account for.
	longestStretched = 5 * time.Second
	// A shortage is reported once it has been found this many times. A burst, as at start-up, is over by then.
	lastingShortage = 30
	// shortageMemory keeps the warning from coming and going.
	shortageMemory = 30 * time.Second
)

const shortageWarning = "inferscale is short of CPU, and samples less often than --sample-interval says: " +
	"raise its CPU request and limit"

// throttle stretches the time between samples while the process is short of CPU. Reads would otherwise run out of
// time as they wait for a core, and look like a fault of their source. The zero value stretches nothing.
type throttle struct {
	// skipped is how many of a loop's ticks are left out after each sample.
	skipped atomic.Int32
	// isBehind means that ticks are late or skipped at present, and isWarned that this has lasted.
	isBehind, isWarned atomic.Bool

	// mu guards the fields below. The first four cover the ticks since the last judgement.
	mu             sync.Mutex
	since          time.Time
	ticks, samples int
	lateness       time.Duration
	// late counts the latest judgements that found the ticks late.
	late int
	// shortages counts the judgements under throttle, of which the last was at shortAt.
	shortages int
	shortAt   time.Time
}

// stretch is the number of intervals from one sample of a loop to its next.
func (t *throttle) stretch() int { return int(t.skipped.Load()) + 1 }

// note takes in one tick of a phase, and the samples that it started.
func (t *throttle) note(lateness time.Duration, samples int, interval time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ticks, t.samples, t.lateness = t.ticks+1, t.samples+samples, t.lateness+lateness
	if time.Since(t.since) >= judgeEvery {
		t.judge(interval)
		t.since, t.ticks, t.samples, t.lateness = time.Now(), 0, 0, 0
	}
}

// judge backs off quickly and recovers slowly.
func (t *throttle) judge(interval time.Duration) {
	stretch, lateness := t.stretch(), t.lateness/time.Duration(t.ticks)
	rate := float64(t.samples) / time.Since(t.since).Seconds()
	t.late++
	if lateness < tooLate || rate < leastRate {
		t.late = 0
	}
	switch {
	case t.late >= lateInARow:
		stretch = min(2*stretch, int(longestStretched/interval))
	case lateness < onTime:
		stretch--
	}
	t.skipped.Store(int32(max(stretch-1, 0))) //nolint:gosec // It is 500 at most.
	t.isBehind.Store(t.late > 0 || stretch > 1)

	if stretch > 1 {
		t.shortages, t.shortAt = t.shortages+1, time.Now()
	} else if time.Since(t.shortAt) > shortageMemory {
		t.shortages = 0
	}
	t.isWarned.Store(t.shortages >= lastingShortage)
}
