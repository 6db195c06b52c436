package jobs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/jobtest"
	"github.com/inferscale/inferscale/internal/trigger"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

func (f *Follower) read(reading Reading) signal.Jobs {
	ended := f.Advance(reading)
	return Report(ended, f.RunningFor(), outOfOrder)
}

type playedJob struct {
	id             uint64
	ready, started time.Time
	length         time.Duration
}

// playedQueue is four workers at 85% load, read once a second.
type playedQueue struct {
	unit              time.Duration
	hasStamps, isLIFO bool
	// standing is a backlog that never clears. Its source shows the newest job, or else keeps strict order.
	standing    int
	showsNewest bool
	// producerAhead and workerAhead are how wrong their clocks are.
	producerAhead, workerAhead time.Duration
}

func (q playedQueue) play(random *rand.Rand) (truth, timed jobtest.Record) {
	const workers = 4
	var (
		follower         Follower
		waiting, running []playedJob
		ended            int
		step             = min(q.unit/50, 100*time.Millisecond)
	)
	for now := start; len(truth) < 2000; now = now.Add(step) {
		arrives := random.Float64() < 0.85*workers*step.Seconds()/(jobtest.MeanUnits*q.unit.Seconds())
		if arrives || len(waiting) < q.standing {
			waiting = append(waiting, playedJob{id: random.Uint64(), ready: now, length: jobtest.MixedLength(random, q.unit)})
		}
		running = slices.DeleteFunc(running, func(job playedJob) bool {
			hasEnded := now.Sub(job.started) >= job.length
			if hasEnded {
				truth.Add(job.ready, job.started, now)
				ended++
			}
			return hasEnded
		})
		for len(running) < workers && len(waiting) > 0 {
			next := 0
			if q.isLIFO {
				next = len(waiting) - 1
			}
			waiting[next].started = now
			running, waiting = append(running, waiting[next]), slices.Delete(waiting, next, next+1)
		}
		if now.Nanosecond() == 0 {
			reading := Reading{Now: now, Waiting: len(waiting), Unordered: q.isLIFO, Running: q.items(running), Ended: ended}
			reading.InOrder = q.standing > 0 && !q.showsNewest
			if q.showsNewest {
				reading.Newest = q.newest(waiting)
			}
			timed, ended = append(timed, follower.read(reading).Finished...), 0
		}
	}
	return truth, timed
}

func (q playedQueue) newest(waiting []playedJob) time.Time {
	if len(waiting) == 0 {
		return time.Time{}
	}
	return waiting[len(waiting)-1].ready.Add(q.producerAhead)
}

func (q playedQueue) items(running []playedJob) (items []Item) {
	for _, job := range running {
		item := Item{Job: Job{ID: job.id}}
		if q.hasStamps {
			item.Ready, item.Started = job.ready.Add(q.producerAhead), job.started.Add(q.workerAhead)
		}
		items = append(items, item)
	}
	return items
}

func TestFollowerAgreesWithWhatJobsTook(t *testing.T) {
	const unit = 5 * time.Second
	for name, queue := range map[string]playedQueue{
		"ids alone":                  {unit: unit},
		"timestamps":                 {unit: unit, hasStamps: true},
		"timestamps, last in first":  {unit: unit, hasStamps: true, isLIFO: true},
		"producer ahead":             {unit: unit, hasStamps: true, producerAhead: time.Minute, workerAhead: -time.Hour},
		"producer behind":            {unit: unit, hasStamps: true, producerAhead: -time.Hour, workerAhead: time.Minute},
		"behind, a standing backlog": {unit: unit, hasStamps: true, producerAhead: -time.Hour, standing: 9, showsNewest: true},
		"the same, in strict order":  {unit: unit, hasStamps: true, producerAhead: -time.Hour, standing: 9},
		"most end between two reads": {unit: 250 * time.Millisecond},
		"the same with timestamps":   {unit: 250 * time.Millisecond, hasStamps: true},
	} {
		t.Run(name, func(t *testing.T) {
			truth, timed := queue.play(rand.New(rand.NewPCG(1, 2)))
			if missing := truth.Count() - timed.Count(); missing < 0 || missing > 20 {
				t.Errorf("%v jobs were timed, and %v ran", timed.Count(), truth.Count())
			}
			for what, of := range map[string]jobtest.Measure{"length": jobtest.Run, "latency": jobtest.Bound} {
				jobtest.WantNear(t, "the mean "+what, timed.Mean(of), truth.Mean(of), 0.1, 0)
				for _, percent := range []float64{50, 90, 99} {
					got, want := timed.Percentile(percent, of), truth.Percentile(percent, of)
					jobtest.WantNear(t, fmt.Sprint("the p", percent, " ", what), got, want, 0.05, time.Second)
				}
			}
		})
	}
}

func TestUnorderedQueueWithoutTimestampsGivesABound(t *testing.T) {
	truth, timed := playedQueue{unit: 5 * time.Second, isLIFO: true}.play(rand.New(rand.NewPCG(1, 2)))
	bound, want := timed.Percentile(99, jobtest.Bound), truth.Percentile(99, jobtest.Latency)
	if estimate := timed.Percentile(99, jobtest.Latency); bound < want || estimate > want {
		t.Errorf("the p99 is %v, the estimate %v and the bound %v", want, estimate, bound)
	}
}

