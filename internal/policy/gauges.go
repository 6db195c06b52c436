package policy

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/signal"
)

// gauge is a latency or memory reading placed against its band.
type gauge struct {
	signal.Status
	name  Signal
	level level
	value float64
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

func (r *round) latencyGauge() gauge {
	reading, config := r.Latency, r.Config.Latency
	g := gauge{Status: reading.Status, name: Latency, value: reading.P99.Seconds(), coarse: reading.AtMost > reading.Above}
	if !reading.HasValue() {
		return g
	}
	g.text = fmt.Sprintf("p99 %s against a target of %s", DescribeP99(reading), brief(config.Target))
	upper, lower := config.UpRatio*float64(config.Target), config.DownRatio*float64(config.Target)
	// Only a bucket's bounds are facts. Its lower bound is exclusive, so reaching the limit passes it.
	switch above := float64(reading.Above); {
	case above > upper || above == upper && reading.AtMost > reading.Above:
		g.level = high
	case float64(reading.AtMost) <= lower && r.Queue.Waiting == 0:
		g.level = low
	case float64(reading.AtMost) <= lower:
		g.text += ", but work is waiting"
	case float64(reading.P99) > upper || float64(reading.P99) < lower || reading.AtMost == signal.Unbounded:
		g.text += ", in a bucket too wide to prove a step"
	}
	return g
}

// DescribeP99 claims no more than the buckets show.
func DescribeP99(reading signal.Latency) string {
	switch {
	case reading.AtMost == signal.Unbounded:
		return "above " + brief(reading.Above)
	case reading.Above == 0 && reading.AtMost > 0:
		return "at most " + brief(reading.AtMost)
	default:
		return brief(reading.P99)
	}
}

func (r *round) memoryGauge() gauge {
	reading, config := r.Memory, r.Config.Memory
	g := gauge{Status: reading.Status, name: Memory, value: reading.Used, coarse: reading.Used >= 0.98}
	if !reading.HasValue() {
		return g
	}
	g.text = fmt.Sprintf("%.3g%% used against a band of %.3g%% to %.3g%%", 100*reading.Used, 100*config.Low, 100*config.High)
	switch {
	case reading.Used > config.High:
		g.level = high
	case reading.Used < config.Low:
		g.level = low
	}
	return g
}
