package history

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	maxEpisodes = 24
	// An episode ends after settledAfter without news. While the answer is above where it began, it waits
	// raisedFor, so that the scale-in after a cooldown belongs to the burst that caused it.
	settledAfter, raisedFor = 2 * time.Minute, 20 * time.Minute
	// longestEpisode divides the day of a workload that never settles, so that maxEpisodes cover it.
	longestEpisode = time.Hour
	// An outage of notableOutage is taken for the cause of the growth that follows it.
	notableOutage = 30 * time.Second
)

// Delay is a circumstance in which work waited.
type Delay uint8

// The delays, each of which hides those after it.
const (
	// Paused means that KEDA was told not to scale.
	Paused Delay = iota
	// NoAnswer means that a signal was unknown. It counts whether or not work was seen to wait.
	NoAnswer
	// Inactive means that the work was below the activation threshold.
	Inactive
	// Unplaced means that pods waited for a node or a quota.
	Unplaced
	// Starting means that replicas had been asked for, and were not ready yet.
	Starting
	// Capped means that maxReplicaCount allowed no more.
	Capped
	// Queued means that the fleet was as large as inferscale wanted it.
	Queued
	delays
)

// Episode is a burst of changes of the answer, of late requests, or of both.
type Episode struct {
	// Start is its first news, and End its last.
	Start, End time.Time
	// Cause is the reason for its highest answer, its outage or its scale-in. It is "" if requests were late
	// and the answer never rose.
	Cause string
	// The answer went From one count To another, in a number of Changes.
	From, Peak, To, Changes int
	PeakDemand, Late        float64
	// TooLong is the late jobs that ran for longer than the target by themselves.
	TooLong float64
	// Delayed is how long work waited in each circumstance.
	Delayed [delays]time.Duration
	// IsOpen means that it may go on.
	IsOpen bool
}

// episode is an Episode in under 100 bytes.
type episode struct {
	start, end                int64
	cause                     unique.Handle[string]
	from, peak, to, changes   int32
	peakDemand, late, tooLong float32
	delayed                   [delays]float32
}

func (e *episode) causeText() string {
	if e.cause == (unique.Handle[string]{}) {
		return ""
	}
	return e.cause.Value()
}

// weight says how much would be lost with it: misses and outages outlast plain changes.
func (e *episode) weight() float32 {
	return 1e6*min(e.late+e.delayed[NoAnswer], 1) + e.late + float32(e.peak-min(e.from, e.to))
}

type episodes struct {
	all    []episode
	isOpen bool
	// answer is the last that was given, if hadAnswer.
	answer    int
	hadAnswer bool
	// waited is the delays since the queue was last empty, outside any episode. A job is known to be late only
	// when it ends, and these are what it went through.
	waited [delays]float32
}

func (e *episodes) add(s *Sample, seconds, late float64) {
	if s.HasAnswer && !e.hadAnswer {
		// A workload may be first seen in a burst, which then starts from the replicas that it has.
		e.answer, e.hadAnswer = min(s.Desired, s.Lead.Current), true
	}
	isChange := s.HasAnswer && s.Desired != e.answer
	isNews := isChange || late > 0 || !s.HasAnswer && e.hadAnswer
	if e.isOpen && e.all[len(e.all)-1].isOver(s) {
		e.isOpen = false
	}
	if isNews && !e.isOpen {
		e.open(s.At)
	}
	if s.HasAnswer {
		e.answer = s.Desired
	}

	delayed := &e.waited
	if e.isOpen {
		current := &e.all[len(e.all)-1]
		current.note(s, late, isChange, isNews)
		delayed = &current.delayed
	}
	if delay, isDelayed := delayOf(s); isDelayed {
		delayed[delay] = min(delayed[delay]+float32(seconds), float32(longestEpisode.Seconds()))
	} else if s.Observation.Queue.Demand() == 0 {
		e.waited = [delays]float32{}
	}
}

func (e *episode) hasRisen() bool { return e.peak > e.from }

func (e *episode) isOver(s *Sample) bool {
	// Growth after a mere scale-in is a new burst, with a cause of its own.
	if !e.hasRisen() && e.to < e.from && s.HasAnswer && count(s.Desired) > e.to {
		return true
	}
	quietFor := s.At.Sub(time.Unix(e.end, 0))
	patience := settledAfter
	if e.to > e.from {
		patience = raisedFor
	}
	return quietFor >= patience || s.At.Sub(time.Unix(e.start, 0)) >= longestEpisode
}

