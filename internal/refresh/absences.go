package refresh

import "time"

// longestStep is the most that one read adds to an absence, so that a clock set forward does not
// end a hold. It is well above any sample interval in use.
const longestStep = time.Minute

// Absences times how long things, such as servers or pods, have been missing without a break.
type Absences[K comparable] struct {
	previous, current map[K]time.Duration
	last              time.Time
	step              time.Duration
}

// Begin starts a read. Whatever Missing is not told about before the next one is forgotten.
func (a *Absences[K]) Begin(now time.Time) {
	a.previous, a.current = a.current, nil
	a.step, a.last = min(max(now.Sub(a.last), 0), longestStep), now
}

// Missing records that something is missing in this read, and returns for how long it has been.
func (a *Absences[K]) Missing(key K) time.Duration {
	length, before := a.previous[key]
	if before {
		length += a.step
	}
	if a.current == nil {
		a.current = make(map[K]time.Duration)
	}
	a.current[key] = length
	return length
}
