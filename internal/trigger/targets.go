package trigger

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// EngineTargets are the latencies that a model server is sized for. Zero is no target.
type EngineTargets struct {
	FirstToken, PerToken time.Duration
	// Request is set only from latencyTarget.
	Request time.Duration
}

// The range of latencyPercentile.
const lowestPercentile, highestPercentile = 50, 99.99

var tokenTargetKeys = []string{"firstTokenTarget", "perTokenTarget"}

func targetKeys() []Key {
	return []Key{
		{
			Name: "firstTokenTarget", DefaultDoc: "off",
			bind: func(c *Config) setter { return Into(&c.Engine.FirstToken, ParsePositiveDuration) },
			Doc:  "The time to a request's first token, such as `2s`. It turns on sizing for model servers.",
		},
		{
			Name: "perTokenTarget", DefaultDoc: "off",
			bind: func(c *Config) setter { return Into(&c.Engine.PerToken, ParsePositiveDuration) },
			Doc: "A request's mean time per token after the first, such as `50ms`. " +
				"It turns on sizing for model servers.",
		},
		{
			Name: "latencyPercentile", Default: "99",
			bind: func(c *Config) setter { return Into(&c.Latency.Percentile, parsePercentile) },
			Doc:  "The share of requests, in percent, that must meet the targets.",
		},
	}
}

// parsePercentile takes 99, 99% or p99.
func parsePercentile(text string) (float64, error) {
	number := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(text), "p"), "%")
	value, err := ParseNumber(strings.TrimSpace(number))
	switch {
	case err != nil:
		return 0, errors.New("not a percentile: write one such as 99 or 99.9")
	case value >= 0.5 && value < 1:
		return 0, fmt.Errorf("%g is a share, not a percentile: write %.6g", value, 100*value)
	case value < lowestPercentile || value > highestPercentile:
		return 0, fmt.Errorf("must be from %d to %g: write one such as 99", lowestPercentile, highestPercentile)
	}
	return value, nil
}

func (p *Parser) hasTokenTargets() bool {
	return p.Given(tokenTargetKeys...) || p.Failed(tokenTargetKeys...)
}

// offerTokenTargets ends the advice on a missing key, for a model server that could do without that key.
func (p *Parser) offerTokenTargets() string {
	for _, used := range p.Config.used {
		if used.settings.Traits().CountsTokens {
			return "; or size this server by firstTokenTarget or perTokenTarget alone"
		}
	}
	return ""
}

// validateTokenTargets makes the first of the two targets the latency signal's.
func (p *Parser) validateTokenTargets() {
	c, pods := p.Config, p.schema.podSource()
	const because = "firstTokenTarget and perTokenTarget "
	p.Forbid(because+"take its place: remove this key",
		"latencyTarget", "latencyKind", "scaleUpRatio", "scaleDownRatio")
	p.Forbid(because+"have the size of a replica learned: remove this key, or set concurrency as a ceiling",
		"queueTarget")
	if c.LatencySource != "" && c.LatencySource != pods {
		p.Fail("latencySource", because+"are read from the pods: remove this key")
	}
	c.LatencySource, c.Latency.On = pods, true
	c.Latency.Kind, c.Latency.Target = LatencyFirstToken, c.Engine.FirstToken
	if !p.Given("firstTokenTarget") {
		c.Latency.Kind, c.Latency.Target = LatencyPerToken, c.Engine.PerToken
	}
}

// adoptLatencyTarget lets a model server's latencyTarget be met as the token targets are. Behind a broker
// the work waits in one shared queue, which the planner for queues knows better.
func (c *Config) adoptLatencyTarget() {
	isBehindBroker := c.Upstream != "" && !c.Traits.HoldsRequests
	if !c.Traits.CountsTokens || c.PodQueue == "" || isBehindBroker {
		return
	}
	c.Sizing = ServerSizing
	if c.Latency.Kind == LatencyFirstToken {
		c.Engine.FirstToken = c.Latency.Target
	} else {
		c.Engine.Request = c.Latency.Target
	}
}