func (e *episodes) open(now time.Time) {
	e.all = slices.DeleteFunc(e.all, func(old episode) bool { return now.Sub(time.Unix(old.end, 0)) > Day })
	if len(e.all) == maxEpisodes {
		// The last few stay whatever they weigh, since they are what someone is looking for.
		const keptNewest = 4
		older := e.all[:maxEpisodes-keptNewest]
		lightest := slices.MinFunc(older, func(a, b episode) int { return cmp.Compare(a.weight(), b.weight()) })
		at := slices.Index(older, lightest)
		e.all = slices.Delete(e.all, at, at+1)
	}
	answer := count(e.answer)
	opened := episode{start: now.Unix(), end: now.Unix(), from: answer, peak: answer, to: answer, delayed: e.waited}
	// Growing by doubling would overshoot the limit.
	e.all = slices.Concat(e.all, []episode{opened})
	e.isOpen, e.waited = true, [delays]float32{}
}

func (e *episode) note(s *Sample, late float64, isChange, isNews bool) {
	if isNews {
		e.end = s.At.Unix()
	}
	e.noteCause(s, late, isChange)
	if isChange {
		e.changes++
		e.to = count(s.Desired)
		e.peak = max(e.peak, e.to)
	}
	if queue := &s.Observation.Queue; queue.HasValue() {
		e.peakDemand = max(e.peakDemand, float32(queue.Demand()))
	}
	e.late += float32(late)
	for _, job := range s.Observation.Jobs.Finished {
		if late > 0 && job.Run > s.Config.Latency.Target {
			e.tooLong += float32(job.Count)
		}
	}
}

// noteCause must come before the episode takes the sample in. Growth and outages explain more than late
// requests do, and those more than a scale-in, whose reason is only that the work is over.
func (e *episode) noteCause(s *Sample, late float64, isChange bool) {
	outage := float64(e.delayed[NoAnswer])
	hasCause := e.causeText() != ""
	isExplained := hasCause && (e.hasRisen() || outage > 0)
	switch {
	case isChange && count(s.Desired) > e.peak:
		if !hasCause || outage < notableOutage.Seconds() {
			e.cause = unique.Make(s.Lead.Summary())
		}
	case isExplained:
	case !s.HasAnswer:
		e.cause = unique.Make(s.Lead.Summary())
	case late > 0 || e.late > 0:
		e.cause = unique.Handle[string]{}
	case isChange && !hasCause:
		e.cause = unique.Make(s.Lead.Summary())
	}
}

func delayOf(s *Sample) (delay Delay, isDelayed bool) {
	fleet := &s.Observation.Fleet
	isKnown := fleet.State == signal.Known
	isCapped := fleet.Max > 0 && s.Desired > fleet.Max
	switch {
	case fleet.Paused:
		return Paused, s.Observation.Queue.Waiting > 0
	case !s.HasAnswer:
		return NoAnswer, true
	case s.Observation.Queue.Waiting == 0:
		return 0, false
	case s.Desired == 0:
		return Inactive, true
	case isKnown && fleet.Unplaced > 0:
		return Unplaced, true
	case isCapped && fleet.Ready >= fleet.Max:
		return Capped, true
	case isKnown && fleet.Ready < s.Desired:
		return Starting, true
	}
	return Queued, true
}

func count(replicas int) int32 { return int32(min(max(replicas, 0), 1<<30)) }

func (e *episodes) list(now time.Time) (listed []Episode) {
	for i, kept := range e.all {
		one := Episode{
			Start: time.Unix(kept.start, 0), End: time.Unix(kept.end, 0), IsOpen: e.isOpen && i == len(e.all)-1,
			From: int(kept.from), Peak: int(kept.peak), To: int(kept.to), Changes: int(kept.changes),
			PeakDemand: float64(kept.peakDemand), Late: float64(kept.late), TooLong: float64(kept.tooLong),
			Cause: kept.causeText(),
		}
		for delay, seconds := range kept.delayed {
			one.Delayed[delay] = time.Duration(float64(seconds) * float64(time.Second))
		}
		if now.Sub(one.End) <= Day {
			listed = append(listed, one)
		}
	}
	return listed
}
