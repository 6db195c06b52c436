package plan

import "time"

// backlogReplicas is the fleet that brings the wait back to the slack, soon after new pods are ready.
func backlogReplicas(in input) float64 {
	if in.Queue.Waiting == 0 {
		return 0
	}
	m, wait := in.Work.Model, in.Work.ExpectedWait
	headStart := in.Work.HeadStart
	if m.Startup > m.Slack && wait > lateTargetShare*m.Target {
		// Requests are missing already, so the pods on the way are no reason to ask for fewer.
		headStart = 0
	}
	horizon := max(m.Startup+m.Slack*backlogSlackThirds/3, m.Slack)
	// A queue that is older than its length accounts for is moving more slowly than assumed.
	waitingWork := max(in.Queue.Waiting*m.Service, wait*float64(in.Fleet.Serving())*m.Slots)
	// What arrives in the last part of the horizon may still be waiting at its end.
	arrivingWork := in.Work.Arrivals.Latest * m.Service * (horizon - m.Slack)
	return replicasToDo(in, waitingWork+arrivingWork, horizon, headStart)
}

// replicasToDo is the fleet that gets through seconds of work within a horizon. The pods that serve work
// for all of it, and new ones from when they are ready.
func replicasToDo(in input, work, horizon, headStart float64) float64 {
	m, serving := in.Work.Model, float64(in.Fleet.Serving())
	leftOver := work/m.Slots - serving*horizon - headStart
	// A new pod takes its first requests at once, which is worth one service time.
	perNewPod := horizon - m.Startup + m.Service
	return serving + leftOver/perNewPod
}

// waitingRequest is a place in the queue.
type waitingRequest struct {
	// ahead counts the requests that must start by the time it does, itself included.
	ahead float64
	// since is when it arrived, in covered time.
	since time.Duration
}

// advance moves the request up by the work that has started.
func (w *waitingRequest) advance(in input) {
	if in.Work.WasRead {
		w.ahead = min(w.ahead-in.Work.Flow.Started, in.Queue.Waiting)
	}
}

// choose switches to the last request in the queue if that is now the harder one to start in time.
func (w *waitingRequest) choose(in input) {
	last := waitingRequest{ahead: in.Queue.Waiting, since: in.Clock.Covered}
	if w.ahead <= 0 || last.needs(in) > w.needs(in) {
		*w = last
	}
}

// deadlineReplicas is the fleet that starts the request before its time is up, if a new pod could. It
// catches what backlogReplicas lets slip, such as pods that the HPA adds late.
func (w *waitingRequest) deadlineReplicas(in input) float64 {
	if in.Queue.Waiting == 0 || in.Work.Model.Startup >= in.Work.Model.LongestWait() {
		return 0
	}
	return w.needs(in)
}

func (w *waitingRequest) needs(in input) float64 {
	m := in.Work.Model
	timeLeft := m.LongestWait() - (in.Clock.Covered - w.since).Seconds()
	horizon := max(timeLeft, m.Startup+m.Slack/deadlineSlackDivisor)
	return replicasToDo(in, w.ahead*m.Service, horizon, in.Work.HeadStart)
}
