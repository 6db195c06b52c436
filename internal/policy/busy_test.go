package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// newWorkers has four pods with a grace period of two minutes, and votes for one replica whatever runs.
func newWorkers(t *testing.T, keys ...string) *world {
	t.Helper()
	w := newWorld(t, 4, slices.Concat([]string{
		"queueSource=redis", "podServer=", "redisURL=redis:6379", "redisQueue=jobs", "redisLayout=bullmq",
		"queueTarget=100", "scaleDownCooldown=0",
	}, keys)...)
	w.Fleet.Pods = slices.Repeat([]signal.Pod{{Phase: signal.PodReady, Grace: 2 * time.Minute}}, 4)
	return w
}

// keepsEnding has two jobs running at all times, each for that long. They are timed, or only counted.
func (w *world) keepsEnding(length time.Duration, areTimed bool) *world {
	w.queue(0, 2)
	w.Queue.SeesCompleted, w.Queue.Completed = true, 2*tick.Seconds()/length.Seconds()
	if areTimed {
		w.Jobs = signal.Jobs{Timed: true, Finished: []signal.Job{{Run: length, Count: w.Queue.Completed}}}
	}
	return w
}

// lagFalls shows only counts: six jobs run, and in each period one ends and then another arrives.
func (w *world) lagFalls(period time.Duration) {
	w.react = func(w *world) {
		w.queue(float64(w.now.Unix()/int64(max(period, 2*tick).Seconds()/2)%2), 6)
	}
}

func (w *world) warnsOfGrace() bool {
	return strings.Contains(strings.Join(w.last.Warnings, "\n"), "longer than the pods' grace period of 2m0s")
}

func TestScaleInWaitsOnlyForJobsThatCouldOutlastTheGracePeriod(t *testing.T) {
	for name, test := range map[string]struct {
		keys            []string
		play            func(*world)
		outlasts, warns bool
	}{
		"short timed jobs":   {play: func(w *world) { w.keepsEnding(20*time.Second, true) }},
		"short counted jobs": {play: func(w *world) { w.keepsEnding(20*time.Second, false) }},
		"long timed jobs":    {play: func(w *world) { w.keepsEnding(3*time.Minute, true) }, outlasts: true, warns: true},
		"long counted jobs":  {play: func(w *world) { w.keepsEnding(3*time.Minute, false) }, outlasts: true},
		"jobs that barely fit": {
			play: func(w *world) { w.keepsEnding(110*time.Second, true) }, outlasts: true,
		},
		"the same, with longestJob": {
			keys: []string{"longestJob=110s"}, play: func(w *world) { w.keepsEnding(110*time.Second, true) },
		},
		"a longestJob that jobs disprove": {
			keys: []string{"longestJob=10s"}, play: func(w *world) { w.keepsEnding(3*time.Minute, true) }, outlasts: true, warns: true,
		},
		"a longestJob that has not come": {
			keys: []string{"longestJob=10m"}, play: func(w *world) { w.keepsEnding(time.Second, true) }, outlasts: true, warns: true,
		},
		"a serviceTime that jobs disprove": {
			keys: []string{"serviceTime=10m"}, play: func(w *world) { w.keepsEnding(time.Second, false) },
		},
		"one long job among short ones": {
			play: func(w *world) {
				w.keepsEnding(time.Second, true).Jobs.RunningFor = []time.Duration{150 * time.Second}
			},
			outlasts: true, warns: true,
		},
		"counts that stand still": {play: func(w *world) { w.queue(0, 2) }, outlasts: true},
		"no job ends":             {play: func(w *world) { w.queue(0, 2).Queue.SeesCompleted = true }, outlasts: true, warns: true},
		"a lag that falls slowly": {play: func(w *world) { w.lagFalls(25 * time.Second) }, outlasts: true},
		"a lag that falls fast":   {play: func(w *world) { w.lagFalls(tick) }},
	} {
		t.Run(name, func(t *testing.T) {
			for problem, kept := range map[string]int{"": 2, "no pod is known": 4} {
				w := newWorkers(t, test.keys...)
				w.Busy = signal.BusyPods{Count: 2, Problem: problem}
				test.play(w)
				if !test.outlasts {
					kept = 1
				}
				w.run(4*time.Hour).wants(kept, true).faults(false)
				if w.warnsOfGrace() != test.warns {
					t.Errorf("the warnings are %q", w.last.Warnings)
				}
				w.Busy.Count, w.react = 0, nil
				w.queue(0, 0).sample().wants(0, false)
			}
		})
	}
}

func TestAFewShortJobsDoNotShowThatAllAre(t *testing.T) {
	w := newWorkers(t).keepsEnding(20*time.Second, true)
	w.Busy = signal.BusyPods{Count: 2}
	w.stays(time.Minute, 2)

	// A new job takes a moment to be traced. A problem that lasts must not pin the idle pods for short jobs.
	w.Busy.Problem = "not traced"
	w.stays(10*time.Second, 4).run(10*time.Second).wants(2, true)
}

func TestASlowScrapeIsNoLongJob(t *testing.T) {
	w := newWorkers(t, "queueSource=prometheus", "redisURL=", "redisQueue=", "redisLayout=",
		"prometheusURL=http://prometheus:9090", "queueQuery=waiting", "runningQuery=running", "serviceTime=200ms")
	w.Busy = signal.BusyPods{Problem: "no pod is known"}
	w.lagFalls(2 * time.Minute)
	if w.stays(time.Hour, 1).warnsOfGrace() {
		t.Errorf("the warnings are %q", w.last.Warnings)
	}
}

func TestOneLongJobIsForgotten(t *testing.T) {
	w := newWorkers(t).keepsEnding(time.Hour, true)
	w.Busy = signal.BusyPods{Problem: "no pod is known"}
	w.sample().keepsEnding(time.Second, true).stays(5*time.Hour, 4).run(2*time.Hour).wants(1, true)
}

func TestNothingIsHeldWithProtectionOff(t *testing.T) {
	w := newWorkers(t, "protectBusyPods=false").keepsEnding(time.Hour, true)
	w.Busy = signal.BusyPods{Problem: "no pod is known"}
	if !w.stays(time.Minute, 1).warnsOfGrace() {
		t.Errorf("the warnings are %q", w.last.Warnings)
	}
}

func TestRequestsInAModelServerHoldNothing(t *testing.T) {
	w := newWorld(t, 4, "queueTarget=100", "scaleDownCooldown=0").queue(0, 40)
	w.Fleet.Pods = slices.Repeat([]signal.Pod{{Phase: signal.PodReady, Grace: time.Second}}, 4)
	w.Busy = signal.BusyPods{Problem: "no pod is known"}
	w.stays(time.Hour, 1)
}
