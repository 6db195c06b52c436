package servers

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// longPrompts counts the requests that were late for the length of their prompt alone. A reading gives only the sum
// of a few prompts, so it takes the others to be as long as those of the readings with no late request.
type longPrompts struct{ usualLength, share mean }

func (l *longPrompts) add(reading *signal.Engine, target time.Duration, longest, meanLength float64) {
	if reading.Started == 0 || target == 0 || longest == 0 {
		return
	}
	late := math.Ceil(tail(reading.FirstToken).shareAbove(target.Seconds(), nil) * reading.Started)
	if late == 0 {
		l.usualLength.add(1, reading.PromptTokens/reading.Started, reading.Started)
	}
	usual := meanLength
	if l.usualLength.weight > 0 {
		usual = l.usualLength.value()
	}
	excess := max(reading.PromptTokens-(reading.Started-1)*usual, 0)
	l.share.add(1, min(math.Floor(excess/longest), late)/reading.Started, reading.Started)
}

// emptyTokenTime is the time per token that a request would have had on a replica of its own.
func (m *memory) emptyTokenTime(w *work) time.Duration {
	stepsPerToken := min(ratio(w.gaps, w.output-w.started), 1)
	return estimate.Duration(ratio(stepsPerToken, m.fit.emptySteps(w)))
}

// doubt is the factor by which an empty server must seem to miss a target. The busier the pods, the further that
// estimate reaches beyond what was seen.
func (m *memory) doubt(o Objective) float64 {
	if m.found.Unreachable[o] {
		return 1
	}
	return 1 + reachDoubt*m.fit.busy(&m.shown.work)
}

// findUnreachable looks for targets that are being missed, and that an empty server would miss too.
func (m *memory) findUnreachable(in sample, passed windows) {
	found, shown, share := &m.found, &m.shown.work, in.config.Latency.MissShare()
	targets := TargetsOf(in.config)
	steps := targets[FirstToken].Seconds() * m.fit.emptySteps(shown)
	found.longestPrompt = max(ratio(steps-1, m.fit.prompt), 1)
	m.prompts.usualLength.add(passed.keeps(recentWindows), 0, 0)
	m.prompts.share.add(passed.keeps(recentWindows), 0, 0)

	emptyRequest := found.Recent[WholeRequest].Seconds() * (1 - m.fit.busy(shown))
	isHopeless := [objectives]bool{
		FirstToken:   m.prompts.share.value() > share && m.prompts.share.sum >= oddRequests,
		PerToken:     m.emptyTokenTime(shown).Seconds() > m.doubt(PerToken)*targets[PerToken].Seconds(),
		WholeRequest: emptyRequest > m.doubt(WholeRequest)*targets[WholeRequest].Seconds() && !m.isRecovering(in),
	}
	for o := range targets {
		found.Unreachable[o] = isHopeless[o] && found.missing[o] > share && m.watched >= windows(latelyWindows)
	}
}

// reachableTargets leaves out those that no number of replicas can meet.
func (m *memory) reachableTargets(in sample) Latencies {
	targets := TargetsOf(in.config)
	for o, isUnreachable := range m.found.Unreachable {
		if isUnreachable {
			targets[o] = 0
		}
	}
	return targets
}
