package workload

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

// A sleeping workload rests: it is not sampled at each tick. With no pod, nothing takes work from its queue, so
// whatever arrives stays there. It is therefore enough to hear when the queue is no longer empty, or a pod comes.

const (
	longestRest = 15 * time.Second
	// catchUpStep is within what one sample may account for in the policy, and in the history's finest points.
	catchUpStep = 4 * time.Second
)

// isAsleep reports a sample after which only new work or a new pod can change anything.
func (s *Snapshot) isAsleep() bool {
	o, d := &s.Observation, &s.Decision
	hasNoPods := o.Fleet.State == signal.Known && o.Fleet.Wanted == 0 && len(o.Fleet.Pods) == 0
	hasNoWork := o.Queue.State == signal.Known && o.Queue.IsIdle() && o.Queue.Stranded == 0
	hasNoNews := len(o.Jobs.Finished) == 0 && o.Killed == 0 && o.Queue.DataLoss == ""
	return hasNoPods && hasNoWork && hasNoNews && !d.Active && d.Replicas == 0 && d.Fault == ""
}

// restIfAsleep follows each sample.
func (l *loop) restIfAsleep(snapshot *Snapshot) {
	watcher, canWatch := l.readers[0].reader.(source.Watcher)
	if !canWatch || len(l.readers) > 1 || l.target == nil || !snapshot.isAsleep() {
		return
	}
	// The loops of one phase end their rests together, and so share a round trip. Phases do so a second apart.
	now := l.registry.uptime()
	length := longestRest - (now+time.Duration(l.phase)*time.Second)%longestRest
	l.restsUntil.Store(int64(now + length))
	if watcher.Watch(l) {
		l.beforeRest = new(l.trigger.Workload.Status())
		l.target.OnChange(l.cutRestShort)
	} else {
		l.cutRestShort()
	}
}

// cutRestShort has the next tick take a sample.
func (l *loop) cutRestShort() { l.restsUntil.Store(0) }

// StillEmpty implements source.Sleeper.
func (l *loop) StillEmpty(at time.Time) {
	l.trigger.emptyAt.Store(int64(at.Sub(l.registry.epoch)))
}

// Rouse implements source.Sleeper. If the sample that began the rest has yet to end, the next tick takes this one.
func (l *loop) Rouse() {
	l.cutRestShort()
	l.registry.pacer.start(l)
}

// readAt is the last time at which the snapshot's readings were found to hold.
func (t *Trigger) readAt(snapshot *Snapshot) time.Time {
	emptyAt := t.registry.epoch.Add(time.Duration(t.emptyAt.Load()))
	if emptyAt.After(snapshot.At) && snapshot.isAsleep() {
		return emptyAt
	}
	return snapshot.At
}

// endRest tells the policy and the history of the idle time that was not sampled. Otherwise they would take it
// for a pause of the process, and date new work from the start of the rest.
func (l *loop) endRest() {
	t, status := l.trigger, l.beforeRest
	if status == nil {
		return
	}
	l.beforeRest = nil
	l.cutRestShort()
	last := t.latest.Load()
	idle, end := &Snapshot{At: last.At}, t.readAt(last)
	for idle.At.Before(end) {
		idle.At, idle.Observation = idle.At.Add(min(end.Sub(idle.At), catchUpStep)), last.Observation
		l.decide(idle, nil)
		t.record(idle, l.config, *status)
	}
}
