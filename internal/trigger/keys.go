package trigger

import (
	"fmt"
	"time"
)

const defaultCooldown = 5 * time.Minute

func (s Schema) coreSections() []Section {
	return []Section{
		{"Queue", s.queueKeys()},
		{"Latency", append(targetKeys(), s.latencyKeys()...)},
		{"GPU memory", s.memoryKeys()},
		{"Headroom", headroomKeys()},
		{"Holds", holdKeys()},
		{"Saved state", stateKeys()},
	}
}

func (s Schema) queueKeys() []Key {
	return []Key{
		{
			Name: "queueSource", DefaultDoc: "required",
			bind: func(c *Config) setter { return func(text string) error { return s.setQueueSources(c, text) } },
			Doc: "Where work waits: " + Alternatives(s.sourcesThat(GivesQueue), "`") +
				"; or one of the others and `pods`, separated by a comma.",
		},
		{
			Name: "queueTarget", InKEDA: []string{"listLength", "threshold"},
			bind: func(c *Config) setter { return Into(&c.QueueTarget, parsePositive) },
			Doc:  "Waiting plus running work per replica. Leave it out for learned sizing, which needs a target.",
		},
		{
			Name: "concurrency", Common: true, DefaultDoc: "`queueTarget`, or `1`",
			bind: func(c *Config) setter { return Into(&c.GivenConcurrency, parsePositive) },
			Doc: "Requests that one replica runs at once. `latencyTarget` requires it with `pods` or `gateway`. " +
				"With token targets it is an optional ceiling.",
		},
		{
			Name: "activationQueueDepth", Default: "0",
			bind:   func(c *Config) setter { return Into(&c.ActivationDepth, ParseNumber) },
			InKEDA: []string{"activationListLength", "activationThreshold"},
			Doc:    "A sleeping workload wakes when its demand is above this.",
		},
		{
			Name: "activationMaxWait", Default: "off",
			bind: func(c *Config) setter { return Into(&c.ActivationMaxWait, parseDurationOrOff) },
			Doc:  "A sleeping workload also wakes when the oldest item has waited this long.",
		},
		{
			Name: "serviceTime",
			bind: func(c *Config) setter { return Into(&c.ServiceTime, ParsePositiveDuration) },
			Doc: "A first guess at how long one request runs, replaced by what is measured. " +
				"Learned sizing requires it where the source cannot see running work or completions.",
		},
		{
			Name: "longestJob",
			bind: func(c *Config) setter { return Into(&c.LongestJob, ParsePositiveDuration) },
			Doc: "How long the longest jobs run, for `protectBusyPods` to compare with the grace period. " +
				"Learned sizing leaves them that much of `latencyTarget` " +
				"where the source cannot time each job, and elsewhere until it has timed enough.",
		},
	}
}

func (s Schema) latencyKeys() []Key {
	sources := append(s.sourcesThat(GivesLatency), SourceQueue)
	return []Key{
		{
			Name: "latencyTarget", DefaultDoc: "off",
			bind: func(c *Config) setter { return Into(&c.Latency.Target, ParsePositiveDuration) },
			Doc:  "The latency that `latencyPercentile` of requests must meet, such as `2s`. It turns the signal on.",
		},
		{
			Name: "latencySource", DefaultDoc: "`pods` with `podServer`, else `queue`",
			bind: func(c *Config) setter { return Into(&c.LatencySource, OneOf(sources...)) },
			Doc:  Alternatives(sources, "`") + ". `queue` times each job if it can, and else estimates from counts.",
		},
		{
			Name: "latencyKind", Default: "request",
			bind: func(c *Config) setter { return Into(&c.Latency.Kind, OneOf(LatencyRequest, LatencyFirstToken)) },
			Doc:  "`request` or `firstToken`.",
		},
		{
			Name: "latencyWindow", Default: "1m",
			bind: func(c *Config) setter { return Into(&c.Latency.Window, ParsePositiveDuration) },
			Doc: "How far back the percentile looks, " +
				"and how long a latency or memory step waits for readings from the larger fleet. " +
				"It also scales every span of the planner for model servers.",
		},
		{
			Name: "latencyMinSamples", Default: "20",
			bind: func(c *Config) setter { return Into(&c.Latency.MinSamples, parseCount) },
			Doc:  "With fewer requests in the window, latency abstains.",
		},
		{
			Name: "scaleUpRatio", Default: "1.2",
			bind: func(c *Config) setter { return Into(&c.Latency.UpRatio, parseMultiple) },
			Doc:  "Fixed sizing steps up when latency is above this multiple of the target.",
		},
		{
			Name: "scaleDownRatio", Default: "0.6",
			bind: func(c *Config) setter { return Into(&c.Latency.DownRatio, parseMultiple) },
			Doc:  "Fixed sizing may step down when latency is below this multiple and nothing waits.",
		},
	}
}

