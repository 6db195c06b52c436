package check

import (
	"path/filepath"
	"slices"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// Scaled is a ScaledObject or ScaledJob, whatever its triggers, with what the rest of the input shows of it.
type Scaled struct {
	Manifest yamldoc.Value
	// Title is its kind, namespace and name.
	Title string

	checker *checker
	scaler  *scaler
}

// Survey checks a text, and returns its ScaledObjects and ScaledJobs in order. The other paths only supply what
// those refer to. The findings are about input that could not be read.
func Survey(name string, text []byte, others []string) ([]*Scaled, []Finding) {
	c := newChecker()
	name = filepath.Clean(name)
	c.fileOrder[name] = 0
	c.isSurveying = true
	c.readDocuments(name, text)
	c.isSurveying = false
	c.checkFoundAny(name)
	for _, path := range others {
		c.readPath(path, nil)
	}
	unread := slices.DeleteFunc(slices.Clone(c.report.Findings), func(f Finding) bool {
		return f.Object != "" && f.Rule != "syntax"
	})
	c.checkAll()
	return c.surveyed, unread
}

func (c *checker) survey(s *scaler, m *manifest) {
	if c.isSurveying && (s.job || s.holder != nil) {
		c.surveyed = append(c.surveyed, &Scaled{Manifest: m.Value, Title: s.place.object, checker: c, scaler: s})
	}
}

// UsesInferscale reports whether the object has an inferscale trigger, or holds triggers that one reads.
func (s *Scaled) UsesInferscale() bool {
	return len(s.scaler.triggers) > 0 || s.scaler.holder != nil && s.scaler.holder.hasReader
}

// Findings are those that checking the object gave, in it or in what it refers to.
func (s *Scaled) Findings() []Finding { return s.scaler.findings }

// Variables are those that a FromEnv key may name. A value is "" where the manifest does not show it.
func (s *Scaled) Variables() map[string]string {
	if source := s.scaler.envSource(s.checker.targetOf(s.scaler)); source != nil {
		return source.Env
	}
	return nil
}

// Worker returns the broker's worker that the pods are seen to run, or the zero value.
func (s *Scaled) Worker() setup.Worker {
	target := s.checker.targetOf(s.scaler)
	for _, program := range s.checker.programs {
		if target != nil && program.TakesJobs && target.findProcess(program) != nil {
			return setup.Worker{
				Program: program, Queues: target.consumedQueues(program), Concurrency: target.concurrency(program),
			}
		}
	}
	return setup.Worker{}
}

// concurrency adds up the containers that run the program. It is 0 unless each shows its own.
func (w *workload) concurrency(program *setup.Program) (total int) {
	for _, one := range w.containers {
		if program.Concurrency == nil || !one.starts(program) {
			continue
		}
		slots := program.Concurrency(one.Container)
		if slots <= 0 {
			return 0
		}
		total += slots
	}
	return total
}

// Parameters returns those of a trigger's authenticationRef, or false if the input lacks what that names.
func (s *Scaled) Parameters(item yamldoc.Value) ([]trigger.Parameter, bool) {
	wanted := yamldoc.Decode[triggerSpec](item).authentication()
	if found := s.checker.authentications.find(s.scaler.object, wanted); found != nil {
		return found.parameters, true
	}
	if wanted.kind == kedaapi.ClusterAuthentication {
		return []trigger.Parameter{{Provider: "a " + wanted.kind}}, true
	}
	return nil, wanted.name == ""
}
