// Package trigger turns a trigger's metadata into typed, validated configuration. Each key is
// declared once, and the reference page is generated from the declarations.
package trigger

import (
	"slices"
	"time"
)

// Config is a valid trigger.
type Config struct {
	// Upstream is the broker or gateway that work waits in, or "" if only pods are read.
	Upstream Source
	// PodQueue is set when the pods' own queues count as demand.
	PodQueue bool
	// QueueTarget is zero for learned sizing.
	QueueTarget float64
	Concurrency float64

	ActivationDepth float64
	// ActivationMaxWait is zero when off.
	ActivationMaxWait time.Duration

	Latency Latency
	Memory  Memory

	// Cooldown is nil when learned sizing chooses it.
	Cooldown      *time.Duration
	UnknownHold   time.Duration
	StartDeadline time.Duration
	StartupTime   time.Duration
	// ServiceTime is zero when not given.
	ServiceTime     time.Duration
	ProtectBusyPods bool

	sourceSettings
}

// Latency configures the latency signal, which is off while Source is "".
type Latency struct {
	Source             Source
	Target             time.Duration
	Kind               LatencyKind
	Window             time.Duration
	MinSamples         int
	UpRatio, DownRatio float64
}

// LatencyKind says which part of a request the target is for.
type LatencyKind string

// The values of latencyKind.
const (
	LatencyRequest    LatencyKind = "request"
	LatencyFirstToken LatencyKind = "firstToken"
)

// Memory configures the GPU memory signal, which is off while Source is "".
type Memory struct {
	Source    Source
	High, Low float64
}

// Learned reports whether the trigger uses learned sizing.
func (c *Config) Learned() bool { return c.QueueTarget == 0 }

// QueueFrom reports whether the source is one of the trigger's queue sources.
func (c *Config) QueueFrom(source Source) bool {
	return c.Upstream == source || c.PodQueue && source == SourcePods
}

// Uses reports whether any signal comes from the source.
func (c *Config) Uses(source Source) bool {
	return c.QueueFrom(source) || c.Latency.Source == source || c.Memory.Source == source
}

// Sources lists the sources that the trigger reads.
func (c *Config) Sources() []Source {
	var used []Source
	for _, declared := range c.sources() {
		if c.Uses(declared.name) {
			used = append(used, declared.name)
		}
	}
	return used
}

// Sight says what a trigger's queue sources can observe, as far as configuration can tell.
type Sight struct {
	// Running work is counted or derived.
	Running bool
	// Completions are counted or derived.
	Completions bool
	// Pods means that work can be traced to the pod that holds it.
	Pods bool
}

// Sight returns what the queue sources can observe between them.
func (c *Config) Sight() Sight {
	var all Sight
	for _, declared := range slices.DeleteFunc(c.sources(), func(d declaration) bool { return !c.QueueFrom(d.name) }) {
		one := declared.settings.sight()
		all = Sight{all.Running || one.Running, all.Completions || one.Completions, all.Pods || one.Pods}
	}
	return all
}

// Secret is text that prints masked. Convert it to a string only where it is sent to its owner.
type Secret string

const mask = "(hidden)"

func (Secret) String() string { return mask }

// GoString masks the %#v verb.
func (Secret) GoString() string { return mask }

// MarshalText masks JSON, YAML and log encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }
