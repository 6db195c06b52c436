package simulate

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
)

// Warning is one that inferscale gave during a run.
type Warning struct {
	Text string `json:"text"`
	// FirstSeconds is when it first did.
	FirstSeconds float64 `json:"firstSeconds"`
}

// findings gathers what inferscale would have told its user.
type findings struct {
	// learned is from the last decision at the largest fleet, whose size is mostReplicas.
	learned      *policy.Learned
	mostReplicas int
	warnings     []Warning
}

func (f *findings) note(decision *policy.Decision, now float64) {
	if decision.Current >= f.mostReplicas {
		f.learned, f.mostReplicas = decision.Learned, decision.Current
	}
	for _, text := range decision.Warnings {
		if !slices.ContainsFunc(f.warnings, func(w Warning) bool { return w.Text == text }) {
			f.warnings = append(f.warnings, Warning{text, now})
		}
	}
}

func (f *findings) learnedInWords() string {
	if f.learned == nil {
		return ""
	}
	return f.learned.Reason()
}

func (r Result) writeFindings(out io.Writer) {
	if r.Learned != "" {
		fmt.Fprintf(out, "\nAt its peak %s had learned: %s\n", r.Policy, r.Learned)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(out, "Warning after %s: %s\n", seconds(warning.FirstSeconds).Round(time.Second), warning.Text)
	}
}
