// Package celery works out what Celery's workers are running, on any broker. By default Celery acknowledges a
// task as it starts, and from then on only its worker's heartbeats show it.
//
// A source subscribes to the heartbeats and records them in one Roster for the broker. For each trigger it
// describes what the broker holds to a Join, which returns the sample.
//
//	beat.go, changes.go, roster.go   what workers have said
//	account.go, tally.go             which of them are a workload's, and what they run
//	join.go, abandoned.go            that, joined with the broker's tasks
//	timer.go, runs.go, pairs.go      how long tasks waited and ran
//	setup.go                         what check looks for in a worker's container
package celery

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	silentWarning = "a Celery worker has stopped sending heartbeats, and is taken to be busy: " +
		"if it hangs, delete its pod, and if tasks block its main thread, use the prefork pool"
	hoardingWarning = "workers hold more unacknowledged tasks than they can run, and new pods cannot take prefetched " +
		"tasks: set worker_prefetch_multiplier to 1 and task_acks_late to true"
)

// Broker is how one broker differs from another.
type Broker struct {
	// KeyPrefix starts the names of the source's keys, as redis does in redisWorkerPrefix.
	KeyPrefix string
	// NamesTasks means that Holdings has Held. Such a broker also keeps the tasks of a worker that has died.
	NamesTasks bool
	// AcksLate ends the advice to set task_acks_late, and Rights says how to allow the subscription.
	AcksLate, Rights string
	// Stranded words the warning of tasks that no worker runs.
	Stranded func(queues string, count int, oldest time.Duration) string
}

// Holdings is what the broker has of one trigger's tasks.
type Holdings struct {
	// Queues names them, for warnings.
	Queues string
	// ReadAt is from just before the broker was read, and Lag is how much older its figures may be.
	ReadAt time.Time
	Lag    time.Duration

	// Waiting counts the tasks that are due and with no worker, and Upcoming those that soon will be due.
	Waiting, Upcoming int
	// Unordered means that the waiting ones may not start in the order in which they came.
	Unordered bool
	// Next is the Name of the first, or "". It is needed only while no task runs.
	Next string

	// Unacked counts the due tasks that workers have taken and not acknowledged. Held lists them, the oldest
	// first, as far as the broker can. IsPartial means that there may be more.
	Unacked   int
	Held      []Task
	IsPartial bool
	// UnackedInAll is the same count for all queues that the workers may serve.
	UnackedInAll int
	// Left counts the tasks that have been acknowledged since the previous read.
	Left int

	// Consumers is the workers that the broker knows of, or zero.
	Consumers int
	// HasOnlyOurQueues goes by a listing that is no older than the given time.
	HasOnlyOurQueues func(listedAfter time.Time) bool
}

// Task is one that a worker has not acknowledged. Its times are in Unix milliseconds, since a broker may hold
// 100,000 of them.
type Task struct {
	// Tag stands for its delivery, and Name is the jobs.NameOf its message's id header.
	Tag  uint64
	Name string
	// Due is its ETA, or zero. WasEarly means that a worker took it before that.
	Due      int64
	WasEarly bool
	// Since is from when a worker has held it and been free to start it. Delivered is by that worker's clock, or zero.
	Since, Delivered int64
}

// Join follows one trigger.
type Join struct {
	broker  *Broker
	config  *trigger.Scaling
	account *account
	// timer is nil without a latency target.
	timer *timer

	// counted stands in for the tasks of a broker that names none.
	counted     countedTasks
	abandonment abandonment
	age         jobs.AgeBound
	// active is the workers' last count of running tasks, and changedAt when one last started or ended.
	active    int
	changedAt time.Time
}

// NewJoin takes an empty prefix where the trigger does not say how its workers are named.
func NewJoin(broker *Broker, roster *Roster, workerPrefix string, config *trigger.Scaling) *Join {
	j := &Join{broker: broker, config: config, account: newAccount(roster, workerPrefix, config)}
	j.account.allowsWarmUp = broker.NamesTasks
	if config.Latency.On && broker.NamesTasks {
		j.timer = newTimer(roster, config)
	}
	return j
}

// Close ends the roster's keeping of history for this trigger.
func (j *Join) Close() {
	if j.timer != nil {
		j.timer.release()
	}
}

// Forget is for a broker that has lost its data, so that the lost tasks do not count as acknowledged.
func (j *Join) Forget() {
	j.account.noteDataLoss()
	j.age = jobs.AgeBound{}
	if j.timer != nil {
		j.timer.follower, j.timer.departures = jobs.Follower{}, nil
	}
}

// WasEmptyAt stands for a read that would have found nothing, so that new tasks are not dated before it.
func (j *Join) WasEmptyAt(moment time.Time) {
	if j.timer != nil {
		j.timer.advance(new(work), &Holdings{ReadAt: moment}, 0)
	}
}

