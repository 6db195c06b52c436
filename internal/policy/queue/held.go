package queue

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
)

const (
	// longestHold is the most that headroom stays for, however many requests miss.
	longestHold = 4 * time.Hour
	// A use of held replicas is remembered for usedMemory, and a waste of them for wastedMemory.
	usedMemory, wastedMemory = 2 * 24 * time.Hour, 15 * 24 * time.Hour
	// What was learned of a peak is taken to hold for peaks of up to heldMargin times its size.
	heldMargin = 2
)

// heldHeadroom keeps the replicas of a peak in case load comes back, and notes whether it does. All are in replicas.
type heldHeadroom struct {
	peaks estimate.Peaks
	// trough is the least need since it last reached what was held.
	trough int
	// used is how far need has climbed back from a trough, whether or not the replicas had been kept for it.
	// wasted is how many stood above the need for a whole trial.
	used, wasted estimate.Peaks
}

// hold keeps the highest need for longer as more of the budget is spent. Once replicas have been kept in vain,
// it keeps only about as many as load has come back for.
func (h *heldHeadroom) hold(in input, needed, voted int) plan.Reserve {
	m, clock := &in.Work.Model, in.Clock
	trial := estimate.Duration(m.Exposure * m.Tuning.HoldSeconds)
	period := min(estimate.Duration(trial.Seconds()*m.Budget.Caution), longestHold)
	if needed <= heldMargin*in.Foreseen {
		// A rise that was foreseen is no sign of another.
		needed = 0
	}
	h.noteUse(max(needed, in.Fleet.Floor), h.peaks.HighestWithin(period, clock), in)
	h.peaks.Record(needed, clock, longestHold)

	peak := h.peaks.HighestWithin(period, clock)
	provided := max(voted, in.Fleet.Floor)
	extra, inVain := peak.Value-provided, 0
	if clock.Evidence-peak.At >= min(trial, period)*9/10 {
		inVain = extra
	}
	h.wasted.Record(inVain, clock, wastedMemory)
	if extra <= heldMargin*h.wasted.Highest().Value {
		extra = min(extra, h.earned())
	}
	if extra <= 0 {
		return plan.Reserve{}
	}
	reason := "the most headroom that load called for in the last " + words.Duration(period.Round(time.Second))
	if provided+extra < peak.Value {
		reason += ", less what load has not come back for"
	}
	return plan.Reserve{Replicas: provided + extra, Reason: reason, Until: clock.WhenEvidence(peak.At + period)}
}

func (h *heldHeadroom) noteUse(needed int, held estimate.Peak, in input) {
	used := min(needed, held.Value) - h.trough
	if (in.Clock.Evidence - held.At).Seconds() < in.Work.Model.Delay() {
		// The pods of that peak would still be starting.
		used = 0
	}
	h.used.Record(used, in.Clock, usedMemory)
	if needed >= held.Value || needed < h.trough {
		h.trough = needed
	}
}

// earned is the most replicas that are kept above the need, after a waste.
func (h *heldHeadroom) earned() int { return heldMargin * h.used.Highest().Value }

// refused is the size of the peaks that are no longer kept, or zero.
func (h *heldHeadroom) refused() int {
	if wasted := h.wasted.Highest().Value; wasted > h.earned() {
		return wasted
	}
	return 0
}
