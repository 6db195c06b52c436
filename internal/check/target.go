package check

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// kedaHPAPrefix, with a ScaledObject's name, is the default name of its HPA.
	kedaHPAPrefix = "keda-hpa-"
	// maxSlips is how many letters of a name may be wrong for it to count as misspelt.
	maxSlips = 2
	// maxNameBytes is Kubernetes' limit. Comparing names takes the product of their lengths.
	maxNameBytes = 253
	// shutdownMarginSeconds is suggested on top of a job's length, for the process to end.
	shutdownMarginSeconds = 30
)

func (c *checker) checkTarget(s *scaler) {
	if s.target.name == "" {
		c.add(Error, s.place, advice{
			rule:        "bad-field",
			problem:     "scaleTargetRef.name is missing",
			consequence: refusedByAPI,
			fix:         "Name the Deployment to scale.",
		})
		return
	}
	c.checkRivals(s)
	for _, t := range s.triggers {
		if t.config != nil && t.config.ProtectBusyPods && s.target.kind == "StatefulSet" {
			c.add(Warning, t.key("protectBusyPods"), advice{
				rule:        "unprotected-pods",
				problem:     "protectBusyPods is set for a StatefulSet",
				consequence: "A StatefulSet ignores pod-deletion-cost and removes its highest ordinal, busy or not.",
				fix:         "Use a Deployment, or remove the key and rely on the grace period.",
			})
		}
	}
	target := c.findTarget(s)
	c.checkVariables(s, target)
	if target == nil {
		c.reportUnseenTarget(s)
		return
	}
	if target.replicasLine > 0 {
		c.add(Warning, target.at(target.replicasLine), advice{
			rule:        "fixed-replicas",
			problem:     "spec.replicas is set, and " + s.place.object + " scales it",
			consequence: "Each apply or GitOps sync resets the count, which stops busy pods or starts idle ones.",
			fix:         "Remove spec.replicas.",
		})
	}
	if len(target.containers) > 0 {
		c.checkGrace(s, target)
	}
}

func (c *checker) reportUnseenTarget(s *scaler) {
	missing := s.target.String() + " is not in the input"
	for _, w := range c.workloadsByFile[s.file] {
		unscaled := len(c.autoscalers[w.reference]) == 0
		if w.kind == s.target.kind && unscaled && nearlySame(w.name, s.target.name) {
			c.add(Warning, s.place, advice{
				rule:        "target-unseen",
				problem:     missing + ", but " + w.place.object + " is",
				consequence: "If that is the one meant, KEDA finds nothing to scale.",
				fix:         "Correct scaleTargetRef.name, or name the target's file too.",
			})
			return
		}
	}
	c.add(Note, s.place, advice{
		rule:        "target-unseen",
		problem:     missing,
		consequence: "Its grace period, variables and spec.replicas were not checked.",
		fix:         "Name its file too.",
	})
}

func nearlySame(a, b string) bool {
	if len(a) > maxNameBytes || len(b) > maxNameBytes {
		return false
	}
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) <= maxSlips
}

// findTarget takes the nearest of several definitions, as a tree with a copy per environment has.
func (c *checker) findTarget(s *scaler) *workload {
	var nearest *workload
	best := -1
	for _, w := range c.workloads[s.target] {
		if !mayShareNamespace(s.object, w.object) {
			continue
		}
		score := nearness(s.object, w.object)
		if score > best {
			nearest, best = w, score
		}
	}
	return nearest
}

// nearness ranks the same namespace above the same file, and that above the same directory.
func nearness(a, b object) int {
	score := 0
	if a.namespace == b.namespace {
		score += 4
	}
	if a.file == b.file {
		score += 2
	}
	if filepath.Dir(a.file) == filepath.Dir(b.file) {
		score++
	}
	return score
}

func mayShareNamespace(a, b object) bool {
	return a.namespace == b.namespace || a.namespace == "" || b.namespace == ""
}

func (c *checker) checkRivals(s *scaler) {
	for _, rival := range c.autoscalers[s.target] {
		if s.owns(rival) || rival.reference == s.reference || !mayShareNamespace(s.object, rival.object) {
			continue
		}
		severity, problem := Error, fmt.Sprintf("%s also scales %s", rival.place, s.target)
		if cmp.Or(s.namespace, "default") != cmp.Or(rival.namespace, "default") {
			severity, problem = Warning, problem+", if both go to one namespace"
		}
		c.add(severity, s.place, advice{
			rule:        "second-hpa",
			problem:     problem,
			consequence: "KEDA refuses the ScaledObject, or two HPAs undo each other's changes.",
			fix:         "Delete the other one. Its metrics can become triggers of this ScaledObject.",
		})
	}
}

// owns reports whether the autoscaler is the HPA that KEDA made, or will adopt, for this ScaledObject.
func (s *scaler) owns(hpa *autoscaler) bool {
	if hpa.kind == s.kind {
		return false
	}
	owned := s.name != "" && hpa.owner == s.name
	adopted := s.adoptsHPA && hpa.name == s.hpaName
	return owned || adopted || hpa.name == kedaHPAPrefix+s.name
}

// jobLength returns the time that a stopping pod needs, and the key that says so.
func jobLength(config *trigger.Config) (time.Duration, string) {
	target := config.Latency.Target
	if config.Latency.Kind == trigger.LatencyFirstToken {
		target = 0
	}
	// Learned sizing stops busy pods and counts on them to drain, so the slowest job must fit too.
	if config.ServiceTime == 0 || (config.Learned() && target > config.ServiceTime) {
		return target, "latencyTarget"
	}
	return config.ServiceTime, "serviceTime"
}

func (c *checker) checkGrace(s *scaler, target *workload) {
	for _, t := range s.triggers {
		if t.config == nil {
			continue
		}
		length, key := jobLength(t.config)
		needed := int(math.Ceil(length.Seconds()))
		runsJobs := t.config.Upstream != "" && !t.config.Traits.HoldsRequests
		problem := "terminationGracePeriodSeconds is " + seconds(target.grace)
		var fix string
		switch {
		case needed > target.grace.value:
			problem += fmt.Sprintf(", and %s says that a job can take %d s", key, needed)
			fix = fmt.Sprintf("Set terminationGracePeriodSeconds: %d, or more if the longest job needs it.",
				needed+shutdownMarginSeconds)
		case needed == 0 && !target.grace.given() && (runsJobs || t.config.Learned()):
			problem += ", and nothing says how long a job takes"
			fix = "Set terminationGracePeriodSeconds above the longest job, or give the trigger a serviceTime."
		default:
			continue
		}
		c.add(Warning, target.at(target.grace.line), advice{
			rule:        "short-grace",
			problem:     problem,
			consequence: "A job that is still running that long after scale-in is killed.",
			fix:         fix,
		})
	}
}
