package workload_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/workload"
)

var learnedSizing = []string{"queueTarget=", "latencyTarget=2m", "redisProcessingList=busy"}

func (r *rig) readsIn(length time.Duration) (reads int) {
	r.change(func() { reads = -r.reads })
	time.Sleep(length)
	synctest.Wait()
	r.change(func() { reads += r.reads })
	return reads
}

func TestOnlyAWorkloadWithNoPodAndNoWorkRests(t *testing.T) {
	stranded := queue(0, 0)
	stranded.Stranded = 1
	for name, c := range map[string]struct {
		change func(*script)
		keys   []string
		rests  bool
	}{
		"asleep":           {change: func(*script) {}, rests: true},
		"a pod":            {change: func(s *script) { s.fleet = readyFleet("a") }},
		"a pod is wanted":  {change: func(s *script) { s.fleet.Wanted = 1 }},
		"an unknown fleet": {change: func(s *script) { s.fleet.Status = signal.Failed("down") }},
		"a broken queue":   {change: func(s *script) { s.redis = returns(source.Failure("down")) }},
		"stranded work":    {change: func(s *script) { s.redis = returns(source.Sample{Queue: stranded}) }},
		"too little work":  {change: func(s *script) { s.redis = queued(1, 0) }, keys: []string{"activationQueueDepth=5"}},
		"a second source":  {change: func(*script) {}, keys: withPods},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, true, watching)
			c.change(&r.script)
			w := r.get(c.keys...)
			after(time.Minute, w)
			if reads := r.readsIn(time.Minute); c.rests && reads != 4 || !c.rests && reads < 60 {
				t.Errorf("%s: %d reads in a minute", name, reads)
			}
			if age := time.Since(w.Workload.Status().Triggers[0].ReadAt); age > time.Second {
				t.Errorf("%s: the views give the readings an age of %s", name, age)
			}
		})
	}
}

func TestWorkOrAFaultEndsARestAtOnce(t *testing.T) {
	for into := range 15 {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, true, watching)
			w := r.get()
			after(time.Minute+time.Duration(into)*time.Second, w)
			r.change(func() { r.redis = returns(source.Failure("refused")) })
			if d := after(time.Second/2, w); !strings.Contains(d.Fault, "refused") {
				t.Fatalf("%d s into a rest, a fault gave %q", into, d.Reasons())
			}
			r.change(func() { r.redis = queued(0, 0) })
			after(time.Duration(2+into)*time.Second, w)
			r.change(func() { r.redis = queued(3, 0) })
			if d := after(time.Second/2, w); !d.Active || d.Replicas != 3 {
				t.Errorf("%d s into a rest, work gave %q", into, d.Reasons())
			}
		})
	}
}

func TestAPodEndsARestAtTheNextTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true, watching)
		w := r.get()
		after(61*time.Second, w)
		r.change(func() {
			r.fleet = readyFleet("a")
			r.onChange()
		})
		if d := after(time.Second, w); d.Current != 1 {
			t.Errorf("got %+v", d)
		}
	})
}

// playBursts returns the answer of each second, and the scorecard's seconds.
func playBursts(t *testing.T, seed uint64, adjust ...func(*rig, *workload.Options)) (answers []int, seconds float64) {
	synctest.Test(t, func(t *testing.T) {
		r, random := newRig(t, true, adjust...), rand.New(rand.NewPCG(seed, 0))
		show := func(waiting, running, completed float64) {
			q := queue(waiting, running)
			q.Completed, q.SeesCompleted = completed, true
			r.change(func() { r.redis = returns(source.Sample{Queue: q}) })
		}
		show(0, 0, 0)
		w := r.get(append(learnedSizing, "startupTime=100s")...)
		// Changes come between two ticks.
		time.Sleep(time.Second * 3 / 4)
		pass := func(seconds int) {
			for range seconds {
				answer := after(time.Second, w).Desired()
				answers = append(answers, answer)
				r.change(func() {
					r.fleet = readyFleet([]string{"a", "b"}[:min(answer, 2)]...)
					if answer > 0 && r.onChange != nil {
						r.onChange()
					}
				})
			}
		}
		for range 12 {
			pass(200 + random.IntN(1500))
			for left := 1 + random.IntN(20); left > 0; left-- {
				show(float64(left-1), 1, 0)
				pass(5)
				show(float64(left-1), 0, 1)
				pass(1)
			}
			show(0, 0, 0)
		}
		seconds = w.Workload.History.Total().Seconds
		if points := w.Points(); len(points) != 180 {
			t.Errorf("%d points in the last quarter of an hour", len(points))
		}
	})
	return answers, seconds
}

func TestRestingChangesNoAnswerAndLosesNoTime(t *testing.T) {
	for seed := range uint64(3) {
		want, wantSeconds := playBursts(t, seed)
		// More looks than samples would date new work more closely.
		got, seconds := playBursts(t, seed, lookingEvery(time.Second))
		differing, asleep := 0, 0
		for i := range want {
			if got[i] != want[i] {
				differing++
			}
			if want[i] == 0 {
				asleep++
			}
		}
		if differing > 0 || asleep < len(want)/10 || math.Abs(seconds-wantSeconds) > 1 {
			t.Errorf("seed %d: %d of %d answers differ, with %d asleep; the scorecard has %.0f s of %.0f",
				seed, differing, len(want), asleep, seconds, wantSeconds)
		}
	}
}

func TestARestingTriggerExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true, watching)
		for i := range 3 {
			if _, err := r.Get(ref("test", fmt.Sprint("worker-", i))); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(10*time.Minute + 16*time.Second)
		r.change(func() {
			if len(r.List()) != 0 || r.open != 0 {
				t.Errorf("%d triggers are left, with %d readers and targets", len(r.List()), r.open)
			}
		})
	})
}

func TestARestDoesNotBackdateAnotherTriggersWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true, watching)
		for _, keys := range [][]string{nil, {"queueSource=pods", "podServer=vllm", "redisURL=", "redisQueue="}} {
			called, err := r.Get(ref("test", "worker", keys...))
			if err != nil {
				t.Fatal(err)
			}
			after(0, called)
		}
		time.Sleep(42 * time.Second)
		began := time.Now()
		r.change(func() { r.pods = queued(3, 0) })
		time.Sleep(20 * time.Second)
		if episodes := r.Workloads()[0].History.Episodes(); len(episodes) != 1 || episodes[0].Start.Before(began) {
			t.Errorf("work came at %s: %+v", began, episodes)
		}
	})
}
