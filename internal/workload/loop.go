package workload

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source"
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
	Fleet(ctx context.Context) signal.Fleet
	// CanMark fails if the right to patch pods is known to be missing.
	CanMark(ctx context.Context) error
	// Mark returns nil once pod-deletion-cost is in step with the load.
	Mark(ctx context.Context, load map[string]float64) error
	Close()
}

// loop is the state that only sampling touches.
type loop struct {
	*Trigger
	// cluster is nil without Kubernetes access.
	cluster   Target
	readers   []namedReader
	estimator *latency.Estimator
	state     policy.State
	startup   time.Duration
	journal   journal
}

// start samples at once and then at each tick, until ctx ends or the trigger expires, and then calls
// done. Between samples a loop is only a timer, since thousands of sleeping goroutines would each
// keep a stack.
func (t *Trigger) start(ctx context.Context, done func()) {
	l := &loop{Trigger: t, estimator: latency.NewEstimator(&t.Config.Scaling), startup: t.Config.StartupTime, journal: newJournal(t)}
	// The timer and ctx both call wake. Whichever clears asleep has the loop to itself.
	var asleep atomic.Bool
	var timer *time.Timer
	var unwatch func() bool
	wake := func() {
		for asleep.CompareAndSwap(true, false) {
			if !l.step(ctx) {
				unwatch()
				timer.Stop()
				l.close()
				done()
				return
			}
			asleep.Store(true)
			if timer.Reset(t.untilNextTick()); ctx.Err() == nil {
				return
			}
		}
	}
	timer, unwatch = time.AfterFunc(math.MaxInt64, wake), context.AfterFunc(ctx, wake)
	asleep.Store(true)
	timer.Reset(0)
}

// step takes one sample, and reports whether another is due.
func (l *loop) step(ctx context.Context) (again bool) {
	if ctx.Err() != nil {
		return false
	}
	if l.registry.expire(l.Trigger) {
		l.journal.expired()
		return false
	}
	snapshot := l.sampleSafely(ctx)
	// A read that shutdown cut short says nothing about the source.
	if ctx.Err() != nil {
		return false
	}
	l.journal.record(l.latest.Load(), snapshot)
	l.publish(snapshot)
	return true
}

// untilNextTick skips the ticks that a slow sample overran.
func (t *Trigger) untilNextTick() time.Duration {
	interval := t.registry.options.Interval
	offset := interval * time.Duration(t.phase) / phases
	return interval - (time.Since(t.registry.epoch)+interval-offset)%interval
}

func (l *loop) close() {
	for _, reader := range l.readers {
		reader.close(&l.journal)
	}
	if l.cluster != nil {
		l.journal.contain("Kubernetes", l.cluster.Close)
	}
}

func (l *loop) sampleSafely(ctx context.Context) (snapshot *Snapshot) {
	if fault := l.journal.contain("the sampling loop", func() { snapshot = l.sample(ctx) }); fault != "" {
		snapshot = &Snapshot{At: time.Now(), Decision: policy.Decision{Fault: fault}}
	}
	return snapshot
}

func (l *loop) sample(ctx context.Context) *Snapshot {
	fleet := l.readFleet(ctx)
	found := l.readSources(ctx, source.Request{Now: time.Now(), Fleet: fleet, StartupTime: l.startup})
	snapshot := &Snapshot{At: time.Now(), Observation: found.observation(l.Config, fleet)}
	l.estimator.Complete(snapshot.At, &snapshot.Observation)

	config := policy.Config{Config: l.Config, Interval: l.registry.options.Interval}
	snapshot.Decision, l.state = policy.Decide(config, l.state, snapshot.Observation, snapshot.At)
	l.startup = snapshot.Decision.StartupTime
	if l.Config.ProtectBusyPods && fleet.State == signal.Known && fleet.Job == nil {
		l.protectBusyPods(ctx, snapshot, found)
	}
	snapshot.Decision.Warnings = slices.Concat(snapshot.Decision.Warnings, found.warnings())
	return snapshot
}

func (l *loop) readFleet(ctx context.Context) signal.Fleet {
	follow := l.registry.options.Follow
	if follow == nil {
		return signal.Fleet{Status: signal.Status{State: signal.Empty, Cause: "there is no Kubernetes access"}}
	}
	if l.cluster == nil {
		l.cluster = follow(Ref{l.Namespace, l.Name, l.Metadata, l.target})
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return l.cluster.Fleet(ctx)
}

// protectBusyPods marks pods before a lower count is published.
func (l *loop) protectBusyPods(ctx context.Context, snapshot *Snapshot, found samples) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	decision := &snapshot.Decision
	load, busy := found.load(l.Config, snapshot.Observation.Fleet)
	problem := load.Cause
	if err := l.cluster.CanMark(ctx); err != nil {
		problem = err.Error()
		decision.Warnings = append(decision.Warnings, problem)
		// An error is the only thing that KEDA shows to users. Growth still goes through.
		if decision.Fault == "" && decision.Replicas <= decision.Current {
			decision.Fault, snapshot.Denied = problem, true
		}
	} else if load.State == signal.Known {
		if err := l.cluster.Mark(ctx, load.ByPod); err != nil {
			problem = err.Error()
		}
	}
	*decision = policy.SpareBusyPods(*decision, snapshot.Observation.Queue.Running, busy, problem)
}
