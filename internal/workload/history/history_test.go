package history

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	interval = 5 * time.Second
	target   = time.Minute
)

// scene is a workload of two slots a replica and two GPUs a pod, whose jobs are timed.
type scene struct {
	Record
	now     time.Time
	config  trigger.Config
	seen    signal.Observation
	desired int
	fault   string
	created int
}

func newScene() *scene {
	s := &scene{now: time.Date(2026, 3, 2, 9, 17, 0, 0, time.UTC)}
	s.config.GivenConcurrency, s.config.Latency.Target, s.config.Traits.Latency = 2, target, trigger.LatencyEstimated
	s.seen.Jobs.Timed = true
	s.seen.Fleet = signal.Fleet{Status: signal.OK(), Pods: []signal.Pod{}}
	return s.queue(0, 0).run(interval)
}

func (s *scene) queue(waiting, running float64) *scene {
	s.seen.Queue = signal.Queue{Status: signal.OK(), Waiting: waiting, Running: running, SeesRunning: true}
	return s
}

// fleet asks for replicas, of which some are ready.
func (s *scene) fleet(desired, ready int) *scene {
	pods := make([]signal.Pod, desired)
	kept := copy(pods, s.seen.Fleet.Pods)
	for i := range pods {
		if i >= kept {
			s.created++
			pods[i] = signal.Pod{Name: fmt.Sprint("pod-", s.created), GPUs: 2}
		}
		if i < ready {
			pods[i].Phase = signal.PodReady
		}
	}
	s.desired, s.seen.Fleet.Pods, s.seen.Fleet.Ready, s.seen.Fleet.Starting = desired, pods, ready, desired-ready
	return s
}

func (s *scene) run(length time.Duration) *scene {
	for range length / interval {
		s.now = s.now.Add(interval)
		reason := fmt.Sprint(s.seen.Queue.Waiting, " waiting")
		decision := &policy.Decision{Active: true, Fault: s.fault, Activation: reason, Current: s.seen.Fleet.Ready}
		s.Add(&Sample{
			At: s.now, Interval: interval, Config: &s.config, Observation: &s.seen, Desired: s.desired, HasAnswer: s.fault == "",
			Decision: decision, Lead: decision,
		})
		s.seen.Jobs.Finished, s.seen.Latency.Finished = nil, nil
	}
	return s
}

