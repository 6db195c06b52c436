package history

import (
	"slices"
	"time"
	"unique"

	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Save returns the last day. It leaves out the totals, which are counters of this process.
func (r *Record) Save() *statev1.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	saved := new(statev1.History)
	r.link(link.Saving(), saved)
	return saved
}

// Restore puts a saved day before whatever has been recorded. It changes nothing if it fails.
func (r *Record) Restore(saved *statev1.History) error {
	l := link.Restoring(0)
	var restored lastDay
	restored.link(l, saved)
	l.Require(len(restored.episodes.all) <= maxEpisodes && !restored.latest.Before(restored.first))
	if l.Err() != nil {
		return l.Err()
	}
	// Samples that are older than the latest are dropped, and the clock that saved it may have been ahead.
	if now := time.Now(); restored.latest.After(now) {
		restored.latest = now
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.generation <= restored.generation && !restored.first.IsZero() {
		restored.extend(&r.lastDay)
		r.lastDay = restored
	}
	return nil
}

// extend adds a record that began later.
func (d *lastDay) extend(later *lastDay) {
	if later.first.IsZero() {
		return
	}
	var blank sums[float32]
	for number, slot := range later.scores.hourRing.all(later.scores.hour[:]) {
		d.scores.hourRing.advance(d.scores.hour[:], number, blank).add(*slot, 1)
	}
	for number, slot := range later.scores.dayRing.all(later.scores.day[:]) {
		d.scores.dayRing.advance(d.scores.day[:], number, blank).add(*slot, 1)
	}
	for _, point := range later.points.list(DayStep, Day) {
		d.points.add(point, DayStep, Day)
	}
	all := slices.Concat(d.episodes.all, later.episodes.all)
	d.latest, d.episodes = later.latest, later.episodes
	d.episodes.all = all[max(len(all)-maxEpisodes, 0):]
}

func (d *lastDay) link(l *link.Link, saved *statev1.History) {
	link.Amount(l, &d.generation, &saved.Generation)
	link.Date(l, &d.first, &saved.FirstDate)
	link.Date(l, &d.latest, &saved.LatestDate)
	l.Require(saved.GetFirstDate() >= 0)
	if d.first.IsZero() || l.Err() != nil {
		return
	}
	linkRing(l, &d.scores.hourRing, d.scores.hour[:], stepAt(d.latest, hourStep), &saved.Hour)
	linkRing(l, &d.scores.dayRing, d.scores.day[:], stepAt(d.latest, time.Hour), &saved.Day)

	listed := d.points.list(DayStep, Day)
	link.List(l, &listed, &saved.Points, linkPoint)
	link.List(l, &d.episodes.all, &saved.Episodes, linkEpisode)
	link.Plain(l, &d.episodes.isOpen, &saved.LastEpisodeIsOpen)
	if !l.IsRestoring() {
		return
	}
	l.Require(!d.episodes.isOpen || len(d.episodes.all) > 0)
	for _, point := range listed {
		if point.At.Unix() > 0 && !point.At.After(d.latest) {
			d.points.add(point, DayStep, Day)
		}
	}
}

// linkRing lists the steps oldest first, up to the newest.
func linkRing(l *link.Link, r *ring[sums[float32]], slots []sums[float32], newest int64, saved *[]*statev1.Score) {
	if l.IsRestoring() {
		r.newest = newest
	}
	var inOrder []*sums[float32]
	for _, slot := range r.all(slots) {
		inOrder = append(inOrder, slot)
	}
	link.Array(l, inOrder, saved, func(l *link.Link, slot **sums[float32], saved **statev1.Score) {
		(*slot).link(l, link.Part(saved))
	})
}

func (s *sums[F]) link(l *link.Link, saved *statev1.Score) {
	link.Amount(l, &s.Seconds, &saved.Seconds)
	link.Amount(l, &s.ReplicaSeconds, &saved.ReplicaSeconds)
	link.Amount(l, &s.GPUSeconds, &saved.GpuSeconds)
	link.Amount(l, &s.BusySeconds, &saved.BusySeconds)
	link.Amount(l, &s.WatchedSeconds, &saved.WatchedSeconds)
	link.Amount(l, &s.DesiredSeconds, &saved.DesiredSeconds)
	link.Amount(l, &s.Requests, &saved.Requests)
	link.Amount(l, &s.JudgedRequests, &saved.JudgedRequests)
	link.Amount(l, &s.Late, &saved.Late)
	link.Amount(l, &s.Killed, &saved.Killed)
	link.Amount(l, &s.Starts, &saved.Starts)
	link.Amount(l, &s.PeakReplicas, &saved.PeakReplicas)
	link.Amount(l, &s.Has, &saved.Figures)
}

func linkPoint(l *link.Link, p *Point, saved *statev1.Point) {
	seconds := p.At.Unix()
	link.Amount(l, &seconds, &saved.UnixSeconds)
	p.At = time.Unix(seconds, 0)
	link.Plain(l, &p.Demand, &saved.Demand)
	link.Plain(l, &p.LatencySeconds, &saved.LatencySeconds)
	link.Plain(l, &p.Memory, &saved.Memory)
	link.Plain(l, &p.Wanted, &saved.Wanted)
	link.Plain(l, &p.Ready, &saved.Ready)
	link.Plain(l, &p.PerTokenSeconds, &saved.PerTokenSeconds)
	link.Plain(l, &p.Fullness, &saved.Fullness)
}

func linkEpisode(l *link.Link, e *episode, saved *statev1.Episode) {
	link.Amount(l, &e.start, &saved.StartUnixSeconds)
	link.Amount(l, &e.end, &saved.EndUnixSeconds)
	cause := e.causeText()
	link.Text(l, &cause, &saved.Cause)
	if cause != "" {
		e.cause = unique.Make(cause)
	}
	link.Amount(l, &e.from, &saved.From)
	link.Amount(l, &e.peak, &saved.Peak)
	link.Amount(l, &e.to, &saved.To)
	link.Amount(l, &e.changes, &saved.Changes)
	link.Amount(l, &e.peakDemand, &saved.PeakDemand)
	link.Amount(l, &e.late, &saved.Late)
	link.Amount(l, &e.tooLong, &saved.TooLong)
	link.Array(l, e.delayed[:], &saved.DelayedSeconds, link.Amount)
}
