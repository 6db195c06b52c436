package main

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/test/bench/internal/resample"
)

const nights = 28

// batch is jobs of about 30 s that arrive over five minutes.
type batch struct {
	// start is in seconds since midnight.
	start float64
	jobs  int
}

// nightly has four weeks of batches, with a target of three minutes and a cold start of five.
func nightly(name string, of func(night int) batch) scenario {
	random := seeded(61)
	var requests []trace.Request
	for night := range nights {
		b := of(night)
		for range b.jobs {
			arrival := float64(night*day) + b.start + 300*random.Float64()
			requests = append(requests, trace.Request{Arrival: arrival, Duration: 30 * (0.8 + 0.4*random.Float64())})
		}
	}
	resample.Sort(requests)
	return newScenario(name, requests, 180, 300, 0.2, 1, 0).lasting(nights * day)
}

// dayScenario is load that recurs, or seems to.
type dayScenario struct {
	scenario
	// lostNights may be missed, and mostCost is the limit of the GPU-hours over default KEDA's.
	lostNights, mostCost float64
}

func (l *library) days() []dayScenario {
	usual, random := batch{2 * hour, 200}, rand.New(rand.NewPCG(62, 0))
	unless := func(differs func(night int) bool, other batch) func(int) batch {
		return func(night int) batch {
			if differs(night) {
				return other
			}
			return usual
		}
	}
	never := func(int) bool { return false }
	fromThirdWeek := func(night int) bool { return night >= 14 }
	isDayOff := func(night int) bool { return night%7 >= 5 || night == 14 }
	onTrickle := nightly("on-a-trickle", unless(never, batch{}))
	onTrickle.requests = append(onTrickle.requests,
		simulate.Synthetic(63, nights*24*time.Hour, 0.002, func(float64) float64 { return 0.002 }, 30, 0.1)...)
	resample.Sort(onTrickle.requests)
	return []dayScenario{
		{nightly("nightly", unless(never, batch{})), 2, 1.25},
		{nightly("random-hour", func(int) batch { return batch{23 * hour * random.Float64(), 200} }), nights, 1.25},
		{nightly("wanders", func(int) batch { return batch{2*hour + 900*random.Float64(), 200} }), 4, 1.25},
		{nightly("stops", unless(fromThirdWeek, batch{})), 2, 1.25},
		{nightly("hour-later", unless(fromThirdWeek, batch{3 * hour, 200})), 3, 1.25},
		{nightly("hour-earlier", unless(fromThirdWeek, batch{1 * hour, 200})), 3, 1.25},
		{nightly("moves-to-noon", unless(fromThirdWeek, batch{12 * hour, 200})), 4, 1.25},
		{nightly("doubles", unless(fromThirdWeek, batch{2 * hour, 400})), 3, 1.25},
		{nightly("mondays", unless(func(night int) bool { return night%7 != 0 }, batch{})), 2, 1.25},
		{nightly("weekdays-holiday", unless(isDayOff, batch{})), 2, 1.25},
		{onTrickle, 3, 1.25},
		{newScenario("genai", l.genai, 180, 180, 0.2, 1, 0), 0, 0},
		{newScenario("genai", l.genai, 360, 240, 0, 1, 0), 0, 0},
	}
}

// dayOutcome is a scenario's results. reactive is inferscale with no forecast.
type dayOutcome struct {
	dayScenario
	ours, reactive, keda simulate.Result
}

func (b bench) measureDays(scenarios []dayScenario) (all []dayOutcome, err error) {
	fmt.Println("Load that recurs: simulated GPU-hours and share of requests within the target")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "scenario\tinferscale\t\tno forecast\t\tkeda\t\tover keda\twarned\t")
	reactive := b
	reactive.with.keys = maps.Clone(b.with.keys)
	reactive.with.keys["forecast"] = "off"
	for _, s := range scenarios {
		with, err := b.run(s.scenario, simulate.Inferscale, simulate.KEDA)
		if err != nil {
			return nil, err
		}
		without, err := reactive.run(s.scenario, simulate.Inferscale)
		if err != nil {
			return nil, err
		}
		o := dayOutcome{s, with.ours(), without.ours(), with.by[simulate.KEDA]}
		fmt.Fprintf(table, "%s\t", s.name)
		for _, result := range []simulate.Result{o.ours, o.reactive, o.keda} {
			fmt.Fprintf(table, "%.1f\t%s\t", result.GPUHours, result.Percent())
		}
		fmt.Fprintf(table, "%.3f\t%t\t\n", o.ours.GPUHours/o.keda.GPUHours, o.wasWarned())
		all = append(all, o)
	}
	fmt.Fprintln(table)
	return all, table.Flush()
}

func (o dayOutcome) wasWarned() bool {
	return slices.ContainsFunc(o.ours.Warnings, func(w simulate.Warning) bool { return w.Text == plan.WarnBursts })
}

func late(result simulate.Result, requests []trace.Request) float64 {
	return (1 - result.Attainment) * float64(len(requests))
}

func (v *verdicts) judgeDays(b bench, all []dayOutcome) error {
	for _, o := range all {
		if o.mostCost == 0 {
			v.atMost(o.name+": GPU-hours over those with no forecast", o.ours.GPUHours/o.reactive.GPUHours, 1.02)
			continue
		}
		v.atMost(o.name+": GPU-hours over default KEDA's", o.ours.GPUHours/o.keda.GPUHours, o.mostCost)
		if o.lostNights == nights {
			v.tell(o.wasWarned(), o.wasWarned(), o.name+": a warning names the remedy")
			continue
		}
		v.atMost(o.name+": late jobs, in usual batches", late(o.ours, o.requests)/200, o.lostNights+0.25)
	}
	return v.judgeThirdNight(b, all[0])
}

// judgeThirdNight takes the first two nights off the whole run, and sets that beside a cron trigger.
func (v *verdicts) judgeThirdNight(b bench, o dayOutcome) error {
	start := o.scenario
	start.requests, start.until = hours(o.requests, 0, 48), 0
	first, err := b.run(start, simulate.Inferscale)
	if err != nil {
		return err
	}
	lateSince := late(o.ours, o.requests) - late(first.ours(), start.requests)
	v.atMost(o.name+": percent late overall", 100*(1-o.ours.Attainment), 10)
	v.atMost(o.name+": percent late from the third night", 100*lateSince/float64(len(o.requests)-len(start.requests)), 1)

	replay, err := o.replay(setup{})
	if err != nil {
		return err
	}
	// The window opens in time for the slowest start, and closes with the last arrival.
	window := simulate.CronWindow{From: 113 * time.Minute, Until: 125 * time.Minute, Every: 24 * time.Hour}
	cron := simulate.Result{GPUHours: math.Inf(1)}
	for window.Replicas = 10; window.Replicas <= 40; window.Replicas += 2 {
		replay.Settings.Cron = []simulate.CronWindow{window}
		result, err := replay.Run(context.Background(), simulate.Cron)
		if err != nil {
			return err
		}
		if result.Met() && result.GPUHours < cron.GPUHours {
			cron = result
		}
	}
	v.atMost(fmt.Sprintf("%s: GPU-hours over the %.1f of KEDA with a cron trigger", o.name, cron.GPUHours),
		o.ours.GPUHours/cron.GPUHours, 1.25)
	return nil
}
