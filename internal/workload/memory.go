package workload

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload/history"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// stateWarningLasts gives someone the time to see it.
const stateWarningLasts = time.Hour

// memory is a workload's side of its saved state.
type memory struct {
	key     string
	warning atomic.Pointer[stateWarning]

	mu sync.Mutex
	// unclaimed is what was learned by triggers that have not been called yet, or have expired.
	unclaimed []*statev1.Trigger
}

type stateWarning struct {
	text string
	// until is zero for one that stands.
	until time.Time
}

// warnOfLoss takes an error that completes "the saved state ...".
func (m *memory) warnOfLoss(cause error) {
	warning := &stateWarning{text: fmt.Sprintf("the saved state %s, so this workload learns anew", cause)}
	if errors.Is(cause, state.ErrNewer) {
		warning.text += " and is not saved: upgrade inferscale again, or delete the entry " + m.key
	} else {
		warning.until = time.Now().Add(stateWarningLasts)
	}
	m.warning.Store(warning)
}

// endStandingWarning is for when a newer release's entry has been deleted.
func (m *memory) endStandingWarning() {
	if w := m.warning.Load(); w != nil && w.until.IsZero() {
		m.warning.Store(nil)
	}
}

func (m *memory) warnings(now time.Time) []string {
	if w := m.warning.Load(); w != nil && (w.until.IsZero() || now.Before(w.until)) {
		return []string{w.text}
	}
	return nil
}

// restore takes the history from an entry, and keeps the rest for the triggers to claim.
func (w *Workload) restore(entry []byte) {
	saved, err := state.Decode(entry)
	if err != nil {
		w.memory.warnOfLoss(err)
		return
	}
	isOurs := saved.GetNamespace() == w.Namespace && saved.GetName() == w.Name && saved.GetHistory() != nil
	if !isOurs || w.History.Restore(saved.GetHistory()) != nil {
		w.memory.warnOfLoss(state.ErrDamaged)
		return
	}
	w.memory.mu.Lock()
	defer w.memory.mu.Unlock()
	w.memory.unclaimed = saved.GetTriggers()
}

// restoreLate is for a workload that was first called while the store was away.
func (w *Workload) restoreLate(entry []byte) {
	w.restore(entry)
	for _, t := range w.list() {
		t.mu.Lock()
		if saved := t.claim(t.current); saved != nil && t.decider.IsReplaceable(time.Now()) {
			t.decider = saved
		}
		t.mu.Unlock()
	}
}

// isToldToForget reports an edit of stateGeneration.
func (t *Trigger) isToldToForget() bool {
	return slices.ContainsFunc(t.Workload.list(), func(other *Trigger) bool {
		isEdited := other.Config.StateGeneration != t.Config.StateGeneration && other.Config.Queues() == t.Config.Queues()
		return isEdited && !other.IsSuperseded() && !other.Pinned() && !t.Pinned()
	})
}

// claim returns what was saved of the work that a trigger reads, or nil.
func (t *Trigger) claim(config *trigger.Config) *policy.Decider {
	m := &t.Workload.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	// An edit that was made while inferscale was down shows only as a higher generation.
	if record := &t.Workload.History; t.isToldToForget() || config.StateGeneration > record.Generation() {
		record.Forget(config.StateGeneration)
		m.unclaimed = nil
	}
	work := t.workDigest(config)
	isSameWork := func(saved *statev1.Trigger) bool { return bytes.Equal(saved.GetWork(), work) }
	at := slices.IndexFunc(m.unclaimed, isSameWork)
	if at < 0 {
		return nil
	}
	decider, err := policy.Restore(m.unclaimed[at], &config.Scaling, time.Now())
	m.unclaimed = slices.DeleteFunc(m.unclaimed, isSameWork)
	if err != nil {
		m.warnOfLoss(state.ErrDamaged)
	}
	return decider
}

// workDigest keeps addresses and queries out of the saved state.
func (t *Trigger) workDigest(config *trigger.Config) []byte {
	text := config.Work()
	if target := t.scaleTarget; target != nil {
		text += fmt.Sprintf(" %q %q", target.Kind, target.Name)
	}
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// learned has nothing for a trigger that has been replaced, or has yet to be sampled.
func (t *Trigger) learned() []*statev1.Trigger {
	if t.IsSuperseded() {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	saved := t.decider.Save(&t.current.Scaling)
	if saved == nil {
		return nil
	}
	saved.Work = t.workDigest(t.current)
	return []*statev1.Trigger{saved}
}

// leave keeps what a trigger has learned as it expires.
func (t *Trigger) leave() {
	learned, m := t.learned(), &t.Workload.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unclaimed = append(learned, m.unclaimed...)
}

// encode returns nil if the workload cannot be saved.
func (w *Workload) encode(now time.Time) []byte {
	saved := &statev1.Workload{Namespace: w.Namespace, Name: w.Name, History: w.History.Save()}
	for _, t := range slices.Backward(w.list()) {
		saved.Triggers = append(saved.Triggers, t.learned()...)
	}
	m := &w.memory
	m.mu.Lock()
	m.unclaimed = slices.DeleteFunc(m.unclaimed, func(old *statev1.Trigger) bool {
		return now.Sub(time.Unix(0, old.GetLatestDate())) > history.Day
	})
	saved.Triggers = append(saved.Triggers, m.unclaimed...)
	entry, err := state.Encode(saved, now)
	m.mu.Unlock()
	if errors.Is(err, state.ErrTooLarge) {
		text := fmt.Sprintf("this workload's state %s, so it is not saved: give it fewer triggers", err)
		m.warning.Store(&stateWarning{text, now.Add(2 * saveEvery)})
	}
	return entry
}

// LearningSince is the time of the first sample that the trigger has learned from, or zero.
func (t *Trigger) LearningSince() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.decider.LearningSince()
}
