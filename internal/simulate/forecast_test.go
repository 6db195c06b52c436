package simulate

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

const hourSeconds, daySeconds = 3600.0, 24 * 3600.0

// batchesAt has some jobs of 12 s on each day, at that day's hour.
func batchesAt(jobs int, hours ...float64) (requests []trace.Request) {
	for day, hour := range hours {
		requests = append(requests, batch(jobs, float64(day)*daySeconds+hour*hourSeconds, 12)...)
	}
	return requests
}

func slowStart(s *Settings) { s.Target, s.ColdStart = time.Minute, 100*time.Second }

func lateIn(r Replay, result Result) int {
	return int(math.Round((1 - result.Attainment) * float64(len(r.Requests))))
}

func warnsOfBursts(warnings []string) bool { return slices.Contains(warnings, plan.WarnBursts) }

// runToTheEnd also returns the scaler as the run left it. change, if set, alters each observation.
func runToTheEnd(t *testing.T, r Replay, change func(*scaler, *signal.Observation)) (result Result, last *scaler) {
	t.Helper()
	result = runWith(t, r, func(s *scaler) {
		s.restartIfDue()
		observation := s.observe()
		if change != nil {
			change(s, &observation)
		}
		s.decide(observation)
		last = s
	})
	return result, last
}

func TestANightlyBatchIsInTimeFromTheThirdNight(t *testing.T) {
	for name, c := range map[string]struct {
		keys     []string
		restarts time.Duration
		late     int
	}{
		"by default":    {late: 16},
		"under Celery":  {keys: []string{"redisLayout=celery"}, late: 16},
		"with restarts": {restarts: 7 * time.Hour, late: 16},
		"turned off":    {keys: []string{"forecast=off"}, late: 48},
	} {
		r := newReplay(t, batchesAt(8, 2, 2, 2, 2, 2, 2), slowStart, c.keys...)
		r.Settings.RestartEvery = c.restarts
		result, last := runToTheEnd(t, r, nil)
		if isWarned := warnsOfBursts(last.decision.Warnings); lateIn(r, result) != c.late || result.GPUHours > 4 || isWarned != (c.late == 48) {
			t.Errorf("%s: %d late on %.1f GPU-hours:\n%s", name, lateIn(r, result), result.GPUHours, told(last))
		}
	}
}

func TestABatchSoonAfterAnotherIsLearnedToo(t *testing.T) {
	for _, hour := range []float64{2.15, 2.25, 2.5} {
		requests := slices.Concat(
			batchesAt(40, slices.Repeat([]float64{2}, 12)...), batchesAt(40, slices.Repeat([]float64{hour}, 12)...))
		slices.SortFunc(requests, func(a, b trace.Request) int { return cmp.Compare(a.Arrival, b.Arrival) })
		r := newReplay(t, requests, slowStart)
		if late := lateIn(r, mustRun(t, r, Inferscale)); late > 7*40 {
			t.Errorf("with the second at %g h, %d jobs are late", hour, late)
		}
	}
}

func TestSparesDoNotGrowWithTheJobsThatTheyTake(t *testing.T) {
	peak := func(spare string) (most int) {
		r := newReplay(t, batch(30, 60, 600), func(s *Settings) { s.Target = 8 * time.Hour }, "spareReplicas="+spare)
		runToTheEnd(t, r, func(s *scaler, _ *signal.Observation) { most = max(most, s.cluster.wanted) })
		return most
	}
	if with, without := peak("2"), peak("0"); with > without+4 {
		t.Errorf("%d replicas with two to spare, and %d with none", with, without)
	}
}

func TestSparesAreKeptBesideTheForecastAndAMinimum(t *testing.T) {
	for name, least := range map[string]int{"the forecast": 0, "a minimum": 1} {
		r := newReplay(t, batchesAt(1, 2, 2, 2, 2, 2, 2, 2), slowStart, "spareReplicas=4")
		r.Settings.MinReplicas = least
		runToTheEnd(t, r, func(s *scaler, _ *signal.Observation) {
			if ahead := 6*daySeconds + 2*hourSeconds - s.cluster.now; ahead > 0 && ahead < 200 && s.decision.Replicas != 4 {
				t.Fatalf("beside %s:\n%s", name, told(s))
			}
		})
	}
}

