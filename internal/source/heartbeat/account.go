package heartbeat

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// grace is how long workers get to be heard before anything is made of their silence.
	grace = 10 * time.Second
	// transit allows for a task's way from the broker into the worker's count, and a heartbeat's way back.
	transit = time.Second
	// leastBlindHold is how long a task that an unheard worker may have taken is assumed to run, unless
	// serviceTime is longer.
	leastBlindHold = time.Minute
	// longestUnheardTask is Celery's default visibility_timeout, after which it too gives a task up.
	longestUnheardTask = time.Hour
	// ClockSkew is how far the clocks of other machines may be from ours.
	ClockSkew = time.Minute
)

// Account follows the workers of one trigger's workload.
type Account struct {
	roster *Roster
	// prefix, if set, starts the names or hosts of the workload's workers.
	prefix        string
	blindHold     time.Duration
	silentPodHold time.Duration

	// pods is the last that were known, if knowsPods. It outlasts a spell without Kubernetes.
	pods      []signal.Pod
	knowsPods bool
	tally     tally
	// unheardSince is when it became plain that workers exist, although none is heard.
	unheardSince time.Time
}

// NewAccount takes an empty prefix where the trigger does not say how its workers are named.
func NewAccount(roster *Roster, prefix string, config *trigger.Scaling) *Account {
	blindHold := max(leastBlindHold, config.ServiceTime)
	return &Account{
		roster: roster, prefix: prefix, blindHold: blindHold, silentPodHold: max(blindHold, config.UnknownHold),
	}
}

// Broker is what the source has just read for itself.
type Broker struct {
	// Unacked counts the unacknowledged tasks that are due, of all queues.
	Unacked int
	// Left counts the trigger's tasks that have been acknowledged since the previous read.
	Left int
	// HasOnlyOurQueues goes by a listing that is no older than the given time.
	HasOnlyOurQueues func(listedAfter time.Time) bool
}

// Work is what a workload's workers are doing. It leaves out those that may be another workload's.
type Work struct {
	Count
	// Status is a lower bound while heartbeats are being missed.
	Status signal.Status
	// Lag is the reading's RunningLag.
	Lag time.Duration
	// Every live worker has been idle since EmptyAt, so a task delivered earlier has no worker. It may be zero.
	EmptyAt time.Time
	// Provisional says that the subscription is too new for every worker to have been heard.
	Provisional bool

	// Workers has all that were ever heard and may still be the workload's.
	Workers []Worker
	// Strangers counts all the broker's workers, if nothing says which are the workload's.
	Strangers Count
	// Denied says that heartbeats cannot be subscribed to, and Unheard that workers exist and send none.
	Denied, Unheard bool
}

// Read must follow the source's read of the broker, so that a task which has left it is not missed.
func (a *Account) Read(request *source.Request, broker Broker) Work {
	a.notePods(request.Fleet)
	state := a.roster.currentState()
	workers, found := a.findOurs(state, broker)
	at := moment{
		now: time.Now(), subscription: state.subscription,
		unacked: broker.Unacked, left: broker.Left, silentPodHold: a.silentPodHold,
	}
	count, live := a.tally.count(workers, at)
	unheard := a.unheardPods(live)
	work := Work{
		Count: count, Workers: workers, Denied: at.subscription.Denied,
		Lag: a.lag(live, unheard, at.now), Provisional: at.subscription.isYoungerThan(grace, at.now),
	}
	if request.Fleet.State != signal.Unknown {
		work.EmptyAt = a.emptyAt(live, unheard, at)
	}
	if !found {
		work.Strangers = a.roster.Everyone(broker.Unacked)
	}
	work.Unheard = a.timeUnheard(request, count.Online || work.Strangers.Online, broker.Left > 0) > grace

	heardAll := a.prefix == "" && a.knowsPods && len(unheard) == 0
	switch {
	case wereMissed(workers, at):
		work.Status = signal.Incomplete("the subscription to Celery's heartbeats was lost, " +
			"so running tasks may be missed until every worker has been heard again")
	case at.now.Before(state.overflowsUntil) && !heardAll:
		work.Status = signal.Incomplete("the broker has over %d Celery workers, and the tasks of the rest are "+
			"not counted: give this workload a broker database of its own", MaxWorkers)
	default:
		work.Status = signal.OK()
	}
	return work
}

// NoteDataLoss keeps running tasks that the broker has lost from being taken for acknowledged ones.
func (a *Account) NoteDataLoss() {
	for _, past := range a.tally.past {
		past.acceptedAtLoss = past.accepted
	}
}

func (a *Account) notePods(fleet signal.Fleet) {
	if fleet.Pods != nil || fleet.State == signal.Known && fleet.Ready == 0 {
		a.pods, a.knowsPods = fleet.Pods, true
	} else if fleet.State != signal.Unknown {
		a.pods, a.knowsPods = nil, false
	}
}

