package queue

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Link ties what was learned to its saved form.
func (s *Learned) Link(to estimate.Saved, saved *statev1.Queue) {
	l := to.Link
	if l.IsRestoring() {
		s.adopt(to.Config)
	}
	s.linkJobs(to, saved)
	s.linkLoad(to, saved)
	if to.SameSlots {
		link.Amount(l, &s.capacity.fillsAt, &saved.FillsAt)
		l.Require(s.capacity.fillsAt == 0 || s.capacity.fillsAt >= 1)
	}
	if to.SameLatency && l.Within(estimate.TrustLife) {
		budget := &s.misses.budget
		link.Amount(l, &budget.finished, &saved.Finished)
		link.Amount(l, &budget.watched, &saved.WatchedSeconds)
		link.Amount(l, &budget.waited, &saved.Waited)
		link.Amount(l, &budget.unavoidable, &saved.Unavoidable)
		s.misses.waitedAt.Link(l, &saved.WaitedAt)
		link.Amount(l, &s.batching.emptyShare, &saved.EmptyShare)
		l.Require(s.batching.emptyShare <= maxEmptyShare)
		s.batching.gaveUpAt.Link(l, &saved.BatchingGaveUpAt)
	}
}

func (s *Learned) linkJobs(to estimate.Saved, saved *statev1.Queue) {
	l, lengths := to.Link, &s.lengths
	s.service.Link(l, link.Part(&saved.Service))
	if to.SameServiceTime && l.Within(drainLife) {
		link.Amount(l, &s.drain.seconds, &saved.DrainSeconds)
		link.Amount(l, &s.drain.age, &saved.DrainAge)
	}
	s.unseen.takenAt.Link(l, &saved.UnseenTakenAt)
	lengths.finished.link(l, &saved.Lengths)
	link.Amount(l, &lengths.seconds, &saved.LengthSeconds)
	link.Amount(l, &lengths.count, &saved.LengthCount)
	link.Amount(l, &lengths.summary.Timed, &saved.LengthsTimed)
	link.Text(l, &lengths.summary.AtMost, &saved.LengthsAreEstimates)
	if l.IsRestoring() && lengths.summary.Timed > 0 {
		l.Require(lengths.count > 0)
		lengths.summarize(Config{Config: estimate.Config{Scaling: to.Config}}, nil, 1)
	}
}

func (s *Learned) linkLoad(to estimate.Saved, saved *statev1.Queue) {
	l := to.Link
	s.arrivals.whileBusy.link(l, link.Part(&saved.RateWhileBusy))
	s.idle.lengths.link(l, &saved.IdleSpells)
	link.Amount(l, &s.idle.kept, &saved.IdleSpellsKept)
	link.Amount(l, &s.idle.helped, &saved.HelpedIdleSeconds)
	link.Amount(l, &s.idle.futile, &saved.FutileIdleSeconds)
	s.days.Link(l, link.Part(&saved.Forecast))
	if to.SameSlots {
		s.headroom.used.Link(l, &saved.UsedHeadroom)
		s.headroom.wasted.Link(l, &saved.WastedHeadroom)
	}
	if l.Within(estimate.PeakLife) {
		s.headroom.peaks.Link(l, &saved.Headroom)
		link.Amount(l, &s.headroom.trough, &saved.HeadroomTrough)
	}
	if l.Within(estimate.PeakLife) && to.SameMemory {
		s.cachePeaks.Link(l, &saved.Cache)
	}
	if l.Within(estimate.LoadLife) {
		s.arrivals.latest.link(l, link.Part(&saved.LatestRate))
		s.arrivals.recent.link(l, link.Part(&saved.RecentRate))
		s.arrivals.surge.link(l, link.Part(&saved.SurgeRate))
		link.Amount(l, &s.arrivals.silence, &saved.SilenceSeconds)
		s.idle.since.Link(l, &saved.IdleAt)
	}
}

func (a *average) link(l *link.Link, saved *statev1.Average) {
	link.Amount(l, &a.sum, &saved.Sum)
	link.Amount(l, &a.weight, &saved.Weight)
	link.Amount(l, &a.span, &saved.SpanSeconds)
}

func (s *sharedHistogram) link(l *link.Link, saved **statev1.Histogram) {
	switch {
	case !l.IsRestoring() && s.current != nil:
		*saved = &statev1.Histogram{AtLeast: s.current.AtLeast(), LongestSeconds: s.current.Longest()}
	case l.IsRestoring() && *saved != nil:
		s.current = latency.HistogramOf((*saved).GetAtLeast(), (*saved).GetLongestSeconds())
		l.Require(s.current != nil)
	}
}

// Doubt makes what is known of the jobs a first guess, which the next few outweigh.
func (s *Learned) Doubt() {
	s.service.Doubt()
	s.batching = batching{}
	if lengths := &s.lengths; lengths.count > estimate.GuessWeight {
		finished := lengths.finished.edit()
		finished.Fade(estimate.GuessWeight / max(finished.Count(), estimate.GuessWeight))
		lengths.seconds *= estimate.GuessWeight / lengths.count
		lengths.count, lengths.summary.Timed = estimate.GuessWeight, estimate.GuessTimed
	}
}
