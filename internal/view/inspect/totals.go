package inspect

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/workload"
	"github.com/inferscale/inferscale/internal/workload/history"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// TotalsOf adds up the workloads' last day. A figure that a workload lacks is left out, and not taken for zero.
func TotalsOf(workloads []Workload) *inferscalev1.Totals {
	totals := &inferscalev1.Totals{Workloads: count(len(workloads))}
	var judged history.Score
	fleets := map[fleetKey]history.Score{}
	for _, w := range workloads {
		day := w.History.LastDay()
		if day.Has&history.HasLate != 0 && day.JudgedRequests > 0 {
			judged.JudgedRequests += day.JudgedRequests
			judged.Late += day.Late
			judged.Has |= day.Has
			totals.WorkloadsWithTarget++
		}
		// Entries of the workloads file may share a fleet, which then counts once, at their highest answer.
		if other, isShared := fleets[w.fleetKey()]; !isShared || day.DesiredSeconds > other.DesiredSeconds {
			fleets[w.fleetKey()] = day
		}
	}
	for _, w := range workloads {
		day, isLeft := fleets[w.fleetKey()]
		if !isLeft {
			continue
		}
		delete(fleets, w.fleetKey())
		score := scoreView(day)
		if score.GpuHours != nil {
			totals.GpuHours = new(totals.GetGpuHours() + score.GetGpuHours())
			totals.WorkloadsWithGpuHours++
		}
		switch {
		case score.ReplicaHours == nil:
		case w.Shown[0].Pinned():
			asked := day.DesiredSeconds / 3600
			totals.AgainstWhatRan = addSaving(totals.GetAgainstWhatRan(), score, score.GetReplicaHours(), asked)
		default:
			fixed := score.GetFixedFleetHours()
			totals.AgainstFixedFleet = addSaving(totals.GetAgainstFixedFleet(), score, fixed, score.GetReplicaHours())
		}
	}
	share := scoreView(judged)
	totals.WithinTarget, totals.LateRequests, totals.Basis = share.WithinTarget, share.LateRequests, share.GetBasis()
	return totals
}

// fleetKey has a name for a KEDA object, or else a target.
type fleetKey struct {
	namespace, name string
	target          workload.ScaleTarget
}

func (w Workload) fleetKey() fleetKey {
	if target := w.Shown[0].ScaleTarget(); target != nil {
		return fleetKey{namespace: w.Namespace, target: *target}
	}
	return fleetKey{namespace: w.Namespace, name: w.Name}
}

// addSaving adds one workload's baseline and cost, in replica-hours, to a sum that may be nil.
func addSaving(sum *inferscalev1.Saving, score *inferscalev1.Score, baseline, cost float64) *inferscalev1.Saving {
	if sum == nil {
		sum = new(inferscalev1.Saving)
	}
	saved := baseline - cost
	sum.Workloads++
	sum.BaselineReplicaHours += baseline
	sum.SavedReplicaHours += saved
	// Only replicas that ran show how many GPUs each one has.
	if score.GetGpuHours() > 0 && score.GetReplicaHours() > 0 {
		sum.SavedGpuHours = new(sum.GetSavedGpuHours() + saved*score.GetGpuHours()/score.GetReplicaHours())
		sum.WorkloadsWithGpuHours++
	}
	return sum
}

// TotalFacts tells the totals. It returns nothing for no workloads.
func TotalFacts(t *inferscalev1.Totals) []Fact {
	all := t.GetWorkloads()
	if all == 0 {
		return nil
	}
	gpus, share := "not known: no pod was seen to ask for a GPU", "not known: no request has been judged"
	if t.GpuHours != nil {
		gpus = tellHours(t.GpuHours) + tellPart(t.GetWorkloadsWithGpuHours(), all)
	}
	if t.WithinTarget != nil {
		share = tellShare(t.GetWithinTarget(), t.GetLateRequests(), t.GetBasis()) + tellPart(t.GetWorkloadsWithTarget(), all)
	}
	facts := []Fact{{Label: "GPU-hours", Text: gpus}, {Label: "Within target", Text: share}}
	if saving := t.GetAgainstFixedFleet(); saving != nil {
		facts = append(facts, Fact{Label: "Saved", Text: tellSaving(saving, "a fixed fleet at the peak", all)})
	}
	if saving := t.GetAgainstWhatRan(); saving != nil {
		facts = append(facts, Fact{Label: "Would save", Text: tellSaving(saving, "what ran in shadow mode", all)})
	}
	if t.GetAgainstFixedFleet() == nil && t.GetAgainstWhatRan() == nil {
		facts = append(facts, Fact{Label: "Saved", Text: "not known: no workload's replicas could be counted"})
	}
	return facts
}

// tellPart says how many workloads a figure is of, unless it is of all.
func tellPart(part, all int32) string {
	if part == all {
		return ""
	}
	return fmt.Sprintf(", in %d of %s", part, words.Counted(int(all), "workload"))
}

func tellSaving(s *inferscalev1.Saving, baseline string, all int32) string {
	text := tellHours(&s.SavedReplicaHours) + " replica-hours"
	if s.GetBaselineReplicaHours() > 0 {
		text += fmt.Sprintf(" (%.0f%%)", 100*s.GetSavedReplicaHours()/s.GetBaselineReplicaHours())
	}
	text += " against " + baseline + tellPart(s.GetWorkloads(), all)
	if s.SavedGpuHours != nil {
		text += "; " + tellHours(s.SavedGpuHours) + " GPU-hours"
		if s.GetWorkloadsWithGpuHours() < s.GetWorkloads() {
			text += fmt.Sprintf(" in %d of those", s.GetWorkloadsWithGpuHours())
		}
	}
	return text
}
