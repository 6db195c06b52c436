// Package modelserver describes each model server's metrics as data, and reads one page by that
// description.
package modelserver

import (
	"slices"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source/promtext"
)

// Preset says where a server keeps each quantity. It is shared and must not be changed.
type Preset struct {
	// Name is the value of podServer, and Title the name in messages.
	Name, Title string
	// Port is zero for a server with no default.
	Port uint16
	Path string
	// Fix says what to check when the metrics are not there.
	Fix string

	// ModelLabel or ModelParameter is how podModel picks a model: by label, or in the query.
	ModelLabel, ModelParameter string
	// ModelsOverlap means that one request may be counted under several models.
	ModelsOverlap bool
	// RankLabels tell apart gauges that repeat the same requests.
	RankLabels []string
	// LaterRanks choose the series of Running that repeat an earlier rank's, which may be in another pod.
	LaterRanks []promtext.Selector
	// TotalLabel breaks a gauge down, and is empty on the series that holds the total.
	TotalLabel string
	// OptionalPrefix starts the metrics' names in some versions, and is left off in others.
	OptionalPrefix string
	Lazy           Lazy
	OnDemand       OnDemand

	Waiting, Running, Memory Quantity
	Completed                Quantity
	// Progress moves all the while a request runs, so gauges that stand still with it are frozen.
	Progress Quantity
	// Probed are counters of progress that a health probe moves too.
	Probed []ProbedCounter
	// ProbeTokens is the most Progress of a request that is only a liveness probe, or zero.
	ProbeTokens float64
	// Deferred is the part of Waiting that waits for something other than room. It occupies the server.
	Deferred Quantity
	// NeverFrozen is a gauge that is kept outside the engine, and is believed whenever it is set.
	NeverFrozen Quantity
	// Occupied is above zero while work runs, on a server that does not count running work.
	Occupied Quantity
	// Spent less Queued is the time, in TimeUnit, that finished requests ran. Running work is
	// derived from it where there is no Running gauge.
	Spent, Queued Quantity
	TimeUnit      time.Duration
	// HandOff is zero for a server whose Spent always covers the whole request.
	HandOff HandOff
	// Rejected counts requests refused for lack of room, and RejectedFix says what to do about it.
	Rejected    Quantity
	RejectedFix string

	// PerToken counts requests by their mean time per token. A histogram of single gaps does not belong here.
	Request, FirstToken, PerToken Latency
	// Tokens is nil for a server that does not count them.
	Tokens *Tokens

	// strict makes a missing counter a fault, since the user named it. So is a gauge that is only
	// declared, which is what an exporter serves when it has lost its backend.
	strict bool
}

// Lazy describes a server that creates its series on first use.
type Lazy struct {
	// Prefix starts all the server's own series. It is empty for a server that is not lazy.
	Prefix string
	// Constant names a series that exists from the start.
	Constant string
	// A reply from one of IdentityPaths that holds IdentityMark shows that a blank page came from
	// the right server.
	IdentityPaths []string
	IdentityMark  string
}

// OnDemand describes a server that loads a model when asked about it, so that a plain scrape would wake
// it or evict another model.
type OnDemand struct {
	// NoLoadQuery goes with ModelParameter. The server then answers NotLoadedMark instead of loading.
	NoLoadQuery, NotLoadedMark string
	// StatePath lies beside the metrics and wakes nothing. It holds AsleepMark while the server sleeps.
	StatePath, AsleepMark string
}

// ProbedCounter is progress of which only a large step is sure to be work.
type ProbedCounter struct {
	Quantity Quantity
	// MostPerSecond is what probes may add to one series.
	MostPerSecond float64
}

// HandOff tells when a server times only the passing of a request to an engine that it does not watch.
type HandOff struct {
	// Marker is exported by such an engine, if at all.
	Marker Quantity
	// Utilization is each GPU's, from 0 to 1.
	Utilization Quantity
}

// Quantity lists the ways to read one value. The first that a page has is taken, since versions
// of a server that export both an old and a new name would otherwise count twice.
type Quantity []Measure

// Measure is the sum of its terms, of which a page must have one.
type Measure struct {
	Terms []promtext.Selector
	// Extras are added to the terms, and do not stand in for them.
	Extras []promtext.Selector
	// Capacity divides the sum, for a share that is exported in two parts.
	Capacity []promtext.Selector
	// WholeServer marks series that carry no model.
	WholeServer bool
}

func (m Measure) selectors() []promtext.Selector { return slices.Concat(m.Terms, m.Extras, m.Capacity) }

// Latency names a histogram's buckets or a summary's quantiles. Unit is zero if there is neither.
type Latency struct {
	Series promtext.Selector
	// Count is set for a summary.
	Count Quantity
	Unit  time.Duration
	// Fix replaces the preset's, where this metric needs enabling.
	Fix string
	// Optional means that older versions lack it, which is no fault.
	Optional bool
}

// Given reports whether the server can export this latency.
func (l Latency) Given() bool { return l.Unit != 0 }

// IsSummary tells a summary from a histogram.
func (l Latency) IsSummary() bool { return len(l.Count) > 0 }

// SeesCompletions reports whether finished requests are counted.
func (p *Preset) SeesCompletions() bool { return len(p.Completed) > 0 }

// SeesRunning reports whether running work is counted or derived.
func (p *Preset) SeesRunning() bool { return len(p.Running)+len(p.Spent) > 0 }

// TakesTokenTargets reports whether the server counts both its tokens and its requests.
func (p *Preset) TakesTokenTargets() bool { return p.Tokens != nil && p.SeesCompletions() }

// CustomName is the value of podServer for a server whose metrics the trigger names.
const CustomName = "custom"

// Metrics are a custom server's. A selector with no name is left out.
type Metrics struct {
	Waiting, Running, Completed, Memory, Latency promtext.Selector
}

// Custom returns the preset that reads these metrics.
func Custom(metrics Metrics) *Preset {
	named := func(selector promtext.Selector) Quantity {
		if selector.Name == "" {
			return nil
		}
		return Quantity{{Terms: []promtext.Selector{selector}}}
	}
	preset := &Preset{
		Name: CustomName, Title: "the server", Path: "/metrics", strict: true,
		Fix:     "check the metric's name and labels in the trigger, and podPort and podPath",
		Waiting: named(metrics.Waiting), Running: named(metrics.Running),
		Completed: named(metrics.Completed), Memory: named(metrics.Memory),
	}
	if buckets := metrics.Latency; buckets.Name != "" {
		buckets.Name = strings.TrimSuffix(buckets.Name, "_bucket") + "_bucket"
		preset.Request = Latency{
			Series: buckets, Unit: time.Second, Fix: "check that podLatencyMetric names a histogram, and its labels",
		}
		preset.FirstToken = preset.Request
	}
	return preset
}

// Names lists the values of podServer.
func Names() []string {
	var names []string
	for _, preset := range presets {
		names = append(names, preset.Name)
	}
	return append(names, CustomName)
}

// Find returns a built-in preset, or nil.
func Find(name string) *Preset {
	for _, preset := range presets {
		if preset.Name == name {
			return preset
		}
	}
	return nil
}
