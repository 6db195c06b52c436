package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// scenario is an entry of scenarios.json.
type scenario struct {
	Name, Trace                                                           string
	LatencyTargetSeconds, ColdStartSeconds, ColdStartJitter, UntilSeconds float64
	Concurrency, InitialReplicas                                          int
	// Reference has the figures of an independent simulator, by policy.
	Reference map[string]simulate.Result

	requests []trace.Request
}

// setup is how inferscale is run in every scenario.
type setup struct {
	keys     map[string]string
	interval time.Duration
}

func (s scenario) replay(with setup) (simulate.Replay, error) {
	seconds := func(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }
	settings := simulate.Defaults()
	settings.Target, settings.Until = seconds(s.LatencyTargetSeconds), seconds(s.UntilSeconds)
	settings.ColdStart, settings.Jitter = seconds(s.ColdStartSeconds), s.ColdStartJitter
	settings.Concurrency, settings.InitialReplicas = s.Concurrency, s.InitialReplicas
	settings.SampleInterval = cmp.Or(with.interval, settings.SampleInterval)
	err := settings.Configure(with.keys)
	return simulate.Replay{Requests: s.requests, Settings: settings}, err
}

// library holds traces by their file's name.
type library map[string][]trace.Request

// load reads the reference scenarios, and every trace that any scenario uses.
func load(folder string) ([]scenario, library, error) {
	text, err := os.ReadFile(filepath.Join(folder, "scenarios", "scenarios.json"))
	if err != nil {
		return nil, nil, err
	}
	var scenarios []scenario
	if err := json.Unmarshal(text, &scenarios); err != nil {
		return nil, nil, fmt.Errorf("scenarios.json: %w", err)
	}
	traces := library{}
	for i, s := range scenarios {
		if traces[s.Trace] == nil {
			found, err := trace.ReadFile(filepath.Join(folder, "scenarios", s.Trace), trace.Options{})
			if err != nil {
				return nil, nil, err
			}
			traces[s.Trace] = found.Requests
		}
		scenarios[i].requests = traces[s.Trace]
	}
	const extra = "mooncake_syn.jsonl.gz"
	found, err := trace.ReadFile(filepath.Join(folder, "public", extra), trace.Options{})
	traces[extra] = found.Requests
	return scenarios, traces, err
}

// hours returns a part of a trace, moved to start at zero.
func hours(requests []trace.Request, from, to float64) (part []trace.Request) {
	for _, request := range requests {
		if request.Arrival >= from*3600 && request.Arrival < to*3600 {
			request.Arrival -= from * 3600
			part = append(part, request)
		}
	}
	return part
}

func vary(name string, requests []trace.Request, target, coldStart, jitter float64, concurrency, initial int) scenario {
	return scenario{
		Name: fmt.Sprintf("%s/%g", name, coldStart), requests: requests, LatencyTargetSeconds: target,
		ColdStartSeconds: coldStart, ColdStartJitter: jitter, Concurrency: concurrency, InitialReplicas: initial,
	}
}

// surpriseSteps has a fivefold step in load, and a target that no cold start fits in.
func surpriseSteps(l library) []scenario {
	return []scenario{vary("surprise", l["step.csv.gz"], 30, 60, 0, 4, 3), vary("surprise", l["step.csv.gz"], 30, 240, 0, 4, 3)}
}

// drawn varies each reference scenario twice at random. No constant of the rule was chosen on these, so
// draw from a new seed after tuning.
func drawn(reference []scenario) (all []scenario) {
	random := rand.New(rand.NewPCG(2, 1))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	for _, s := range slices.Concat(reference, reference) {
		coldStart, target := math.Round(s.ColdStartSeconds*between(0.5, 1.5)), s.LatencyTargetSeconds
		if target > s.ColdStartSeconds {
			target += coldStart - s.ColdStartSeconds
		}
		// Up to four days, from a random start if the trace is longer, and thinned by up to a third.
		length := min(s.UntilSeconds, 4*86400)
		from, kept, widen := between(0, s.UntilSeconds-length), between(0.67, 1), 1+random.IntN(2)
		requests := slices.DeleteFunc(hours(s.requests, from/3600, (from+length)/3600),
			func(trace.Request) bool { return random.Float64() > kept })
		name, _, _ := strings.Cut(s.Name, "/")
		all = append(all, vary(name, requests, math.Round(target*between(0.9, 1.5)), coldStart, between(0, 0.4),
			widen*s.Concurrency, (s.InitialReplicas+widen-1)/widen))
	}
	return all
}

