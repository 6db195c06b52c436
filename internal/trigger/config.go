// Package trigger turns a trigger's metadata into typed, validated configuration. It holds the key
// engine and the core keys. Each source declares its own keys, and the reference page is generated
// from all the declarations.
package trigger

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// MetricName is the one metric that a trigger gives KEDA: the replicas wanted, against a target of 1.
const MetricName = "replicas"

// Config is a valid trigger: what to read, and how to scale on it.
type Config struct {
	// Upstream is the broker or gateway that work waits in, and PodQueue the source of the pods' own
	// queues. One of them may be "".
	Upstream, PodQueue Source
	// LatencySource and MemorySource are "" while their signal is off.
	LatencySource, MemorySource Source

	Scaling
	// StateGeneration is raised by a user, to have the workload forget.
	StateGeneration int

	// Public holds the metadata that may be shown.
	Public map[string]string

	// used holds the settings of the sources that are read, in the schema's order.
	used []usedSource
	// given names the keys that have a value.
	given []string
}

type usedSource struct {
	name     Source
	settings Settings
}

// Scaling is the part of a trigger that the policy sees. It names no source.
type Scaling struct {
	Sizing Sizing
	// QueueTarget is set with FixedSizing.
	QueueTarget float64
	// GivenConcurrency is zero if the key was left out. Slots and LeastSlots say what to believe then.
	GivenConcurrency float64

	ActivationDepth float64
	// ActivationMaxWait is zero when off.
	ActivationMaxWait time.Duration

	Latency Latency
	Engine  EngineTargets
	Memory  Memory

	Cooldown time.Duration
	// LearnsCooldown means that scaleDownCooldown was left to learned sizing, which then decides how
	// long spare replicas stay. Cooldown is zero.
	LearnsCooldown bool
	UnknownHold    time.Duration
	StartDeadline  time.Duration
	StartupTime    time.Duration
	// NodeProvisioningTime is the longest wait for a node that is a part of starting, and not scarcity.
	NodeProvisioningTime time.Duration
	// ServiceTime and LongestJob are zero when not given.
	ServiceTime     time.Duration
	LongestJob      time.Duration
	ProtectBusyPods Protection
	// Spare takes the place of learned headroom, if it is given.
	Spare    Spare
	Forecast Forecast

	// Traits are those of the trigger's sources together.
	Traits Traits
}

// Spare is the key spareReplicas, for which zero is a value.
type Spare struct {
	Replicas int
	IsGiven  bool
}

// Forecast says whether replicas are started for load that recurs.
type Forecast string

// The values of forecast.
const (
	ForecastAuto Forecast = "auto"
	ForecastOff  Forecast = "off"
)

// Latency configures the latency signal.
type Latency struct {
	On     bool
	Target time.Duration
	// Percentile is the share of requests, in percent, that must meet the targets.
	Percentile         float64
	Kind               LatencyKind
	Window             time.Duration
	MinSamples         int
	UpRatio, DownRatio float64
	// Origin differs between two triggers that read this signal differently.
	Origin uint64
}

// MissShare is the share of requests that may miss the targets, such as 0.01.
func (l Latency) MissShare() float64 { return (100 - l.Percentile) / 100 }

// LatencyKind says which part of a request the target is for.
type LatencyKind string

// The values of latencyKind, and the kind of a perTokenTarget that stands alone.
const (
	LatencyRequest    LatencyKind = "request"
	LatencyFirstToken LatencyKind = "firstToken"
	LatencyPerToken   LatencyKind = "perToken"
)

// Memory configures the GPU memory signal.
type Memory struct {
	On        bool
	High, Low float64
	// Origin differs between two triggers that read this signal differently.
	Origin uint64
}

// QueueFrom reports whether the source is one of the trigger's queue sources.
func (c *Config) QueueFrom(source Source) bool {
	return c.Upstream == source || c.PodQueue == source
}

// Uses reports whether any signal comes from the source.
func (c *Config) Uses(source Source) bool {
	return c.QueueFrom(source) || c.LatencySource == source || c.MemorySource == source
}

// Sources lists the sources that the trigger reads.
func (c *Config) Sources() []Source {
	names := make([]Source, len(c.used))
	for i, used := range c.used {
		names[i] = used.name
	}
	return names
}

// Work is equal for two triggers that may share what they have learned. Saved state is found by it, so it must stay
// the same from release to release.
func (c *Config) Work() string { return c.Queues() + strconv.Itoa(c.StateGeneration) }

// Queues is equal for two triggers that read the same ones, whatever their targets and credentials.
func (c *Config) Queues() string {
	var work strings.Builder
	for _, used := range c.used {
		if c.QueueFrom(used.name) {
			fmt.Fprintf(&work, "%s=%q ", used.name, used.settings.Work())
		}
	}
	return work.String()
}

// SettingsOf returns the settings of type S, or nil if the trigger does not use their source.
func SettingsOf[S Settings](c *Config) (settings S) {
	for _, used := range c.used {
		if found, ok := used.settings.(S); ok {
			return found
		}
	}
	return settings
}
