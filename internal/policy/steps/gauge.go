package steps

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/signal"
)

// fullMemory is the use from which a cache is taken to be at the end of its scale.
const fullMemory = 0.98

// gauge is a latency or memory reading placed against its band.
type gauge struct {
	signal.Status
	name   plan.Signal
	outage estimate.Outage
	level  level
	value  float64
	// coarse means that value may stay the same while the signal improves.
	coarse bool
	text   string
}

type level uint8

const (
	between level = iota
	high
	low
)

func latencyGauge(in plan.Input) gauge {
	reading, config := in.Latency, in.Config.Latency
	g := gauge{
		Status: reading.Status, name: plan.Latency, outage: in.LatencyOutage,
		value: reading.Value.Seconds(), coarse: reading.AtMost > reading.Above,
	}
	if !reading.HasValue() {
		return g
	}
	g.text = plan.AgainstTarget(reading, config)
	upper, lower := config.UpRatio*float64(config.Target), config.DownRatio*float64(config.Target)
	isSurelyLow := float64(reading.AtMost) <= lower
	switch {
	case plan.IsSurelyAbove(reading, upper):
		g.level = high
	case isSurelyLow && in.Queue.Waiting == 0:
		g.level = low
	case isSurelyLow:
		g.text += ", but work is waiting"
	case float64(reading.Value) > upper || float64(reading.Value) < lower || reading.AtMost == signal.Unbounded:
		g.text += ", in a bucket too wide to prove a step"
	}
	return g
}

func memoryGauge(in plan.Input) gauge {
	reading, config := in.Memory, in.Config.Memory
	g := gauge{
		Status: reading.Status, name: plan.Memory, outage: in.MemoryOutage,
		value: reading.Used, coarse: reading.Used >= fullMemory,
	}
	if !reading.HasValue() {
		return g
	}
	g.text = fmt.Sprintf("%.3g%% used against a band of %.3g%% to %.3g%%",
		100*reading.Used, 100*config.Low, 100*config.High)
	switch {
	case reading.Used > config.High:
		g.level = high
	case reading.Used < config.Low:
		g.level = low
	}
	return g
}
