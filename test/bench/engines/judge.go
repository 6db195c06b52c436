package main

import (
	"errors"
	"fmt"
	"math"
	"time"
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

func (v *verdicts) judge(group group, outcomes []outcome) {
	if group == unreachable {
		v.judgeWarnings(outcomes)
		return
	}
	met, lowest, falseAlarms := 0, outcomes[0].ours, 0
	for _, o := range outcomes {
		if o.ours.Attainment >= goal {
			met++
		}
		if o.ours.Attainment < lowest.Attainment {
			lowest = o.ours
		}
		if _, called := o.calledUnreachable(); called {
			falseAlarms++
		}
	}
	cost := geometricMean(outcomes, outcome.cost)
	v.require(falseAlarms == 0, "%s: no reachable target is called unreachable: %d were", group, falseAlarms)

	const attainment = "%s: 99%% good in all: %d of %d, lowest %s, at %.3f of the tuned cost"
	if group == heldOut {
		v.hope(met == len(outcomes), attainment, group, met, len(outcomes), lowest.Percent(), cost)
		v.require(met >= len(outcomes)-1 && lowest.Attainment >= 0.986,
			"held out: at most one is not met, and none is below 98.6%%: %d, lowest %s", len(outcomes)-met, lowest.Percent())
		v.require(cost <= 1.06, "held out: at most 1.06 of the tuned cost: %.3f", cost)
		return
	}
	v.require(met == len(outcomes), attainment, group, met, len(outcomes), lowest.Percent(), cost)
	v.require(cost <= 1.12, "%s: at most 1.12 of the tuned cost: %.3f", group, cost)
	if group == reference {
		v.hope(cost <= 1.05, "reference: at most 1.05 of the tuned cost: %.3f", cost)
		v.judgeBaselines(outcomes)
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