// Read must follow the source's read of the broker, so that a task which has left it is not missed.
func (j *Join) Read(request *source.Request, held Holdings) source.Sample {
	if !j.broker.NamesTasks {
		held.Held = j.counted.update(held.Unacked, held.ReadAt)
	}
	if held.IsPartial || held.ReadAt.Sub(j.changedAt) < held.Lag {
		// A task that the broker does not show yet must not prove that its worker acknowledges early.
		held.UnackedInAll = math.MaxInt32
	}
	w := j.account.read(request, &held)
	if w.active != j.active || w.finished > 0 {
		j.active, j.changedAt = w.active, w.now
	}

	sample := source.Sample{Queue: signal.Queue{
		Status: w.status, SeesRunning: true, SeesCompleted: true, RunningLag: max(w.lag, held.Lag),
		Waiting: float64(held.Waiting + held.Upcoming), Upcoming: float64(held.Upcoming),
		// An early acknowledgement is the start of a task, so only the workers know of its end.
		Completed: w.finished, Progressed: held.Left > 0,
		OldestAge: j.age.Age(request.Now, held.Waiting, held.Left > 0 || w.finished > 0),
	}}
	if warning := j.blindness(&w, &held); warning != "" {
		sample.Warnings = append(sample.Warnings, warning)
	}
	if w.isBlind() {
		sample.Queue.Completed = float64(held.Left)
	}
	j.addHeld(&sample, &w, &held, request.Fleet)
	if j.timer != nil && !held.IsPartial {
		sample.Jobs = j.timer.read(&w, &held, j.abandonment.suspects)
	}
	sample.Load.Status = signal.Nothing("tasks are not traced to pods")
	if j.config.SparesBusyPods() {
		sample.Load = w.load(request.Fleet)
	}
	return sample
}

// addHeld sorts the tasks that workers have into running, prefetched and stranded. A running task may be among
// the broker's too, unless its worker is known to acknowledge early.
func (j *Join) addHeld(sample *source.Sample, w *work, held *Holdings, fleet signal.Fleet) {
	a := &j.abandonment
	a.update(j.broker, held, w, j.account.roster)
	workers := max(fleet.Ready+fleet.Terminating, w.live, held.Consumers)
	slots := int(min(math.Ceil(float64(workers)*j.config.Slots()), math.MaxInt32))
	reserved := held.Unacked - a.sure
	prefetched := w.prefetched(held.Held, a.suspects, slots)
	running := max(reserved+w.acknowledged, w.active) - prefetched
	// A solo worker is silent for the length of every task, which stays unacknowledged meanwhile.
	oddlySilent := max(w.silent-min(w.maybeSolo, reserved), 0)

	q := &sample.Queue
	q.Running, q.Stranded = float64(running), float64(a.sure)
	q.Doubtful = float64(min(a.doubtful(held.Held, w, prefetched)+oddlySilent, running))
	q.Prefetched = float64(prefetched)
	q.Waiting += q.Prefetched

	if a.sure > 0 {
		oldest := w.now.Sub(time.UnixMilli(held.Held[0].Since))
		sample.Warnings = append(sample.Warnings, j.broker.Stranded(held.Queues, a.sure, oldest))
	}
	if oddlySilent > 0 && w.status.State == signal.Known {
		sample.Warnings = append(sample.Warnings, silentWarning)
	}
	// Each worker may hold its concurrency, or one task more than it runs.
	if workers > 0 && held.Unacked-a.suspects > max(slots, w.active+workers) {
		sample.Warnings = append(sample.Warnings, hoardingWarning+j.broker.AcksLate)
	}
}

// prefetched returns how many of the held tasks are sure to be waiting inside busy workers. It leaves out the
// suspects, which may be a dead worker's. slots is how many tasks the workload can run at once, so that what is
// left as running still keeps every busy pod.
func (w *work) prefetched(held []Task, suspects, slots int) int {
	if w.active == w.silent {
		// A worker that is idle holds nothing back, and a solo worker's silence says nothing.
		return 0
	}
	unreported := heldBefore(held, w.now.Add(-w.lag)) - suspects - (w.active - w.acknowledged)
	beyondSlots := len(held) - suspects + w.acknowledged - max(slots, w.active)
	return max(unreported, beyondSlots, 0)
}

// blindness warns of workers whose heartbeats cannot be used, or returns "".
func (j *Join) blindness(w *work, held *Holdings) string {
	var cause, fix string
	switch {
	case w.isDenied:
		cause, fix = "the broker denies a subscription to Celery's heartbeats", j.broker.Rights
	case w.isUnheard:
		cause = "no Celery worker of this workload sends heartbeats"
		fix = "drop --without-heartbeat and name workers name@%h"
	case w.strangers.acknowledged > 0, w.strangers.isOnline && held.Consumers > 0:
		cause, fix = "nothing says which Celery workers are this workload's", "set "+j.broker.KeyPrefix+"WorkerPrefix"
	default:
		return ""
	}
	return cause + ", so running tasks may be invisible, and scaling down may kill those that outlast a minute " +
		"or serviceTime: " + fix + ", or set task_acks_late to true" + j.broker.AcksLate
}
