package latency_test

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/trigger"
)

// estimate feeds the same reading once a second, and returns the last observation.
func estimate(queue signal.Queue, samples int) (last signal.Observation) {
	estimator := latency.NewEstimator(&trigger.Scaling{
		Latency: trigger.Latency{Window: time.Minute, MinSamples: 20, Percentile: 99}, Traits: trigger.Traits{Latency: trigger.LatencyEstimated},
	})
	for i := range samples {
		last = signal.Observation{Queue: queue}
		estimator.Complete(time.Unix(int64(i+1), 0), &last)
	}
	return last
}

func TestASteadyQueueGivesLittlesLaw(t *testing.T) {
	// The longer queue holds more arrivals than the ledger keeps apart.
	for _, wait := range []time.Duration{20 * time.Second, 10 * time.Minute} {
		got := estimate(signal.Queue{Status: signal.OK(), Waiting: 2 * wait.Seconds(), Running: 10, Completed: 2, SeesCompleted: true}, 1500)
		total, p99 := wait+5*time.Second, got.Latency
		if p99.Basis != signal.FromCounts || p99.Above > total || p99.AtMost < total || (p99.Value-total).Abs() > total/10 {
			t.Errorf("requests take %s, and the estimate is %+v", total, p99)
		}
		if age := got.Queue.OldestAge; age > wait || age < wait*9/10 {
			t.Errorf("requests wait %s, and the oldest is given as %s", wait, age)
		}
	}
}

func TestWithoutCompletionsASteadyQueueDoesNotSeemToAge(t *testing.T) {
	got := estimate(signal.Queue{Status: signal.OK(), Waiting: 5, Running: 10, SeesRunning: true}, 600)
	if got.Queue.OldestAge != 0 || got.Latency.State != signal.Empty {
		t.Errorf("age %s, latency %+v", got.Queue.OldestAge, got.Latency)
	}
}

func TestAnUnknownQueueGivesAnUnknownLatency(t *testing.T) {
	if got := estimate(signal.Queue{Status: signal.Failed("down")}, 1).Latency; got.State != signal.Unknown || got.Cause != "down" {
		t.Errorf("got %+v", got)
	}
}

func TestASourcesOwnAgeIsKept(t *testing.T) {
	got := estimate(signal.Queue{Status: signal.OK(), Waiting: 5, SeesCompleted: true, OldestAge: time.Hour}, 30)
	if got.Queue.OldestAge != time.Hour {
		t.Errorf("got %s", got.Queue.OldestAge)
	}
}
