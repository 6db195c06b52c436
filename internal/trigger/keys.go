package trigger

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const defaultCooldown = 5 * time.Minute

// section is a group of keys on the reference page.
type section struct {
	title string
	keys  []key
}

func (c *Config) sections() []section {
	sections := []section{
		{"Queue", c.queueKeys()},
		{"Latency", c.latencyKeys()},
		{"GPU memory", c.memoryKeys()},
		{"Holds", c.holdKeys()},
	}
	for _, declared := range c.sources() {
		sections = append(sections, section{declared.title, declared.settings.keys()})
	}
	return sections
}

func (c *Config) allKeys() []key {
	var keys []key
	for _, s := range c.sections() {
		keys = append(keys, s.keys...)
	}
	return keys
}

func (c *Config) queueKeys() []key {
	return []key{
		{
			name: "queueSource", presetDoc: "required", set: c.setQueueSources,
			doc: "Where work waits: " + alternatives(c.sourcesThat(givesQueue), "`") +
				"; or one of the others and `pods`, separated by a comma.",
		},
		{
			name: "queueTarget", set: into(&c.QueueTarget, parsePositive),
			doc: "Waiting plus running work per replica. Leave it out for learned sizing, which needs `latencyTarget`.",
		},
		{
			name: "concurrency", presetDoc: "`queueTarget`, or `1`", set: into(&c.Concurrency, parsePositive),
			doc: "Requests that one replica runs at once. Learned sizing requires it with `pods` or `gateway`.",
		},
		{
			name: "activationQueueDepth", preset: "0", set: into(&c.ActivationDepth, parseNumber),
			doc: "A sleeping workload wakes when its demand is above this.",
		},
		{
			name: "activationMaxWait", preset: "off", set: into(&c.ActivationMaxWait, parseDurationOrOff),
			doc: "A sleeping workload also wakes when the oldest item has waited this long.",
		},
		{
			name: "serviceTime", set: into(&c.ServiceTime, parsePositiveDuration),
			doc: "A first guess at how long one request runs, replaced by what is measured. " +
				"Learned sizing requires it where the source cannot see running work or completions.",
		},
	}
}

func (c *Config) latencyKeys() []key {
	sources := append(c.sourcesThat(givesLatency), SourceQueue)
	latency := &c.Latency
	return []key{
		{
			name: "latencyTarget", presetDoc: "off", set: into(&latency.Target, parsePositiveDuration),
			doc: "The p99 to hold, such as `2s`. It turns the signal on.",
		},
		{
			name: "latencySource", presetDoc: "`pods` with `podServer`, else `queue`", set: into(&latency.Source, oneOf(sources...)),
			doc: alternatives(sources, "`") + ". `queue` estimates latency from arrivals and completions.",
		},
		{
			name: "latencyKind", preset: "request", set: into(&latency.Kind, oneOf(LatencyRequest, LatencyFirstToken)),
			doc: "`request` or `firstToken`.",
		},
		{
			name: "latencyWindow", preset: "1m", set: into(&latency.Window, parsePositiveDuration),
			doc: "How far back the p99 looks, and how long a latency or memory step waits for readings from the larger fleet.",
		},
		{
			name: "latencyMinSamples", preset: "20", set: into(&latency.MinSamples, parseCount),
			doc: "With fewer requests in the window, latency abstains.",
		},
		{
			name: "scaleUpRatio", preset: "1.2", set: into(&latency.UpRatio, parseMultiple),
			doc: "Fixed sizing steps up when p99 is above this multiple of the target.",
		},
		{
			name: "scaleDownRatio", preset: "0.6", set: into(&latency.DownRatio, parseMultiple),
			doc: "Fixed sizing may step down when p99 is below this multiple and nothing waits.",
		},
	}
}

func (c *Config) memoryKeys() []key {
	sources := c.sourcesThat(givesMemory)
	return []key{
		{
			name: "gpuMemorySource", presetDoc: "off", set: into(&c.Memory.Source, oneOf(sources...)),
			doc: alternatives(sources, "`") + ". It turns the signal on. `pods` reads KV-cache use.",
		},
		{name: "gpuMemoryHigh", preset: "85%", set: into(&c.Memory.High, parseFraction), doc: "Step up above this."},
		{name: "gpuMemoryLow", preset: "60%", set: into(&c.Memory.Low, parseFraction), doc: "Allow a step down below this."},
	}
}

func (c *Config) holdKeys() []key {
	return []key{
		{
			name: "scaleDownCooldown", presetDoc: "`5m`, or learned",
			set: into(&c.Cooldown, func(text string) (*time.Duration, error) {
				value, err := parseDuration(text)
				return &value, err
			}),
			doc: "The answer falls only to the highest vote of this period.",
		},
		{
			name: "unknownHold", preset: "15m", set: into(&c.UnknownHold, parseDuration),
			doc: "How long an unknown latency or memory signal, or a silent pod, holds the fleet.",
		},
		{
			name: "startDeadline", preset: "15m", set: into(&c.StartDeadline, parseDuration),
			doc: "How long to wait for a pod that is starting.",
		},
		{
			name: "startupTime", preset: "2m", set: into(&c.StartupTime, parseDuration),
			doc: "A first guess at the time from a pod's creation to its being ready, replaced by what is measured.",
		},
		{
			name: "protectBusyPods", preset: "false", set: into(&c.ProtectBusyPods, parseBool),
			doc: "Set `pod-deletion-cost` so that scale-in takes idle pods first. Needs the right to patch pods.",
		},
	}
}

func (c *Config) setQueueSources(text string) error {
	names, err := parseNames(text)
	if err != nil {
		return err
	}
	choices := c.sourcesThat(givesQueue)
	for _, name := range names {
		source, err := oneOf(choices...)(name)
		switch {
		case err != nil:
			return fmt.Errorf("%w, or one of the others and pods, as in redis,pods", err)
		case source == SourcePods:
			c.PodQueue = true
		case c.Upstream != "" && c.Upstream != source:
			return errors.New("names two upstream sources: keep one, with or without pods")
		default:
			c.Upstream = source
		}
	}
	return nil
}

// keyNames lists the keys that can name a source which gives these signals.
func (g gives) keyNames() string {
	names := []string{"queueSource", "latencySource", "gpuMemorySource"}
	for i, signal := range slices.Backward([]gives{givesQueue, givesLatency, givesMemory}) {
		if g&signal == 0 {
			names = slices.Delete(names, i, i+1)
		}
	}
	return alternatives(names, "")
}
