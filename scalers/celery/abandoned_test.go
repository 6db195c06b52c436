package celery

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTaskOfAWorkerThatWarmsUpIsGivenUp(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(f *farm, other *farmWorker)
		after     time.Duration
	}{
		"in the end":             {func(*farm, *farmWorker) {}, longestWarmUp},
		"once a worker has gone": {func(f *farm, other *farmWorker) { f.shutDown(other) }, time.Minute},
		"once one has restarted": {func(f *farm, other *farmWorker) { f.beat(other, Online) }, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFarm(farmSettings{concurrency: 1, multiplier: 4, unit: time.Second}, 1)
				isGivenUp := false
				f.join.broker.Stranded = func(string, int, time.Duration) string {
					isGivenUp = true
					return ""
				}
				other := f.addWorker()
				f.run(5*time.Second, 0)
				warming := f.addWorker()
				warming.warmAt = time.Now().Add(time.Hour)
				warming.reserved = []*farmTask{{id: "held", delivered: time.Now()}}

				f.run(test.after, 0)
				if isGivenUp {
					t.Error("the task was given up too soon")
				}
				test.meanwhile(f, other)
				f.run(10*time.Second, 0)
				if !isGivenUp {
					t.Error("the task was not given up")
				}
			})
		})
	}
}
