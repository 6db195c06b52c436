package workload

import (
	"context"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// oneZeroing is how far apart the signs of one zeroing may be seen: KEDA's word, the count and the pods.
	oneZeroing = 10 * time.Second
	// zeroingWarningLasts gives someone the time to see it.
	zeroingWarningLasts = time.Hour

	zeroingWarning = "KEDA took the fleet to zero while it was active, which stops busy pods. " +
		"inferscale prevents that where it may patch the ScaledObject, and the annotation " +
		"autoscaling.keda.sh/force-activation is left to it. Otherwise raise cooldownPeriod"
)

// keepAwake makes KEDA go to zero only on this trigger's word, and wakes a fleet that it has zeroed anyway.
// An entry of the workloads file has no say in what KEDA does.
func (l *loop) keepAwake(ctx context.Context, previous, next *Snapshot) {
	t, decision := l.trigger, &next.Decision
	if l.target == nil || t.Pinned() {
		return
	}
	wish := signal.NoWish
	switch {
	case !t.wasJustAsked() || next.Invalid != nil:
	case decision.Active:
		wish = signal.StayAwake
	case decision.Fault == "":
		wish = signal.Sleep
	}

	fleet := &next.Observation.Fleet
	switch {
	case fleet.Paused, !decision.Active && previous != nil && previous.Decision.Active:
		t.Workload.zeroings.expectZero()
	case wish == signal.StayAwake && fleet.State == signal.Known && fleet.SleepsOnOurWord:
		if t.Workload.zeroings.observe(next.At, fleet) {
			t.pushWake()
		}
	}
	if t.Workload.zeroings.isRecent(next.At) {
		decision.Warnings = append(decision.Warnings, zeroingWarning)
	}

	if err := l.target.KeepAwake(ctx, wish); err != nil {
		decision.Warnings = append(decision.Warnings, err.Error())
	}
}

// wasJustAsked ends soon after KEDA has moved on. Replicas that are denied the election would otherwise undo
// each other's writes.
func (t *Trigger) wasJustAsked() bool {
	hasStream, hadStream := t.streamHistory()
	if hadStream {
		return hasStream || time.Since(t.LastAsked()) < streamSupersededAfter
	}
	return time.Since(t.LastAsked()) < supersededAfter
}

// zeroings counts the times that KEDA took an active fleet to zero. It belongs to the workload, since
// that happens most often as an edit replaces one trigger by another.
type zeroings struct {
	mu    sync.Mutex
	count int
	last  time.Time
	// wanted and ready are from the last sample at which the workload was active.
	wanted, ready int
}

// observe takes the fleet of an active workload, and reports whether it has just been zeroed.
func (z *zeroings) observe(now time.Time, fleet *signal.Fleet) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	hasShrunk := z.wanted > 0 && (fleet.Wanted < z.wanted || fleet.Ready < z.ready)
	z.wanted, z.ready = fleet.Wanted, fleet.Ready
	// KEDA often wakes the fleet again before the next sample, and then only its own word tells.
	wasAtZero := fleet.Wanted == 0 || now.Sub(fleet.DeactivatedAt) < oneZeroing
	if !hasShrunk || !wasAtZero || now.Sub(z.last) < oneZeroing {
		return false
	}
	z.count++
	z.last = now
	return true
}

// expectZero is for a workload that has gone to sleep, or is paused.
func (z *zeroings) expectZero() {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.wanted, z.ready = 0, 0
}

func (z *zeroings) isRecent(now time.Time) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	return now.Sub(z.last) < zeroingWarningLasts
}

// Zeroings is how often KEDA has taken the workload to zero while it was active.
func (w *Workload) Zeroings() int {
	w.zeroings.mu.Lock()
	defer w.zeroings.mu.Unlock()
	return w.zeroings.count
}
