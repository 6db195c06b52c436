package estimate

import (
	"time"

	"github.com/inferscale/inferscale/internal/state/link"
	"github.com/inferscale/inferscale/internal/trigger"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Saved state is trusted less as it ages. The clocks stand still meanwhile, as in any pause of the process.
const (
	// LoadLife is how long the averages of the load stay true.
	LoadLife = time.Minute
	// PeakLife is the same for recent peaks and findings.
	PeakLife = 15 * time.Minute
	// TrustLife is when the error budget is dropped, and what a replica can do becomes a first guess.
	TrustLife = 6 * time.Hour
)

// Saved is a link for one trigger, with the keys that it has now.
type Saved struct {
	*link.Link
	Config *trigger.Scaling
	Clock  Clock
	// These say which keys are the same as when it was saved.
	SameKeys, SameLatency, SameMemory, SameSlots, SameServiceTime bool
}

// Link ties what was learned to its saved form.
func (s *Learned) Link(l *link.Link, saved *statev1.Estimate) {
	link.Amount(l, &s.clock.Covered, &saved.Covered)
	link.Amount(l, &s.clock.Evidence, &saved.Evidence)
	link.Amount(l, &s.template, &saved.Template)
	link.Amount(l, &s.startup.measured, &saved.Startup)
	link.Amount(l, &s.startup.placementWait, &saved.PlacementWait)
	s.longestJob.seen.Link(l, &saved.LongestJobs)
	s.longestJob.mean.Link(l, link.Part(&saved.JobTime))
	link.Amount(l, &s.unhelped.idle.warmUp, &saved.WarmUp)
	if l.Within(PeakLife) {
		link.Plain(l, &s.unhelped.idle.isLimited, &saved.IsLimited)
		link.Amount(l, &s.unhelped.idle.working, &saved.Working)
		s.unhelped.serial.link(l, &saved.OneAtATime)
	}
}

// link is for a finding alone. The evidence for one does not outlast a gap.
func (s *serialEnds) link(l *link.Link, field **statev1.OneAtATime) {
	if s.gap == 0 && *field == nil {
		return
	}
	saved := link.Part(field)
	link.Amount(l, &s.gap, &saved.Gap)
	link.Amount(l, &s.longestGap, &saved.LongestGap)
	link.Plain(l, &s.sawStart, &saved.SawStart)
}

// Clock is as of the last sample.
func (s *Learned) Clock() Clock { return s.clock }

// Doubt makes the length of jobs a first guess.
func (s *Learned) Doubt() { s.longestJob.mean.Doubt() }

// Link ties the peaks to their saved form.
func (p *Peaks) Link(l *link.Link, saved *[]*statev1.Peak) {
	link.List(l, p, saved, func(l *link.Link, peak *Peak, saved *statev1.Peak) {
		link.Amount(l, &peak.Value, &saved.Value)
		link.Signed(l, &peak.At, &saved.SeenAt)
	})
}

// Link ties the sums to their saved form.
func (s *ServiceTime) Link(l *link.Link, saved *statev1.ServiceTime) {
	link.Amount(l, &s.busySeconds, &saved.BusySeconds)
	link.Amount(l, &s.served, &saved.Served)
	link.Amount(l, &s.Timed, &saved.Timed)
}

// Link ties the moment to its saved form.
func (m *Moment) Link(l *link.Link, saved **int64) {
	if m.Set || *saved != nil {
		m.Set = true
		link.Amount(l, &m.At, link.Part(saved))
	}
}
