package workload_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload"
)

type fakeAuthentication struct{ rig *rig }

func (f fakeAuthentication) Supply(context.Context) (supply trigger.Supply) {
	f.rig.change(func() { supply = f.rig.supply })
	return supply
}

func (f fakeAuthentication) Doubt() { f.rig.change(func() { f.rig.doubts++ }) }

func (f fakeAuthentication) Close() { f.rig.change(func() { f.rig.open-- }) }

func newAuthenticatingRig(t *testing.T, adjust ...func(*rig, *workload.Options)) *rig {
	return newRig(t, true, func(r *rig, options *workload.Options) {
		for _, change := range adjust {
			change(r, options)
		}
		options.Authenticate = func(workload.Ref) workload.Authentication {
			r.change(func() { r.open++ })
			return fakeAuthentication{r}
		}
	})
}

// call keeps the trigger alive with a stream, as KEDA does.
func (r *rig) call(keys ...string) (w *workload.Trigger, wakes <-chan struct{}, stop func()) {
	r.t.Helper()
	w, err := r.Get(ref("test", "worker", keys...))
	if err != nil {
		r.t.Fatal(err)
	}
	wakes, stop, _ = w.WatchWakes()
	return w, wakes, stop
}

func (r *rig) supplyURL(url trigger.Secret) {
	r.change(func() { r.supply = trigger.Supply{Values: map[string]trigger.Secret{"redisURL": url}} })
}

func TestWhatWasLearnedFollowsTheWorkThatASecretNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuthenticatingRig(t)
		r.redis = func(context.Context) source.Sample {
			q := queue(0, 4)
			q.SeesCompleted, q.Completed = true, 0.5
			return source.Sample{Queue: q}
		}
		r.fleet = signal.Fleet{Status: signal.OK(), Wanted: 6, Ready: 6}
		aboutEightSeconds := regexp.MustCompile(`runs for (8s|8\.0|7\.9)`)
		expect := func(step string, w *workload.Trigger, remembers bool, opened int) {
			t.Helper()
			d := after(time.Second, w)
			r.change(func() {
				got := d.Fault == "" && aboutEightSeconds.MatchString(d.Learned.Reason())
				if got != remembers || r.opened != opened {
					t.Fatalf("%s: %d readers were opened: %s %q", step, r.opened, d.Fault, d.Reasons())
				}
			})
		}
		keys := []string{"redisURL=", "queueTarget=", "latencyTarget=5m", "redisProcessingList=busy"}
		r.supplyURL("redis://:first@redis")
		w, _, stop := r.call(keys...)
		time.Sleep(time.Hour)
		expect("at first", w, true, 1)

		r.supplyURL("redis://:second@redis")
		expect("rotated", w, true, 2)

		r.change(func() { r.supply = trigger.Supply{Problem: "there is no Secret", Refuses: true} })
		if d := after(time.Minute, w); !strings.Contains(d.Fault, "there is no Secret") || r.doubts == 0 {
			t.Fatalf("got the fault %q", d.Fault)
		}
		r.supplyURL("redis://:third@redis")
		expect("created again", w, true, 3)

		// The old trigger counts as dropped as soon as the new one comes.
		stop()
		time.Sleep(time.Minute)
		edited, _, _ := r.call(append(keys, "latencyTarget=10m")...)
		expect("edited", edited, true, 4)

		r.supplyURL("redis://:third@elsewhere")
		expect("moved", edited, false, 5)
	})
}

