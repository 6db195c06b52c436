package check

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/policy/words"
)

// Severity says whether a finding fails the check.
type Severity string

const (
	// Error means that the set-up cannot work.
	Error Severity = "error"
	// Warning means that it works, but wastes GPUs or risks jobs.
	Warning Severity = "warning"
	// Note names something that could not be checked, or that is right only in some clusters. It never fails.
	Note Severity = "note"
)

// MetricTypeRule is the rule of a finding that the HPA does not take inferscale's answer as a replica count.
const MetricTypeRule = "metric-type"

// Finding is one thing wrong with a set-up.
type Finding struct {
	Severity    Severity `json:"severity"`
	Rule        string   `json:"rule"`
	File        string   `json:"file"`
	Line        int      `json:"line,omitempty"`
	Object      string   `json:"object,omitempty"`
	Problem     string   `json:"problem"`
	Consequence string   `json:"consequence"`
	Fix         string   `json:"fix"`
}

// Report is the result of checking manifests.
type Report struct {
	// Triggers counts the inferscale triggers that were found.
	Triggers int       `json:"triggers"`
	Errors   int       `json:"errors"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
}

func (r *Report) add(f Finding) {
	r.Findings = append(r.Findings, f)
	switch f.Severity {
	case Error:
		r.Errors++
	case Warning:
		r.Warnings++
	case Note:
	}
}

// WriteText writes the findings and a summary for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, f := range r.Findings {
		head := f.File
		if f.Line > 0 {
			head += ":" + strconv.Itoa(f.Line)
		}
		head += ": " + string(f.Severity) + ": "
		if f.Object != "" {
			head += f.Object + ": "
		}
		fmt.Fprintf(&text, "%s [%s]\n", Printable(head+f.Problem), f.Rule)
		fmt.Fprintf(&text, "    %s\n", Printable(f.Consequence))
		fmt.Fprintf(&text, "    Fix: %s\n\n", Printable(f.Fix))
	}
	fmt.Fprintf(&text, "Checked %s: %s, %s.\n",
		words.Counted(r.Triggers, "inferscale trigger"), words.Counted(r.Errors, "error"), words.Counted(r.Warnings, "warning"))
	_, err := io.WriteString(w, text.String())
	return err
}

// Printable escapes what a terminal would act on or hide, since tenants write names and keys.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
