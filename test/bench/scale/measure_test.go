//go:build e2e

package scale

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const mebibyte = 1 << 20

// usage is what a process has used up to a moment.
type usage struct {
	at                   time.Time
	cpuSeconds           float64
	residentMiB, peakMiB float64
}

func usageOf(b *testing.B, pid int) usage {
	process, err := procfs.NewProc(pid)
	rig.Must(b, err)
	stat, err := process.Stat()
	rig.Must(b, err)
	status, err := process.NewStatus()
	rig.Must(b, err)
	return usage{
		at: time.Now(), cpuSeconds: stat.CPUTime(),
		residentMiB: float64(status.VmRSS) / mebibyte, peakMiB: float64(status.VmHWM) / mebibyte,
	}
}

func (u usage) coresSince(earlier usage) float64 {
	return (u.cpuSeconds - earlier.cpuSeconds) / u.at.Sub(earlier.at).Seconds()
}

// outcome sums up some checks.
type outcome struct {
	made, failed int
	firstFailure error
}

// tally counts checks that several goroutines make.
type tally struct {
	mu      sync.Mutex
	outcome outcome
}

func (t *tally) add(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome.made++
	if err == nil {
		return
	}
	t.outcome.failed++
	if t.outcome.firstFailure == nil {
		t.outcome.firstFailure = err
	}
}

// take returns the outcome so far, and starts again.
func (t *tally) take() outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.outcome
	t.outcome = outcome{}
	return taken
}

// p99 is in seconds. Of no samples it is NaN, which meets no target.
func p99(samples []time.Duration) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	slices.Sort(samples)
	return samples[len(samples)*99/100].Seconds()
}

// background runs a loop until the benchmark ends.
func background(b *testing.B, loop func(ctx context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { loop(b.Context()) })
	b.Cleanup(running.Wait)
}

// repeat calls step now and then once a period, until ctx ends. Steps that fall behind are dropped.
func repeat(ctx context.Context, period time.Duration, step func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for ctx.Err() == nil {
		step()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}
