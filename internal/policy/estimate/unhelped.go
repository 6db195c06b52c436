package estimate

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// handOutTime is how long a worker that is up may take to find waiting work.
	handOutTime = 30 * time.Second
	// leastIdlePods keeps one pod that is broken from passing for a limit.
	leastIdlePods = 2
	// Under a limit, the running work is always near its most: within half a job, or a twentieth.
	steadyJobs, steadyShare = 0.5, 0.05
	// secondProbeEvery is how often another pod is tried, in case the first probe is broken.
	secondProbeEvery = time.Hour
)

// Unhelped is set while ready pods are idle beside waiting work, which means that more would be idle too.
type Unhelped struct {
	// Working is the replicas that are seen to work, and Replicas adds those to probe with. It is zero if not set.
	Working, Replicas int
	// IsInferred means that the source does not show running work, and that jobs end one at a time.
	IsInferred bool
}

// correct takes back a source's assumption that every slot is in use, which would keep the idle pods.
func (u Unhelped) correct(config Config, q *signal.Queue) {
	if u.IsInferred {
		idle := max(q.Running-float64(u.Replicas)*config.LeastSlots(), 0)
		q.Running, q.Waiting = q.Running-idle, q.Waiting+idle
	}
}

// unhelpedState decides from whichever evidence the source gives. Both kinds need a backlog on ready pods.
type unhelpedState struct {
	idle   idlePods
	serial serialEnds
	// since is when the present finding was made, in covered time.
	since Moment
}

func (s *unhelpedState) update(config Config, e *Estimate) Unhelped {
	if e.Queue.State == signal.Known && e.Fleet.State == signal.Known {
		if e.Queue.SeesRunning && !config.Traits.AssumesRunning {
			s.serial = serialEnds{}
			s.idle.update(config, e)
		} else {
			s.idle = idlePods{}
			s.serial.update(config, e)
		}
	} else {
		// A finding outlasts an outage, and the evidence for one does not.
		s.idle.watch, s.serial.streak = idleWatch{}, streak{}
	}

	found := Unhelped{Working: s.idle.working}
	switch {
	case s.serial.gap > 0:
		found = Unhelped{Working: 1, IsInferred: true}
	case !s.idle.isLimited:
		s.since = Moment{}
		return Unhelped{}
	}
	if !s.since.Set {
		s.since = MomentAt(e.Clock.Covered)
	}
	found.Replicas = found.Working + 1
	trial := e.Startup.Time + s.idle.patience(config, e)
	if (e.Clock.Covered-s.since.At)%(secondProbeEvery+trial) >= secondProbeEvery {
		found.Replicas++
	}
	return found
}

// idlePods goes by the running work. A pod that works holds at least one job, so it needs no figure for a pod's
// slots, which could be wrong.
type idlePods struct {
	watch idleWatch
	// isLimited is the finding, with the pods that were working. That count stays until more are seen to work.
	isLimited bool
	working   int

	// warmUp is the longest that ready pods have taken to start on waiting work, as when they load a model
	// without a readiness probe. It is zero until new pods have been seen to do so.
	warmUp time.Duration
	growth growth
	// hasTaken means that the present pods have taken work.
	hasTaken bool
}

// growth follows pods that became ready beside waiting work, until they take some.
type growth struct {
	since Moment
	// serving is from the previous reading. mostBefore is the most that worked before they came.
	serving, mostBefore int
}

// update returns how long new pods took to start working, at the one sample where that shows.
func (g *growth) update(clock Clock, serving, working int, isWaiting bool) (took time.Duration) {
	if serving > g.serving && !g.since.Set {
		g.since = MomentAt(clock.Covered - clock.Step)
	}
	g.serving = serving
	switch {
	case g.since.Set && working >= max(2*g.mostBefore, 1):
		took = clock.Covered - g.since.At
		*g = growth{serving: serving, mostBefore: working}
	case !isWaiting:
		*g = growth{serving: serving, mostBefore: working}
	case !g.since.Set:
		g.mostBefore = max(g.mostBefore, working)
	}
	return took
}

// idleWatch covers a time in which work has waited, and at least half of the pods have been idle, without a break.
type idleWatch struct {
	since Moment
	// serving is the fewest pods in that time, and most the highest count of those that may have been working.
	serving, most int
	busySeconds   float64
}

func (p *idlePods) update(config Config, e *Estimate) {
	q, serving := e.Queue, e.Fleet.Serving()
	// Pods may also be busy with the work of the workload's other triggers.
	working := max(ReplicasFor(q.Running, 1), e.Busy.Count)
	isWaiting := q.Waiting-q.Prefetched-q.Upcoming > 0
	p.hasTaken = serving > 0 && (p.hasTaken || working > 0 || q.Moved())

	isProbeWorking := working > p.working || p.working == 0 && p.hasTaken
	if p.isLimited && isProbeWorking {
		// The pods may only have been slow to start, so the next finding waits twice as long.
		p.warmUp = p.patience(config, e)
	}
	p.isLimited = p.isLimited && isWaiting && !isProbeWorking
	if isProbeWorking {
		p.working = 0
	}
	if e.Fleet.FirstCount {
		// Pods that are found working have warmed up unseen.
		p.growth = growth{serving: serving}
	}
	p.warmUp = max(p.warmUp, p.growth.update(e.Clock, serving, working, isWaiting))

	w := &p.watch
	w.serving, w.most = min(w.serving, serving), max(w.most, working)
	w.busySeconds += float64(working) * e.Clock.Step.Seconds()
	if !w.since.Set || !isWaiting || w.serving == 0 || 2*w.most > w.serving {
		*w = idleWatch{serving: serving, most: working, since: Moment{At: e.Clock.Covered, Set: isWaiting}}
		return
	}
	p.judge(config, e)
}

// judge ends a watch that has lasted long enough.
func (p *idlePods) judge(config Config, e *Estimate) {
	w, patience := p.watch, p.patience(config, e)
	isKnownLimit := w.most <= p.working
	if w.most == 0 || p.warmUp == 0 && !isKnownLimit {
		// Nothing shows yet how long these pods take to start.
		patience = max(patience, config.StartDeadline)
	}
	watched := e.Clock.Covered - w.since.At
	if watched < patience {
		return
	}
	// Workers that pause between short jobs look idle too, but then the count wanders, or jobs pass unseen.
	most := float64(w.most)
	isSteady := most-w.busySeconds/watched.Seconds() <= max(steadyJobs, steadyShare*most)
	mayHideWork := w.most == 0 && p.hasTaken
	if isSteady && !mayHideWork && w.serving-w.most >= leastIdlePods {
		p.isLimited, p.working = true, w.most
	}
	p.watch = idleWatch{}
}

// patience is how long a ready pod may be idle beside waiting work for an innocent reason.
func (p *idlePods) patience(config Config, e *Estimate) time.Duration {
	start := max(config.StartupTime, min(2*p.warmUp, config.StartDeadline))
	return start + e.Queue.RunningLag + handOutTime
}
