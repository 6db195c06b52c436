package setup

import "time"

// The times that a ScaledObject which reaches zero should have. The examples, check, simulate and the tests
// all use them.
const (
	// PollingInterval is short because KEDA goes to zero only on a poll.
	PollingInterval = 5 * time.Second
	// CooldownPeriod covers the poll that follows an edit, in which KEDA can find a busy object inactive.
	CooldownPeriod = 30 * time.Second
)

// LeastInertValue is the smallest target that no queue of GPU work reaches.
const LeastInertValue = 1_000_000

// KEDATriggers names those of KEDA's own triggers that a source reads.
type KEDATriggers struct {
	// Object is the ScaledObject that holds them, or "" for the trigger's own. ObjectKey is the key that names it.
	Object, ObjectKey string
	Names             []TriggerName

	// The Key of these functions' traps is one in the metadata of the trigger that is read.

	// CheckInert returns nil if the trigger cannot scale its object's target by itself.
	CheckInert func(KEDATrigger) *Trap
	// CheckCount compares a trigger's settings with the key that names it.
	CheckCount func(key string, t KEDATrigger) []Trap
}

// TriggerName is the name of a KEDA trigger, and the key that gives it.
type TriggerName struct{ Key, Name string }

// KEDATrigger is one of KEDA's own triggers in a manifest.
type KEDATrigger struct {
	Type     string
	Metadata map[string]string
	// IsElsewhere means that it is not in the same object as the trigger that reads it.
	IsElsewhere bool
}

// StreamTarget returns the key that holds for a stream's trigger. It also decides what KEDA counts.
func StreamTarget(metadata map[string]string) string {
	switch {
	case metadata["consumerGroup"] == "":
		return "streamLength"
	case metadata["lagCount"] == "" || metadata["lagCount"] == "0":
		return "pendingEntriesCount"
	}
	return "lagCount"
}