func (s Schema) memoryKeys() []Key {
	sources := s.sourcesThat(GivesMemory)
	return []Key{
		{
			Name: "gpuMemorySource", DefaultDoc: "off",
			bind: func(c *Config) setter { return Into(&c.MemorySource, OneOf(sources...)) },
			Doc:  Alternatives(sources, "`") + ". It turns the signal on. `pods` reads KV-cache use.",
		},
		{
			Name: "gpuMemoryHigh", Default: "85%",
			bind: func(c *Config) setter { return Into(&c.Memory.High, parseFraction) },
			Doc:  "Step up above this.",
		},
		{
			Name: "gpuMemoryLow", Default: "60%",
			bind: func(c *Config) setter { return Into(&c.Memory.Low, parseFraction) },
			Doc:  "Allow a step down below this.",
		},
	}
}

func headroomKeys() []Key {
	return []Key{
		{
			Name: "forecast", Default: "auto",
			bind: func(c *Config) setter { return Into(&c.Forecast, parseForecast) },
			Doc:  "With `auto`, learned sizing has replicas ready for load that comes each day or week. `off` never does.",
		},
		{
			Name: "spareReplicas", DefaultDoc: "learned",
			bind: func(c *Config) setter { return Into(&c.Spare, parseSpare) },
			Doc:  "Idle replicas to keep while the workload is awake, in place of learned headroom. `0` keeps none.",
		},
	}
}

func holdKeys() []Key {
	return []Key{
		{
			Name: "scaleDownCooldown", DefaultDoc: "`5m`, or learned",
			bind: func(c *Config) setter { return Into(&c.Cooldown, ParseDuration) },
			Doc:  "The answer falls only to the highest vote of this period.",
		},
		{
			Name: "unknownHold", Default: "15m",
			bind: func(c *Config) setter { return Into(&c.UnknownHold, ParseDuration) },
			Doc:  "How long an unknown latency or memory signal, or a silent pod, holds the fleet.",
		},
		{
			Name: "startDeadline", Default: "15m",
			bind: func(c *Config) setter { return Into(&c.StartDeadline, ParseDuration) },
			Doc:  "How long to wait for a pod that is starting.",
		},
		{
			Name: "startupTime", Default: "2m",
			bind: func(c *Config) setter { return Into(&c.StartupTime, ParseDuration) },
			Doc: "A first guess at the time from a pod's getting a node to its being ready, " +
				"replaced by what is measured.",
		},
		{
			Name: "nodeProvisioningTime", Default: "0s",
			bind: func(c *Config) setter { return Into(&c.NodeProvisioningTime, ParseDuration) },
			Doc: "How long a node autoscaler may take to add a node. " +
				"Up to this much of a pod's wait for a node or a quota counts as start-up time.",
		},
		{
			Name: "protectBusyPods", Default: "auto",
			bind: func(c *Config) setter { return Into(&c.ProtectBusyPods, parseProtection) },
			Doc: "`auto` has scale-in take idle pods first, and stop no job that could outlast the grace period. " +
				"`true` keeps every pod that holds a job, and needs the right to patch pods. `false` does neither.",
		},
	}
}

func stateKeys() []Key {
	return []Key{{
		Name: "stateGeneration", DefaultDoc: "none",
		bind: func(c *Config) setter { return Into(&c.StateGeneration, parseCount) },
		Doc: "Set it to 1, or raise it, to forget what this trigger has learned and the workload's scorecard, " +
			"as after a load test.",
	}}
}

func (s Schema) setQueueSources(c *Config, text string) error {
	names, err := ParseNames(text)
	if err != nil {
		return err
	}
	pods := s.podSource()
	parseSource := OneOf(s.sourcesThat(GivesQueue)...)
	for _, name := range names {
		source, err := parseSource(name)
		switch {
		case err != nil:
			return fmt.Errorf("%w, or one of the others and %s, separated by a comma", err, pods)
		case source == pods:
			c.PodQueue = source
		case c.Upstream != "" && c.Upstream != source:
			return fmt.Errorf("names two upstream sources: keep one, with or without %s", pods)
		default:
			c.Upstream = source
		}
	}
	return nil
}