// variations has other targets, cold starts, concurrencies, slices and shapes, so that a rule cannot
// do well by fitting the reference scenarios.
func variations(l library) []scenario {
	wave := func(mean, swing, period float64) func(float64) float64 {
		return func(at float64) float64 { return mean - swing*math.Cos(2*math.Pi*at/period) }
	}
	pulses := func(low, high, length, period float64) func(float64) float64 {
		return func(at float64) float64 {
			if math.Mod(at, period) > period-length {
				return high
			}
			return low
		}
	}
	const hour = time.Hour
	return []scenario{
		vary("genai-week1", hours(l["genai.csv.gz"], 24, 168), 240, 120, 0.3, 1, 0),
		vary("genai-week2", hours(l["genai.csv.gz"], 168, 312), 150, 30, 0.3, 1, 0),
		vary("genai-week3", hours(l["genai.csv.gz"], 336, 480), 300, 90, 0, 2, 0),
		vary("genai-tight", hours(l["genai.csv.gz"], 400, 540), 180, 180, 0.2, 1, 1),
		vary("genai-x10", hours(l["genai-x10.csv.gz"], 96, 144), 150, 120, 0.3, 1, 4),
		vary("conv", l["conv.csv.gz"], 25, 120, 0.3, 8, 5),
		vary("conv", hours(l["conv.csv.gz"], 0.4, 1), 45, 30, 0, 2, 22),
		vary("conv", l["conv.csv.gz"], 120, 45, 0.3, 4, 0),
		vary("code", l["code.csv.gz"], 60, 120, 0.3, 1, 8),
		vary("code", l["code.csv.gz"], 120, 45, 0, 2, 1),
		vary("code", l["code.csv.gz"], 20, 90, 0.3, 4, 4),
		vary("mooncake", l["mooncake.csv.gz"], 70, 120, 0.3, 8, 6),
		vary("mooncake-syn", l["mooncake_syn.jsonl.gz"], 40, 60, 0, 4, 6),
		vary("mooncake-syn", l["mooncake_syn.jsonl.gz"], 120, 30, 0.3, 2, 0),
		vary("conv-24h", hours(l["conv-24h.csv.gz"], 0, 12), 40, 120, 0.3, 8, 2),
		vary("conv-24h", hours(l["conv-24h.csv.gz"], 12, 24), 90, 45, 0, 2, 20),
		vary("step", l["step.csv.gz"], 180, 120, 0.3, 2, 6),
		vary("burst", l["burst.csv.gz"], 420, 120, 0.3, 1, 0),
		vary("burst", l["burst.csv.gz"], 240, 45, 0, 2, 0),
		vary("sparse", l["sparse.csv.gz"], 1450, 120, 0.3, 1, 0),
		vary("wave", simulate.Synthetic(1, 6*hour, 3.5, wave(2, 1.5, 7200), 8, 0.6), 40, 90, 0.3, 2, 4),
		vary("wave-large", simulate.Synthetic(2, 3*hour, 12, wave(8, 4, 10800), 5, 0.5), 25, 60, 0.2, 1, 24),
		vary("pulses", simulate.Synthetic(3, 8*hour, 1, pulses(0.02, 1, 300, 2700), 20, 0.5), 200, 90, 0.3, 1, 0),
		vary("long-batches", simulate.Synthetic(4, 24*hour, 2, pulses(0, 2, 30, 10800), 120, 0.3), 700, 180, 0.2, 1, 0),
		vary("trickle", simulate.Synthetic(5, 48*hour, 0.01, wave(0.01, 0, 1), 5, 0.5), 30, 60, 0.3, 1, 1),
		vary("light", simulate.Synthetic(6, 12*hour, 0.3, wave(0.2, 0.1, 43200), 6, 0.7), 35, 150, 0.3, 1, 2),
		vary("heavy-tail", simulate.Synthetic(7, 12*hour, 0.7, wave(0.5, 0.2, 21600), 15, 1.3), 150, 60, 0.3, 2, 3),
		vary("burst-tight", l["burst.csv.gz"], 400, 240, 0.1, 1, 0),
		vary("short-batches", simulate.Synthetic(9, 12*hour, 100, pulses(0, 100, 10, 7200), 5, 0.5), 360, 240, 0, 2, 0),
		vary("short-batches", simulate.Synthetic(10, 12*hour, 100, pulses(0, 100, 5, 7200), 3, 0.5), 120, 30, 0.3, 1, 0),
		vary("step-tight", l["step.csv.gz"], 180, 150, 0, 4, 3),
		vary("genai-near", hours(l["genai.csv.gz"], 120, 264), 260, 180, 0, 1, 0),
		vary("long-jobs", simulate.Synthetic(11, 96*hour, 0.02, wave(0.011, 0.009, 86400), 400, 0.4), 1200, 200, 0.3, 1, 0),
		vary("fast", simulate.Synthetic(8, hour, 50, wave(35, 15, 3600), 0.4, 0.5), 3, 45, 0.2, 4, 4),
	}
}
