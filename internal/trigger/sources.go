package trigger

import "github.com/inferscale/inferscale/internal/trigger/setup"

// Source names where a signal comes from.
type Source string

// SourceQueue is the latencySource that estimates latency from the queue's arrivals and completions.
// It has no reader and no keys.
const SourceQueue Source = "queue"

// Declaration tells the key engine about one source.
type Declaration struct {
	Name Source
	// Title heads the source's keys on the reference page.
	Title string
	Gives Signals
	// InPods means that the source reads the workload's own pods. Its queue may then be named beside
	// one upstream source, such as a broker.
	InPods bool
	// LatencyKey, if set, is the key whose presence makes this source the default latencySource.
	LatencyKey  string
	NewSettings func() Settings
	// Placeholders returns the keys that complete a trigger which is simulated, and so never read.
	// Those that the trigger already has are not replaced.
	Placeholders func(metadata map[string]string) map[string]string
	// Programs are those that the source reads, and that check should know in a manifest.
	Programs []*setup.Program
	// Replaces lists the types of KEDA's triggers whose queues the source reads by itself. Translate turns one of
	// those into the source's keys, but for the keys that Key.InKEDA covers. A source that has Translate and
	// replaces no type reads any trigger through KEDA.
	Replaces  []string
	Translate func(*setup.Translation) error
}

// Settings holds the values of one source's keys.
type Settings interface {
	// Keys declares the keys, each writing to a field of the settings.
	Keys() []Key
	// Validate checks how the keys relate. It runs only if the trigger uses the source.
	Validate(p *Parser)
	Traits() Traits
	// Needs tells check what the source needs of the manifests around a valid trigger.
	Needs(config *Config) setup.Needs
	// Work identifies what is read, such as a server and its queues. It leaves out credentials and
	// tuning, so that what was learned outlives an edit of those.
	Work() string
}

// Signals is a set of signals.
type Signals uint8

// The signals that a source can give.
const (
	GivesQueue Signals = 1 << iota
	GivesLatency
	GivesMemory
)

// keyNames lists the keys that can name a source which gives these signals.
func (s Signals) keyNames() string {
	var names []string
	if s&GivesQueue != 0 {
		names = append(names, "queueSource")
	}
	if s&GivesLatency != 0 {
		names = append(names, "latencySource")
	}
	if s&GivesMemory != 0 {
		names = append(names, "gpuMemorySource")
	}
	return Alternatives(names, "")
}
