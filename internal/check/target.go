package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

var variablePattern = regexp.MustCompile(`^[-._a-zA-Z][-._a-zA-Z0-9]*$`)

func (c *checker) checkTarget(s *scaler) {
	if s.target.name == "" {
		c.add(Error, s.place, advice{"bad-field", "scaleTargetRef.name is missing", refusedByAPI, "Name the Deployment to scale."})
		return
	}
	c.checkRivals(s)
	for _, t := range s.triggers {
		if t.config != nil && t.config.ProtectBusyPods && s.target.kind == "StatefulSet" {
			c.add(Warning, t.key("protectBusyPods"), advice{
				"unprotected-pods", "protectBusyPods is set for a StatefulSet",
				"A StatefulSet ignores pod-deletion-cost and removes its highest ordinal, busy or not.",
				"Use a Deployment, or remove the key and rely on the grace period.",
			})
		}
	}
	target := c.findTarget(s)
	c.checkVariables(s, target)
	if target == nil {
		c.missTarget(s)
		return
	}
	if target.replicasLine > 0 {
		c.add(Warning, target.at(target.replicasLine), advice{
			"fixed-replicas", "spec.replicas is set, and " + s.place.object + " scales it",
			"Each apply or GitOps sync resets the count, which stops busy pods or starts idle ones.", "Remove spec.replicas.",
		})
	}
	if len(target.containers) > 0 {
		c.checkGrace(s, target)
	}
}

func (c *checker) missTarget(s *scaler) {
	const maxSlip = 2
	missing := s.target.String() + " is not in the input"
	for _, w := range c.neighbours[s.file] {
		if w.kind == s.target.kind && len(c.autoscalers[w.reference]) == 0 && len(w.name)+len(s.target.name) < 512 &&
			levenshtein.ComputeDistance(strings.ToLower(w.name), strings.ToLower(s.target.name)) <= maxSlip {
			c.add(Warning, s.place, advice{
				"target-unseen", missing + ", but " + w.place.object + " is",
				"If that is the one meant, KEDA finds nothing to scale.", "Correct scaleTargetRef.name, or name the target's file too.",
			})
			return
		}
	}
	c.add(Note, s.place, advice{"target-unseen", missing, "Its grace period, variables and spec.replicas were not checked.", "Name its file too."})
}

// findTarget takes the nearest of several definitions, as a tree with a copy per environment has.
func (c *checker) findTarget(s *scaler) *workload {
	var nearest *workload
	best := -1
	for _, w := range c.workloads[s.target] {
		if !mayShareNamespace(s.object, w.object) {
			continue
		}
		score := 0
		for _, alike := range []bool{w.namespace == s.namespace, w.file == s.file, filepath.Dir(w.file) == filepath.Dir(s.file)} {
			if score *= 2; alike {
				score++
			}
		}
		if score > best {
			nearest, best = w, score
		}
	}
	return nearest
}

func mayShareNamespace(a, b object) bool {
	return a.namespace == b.namespace || a.namespace == "" || b.namespace == ""
}

func (c *checker) checkRivals(s *scaler) {
	for _, rival := range c.autoscalers[s.target] {
		ownHPA := rival.kind != s.kind && (rival.owner == s.name && s.name != "" || rival.name == "keda-hpa-"+s.name || rival.name == s.hpaName && s.adoptsHPA)
		if ownHPA || rival.reference == s.reference || !mayShareNamespace(s.object, rival.object) {
			continue
		}
		severity, problem := Error, fmt.Sprintf("%s also scales %s", rival.place, s.target)
		if cmp.Or(s.namespace, "default") != cmp.Or(rival.namespace, "default") {
			severity, problem = Warning, problem+", if both go to one namespace"
		}
		c.add(severity, s.place, advice{
			"second-hpa", problem, "KEDA refuses the ScaledObject, or two HPAs undo each other's changes.",
			"Delete the other one. Its metrics can become triggers of this ScaledObject.",
		})
	}
}

// jobLength returns the time that a stopping pod needs, and the key that says so.
func jobLength(config *trigger.Config) (time.Duration, string) {
	target := config.Latency.Target
	if config.Latency.Kind == trigger.LatencyFirstToken {
		target = 0
	}
	// Learned sizing stops busy pods and counts on them to drain, so the slowest job must fit too.
	if config.ServiceTime == 0 || config.Learned() && target > config.ServiceTime {
		return target, "latencyTarget"
	}
	return config.ServiceTime, "serviceTime"
}

func (c *checker) checkGrace(s *scaler, target *workload) {
	const shutdownMargin = 30
	for _, t := range s.triggers {
		if t.config == nil {
			continue
		}
		length, key := jobLength(t.config)
		needed := int(math.Ceil(length.Seconds()))
		runsJobs := t.config.Upstream != "" && !t.config.Traits.HoldsRequests
		problem, fix := "terminationGracePeriodSeconds is "+seconds(target.grace), ""
		switch {
		case needed > target.grace.value:
			problem += fmt.Sprintf(", and %s says that a job can take %d s", key, needed)
			fix = fmt.Sprintf("Set terminationGracePeriodSeconds: %d, or more if the longest job needs it.", needed+shutdownMargin)
		case needed == 0 && !target.grace.given() && (runsJobs || t.config.Learned()):
			problem += ", and nothing says how long a job takes"
			fix = "Set terminationGracePeriodSeconds above the longest job, or give the trigger a serviceTime."
		default:
			continue
		}
		c.add(Warning, target.at(target.grace.line), advice{"short-grace", problem, "A job that is still running that long after scale-in is killed.", fix})
	}
}

// checkVariables follows KEDA, which silently drops a FromEnv key that it cannot resolve.
func (c *checker) checkVariables(s *scaler, target *workload) {
	var source *container
	if target != nil && len(target.containers) > 0 {
		index := slices.IndexFunc(target.containers, func(c container) bool { return s.envContainer == "" || c.name == s.envContainer })
		if index < 0 {
			c.add(Error, s.place, advice{
				"bad-field", "envSourceContainerName names no container of " + target.place.object,
				"KEDA cannot build the trigger, so the workload is not scaled.", "Name one of its containers.",
			})
			return
		}
		source = &target.containers[index]
	}
	for _, t := range s.triggers {
		for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
			if t.config != nil && strings.HasSuffix(key, "FromEnv") && t.metadata[key] != "" {
				c.checkVariable(t, key, source)
			}
		}
	}
}

func (c *checker) checkVariable(t *scalerTrigger, key string, source *container) {
	found := advice{rule: "unset-variable", consequence: "KEDA drops the key without a word, and inferscale goes without it."}
	if !variablePattern.MatchString(t.metadata[key]) {
		found.problem, found.fix = key+" is not the name of a variable", "Put the value in a variable of the workload, and name that."
		c.add(Error, t.key(key), found)
		return
	}
	if source == nil {
		return
	}
	if resolves, declared := source.variables[t.metadata[key]]; resolves || !declared && source.imports {
		return
	}
	found.problem = fmt.Sprintf("%s names a variable that the container %.63s does not set", key, source.name)
	found.fix = "Set it there from a value, a Secret or a ConfigMap, or choose the container with envSourceContainerName."
	without := maps.Clone(t.metadata)
	delete(without, key)
	severity := Warning
	if _, err := catalog.Schema().ParseManifest(without); err != nil {
		severity, found.consequence = Error, "KEDA drops the key, and then "+refusedByScaler
	}
	c.add(severity, t.key(key), found)
}
