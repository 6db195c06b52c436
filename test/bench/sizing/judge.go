package main

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/test/bench/internal/restarts"
)

// verdicts judges the sets that were run.
type verdicts struct {
	// results is by the name of the set.
	results map[string]outcomes
	sweeps  []sweep
	failed  bool
}

// summarize gives geometric means.
func (v *verdicts) summarize(sets []scenarioSet) {
	for _, set := range sets {
		if all := v.results[set.name]; all != nil {
			fmt.Printf("%s: target met in %d of %d (rule of thumb %d, KEDA %d), lowest %s; GPU-hours over bestTuned "+
				"%.3f (at worst %.3f), the rule of thumb %.3f, KEDA %.3f\n", set.title, all.met(simulate.Inferscale), len(all),
				all.met(simulate.RuleOfThumb), all.met(simulate.KEDA), all.lowest().Percent(),
				all.over(bestTuned), all.worstOver(bestTuned), all.over(simulate.RuleOfThumb), all.over(simulate.KEDA))
		}
	}
	fmt.Println()
}

func (v *verdicts) judge() error {
	v.judgeAgainstHindsight(standardSet)
	v.judgeAgainstHindsight(crossCheckSet)
	if all := v.results[standardSet]; all != nil {
		v.atMost("standard: GPU-hours over default KEDA's", all.over(simulate.KEDA), 0.6)
		idle := func(o outcome) float64 { return o.ours().IdleGPUHours / o.by[simulate.CPU].IdleGPUHours }
		v.atMost("standard: idle GPU-hours over CPU scaling's", all.geometricMean(idle), 0.3)
	}
	if all := v.results[crossCheckSet]; all != nil {
		v.judgeSimulator(all)
	}
	if all := v.results[mixedSet]; all != nil {
		v.inTime(mixedSet, all)
		v.atMost("mixed: GPU-hours over default KEDA's", all.over(simulate.KEDA), 0.7)
		v.towards("mixed: the same, at worst", all.worstOver(simulate.KEDA), 0.75, 0.7)
	}
	if all := v.results[hourSet]; all != nil {
		v.inTime(hourSet, all)
		v.atMost("hour: GPU-hours over default KEDA's, at worst", all.worstOver(simulate.KEDA), 1.5)
	}
	if all := v.results[variationsSet]; all != nil {
		v.towardsInTime(variationsSet, all, 1, 0.989)
		v.towards("variations: GPU-hours over the cheapest bestTuned", all.over(bestTuned), 1.08, 1.05)
	}
	if all := v.results[heldOutSet]; all != nil {
		v.inTime(heldOutSet, all)
		v.atMost("held-out: GPU-hours over the cheapest bestTuned", all.over(bestTuned), 1.05)
		v.atMost("held-out: the same, at worst", all.worstOver(bestTuned), 1.26)
		v.judgeRestarts(all)
	}
	if all := v.results[celerySet]; all != nil {
		v.towardsInTime(celerySet, all, 1, 0.988)
		v.atMost("celery: GPU-hours over the cheapest bestTuned", all.over(bestTuned), 1.05)
	}
	for _, o := range v.results[surpriseSet] {
		v.atMost(o.name+": GPU-hours over default KEDA's", o.over(simulate.KEDA), 1)
		v.atMost(o.name+": points below default KEDA", 100*(o.by[simulate.KEDA].Attainment-o.ours().Attainment), 1)
	}
	for _, s := range v.sweeps {
		rise, cliff := s.steps()
		v.towards(s.name+": a looser target's GPU-hours over a tighter one's", rise, 1.06, 1.02)
		v.towards(s.name+": a target's GPU-hours over those of one 7% looser", cliff, 1.35, 1.25)
	}
	if v.failed {
		return errors.New("a figure is beyond its limit: see the lines marked FAILED")
	}
	return nil
}

func (v *verdicts) judgeRestarts(all outcomes) {
	var effect restarts.Effect
	for _, o := range all {
		effect.Add(o.ours(), o.by[restarted])
	}
	v.tell(effect.IsSmall(), effect.IsSmall(), "held-out: "+effect.String())
}

// judgeAgainstHindsight takes one version of the standard scenarios together with the bursty days.
func (v *verdicts) judgeAgainstHindsight(name string) {
	if v.results[name] == nil {
		return
	}
	all, isCrossCheck := slices.Concat(v.results[name], v.results[burstySet]), name == crossCheckSet
	if v.results[burstySet] != nil {
		name += " and " + burstySet
	}
	v.inTime(name, all)
	if isCrossCheck {
		v.atMost(name+": GPU-hours over the independent bestTuned", all.geometricMean(outcome.overIndependent), 1.05)
	}
	v.towards(name+": GPU-hours over the cheapest bestTuned", all.over(bestTuned), 1.10, 1.05)
	v.towards(name+": the same, at worst", all.worstOver(bestTuned), 1.5, 1.35)
}

// towards fails the run beyond a limit, which guards what has been reached, and reports on a goal below it.
func (v *verdicts) towards(what string, figure, limit, goal float64) {
	text := fmt.Sprintf("%s: %.3f, against a goal of %.2f and a limit of %.2f", what, figure, goal, limit)
	v.tell(figure <= goal, figure <= limit, text)
}

// judgeSimulator holds the simulator and the search to the independent figures.
func (v *verdicts) judgeSimulator(all outcomes) {
	overReference := func(o outcome, policy simulate.Policy) float64 {
		return o.by[policy].GPUHours / o.reference[string(policy)].GPUHours
	}
	for _, policy := range []simulate.Policy{simulate.KEDA, simulate.Static} {
		var worst float64
		for _, o := range all {
			worst = max(worst, math.Abs(overReference(o, policy)-1))
		}
		v.atMost(fmt.Sprintf("cross-check: share by which %s differs, at worst", policy), worst, 0.05)
	}
	search := all.geometricMean(func(o outcome) float64 { return overReference(o, bestTuned) })
	v.atMost("cross-check: this search's bestTuned over the independent one", search, 1.02)
}

func (v *verdicts) inTime(name string, all outcomes) { v.towardsInTime(name, all, 0, 0) }

// towardsInTime has the goal that every scenario is met. It fails the run if more than mostLate are not, or if
// one has less than leastShare of its requests in time.
func (v *verdicts) towardsInTime(name string, all outcomes, mostLate int, leastShare float64) {
	met, lowest := all.met(simulate.Inferscale), all.lowest()
	text := fmt.Sprintf("%s: 99%% within the target in %d of %d, lowest %s", name, met, len(all), lowest.Percent())
	v.tell(met == len(all), met >= len(all)-mostLate && lowest.Attainment >= leastShare, text)
}

func (v *verdicts) atMost(what string, figure, limit float64) {
	isMet := figure <= limit
	v.tell(isMet, isMet, fmt.Sprintf("%s: %.3f, against at most %.2f", what, figure, limit))
}

func (v *verdicts) tell(meetsGoal, isWithinLimit bool, text string) {
	verdict := "met"
	switch {
	case !isWithinLimit:
		verdict, v.failed = "FAILED", true
	case !meetsGoal:
		verdict = "missed"
	}
	fmt.Printf("%-8s %s\n", verdict, text)
}
