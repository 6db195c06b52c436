package history

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

func ending(jobs ...signal.Job) *signal.Observation {
	return &signal.Observation{Queue: signal.Queue{Status: signal.OK()}, Jobs: signal.Jobs{Timed: true, Finished: jobs}}
}

func countJobs(batches []Batch) (count int) {
	for _, batch := range batches {
		count += len(batch.Finished)
	}
	return count
}

func TestOnlyTheLastLateJobsOfADayAreKept(t *testing.T) {
	var jobs Jobs
	s := newScene()
	for i := range 25 {
		late := signal.Job{Name: strconv.Itoa(i), Ended: s.now.Add(time.Duration(i) * time.Hour), Wait: target, Run: 1, Count: 1}
		jobs.Add(ending(late, signal.Job{Name: "in time", Ended: late.Ended, Run: target, Count: 1}), &s.config)
	}
	if late := jobs.Late(s.now.Add(Day)); len(late) != maxLateJobs || late[0].Name != "15" || late[9].Name != "24" {
		t.Errorf("got %+v", late)
	}
	if late := jobs.Late(s.now.Add(2 * Day)); len(late) != 1 {
		t.Errorf("a day later, got %+v", late)
	}
}

func TestARecordingGivesEachReaderEveryJobOrAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var jobs Jobs
		config, sample := &newScene().config, ending(make([]signal.Job, 100)...)
		if allocations := testing.AllocsPerRun(10, func() { jobs.Add(sample, config) }); allocations > 0 || jobs.recording != nil {
			t.Errorf("with no reader, a sample makes %g allocations", allocations)
		}
		_, _, quick := jobs.Record(time.Time{})
		slow := quick
		// The clock stands still, which must neither repeat nor hide a sample.
		for range 200 {
			jobs.Add(sample, config)
			batches, from, to := jobs.Record(quick)
			if countJobs(batches) != 100 || !from.Equal(quick) {
				t.Fatalf("asked from %v, and got %d jobs from %v", quick, countJobs(batches), from)
			}
			quick = to
		}
		if batches, from, _ := jobs.Record(slow); countJobs(batches) != 8100 || !from.After(slow) {
			t.Errorf("a slow reader asked from %v, and got %d jobs from %v", slow, countJobs(batches), from)
		}
		if batches, _, _ := jobs.Record(time.Time{}); len(batches) > 0 {
			t.Errorf("a new reader got %d old jobs", countJobs(batches))
		}

		jobs.Add(&signal.Observation{Queue: signal.Queue{Status: signal.Failed("refused")}}, config)
		jobs.Add(&signal.Observation{Queue: signal.Queue{Status: signal.OK(), Completed: 7}}, config)
		batches, _, quick := jobs.Record(quick)
		if len(batches) != 2 || batches[0].Fault != "refused" || batches[1].Untimed != 7 || batches[1].Fault == "" {
			t.Errorf("got %+v", batches)
		}

		time.Sleep(recordingPatience + time.Second)
		jobs.Add(sample, config)
		if jobs.recording != nil {
			t.Error("the recording outlived its readers")
		}
		if _, from, _ := jobs.Record(quick); !from.After(quick) {
			t.Error("a reader that came back was told of no gap")
		}
	})
}
