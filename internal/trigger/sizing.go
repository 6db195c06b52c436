package trigger

import "cmp"

// Sizing is the way in which a trigger's work becomes a replica count. The parser settles it.
type Sizing uint8

const (
	// FixedSizing divides the work by queueTarget.
	FixedSizing Sizing = iota
	// QueueSizing learns how many workers on one queue meet latencyTarget.
	QueueSizing
	// ServerSizing meets a model server's latencyTarget as TokenSizing would. The token counters are optional:
	// while the pods show too little to learn from, they are sized as workers on a queue.
	ServerSizing
	// TokenSizing learns how many model servers meet firstTokenTarget and perTokenTarget.
	TokenSizing
)

// Learned reports whether the size of a replica is learned, and not given by queueTarget.
func (s *Scaling) Learned() bool { return s.Sizing != FixedSizing }

// ReadsEngines reports whether replicas are sized from what each pod's engine shows.
func (s *Scaling) ReadsEngines() bool { return s.Sizing == ServerSizing || s.Sizing == TokenSizing }

// assumedEngineSlots is vLLM's default max-num-seqs. It serves only to tell how many replicas running work
// proves, never how many are needed.
const assumedEngineSlots = 256

// FewestUntriedSlots is the fewest requests that a model server is taken to run at once, until a queue shows its limit.
const FewestUntriedSlots = 16

// Slots is how many requests a replica is taken to run at once: concurrency, or else its default.
func (s *Scaling) Slots() float64 {
	if s.Sizing == TokenSizing {
		return cmp.Or(s.GivenConcurrency, assumedEngineSlots)
	}
	return cmp.Or(s.GivenConcurrency, s.QueueTarget, 1)
}

// LeastSlots is for a rule that too high a figure would break, since a default may be far more than a replica runs.
func (s *Scaling) LeastSlots() float64 { return cmp.Or(s.GivenConcurrency, 1) }

// KnowsSlots reports whether Slots can be taken for a fact. Learned sizing takes its default of 1 at its word,
// whereas queueTarget says nothing of how much a replica runs.
func (s *Scaling) KnowsSlots() bool { return s.GivenConcurrency > 0 || s.Learned() }