func TestWhatWasLearnedOutlivesAnEditDuringARest(t *testing.T) {
	for into := range 15 {
		synctest.Test(t, func(t *testing.T) {
			r := newAuthenticatingRig(t, watching)
			busy := queue(0, 4)
			busy.SeesCompleted, busy.Completed = true, 0.5
			r.redis = returns(source.Sample{Queue: busy})
			keys := []string{"redisURL=", "queueTarget=", "latencyTarget=5m", "redisProcessingList=busy"}
			r.supplyURL("redis://redis")
			_, _, stop := r.call(keys...)
			time.Sleep(5 * time.Minute)
			r.change(func() { r.redis = queued(0, 0) })
			time.Sleep(30*time.Minute + time.Duration(into)*time.Second)
			stop()
			time.Sleep(time.Minute)
			edited, _, _ := r.call(append(keys, "latencyTarget=10m")...)
			if d := after(time.Second, edited); d.Active || !d.Learned.HasMeasuredServiceTime() {
				t.Errorf("%d s into a rest: %q", into, d.Reasons())
			}
		})
	}
}

func TestAStreamOutlivesARotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuthenticatingRig(t)
		r.supplyURL("redis://:first@redis")
		w, wakes, _ := r.call("redisURL=")
		after(time.Minute, w)
		r.supplyURL("redis://:second@redis")
		r.change(func() { r.redis = queued(1, 0) })
		after(time.Second, w)
		if len(wakes) != 1 {
			t.Error("no wake was pushed")
		}
		r.Close()
		if r.open != 0 {
			t.Errorf("%d readers and watches are left open", r.open)
		}
	})
}

func TestNoSourceIsReadBeforeItsCredentialsAreKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuthenticatingRig(t)
		r.supply.Pending = true
		w, _, _ := r.call()
		if d := after(5*time.Second, w); !strings.Contains(d.Fault, "once Kubernetes has answered") || r.reads > 0 {
			t.Errorf("%d reads, and the fault %q", r.reads, d.Fault)
		}
	})
}

func TestProblemsOfCredentialsShowOnlyWhenTheTriggerFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuthenticatingRig(t)
		r.supply = trigger.Supply{Problem: "rename it"}
		w, _, _ := r.call()
		if d := after(time.Second, w); d.Fault != "" || len(d.Warnings) > 0 {
			t.Errorf("a trigger that works got %q and %q", d.Fault, d.Warnings)
		}
		r.change(func() { r.redis = returns(source.Failure("NOAUTH")) })
		if d := after(time.Second, w); !strings.HasPrefix(d.Fault, "NOAUTH; rename it") {
			t.Errorf("got %q", d.Fault)
		}
	})
}

// The trigger's own keys are complete here, so it could be read without the Secret.
func TestATriggerIsNotReadWithoutItsSuppliedValues(t *testing.T) {
	good := trigger.Supply{Values: map[string]trigger.Secret{"redisDatabase": "3"}}
	for want, bad := range map[string]trigger.Supply{
		"there is no Secret login": {Problem: "there is no Secret login", Refuses: true},
		"its redisCA: holds no":    {Values: map[string]trigger.Secret{"redisCA": "planted-secret"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newAuthenticatingRig(t)
			r.supply = bad
			w, _, _ := r.call()
			for _, step := range []string{"after a restart", "while running"} {
				var before int
				r.change(func() { r.supply, before = bad, r.reads })
				d := after(time.Minute, w)
				r.change(func() {
					if !strings.Contains(d.Fault, want) || strings.Contains(d.Fault, "planted") || r.reads > before {
						t.Errorf("%s: %d reads, and the fault %q", step, r.reads-before, d.Fault)
					}
					r.supply = good
				})
				if d := after(time.Minute, w); d.Fault != "" {
					t.Errorf("once the Secret is back: %q", d.Fault)
				}
			}
		})
	}
}

func TestAMissingAddressIsAMistakeWithoutAnAuthenticationRef(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuthenticatingRig(t)
		w, _, _ := r.call("redisURL=")
		after(time.Second, w)
		if _, isMistake := errors.AsType[trigger.Mistakes](w.Latest().Invalid); !isMistake || r.opened > 0 {
			t.Errorf("got %v, and %d readers", w.Latest().Invalid, r.opened)
		}
		if _, err := r.Pin(ref("test", "file", "redisURL=")); err == nil {
			t.Error("an entry of the workloads file was accepted without an address")
		}
	})
}
