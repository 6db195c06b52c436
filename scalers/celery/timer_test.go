package celery

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/jobtest"
	"github.com/inferscale/inferscale/internal/trigger"
)

func TestTimerAgreesWithWhatTasksTook(t *testing.T) {
	const unit = 5 * time.Second
	for name, test := range map[string]struct {
		farmSettings
		jobtest.Promise
	}{
		"default":                {farmSettings{1, 4, false, false, unit}, jobtest.BoundAndLengths},
		"default, short tasks":   {farmSettings{1, 4, false, false, time.Second}, jobtest.BoundAndLengths},
		"default, four at once":  {farmSettings{4, 4, false, false, unit}, jobtest.BoundAndMean},
		"early, multiplier 1":    {farmSettings{1, 1, false, false, unit}, jobtest.BoundAndLengths},
		"late":                   {farmSettings{1, 1, true, false, unit}, jobtest.Everything},
		"late, short tasks":      {farmSettings{1, 1, true, false, time.Second}, jobtest.Everything},
		"late, four at once":     {farmSettings{4, 1, true, false, unit}, jobtest.Everything},
		"late, prefetch":         {farmSettings{1, 4, true, false, unit}, jobtest.Everything},
		"late, prefetch, four":   {farmSettings{4, 4, true, false, unit}, jobtest.LatencyAndMean},
		"events":                 {farmSettings{4, 4, false, true, unit}, jobtest.Everything},
		"events, late, prefetch": {farmSettings{4, 4, true, true, unit}, jobtest.Everything},
	} {
		for seed := range uint64(2) {
			for course, play := range map[string]func(*farm){"day": (*farm).playDay, "scaled": (*farm).playScaled} {
				t.Run(fmt.Sprint(name, "/", course, "/", seed), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						f := newFarm(test.farmSettings, seed)
						play(f)
						jobtest.WantTruth(t, f.timed, f.truth, f.atMost, test.Promise)
					})
				})
			}
		}
	}
}

// eachPhase plays a test with the reads at each tenth of a second after the heartbeats.
func eachPhase(t *testing.T, settings farmSettings, play func(*testing.T, *farm)) {
	for phase := time.Duration(0); phase < defaultInterval; phase += 100 * time.Millisecond {
		t.Run(phase.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFarm(settings, uint64(phase))
				f.run(time.Second+phase, 0)
				play(t, f)
			})
		})
	}
}

func TestFirstTasksOfAWakeKeepTheirWait(t *testing.T) {
	for _, events := range []bool{false, true} {
		eachPhase(t, farmSettings{concurrency: 1, multiplier: 4, events: events, unit: time.Second}, func(t *testing.T, f *farm) {
			for range 3 {
				f.send(6 * time.Second)
				f.run(10*time.Second, 0)
			}
			f.addWorker()
			f.run(25*time.Second, 0)
			if len(f.timed) != 3 {
				t.Fatalf("events %v: got %v, want %v", events, f.timed, f.truth)
			}
			for i, job := range f.timed {
				jobtest.WantNear(t, "the wait", job.Wait, f.truth[i].Wait, 0, 2*time.Second)
			}
		})
	}
}

func TestTaskThatIsHeldWhileThePoolWarmsUpIsTimedOnce(t *testing.T) {
	for _, settings := range []farmSettings{
		{concurrency: 1, multiplier: 4},
		{concurrency: 1, multiplier: 4, events: true},
		{concurrency: 1, multiplier: 1, acksLate: true},
	} {
		settings.unit = time.Second
		eachPhase(t, settings, func(t *testing.T, f *farm) {
			f.send(6 * time.Second)
			f.run(10*time.Second, 0)
			w := f.addWorker()
			w.warmAt = time.Now().Add(time.Minute + 500*time.Millisecond)
			f.run(80*time.Second, 0)
			if len(f.timed) != 1 {
				t.Fatalf("%+v: got %v, want %v", settings, f.timed, f.truth)
			}
			jobtest.WantNear(t, "the latency", jobtest.Latency(f.timed[0]), jobtest.Latency(f.truth[0]), 0, 2*time.Second)
		})
	}
}

func TestSoloWorkersFirstTaskIsTimed(t *testing.T) {
	for _, length := range []time.Duration{1500 * time.Millisecond, time.Minute} {
		eachPhase(t, farmSettings{concurrency: 1, multiplier: 1, acksLate: true, unit: time.Second}, func(t *testing.T, f *farm) {
			f.send(length)
			f.run(5*time.Second, 0)
			// It sends no heartbeat until a moment after the task.
			f.addWorker().nextBeat = time.Now().Add(length + 500*time.Millisecond)
			f.run(length+20*time.Second, 0)
			if len(f.timed) != 1 {
				t.Fatalf("got %v, want %v", f.timed, f.truth)
			}
			jobtest.WantNear(t, "the length", f.timed[0].Run, length, 0, time.Second)
		})
	}
}

