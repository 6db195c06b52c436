package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/test/bench/internal/resample"
)

// stream is a public trace, stretched over a run.
type stream struct {
	Trace    string  `json:"trace"`
	PeakRate float64 `json:"peakRate"`
	// Curve names an invented one, or says where Points are from.
	Curve  string    `json:"curve"`
	Points []float64 `json:"points"`
	// Steps each have a start and a length in seconds, and a height.
	Steps [][3]float64 `json:"steps"`
	// OutputTimes lengthens the outputs, as a reasoning model does.
	OutputTimes float64 `json:"outputTimes"`
}

var inventedCurves = map[string][]float64{
	"day": {.25, .28, .35, .47, .62, .77, .9, .97, 1, .97, .9, .77, .62, .47, .35, .28, .25},
	"office": {
		.25, .22, .2, .2, .2, .22, .3, .5, .8, .97, 1, .95, .75, .85, .98, 1, .92, .75, .55, .45, .45, .42, .36, .3, .25,
	},
	"late": {.02, .02, .02, .02, .02, .1, .5, 1, 1, 1, .6, .2, .02},
	"flat": {1, 1},
}

// surges come every two hours. Each rises for two minutes, stays for twenty and falls for ten.
func surges(at float64) float64 {
	const period, first, rise, stay, fall = 7200, 4200, 120, 1200, 600
	since := math.Mod(at, period) - first
	rising, falling := since/rise, (rise+stay+fall-since)/fall
	return max(min(rising, falling, 1), 0)
}

// stepAt has each step rise in its first minute and fall in its last.
func (s stream) stepAt(at float64) float64 {
	const edge = 60
	next, _ := slices.BinarySearchFunc(s.Steps, at, func(step [3]float64, at float64) int { return cmp.Compare(step[0], at) })
	if next == 0 {
		return 0
	}
	start, length, height := s.Steps[next-1][0], s.Steps[next-1][1], s.Steps[next-1][2]
	return height * max(min((at-start)/edge, (start+length-at)/edge, 1), 0)
}

func (s stream) curve(runSeconds float64) resample.Curve {
	switch {
	case s.Points != nil:
		return resample.Through(s.Points, runSeconds)
	case s.Steps != nil:
		return s.stepAt
	case s.Curve == "surges":
		return surges
	}
	return resample.Through(inventedCurves[s.Curve], runSeconds)
}

func (s stream) read(folder string) ([]trace.Request, error) {
	found, err := trace.ReadFile(filepath.Join(folder, s.Trace+".gz"), trace.Options{})
	if err != nil {
		return nil, err
	}
	// Mooncake's clock ticks every 3 s, which would make a burst of every tick.
	tick := 0.0
	if s.Trace == "mooncake_conv.jsonl" {
		tick = 3
	}
	random := rand.New(rand.NewPCG(0, 0))
	for i, request := range found.Requests {
		output := max(request.OutputTokens, 1) * max(s.OutputTimes, 1)
		found.Requests[i] = trace.FromTokens(request.Arrival+tick*random.Float64(), request.InputTokens, output)
	}
	resample.Sort(found.Requests)
	return found.Requests, nil
}

// draw makes the scenario's requests from the traces in a folder.
func (s scenario) draw(folder string) ([]trace.Request, error) {
	runSeconds := s.Hours * 3600
	var streams []resample.Stream
	for _, stream := range s.Streams {
		requests, err := stream.read(folder)
		if err != nil {
			return nil, err
		}
		streams = append(streams, resample.Stream{
			Trace: requests, PeakRate: stream.PeakRate, Curve: stream.curve(runSeconds),
		})
	}
	return resample.Draw(s.Seed, runSeconds, streams...), nil
}
