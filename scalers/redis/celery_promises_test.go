package redis

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

const seedsEach = 8

func forSeeds(t *testing.T, habits workerHabits, keys metadata, test func(w *celeryWorld)) {
	t.Helper()
	for seed := range uint64(seedsEach) {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(newCeleryWorld(t, rand.New(rand.NewPCG(seed, fingerprintOfName(t))), habits, keys))
			})
		})
	}
}

// fingerprintOfName is the same in every process.
func fingerprintOfName(t *testing.T) uint64 { return uint64(crc32.ChecksumIEEE([]byte(t.Name()))) }

func learnedKeys() metadata { return metadata{"queueTarget": "", "latencyTarget": "3m"} }

func everyHabit() map[string]workerHabits {
	const usual = 2 * time.Second
	return map[string]workerHabits{
		"default":               {interval: usual, prefetch: 4},
		"late acknowledgement":  {interval: usual, acksLate: true},
		"late with prefetch":    {interval: usual, acksLate: true, prefetch: 3},
		"solo":                  {interval: usual, solo: true},
		"slow heartbeats":       {interval: 20 * time.Second},
		"late heartbeats":       {interval: usual, lateness: 12 * time.Second, prefetch: 1},
		"takes before it beats": {interval: 10 * time.Second, skipsOnline: true},
		"no heartbeats":         {},
	}
}

// checkPromises fails if a job could be killed, or a live worker's task is given up.
func (w *celeryWorld) checkPromises() {
	w.t.Helper()
	for _, worker := range w.busyWorkers() {
		// Nothing can know of a task that an idle worker took straight from its sender, until it says so.
		if worker.running.shown && !w.decision.Active && w.decision.Fault == "" {
			w.t.Fatalf("inactive while %s runs %s: %+v", worker.pod.Name, worker.running.tag, w.sample)
		}
	}
	if w.sample.Queue.Stranded > float64(len(w.abandoned)) {
		w.t.Fatalf("%d tasks are abandoned, but got %+v", len(w.abandoned), w.sample)
	}
}

func (w *celeryWorld) awaitSleep(within time.Duration) {
	w.t.Helper()
	deadline := time.Now().Add(within)
	for w.decision.Active || len(w.workers)+len(w.waiting) > 0 {
		if time.Now().After(deadline) {
			w.t.Fatalf("still awake: %+v\n%+v", w.decision, w.sample)
		}
		w.run(time.Second)
	}
}

func TestCeleryIsActiveWhileATaskRunsAndThenSleeps(t *testing.T) {
	for name, habits := range everyHabit() {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, habits, nil, func(w *celeryWorld) {
				w.check, w.withoutKubernetes = w.checkPromises, w.random.IntN(4) == 0
				// Where nothing shows a task, only a bounded hold protects it.
				const longest = 50 * time.Second
				for range 8 {
					for range 1 + w.random.IntN(2)*w.random.IntN(5) {
						w.send(w.upTo(longest))
					}
					w.run(w.upTo(6 * time.Second))
					if w.random.IntN(4) == 0 {
						w.breakSubscription(w.upTo(20 * time.Second))
					}
					w.run(w.upTo(longest))
				}
				w.awaitSleep(15 * time.Minute)
			})
		})
	}
}

func TestCeleryKeepsItsPromisesWhileWorkersDie(t *testing.T) {
	for _, name := range []string{"default", "late acknowledgement", "late with prefetch", "solo"} {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, everyHabit()[name], nil, func(w *celeryWorld) {
				w.check = w.checkPromises
				for range 8 {
					w.send(w.upTo(40 * time.Second))
					w.send(w.upTo(5 * time.Second))
					w.run(w.upTo(15 * time.Second))
					if len(w.workers) > 0 && w.random.IntN(2) == 0 {
						w.kill(w.workers[w.random.IntN(len(w.workers))])
					}
				}
				w.run(3 * time.Minute)
				w.wantAllAbandonedTasksStranded()

				w.restore()
				w.check = func() {}
				w.run(2 * time.Second)
				w.check = w.checkPromises
				w.awaitSleep(10 * time.Minute)
			})
		})
	}
}

