package latency_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/trigger"
)

// timedQueue feeds an estimator whose target is 100 s.
type timedQueue struct {
	estimator *latency.Estimator
	now       time.Time
	atMost    string
	margin    time.Duration
}

func newTimedQueue(percentile, queueTarget float64) *timedQueue {
	sizing := trigger.QueueSizing
	if queueTarget > 0 {
		sizing = trigger.FixedSizing
	}
	return &timedQueue{now: time.Unix(1_800_000_000, 0), estimator: latency.NewEstimator(&trigger.Scaling{
		Sizing: sizing,
		Traits: trigger.Traits{Latency: trigger.LatencyEstimated, TimesJobs: true},
		Latency: trigger.Latency{
			Target: 100 * time.Second, Percentile: percentile, Window: time.Minute, MinSamples: 20,
		},
	})}
}

// finish ends jobs of one length, after a gap each, and returns the last reading.
func (q *timedQueue) finish(jobs int, gap, took time.Duration) (reading signal.Latency) {
	for range jobs {
		q.now = q.now.Add(gap)
		o := signal.Observation{
			Queue: signal.Queue{Status: signal.OK(), Completed: 1, SeesCompleted: true},
			Jobs: signal.Jobs{
				Timed: true, AtMost: q.atMost,
				Finished: []signal.Job{{Wait: took / 4, Run: took - took/4, Margin: q.margin, Count: 1}},
			},
		}
		q.estimator.Complete(q.now, &o)
		reading = o.Latency
	}
	return reading
}

func TestTimedJobsGiveTheTruePercentileHoweverSlowlyTheyCome(t *testing.T) {
	for percentile, want := range map[float64]time.Duration{99: 103 * time.Second, 90: 7 * time.Second} {
		q := newTimedQueue(percentile, 0)
		q.finish(7, 40*time.Second, 103*time.Second)
		got := q.finish(133, 40*time.Second, 7*time.Second)
		if got.State != signal.Known || got.Basis != signal.FromJobs || (got.Value-want).Abs() > want/10 {
			t.Errorf("p%g is %s, and the reading %+v", percentile, want, got)
		}
		if got.Requests != 140 || got.WithinTarget != 0.95 {
			t.Errorf("133 of 140 were in time, and the reading is %+v", got)
		}
	}
}

func TestOldJobsAreForgotten(t *testing.T) {
	q := newTimedQueue(99, 0)
	q.finish(100, time.Second, time.Hour)
	if got := q.finish(1000, time.Second, time.Second); got.Value > time.Second || got.WithinTarget != 1 {
		t.Errorf("after 1,000 quick jobs: %+v", got)
	}
	if got := q.finish(2, 13*time.Hour, time.Second); got.State != signal.Empty {
		t.Errorf("a day later: %+v", got)
	}
}

func TestFixedSizingSeesOnlyTheWindow(t *testing.T) {
	q := newTimedQueue(99, 5)
	q.finish(60, time.Second, time.Hour)
	got := q.finish(60, time.Second, 100*time.Second)
	if got.Basis != signal.FromJobs || got.AtMost != 100*time.Second || got.WithinTarget != 1 {
		t.Errorf("every job of the last minute was just in time: %+v", got)
	}
}

func TestBoundsStayLabelledWhileTheyAreInTheReading(t *testing.T) {
	for queueTarget, want := range map[float64]signal.LatencyBasis{0: signal.FromJobBounds, 5: signal.FromCounts} {
		q := newTimedQueue(99, queueTarget)
		q.atMost = "prefetch"
		q.finish(30, time.Second, time.Second)
		q.atMost = ""
		if got := q.finish(10, time.Second, time.Second); got.Basis != want {
			t.Errorf("queueTarget %g: %+v", queueTarget, got)
		}
		if got := q.finish(1100, time.Second, time.Second); got.Basis != signal.FromJobs {
			t.Errorf("queueTarget %g, later: %+v", queueTarget, got)
		}
	}
}

func TestABoundHasItsMarginAndFixedSizingDoesNot(t *testing.T) {
	learned, fixed := newTimedQueue(99, 0), newTimedQueue(99, 5)
	for _, q := range []*timedQueue{learned, fixed} {
		q.atMost, q.margin = "prefetch", 200*time.Second
	}
	learned.finish(1, time.Second, time.Hour)
	for run := 10 * time.Second; run < 30*time.Second; run += time.Second {
		got := learned.finish(200, time.Second, run)
		if got.Value < run+learned.margin || got.WithinTarget != 0 {
			t.Errorf("jobs of %v: %+v", run, got)
		}
	}
	if got := fixed.finish(60, time.Second, 10*time.Second); got.AtMost > 12*time.Second {
		t.Errorf("fixed sizing got %+v", got)
	}
}

func TestBoundsFarBelowThePercentileLeaveItMeasured(t *testing.T) {
	q := newTimedQueue(99, 0)
	q.atMost, q.margin = "prefetch", 4*time.Second
	q.finish(30, time.Second, time.Second)
	q.atMost, q.margin = "", 0
	if got := q.finish(30, time.Second, time.Minute); got.Basis != signal.FromJobs {
		t.Errorf("got %+v", got)
	}
}

func TestImpossibleJobsAreLeftOut(t *testing.T) {
	if got := newTimedQueue(99, 0).finish(50, time.Second, -time.Second); got.State != signal.Empty {
		t.Errorf("got %+v", got)
	}
}

func TestAHistogramFollowsTheSortedTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, scale := range []float64{0.1, 30, 2000} {
		var histogram latency.Histogram
		times := make([]float64, 2000)
		for i := range times {
			times[i] = scale * math.Exp(random.NormFloat64()/2)
			histogram.Add(times[i], 1)
		}
		slices.Sort(times)
		for _, longer := range []int{0, 20, 200, 1000} {
			share, want := float64(longer)/2000, times[1999-longer]
			if got := histogram.ExceededBy(share); math.Abs(got/want-1) > 0.05 {
				t.Errorf("%g of the times are above %g, not %g", share, want, got)
			}
			if got := histogram.ShareAbove(want); math.Abs(got-share) > share/5 {
				t.Errorf("%g of the times are above %g, not %g of them", share, want, got)
			}
		}
	}
}
