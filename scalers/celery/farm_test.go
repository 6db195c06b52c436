package celery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/testkit/jobtest"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	farmStep    = 50 * time.Millisecond
	farmWorkers = 3
)

type farmSettings struct {
	concurrency, multiplier int
	acksLate, events        bool
	// unit scales the tasks' lengths.
	unit time.Duration
}

type farmTask struct {
	id                       string
	sent, delivered, started time.Time
	length                   time.Duration
}

type farmWorker struct {
	pod               signal.Pod
	nextBeat, warmAt  time.Time
	accepted          int64
	reserved, running []*farmTask
}

// farm plays Celery workers and their broker against a Join, in a synctest bubble.
type farm struct {
	farmSettings
	random *rand.Rand
	roster Roster
	join   *Join

	queue    []*farmTask
	workers  []*farmWorker
	nextRead time.Time

	truth, timed jobtest.Record
	last         signal.Jobs
	atMost       string
}

func newFarm(settings farmSettings, seed uint64) *farm {
	f := &farm{farmSettings: settings, random: rand.New(rand.NewPCG(seed, 1)), nextRead: time.Now()}
	f.roster.SetSubscription(Subscription{Since: time.Now()})
	f.restartScaler()
	return f
}

func (f *farm) restartScaler() {
	config := &trigger.Scaling{Latency: trigger.Latency{On: true}}
	f.join = NewJoin(&Broker{NamesTasks: true, Stranded: f.fail}, &f.roster, "", config)
}

// fail is called for a task that is given up, and no farm has one.
func (f *farm) fail(string, int, time.Duration) string { panic("a live worker's task was given up") }

func (f *farm) addWorker() *farmWorker {
	w := &farmWorker{pod: signal.Pod{Name: fmt.Sprint("pod-", f.random.Uint32()), Phase: signal.PodReady}}
	f.workers = append(f.workers, w)
	f.beat(w, Online)
	return w
}

func (f *farm) send(length time.Duration) {
	f.queue = append(f.queue, &farmTask{id: fmt.Sprint(f.random.Uint64()), sent: time.Now(), length: length})
}

func (f *farm) beat(w *farmWorker, kind EventType) {
	f.roster.Record(Beat{Name: w.pod.Name, Type: kind, Active: int32(len(w.running)), Accepted: w.accepted}, time.Now())
	w.nextBeat = time.Now().Add(defaultInterval + time.Duration(f.random.IntN(2))*farmStep)
}

func (f *farm) tell(w *farmWorker, kind string, task *farmTask) {
	if f.events && w.pod.Phase == signal.PodReady {
		f.roster.RecordTasks([]TaskEvent{{Worker: w.pod.Name, Type: kind, ID: task.id}}, time.Now())
	}
}

func (f *farm) held(w *farmWorker) []*farmTask {
	if f.acksLate {
		return slices.Concat(w.running, w.reserved)
	}
	return w.reserved
}

// shutDown is SIGTERM: the worker says goodbye, finishes what it runs, and puts the rest back.
func (f *farm) shutDown(w *farmWorker) {
	w.pod.Phase = signal.PodTerminating
	f.beat(w, Offline)
}

func (f *farm) work(w *farmWorker, now time.Time) (hasExited bool) {
	w.running = slices.DeleteFunc(w.running, func(task *farmTask) bool {
		hasEnded := now.Sub(task.started) >= task.length
		if hasEnded {
			f.truth.Add(task.sent, task.started, now)
			f.tell(w, "task-succeeded", task)
		}
		return hasEnded
	})
	if w.pod.Phase == signal.PodTerminating {
		if len(w.running) == 0 {
			f.queue = append(w.reserved, f.queue...)
		}
		return len(w.running) == 0
	}
	canStart := func() bool { return len(w.reserved) > 0 && len(w.running) < f.concurrency && !now.Before(w.warmAt) }
	canReserve := func() bool { return len(f.queue) > 0 && len(f.held(w)) < f.concurrency*f.multiplier }
	for canStart() || canReserve() {
		if canStart() {
			task := w.reserved[0]
			task.started, w.reserved, w.running = now, w.reserved[1:], append(w.running, task)
			w.accepted++
			f.tell(w, "task-started", task)
		} else {
			f.queue[0].delivered = now
			w.reserved, f.queue = append(w.reserved, f.queue[0]), f.queue[1:]
		}
	}
	if !now.Before(w.nextBeat) {
		f.beat(w, "worker-heartbeat")
	}
	return false
}

