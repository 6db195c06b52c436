package workload_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

func (r *rig) expectWish(when string, want signal.Wish) {
	r.t.Helper()
	time.Sleep(2 * time.Second)
	synctest.Wait()
	r.change(func() {
		if r.wish != want {
			r.t.Errorf("%s: the wish is %d, want %d", when, r.wish, want)
		}
	})
}

func TestOnlyAKnownEmptyQueueAllowsSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		broken := returns(source.Failure("refused"))
		r.fleet, r.redis = readyFleet(), broken
		_, _, closeStream := r.call("scaleDownCooldown=0")
		r.expectWish("in an outage, asleep", signal.NoWish)
		r.change(func() { r.fleet, r.redis = readyFleet("a"), queued(0, 1) })
		r.expectWish("with work", signal.StayAwake)
		r.change(func() { r.redis = broken })
		r.expectWish("in an outage, awake", signal.StayAwake)
		r.change(func() { r.redis = queued(0, 1) })
		r.expectWish("after the outage", signal.StayAwake)
		r.change(func() { r.redis = queued(0, 0) })
		r.expectWish("once drained", signal.Sleep)

		closeStream()
		time.Sleep(5 * time.Second)
		r.expectWish("once KEDA has gone to another replica", signal.NoWish)
	})
}

func TestObjectIsHeldAwakeByTheFirstAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.fleet, r.awakeErr = readyFleet("a"), errors.New("may not patch")
		w, _, _ := r.call()
		snapshot, err := w.Await(t.Context())
		if err != nil || r.wish != signal.StayAwake {
			t.Fatalf("got the wish %d and %v", r.wish, err)
		}
		if d := snapshot.Decision; d.Fault != "" || d.Replicas != 1 || !slices.Contains(d.Warnings, "may not patch") {
			t.Errorf("want an answer and a warning, got %+v", d)
		}
	})
}

func TestFileEntriesWriteNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.fleet, r.redis = readyFleet("a", "b"), holding("a")
		w := r.get(streamKeys...)
		after(5*time.Second, w)
		r.change(func() { r.fleet = readyFleet() })
		if d := after(5*time.Second, w); !d.Active || r.wish != signal.NoWish || r.marks != nil || w.Workload.Zeroings() != 0 {
			t.Errorf("got the wish %d, marks %v and %d zeroings for %+v", r.wish, r.marks, w.Workload.Zeroings(), d)
		}
	})
}

func TestZeroingOfAnActiveFleetIsCountedAndUndone(t *testing.T) {
	wokenAgain := func() signal.Fleet {
		fleet := readyFleet("d")
		fleet.DeactivatedAt = time.Now()
		return fleet
	}
	paused := func() signal.Fleet {
		fleet := readyFleet()
		fleet.Paused, fleet.SleepsOnOurWord = true, false
		return fleet
	}
	for name, test := range map[string]struct {
		fleet         func() signal.Fleet
		edits, sleeps bool
		want          int
	}{
		"seen at zero":                 {fleet: func() signal.Fleet { return readyFleet() }, want: 1},
		"woken again between samples":  {fleet: wokenAgain, want: 1},
		"on an edit":                   {fleet: wokenAgain, edits: true, want: 1},
		"an ordinary scale-in":         {fleet: func() signal.Fleet { return readyFleet("a") }},
		"a pause at zero, and its end": {fleet: paused},
		"a sleep, and then new work":   {fleet: func() signal.Fleet { return readyFleet() }, sleeps: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, true)
				r.fleet, r.redis = readyFleet("a", "b", "c"), queued(0, 3)
				w, wakes, closeStream := r.call("scaleDownCooldown=0")
				after(5*time.Second, w)
				<-wakes
				if test.sleeps {
					r.change(func() { r.redis = queued(0, 0) })
					after(5*time.Second, w)
				}
				r.change(func() { r.fleet, r.redis = test.fleet(), queued(3, 0) })
				if test.edits {
					closeStream()
					w, _, _ = r.call("scaleDownCooldown=1s")
				}
				after(time.Second, w)
				if isPushed := len(wakes) > 0; !test.edits && isPushed != (test.want > 0 || test.sleeps) {
					t.Errorf("a wake was pushed: %t", isPushed)
				}
				if r.fleet.Paused {
					r.change(func() { r.fleet = readyFleet() })
				}
				warnings := strings.Join(after(time.Minute, w).Warnings, "\n")
				if w.Workload.Zeroings() != test.want || strings.Contains(warnings, "KEDA took the fleet to zero") != (test.want > 0) {
					t.Errorf("got %d zeroings and the warnings %q, want %d", w.Workload.Zeroings(), warnings, test.want)
				}
			})
		})
	}
}
