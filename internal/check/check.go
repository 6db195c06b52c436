// Package check finds what is wrong with an inferscale set-up from its manifests alone.
package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// maxFindings ends the work on input that is wrong throughout.
	maxFindings = 10_000
	maxObjects  = 100_000
)

// Consequences that several rules share.
const (
	notChecked      = "It was not checked."
	refusedByAPI    = "The API server refuses the object."
	refusedByScaler = "inferscale refuses the trigger, so the workload is not scaled."
)

// Manifests checks files, directories and "-", which is stdin, as one set of objects. Input that
// cannot be read is a finding, and does not stop the rest from being checked.
func Manifests(paths []string, stdin io.Reader) *Report {
	c := &checker{
		schema:          catalog.Schema(),
		report:          Report{Findings: []Finding{}},
		fileOrder:       map[string]int{},
		workloads:       map[reference][]*workload{},
		workloadsByFile: map[string][]*workload{},
		autoscalers:     map[reference][]*autoscaler{},
	}
	for _, path := range paths {
		c.readPath(path, stdin)
	}
	for _, s := range c.scalers {
		if !c.overLimit() {
			c.checkScaler(s)
		}
	}
	foundNothing := c.objectCount == 0 && c.report.Triggers == 0 && len(c.report.Findings) == 0
	if foundNothing && len(paths) > 0 {
		c.add(Warning, place{file: displayName(paths[0])}, advice{
			rule:        "no-objects",
			problem:     "the input holds no Kubernetes object",
			consequence: "Nothing was checked.",
			fix:         "Name your manifests, and see that the command which feeds a pipe succeeded.",
		})
	}
	slices.SortStableFunc(c.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(c.fileOrder[a.File], c.fileOrder[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return &c.report
}

type checker struct {
	schema trigger.Schema
	report Report
	// fileOrder numbers the files as they are read.
	fileOrder   map[string]int
	objectCount int
	// scalers have an inferscale trigger.
	scalers         []*scaler
	workloads       map[reference][]*workload
	workloadsByFile map[string][]*workload
	// autoscalers holds the HPAs and ScaledObjects, by their target.
	autoscalers map[reference][]*autoscaler
}

// place is where a finding points.
type place struct {
	file   string
	line   int
	object string
}

// at keeps the present line if given zero, the line of a value that was left out.
func (p place) at(line int) place {
	p.line = cmp.Or(line, p.line)
	return p
}

func (p place) String() string { return fmt.Sprintf("%s (%s:%d)", p.object, p.file, p.line) }

// advice is a finding without its place. It never quotes a trigger's value, which may be a secret.
type advice struct{ rule, problem, consequence, fix string }

func (c *checker) add(severity Severity, at place, a advice) {
	switch {
	case c.overLimit():
		return
	case len(c.report.Findings) == maxFindings:
		severity = Error
		a = advice{
			rule:        "too-large",
			problem:     fmt.Sprintf("there are over %d findings", maxFindings),
			consequence: "The rest of the input was not checked.",
			fix:         "Fix these first, or check fewer files at once.",
		}
	}
	c.report.add(Finding{
		Severity: severity, Rule: a.rule, File: at.file, Line: at.line, Object: at.object,
		Problem: a.problem, Consequence: a.consequence, Fix: a.fix,
	})
}

// overLimit means that a too-large finding has been made, and the rest of the input is passed over.
func (c *checker) overLimit() bool {
	return len(c.report.Findings) > maxFindings || c.objectCount > maxObjects
}

func (c *checker) checkScaler(s *scaler) {
	for _, t := range s.triggers {
		c.report.Triggers++
		c.checkTrigger(s, t)
	}
	c.checkBounds(s)
	c.checkWaking(s)
	if s.job {
		c.checkStrategy(s)
		c.checkVariables(s, s.jobTemplate)
		return
	}
	c.checkWindows(s)
	c.checkFallback(s)
	c.checkTarget(s)
}
