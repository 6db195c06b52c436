// Package moments has min and max for times.
package moments

import "time"

// Earliest returns the earlier of two times.
func Earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// EarliestSet is Earliest for times of which either may be missing.
func EarliestSet(a, b time.Time) time.Time {
	if a.IsZero() || b.IsZero() {
		return Latest(a, b)
	}
	return Earliest(a, b)
}
