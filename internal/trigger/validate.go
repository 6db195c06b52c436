package trigger

import (
	"cmp"
	"slices"
)

// validateSignals settles which source each signal comes from.
func (p *Parser) validateSignals() {
	p.Require("queueSource", "set it to "+Alternatives(p.schema.sourcesThat(GivesQueue), ""))
	if p.hasTokenTargets() {
		p.validateTokenTargets()
	} else {
		p.validateLatency()
	}
	p.validateMemory()
}

func (p *Parser) validateLatency() {
	c := p.Config
	switch {
	case p.Given("latencyTarget") || p.Failed("latencyTarget"):
		c.LatencySource = cmp.Or(c.LatencySource, p.defaultLatencySource())
	case p.Given("latencySource"):
		p.Fail("latencyTarget", "missing: latencySource needs a target, such as 2s")
	default:
		p.Forbid("the latency signal is off: set latencyTarget, or remove this key",
			"latencyKind", "latencyPercentile", "scaleUpRatio", "scaleDownRatio")
	}
	c.Latency.On = c.LatencySource != ""

	if c.LatencySource == SourceQueue && c.Latency.Kind == LatencyFirstToken && !p.Failed("latencySource") {
		p.Fail("latencyKind", "a queue cannot see first tokens: set latencySource to %s, or use request",
			Alternatives(p.schema.sourcesThat(GivesLatency), ""))
	}
	if !p.Failed("scaleUpRatio", "scaleDownRatio") && c.Latency.DownRatio >= c.Latency.UpRatio {
		p.Fail("scaleDownRatio", "%g is not below scaleUpRatio (%g): leave a band between them, such as 0.6 and 1.2",
			c.Latency.DownRatio, c.Latency.UpRatio)
	}
}

func (p *Parser) defaultLatencySource() Source {
	for _, declared := range p.schema.sources {
		if declared.LatencyKey != "" && p.Given(declared.LatencyKey) {
			return declared.Name
		}
	}
	return SourceQueue
}

func (p *Parser) validateMemory() {
	c := p.Config
	c.Memory.On = c.MemorySource != ""
	if !p.Given("gpuMemorySource") && !p.Failed("gpuMemorySource") {
		p.Forbid("the GPU memory signal is off: set gpuMemorySource, or remove this key",
			"gpuMemoryHigh", "gpuMemoryLow")
	}
	if !p.Failed("gpuMemoryHigh", "gpuMemoryLow") && c.Memory.Low >= c.Memory.High {
		p.Fail("gpuMemoryLow",
			"%.4g%% is not below gpuMemoryHigh (%.4g%%): leave a band between them, such as 60%% and 85%%",
			100*c.Memory.Low, 100*c.Memory.High)
	}
}

// validateSources has each source that is read check its keys, and refuses the keys of the others.
// settings is in the schema's order, and nil for a source that was given no key.
func (p *Parser) validateSources(settings []Settings) {
	c := p.Config
	for i, source := range p.schema.sources {
		if c.Uses(source.Name) {
			if settings[i] == nil {
				settings[i] = p.readSource(source)
			}
			settings[i].Validate(p)
			c.used = append(c.used, usedSource{source.Name, settings[i]})
		} else if !p.Failed("queueSource", "latencySource", "gpuMemorySource", "latencyTarget") {
			p.rejectUnused(source)
		}
	}
	c.Traits = c.joinTraits()
}

func (p *Parser) rejectUnused(source declaredSource) {
	for _, key := range source.keys {
		if p.Given(key.Name) {
			p.Fail(key.Name, "no signal is read from %s: name it in %s, or remove this key",
				source.Name, source.Gives.keyNames())
		}
	}
}

// validateSizing runs after the sources, since it asks what they can see.
func (p *Parser) validateSizing() {
	c := p.Config
	// What the sources see is in doubt while any of their keys is wrong.
	traitsAreSure := !p.Failed("queueSource") && !p.sourceFailed()

	switch {
	case p.hasTokenTargets():
		c.Sizing = TokenSizing
	case p.Given("queueTarget") || p.Failed("queueTarget"):
		c.Sizing = FixedSizing
		if !p.Given("scaleDownCooldown") {
			c.Cooldown = defaultCooldown
		}
	case !c.Latency.On:
		p.Require("queueTarget", "set it to the work per replica, such as 5, or set latencyTarget for learned sizing"+
			p.offerTokenTargets())
	default:
		if c.Traits.QueuesInPods || c.Traits.HoldsRequests {
			p.Require("concurrency",
				"learned sizing needs the number of requests that one replica runs at once, such as 32"+
					p.offerTokenTargets())
		}
		c.Sizing = QueueSizing
		c.adoptLatencyTarget()
		if traitsAreSure && (!c.Traits.SeesRunning || !c.Traits.SeesCompletions) {
			p.Require("serviceTime",
				"this source cannot show how long a request runs: give a typical time, such as 30s")
		}
	}

	c.LearnsCooldown = c.Learned() && !p.Given("scaleDownCooldown")

	p.validateLongestJob()
	if c.ProtectBusyPods == ProtectAlways && traitsAreSure && !c.Traits.SeesPods {
		p.Fail("protectBusyPods",
			"this source cannot tell which pod holds a job: add %s to queueSource, or remove this key",
			p.schema.podSource())
	}
}

func (p *Parser) validateLongestJob() {
	c := p.Config
	switch {
	case !p.Given("longestJob"):
	case p.hasTokenTargets() || c.Latency.Kind == LatencyFirstToken:
		p.Fail("longestJob", "it is for whole jobs, and this trigger's target is for tokens: remove this key")
	case c.LongestJob < c.ServiceTime:
		p.Fail("longestJob", "%s is below serviceTime (%s), which is the mean job: raise it",
			c.LongestJob, c.ServiceTime)
	}
}

func (p *Parser) sourceFailed() bool {
	return slices.ContainsFunc(p.schema.sources, func(source declaredSource) bool {
		return slices.ContainsFunc(source.keys, func(key Key) bool { return p.Failed(key.Name) })
	})
}
