package simulate

import (
	"slices"
	"time"
)

// lullMargin is played in full at each end of a lull, beyond a controller's period. It is longer than the
// windows that are not settings: KEDA's cooldown for inferscale, and llm-d's.
const lullMargin = 10 * time.Minute

// lull finds the stretches without requests in which no controller would act, and lets the loops leap over
// them. Each loop keeps its phase.
type lull struct {
	cluster *cluster
	// since is when the cluster came to stand as it does.
	since    time.Duration
	standing standing
}

// standing changes with anything that happens in a cluster without work.
type standing struct{ completed, ready, starting int }

// skip must see every tick of the controllers' loops.
func (l *lull) skip(loops []loop, now time.Duration) {
	c := l.cluster
	if c.demand() > 0 {
		l.since = now
		return
	}
	ready, starting := c.count()
	if current := (standing{c.completed, ready, starting}); current != l.standing || starting > 0 {
		l.standing, l.since = current, now
	}
	end := c.settings.Until
	if c.arrived < len(c.requests) {
		end = seconds(c.requests[c.arrived].Arrival)
	}
	margin := lullMargin
	for _, controller := range loops {
		margin = max(margin, lullMargin+controller.period)
		if controller.restsUntil != nil {
			end = min(end, controller.restsUntil())
		}
	}
	quiet, resume := now-l.since-margin, end-margin
	mayAct := func(controller loop) bool { return controller.isAtRest != nil && !controller.isAtRest(quiet) }
	if quiet < 0 || resume < now+margin || slices.ContainsFunc(loops, mayAct) {
		return
	}
	for i := range loops {
		loops[i].due += (resume - loops[i].due).Truncate(loops[i].period)
	}
}

// restsAfter is the isAtRest of a controller that remembers nothing beyond a window.
func restsAfter(window time.Duration) func(time.Duration) bool {
	return func(quiet time.Duration) bool { return quiet >= window }
}