func TestNothingIsStartedAheadWhereAColdStartIsInTime(t *testing.T) {
	requests := batchesAt(8, 2, 2, 2, 2, 2)
	with, without := newReplay(t, requests, nil), newReplay(t, requests, nil, "forecast=off")
	if got, want := mustRun(t, with, Inferscale), mustRun(t, without, Inferscale); got.GPUHours != want.GPUHours || !got.Met() {
		t.Errorf("%.2f GPU-hours at %s, and %.2f with no forecast", got.GPUHours, got.Percent(), want.GPUHours)
	}
}

func TestAnUnreadableQueueIsNotWokenByTheForecast(t *testing.T) {
	r := newReplay(t, batchesAt(8, 2, 2, 5), slowStart)
	runToTheEnd(t, r, func(s *scaler, o *signal.Observation) {
		if hour := s.cluster.now/hourSeconds - 48; hour > 1.8 && hour < 3 {
			o.Queue = signal.Queue{Status: signal.Failed("the broker is away")}
			if s.cluster.wanted > 0 {
				t.Fatalf("%d replicas:\n%s", s.cluster.wanted, told(s))
			}
		}
	})
}

func TestBurstsThatNothingCanMeetAreNamedAndNotPaidFor(t *testing.T) {
	r := newReplay(t, batchesAt(8, 2, 15, 9, 20, 5, 12), slowStart)
	result, last := runToTheEnd(t, r, nil)
	if keda := mustRun(t, r, KEDA); result.GPUHours > keda.GPUHours || !warnsOfBursts(last.decision.Warnings) {
		t.Errorf("%.1f GPU-hours against KEDA's %.1f:\n%s", result.GPUHours, keda.GPUHours, told(last))
	}
}

func TestAWarmPodStaysOnlyWhileItIsAllThatMeetsTheTarget(t *testing.T) {
	byCron := func(s *scaler, o *signal.Observation) {
		if hour := math.Mod(s.cluster.now/hourSeconds, 24); hour > 1.9 && hour < 2.1 {
			o.Fleet.Floor = 1
		}
	}
	for name, c := range map[string]struct {
		requests []trace.Request
		keys     []string
		change   func(*scaler, *signal.Observation)
		isWarm   bool
	}{
		"single jobs at any hour":    {requests: batchesAt(1, 2, 15, 9, 20, 5, 12), isWarm: true},
		"and with no spare replicas": {requests: batchesAt(1, 2, 15, 9, 20, 5, 12), keys: []string{"spareReplicas=0"}},
		"single jobs at one hour":    {requests: batchesAt(1, 2, 2, 2, 2, 2, 2)},
		"with no forecast":           {requests: batchesAt(1, 2, 2, 2), keys: []string{"forecast=off"}, isWarm: true},
		"but a cron trigger":         {requests: batchesAt(1, 2, 2, 2), keys: []string{"forecast=off"}, change: byCron},
		"too many for one pod":       {requests: batchesAt(8, 2)},
	} {
		r := newReplay(t, c.requests, slowStart, c.keys...)
		r.Settings.Until, r.Settings.RestartEvery = seconds(c.requests[len(c.requests)-1].Arrival)+10*time.Hour, 11*time.Hour
		if _, last := runToTheEnd(t, r, c.change); last.decision.Active != c.isWarm {
			t.Errorf("%s:\n%s", name, told(last))
		}
	}
}

func TestSpareReplicasTakeThePlaceOfHeadroom(t *testing.T) {
	var requests []trace.Request
	for at := 0.0; at < 2*hourSeconds; at += 20 {
		requests = append(requests, batch(2, at, 20)...)
	}
	for _, keys := range [][]string{nil, {"queueTarget=1"}} {
		for _, spare := range []int{0, 3} {
			r := newReplay(t, requests, slowStart, append(keys, "spareReplicas="+string(rune('0'+spare)))...)
			runToTheEnd(t, r, func(s *scaler, _ *signal.Observation) {
				if now := s.cluster.now; now > hourSeconds && now < 1.9*hourSeconds && s.decision.Replicas != 2+spare {
					t.Fatalf("%v with %d to spare gives %d:\n%s", keys, spare, s.decision.Replicas, told(s))
				}
			})
		}
	}
	r := newReplay(t, batchesAt(2, 1), nil, "spareReplicas=3")
	r.Settings.Until = 2 * time.Hour
	if _, last := runToTheEnd(t, r, nil); last.decision.Active {
		t.Errorf("spare replicas keep it awake:\n%s", told(last))
	}
}