// run sends tasks at a share of what farmWorkers can do.
func (f *farm) run(length time.Duration, load float64) {
	perStep := load * float64(farmWorkers*f.concurrency) * farmStep.Seconds() / (jobtest.MeanUnits * f.unit.Seconds())
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(farmStep) {
		if f.random.Float64() < perStep {
			f.send(jobtest.MixedLength(f.random, f.unit))
		}
		f.random.Shuffle(len(f.workers), func(i, j int) { f.workers[i], f.workers[j] = f.workers[j], f.workers[i] })
		f.workers = slices.DeleteFunc(f.workers, func(w *farmWorker) bool { return f.work(w, time.Now()) })
		if !time.Now().Before(f.nextRead) {
			f.nextRead = f.nextRead.Add(time.Second)
			f.read(time.Now())
		}
	}
}

func (f *farm) read(now time.Time) {
	fleet := signal.Fleet{Status: signal.OK(), Ready: len(f.workers), Pods: []signal.Pod{}}
	var tasks []*farmTask
	for _, w := range f.workers {
		fleet.Pods, tasks = append(fleet.Pods, w.pod), append(tasks, f.held(w)...)
	}
	slices.SortStableFunc(tasks, func(a, b *farmTask) int { return a.delivered.Compare(b.delivered) })
	held := Holdings{ReadAt: now, Waiting: len(f.queue), Unacked: len(tasks), UnackedInAll: len(tasks)}
	if len(f.queue) > 0 {
		held.Next = f.queue[0].id
	}
	for _, task := range tasks {
		name, delivered := task.id, task.delivered.UnixMilli()
		held.Held = append(held.Held, Task{Tag: jobs.Fingerprint(name), Name: name, Since: delivered, Delivered: delivered})
	}
	f.last = f.join.Read(&source.Request{Now: now, Fleet: fleet}, held).Jobs
	f.timed = append(f.timed, f.last.Finished...)
	if f.last.AtMost != "" {
		f.atMost = f.last.AtMost
	}
}

// playDay wakes the workers from zero, overloads them, replaces one, and lets them drain.
func (f *farm) playDay() {
	f.run(2*f.unit, 0.8)
	f.send(2 * f.unit)
	f.run(3*f.unit, 0.8)
	for range farmWorkers {
		f.addWorker()
		f.run(f.unit/3, 0.8)
	}
	f.run(100*f.unit, 0.7)
	f.run(30*f.unit, 1.5)
	f.run(100*f.unit, 0.5)
	f.shutDown(f.workers[0])
	f.addWorker()
	f.run(100*f.unit, 0.7)
	f.run(60*f.unit+10*time.Second, 0)
}

// playScaled adds and removes workers as an autoscaler would, from zero and back, busy or not.
func (f *farm) playScaled() {
	for _, load := range []float64{0.3, 1.5, 0.2, 0, 1, 0.4, 0, 0} {
		for range 15 {
			f.run(2*f.unit, load)
			demand := len(f.queue)
			var ready []*farmWorker
			for _, w := range f.workers {
				demand += len(w.running) + len(w.reserved)
				if w.pod.Phase == signal.PodReady {
					ready = append(ready, w)
				}
			}
			switch wanted := (demand + 2*f.concurrency - 1) / (2 * f.concurrency); {
			case wanted > len(ready):
				f.addWorker()
			case wanted < len(ready):
				f.shutDown(ready[0])
			}
		}
	}
}
