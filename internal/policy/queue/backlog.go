package queue

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// lateShare of the target is the wait from which requests are taken to be missing it.
const lateShare = 0.8

// waitingRequest is a place in the queue.
type waitingRequest struct {
	// ahead counts the requests that must start by the time it does, itself included.
	ahead float64
	// since is when it arrived, in covered time.
	since time.Duration
}

// backlog is the fleet that starts the waiting requests, and some that are yet to arrive, within a time.
type backlog struct {
	replicas, waiting, arriving, seconds float64
}

// advance moves the request up by the work that has started.
func (w *waitingRequest) advance(in input) {
	if in.Work.WasRead {
		w.ahead = min(w.ahead-in.Work.Flow.Started, in.Queue.Waiting)
	}
}

// backlog switches to the last request in the queue if that is now the harder one to start in time.
func (w *waitingRequest) backlog(in input) backlog {
	if in.Queue.Waiting == 0 {
		return backlog{}
	}
	last := waitingRequest{ahead: in.Queue.Waiting, since: in.Clock.Covered}
	if w.ahead <= 0 || last.needs(in).replicas > w.needs(in).replicas {
		*w = last
	}
	return w.needs(in)
}

// needs shares the work out between the pods that serve and new ones, which join after a start.
func (w *waitingRequest) needs(in input) backlog {
	m, serving := &in.Work.Model, float64(in.Fleet.Serving())
	grace, headStart := m.Tuning.Grace*m.Delay(), in.Work.HeadStart
	if m.Exposure == 1 && in.Work.ExpectedWait > lateShare*m.Target {
		// Requests are missing already, so the pods on the way are no reason to ask for fewer.
		grace, headStart = 0, 0
	}
	timeLeft := m.Slack - (in.Clock.Covered - w.since).Seconds()
	horizon := max(timeLeft, m.Delay()+grace)

	// What arrives in the last part of the horizon may still be waiting at its end.
	arriving := in.Work.Arrivals.Latest * max(horizon-m.Slack, 0)
	work := w.ahead * m.Service / m.Slots
	if in.Work.Lengths.Timed == 0 {
		// A queue that is older than its length accounts for is moving more slowly than assumed.
		work = max(work, in.Work.ExpectedWait*serving*w.ahead/in.Queue.Waiting)
	}
	work += arriving * m.Service / m.Slots

	leftOver := work - serving*(1-in.Work.HeldShare)*horizon - headStart
	// A new pod takes its first requests at once, which is worth one service time.
	perNewPod := horizon - m.Delay() + m.Service
	return backlog{serving + leftOver/perNewPod, w.ahead, arriving, horizon}
}

// reason tells what a number of replicas do, as in "3 replicas start 16 requests of 4s within 40s".
func (b backlog) reason(in input, replicas int) string {
	text := fmt.Sprintf("%s can start %s of %s", words.Counted(replicas, "replica"),
		words.Counted(math.Ceil(b.waiting), "request"), inWords(in.Work.Model.Service))
	if arriving := math.Round(b.arriving); arriving > 0 {
		text += ", and " + words.Count(arriving) + " that arrive meanwhile,"
	}
	text += " within " + inWords(b.seconds)
	if held := in.Work.HeldShare; held >= shownShare {
		text += fmt.Sprintf(", while long jobs hold %.0f%% of the slots", 100*held)
	}
	return text
}

// headStart is the seconds that the pods which are starting have behind them, in all.
type headStart struct {
	seconds  float64
	starting int
}

func (h *headStart) update(fleet estimate.Fleet, elapsed, startup float64) {
	starting := fleet.OnTheWay()
	finished := max(h.starting-starting, 0)
	h.seconds += float64(h.starting-finished)*elapsed - float64(finished)*startup
	h.seconds = estimate.Clamp(h.seconds, 0, float64(starting)*startup)
	h.starting = starting
}
