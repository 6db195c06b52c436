package workload

import (
	"testing"
	"testing/synctest"
	"time"
)

// tickFor plays ten phases of so many loops each, whose ticks are all equally late.
func (t *throttle) tickFor(length, lateness time.Duration, loops int) {
	const gap = 100 * time.Millisecond
	for range length / gap {
		time.Sleep(gap)
		t.note(lateness, loops/t.stretch(), time.Second)
	}
}

func TestTheThrottleFollowsALastingShortageOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var subject throttle
		const late, prompt = 300 * time.Millisecond, time.Millisecond
		for _, step := range []struct {
			what             string
			length, lateness time.Duration
			loops, stretch   int
			isWarned         bool
		}{
			{"enough CPU", time.Minute, prompt, 500, 1, false},
			{"a burst", time.Second, late, 500, 1, false},
			{"few loops on a busy machine", time.Minute, late, 5, 1, false},
			{"a shortage begins", 10 * time.Second, late, 500, 5, false},
			{"it lasts", time.Minute, late, 500, 5, true},
			{"it ends", 10 * time.Second, prompt, 500, 1, true},
			{"it is forgotten", time.Minute, prompt, 500, 1, false},
		} {
			subject.tickFor(step.length, step.lateness, step.loops)
			if subject.stretch() != step.stretch || subject.isWarned.Load() != step.isWarned {
				t.Errorf("%s: every %d intervals, warned: %t", step.what, subject.stretch(), subject.isWarned.Load())
			}
		}
	})
}
