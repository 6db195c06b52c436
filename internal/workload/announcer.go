package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/words"
)

const (
	// announceEvery folds the steps of a ramp into one event, with the latest answer.
	announceEvery = 30 * time.Second
	// followedFor is how long after KEDA's last call a trigger without a stream still announces.
	followedFor = 2 * time.Minute
)

// announcer turns decisions into Kubernetes events.
type announcer struct {
	// The answer that was last announced, or first found, if hasAnswer.
	replicas            int
	isActive, hasAnswer bool
	announcedAt         time.Time
	// warnings have been announced, and still stand.
	warnings []string
}

func (a *announcer) announce(to Target, s *Snapshot) {
	d := &s.Decision
	if s.Observation.Fleet.Paused || s.Observation.Fleet.Pending {
		return
	}
	for _, warning := range d.Warnings {
		if !slices.Contains(a.warnings, warning) {
			to.Announce(true, "ScalingWarning", warning)
		}
	}
	a.warnings = d.Warnings
	// KEDA records a call that fails as an event of its own.
	if d.Fault != "" {
		return
	}

	replicas := d.Desired()
	wants := "Wants " + words.Counted(replicas, "replica")
	switch {
	case !a.hasAnswer && (d.Current > 0 || !d.Active):
		// A restart of inferscale changes nothing, and must not write an event for each workload.
	case d.Active && !a.isActive:
		to.Announce(false, "Waking", fmt.Sprintf("%s (%s)", wants, d.Summary()))
	case !d.Active && a.isActive:
		to.Announce(false, "Sleeping", fmt.Sprintf("Wants no replica (%s)", d.Activation))
	case d.Active && replicas != a.replicas && s.At.Sub(a.announcedAt) >= announceEvery:
		to.Announce(false, "AnswerChanged", fmt.Sprintf("%s, from %d (%s)", wants, a.replicas, d.Summary()))
	default:
		return
	}
	a.replicas, a.isActive, a.hasAnswer, a.announcedAt = replicas, d.Active, true, s.At
}

// isFollowed reports whether KEDA acts on this trigger's answers.
func (t *Trigger) isFollowed() bool {
	hasStream, _ := t.streamHistory()
	return hasStream || time.Since(t.LastAsked()) < followedFor
}
