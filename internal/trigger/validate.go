package trigger

import "cmp"

// validateSignals settles which source each signal comes from.
func (p *parser) validateSignals() {
	c := p.config
	p.require("queueSource", "set it to "+alternatives(c.sourcesThat(givesQueue), ""))

	switch {
	case p.given("latencyTarget") || p.failed("latencyTarget"):
		if c.Latency.Source == "" && p.given("podServer") {
			c.Latency.Source = SourcePods
		}
		c.Latency.Source = cmp.Or(c.Latency.Source, SourceQueue)
	case p.given("latencySource"):
		p.fail("latencyTarget", "missing: latencySource needs a p99 target, such as 2s")
	default:
		p.forbid("the latency signal is off: set latencyTarget, or remove this key", "latencyKind", "scaleUpRatio", "scaleDownRatio")
	}
	if c.Latency.Source == SourceQueue && c.Latency.Kind == LatencyFirstToken && !p.failed("latencySource") {
		p.fail("latencyKind", "a queue cannot see first tokens: set latencySource to pods or prometheus, or use request")
	}
	if !p.failed("scaleUpRatio", "scaleDownRatio") && c.Latency.DownRatio >= c.Latency.UpRatio {
		p.fail("scaleDownRatio", "%g is not below scaleUpRatio (%g): leave a band between them, such as 0.6 and 1.2",
			c.Latency.DownRatio, c.Latency.UpRatio)
	}

	if !p.given("gpuMemorySource") && !p.failed("gpuMemorySource") {
		p.forbid("the GPU memory signal is off: set gpuMemorySource, or remove this key", "gpuMemoryHigh", "gpuMemoryLow")
	}
	if !p.failed("gpuMemoryHigh", "gpuMemoryLow") && c.Memory.Low >= c.Memory.High {
		p.fail("gpuMemoryLow", "%.4g%% is not below gpuMemoryHigh (%.4g%%): leave a band between them, such as 60%% and 85%%",
			100*c.Memory.Low, 100*c.Memory.High)
	}
}

// validateSizing runs after the sources, since it asks what they can see.
func (p *parser) validateSizing() {
	c := p.config
	// What the sources see is in doubt while any of their keys is wrong.
	sightIsSure := !p.failed("queueSource") && !p.sourceFailed()
	sight := c.Sight()

	switch {
	case p.given("queueTarget") || p.failed("queueTarget"):
		c.Concurrency = cmp.Or(c.Concurrency, c.QueueTarget)
		c.Cooldown = cmp.Or(c.Cooldown, new(defaultCooldown))
	case c.Latency.Source == "":
		p.require("queueTarget", "set it to the work per replica, such as 5, or set latencyTarget for learned sizing")
	default:
		if c.PodQueue || c.Upstream == SourceGateway {
			p.require("concurrency", "learned sizing needs the number of requests that one replica runs at once, such as 32")
		}
		c.Concurrency = cmp.Or(c.Concurrency, 1)
		if sightIsSure && (!sight.Running || !sight.Completions) {
			p.require("serviceTime", "this source cannot show how long a request runs: give a typical time, such as 30s")
		}
	}

	if c.ProtectBusyPods && sightIsSure && !sight.Pods {
		p.fail("protectBusyPods", "this source cannot tell which pod holds a job: add pods to queueSource, or remove this key")
	}
}

func (p *parser) sourceFailed() bool {
	for _, declared := range p.config.sources() {
		for _, k := range declared.settings.keys() {
			if p.failed(k.name) {
				return true
			}
		}
	}
	return false
}
