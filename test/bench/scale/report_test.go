//go:build e2e

package scale

import (
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
)

// report collects what the cases measure, and prints it as the Markdown tables of docs/design/performance.md.
type report struct {
	// settings says what memory limit the binary ran with.
	settings         string
	targets, figures [][]string
	failed           int
}

// unit says how a number is written.
type unit struct {
	decimals int
	suffix   string
}

var (
	count     = unit{0, ""}
	average   = unit{2, ""}
	cores     = unit{2, ""}
	mebibytes = unit{0, " MiB"}
	seconds   = unit{2, " s"}
	times     = unit{2, " times"}
	percent   = unit{1, "%"}
)

func (u unit) format(value float64) string {
	return strconv.FormatFloat(value, 'f', u.decimals, 64) + u.suffix
}

// section adds the rows of one case to the report.
type section string

func (s section) under(what string, value, limit float64, u unit) {
	s.target(what, u.format(value), fmt.Sprintf("Under %g%s", limit, u.suffix), value < limit)
}

func (s section) atMost(what string, value, limit float64, u unit) {
	s.target(what, u.format(value), fmt.Sprintf("At most %g%s", limit, u.suffix), value <= limit)
}

func (s section) atLeast(what string, value, limit float64, u unit) {
	s.target(what, u.format(value), fmt.Sprintf("At least %g%s", limit, u.suffix), value >= limit)
}

// none is the target that some checks were made, and that none of them failed.
func (s section) none(what string, checks outcome) {
	s.target(what, fmt.Sprintf("%d of %d", checks.failed, checks.made), "None", checks.made > 0 && checks.failed == 0)
	if checks.firstFailure != nil {
		progress("the first was %v", checks.firstFailure)
	}
}

// aimAt is for a target that has not been reached. It is reported as missed, and only a value above failsAbove,
// which is a regression from what has been reached, fails the benchmark.
func (s section) aimAt(what string, value, target, failsAbove float64, u unit) {
	limit := fmt.Sprintf("At most %g%s; fails above %g", target, u.suffix, failsAbove)
	if value > target && value <= failsAbove {
		s.add(what, u.format(value), limit, "missed")
		return
	}
	s.target(what, u.format(value), limit, value <= target)
}

func (s section) target(what, measured, limit string, met bool) {
	verdict := "met"
	if !met {
		verdict = "FAILED"
		results.failed++
	}
	s.add(what, measured, limit, verdict)
}

func (s section) add(what, measured, limit, verdict string) {
	progress("%s: %s: %s: %s", s, what, measured, verdict)
	results.targets = append(results.targets, []string{string(s), what, measured, limit, verdict})
}

// figure records something that has no target.
func (s section) figure(what, format string, args ...any) {
	progress("%s: %s: %s", s, what, fmt.Sprintf(format, args...))
	results.figures = append(results.figures, []string{string(s), what, fmt.Sprintf(format, args...)})
}

func (r *report) print(out io.Writer) {
	fmt.Fprintf(out, "\nOn %d cores.\n", runtime.NumCPU())
	if r.settings != "" {
		fmt.Fprintf(out, "inferscale ran with %s.\n", r.settings)
	}
	printTable(out, []string{"Case", "What", "Measured", "Target", "Result"}, r.targets)
	printTable(out, []string{"Case", "Also measured", "Figure"}, r.figures)
}

func printTable(out io.Writer, headings []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n| %s |\n|%s\n", strings.Join(headings, " | "), strings.Repeat("---|", len(headings)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}