// findOurs returns the workload's workers. A heartbeat names no queue, so that takes other evidence.
func (a *Account) findOurs(state rosterState, broker Broker) (workers []Worker, found bool) {
	switch {
	case a.prefix != "":
		return a.withPods(a.roster.withPrefix(a.prefix)), true
	case a.knowsPods:
		return a.roster.on(a.pods), true
	case state.workers == 0:
		return nil, true
	case broker.HasOnlyOurQueues(state.lastNewcomer): // Workers declare their queues before their first heartbeat.
		return a.roster.all(), true
	}
	return nil, false
}

// withPods gives their pods to workers that were found by name.
func (a *Account) withPods(workers []Worker) []Worker {
	if len(a.pods) == 0 {
		return workers
	}
	podOf := make(map[string]*signal.Pod, len(a.pods))
	for _, w := range a.roster.on(a.pods) {
		podOf[w.Name] = w.Pod
	}
	for i := range workers {
		workers[i].Pod = podOf[workers[i].Name]
	}
	return workers
}

// unheardPods returns the pods that could be running a worker which has not been heard.
func (a *Account) unheardPods(live []*Worker) (unheard []*signal.Pod) {
	heard := make(map[*signal.Pod]bool, len(live))
	namedOtherwise := 0
	for _, w := range live {
		heard[w.Pod] = true
		if w.Pod == nil {
			namedOtherwise++
		}
	}
	for i := range a.pods {
		if pod := &a.pods[i]; !heard[pod] && pod.Stuck == "" {
			unheard = append(unheard, pod)
		}
	}
	if len(unheard) <= namedOtherwise {
		return nil
	}
	return unheard
}

// lag reaches back to the oldest of the workers' last heartbeats. The policy therefore keeps replicas for
// a task that left the broker until every worker has sent a later one, or for blindHold if one does not.
func (a *Account) lag(live []*Worker, unheard []*signal.Pod, now time.Time) time.Duration {
	lag := defaultInterval
	for _, w := range live {
		if !w.IsOffline() {
			lag = max(lag, w.Interval(), min(now.Sub(w.heard), max(a.blindHold, w.silentAfter())))
		}
	}
	// Where workers are heard, one that is starting will be too, before it takes a task.
	hasStarted := func(pod *signal.Pod) bool { return pod.Phase != signal.PodStarting }
	noneHeard := len(live) == 0 && (!a.knowsPods || len(unheard) > 0)
	if noneHeard || slices.ContainsFunc(unheard, hasStarted) {
		lag = max(lag, a.blindHold)
	}
	return lag + transit
}

func (a *Account) emptyAt(live []*Worker, unheard []*signal.Pod, at moment) time.Time {
	mayMissWorkers := len(live) == 0 || at.subscription.isYoungerThan(grace, at.now)
	if mayMissWorkers && !a.knowsPods {
		return time.Time{}
	}
	emptyAt := at.now
	if !a.knowsPods && !a.tally.someReportTasks {
		// A solo worker that started while we were not listening shows nowhere until its task ends.
		emptyAt = at.now.Add(-longestUnheardTask)
	}
	for _, w := range live {
		emptyAt = moments.Earliest(emptyAt, moments.Latest(w.emptyAt, notYetCreated(w.Pod)))
	}
	for _, pod := range unheard {
		emptyAt = moments.Earliest(emptyAt, notYetCreated(pod))
	}
	return emptyAt
}

// notYetCreated returns a time at which the pod did not exist, or zero.
func notYetCreated(pod *signal.Pod) time.Time {
	if pod == nil || pod.Created.IsZero() {
		return time.Time{}
	}
	return pod.Created.Add(-ClockSkew)
}

// wereMissed holds from a break in the subscription until each worker has been heard again, or has
// had time to be.
func wereMissed(workers []Worker, at moment) bool {
	for i := range workers {
		w := &workers[i]
		isUnheard := !w.IsOffline() && at.subscription.brokeAfter(w.heard)
		if isUnheard && at.subscription.isYoungerThan(w.silentAfter(), at.now) {
			return true
		}
	}
	return false
}

// timeUnheard returns how long workers have been known to exist without a heartbeat.
func (a *Account) timeUnheard(request *source.Request, heard, tasksEnded bool) time.Duration {
	presumed := request.Fleet.State != signal.Known && !a.unheardSince.IsZero()
	exist := request.Fleet.Ready > 0 || tasksEnded || presumed
	if heard || !exist {
		a.unheardSince = time.Time{}
		return 0
	}
	if a.unheardSince.IsZero() {
		a.unheardSince = request.Now
	}
	return request.Now.Sub(a.unheardSince)
}