// finish ends jobs in the next sample.
func (s *scene) finish(count float64, wait, run time.Duration) *scene {
	s.seen.Jobs.Finished = []signal.Job{{Wait: wait, Run: run, Count: count}}
	s.seen.Latency.Finished = []signal.Bucket{{Above: wait + run - 1, AtMost: wait + run, Count: count}}
	return s.run(interval)
}

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 0.01*want {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestScoresCoverTheLastHourAndDay(t *testing.T) {
	s := newScene().fleet(8, 8).queue(0, 16).run(10*time.Hour).finish(50, time.Hour, time.Second)
	s.fleet(4, 4).queue(0, 6).run(22*time.Hour).finish(98, 0, time.Second).finish(2, target, time.Second)
	s.fleet(5, 4).run(30 * time.Minute)

	hour, day, total := s.LastHour(), s.LastDay(), s.Total()
	wantNear(t, "the hour's length", hour.Seconds, 3600)
	wantNear(t, "the hour's replica-hours", hour.ReplicaSeconds/3600, 4.5)
	wantNear(t, "the hour's GPU-hours", hour.GPUSeconds/3600, 9)
	wantNear(t, "the hour's busy hours", hour.BusySeconds/3600, 3)
	wantNear(t, "the hour's desired hours", hour.DesiredSeconds/3600, 4.5)
	if hour.Starts != 1 || hour.PeakReplicas != 5 || hour.Requests != 100 || hour.Late != 2 {
		t.Errorf("the hour is %+v", hour)
	}
	wantNear(t, "the day's length", day.Seconds, Day.Seconds())
	wantNear(t, "the day's replica-hours", day.ReplicaSeconds/3600, 1.5*8+22*4+0.5*5)
	if day.Starts != 1 || day.PeakReplicas != 8 || day.Late != 52 || total.Starts != 9 {
		t.Errorf("the day is %+v, and all time %+v", day, total)
	}
	wantNear(t, "all replica-hours", total.ReplicaSeconds/3600, 10*8+22*4+0.5*5)
}

func TestAYoungRecordCountsAllThatItSaw(t *testing.T) {
	s := newScene().fleet(3, 3).run(20 * time.Minute)
	wantNear(t, "the hour", s.LastHour().ReplicaSeconds, 3600)
	wantNear(t, "the day", s.LastDay().ReplicaSeconds, 3600)
}

func TestTimeWithNoAnswerSavesNothing(t *testing.T) {
	s := newScene().fleet(3, 3)
	s.desired, s.fault = 0, "the queue is unknown"
	wantNear(t, "the desired seconds", s.run(time.Minute).Total().DesiredSeconds, 3*60)
}

func TestAPauseOfTheProcessCountsForNothing(t *testing.T) {
	s := newScene().fleet(1, 1).run(time.Minute)
	s.now = s.now.Add(3 * time.Hour)
	wantNear(t, "the replica-seconds", s.run(time.Minute).Total().ReplicaSeconds, 115)
	wantNear(t, "the hour's replica-seconds", s.LastHour().ReplicaSeconds, 55)
}

func TestPodsWithoutANodeCostNothing(t *testing.T) {
	s := newScene().fleet(3, 1)
	s.seen.Fleet.Pods[2].Unplaced, s.seen.Fleet.Unplaced = true, 1
	wantNear(t, "the GPU-seconds", s.run(time.Minute).Total().GPUSeconds, 2*2*60)
}

func TestWhatNoSourceGivesIsAbsent(t *testing.T) {
	s := &scene{now: time.Unix(1_800_000_000, 0), desired: 2}
	s.seen.Queue = signal.Queue{Status: signal.OK(), Waiting: 4}
	s.seen.Fleet.Status = signal.Nothing("there is no Kubernetes access")
	if got := s.run(time.Minute).LastDay().Has; got != HasDesired {
		t.Errorf("a plain list without Kubernetes gives the figures %b", got)
	}
}

func TestARequestIsLateOnlyIfThatIsProved(t *testing.T) {
	s := newScene()
	s.config.Traits.Latency, s.seen.Latency.Status = trigger.LatencyHistogram, signal.OK()
	s.seen.Latency.Finished = []signal.Bucket{
		{Above: target / 2, AtMost: 2 * target, Count: 7}, {Above: 2 * target, AtMost: signal.Unbounded, Count: 3},
	}
	if got := s.run(interval).Total(); got.Requests != 10 || got.Late != 3 || got.Has&LateIsLowerBound == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestABurstIsOneEpisodeWithItsCausePeakAndMisses(t *testing.T) {
	s := newScene().run(time.Hour).queue(40, 0)
	began := s.now.Add(interval)
	for replicas := 1; replicas <= 12; replicas++ {
		s.fleet(replicas, 0).run(interval)
	}
	s.run(time.Minute).fleet(12, 12).queue(16, 24).run(30 * time.Second)
	s.queue(0, 0).finish(9, 2*time.Minute, time.Second).finish(1, 0, 2*target).run(10 * time.Minute)
	s.fleet(0, 0).run(8 * time.Hour)

	all := s.Episodes()
	if len(all) != 1 {
		t.Fatalf("got %+v", all)
	}
	want := Episode{
		Start: all[0].Start, End: all[0].End, Cause: "40 waiting", Peak: 12, Changes: 13, PeakDemand: 40, Late: 10, TooLong: 1,
	}
	want.Delayed[Starting], want.Delayed[Queued] = 2*time.Minute, 30*time.Second
	if all[0] != want || !all[0].Start.Equal(began) {
		t.Errorf(" got %+v\nwant %+v", all[0], want)
	}
}

func TestALateJobWithoutAChangeSaysWhatItWaitedFor(t *testing.T) {
	s := newScene()
	s.seen.Fleet.Max = 2
	s.fleet(2, 2).desired = 9
	s.run(time.Hour).queue(30, 4).run(10*time.Minute).finish(1, 10*time.Minute, time.Second)
	last := s.Episodes()[1]
	if last.Cause != "" || last.Late != 1 || last.Delayed[Capped] < 10*time.Minute || !last.IsOpen {
		t.Errorf("got %+v", last)
	}
}

func TestMissesAndOutagesOutlastPlainEpisodes(t *testing.T) {
	s := newScene().finish(1, time.Hour, time.Second).run(10 * time.Minute)
	s.fault = "Redis is down"
	s.run(time.Minute).fault = ""
	for range 100 {
		s.run(10*time.Minute).fleet(1, 1).run(time.Minute).fleet(0, 0)
	}
	all := s.Episodes()
	if len(all) != maxEpisodes || all[0].Late != 1 || all[1].Cause != "Redis is down" || s.now.Sub(all[len(all)-1].End) > time.Minute {
		t.Errorf("got %d episodes: %+v", len(all), all)
	}
	if left := s.run(Day + time.Hour).Episodes(); len(left) > 0 {
		t.Errorf("a day later there are %+v", left)
	}
}

func TestAWorkloadThatNeverSettlesStillShowsItsWholeDay(t *testing.T) {
	s := newScene()
	for i := range 30 * 60 {
		s.fleet(1+i%3, 1).run(time.Minute)
	}
	if all := s.Episodes(); s.now.Sub(all[0].Start) < Day-time.Hour {
		t.Errorf("%d episodes reach back %s", len(all), s.now.Sub(all[0].Start))
	}
}

func TestPointsKeepADaysPeaksAndItsGaps(t *testing.T) {
	s := newScene().run(5*time.Hour).queue(500, 0).run(interval).queue(1, 0).run(time.Hour)
	s.seen.Queue.Status = signal.Failed("down")
	points := s.run(time.Hour).queue(1, 0).run(20 * time.Hour).Points()
	peak, gaps := float32(0), 0
	for _, p := range points {
		if math.IsNaN(float64(p.Demand)) {
			gaps++
		} else {
			peak = max(peak, p.Demand)
		}
	}
	if len(points) != int(Day/DayStep) || peak != 500 || gaps != 5 {
		t.Errorf("got %d points, a peak of %g and %d gaps", len(points), peak, gaps)
	}
}

// BenchmarkADay reports the heap that a record keeps after a day with as many episodes as it holds.
func BenchmarkADay(b *testing.B) {
	var before, after runtime.MemStats
	var records []*Record
	runtime.GC()
	runtime.ReadMemStats(&before)
	for b.Loop() {
		s := newScene()
		for i := range 2 * maxEpisodes {
			s.queue(1e9+float64(len(records)*100+i), 0).fleet(1, 1).run(time.Minute).fleet(0, 0).run(29 * time.Minute)
		}
		records = append(records, &Record{lastDay: s.lastDay})
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/float64(len(records)), "B/record")
	runtime.KeepAlive(records)
}

func TestAnEpisodeIsHeadedByItsRealCause(t *testing.T) {
	burst := func(s *scene) *scene { return s.queue(40, 0).fleet(10, 0).run(time.Minute).fleet(10, 10) }
	drain := func(s *scene) *scene { return s.queue(0, 0).fleet(0, 0).run(interval) }
	outage := func(s *scene, length time.Duration) *scene {
		s.fault = "Redis is down"
		s.run(length).fault = ""
		return s
	}
	for name, test := range map[string]struct {
		play     func(*scene) *scene
		cause    string
		from, to int
	}{
		"a burst at first sight": {func(s *scene) *scene {
			s.Forget(1)
			return drain(burst(s))
		}, "40 waiting", 0, 0},
		"a burst soon after a scale-in": {func(s *scene) *scene {
			return burst(drain(burst(s).run(time.Hour)).run(time.Minute))
		}, "40 waiting", 0, 10},
		"a burst after a lone job": {func(s *scene) *scene {
			return burst(s.queue(1, 0).fleet(1, 1).run(5 * time.Minute))
		}, "40 waiting", 0, 10},
		"a burst after one failed reading": {func(s *scene) *scene { return burst(outage(s, interval)) }, "40 waiting", 0, 10},
		"the backlog of an outage":         {func(s *scene) *scene { return burst(outage(s, time.Minute)) }, "Redis is down", 0, 10},
		"an outage after a scale-in": {func(s *scene) *scene {
			return outage(drain(burst(s).run(time.Hour)), time.Minute)
		}, "Redis is down", 10, 0},
		"late jobs and then a scale-in": {func(s *scene) *scene {
			return drain(burst(s).run(time.Hour).finish(3, time.Hour, time.Second))
		}, "", 10, 0},
		"a scale-in alone": {func(s *scene) *scene { return drain(burst(s).run(time.Hour)) }, "0 waiting", 10, 0},
	} {
		all := test.play(newScene()).Episodes()
		if got := all[len(all)-1]; got.Cause != test.cause || got.From != test.from || got.To != test.to {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
