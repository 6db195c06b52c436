package pods

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

type signalKind uint8

const (
	queueSignal signalKind = iota
	latencySignal
	memorySignal
	signalKinds
)

func (m *member) fault(kind signalKind) error {
	faults := m.latest.faults
	fault := [signalKinds]error{faults.Queue, faults.Latency, faults.Memory}[kind]
	if fault == nil && m.frozen && kind != latencySignal {
		return errFrozen
	}
	return fault
}

// poll is how the pods answered for one signal.
type poll struct {
	status signal.Status
	// heard are the pods whose values count.
	heard []*member
	// partly are the pods that lack one of the queue's metrics, and show work in another.
	partly []*member
	// silent counts the pods that make the reading partial.
	silent  int
	warning string
}

// absence is a pod, or a name, that should have given a value and did not.
type absence struct {
	cause  error
	since  time.Time
	frozen bool
}

func (r *reader) poll(kind signalKind, listed roster, members []*member, now time.Time) poll {
	var p poll
	var absent []absence
	if listed.missing != nil && !listed.excused {
		absent = append(absent, absence{cause: listed.missing, since: r.missingSince})
	}
	anchored := false
	for _, m := range members {
		fault, since := m.fault(kind), &m.faultySince[kind]
		switch {
		case fault == nil && m.counts(kind):
			p.heard = append(p.heard, m)
			anchored = anchored || m.expected
		case fault != nil && m.expected && m.counts(kind):
			if kind == queueSignal && !m.frozen && m.latest.waiting+m.latest.running > 0 {
				p.partly = append(p.partly, m)
			}
			*since = cmp.Or(*since, now)
			absent = append(absent, absence{fmt.Errorf("%s: %w", m, fault), *since, errors.Is(fault, errFrozen)})
			continue
		}
		*since = time.Time{}
	}
	p.judge(absent, anchored, func(a absence) bool {
		// A gateway counts whatever a frozen pod really holds, so there is nothing to wait for.
		return a.frozen && r.config.Traits.HoldsRequests || now.Sub(a.since) >= r.config.UnknownHold
	})

	if listed.doubt != nil && (p.silent == 0 || len(p.heard) == 0) {
		p.status = signal.Failed("%v", listed.doubt)
	} else if p.status.State == signal.Known && len(p.heard) == 0 && (len(absent) == 0 || kind == memorySignal) {
		p.status = signal.Nothing("no ready pod reports this signal")
	}
	p.status.Partial = p.status.State == signal.Unknown && len(p.heard)+len(p.partly) > 0
	for _, m := range p.heard {
		p.status.Age = max(p.status.Age, m.age)
	}
	return p
}

// counts reports whether the pod's value belongs in a signal.
func (m *member) counts(kind signalKind) bool {
	if kind == memorySignal {
		return m.phase == signal.PodReady
	}
	// A pod can take work a moment before it is known to be ready.
	return m.phase != signal.PodStarting || m.busy()
}

// judge decides which absences still hold the reading. A silent pod is left out only while another
// answers, or an outage would turn into an empty queue. A frozen pod does answer, and its counters
// show that it does nothing. It has a warning of its own.
func (p *poll) judge(absent []absence, anchored bool, expired func(absence) bool) {
	p.status = signal.OK()
	var first error
	for _, a := range absent {
		switch {
		case !expired(a) || !anchored && !a.frozen:
			first = cmp.Or(first, a.cause)
			p.silent++
		case p.warning == "" && !a.frozen:
			p.warning = "left out after unknownHold: " + a.cause.Error()
		}
	}
	if p.silent == 1 {
		p.status = signal.Failed("%v", first)
	} else if p.silent > 1 {
		p.status = signal.Failed("%d pods give no reading, among them %v", p.silent, first)
	}
}
