// Package source is the contract between the sampling loop and the packages under scalers. With the
// packages below it, it is also the kit that every source is built from.
package source

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

// ReadTimeout is the deadline of one Read. It leaves room to answer KEDA within three seconds.
const ReadTimeout = 2 * time.Second

// Nowhere is an address for the placeholders of a trigger that is never read.
const Nowhere = "simulated.invalid:1"

// Kind is all that the rest of the program knows of a source: its keys, and how to start it.
type Kind struct {
	trigger.Declaration
	New func(Env) Provider
}

// SchemaOf returns the schema of triggers that may name these sources.
func SchemaOf(kinds ...Kind) trigger.Schema {
	declarations := make([]trigger.Declaration, len(kinds))
	for i, kind := range kinds {
		declarations[i] = kind.Declaration
	}
	return trigger.NewSchema(declarations...)
}

// Env is what every provider is built with.
type Env struct {
	// Network is the only way to an address that a trigger names: it enforces the allowed hosts.
	Network *netguard.Guard
	// KEDA is nil without Kubernetes access.
	KEDA KEDA
	// Interval is the time between two reads of one trigger.
	Interval time.Duration
	// Log is for panics alone, and may be nil. Anything else that goes wrong belongs in a reading.
	Log *zap.Logger
}

// Logger is never nil.
func (e Env) Logger() *zap.Logger { return cmp.Or(e.Log, zap.NewNop()) }

// Provider is one kind of source. It owns what triggers share, such as connections, and shares them
// only between triggers with the same address and credentials.
type Provider interface {
	// Open does no I/O. The configuration has been validated and does not change.
	Open(namespace string, config *trigger.Config) Reader
}

// Reader reads one source for one trigger. Its methods are never called concurrently.
type Reader interface {
	// Read returns by the context's deadline. Failures are Unknown readings.
	Read(ctx context.Context, request Request) Sample
	// Close releases the reader's goroutines and its share of any connection.
	Close()
}

// Watcher is a Reader that can tell, far more cheaply than by a Read, that an empty queue is still empty.
type Watcher interface {
	// Watch may follow a Read that found no work, for a workload that has no pod. It reports whether the source
	// will look at the queue at least once an interval. It does so until it rouses the sleeper, or is read or closed.
	Watch(sleeper Sleeper) bool
}

// Sleeper hears from a Watcher, on the Watcher's own goroutine.
type Sleeper interface {
	// StillEmpty must not block.
	StillEmpty(at time.Time)
	// Rouse asks for a Read, since the queue may have work or could not be looked at.
	Rouse()
}

// Request is what a reader may need to know about the workload.
type Request struct {
	Now time.Time
	// Name is that of the trigger's ScaledObject or ScaledJob, or of its entry in the workloads file.
	Name string
	// Fleet is Empty without Kubernetes access.
	Fleet signal.Fleet
	// StartupTime is how long a new pod takes to become ready. Delayed jobs due within it count.
	StartupTime time.Duration
}

// Sample is the result of one read. The loop takes only the signals that the trigger asks of this
// source, so a reader fills in just those.
type Sample struct {
	Queue signal.Queue
	// Jobs goes with the queue of an upstream source.
	Jobs    signal.Jobs
	Latency signal.Latency
	// Engines goes with the latency of a trigger that has engine targets.
	Engines signal.Engines
	Memory  signal.Memory
	// Load is not needed if protectBusyPods is false.
	Load signal.PodLoad
	// Fleet is set by a source that can count pods where Kubernetes cannot.
	Fleet *signal.Fleet
	// Warnings name a problem with the set-up and its fix. Each is logged when it first appears, so
	// its text must not change from one read to the next.
	Warnings []string
}

// Failure is a sample in which every signal is Unknown for one cause.
func Failure(format string, args ...any) Sample {
	status := signal.Failed(format, args...)
	return Sample{
		Queue:   signal.Queue{Status: status},
		Latency: signal.Latency{Status: status},
		Engines: signal.Engines{Status: status},
		Memory:  signal.Memory{Status: status},
		Load:    signal.PodLoad{Status: status},
	}
}