func TestBriefIdlenessShowsThatWorkersAcknowledgeLate(t *testing.T) {
	eachPhase(t, farmSettings{concurrency: 1, multiplier: 1, acksLate: true, unit: time.Second}, func(t *testing.T, f *farm) {
		f.addWorker()
		f.run(5*time.Second, 0)
		f.send(5 * time.Second)
		f.run(8500*time.Millisecond, 0)
		for range 5 {
			f.send(10 * time.Second)
		}
		f.run(55*time.Second, 0)
		if len(f.timed) != 6 {
			t.Fatalf("got %v, want %v", f.timed, f.truth)
		}
		for i, job := range f.timed[1:] {
			if job.Margin > 0 {
				t.Errorf("task %d of the backlog has a margin of %v", i, job.Margin)
			}
			jobtest.WantNear(t, "the latency", jobtest.Latency(job), jobtest.Latency(f.truth[i+1]), 0, time.Second)
		}
	})
}

func TestLateAcknowledgementIsRememberedThroughSleep(t *testing.T) {
	eachPhase(t, farmSettings{concurrency: 1, multiplier: 1, acksLate: true, unit: time.Second}, func(t *testing.T, f *farm) {
		leaving := f.addWorker()
		f.send(5 * time.Second)
		f.run(20*time.Second, 0)
		f.shutDown(leaving)
		f.run(20*time.Second, 0)
		f.join.WasEmptyAt(time.Now())
		f.atMost = ""
		for range 20 {
			f.send(1500 * time.Millisecond)
		}
		f.addWorker()
		f.run(40*time.Second, 0)
		if len(f.timed) != len(f.truth) || f.atMost != "" {
			t.Errorf("got %v, labelled %q", f.timed, f.atMost)
		}
	})
}

func TestTaskThatEndsJustBeforeASleepIsReported(t *testing.T) {
	eachPhase(t, farmSettings{concurrency: 1, multiplier: 4, acksLate: true, unit: time.Second}, func(t *testing.T, f *farm) {
		f.addWorker()
		f.send(5 * time.Second)
		f.run(20*time.Second, 0)
		f.send(6 * time.Second)
		f.send(6 * time.Second)
		f.run(15*time.Second, 0)
		time.Sleep(5 * time.Second)
		f.join.WasEmptyAt(time.Now())
		f.nextRead = time.Now()
		f.run(20*time.Second, 0)
		if len(f.timed) != 3 {
			t.Errorf("got %v, want %v", f.timed, f.truth)
		}
	})
}

func TestLongTaskKeepsItsLengthWhenAShortOneEndsWithIt(t *testing.T) {
	eachPhase(t, farmSettings{concurrency: 1, multiplier: 4, acksLate: true, unit: time.Second}, func(t *testing.T, f *farm) {
		f.addWorker()
		f.send(5 * time.Second)
		f.run(20*time.Second, 0)
		f.send(time.Minute)
		f.send(time.Second)
		f.run(51*time.Second, 0)
		f.addWorker()
		f.run(4*time.Second, 0)
		f.send(5 * time.Second)
		f.run(15*time.Second, 0)
		jobtest.WantNear(t, "the longest task", f.timed.Percentile(100, jobtest.Run), time.Minute, 0, 3*time.Second)
		const target = 30 * time.Second
		if f.timed.ShareWithin(target) != f.truth.ShareWithin(target) {
			t.Errorf("got %v, want %v", f.timed, f.truth)
		}
	})
}

func TestExpiredTaskDoesNotPassForLateAcknowledgementForLong(t *testing.T) {
	eachPhase(t, farmSettings{concurrency: 1, multiplier: 4, unit: time.Second}, func(t *testing.T, f *farm) {
		w := f.addWorker()
		f.run(5*time.Second, 0)
		f.send(3 * time.Second)
		f.send(3 * time.Second)
		f.run(3*time.Second, 0)
		w.reserved = nil
		f.run(15*time.Second, 0)
		sendShortTasks := func(count int) {
			for range count {
				f.send(1500 * time.Millisecond)
				f.run(7300*time.Millisecond, 0)
			}
		}
		sendShortTasks(6)
		f.timed, f.truth, f.atMost = nil, nil, ""
		sendShortTasks(20)
		jobtest.WantTruth(t, f.timed, f.truth, f.atMost, jobtest.BoundAndMean)
	})
}

func TestIgnoredTaskDoesNotRuleOutTheSoloPool(t *testing.T) {
	var roster Roster
	idle := Beat{Name: "a"}
	roster.Record(idle, time.Now())
	roster.RecordTasks([]TaskEvent{{"a", "task-started", "1"}, {"a", "task-succeeded", "1"}}, time.Now())
	if roster.all()[0].toldOfRunningTask {
		t.Error("a start that came with its end ruled it out")
	}
	roster.RecordTasks([]TaskEvent{{"a", "task-started", "2"}}, time.Now())
	roster.Record(idle, time.Now())
	if roster.all()[0].toldOfRunningTask {
		t.Error("a start with no end ruled it out, though the worker is idle")
	}
}

