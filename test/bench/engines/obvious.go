package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// A simple load should take at most mostOverObvious times the obvious answer. One replica more than three is already
// beyond that, so the run fails from limitOverObvious on.
const mostOverObvious, limitOverObvious = 1.3, 1.4

// judgeObvious runs the loads whose right answer anyone can see.
func (v *verdicts) judgeObvious() error {
	const hours = 4
	chat := func(perSecond, prompt, output float64) []trace.Request {
		return simulate.SyntheticChat(1, hours*time.Hour, perSecond, func(float64) float64 { return perSecond }, prompt, output)
	}
	withOutput := func(requests []trace.Request, tokens float64) []trace.Request {
		for i := range requests {
			requests[i].OutputTokens = tokens
		}
		return requests
	}
	bursts := simulate.SyntheticChat(1, hours*time.Hour, 60, func(at float64) float64 {
		if math.Mod(at, 1800) >= 1790 {
			return 60
		}
		return 12
	}, 1000, 200)

	base := scenario{
		Hours: hours, Engine: "mistral24b-h100", ColdStartSeconds: 180, targets: targets{FirstTokenSeconds: 2.5},
	}
	cached := base
	cached.PrefixHitRates, cached.PerTokenSeconds = []float64{1}, 0.05
	for _, c := range []struct {
		name     string
		scenario scenario
		// The obvious answer is the smallest fixed fleet for usual, or else for requests.
		requests, usual []trace.Request
	}{
		{"a prefill pool", base, withOutput(chat(12, 2000, 1), 1), nil},
		{"an embedding pool", base, withOutput(chat(100, 200, 1), 0), nil},
		{"cold caches", cached, chat(2, 2000, 30), nil},
		{"cold caches on nearly full pods", cached, chat(60, 2000, 100), nil},
		{"ten-second bursts", base, bursts, chat(12, 1000, 200)},
	} {
		if c.usual == nil {
			c.usual = c.requests
		}
		fixed, err := c.scenario.run(c.usual, simulate.Static, 0)
		if err != nil {
			return err
		}
		c.scenario.InitialReplicas = int(math.Round(fixed.GPUHours / hours))
		ours, err := c.scenario.run(c.requests, simulate.Inferscale, 0)
		if err != nil {
			return err
		}
		cost := ours.GPUHours / fixed.GPUHours
		say := v.hope
		if cost > limitOverObvious {
			say = v.require
		}
		say(cost <= mostOverObvious, "%s: at most %g of the cost of %d fixed replicas: %.2f, with %d starts and %s good",
			c.name, mostOverObvious, c.scenario.InitialReplicas, cost, ours.PodStarts, ours.Percent())
	}
	return v.judgeSingleRequests(base)
}

// judgeSingleRequests wants one pod for each request that comes to a sleeping fleet.
func (v *verdicts) judgeSingleRequests(s scenario) error {
	s.Hours = 24
	var requests []trace.Request
	for at := 600.0; at < s.Hours*3600; at += 1800 {
		requests = append(requests, trace.FromTokens(at, 100, 10))
	}
	settings, err := s.settings(0)
	if err != nil {
		return fmt.Errorf("single requests: %w", err)
	}
	ours, err := simulate.Replay{Requests: requests, Settings: settings}.Run(context.Background(), simulate.Inferscale)
	v.require(float64(ours.PodStarts) <= mostOverObvious*float64(len(requests)) && ours.Unfinished == 0,
		"single requests from zero: at most %g pod starts for each: %d for %d", mostOverObvious, ours.PodStarts, len(requests))
	return err
}