func TestAJobThatEndsDuringAReadIsTimedOnce(t *testing.T) {
	config := new(trigger.Scaling)
	config.Latency.On = true
	tracker, finished := NewTracker(&Rules{Undated: true}, config), 0.0
	running := Queue{Running: 1, Jobs: []Job{{ID: 1}}}
	// The fourth reading counts the job, which has gone by the time that it is listed.
	for i, queue := range []Queue{{}, running, running, {Running: 1}, {}, {}} {
		queue.AreWaitingListed = true
		for _, job := range tracker.Read(&source.Request{Now: time.Unix(int64(1000+i), 0)}, []Queue{queue}).Jobs.Finished {
			finished += job.Count
		}
	}
	if finished != 1 {
		t.Errorf("got %g jobs", finished)
	}
}

func TestTimelines(t *testing.T) {
	job := func(wait, run float64) signal.Job {
		return signal.Job{Wait: at(wait).Sub(start), Run: at(run).Sub(start), Count: 1}
	}
	one := []Item{{Job: Job{ID: 1}}}
	for name, test := range map[string]struct {
		readings []Reading
		want     []signal.Job
	}{
		"first seen in mid-run": {[]Reading{{Now: at(0), Running: one}, {Now: at(2)}}, nil},
		"first seen in mid-run, with timestamps": {[]Reading{
			{Now: at(0), Running: []Item{{Job: Job{ID: 1, Ready: at(-100), Started: at(-60)}}}}, {Now: at(2)},
		}, []signal.Job{job(40, 61)}},
		"ended during an outage": {[]Reading{{Now: at(0)}, {Now: at(2), Running: one}, {Now: at(600), Ended: 9}}, nil},
		"ran through an outage": {[]Reading{
			{Now: at(0)}, {Now: at(2), Running: one}, {Now: at(600), Running: one}, {Now: at(602)},
		}, []signal.Job{job(0, 600)}},
		"abandoned": {[]Reading{
			{Now: at(0)}, {Now: at(2), Running: one}, {Now: at(4), Running: []Item{{Job: Job{ID: 1}, Abandoned: true}}},
			{Now: at(6), Ended: 1},
		}, nil},
		"taken over by another worker": {[]Reading{
			{Now: at(0)}, {Now: at(2), Running: one}, {Now: at(30), Running: []Item{{Job: Job{ID: 1}, Abandoned: true}}},
			{Now: at(32), Running: []Item{{Job: Job{ID: 1, Attempt: 2}}}}, {Now: at(40)},
		}, []signal.Job{job(30, 5)}},
		"counted one reading late": {[]Reading{
			{Now: at(0)}, {Now: at(2), Running: one}, {Now: at(4)}, {Now: at(6), Ended: 1},
		}, []signal.Job{job(0, 2)}},
		"in neither place for a while": {[]Reading{
			{Now: at(0)}, {Now: at(2), Waiting: 1}, {Now: at(20), Lag: 5 * time.Second},
			{Now: at(22), Running: one, Lag: 5 * time.Second}, {Now: at(24)},
		}, []signal.Job{job(20, 2)}},
		"after a purge": {[]Reading{
			{Now: at(0)}, {Now: at(2), Waiting: 50}, {Now: at(20)}, {Now: at(22), Running: one}, {Now: at(24)},
		}, []signal.Job{job(0, 2)}},
		"two alike": {[]Reading{
			{Now: at(0)}, {Now: at(2), Running: one}, {Now: at(4), Running: []Item{{Job: Job{ID: 1}}, {Job: Job{ID: 1}}}},
			{Now: at(10), Running: one}, {Now: at(12)},
		}, []signal.Job{job(0, 6), job(0, 8)}},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				follower Follower
				got      []signal.Job
			)
			for _, reading := range test.readings {
				got = append(got, follower.read(reading).Finished...)
			}
			for i := range got {
				got[i].Ended = time.Time{}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestManyJobsAreReportedAsFewThatStandForThem(t *testing.T) {
	const count = 10_000
	var (
		follower Follower
		running  []Item
	)
	for i := range count {
		running = append(running, Item{Job: Job{ID: uint64(i), Started: at(-float64(i))}})
	}
	first := follower.read(Reading{Now: start, Running: running})
	if len(first.RunningFor) != maxReported || first.RunningFor[0] != (count-1)*time.Second {
		t.Errorf("got %d running, the first for %v", len(first.RunningFor), first.RunningFor[0])
	}
	timed := jobtest.Record(follower.read(Reading{Now: at(1)}).Finished)
	if len(timed) > maxReported || timed.Count() != count {
		t.Errorf("got %d jobs that stand for %v", len(timed), timed.Count())
	}
	jobtest.WantNear(t, "the p99", timed.Percentile(99, jobtest.Run), 9900*time.Second, 0.01, 0)
}

func TestALongBacklogTakesBoundedMemory(t *testing.T) {
	const seconds = 10 * maxGroups
	var follower Follower
	for second := range seconds {
		follower.read(Reading{Now: at(float64(second)), Waiting: second})
	}
	if len(follower.line.groups) > maxGroups {
		t.Errorf("the line has %d groups", len(follower.line.groups))
	}
	timed := jobtest.Record(follower.read(Reading{Now: at(seconds), Ended: seconds - 1}).Finished)
	jobtest.WantNear(t, "the longest wait", timed.Percentile(100, jobtest.Latency), seconds*time.Second, 0.05, 0)
}
