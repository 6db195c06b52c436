package estimate

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// maxStepIntervals is the most time, in sample intervals, that one sample accounts for. A longer gap
// means that the process was paused, and nothing was seen during it that could justify shrinking.
const maxStepIntervals = 5

// LongestGap is the most time between two readings across which their counts are believed.
func (c Config) LongestGap() time.Duration { return max(10*c.Interval, time.Minute) }

// Clock is the policy's time. It has two hands, which both start at zero with the trigger.
type Clock struct {
	// Now is the time of the sample.
	Now time.Time
	// Covered is the time that samples have accounted for, and Step is this sample's part of it.
	Covered, Step time.Duration
	// Evidence is the part of Covered in which the queue could be read. Cooldowns run on it, so that
	// an outage cannot run one out.
	Evidence time.Duration
}

func (c *Clock) advance(now time.Time, interval time.Duration, queueWasRead bool) {
	if !c.Now.IsZero() {
		// A read that runs into its timeout takes seconds, however short the interval.
		longest := maxStepIntervals * max(interval, time.Second)
		c.Step = min(max(now.Sub(c.Now), 0), longest)
	}
	c.Now = now
	c.Covered += c.Step
	if queueWasRead {
		c.Evidence += c.Step
	}
}

// WhenCovered returns the time at which Covered will reach a value.
func (c Clock) WhenCovered(covered time.Duration) time.Time { return c.Now.Add(covered - c.Covered) }

// WhenEvidence returns the time at which Evidence will reach a value, if the queue stays readable.
func (c Clock) WhenEvidence(evidence time.Duration) time.Time {
	return c.Now.Add(evidence - c.Evidence)
}

// Moment is a reading of one of the clock's hands, or none. Zero is a real moment, so Set tells.
type Moment struct {
	At  time.Duration
	Set bool
}

// MomentAt returns a moment that is set.
func MomentAt(at time.Duration) Moment { return Moment{At: at, Set: true} }

// Outage says since when, in covered time, a signal has been Unknown.
type Outage struct {
	// Since is set while the outage lasts.
	Since Moment
	// Ended is what Since was, for the one sample at which the signal is back.
	Ended Moment
}

func (o *Outage) follow(status signal.Status, clock Clock) {
	switch {
	case status.State != signal.Unknown:
		*o = Outage{Ended: o.Since}
	case !o.Since.Set:
		*o = Outage{Since: MomentAt(clock.Covered)}
	}
}