func TestTaskThatIsPutBackKeepsItsWait(t *testing.T) {
	for _, acksLate := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			f := newFarm(farmSettings{concurrency: 1, multiplier: 4, acksLate: acksLate, unit: time.Second}, 1)
			leaving := f.addWorker()
			for _, length := range []time.Duration{10 * time.Second, time.Minute} {
				f.run(20*time.Second, 0)
				f.send(length)
			}
			f.run(2*time.Second, 0)
			f.send(10 * time.Second)
			f.run(20*time.Second, 0)
			f.shutDown(leaving)
			f.run(2*time.Minute, 0)
			f.addWorker()
			f.run(20*time.Second, 0)
			if len(f.timed) != 3 {
				t.Fatalf("late %v: got %v, want %v", acksLate, f.timed, f.truth)
			}
			jobtest.WantNear(t, "the wait", f.timed[2].Wait, f.truth[2].Wait, 0, 2*time.Second)
		})
	}
}

func TestTaskFirstSeenInMidRunIsNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(farmSettings{concurrency: 1, multiplier: 4, unit: time.Second}, 1)
		f.addWorker()
		f.send(time.Minute)
		f.run(40*time.Second, 0)
		f.restartScaler()
		f.run(15*time.Second, 0)
		if len(f.last.RunningFor) != 1 || f.last.RunningFor[0] < 10*time.Second {
			t.Errorf("got %+v", f.last)
		}
		f.run(20*time.Second, 0)
		if len(f.truth) != 1 || len(f.timed) != 0 || len(f.last.RunningFor) != 0 {
			t.Errorf("got %+v, and then %+v", f.timed, f.last)
		}
	})
}

// The second task has been held for a minute when it starts, which is not how long it runs.
func TestPrefetchedTaskIsNotTakenForARunAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(farmSettings{concurrency: 1, multiplier: 4, unit: time.Second}, 1)
		f.addWorker()
		f.send(2 * time.Minute)
		f.run(time.Minute, 0)
		f.send(2 * time.Minute)
		f.run(time.Second, 0)
		f.restartScaler()
		f.run(4*time.Minute, 0)
		if len(f.timed) != 1 || f.atMost == "" {
			t.Fatalf("got %+v, labelled %q", f.timed, f.atMost)
		}
		jobtest.WantNear(t, "the length", f.timed[0].Run, 2*time.Minute, 0, 2*time.Second)
	})
}

func TestTaskThatOutlastsItsWorkersGoodbyeIsTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(farmSettings{concurrency: 1, multiplier: 4, unit: time.Second}, 1)
		leaving := f.addWorker()
		f.run(5*time.Second, 0)
		f.send(time.Minute)
		f.send(10 * time.Second)
		f.run(20*time.Second, 0)
		f.addWorker()
		f.shutDown(leaving)
		f.run(70*time.Second, 0)
		if len(f.timed) != 2 {
			t.Fatalf("got %+v", f.timed)
		}
		for i, job := range f.timed {
			jobtest.WantNear(t, "the length", job.Run, f.truth[i].Run, 0, 2*time.Second)
			jobtest.WantNear(t, "the wait", job.Wait, f.truth[i].Wait, 0, 2*time.Second)
		}
	})
}

func TestKilledWorkersTaskIsNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(farmSettings{concurrency: 1, multiplier: 4, unit: time.Second}, 1)
		f.addWorker()
		f.send(time.Minute)
		f.run(20*time.Second, 0)
		f.workers = nil
		f.run(20*time.Second, 0)
		if len(f.timed)+len(f.last.RunningFor) != 0 {
			t.Errorf("got %+v and %+v", f.timed, f.last)
		}
	})
}

func TestHistoryIsKeptOnlyForALatencyTarget(t *testing.T) {
	var roster Roster
	broker := &Broker{NamesTasks: true}
	if NewJoin(broker, &roster, "", &trigger.Scaling{}); roster.IsTimed() {
		t.Error("a trigger without a latency target has a timer")
	}
	NewJoin(broker, &roster, "", &trigger.Scaling{Latency: trigger.Latency{On: true}}).Close()
	for accepted := range int64(3) {
		roster.Record(Beat{Name: "a", Accepted: accepted}, time.Now())
	}
	if changes := roster.all()[0].changes; len(changes) > 0 {
		t.Errorf("kept %+v", changes)
	}
}

func TestTaskEventsComeAloneOrInBatches(t *testing.T) {
	const event = `{"hostname": "celery@a", "type": "task-started", "uuid": "7"}`
	for body, want := range map[string]int{event: 1, "[" + event + "," + event + "]": 2, "[]": 0, "{": 0} {
		events := ParseTasks([]byte(body))
		if len(events) != want || want > 0 && events[0] != (TaskEvent{"celery@a", "task-started", "7"}) {
			t.Errorf("%s: got %+v", body, events)
		}
	}
}
