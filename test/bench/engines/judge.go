package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/test/bench/internal/restarts"
)

// goal is the share of requests that must meet both targets.
const goal = 0.99

// verdict says whether a target was met. One that is not required is a goal to work towards.
type verdict struct {
	isRequired, isMet bool
	text              string
}

type verdicts []verdict

func (v *verdicts) require(isMet bool, format string, args ...any) {
	*v = append(*v, verdict{true, isMet, fmt.Sprintf(format, args...)})
}

func (v *verdicts) hope(isMet bool, format string, args ...any) {
	*v = append(*v, verdict{false, isMet, fmt.Sprintf(format, args...)})
}

// bar is what a group of scenarios must come up to.
type bar struct {
	// met reach the goal, and none has a smaller share of requests in time than lowest.
	met    int
	lowest float64
	// cost is the geometric mean over the tuned cost, and highest that of any one scenario.
	cost, highest float64
}

// aims are the targets, and limits a little worse than what has been reached.
var (
	aims = map[group]bar{
		reference: {met: 9, lowest: 0.985, cost: 1.08},
		bent:      {met: 7, lowest: goal, cost: 1.10, highest: 1.25},
	}
	limits = map[group]bar{
		reference:  {met: 9, lowest: 0.982, cost: 1.11, highest: 1.35},
		bent:       {met: 7, lowest: goal, cost: 1.10, highest: 1.32},
		variations: {met: 13, lowest: 0.985, cost: 1.06, highest: 1.28},
		heldOut:    {met: 9, lowest: 0.98, cost: 1.02, highest: 1.28},
	}
)

func (v *verdicts) judge(group group, outcomes []outcome) {
	if group == unreachable {
		v.judgeWarnings(outcomes)
		return
	}
	if group == days {
		v.judgeDays(outcomes)
		return
	}
	reached, falseAlarms := bar{lowest: 1, cost: geometricMean(outcomes, outcome.cost)}, 0
	for _, o := range outcomes {
		if o.ours.Attainment >= goal {
			reached.met++
		}
		reached.lowest = min(reached.lowest, o.ours.Attainment)
		reached.highest = max(reached.highest, o.cost())
		if _, called := o.calledUnreachable(); called {
			falseAlarms++
		}
	}
	v.require(falseAlarms == 0, "%s: no reachable target is called unreachable: %d were", group, falseAlarms)
	if group == reference {
		var effect restarts.Effect
		for _, o := range outcomes {
			effect.Add(o.ours, o.restarted)
		}
		v.require(effect.IsSmall(), "%s: %s", group, &effect)
	}
	reached.compare(limits[group], string(group)+", limit", v.require)
	if aim, hasAim := aims[group]; hasAim {
		reached.compare(aim, string(group)+", aim", v.hope)
	}
	if group == reference {
		v.judgeBaselines(outcomes)
	}
}

func (b bar) compare(want bar, label string, say func(isMet bool, format string, args ...any)) {
	say(b.met >= want.met, "%s: 99%% good in at least %d: %d", label, want.met, b.met)
	say(b.lowest >= want.lowest, "%s: none below %.1f%%: %.2f%%", label, 100*want.lowest, 100*b.lowest)
	say(b.cost <= want.cost, "%s: at most %.2f of the tuned cost: %.3f", label, want.cost, b.cost)
	if want.highest > 0 {
		say(b.highest <= want.highest, "%s: none above %.2f of it: %.3f", label, want.highest, b.highest)
	}
}

// judgeBaselines checks this simulator against the other one, wherever that one's KEDA meets the goal.
func (v *verdicts) judgeBaselines(outcomes []outcome) {
	var hoursOff, pointsOff float64
	for _, o := range outcomes {
		if o.LoadTest.Attainment >= goal {
			hoursOff = max(hoursOff, math.Abs(o.keda.GPUHours/o.LoadTest.Hours-1))
			pointsOff = max(pointsOff, 100*math.Abs(o.keda.Attainment-o.LoadTest.Attainment))
		}
	}
	const agreement = "reference: keda within %d%% and half a point of the other simulator's: at worst %.1f%% and %.2f"
	v.require(hoursOff <= 0.10 && pointsOff <= 0.5, agreement, 10, 100*hoursOff, pointsOff)
	v.hope(hoursOff <= 0.07 && pointsOff <= 0.5, agreement, 7, 100*hoursOff, pointsOff)

	keda := geometricMean(outcomes, func(o outcome) float64 { return o.keda.GPUHours / o.TunedHours })
	llmd := geometricMean(outcomes, func(o outcome) float64 { return o.llmd.GPUHours / o.TunedHours })
	fmt.Printf("keda uses %.3f of the tuned cost, and llmd %.3f\n\n", keda, llmd)
}

func (v *verdicts) judgeDays(outcomes []outcome) {
	for _, o := range outcomes {
		if o.Schedule == nil {
			// With no pattern to find, it must do as well as it would with no forecast.
			isAsGood := o.ours.GPUHours <= 1.02*o.reactive.GPUHours && o.ours.Attainment >= o.reactive.Attainment-0.001
			v.require(isAsGood, "%s: within 2%% and 0.1 points of no forecast: %.1f with %s, against %.1f with %s",
				o.Name, o.ours.GPUHours, o.ours.Percent(), o.reactive.GPUHours, o.reactive.Percent())
			continue
		}
		v.require(o.cost() <= 0.45 && o.ours.Attainment >= goal,
			"%s: 99%% good at no more than 0.45 of the tuned cost: %s at %.3f", o.Name, o.ours.Percent(), o.cost())
		overCron := o.ours.GPUHours / o.cron.GPUHours
		v.hope(overCron <= 1.25, "%s: at most 1.25 of the cost of KEDA with a cron trigger: %.3f", o.Name, overCron)
	}
}

func (v *verdicts) judgeWarnings(outcomes []outcome) {
	for _, o := range outcomes {
		after, called := o.calledUnreachable()
		v.require(called && after <= 15*time.Minute && o.cost() <= 2,
			"%s: a warning within 15 minutes, at no more than twice a reachable target's cost", o.Name)
	}
}

// print returns an error for a required target that was missed, if the run is binding.
func (v *verdicts) print(isBinding bool) (failure error) {
	for _, verdict := range *v {
		word := "met"
		switch {
		case !verdict.isMet && verdict.isRequired && isBinding:
			word, failure = "FAILED", errors.New("a figure is beyond its limit: see the lines marked FAILED")
		case !verdict.isMet:
			word = "missed"
		}
		fmt.Printf("%-8s %s\n", word, verdict.text)
	}
	return failure
}

func geometricMean(outcomes []outcome, of func(outcome) float64) float64 {
	sum := 0.0
	for _, o := range outcomes {
		sum += math.Log(of(o))
	}
	return math.Exp(sum / float64(len(outcomes)))
}
