package guard

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// leastLossHold applies where jobs and the cooldown are shorter. It gives workers time to reconnect and report.
	leastLossHold = time.Minute
	// countingDelay is how much later than a job's end a source may count it, beside its RunningLag.
	countingDelay = 30 * time.Second
	// leastLoss allows for sources whose counts are estimates.
	leastLoss = 0.5
)

// lostWork is the rule that running work ends only on evidence: a completion, or the end of its pod. Work that
// vanishes without either may still be running, so its replicas stay for as long as a job can take.
type lostWork struct {
	// before is the previous reading that was Known, with the pods of that time. wasOut means that others followed.
	before signal.Queue
	pods   int
	wasOut bool
	// early is the ends that were counted ahead of the work's leaving. It lapses at earlyUntil.
	early      float64
	earlyUntil time.Duration

	// suspected waits for late completions. If none come, it joins the replicas that are held.
	suspected loss
	held      estimate.Peaks
	cause     string
	// longestJob is as it was believed at the loss. A job that is in sight, and runs on, must not stretch the hold.
	longestJob time.Duration
}

// loss is work that has vanished. Its time is on the evidence clock.
type loss struct {
	// jobs is all that has not been counted, and oldest the part that must be by sureAt.
	jobs, oldest float64
	replicas     int
	cause        string
	sureAt       time.Duration
}

func (l *lostWork) begin(config *trigger.Scaling, e *estimate.Estimate, lastAnswer int) {
	q, fleet := e.Queue, max(e.Fleet.Current, lastAnswer)
	if e.Fleet.FirstCount {
		// A hold from before a restart cannot be for pods that have gone since.
		l.held = slices.Clone(l.held)
		for i := range l.held {
			l.held[i].Value = min(l.held[i].Value, e.Fleet.Current)
		}
	}
	if e.Fleet.Current == 0 {
		// Nothing can be running on a workload that sleeps.
		l.suspected = loss{}
	} else if q.DataLoss != "" {
		l.suspected = loss{replicas: fleet, cause: q.DataLoss}
	}
	if q.State != signal.Known {
		l.wasOut = true
		return
	}
	if config.RunsJobs() && e.Fleet.Current > 0 && q.DataLoss == "" {
		l.compare(config, e, fleet)
	}
	l.before, l.pods, l.wasOut = q, e.Fleet.Started, false
}

// compare sets the work that has gone since the previous reading against the evidence that it ended.
func (l *lostWork) compare(config *trigger.Scaling, e *estimate.Estimate, fleet int) {
	q, before, now := e.Queue, l.before, e.Clock.Evidence
	// Work that is put back or given up has not vanished.
	gone := min(before.Running-q.Running, before.Demand()+before.Stranded-q.Demand()-q.Stranded)
	if !l.wasOut && q.SeesRunning {
		// Nor has work that was only supposed, as on a worker whose heartbeat was late.
		gone -= max(before.Doubtful-q.Doubtful, 0)
	}
	withItsPod := float64(max(l.pods-e.Fleet.Started, 0)) * config.Slots()
	gone, ended := max(gone-withItsPod, 0), q.Completed
	cause := l.causeOfLoss(q)
	if q.Progressed || cause == "" {
		gone = 0
	}
	early := l.early
	if now > l.earlyUntil {
		early = 0
	}

	s := &l.suspected
	s.jobs, s.oldest = s.jobs+gone-ended-early, s.oldest-ended
	l.early = 0
	if s.jobs < leastLoss {
		l.early, *s = min(max(-s.jobs, 0), max(ended, early)), loss{}
		if ended > 0 {
			l.earlyUntil = now + q.RunningLag + 2*e.Clock.Step
		}
		return
	}
	if s.oldest < leastLoss {
		s.oldest, s.sureAt = s.jobs, now+q.RunningLag+countingDelay
	}
	s.cause, s.replicas = cmp.Or(s.cause, cause), fleet
	if q.Running > 0 {
		// The source is not blind, so only the pods that the work may fill are kept.
		s.replicas = min(fleet, estimate.ReplicasFor(q.Running+s.jobs, config.LeastSlots()))
	}
}

// causeOfLoss is "" for a source whose counts are the only evidence that it ever gives.
func (l *lostWork) causeOfLoss(q signal.Queue) string {
	switch {
	case l.before.SeesRunning && !q.SeesRunning:
		return "the source has stopped showing running work"
	case l.wasOut:
		return "running work vanished while the queue could not be read"
	case q.SeesCompleted:
		return "running work vanished with no completion"
	}
	return ""
}

func (l *lostWork) period(in input) time.Duration {
	return max(in.plan.SettleTime, in.config.ServiceTime, l.longestJob, leastLossHold)
}

func (l *lostWork) remember(in input) {
	if l.suspected.replicas > 0 {
		l.longestJob = in.LongestJob.Bound
	}
	if in.Clock.Evidence >= l.suspected.sureAt {
		l.confirm(in.Clock, l.period(in))
	} else {
		l.held.Record(0, in.Clock, l.period(in))
	}
}

// confirm turns any suspicion into a hold.
func (l *lostWork) confirm(clock estimate.Clock, period time.Duration) {
	l.held.Record(l.suspected.replicas, clock, period)
	l.cause, l.suspected = cmp.Or(l.suspected.cause, l.cause), loss{}
}

func (l *lostWork) replicas() int { return max(l.suspected.replicas, l.held.Highest().Value) }

func (l *lostWork) hold(in input) Hold {
	const consequence = ", so work may be running out of sight"
	peak := l.held.Highest()
	switch {
	case l.suspected.replicas > peak.Value:
		return Hold{Kind: Takeover, Replicas: l.suspected.replicas, Reason: l.suspected.cause + consequence}
	case peak.Value > 0:
		return Hold{Takeover, peak.Value, l.cause + consequence, in.Clock.WhenEvidence(peak.At + l.period(in))}
	}
	return Hold{}
}
