package conformance

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

// These checks show a source's own readings to the policy, which has a clock and a fleet of the check's making.

// judged is a trigger's policy, on a fleet that is all ready and never changes.
type judged struct {
	config   policy.Config
	decider  policy.Decider
	replicas int
	now      time.Time
	last     policy.Decision
}

func newJudged(r *reader, replicas int) *judged {
	config := policy.Config{Scaling: &r.config.Scaling, Interval: time.Second}
	return &judged{config: config, replicas: replicas, now: time.Now()}
}

// show repeats a sample once a second. Only the first time has the sample's news.
func (j *judged) show(sample source.Sample, length time.Duration) {
	for range length / time.Second {
		off := signal.Nothing("turned off")
		o := signal.Observation{
			Queue: sample.Queue, Latency: signal.Latency{Status: off}, Memory: signal.Memory{Status: off},
			Fleet: signal.Fleet{Status: signal.OK(), Wanted: j.replicas, Ready: j.replicas},
		}
		j.now = j.now.Add(time.Second)
		j.last = j.decider.Decide(j.config, &o, j.now)
		sample.Queue.Completed, sample.Queue.Progressed, sample.Queue.DataLoss = 0, false, ""
	}
}

// fixedSizing has no cooldown, so that only the rule under test keeps a replica.
var fixedSizing = Keys{"queueTarget": "1", "scaleDownCooldown": "0s"}

// readsJobs reports whether the rules for a broker's jobs apply.
func (s Subject) readsJobs(t *testing.T) bool {
	config := s.parse(t, source.Nowhere)
	return config.QueueFrom(s.Kind.Name) && config.Upstream == s.Kind.Name && config.RunsJobs()
}

// checkIdlePods has one of 20 pods work through a backlog, a job every 75 s. That outlasts startDeadline,
// since nothing has shown how long these pods take to warm up.
func checkIdlePods(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	server := r.start()
	// A source that shows no running work needs serviceTime, to tell one pod from many that are out of step.
	reader := r.open(t, server.address, Keys{"queueTarget": "1", "scaleDownCooldown": "0s", "serviceTime": "75s"})
	fleet := newJudged(reader, 20)
	for done := range 16 {
		work := Work{Waiting: 60 - done, Running: 1, Completed: busy.Completed + done}
		server.SetWork(work)
		fleet.show(reader.until("one job running", func(sample source.Sample) bool {
			return reader.shows(sample, work, 1) && (sample.Queue.Running == 1 || !sample.Queue.SeesRunning)
		}), 75*time.Second)
	}
	if fleet.last.Replicas != 2 || len(fleet.last.Warnings) == 0 {
		t.Errorf("want 2 replicas and a warning, got %q and %q", fleet.last.Reasons(), fleet.last.Warnings)
	}
}

// checkLostWork has a backend come back from an outage with nothing.
func checkLostWork(t *testing.T, subject Subject) {
	r := newRig(t, subject)
	server := r.start()
	reader := r.open(t, server.address, fixedSizing)
	if !reader.config.Traits.SeesRunning {
		return
	}
	fleet := newJudged(reader, busy.Running)
	fleet.show(reader.until("running work", func(sample source.Sample) bool {
		return reader.shows(sample, busy, 1) && sample.Queue.Running > 0
	}), 10*time.Minute)
	server.set(refuses)
	reader.awaitOutage(1)
	fleet.show(reader.read(), 8*time.Second)

	server.SetWork(Work{})
	server.set(healthy)
	empty := reader.until("no work", func(sample source.Sample) bool {
		fleet.show(sample, time.Second)
		return reader.shows(sample, Work{}, 1)
	})
	empty.Queue.DataLoss, empty.Queue.RunningLag = "", 0
	fleet.show(empty, 30*time.Second)
	if fleet.last.Replicas < busy.Running || !fleet.last.Active {
		t.Errorf("the fleet is not held: %q", fleet.last.Reasons())
	}
	fleet.show(empty, time.Hour)
	if fleet.last.Active {
		t.Errorf("the hold does not end: %q", fleet.last.Reasons())
	}
}
