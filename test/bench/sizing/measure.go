package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"text/tabwriter"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/test/bench/internal/restarts"
)

// bestTuned names the baseline that hindsight chooses.
const bestTuned simulate.Policy = "bestTuned"

// restarted names inferscale with restarts.
const restarted simulate.Policy = "restarted"

// outcome is a scenario's results.
type outcome struct {
	scenario
	by map[simulate.Policy]simulate.Result
}

func (o outcome) ours() simulate.Result { return o.by[simulate.Inferscale] }

// over is inferscale's GPU-hours over a baseline's. Of two best tuned baselines, it takes the cheaper.
func (o outcome) over(policy simulate.Policy) float64 {
	theirs := o.by[policy].GPUHours
	if independent, found := o.reference[string(policy)]; found && policy == bestTuned {
		theirs = min(theirs, independent.GPUHours)
	}
	return o.ours().GPUHours / theirs
}

// overIndependent goes by the independent simulator's best tuned baseline alone, where there is one.
func (o outcome) overIndependent() float64 {
	if independent, found := o.reference[string(bestTuned)]; found {
		return o.ours().GPUHours / independent.GPUHours
	}
	return o.over(bestTuned)
}

// bench runs scenarios.
type bench struct {
	with      setup
	hindsight *hindsight
}

func (b bench) run(s scenario, policies ...simulate.Policy) (outcome, error) {
	o := outcome{s, map[simulate.Policy]simulate.Result{}}
	replay, err := s.replay(b.with)
	for _, policy := range policies {
		switch {
		case err != nil:
		case policy == bestTuned:
			o.by[policy], err = b.hindsight.best(s)
		case policy == restarted:
			interrupted := replay
			interrupted.Settings.RestartEvery = restarts.Every
			o.by[policy], err = interrupted.Run(context.Background(), simulate.Inferscale)
		default:
			o.by[policy], err = replay.Run(context.Background(), policy)
		}
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", s.name, err)
	}
	return o, nil
}

// measure prints a table of a set's results.
func (b bench) measure(set scenarioSet) (all outcomes, err error) {
	if set.name == celerySet {
		b.with.keys = maps.Clone(b.with.keys)
		b.with.keys["redisLayout"] = "celery"
	}
	policies := append([]simulate.Policy{simulate.Inferscale, bestTuned, simulate.RuleOfThumb, simulate.KEDA},
		set.moreBaselines...)
	fmt.Printf("%s: simulated GPU-hours and share of requests within the target\n", set.title)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "scenario\ttarget\t")
	for _, policy := range policies {
		fmt.Fprintf(table, "%s\t\t", policy)
	}
	fmt.Fprint(table, "over bestTuned\t")
	for _, s := range set.scenarios {
		o, err := b.run(s, policies...)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(table, "\n%s\t%gs\t", s.name, s.target)
		for _, policy := range policies {
			fmt.Fprintf(table, "%.1f\t%s\t", o.by[policy].GPUHours, o.by[policy].Percent())
		}
		fmt.Fprintf(table, "%.3f\t", o.over(bestTuned))
		all = append(all, o)
	}
	fmt.Fprint(table, "\n\n")
	return all, table.Flush()
}

type outcomes []outcome

// met counts the scenarios in which a policy met the target.
func (all outcomes) met(policy simulate.Policy) (count int) {
	for _, o := range all {
		if o.by[policy].Met() {
			count++
		}
	}
	return count
}

func (all outcomes) lowest() simulate.Result {
	lowest := all[0].ours()
	for _, o := range all {
		if o.ours().Attainment < lowest.Attainment {
			lowest = o.ours()
		}
	}
	return lowest
}

func (all outcomes) geometricMean(ratio func(outcome) float64) float64 {
	var sum float64
	for _, o := range all {
		sum += math.Log(ratio(o))
	}
	return math.Exp(sum / float64(len(all)))
}

func (all outcomes) over(policy simulate.Policy) float64 {
	return all.geometricMean(func(o outcome) float64 { return o.over(policy) })
}

func (all outcomes) worstOver(policy simulate.Policy) (worst float64) {
	for _, o := range all {
		worst = max(worst, o.over(policy))
	}
	return worst
}
