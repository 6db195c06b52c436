// Package setup lets a source say what it needs of the manifests around its trigger. Only check and
// migrate act on it: serve accepts a trigger whatever is declared here.
package setup

import "time"

// Needs is what one source of a trigger needs.
type Needs struct {
	Destinations []Destination
	// Traps are those that the source's keys show by themselves.
	Traps []Trap
	// KEDA is nil unless the source reads KEDA's own triggers.
	KEDA *KEDATriggers
	// Queues are the broker's queues that the source reads, and QueueKey is the key that names them.
	Queues   []string
	QueueKey string

	// LatencyBounds are the default bucket bounds, in ascending order, of the histogram that latency is
	// read from. BoundsFlag, if set, is the program's flag that replaces them.
	LatencyBounds []time.Duration
	BoundsFlag    string
	// DeviceMemory means that GPU memory is read from the device, and not from a cache on it.
	DeviceMemory bool

	// Program is what the keys say that the workload runs, or nil.
	Program *Program
	// CheckContainer, if set, compares the keys with a container that runs Program.
	CheckContainer func(Container) []Trap
	// CheckUnread, if set, is given a container that runs a program which no trigger reads. It returns nil
	// unless other keys would have this source read it.
	CheckUnread func(*Program, Container) *Trap
}

// Destination is a host that inferscale connects to.
type Destination struct {
	// Key is the trigger key that names it.
	Key, Host string
	// EveryPod means that each pod behind the name must be read, which takes a headless Service.
	EveryPod bool
	// OrdinaryServices are those that the server's own chart installs, and that are not headless.
	OrdinaryServices []string
}

// Trap is a warning of check: a set-up that is accepted, and then fails or wastes GPUs.
// Its texts quote no value from a manifest, other than a number or the name in a queue's key.
type Trap struct {
	Rule string
	// Key is the trigger key to point at. Without one, the trap is in the container.
	Key                       string
	Problem, Consequence, Fix string
}

// Program is software that a scaled workload may run. What it says holds whichever source is read.
type Program struct {
	Title string
	// Commands are parts of the command lines that start it, and Images are parts of the names of images
	// that start it by themselves.
	Commands, Images []string
	// Subcommand, if set, is a word that must be in the command line too.
	Subcommand string
	// TakesJobs means that it is a broker's worker.
	TakesJobs bool
	// Queues, if set, returns the queues that a worker consumes, or nil if its container does not show them.
	Queues func(Container) []string
	// Concurrency, if set, returns the jobs that a worker runs at once, or 0 if its container does not show that.
	Concurrency func(Container) int
	// ServesRequests means that a Service sends it work as soon as its pod is ready.
	ServesRequests bool
	// FillsGPU means that it takes most of the device's memory at start-up.
	FillsGPU bool
	// PortVariable is a variable that it reads as a number. Kubernetes sets NAME_PORT to a URL for each
	// Service in the namespace.
	PortVariable string
	// AlwaysReadsPort is false if only some configurations read that variable.
	AlwaysReadsPort bool
	// Drain is nil for a program that finishes its work on SIGTERM, however long that takes.
	Drain *Drain
	// SlowPaths take over a second to answer a probe.
	SlowPaths []SlowPath
}

// Drain says how long a program lets requests run after SIGTERM.
type Drain struct {
	Default time.Duration
	// Flag, if set, gives another time in seconds. Since is the first release that has it, if known.
	Flag, Since string
}

// SlowPath is an HTTP path that is slow, unless the variable Switch turns its work off.
type SlowPath struct{ Path, Switch string }
