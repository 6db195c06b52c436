package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/inferscale/inferscale/internal/policy/queue"
	"github.com/inferscale/inferscale/internal/simulate"
)

const (
	// A fit tries hundreds of settings, so it runs only the last fitLength seconds of a longer scenario.
	fitLength = 3 * day
	// Misses are free up to safeMisses, which leaves other workloads a margin under 1%.
	safeMisses = 0.008
	// With 1% of misses, a scenario counts as if it had cost missPenalty times as much.
	missPenalty = 3
	// A step must save leastGain of one scenario's GPU-hours. It is given up once it has lost hopelessLoss.
	leastGain, hopelessLoss = 0.05, 0.6
)

// constant is a field of the tuning, with the range that it may take and its first step.
type constant struct {
	name            string
	value           *float64
	low, high, step float64
}

func constantsOf(t *queue.Tuning) []constant {
	return []constant{
		{"SpareReplicas", &t.SpareReplicas, 1, 3, 0.2},
		{"HeadroomShare", &t.HeadroomShare, 0.5, 1.5, 0.04},
		{"SurgeSlacks", &t.SurgeSlacks, 0.5, 6, 0.4},
		{"HoldSeconds", &t.HoldSeconds, 300, 3600, 400},
		{"MostCaution", &t.MostCaution, 1, 6, 0.8},
		{"PlannedSpending", &t.PlannedSpending, 0.2, 0.8, 0.1},
		{"PressureRange", &t.PressureRange, 0.1, 0.8, 0.1},
		{"SlackCut", &t.SlackCut, 0, 0.6, 0.1},
		{"UsableTarget", &t.UsableTarget, 0.8, 1, 0.02},
		{"ExposureStart", &t.ExposureStart, 0.5, 2, 0.2},
		{"ExposureSlope", &t.ExposureSlope, 0.2, 3, 0.4},
		{"Grace", &t.Grace, 0, 1, 0.08},
		{"WakeShare", &t.WakeShare, 0.05, 0.8, 0.1},
	}
}

// trial is a scenario that the constants are fitted on.
type trial struct {
	scenario
	// freeMisses is the share of its requests that may miss at no penalty.
	freeMisses float64
	// loss is the one under the best tuning so far.
	loss float64
}

// trials leaves out the held-out draws, the sweeps and the independent simulator's scenarios.
func (b bench) trials(l *library) (all []trial, err error) {
	for _, s := range slices.Concat(l.standard(), l.burstyDays(), mixedLengths(), hoursADay(), l.variations()) {
		all = append(all, trial{scenario: s.last(fitLength), freeMisses: safeMisses})
	}
	// No scaler meets these targets, and the aim is to stay close to KEDA.
	for _, s := range l.surpriseSteps() {
		o, err := b.run(s, simulate.KEDA)
		if err != nil {
			return nil, err
		}
		all = append(all, trial{scenario: s, freeMisses: safeMisses + 1 - o.by[simulate.KEDA].Attainment})
	}
	// Mixing the kinds shows early on that a step is hopeless.
	seeded(1).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all, nil
}

// lossOf is the logarithm of the GPU-hours, with a penalty for misses. That grows ever more slowly, so that
// a target which is out of reach does not rule the fit.
func (b bench) lossOf(t trial) (float64, error) {
	o, err := b.run(t.scenario, simulate.Inferscale)
	if err != nil {
		return 0, err
	}
	excess := max(1-o.ours().Attainment-t.freeMisses, 0) / (1 - simulate.Goal - safeMisses)
	return math.Log(o.ours().GPUHours) + math.Log(missPenalty)*math.Log2(1+excess*excess), nil
}

// fit steps one constant at a time from those in use, and halves the steps after each round.
func (b bench) fit(l *library, rounds int) error {
	trials, err := b.trials(l)
	if err != nil {
		return err
	}
	b.with.tuning = new(queue.Fitted())
	for i := range trials {
		if trials[i].loss, err = b.lossOf(trials[i]); err != nil {
			return err
		}
	}
	constants := constantsOf(b.with.tuning)
	for round := range rounds {
		for _, c := range constants {
			if err := b.step(trials, c, math.Ldexp(c.step, -round)); err != nil {
				return err
			}
		}
		fmt.Printf("After round %d, for internal/policy/queue/fitted.go:\n", round+1)
		for _, c := range constants {
			fmt.Printf("\t%s: %.4g,\n", c.name, *c.value)
		}
	}
	return nil
}

// step moves a constant up or down, if either lowers the loss.
func (b bench) step(trials []trial, c constant, size float64) error {
	from := *c.value
	for _, to := range []float64{min(from+size, c.high), max(from-size, c.low)} {
		if to == from {
			continue
		}
		*c.value = to
		gain, err := b.adoptIfBetter(trials)
		if err != nil {
			return err
		}
		fmt.Printf("%s from %.4g to %.4g gains %.2f\n", c.name, from, to, gain)
		if gain >= leastGain {
			return nil
		}
	}
	*c.value = from
	return nil
}

// adoptIfBetter runs the trials with the present tuning, and keeps their losses if it gains enough.
func (b bench) adoptIfBetter(trials []trial) (gain float64, err error) {
	tried := slices.Clone(trials)
	for i := range tried {
		if tried[i].loss, err = b.lossOf(tried[i]); err != nil {
			return 0, err
		}
		gain += trials[i].loss - tried[i].loss
		if gain < -hopelessLoss && i >= len(trials)/3 {
			return gain, nil
		}
	}
	if gain >= leastGain {
		copy(trials, tried)
	}
	return gain, nil
}
