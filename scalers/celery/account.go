package celery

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
	// longestWarmUp is how long a new worker may hold tasks while its pool starts, as when that loads a model.
	longestWarmUp = 15 * time.Minute
	// longestUnseenTask is how long a worker that nothing shows at all is believed to hold a task.
	longestUnseenTask = 24 * time.Hour
	// ClockSkew is how far the clocks of other machines may be from ours.
	ClockSkew = time.Minute
)

// account follows the workers of one trigger's workload.
type account struct {
	roster *Roster
	// prefix, if set, starts the names or hosts of the workload's workers.
	prefix        string
	blindHold     time.Duration
	silentPodHold time.Duration
	// allowsWarmUp needs a broker that shows ETAs. On another, a task that is held until its ETA looks the same.
	allowsWarmUp bool

	// pods is the last that were known, if knowsPods. It outlasts a spell without Kubernetes.
	pods      []signal.Pod
	knowsPods bool
	tally     tally
	// unheardSince is when it became plain that workers exist, although none is heard.
	unheardSince time.Time
}

// newAccount takes an empty prefix where the trigger does not say how its workers are named.
func newAccount(roster *Roster, prefix string, config *trigger.Scaling) *account {
	blindHold := max(leastBlindHold, config.ServiceTime)
	return &account{
		roster: roster, prefix: prefix, blindHold: blindHold, silentPodHold: max(blindHold, config.UnknownHold),
	}
}

// work is what a workload's workers are doing. It leaves out those that may be another workload's.
type work struct {
	count
	// now is from after the broker was read. It is on the wall clock, which dates heartbeats as they arrive.
	now time.Time
	// status is a lower bound while heartbeats are being missed.
	status signal.Status
	// lag is the reading's RunningLag.
	lag time.Duration
	// Every live worker has been idle since emptyAt, so a task delivered earlier has no worker. It may be zero.
	emptyAt time.Time
	// isProvisional says that the subscription is too new for every worker to have been heard.
	isProvisional bool

	// workers has all that were ever heard and may still be the workload's.
	workers []worker
	// strangers counts all the broker's workers, if nothing says which are the workload's.
	strangers count
	// isDenied says that heartbeats cannot be subscribed to, and isUnheard that workers exist and send none.
	isDenied, isUnheard bool
	// someReportTasks rules out the solo pool.
	someReportTasks bool
}

// isBlind reports that the workload's workers cannot be heard, so that only the broker shows their tasks.
func (w *work) isBlind() bool { return w.isDenied || w.isUnheard || w.strangers.isOnline }

func (a *account) read(request *source.Request, broker *Holdings) work {
	a.notePods(request.Fleet)
	state := a.roster.currentState()
	workers, found := a.findOurs(state, broker)
	at := moment{
		now: time.Now(), roster: a.roster, subscription: state.subscription,
		unacked: broker.UnackedInAll, left: broker.Left, silentPodHold: a.silentPodHold,
	}
	counted, live := a.tally.count(workers, at)
	unheard := a.unheardPods(live)
	w := work{
		count: counted, now: at.now, workers: workers, isDenied: at.subscription.Denied,
		lag: a.lag(live, unheard, at.now), isProvisional: at.subscription.isYoungerThan(grace, at.now),
		someReportTasks: a.tally.someReportTasks,
	}
	if request.Fleet.State != signal.Unknown {
		w.emptyAt = a.emptyAt(live, unheard, at)
	}
	if !found {
		w.strangers = a.roster.countAll(broker.UnackedInAll)
	}
	w.isUnheard = a.timeUnheard(request, w.isOnline || w.strangers.isOnline, broker.Left > 0) > grace

	heardAll := a.prefix == "" && a.knowsPods && len(unheard) == 0
	switch {
	case wereMissed(workers, at):
		w.status = signal.Incomplete("the subscription to Celery's heartbeats was lost, " +
			"so running tasks may be missed until every worker has been heard again")
	case at.now.Before(state.overflowsUntil) && !heardAll:
		w.status = signal.Incomplete("the broker has over %d Celery workers, and the tasks of the rest are "+
			"not counted: give this workload a broker database of its own", maxWorkers)
	default:
		w.status = signal.OK()
	}
	return w
}

