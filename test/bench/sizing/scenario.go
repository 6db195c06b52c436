package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/queue"
	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// scenario is requests, and the workload that serves them. Its times are in seconds.
type scenario struct {
	name                             string
	requests                         []trace.Request
	target, coldStart, jitter, until float64
	concurrency, initialReplicas     int
	// reference has the figures of an independent simulator, by policy, if there are any.
	reference map[string]simulate.Result
}

func newScenario(name string, requests []trace.Request, target, coldStart, jitter float64, slots, initial int) scenario {
	return scenario{
		name: fmt.Sprintf("%s/%g", name, coldStart), requests: requests,
		target: target, coldStart: coldStart, jitter: jitter, concurrency: slots, initialReplicas: initial,
	}
}

func (s scenario) lasting(seconds float64) scenario {
	s.until = seconds
	return s
}

// last returns the end of a scenario that is longer than some seconds.
func (s scenario) last(seconds float64) scenario {
	if end := max(s.until, lengthOf(s.requests)); end > seconds {
		s.requests, s.until = hours(s.requests, (end-seconds)/hour, end/hour), seconds
	}
	return s
}

// setup is how inferscale is run in every scenario.
type setup struct {
	keys     map[string]string
	interval time.Duration
	tuning   *queue.Tuning
}

func (s scenario) replay(with setup) (simulate.Replay, error) {
	settings := simulate.Defaults()
	settings.Target, settings.Until = estimate.Duration(s.target), estimate.Duration(s.until)
	settings.ColdStart, settings.Jitter = estimate.Duration(s.coldStart), s.jitter
	settings.Concurrency, settings.InitialReplicas = s.concurrency, s.initialReplicas
	settings.SampleInterval = cmp.Or(with.interval, settings.SampleInterval)
	settings.Tuning = with.tuning
	err := settings.Configure(with.keys)
	return simulate.Replay{Requests: s.requests, Settings: settings}, err
}

// busyGPUHours is what the requests alone take, under any policy.
func (s scenario) busyGPUHours() (hours float64) {
	for _, request := range s.requests {
		hours += request.Duration / float64(s.concurrency) / hour
	}
	return hours
}

// fingerprint changes with anything that a baseline's result depends on, to the millisecond.
func (s scenario) fingerprint() string {
	hash := fnv.New32a()
	add := func(values ...float64) {
		for _, value := range values {
			_, _ = hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(math.Round(1000*value))))
		}
	}
	add(s.target, s.coldStart, s.jitter, s.until, float64(s.concurrency), float64(s.initialReplicas))
	for _, request := range s.requests {
		add(request.Arrival, request.Duration)
	}
	return fmt.Sprintf("%s %08x", s.name, hash.Sum32())
}
