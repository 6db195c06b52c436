package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
)

var variablePattern = regexp.MustCompile(`^[-._a-zA-Z][-._a-zA-Z0-9]*$`)

const droppedKey = "KEDA drops the key without a word, and inferscale goes without it."

// envSource returns the container in which KEDA looks variables up, or nil if the input shows none.
func (s *scaler) envSource(target *workload) *container {
	if target == nil || !target.hasTemplate {
		return nil
	}
	for _, one := range target.containers {
		if s.envContainer == "" || one.name == s.envContainer {
			return one
		}
	}
	return nil
}

// lacksTemplate is false for Kubernetes' own kinds: one of those without a template is only a patch.
func (s *scaler) lacksTemplate(target *workload) bool {
	if s.job || slices.Contains([]string{"Deployment", "StatefulSet", "ReplicaSet"}, s.target.kind) {
		return false
	}
	return s.target.kind == leaderWorkerSet || (target != nil && !target.hasTemplate)
}

// checkVariables follows KEDA, which silently drops a FromEnv key that it cannot resolve.
func (c *checker) checkVariables(s *scaler, target *workload) {
	if target != nil && target.hasTemplate && s.envSource(target) == nil {
		c.add(Error, s.place, advice{
			rule:        "bad-field",
			problem:     "envSourceContainerName names no container of " + target.place.object,
			consequence: "KEDA cannot build the trigger, so the workload is not scaled.",
			fix:         "Name one of its containers.",
		})
		return
	}
	for _, t := range s.triggers {
		for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
			if t.config != nil && strings.HasSuffix(key, trigger.FromEnv) && t.metadata[key] != "" {
				c.checkVariable(s, t, key, target)
			}
		}
	}
}

func (c *checker) checkVariable(s *scaler, t *scalerTrigger, key string, target *workload) {
	name, source := t.metadata[key], s.envSource(target)
	switch {
	case !variablePattern.MatchString(name):
		c.add(Error, t.key(key), advice{
			rule:        "unset-variable",
			problem:     key + " is not the name of a variable",
			consequence: droppedKey,
			fix:         "Put the value in a variable of the workload, and name that.",
		})
	case s.lacksTemplate(target):
		c.reportDropped(t, key,
			fmt.Sprintf("%s is set, and %s has no spec.template for KEDA to find it in", key, s.target),
			"Replace the key with a TriggerAuthentication's parameter named "+
				strings.TrimSuffix(key, trigger.FromEnv)+", and install the chart with rbac.readSecrets=true.")
	case source == nil:
	case source.maySet(name):
		c.checkSecret(t, key, target, source.variables[name])
	default:
		c.reportDropped(t, key,
			fmt.Sprintf("%s names a variable that the container %.63s does not set", key, source.name),
			"Set it there from a value, a Secret or a ConfigMap, or choose the container with envSourceContainerName.")
	}
}

func (c *checker) reportDropped(t *scalerTrigger, key, problem, fix string) {
	severity, consequence := Warning, droppedKey
	if c.needsKey(t, key) || c.schema.Locates(key) {
		severity, consequence = Error, "KEDA drops the key, and then "+refusedByScaler
	}
	c.add(severity, t.key(key), advice{"unset-variable", problem, consequence, fix})
}

func (c *checker) checkSecret(t *scalerTrigger, key string, target *workload, from variable) {
	if from.secret == "" {
		return
	}
	name := reference{kind: "Secret", name: from.secret}
	found := c.secrets.find(target.object, name)
	switch {
	case found == nil:
		c.add(Note, t.key(key), advice{
			rule:        "secret-unseen",
			problem:     fmt.Sprintf("%s comes from %s, which is not in the input", key, name),
			consequence: "If the cluster lacks it too, no pod starts and KEDA cannot build the trigger.",
			fix:         "See that it exists before you apply this.",
		})
	case len(found.keys) > 0 && !slices.Contains(found.keys, from.secretKey):
		c.reportDropped(t, key, fmt.Sprintf("%s comes from a key that %s does not have", key, name),
			"Correct the variable's secretKeyRef.")
	}
}

func (c *container) maySet(name string) bool {
	if declared, found := c.variables[name]; found {
		return declared.resolves
	}
	return c.HiddenEnv
}

// withLiterals returns the trigger with the values that the manifest shows in place of their FromEnv keys.
func (c *checker) withLiterals(t *scalerTrigger, source *container) *trigger.Config {
	config, metadata := t.config, t.metadata
	for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
		plain, fromEnv := strings.CutSuffix(key, trigger.FromEnv)
		if !fromEnv || source == nil || source.Env[t.metadata[key]] == "" {
			continue
		}
		resolved := maps.Clone(metadata)
		resolved[plain] = source.Env[t.metadata[key]]
		delete(resolved, key)
		// This fails for a key that has no plain form, or a value that refers to other variables.
		parsed, err := c.schema.Parse(resolved, trigger.InManifest())
		if err == nil {
			config, metadata = parsed, resolved
		}
	}
	return config
}

func (c *checker) needsKey(t *scalerTrigger, key string) bool {
	without := maps.Clone(t.metadata)
	delete(without, key)
	_, err := c.schema.Parse(without, trigger.InManifest())
	return err != nil
}
