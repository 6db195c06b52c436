package workload

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

// stepTimeout is the deadline of each step of a sample that does I/O.
const stepTimeout = source.ReadTimeout

// Target is a workload's view of Kubernetes. Its requests have deadlines of their own.
type Target interface {
	// Fleet reads from caches. Only the first call may wait for them.
	Fleet(ctx context.Context) signal.Fleet
	// OnChange calls notify, which must not block, as soon as a pod exists or is wanted, or the KEDA object changes.
	OnChange(notify func())
	// CanMark fails if the right to patch pods is known to be missing.
	CanMark(ctx context.Context) error
	// Mark brings pod-deletion-cost in step with the load, if the budget allows. A nil one has no limit.
	Mark(ctx context.Context, load map[string]float64, budget *rate.Limiter) (signal.Marks, error)
	// KeepAwake forbids or allows zero on the workload's ScaledObject. Its error is a warning for the user.
	KeepAwake(ctx context.Context, wish signal.Wish) error
	// Announce records an event on the workload's KEDA object, if it has one, and does not wait.
	Announce(isWarning bool, reason, message string)
	Close()
}

// loop samples one trigger, whenever the pacer says. Between samples it has no goroutine, since thousands of
// those would each keep a stack.
type loop struct {
	trigger  *Trigger
	registry *Registry
	// phase is the loop's place in the pacer.
	phase int
	// restsUntil is an uptime of the registry, or zero while the loop does not rest.
	restsUntil atomic.Int64

	// running is held from before a tick until its end, and guards the fields below.
	running   sync.Mutex
	isStopped bool
	// config is the trigger's, with any values from its TriggerAuthentication. credentials is nil until needed.
	config      *trigger.Config
	credentials *credentials
	// unfollowed is the caller's description, until there is a target. That is nil without Kubernetes access.
	unfollowed *Ref
	target     Target
	readers    []namedReader
	// startupTime is that of the latest decision.
	startupTime time.Duration
	journal     journal
	announcer   announcer
	isScalingIn bool
	// beforeRest is the workload as it was when the present rest began, or nil.
	beforeRest *Status
	kills      killWatch
}

func newLoop(t *Trigger, ref Ref) *loop {
	l := &loop{
		trigger: t, registry: t.registry, config: t.Config,
		startupTime: t.Config.StartupTime, journal: newJournal(t),
	}
	if t.registry.options.Follow != nil {
		l.unfollowed = &ref
	}
	for _, name := range t.Config.Sources() {
		l.readers = append(l.readers, newNamedReader(name))
	}
	return l
}

// tick needs running, and unlocks it.
func (l *loop) tick() {
	defer l.running.Unlock()
	if l.isStopped {
		return
	}
	growStack()
	r, t := l.registry, l.trigger
	// A failure here has been logged, and must not cost the answer.
	_ = l.journal.contain("the policy", l.endRest)
	switch {
	case r.expire(t):
		if !t.IsSuperseded() {
			l.journal.expired()
		}
		l.stop()
		r.pacer.remove(l)
	case r.supersede(t):
		// It stays listed until it expires, so that its history can still be read.
		l.closeReaders()
	default:
		l.sampleAndPublish()
	}
}

// growStack has a new goroutine take the stack that a sample needs while there is nothing on it. Go would otherwise
// copy it twice on the way down, which is a tenth of a sample's cost.
//
//go:noinline
func growStack() {
	var room [12 << 10]byte
	runtime.KeepAlive(&room)
}

// sampleAndPublish keeps the policy's large values out of the part that waits for I/O. Thousands of loops
// may wait at once, and each needs a stack.
func (l *loop) sampleAndPublish() {
	ctx := l.registry.ctx
	snapshot := new(Snapshot)
	var found samples
	bug := l.journal.contain("the sampling loop", func() { found = l.observe(ctx, snapshot) })
	previous := l.trigger.latest.Load()
	// A read that shutdown cut short says nothing about the source. Nor does one that lacked CPU, so an answer
	// that stops no pod may stand until it goes stale.
	if ctx.Err() != nil || found.lackedCPU() && l.trigger.Latest().keepsEveryPod() {
		return
	}
	if bug == nil {
		bug = l.journal.contain("the policy", func() { l.decide(snapshot, found.warnings()) })
	}
	if bug != nil {
		snapshot.At, snapshot.Decision.Fault = time.Now(), bug.Error()
	}
	// The object is held awake before KEDA can hear of the answer. A failure here has been logged.
	_ = l.journal.contain("Kubernetes access", func() { l.keepAwake(ctx, previous, snapshot) })
	l.journal.record(previous, snapshot)
	l.trigger.publish(snapshot)
	// A failure here has been logged, and must not cost the answer.
	_ = l.journal.contain("the history", func() {
		l.trigger.record(snapshot, l.config, l.trigger.Workload.Status())
		if l.target != nil && l.trigger.isFollowed() {
			l.announcer.announce(l.target, snapshot)
		}
	})
	l.restIfAsleep(snapshot)
}

// stop needs running.
func (l *loop) stop() {
	l.isStopped = true
	l.closeReaders()
}

func (l *loop) closeReaders() {
	l.closeSources()
	l.closeCredentials()
	if l.target != nil {
		_ = l.journal.contain("Kubernetes access", l.target.Close) // It has been logged.
		l.target = nil
	}
}

// observe fills in the snapshot's time and observation, and returns what each source gave.
func (l *loop) observe(ctx context.Context, snapshot *Snapshot) samples {
	fleet := l.readFleet(ctx)
	if limits := l.trigger.limits; limits != (Limits{}) {
		fleet.Floor, fleet.Max = limits.Min, limits.Max
	}
	request := source.Request{Now: time.Now(), Name: l.trigger.Name, Fleet: fleet, StartupTime: l.startupTime}
	found, invalid := l.readWithCredentials(ctx, &request)
	config := l.config
	snapshot.At, snapshot.Invalid = time.Now(), invalid
	found.combine(config, fleet, &snapshot.Observation)
	if fleet.State != signal.Known || fleet.Job != nil {
		return found
	}
	o, load := &snapshot.Observation, found.load(config, &fleet)
	if config.RunsJobs() {
		o.Killed = l.kills.update(snapshot.At, load, o)
	}
	if config.SparesBusyPods() {
		o.Busy = l.spareBusyPods(ctx, load, o)
	}
	return found
}

func (l *loop) decide(snapshot *Snapshot, sourceWarnings []string) {
	t := l.trigger
	config := policy.Config{Scaling: &l.config.Scaling, Interval: l.registry.options.Interval}
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot.Decision = t.decider.Decide(config, &snapshot.Observation, snapshot.At)
	snapshot.Decision.Warnings = append(snapshot.Decision.Warnings, sourceWarnings...)
	snapshot.Decision.Warnings = append(snapshot.Decision.Warnings, t.Workload.memory.warnings(snapshot.At)...)
	if l.registry.pacer.throttle.isWarned.Load() {
		snapshot.Decision.Warnings = append(snapshot.Decision.Warnings, shortageWarning)
	}
	l.startupTime = snapshot.Decision.StartupTime
	l.noteScaleIn(t.latest.Load(), &snapshot.Decision)
}

func (l *loop) readFleet(ctx context.Context) signal.Fleet {
	follow := l.registry.options.Follow
	if follow == nil {
		return signal.Fleet{Status: signal.Status{State: signal.Empty, Cause: "there is no Kubernetes access"}}
	}
	if l.target != nil {
		return l.target.Fleet(ctx)
	}
	l.target = follow(*l.unfollowed)
	l.unfollowed = nil
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return l.target.Fleet(ctx)
}
