package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// These mistakes would otherwise hide an object, a trigger or a setting from the other rules.

func (c *checker) checkKind(o object) {
	for _, kind := range []string{"ScaledObject", "ScaledJob"} {
		if o.kind != kind && strings.EqualFold(o.kind, kind) {
			c.add(Error, o.place, advice{
				rule:        "bad-field",
				problem:     "the kind is in the wrong letter case",
				consequence: refusedByAPI,
				fix:         "Write kind: " + kind + ".",
			})
		}
	}
}

// checkSpecFields passes over fields that it does not know, which a later KEDA may have.
func (c *checker) checkSpecFields(o object, spec value) {
	fields := spec.Fields()
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		meant := specFieldMeantBy(key)
		if meant != key {
			c.add(Error, o.at(fields[key].KeyLine()), advice{
				rule:        "bad-field",
				problem:     "spec has no field " + key,
				consequence: "The API server refuses the object, or drops the field.",
				fix:         "Write " + meant + ".",
			})
		}
	}
}

// specFieldMeantBy corrects letter case and the HPA's names. It returns any other key as it is.
func specFieldMeantBy(key string) string {
	switch strings.ToLower(key) {
	case "trigger", "triggers":
		return "triggers"
	case "minreplicas", "minreplicacount":
		return "minReplicaCount"
	case "maxreplicas", "maxreplicacount":
		return "maxReplicaCount"
	case "idlereplicacount":
		return "idleReplicaCount"
	case "cooldownperiod":
		return "cooldownPeriod"
	case "pollinginterval":
		return "pollingInterval"
	}
	return key
}

// checkForeignTrigger looks at a trigger that is not inferscale's as it stands, but may be meant to be.
func (c *checker) checkForeignTrigger(t *scalerTrigger, spec triggerSpec) {
	kind := spec.Type.Text()
	_, hasAddress := t.metadata["scalerAddress"]
	_, hasSource := t.metadata["queueSource"]
	switch {
	case isExternal(kind) && !spec.Metadata.IsMapping():
		c.add(Error, t.place, advice{
			rule:        "bad-field",
			problem:     "the trigger has no map of metadata",
			consequence: refusedByAPI,
			fix:         "Write metadata: beside type, and indent its keys below it.",
		})
	case hasSource, hasAddress && c.isOurs(t.metadata):
		c.add(Error, t.place, advice{
			rule:        "bad-field",
			problem:     fmt.Sprintf("the trigger is for inferscale, but its type is %.32q", kind),
			consequence: "KEDA never calls inferscale.",
			fix:         "Set type: external-push.",
		})
	}
}

func isExternal(kind string) bool { return kind == "external" || kind == "external-push" }
