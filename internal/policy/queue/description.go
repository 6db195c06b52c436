package queue

import (
	"fmt"
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// shownShare is the least share that a reason mentions.
const shownShare = 0.01

// Findings is what has been found out about the workers, as of one sample.
type Findings struct {
	Model   Model
	Lengths Lengths
	// fillsEarly means that a replica was seen to fill below concurrency.
	fillsEarly bool
}

func measuredBy(lengths Lengths) string {
	switch {
	case lengths.Timed == 0:
		return " (estimated from counts)"
	case lengths.AtMost != "":
		return " (estimated)"
	}
	return " (measured)"
}

// Describe tells it in words, around those for the start-up time.
func (f *Findings) Describe(startup string) string {
	m := f.Model
	text := "a request runs for " + inWords(m.Service)
	switch m.ServiceBasis {
	case estimate.Guessed:
		text += " (a guess until one is seen to finish)"
	case estimate.Given:
		text += " (from serviceTime)"
	case estimate.Measured:
		text += measuredBy(f.Lengths)
	}
	text += " and may wait " + inWords(m.Slack) + f.slackSum() + startup
	if f.fillsEarly {
		text += "; a replica fills at " + words.Count(math.Round(m.Slots)) + " requests"
	}
	if m.Budget.Allowed >= 1 && !m.Unreachable {
		text += fmt.Sprintf("; %s made %.0f requests late, of %.0f that the budget allows",
			f.waitingBy(), m.Budget.Spent, math.Floor(m.Budget.Allowed))
	}
	if share := f.Lengths.OverTarget; share >= shownShare {
		text += "; " + words.Percent(share) + " run for longer than the target by themselves"
	}
	return text
}

func (f *Findings) waitingBy() string {
	if f.Lengths.Timed == 0 || f.Lengths.AtMost != "" {
		return "by estimate, waiting"
	}
	return "waiting"
}

// slackSum tells where the slack comes from.
func (f *Findings) slackSum() (text string) {
	m := f.Model
	switch {
	case m.Unreachable:
		return ""
	case m.LongJob == 0:
		text = ", half the target for the first token"
	case m.SlackIsLeast:
		text = ", the least that is planned for, though a long one takes " + f.longJob()
	default:
		text = fmt.Sprintf(", which is %.0f%% of the target less a long one's %s", 100*m.Tuning.UsableTarget, f.longJob())
	}
	if m.SlackCut >= shownShare {
		text += fmt.Sprintf(", cut by %.0f%% after misses", 100*m.SlackCut)
	}
	return text
}

func (f *Findings) longJob() string {
	text := inWords(f.Model.LongJob)
	switch f.Model.LongJobBasis {
	case estimate.Guessed:
		return text + " (a guess from the mean: set longestJob)"
	case estimate.Given:
		return text + " (from longestJob)"
	default:
		return text + measuredBy(f.Lengths)
	}
}

func inWords(seconds float64) string { return words.Duration(estimate.Duration(seconds)) }