func (w *celeryWorld) wantAllAbandonedTasksStranded() {
	w.t.Helper()
	count := len(w.abandoned)
	if !has(w.sample, 0, 0) || w.sample.Queue.Stranded != float64(count) || len(w.workers) != min(count, 1) {
		w.t.Fatalf("%d tasks are abandoned, but got %d replicas for %+v", count, len(w.workers), w.sample)
	}
	if count > 0 {
		wantWarning(w.t, w.sample, fmt.Sprint("has ", count, " job"))
		wantWarning(w.t, w.sample, "visibility_timeout")
	}
}

func TestCeleryLongTaskOnALiveWorkerIsNotAbandoned(t *testing.T) {
	for _, habits := range []workerHabits{everyHabit()["default"], everyHabit()["solo"], {acksLate: true}} {
		forSeeds(t, habits, nil, func(w *celeryWorld) {
			w.check, w.withoutKubernetes = w.checkPromises, w.random.IntN(3) == 0
			w.send(5 * time.Minute)
			for range 10 {
				w.send(w.upTo(3 * time.Second))
				w.run(w.upTo(time.Minute))
			}
			w.awaitSleep(10 * time.Minute)
		})
	}
}

func TestCeleryAbandonedTaskIsFoundBesideALongOne(t *testing.T) {
	forSeeds(t, everyHabit()["late acknowledgement"], nil, func(w *celeryWorld) {
		w.check = w.checkPromises
		for range 4 {
			w.send(time.Hour)
		}
		w.run(10*time.Second + w.upTo(2*time.Second))
		for _, worker := range w.busyWorkers()[1:] {
			w.kill(worker)
		}
		w.run(30 * time.Second)
		if !has(w.sample, 0, 1) || w.sample.Queue.Stranded != 3 || len(w.workers) != 1 {
			w.t.Errorf("got %d replicas for %+v", len(w.workers), w.sample)
		}
	})
}

func TestCeleryTasksAbandonedLongAgoBuyOneReplica(t *testing.T) {
	for _, habits := range []workerHabits{everyHabit()["late acknowledgement"], {acksLate: true}} {
		forSeeds(t, habits, nil, func(w *celeryWorld) {
			time.Sleep(2 * 365 * 24 * time.Hour) // A bubble's clock starts too early to be taken for a date.
			w.nextSample, w.withoutKubernetes = time.Now(), w.random.IntN(2) == 0
			for i := range 30 {
				w.abandoned = append(w.abandoned, &worldTask{tag: fmt.Sprint("old-", i)})
				w.deliver(w.abandoned[i].tag, time.Now().Add(-170*time.Hour))
			}
			w.check = w.wantAtMostOneReplica
			w.run(30 * time.Second)
			w.wantAllAbandonedTasksStranded()
			wantWarning(w.t, w.sample, "over 7 days old")
		})
	}
}

func (w *celeryWorld) wantAtMostOneReplica() {
	w.t.Helper()
	if w.decision.Replicas > 1 {
		w.t.Fatalf("got %d replicas for %+v", w.decision.Replicas, w.sample)
	}
}

func TestCeleryAbandonedTaskTeachesNothing(t *testing.T) {
	forSeeds(t, everyHabit()["late acknowledgement"], learnedKeys(), func(w *celeryWorld) {
		const length = 3 * time.Second
		w.withoutKubernetes = w.random.IntN(3) == 0
		for job := range 40 {
			w.send(length)
			if job == 10 {
				for len(w.busyWorkers()) == 0 {
					w.run(worldStep)
				}
				w.run(w.upTo(length / 2))
				w.kill(w.busyWorkers()[0])
			}
			w.run(5*time.Second + w.upTo(20*time.Second))
		}
		if learned := w.decision.Learned.ServiceTime(); learned > 2*length || w.sample.Queue.Stranded != 1 {
			w.t.Errorf("learned %v from %+v", learned, w.sample)
		}
	})
}
