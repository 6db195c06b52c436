package check

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These mistakes would otherwise hide an object, a trigger or a setting from the other rules.

func (c *checker) checkKind(o object) {
	for _, kind := range []string{"ScaledObject", "ScaledJob"} {
		if o.kind != kind && strings.EqualFold(o.kind, kind) {
			c.add(Error, o.place, advice{"bad-field", "the kind is in the wrong letter case", refusedByAPI, "Write kind: " + kind + "."})
		}
	}
}

// checkSpecFields passes over fields that it does not know, which a later KEDA may have.
func (c *checker) checkSpecFields(o object, spec value) {
	meant := map[string]string{"trigger": "triggers", "minreplicas": "minReplicaCount", "maxreplicas": "maxReplicaCount"}
	for _, name := range []string{"triggers", "minReplicaCount", "maxReplicaCount", "idleReplicaCount", "cooldownPeriod", "pollingInterval"} {
		meant[strings.ToLower(name)] = name
	}
	for key := range spec.entries() {
		if name, found := meant[strings.ToLower(key.text())]; found && name != key.text() {
			c.add(Error, o.at(key.line()), advice{
				"bad-field", "spec has no field " + key.text(), "The API server refuses the object, or drops the field.", "Write " + name + ".",
			})
		}
	}
}

// checkForeignTrigger looks at a trigger that is not inferscale's as it stands, but may be meant to be.
func (c *checker) checkForeignTrigger(t *scalerTrigger, item value) {
	kind, metadata := item.get("type").text(), item.get("metadata")
	_, addressed := t.metadata["scalerAddress"]
	_, sourced := t.metadata["queueSource"]
	switch {
	case isExternal(kind) && !metadata.is(yaml.MappingNode):
		c.add(Error, t.place, advice{
			"bad-field", "the trigger has no map of metadata", refusedByAPI, "Write metadata: beside type, and indent its keys below it.",
		})
	case sourced || addressed && isOurs(t.metadata):
		c.add(Error, t.place, advice{
			"bad-field", fmt.Sprintf("the trigger is for inferscale, but its type is %.32q", kind),
			"KEDA never calls inferscale.", "Set type: external-push.",
		})
	}
}

func isExternal(kind string) bool { return kind == "external" || kind == "external-push" }
