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

// checkVariables follows KEDA, which silently drops a FromEnv key that it cannot resolve.
func (c *checker) checkVariables(s *scaler, target *workload) {
	var source *container
	if target != nil && len(target.containers) > 0 {
		index := slices.IndexFunc(target.containers, func(one container) bool {
			return s.envContainer == "" || one.name == s.envContainer
		})
		if index < 0 {
			c.add(Error, s.place, advice{
				rule:        "bad-field",
				problem:     "envSourceContainerName names no container of " + target.place.object,
				consequence: "KEDA cannot build the trigger, so the workload is not scaled.",
				fix:         "Name one of its containers.",
			})
			return
		}
		source = &target.containers[index]
	}
	for _, t := range s.triggers {
		for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
			if t.config != nil && strings.HasSuffix(key, trigger.FromEnv) && t.metadata[key] != "" {
				c.checkVariable(t, key, source)
			}
		}
	}
}

func (c *checker) checkVariable(t *scalerTrigger, key string, source *container) {
	const dropped = "KEDA drops the key without a word, and inferscale goes without it."
	variable := t.metadata[key]
	if !variablePattern.MatchString(variable) {
		c.add(Error, t.key(key), advice{
			rule:        "unset-variable",
			problem:     key + " is not the name of a variable",
			consequence: dropped,
			fix:         "Put the value in a variable of the workload, and name that.",
		})
		return
	}
	if source == nil || source.maySet(variable) {
		return
	}
	severity, consequence := Warning, dropped
	if c.needsKey(t, key) {
		severity, consequence = Error, "KEDA drops the key, and then "+refusedByScaler
	}
	c.add(severity, t.key(key), advice{
		rule:        "unset-variable",
		problem:     fmt.Sprintf("%s names a variable that the container %.63s does not set", key, source.name),
		consequence: consequence,
		fix: "Set it there from a value, a Secret or a ConfigMap, " +
			"or choose the container with envSourceContainerName.",
	})
}

func (c *container) maySet(variable string) bool {
	if resolves, declared := c.resolves[variable]; declared {
		return resolves
	}
	return c.hasEnvFrom
}

func (c *checker) needsKey(t *scalerTrigger, key string) bool {
	without := maps.Clone(t.metadata)
	delete(without, key)
	_, err := c.schema.ParseManifest(without)
	return err != nil
}