// noteDataLoss keeps running tasks that the broker has lost from being taken for acknowledged ones.
func (a *account) noteDataLoss() {
	for _, past := range a.tally.past {
		past.acceptedAtLoss = past.accepted
	}
}

func (a *account) notePods(fleet signal.Fleet) {
	if fleet.Pods != nil || fleet.State == signal.Known && fleet.Ready == 0 {
		a.pods, a.knowsPods = fleet.Pods, true
	} else if fleet.State != signal.Unknown {
		a.pods, a.knowsPods = nil, false
	}
}

// findOurs returns the workload's workers. A heartbeat names no queue, so that takes other evidence.
func (a *account) findOurs(state rosterState, broker *Holdings) (workers []worker, found bool) {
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
func (a *account) withPods(workers []worker) []worker {
	if len(a.pods) == 0 {
		return workers
	}
	podOf := make(map[string]*signal.Pod, len(a.pods))
	for _, w := range a.roster.on(a.pods) {
		podOf[w.Name] = w.pod
	}
	for i := range workers {
		workers[i].pod = podOf[workers[i].Name]
	}
	return workers
}

// unheardPods returns the pods that could be running a worker which has not been heard.
func (a *account) unheardPods(live []*worker) (unheard []*signal.Pod) {
	heard := make(map[*signal.Pod]bool, len(live))
	namedOtherwise := 0
	for _, w := range live {
		heard[w.pod] = true
		if w.pod == nil {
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
func (a *account) lag(live []*worker, unheard []*signal.Pod, now time.Time) time.Duration {
	lag := defaultInterval
	for _, w := range live {
		if !w.isOffline() {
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

func (a *account) emptyAt(live []*worker, unheard []*signal.Pod, at moment) time.Time {
	mayMissWorkers := len(live) == 0 || at.subscription.isYoungerThan(grace, at.now)
	if mayMissWorkers && !a.knowsPods {
		return at.now.Add(-longestUnseenTask)
	}
	emptyAt := at.now
	if !a.knowsPods && !a.tally.someReportTasks {
		// A solo worker that started while we were not listening shows nowhere until its task ends.
		emptyAt = at.now.Add(-longestUnheardTask)
	}
	for _, w := range live {
		emptyAt = moments.Earliest(emptyAt, moments.Latest(a.heldNothingAt(w), notYetCreated(w.pod)))
	}
	for _, pod := range unheard {
		emptyAt = moments.Earliest(emptyAt, notYetCreated(pod))
	}
	return emptyAt
}

// heldNothingAt allows that a worker which has just come online may hold tasks while it warms up. But a task
// that was delivered before another worker went is taken for that one's.
func (a *account) heldNothingAt(w *worker) time.Time {
	if !a.allowsWarmUp || !w.saidOnline {
		return moments.Latest(w.emptyAt, w.unusedAt)
	}
	emptyAt := moments.Latest(w.emptyAt, w.unusedAt.Add(-longestWarmUp))
	if a.tally.lostWorkerAt.Before(w.unusedAt) {
		return moments.Latest(emptyAt, a.tally.lostWorkerAt)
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
func wereMissed(workers []worker, at moment) bool {
	for i := range workers {
		w := &workers[i]
		isUnheard := !w.isOffline() && at.subscription.brokeAfter(w.heard)
		if isUnheard && at.subscription.isYoungerThan(w.silentAfter(), at.now) {
			return true
		}
	}
	return false
}

// timeUnheard returns how long workers have been known to exist without a heartbeat.
func (a *account) timeUnheard(request *source.Request, heard, tasksEnded bool) time.Duration {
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
