package workload_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/source/fair"
)

func TestCallsReadTheSnapshotAndAdvanceNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis = queued(3, 0)
		for range 50 {
			if snapshot, err := r.get().Await(t.Context()); err != nil || snapshot.Decision.Replicas != 3 {
				t.Fatalf("got %+v, %v", snapshot, err)
			}
		}
		r.change(func() {
			if r.reads != 1 {
				t.Errorf("%d reads, want 1", r.reads)
			}
		})
	})
}

func TestAClosedRegistryAnswersFromItsLastSnapshots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.redis = queued(3, 0)
		after(time.Second, r.get())
		r.Close()
		reads := r.reads
		if decision := after(time.Minute, r.get()); decision.Replicas != 3 || decision.Fault != "" || r.reads != reads {
			t.Errorf("got %+v after %d more reads", decision, r.reads-reads)
		}
	})
}

func TestTriggersThatDifferOnlyInASecretShareNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		a, b := r.get("redisPasswordFromEnv=a"), r.get("redisPasswordFromEnv=b")
		if a == b || a.ID != b.ID || a.Metadata["redisPasswordFromEnv"] != "" {
			t.Errorf("got %+v and %+v", a, b)
		}
	})
}

func TestUnusedTriggersExpireAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		streamed, _ := r.Get(ref("test", "streamed"))
		_, stop, err := streamed.WatchWakes()
		if err != nil {
			t.Fatal(err)
		}
		for round := range 5 {
			for i := range 15 {
				if _, err := r.Get(ref("test", fmt.Sprint(round, "-", i))); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(11 * time.Minute)
			if left := r.List(); len(left) != 1 || left[0] != streamed {
				t.Fatalf("%d triggers are left, want the one with a stream", len(left))
			}
		}
		stop()
		time.Sleep(11 * time.Minute)
		r.change(func() {
			if len(r.List()) != 0 || r.open != 0 {
				t.Errorf("%d triggers and %d readers or watches are left", len(r.List()), r.open)
			}
		})
	})
}

func TestLimitsRefuseAndEvictNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		admitted := func(namespace string) (count int) {
			for ; ; count++ {
				if _, err := r.Get(ref(namespace, fmt.Sprint(count))); err != nil {
					wantLimit(t, err)
					return count
				}
			}
		}
		if a, b, again := admitted("a"), admitted("b"), admitted("a"); a != 20 || b != 10 || again != 20 {
			t.Errorf("admitted %d, %d, then %d", a, b, again)
		}

		greedy, other := r.List()[0], r.List()[29]
		for streams := 0; ; streams++ {
			if _, _, err := greedy.WatchWakes(); err != nil {
				if wantLimit(t, err); streams != 1+2*20 {
					t.Errorf("admitted %d streams", streams)
				}
				break
			}
		}
		if _, _, err := other.WatchWakes(); err != nil {
			t.Errorf("another tenant's first stream: %v", err)
		}
	})
}

func wantLimit(t *testing.T, err error) {
	t.Helper()
	if _, ok := errors.AsType[*fair.LimitError](err); !ok {
		t.Fatalf("got %v, want a limit", err)
	}
}
