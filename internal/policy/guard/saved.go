package guard

import (
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

// Link ties what was learned to its saved form.
func (s *State) Link(to estimate.Saved, saved *statev1.Guard) {
	l, lost := to.Link, &s.lostWork
	if to.SameKeys && l.Within(estimate.LoadLife) {
		link.Plain(l, &s.takeover.isSettled, &saved.IsSettled)
	}
	link.Amount(l, &lost.longestJob, &saved.LongestLostJob)
	if !l.IsRestoring() {
		// The completions that could clear a suspicion will not be seen, so it is saved as a loss.
		lost = new(*lost)
		lost.confirm(to.Clock, signal.Unbounded)
	}
	link.Text(l, &lost.cause, &saved.LossCause)
	lost.held.Link(l, &saved.LostWork)
	if l.IsRestoring() {
		// Jobs run on while inferscale is down.
		for i := range lost.held {
			lost.held[i].At -= l.Age()
		}
	}
}

// HoldsLostWork reports whether work may be running out of sight.
func (s *State) HoldsLostWork() bool { return s.lostWork.replicas() > 0 }
