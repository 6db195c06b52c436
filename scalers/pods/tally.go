package pods

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

var errHandOff = errors.New("it seems to time only the hand-off of each request, as Triton's vLLM backend does, " +
	"so it shows neither the requests in flight nor their latency: put a gateway in queueSource and use " +
	"latencySource queue, or serve the model with vLLM itself; for a model that really takes under 1 ms, " +
	"use podServer custom")

type signalKind uint8

const (
	queueSignal signalKind = iota
	latencySignal
	memorySignal
	engineSignal
	signalKinds
)

// tally is how the pods answered for one signal.
type tally struct {
	status signal.Status
	// counted are the pods whose values go into the reading.
	counted []*pod
	// awaited counts the pods that make the reading a lower bound.
	awaited int
	warning string
}

// podError names a pod. Its text is built on demand, since thousands may fail and only one is shown.
type podError struct {
	pod   *pod
	cause error
}

func (e podError) Error() string { return e.pod.String() + ": " + e.cause.Error() }

// callRoll decides whose values count in a signal, and how far their sum can be trusted.
func (r *reader) callRoll(kind signalKind, listed roster, pods []*pod, now time.Time) tally {
	roll := &r.rollCalls[kind]
	roll.Begin(now)
	if listed.missingName != nil && !listed.missingIsAsleep {
		roll.Absent(nil, listed.missingName)
	}
	var t tally
	var oldest time.Duration
	anyIdle := false
	for _, pod := range pods {
		fault := r.fault(pod, kind)
		switch {
		case !pod.belongsIn(kind):
		case fault == nil:
			t.counted = append(t.counted, pod)
			oldest = max(oldest, pod.age)
			// A pod on its way in or out says nothing about those that should be serving.
			if pod.expected {
				roll.Present()
			}
		case !pod.expected:
		case errors.Is(fault, errFrozen) && r.takesForIdle(pod):
			anyIdle = true
		default:
			roll.Absent(pod, podError{pod, fault})
			// A pod that lacks one of the queue's metrics may show work in another.
			if kind == queueSignal && !pod.frozen() && pod.latest.demand() > 0 {
				t.counted = append(t.counted, pod)
			}
		}
	}
	attendance := roll.End()
	t.status, t.awaited, t.warning = attendance.Status, attendance.Awaited, attendance.Warning

	// An idle pod has an empty queue, but its memory is unknown.
	hasValue := len(t.counted) > 0 || anyIdle && kind != memorySignal
	switch {
	case listed.doubt != nil && (t.awaited == 0 || len(t.counted) == 0):
		t.status = signal.Failed("%v", listed.doubt)
	case t.status.State == signal.Known && !hasValue:
		t.status = signal.Nothing("no ready pod reports this signal")
	}
	t.status.Partial = t.status.State == signal.Unknown && len(t.counted) > 0
	t.status.Age = oldest
	t.status.Overdue = slices.ContainsFunc(t.counted, func(p *pod) bool { return p.overdue && p.expected })
	return t
}

// takesForIdle reports whether a frozen pod has held the fleet for long enough. Unlike a silent pod it
// does answer, and its counters show that it does nothing. A gateway counts whatever the pod really
// holds, so behind one there is nothing to wait for.
func (r *reader) takesForIdle(frozen *pod) bool {
	return r.config.Traits.HoldsRequests || frozen.latest.stall.length >= frozenAfter+r.config.UnknownHold
}

// fault says why the pod has no value for a signal.
func (r *reader) fault(p *pod, kind signalKind) error {
	faults := p.latest.faults
	switch {
	case kind == engineSignal && p.isWorker() && !p.frozen():
		return faults.Queue
	case kind == latencySignal && p.latest.handsOff && r.scraper.latency.IsSummary():
		return errHandOff
	case kind == latencySignal:
		return faults.Latency
	case kind == memorySignal && faults.Memory != nil:
		return faults.Memory
	case p.frozen():
		return errFrozen
	case kind == queueSignal && p.latest.handsOff && r.config.Upstream == "":
		return errHandOff
	case kind == queueSignal:
		return faults.Queue
	case kind == engineSignal:
		return cmp.Or(faults.Queue, faults.Latency)
	}
	return nil
}

func (p *pod) belongsIn(kind signalKind) bool {
	if p.leavesToLeader(kind) {
		return false
	}
	if kind == memorySignal {
		// The cache of a pod that hangs is as stranded as its requests.
		return p.phase == signal.PodReady && !p.hung()
	}
	// A pod can take work a moment before it is known to be ready.
	return p.phase != signal.PodStarting || p.busy()
}
