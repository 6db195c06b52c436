package workload

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// stepTimeout is the deadline of each step of a sample that does I/O.
	stepTimeout = source.ReadTimeout
	// phases spreads triggers over the interval in groups: enough to smooth the load, and few enough
	// that triggers of one Redis share a round trip.
	phases = 200
)

// Target is a workload's view of Kubernetes.
type Target interface {
	// Fleet reads from caches. Only the first call may wait for them.
	Fleet(ctx context.Context) signal.Fleet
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

// loop samples one trigger. Between samples it is only a timer, since thousands of sleeping goroutines
// would each keep a stack.
type loop struct {
	trigger  *Trigger
	registry *Registry
	// offset is the loop's place in the interval.
	offset time.Duration

	// timerMu keeps stop from missing a timer that is about to be set.
	timerMu sync.Mutex
	timer   *time.Timer

	// Only one tick runs at a time, and it alone uses the fields below.

	// due is when the present tick should have begun, and lateness how long after that it did.
	due      time.Time
	lateness time.Duration
	// config is the trigger's, with any values from its TriggerAuthentication. credentials is nil until needed.
	config      *trigger.Config
	credentials *credentials
	// unfollowed is the caller's description, until there is a target. That is nil without Kubernetes access.
	unfollowed *Ref
	target     Target
	readers    []namedReader
	estimator  *latency.Estimator
	// startupTime is that of the latest decision.
	startupTime time.Duration
	journal     journal
	announcer   announcer
	isScalingIn bool
	kills       killWatch
}

// startLoop samples at once and then at each tick, until the trigger expires or the registry closes.
func startLoop(t *Trigger, ref Ref, phase int) *loop {
	r := t.registry
	l := &loop{
		trigger: t, registry: r, due: time.Now(), offset: r.options.Interval * time.Duration(phase) / phases,
		config:    t.Config,
		estimator: latency.NewEstimator(&t.Config.Scaling), startupTime: t.Config.StartupTime, journal: newJournal(t),
	}
	if r.options.Follow != nil {
		l.unfollowed = &ref
	}
	for _, name := range t.Config.Sources() {
		l.readers = append(l.readers, newNamedReader(name))
	}
	r.loops.Add(1)
	l.timerMu.Lock()
	defer l.timerMu.Unlock()
	l.timer = time.AfterFunc(0, l.tick)
	return l
}

func (l *loop) tick() {
	r, t := l.registry, l.trigger
	if r.expire(t) {
		if !t.IsSuperseded() {
			l.journal.expired()
		}
		l.release()
		return
	}
	if r.supersede(t) {
		// It stays listed until it expires, so that its history can still be read.
		l.closeReaders()
	} else {
		l.sampleAndPublish()
	}
	if !l.scheduleNextTick() {
		l.release()
	}
}

// sampleAndPublish keeps the policy's large values out of the part that waits for I/O. Thousands of loops
// may wait at once, and each needs a stack.
func (l *loop) sampleAndPublish() {
	ctx := l.registry.ctx
	l.lateness = time.Since(l.due)
	snapshot := new(Snapshot)
	var warnings []string
	bug := l.journal.contain("the sampling loop", func() { warnings = l.observe(ctx, snapshot) })
	// A read that shutdown cut short says nothing about the source.
	if ctx.Err() != nil {
		return
	}
	if bug == nil {
		bug = l.journal.contain("the policy", func() { l.decide(snapshot, warnings) })
	}
	if bug != nil {
		snapshot.At, snapshot.Decision.Fault = time.Now(), bug.Error()
	}
	previous := l.trigger.latest.Load()
	// The object is held awake before KEDA can hear of the answer. A failure here has been logged.
	_ = l.journal.contain("Kubernetes access", func() { l.keepAwake(ctx, previous, snapshot) })
	l.journal.record(previous, snapshot)
	l.trigger.publish(snapshot)
	// A failure here has been logged, and must not cost the answer.
	_ = l.journal.contain("the history", func() {
		l.trigger.record(snapshot, l.config)
		if l.target != nil && l.trigger.isFollowed() {
			l.announcer.announce(l.target, snapshot)
		}
	})
}

// scheduleNextTick reports false once the registry is closing.
func (l *loop) scheduleNextTick() bool {
	l.timerMu.Lock()
	defer l.timerMu.Unlock()
	if l.registry.ctx.Err() != nil {
		return false
	}
	delay := l.untilNextTick()
	l.due = time.Now().Add(delay)
	l.timer.Reset(delay)
	return true
}

// untilNextTick skips the ticks that a slow sample overran.
func (l *loop) untilNextTick() time.Duration {
	interval := l.registry.options.Interval
	sinceLastTick := (time.Since(l.registry.epoch) + interval - l.offset) % interval
	return interval - sinceLastTick
}

// stop ends a loop that is between ticks, once the registry is closing. One in a tick ends itself.
func (l *loop) stop() {
	l.timerMu.Lock()
	wasWaiting := l.timer.Stop()
	l.timerMu.Unlock()
	if wasWaiting {
		l.release()
	}
}

func (l *loop) release() {
	l.closeReaders()
	l.registry.loops.Done()
}

func (l *loop) closeReaders() {
	l.closeSources()
	l.closeCredentials()
	if l.target != nil {
		_ = l.journal.contain("Kubernetes access", l.target.Close) // It has been logged.
		l.target = nil
	}
}

// observe fills in the snapshot's time and observation, and returns the sources' warnings.
func (l *loop) observe(ctx context.Context, snapshot *Snapshot) (warnings []string) {
	fleet := l.readFleet(ctx)
	request := &source.Request{Now: time.Now(), Name: l.trigger.Name, Fleet: fleet, StartupTime: l.startupTime}
	found, invalid := l.readWithCredentials(ctx, request)
	config := l.config
	snapshot.At, snapshot.Invalid = time.Now(), invalid
	found.combine(config, fleet, &snapshot.Observation)
	l.estimator.Complete(snapshot.At, &snapshot.Observation)
	if fleet.State != signal.Known || fleet.Job != nil {
		return found.warnings()
	}
	o, load := &snapshot.Observation, found.load(config, &fleet)
	if config.RunsJobs() {
		o.Killed = l.kills.update(snapshot.At, load, o)
	}
	if config.SparesBusyPods() {
		o.Busy = l.spareBusyPods(ctx, load, o)
	}
	return found.warnings()
}

func (l *loop) decide(snapshot *Snapshot, sourceWarnings []string) {
	t := l.trigger
	config := policy.Config{Scaling: &l.config.Scaling, Interval: l.registry.options.Interval}
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot.Decision = policy.Decide(config, t.state, &snapshot.Observation, snapshot.At)
	snapshot.Decision.Warnings = append(snapshot.Decision.Warnings, sourceWarnings...)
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
