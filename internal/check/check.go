// Package check finds what is wrong with an inferscale set-up from its manifests alone.
package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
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
	c := newChecker()
	for _, path := range paths {
		c.readPath(path, stdin)
	}
	c.checkAll()
	if len(paths) > 0 {
		c.checkFoundAny(displayName(paths[0]))
	}
	slices.SortStableFunc(c.report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(c.fileOrder[a.File], c.fileOrder[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return &c.report
}

// checkAll applies the rules that need all of the input to have been read.
func (c *checker) checkAll() {
	c.unscaled = slices.DeleteFunc(slices.Clone(c.workloadsInOrder), func(w *workload) bool {
		return !w.isScalable() || len(c.autoscalers.of(w.object, w.reference)) > 0
	})
	for _, s := range c.scalers {
		before := len(c.report.Findings)
		c.checkScaler(s)
		s.findings = append(s.findings, c.report.Findings[before:]...)
	}
	for _, hpa := range c.plainHPAs {
		c.checkReplicas(hpa, c.workloads.find(hpa.object, hpa.target))
	}
	for _, entry := range c.fileEntries {
		c.checkFileEntry(entry)
	}
}

func (c *checker) checkFoundAny(file string) {
	if c.objectCount == 0 && c.report.Triggers == 0 && len(c.report.Findings) == 0 {
		c.add(Warning, place{file: file}, advice{
			rule:        "no-objects",
			problem:     "the input holds no Kubernetes object",
			consequence: "Nothing was checked.",
			fix:         "Name your manifests, and see that the command which feeds a pipe succeeded.",
		})
	}
}

type checker struct {
	schema   trigger.Schema
	programs []*setup.Program
	report   Report
	// fileOrder numbers the files as they are read.
	fileOrder   map[string]int
	objectCount int
	// surveyed gathers the ScaledObjects and ScaledJobs while isSurveying.
	surveyed    []*Scaled
	isSurveying bool

	// These are what is checked: objects with an inferscale trigger, HPAs that follow its gauge, and the
	// entries of workloads files.
	scalers, plainHPAs []*scaler
	fileEntries        []fileEntry

	// These are what they may refer to.
	workloads index[workload]
	// workloadsInOrder has those with containers.
	workloadsInOrder []*workload
	services         index[service]
	secrets          index[secret]
	authentications  index[authentication]
	holders          index[triggerHolder]
	autoscalers      autoscalerIndex
	// unscaled has the workloads that nothing in the input scales. A missing target may be one of them.
	unscaled []*workload
}

func newChecker() *checker {
	schema := catalog.Schema()
	return &checker{
		schema:          schema,
		programs:        schema.Programs(),
		report:          Report{Findings: []Finding{}},
		fileOrder:       map[string]int{},
		workloads:       index[workload]{},
		services:        index[service]{},
		secrets:         index[secret]{},
		authentications: index[authentication]{},
		holders:         index[triggerHolder]{},
		autoscalers:     autoscalerIndex{},
	}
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
	c.report.add(Finding{
		Severity: severity, Rule: a.rule, File: at.file, Line: at.line, Object: at.object,
		Problem: a.problem, Consequence: a.consequence, Fix: a.fix,
	})
}

// targetOf returns nil if the input lacks the target.
func (c *checker) targetOf(s *scaler) *workload {
	if s.job {
		return s.jobTemplate
	}
	return c.workloads.find(s.object, s.target)
}

func (c *checker) checkScaler(s *scaler) {
	target := c.targetOf(s)
	for _, t := range s.triggers {
		c.report.Triggers++
		c.checkTrigger(s, t, target)
		s.otherWakers -= c.checkKEDATriggers(s.object, s.holder, t)
	}
	for _, t := range s.triggers {
		// A worker's layout is the better cure for running jobs that are unseen.
		if t.config != nil && !c.checkUnreadWorker(s, t, target) {
			c.checkSeesRunning(t, s)
		}
	}
	c.checkBounds(s)
	c.checkWaking(s)
	c.checkVariables(s, target)
	if s.job {
		c.checkStrategy(s)
		c.checkPrograms(s, target)
		return
	}
	c.checkModifiers(s)
	c.checkCooldown(s)
	c.checkWindows(s)
	c.checkFallback(s)
	c.checkTarget(s, target)
}
