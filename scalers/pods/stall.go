package pods

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

const (
	// pausedAfter is a hundred steps of a usual engine, but less than a slow prompt batch.
	pausedAfter = 5 * time.Second
	// frozenAfter is far longer than any engine's step.
	frozenAfter = 2 * time.Minute
	// firstStepLimit leaves an engine time to compile its model for the first request.
	firstStepLimit = 10 * time.Minute
	// outpacedAfter is how many of its usual requests another pod must have had time for, while a pod that
	// counts no steps finished none.
	outpacedAfter = 10
)

var errFrozen = fmt.Errorf(
	"its gauges look frozen, showing work while no counter has moved for %.0f minutes: restart the pod",
	frozenAfter.Minutes())

// stall is the time for which a pod has shown work, and no sign that its engine runs. A change in its
// queue is no such sign, since some servers keep the queue outside the engine.
type stall struct {
	since  time.Time
	length time.Duration
	// before has the gauges as they were at since.
	before gauges
	// takesRequests means that requests have arrived meanwhile. The gauges are then alive, and the
	// work that they show is real.
	takesRequests bool
	// mayBeLongRequest means that the pod counts no steps, so that only the end of a request shows life.
	mayBeLongRequest bool
	// isOutpaced means that other pods have since finished too many requests for that.
	isOutpaced bool
}

func (s *stall) advance(page *modelserver.Reading, now gauges, grown growth, at time.Time) {
	moved := grown.stepped || now.running != s.before.running || now.memory != s.before.memory
	hasWork := now.demand() > 0 || page.Occupied
	wasAskedForMore := now.waiting > s.before.waiting || grown.rejected > 0
	switch {
	case moved, !hasWork, s.mayBeLongRequest == page.CanFreeze, s.since.IsZero():
		*s = stall{since: at, before: now, mayBeLongRequest: !page.CanFreeze}
	case wasAskedForMore:
		s.takesRequests = true
	}
	s.length = at.Sub(s.since)
	mayBeCompiling := !hasStepped(page) && s.length < firstStepLimit
	if s.takesRequests && mayBeCompiling {
		s.length = 0
	}
}

func hasStepped(page *modelserver.Reading) bool {
	isAboveZero := func(totals modelserver.Totals) bool { return totals.Sum() > 0 }
	return hasServed(page) || slices.ContainsFunc(page.Probed, isAboveZero)
}

// frozen reports gauges that may be left over from requests that are long gone.
func (p *pod) frozen() bool {
	return p.latest.stall.hasLasted(frozenAfter) && !p.latest.stall.takesRequests
}

// hung reports a pod that takes requests and serves none.
func (p *pod) hung() bool { return p.latest.stall.isHang() }

func (s *stall) isHang() bool { return s.hasLasted(frozenAfter) && s.takesRequests }

func (s *stall) hasLasted(length time.Duration) bool {
	return s.length >= length && (!s.mayBeLongRequest || s.isOutpaced)
}

// outpaces reports whether this pod has gone on finishing requests for long after another pod's stall began.
// With requests of 2 s that takes 20 s. With requests of 3 minutes, a pod may be silent for half an hour.
func (p *pod) outpaces(other *stall) bool {
	page := p.history.page
	if page == nil || page.Spent == nil || page.Completed.Sum() == 0 {
		return false
	}
	meanRun := (page.Spent.Sum() - page.Queued.Sum()) / page.Completed.Sum() * p.history.preset.TimeUnit.Seconds()
	return p.history.steppedAt.Sub(other.since).Seconds() >= max(outpacedAfter*meanRun, pausedAfter.Seconds())
}

// findHangs takes a frozen pod for hung while others serve. Requests are then arriving, and vLLM's gauges
// stand still with its engine, so they cannot show that. A pod that counts no steps is judged by the others' pace.
func findHangs(pods []*pod) {
	for _, p := range pods {
		s := &p.latest.stall
		isAhead := func(other *pod) bool { return other.outpaces(s) }
		if s.mayBeLongRequest && !s.isOutpaced && s.length >= pausedAfter && slices.ContainsFunc(pods, isAhead) {
			p.history.stall.isOutpaced = true
			p.noteHang()
		}
	}
	if !anyServes(pods) {
		return
	}
	for _, p := range pods {
		if p.frozen() {
			p.noteHang()
		}
	}
}

// noteHang lasts until the pod shows life, even if the pods that proved the hang leave.
func (p *pod) noteHang() {
	p.history.stall.takesRequests = true
	p.history.latest.stall, p.latest.stall = p.history.stall, p.history.stall
}

func anyServes(pods []*pod) bool {
	return slices.ContainsFunc(pods, func(p *pod) bool { return p.latest.isServing })
}

// stranded returns the part of the pod's work that more replicas would not get done.
//
// Until frozenAfter, a hang cannot be told from a slow prompt batch, so the work that the pod had
// counts as usual. But if other pods serve, what piles up behind it meanwhile is no sign of too few
// replicas: their own queues would show that.
func (p *pod) stranded(othersServe bool) gauges {
	latest := p.latest
	switch {
	case p.hung():
		return latest.gauges
	case latest.stall.isOutpaced, othersServe && latest.stall.hasLasted(pausedAfter):
		return gauges{waiting: max(latest.waiting-latest.stall.before.waiting, 0)}
	}
	return gauges{}
}

// stallWarnings names the first pod of each kind.
func stallWarnings(pods []*pod) (warnings []string) {
	if i := slices.IndexFunc(pods, (*pod).frozen); i >= 0 {
		warnings = append(warnings, podError{pods[i], errFrozen}.Error())
	}
	if i := slices.IndexFunc(pods, (*pod).hung); i >= 0 {
		// A power of ten keeps the text, and so the log, steady.
		atLeast := math.Pow(10, math.Floor(math.Log10(max(pods[i].latest.demand(), 1))))
		const text = "%s looks hung: it has made no step for over %.0f minutes while requests arrive, " +
			"so its %.0f or more requests buy no replicas: restart the pod, and give it a liveness probe"
		warnings = append(warnings, fmt.Sprintf(text, pods[i], frozenAfter.Minutes(), atLeast))
	}
	return warnings
}
