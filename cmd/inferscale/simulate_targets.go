package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// targetList is a flag that takes one duration, or several with commas between them.
type targetList []time.Duration

func (l *targetList) Type() string { return "durations" }

func (l *targetList) String() string { return strings.Trim(fmt.Sprint(*l), "[]") }

// Set replaces the list, so that a later flag overrides an earlier one.
func (l *targetList) Set(text string) error {
	*l = nil
	for part := range strings.SplitSeq(text, ",") {
		target, err := time.ParseDuration(strings.TrimSpace(part))
		if err != nil {
			return errors.New("give each target its unit, as in 2.5s or 60s,2m")
		}
		if !slices.Contains(*l, target) {
			*l = append(*l, target)
		}
	}
	if len(*l) > 1 && slices.Contains(*l, 0) {
		return errors.New("each of several targets must be above zero")
	}
	return nil
}

func (l *targetList) or(fallback time.Duration) []time.Duration {
	if len(*l) == 0 {
		return []time.Duration{fallback}
	}
	return *l
}

// longest is zero for a flag that was not given.
func (l *targetList) longest() time.Duration { return slices.Max(l.or(0)) }

// eachTarget returns configured settings for every combination of the targets.
func (o *simulateOptions) eachTarget(keys map[string]string) (all []simulate.Settings, err error) {
	for _, latency := range o.latencyTargets.or(o.settings.Target) {
		for _, firstToken := range o.firstTokenTargets.or(0) {
			for _, perToken := range o.perTokenTargets.or(0) {
				settings := o.settings
				settings.Target, settings.FirstTokenTarget, settings.PerTokenTarget = latency, firstToken, perToken
				if err := settings.Configure(keys); err != nil {
					return nil, err
				}
				all = append(all, settings)
			}
		}
	}
	return all, nil
}

// simulationJSON has Results for one target, and Targets for several.
type simulationJSON struct {
	Results     []simulate.Result  `json:"results,omitempty"`
	Targets     []targetJSON       `json:"targets,omitempty"`
	Assumptions []trace.Assumption `json:"assumptions,omitempty"`
}

type targetJSON struct {
	LatencySeconds    float64           `json:"latencySeconds,omitempty"`
	FirstTokenSeconds float64           `json:"firstTokenSeconds,omitempty"`
	PerTokenSeconds   float64           `json:"perTokenSeconds,omitempty"`
	Results           []simulate.Result `json:"results"`
}

func jsonOf(outcomes []simulate.Outcome) simulationJSON {
	document := simulationJSON{Assumptions: outcomes[0].Assumptions}
	if len(outcomes) == 1 {
		document.Results = outcomes[0].Results
		return document
	}
	for _, outcome := range outcomes {
		s := &outcome.Settings
		target := targetJSON{
			FirstTokenSeconds: s.FirstTokenTarget.Seconds(), PerTokenSeconds: s.PerTokenTarget.Seconds(), Results: outcome.Results,
		}
		if s.FirstTokenTarget == 0 && s.PerTokenTarget == 0 {
			target.LatencySeconds = s.Target.Seconds()
		}
		document.Targets = append(document.Targets, target)
	}
	return document
}
