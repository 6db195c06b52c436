package celery

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const unknownHold = 15 * time.Minute

// scene is one workload with the ready pod "a", on a broker that has been listened to for a while.
type scene struct {
	*account
	t     *testing.T
	fleet signal.Fleet
}

func play(t *testing.T, prefix string, test func(s *scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		roster := new(Roster)
		roster.SetSubscription(Subscription{Since: time.Now().Add(-time.Hour)})
		fleet := signal.Fleet{Status: signal.OK(), Ready: 1, Pods: []signal.Pod{{Name: "a", Phase: signal.PodReady}}}
		test(&scene{newAccount(roster, prefix, &trigger.Scaling{UnknownHold: unknownHold}), t, fleet})
	})
}

func (s *scene) hear(beat Beat) { s.roster.Record(beat, time.Now()) }

func (s *scene) after(pause time.Duration) work {
	time.Sleep(pause)
	return s.read(&source.Request{Now: time.Now(), Fleet: s.fleet}, new(Holdings))
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func TestLagReachesBackToTheOldestHeartbeat(t *testing.T) {
	play(t, "", func(s *scene) {
		want(s.t, "before any heartbeat", s.after(0).lag, leastBlindHold+transit)
		s.hear(Beat{Name: "celery@a"})
		want(s.t, "by default", s.after(time.Second).lag, 2*time.Second+transit)
		want(s.t, "with a late heartbeat", s.after(4*time.Second).lag, 5*time.Second+transit)
		want(s.t, "with none for long", s.after(5*time.Minute).lag, leastBlindHold+transit)
		s.hear(Beat{Name: "celery@a", IntervalSeconds: 20})
		want(s.t, "with a slow worker", s.after(time.Second).lag, 20*time.Second+transit)
		s.fleet.Pods = []signal.Pod{s.fleet.Pods[0], {Name: "b", Phase: signal.PodReady}}
		want(s.t, "with a second pod unheard", s.after(time.Second).lag, leastBlindHold+transit)
		s.fleet.Pods = []signal.Pod{}
		want(s.t, "with no pods", s.after(time.Second).lag, defaultInterval+transit)
	})
}

func TestSilentWorkerIsBusyWhileItsPodLives(t *testing.T) {
	for _, prefix := range []string{"", "celery@"} {
		play(t, prefix, func(s *scene) {
			s.hear(Beat{Name: "celery@a"})
			want(s.t, "idle when last heard", s.after(unknownHold-time.Second).silent, 1)
			want(s.t, "after unknownHold", s.after(2*time.Second).active, 0)
			s.hear(Beat{Name: "celery@a", Active: 2, Accepted: 2})
			want(s.t, "busy when last heard", s.after(3*time.Hour).active, 2)
			s.hear(Beat{Name: "celery@a", Active: 2, Accepted: 2})
			s.after(time.Second)
			s.fleet.Pods = []signal.Pod{}
			work := s.after(time.Second)
			want(s.t, "once the pod has gone", work.active, 0)
			want(s.t, "interrupted", work.interrupted, 2)
		})
	}
}

func TestDrainingWorkerRunsUntilItsPodGoes(t *testing.T) {
	play(t, "", func(s *scene) {
		s.fleet.Pods[0].Phase = signal.PodTerminating
		s.hear(Beat{Name: "celery@a", Type: Offline, Active: 1, Accepted: 1})
		s.after(time.Hour)
		s.hear(Beat{Name: "celery@newcomer"})
		want(s.t, "draining", s.after(time.Second).active, 1)
		s.fleet.Pods = []signal.Pod{}
		want(s.t, "gone", s.after(time.Second).count, count{finished: 1})
	})
}

func TestBrokenSubscriptionGivesALowerBoundUntilWorkersAreHeard(t *testing.T) {
	play(t, "", func(s *scene) {
		s.hear(Beat{Name: "celery@a"})
		s.roster.SetSubscription(Subscription{})
		want(s.t, "while it is broken", s.after(time.Hour).status.Partial, true)
		s.roster.SetSubscription(Subscription{Since: time.Now()})
		want(s.t, "just after", s.after(time.Second).status.Partial, true)
		s.hear(Beat{Name: "celery@a"})
		want(s.t, "after a heartbeat", s.after(time.Second).status, signal.OK())
	})
}

func TestBusyWorkerBeyondTheLimitGivesALowerBound(t *testing.T) {
	play(t, "", func(s *scene) {
		for i := range maxWorkers - 1 {
			s.hear(Beat{Name: fmt.Sprintf("celery@%05d", i)})
		}
		s.hear(Beat{Name: "celery@a", Active: 4, Accepted: 4})
		s.hear(Beat{Name: "celery@b", Active: 4, Accepted: 4})
		work := s.after(time.Second)
		want(s.t, "the last that fits", work.active, 4)
		want(s.t, "a workload whose pods were all heard", work.status, signal.OK())
		s.fleet.Pods[0].Name = "b"
		want(s.t, "the one beyond", s.after(time.Second).status.Partial, true)
		want(s.t, "once it is no longer busy", s.after(grace).status, signal.OK())
	})
}

func TestTasksThatTheBrokerLostDoNotProveEarlyAcknowledgement(t *testing.T) {
	play(t, "", func(s *scene) {
		steadily := func(accepted int64) (work work) {
			for range 4 {
				s.hear(Beat{Name: "celery@a", Active: 1, Accepted: accepted})
				work = s.after(time.Second)
			}
			return work
		}
		s.hear(Beat{Name: "celery@a", Active: 1, Accepted: 1})
		s.after(time.Second)
		s.noteDataLoss()
		want(s.t, "the lost task", steadily(1).acknowledged, 0)
		want(s.t, "the next task", steadily(2).acknowledged, 1)
	})
}