// morningChat has light chat, and a step to some requests a second for 20 minutes from 02:00.
func morningChat(t *testing.T, days int, peak float64, keys ...string) Replay {
	t.Helper()
	requests := SyntheticChat(1, time.Duration(days)*24*time.Hour-20*time.Hour, peak, func(at float64) float64 {
		if since := math.Mod(at, daySeconds) - 2*hourSeconds; since > 0 && since < 1200 {
			return peak
		}
		return 0.3
	}, 1000, 200)
	return newReplay(t, requests, func(s *Settings) {
		spec, err := engine.Parse("mistral24b-h100")
		if err != nil {
			t.Fatal(err)
		}
		s.Engine, s.FirstTokenTarget, s.PerTokenTarget, s.Balancer = &spec, 2500*time.Millisecond, 100*time.Millisecond, LeastRequest
		s.Concurrency, s.ColdStart, s.InitialReplicas, s.MinReplicas = spec.Slots, 5*time.Minute, 1, 1
	}, keys...)
}

func TestModelServersAreReadyForARiseAndKeepNoRoomForIt(t *testing.T) {
	run := runServers(t, morningChat(t, 3, 10), nil)
	run.keeps(8*time.Hour, 12*time.Hour, 3, 10)
	run.keeps(30*time.Hour, 49*time.Hour, 1, 1)
	run.keeps(50*time.Hour-6*time.Minute, 50*time.Hour, 4, 12)
	if holds := run.at(50 * time.Hour).Holds; len(holds) != 1 || holds[0].Kind != guard.Forecast {
		t.Errorf("it is held by %+v", holds)
	}
}

func TestRoomForASurgeIsRefusedWhenItIsManyTimesTheUsualFleet(t *testing.T) {
	r := morningChat(t, 1, 60)
	r.Settings.Until = 20 * time.Hour
	run := runServers(t, r, nil)
	run.keeps(12*time.Hour, 19*time.Hour, 1, 1)
	if _, warned := run.warnedOf(plan.WarnBursts); !warned {
		t.Error("it gave no warning")
	}
}

func TestBriefBurstsOnAModelServerCostLittleAndAreNamed(t *testing.T) {
	r := morningChat(t, 1, 1)
	r.Requests = SyntheticChat(1, 4*time.Hour, 60, func(at float64) float64 {
		if math.Mod(at, 480) > 479 {
			return 60
		}
		return 0.5
	}, 1000, 200)
	run := runServers(t, r, nil)
	if _, warned := run.warnedOf(plan.WarnBursts); !warned || run.GPUHours > 1.1*4 {
		t.Errorf("four hours took %.2f GPU-hours, with the warnings %v", run.GPUHours, run.Warnings)
	}
}

func TestACronTriggerKeepsItsReplicasInItsWindows(t *testing.T) {
	for text, wantHours := range map[string]float64{"1h-3h=4": 16, "23h-1h=2": 8, "1h-3h=4/168h": 8} {
		window, err := ParseCronWindow(text)
		r := newReplay(t, batch(1, 2*hourSeconds, 1), func(s *Settings) { s.Until, s.Cron = 48*time.Hour, []CronWindow{window} })
		// KEDA's cooldown follows each window.
		if got := mustRun(t, r, Cron).GPUHours; err != nil || got < wantHours-0.1 || got > wantHours+1 {
			t.Errorf("%s takes %.2f GPU-hours, want about %g: %v", text, got, wantHours, err)
		}
	}
	for _, text := range []string{"", "9:00-10:00=3", "9h-10h", "9h-9h=3", "9h-25h=3", "1h-2h=3/0s", "1h-2h=-3"} {
		if _, err := ParseCronWindow(text); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}
