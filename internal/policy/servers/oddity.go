package servers

import (
	"slices"
	"time"
)

// oddKind says how a pod differs from the others. An odd pod's requests are scored, but teach nothing of capacity,
// since more replicas would not help them.
type oddKind uint8

const (
	typical oddKind = iota
	// hot holds far more requests than the others.
	hot
	// slow would miss the target for the time per token even if it were empty.
	slow
	// unused serves nothing while the others are busy.
	unused
)

// oddity is a pod's kind, and how long it has been so.
type oddity struct {
	kind oddKind
	// since is when it became so, or last had a tenth fewer requests. A pod that took a gateway's held requests is
	// hot too, but works them off.
	since    time.Duration
	requests float64
}

// teaches leaves out a pod that was odd a moment ago too, since requests are timed when they end.
func (o oddity) teaches(in sample) bool {
	return o.kind == typical && (o.since == 0 || in.since(o.since) >= windows(shortWindows))
}

// oddPod is one that has stayed odd for long enough to be named.
type oddPod struct {
	name string
	kind oddKind
}

// findOddPods sorts the pods by the round that has just ended.
func (m *memory) findOddPods(in sample) (named []oddPod) {
	var held, started []float64
	fastest := 0.0
	for i := range m.pods {
		if p := &m.pods[i]; p.takesRequests {
			held, started = append(held, p.held.value()), append(started, p.round.started)
			fastest = max(fastest, m.fit.emptySteps(&p.usual))
		}
	}
	usualHeld, usualStarted := upperQuartile(held, 1), upperQuartile(started, 0)
	for i := range m.pods {
		p, kind := &m.pods[i], typical
		perToken := in.config.Engine.PerToken
		switch {
		case !p.takesRequests:
		case p.held.value() > farAbove(usualHeld):
			kind = hot
		case p.round.isEmpty() && p.held.value() == 0 && usualStarted >= oddRequests:
			kind = unused
		case perToken > 0 && m.emptyTokenTime(&p.usual) > perToken*3/4 && trialStep*m.fit.emptySteps(&p.usual) < fastest:
			kind = slow
		}
		if kind != p.oddity.kind || kind == hot && p.held.value() < 0.9*p.oddity.requests {
			p.oddity = oddity{kind, in.now(), p.held.value()}
		}
		if kind != typical && in.since(p.oddity.since) >= windows(shortWindows) {
			named = append(named, oddPod{p.name, kind})
		}
	}
	return named
}

// upperQuartile is the highest value once the top quarter, and at least some values, are left out.
func upperQuartile(values []float64, leastLeftOut int) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	leftOut := max(len(values)/4, leastLeftOut)
	return values[max(len(values)-1-leftOut, 0)]
}
