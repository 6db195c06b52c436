package guard

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Link ties what was learned to its saved form.
func (s *State) Link(to estimate.Saved, saved *statev1.Guard) {
	l, lost := to.Link, &s.lostWork
	if to.SameKeys && l.Within(estimate.LoadLife) {
		link.Plain(l, &s.takeover.isSettled, &saved.IsSettled)
	}
	if l.Within(estimate.TrustLife) {
		lost.held.Link(l, &saved.LostWork)
		link.Text(l, &lost.cause, &saved.LossCause)
		link.Amount(l, &lost.longestJob, &saved.LongestLostJob)
	}
	if !l.IsRestoring() && lost.suspected.replicas > 0 {
		// The suspicion is not saved, so the fleet is taken over in full.
		saved.IsSettled = false
	}
}
