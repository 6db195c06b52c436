// Package check finds what is wrong with an inferscale set-up from its manifests alone.
package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"
)

const (
	// maxFindings ends the work on input that is wrong throughout.
	maxFindings = 10_000
	maxObjects  = 100_000
)

// Manifests checks files, directories and "-", which is stdin, as one set of objects. Input that
// cannot be read is a finding, and does not stop the rest from being checked.
func Manifests(paths []string, stdin io.Reader) *Report {
	c := &checker{
		report:      Report{Findings: []Finding{}},
		order:       map[string]int{},
		workloads:   map[reference][]*workload{},
		neighbours:  map[string][]*workload{},
		autoscalers: map[reference][]*autoscaler{},
	}
	for _, path := range paths {
		c.readPath(path, stdin)
	}
	for _, s := range c.scalers {
		if !c.full() {
			c.checkScaler(s)
		}
	}
	if c.objects+c.report.Triggers == 0 && len(c.report.Findings) == 0 && len(paths) > 0 {
		c.add(Warning, place{file: displayName(paths[0])}, advice{
			"no-objects", "the input holds no Kubernetes object", "Nothing was checked.",
			"Name your manifests, and see that the command which feeds a pipe succeeded.",
		})
	}
	slices.SortStableFunc(c.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(c.order[a.File], c.order[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return &c.report
}

type checker struct {
	report Report
	// order numbers the files as they are read.
	order   map[string]int
	objects int
	// scalers have an inferscale trigger.
	scalers   []*scaler
	workloads map[reference][]*workload
	// neighbours holds the workloads by file.
	neighbours map[string][]*workload
	// autoscalers holds the HPAs and ScaledObjects, by their target.
	autoscalers map[reference][]*autoscaler
}

// place is where a finding points.
type place struct {
	file   string
	line   int
	object string
}

func (p place) at(line int) place {
	p.line = cmp.Or(line, p.line)
	return p
}

func (p place) String() string { return fmt.Sprintf("%s (%s:%d)", p.object, p.file, p.line) }

// advice is a finding without its place. It never quotes a trigger's value, which may be a secret.
type advice struct{ rule, problem, consequence, fix string }

func (c *checker) add(severity Severity, at place, a advice) {
	switch {
	case c.full():
		return
	case len(c.report.Findings) == maxFindings:
		severity, a = Error, advice{
			"too-large", fmt.Sprintf("there are over %d findings", maxFindings),
			"The rest of the input was not checked.", "Fix these first, or check fewer files at once.",
		}
	}
	c.report.add(Finding{severity, a.rule, at.file, at.line, at.object, a.problem, a.consequence, a.fix})
}

func (c *checker) full() bool { return len(c.report.Findings) > maxFindings || c.objects > maxObjects }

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
