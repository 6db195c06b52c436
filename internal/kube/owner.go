package kube

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// owner is what is kept of a ScaledObject or ScaledJob.
type owner struct {
	name    string
	uid     types.UID
	version string
	// target holds only the name for a ScaledJob.
	target      kedaapi.ScaleTarget
	maxReplicas int
	// floor is signal.Fleet's.
	floor int
	// job is nil for a ScaledObject.
	job      *signal.JobScaling
	triggers []ownerTrigger
	activity activity

	pollingInterval                   time.Duration
	hasFallback, hasModifiers, paused bool

	// sleepsOnTriggers means a ScaledObject that KEDA takes to zero when its triggers are inactive.
	// sleepsOnFormula is the same, where scalingModifiers say when it is inactive.
	sleepsOnTriggers, sleepsOnFormula bool
	forcing                           forcing
	// isDeactivated is KEDA's word that it has done so, and deactivatedAt is when that word was last seen to come.
	isDeactivated bool
	deactivatedAt time.Time
}

// activity changes when KEDA is likely to have set the target's replicas.
type activity struct {
	generation int64
	reasons    string
}

// trimOwner takes what was kept of the previous version, or nil.
func trimOwner(manifest *kedaapi.Object, previous *owner, public publicKeys) *owner {
	spec := manifest.Spec
	modifiers := spec.Advanced.ScalingModifiers
	pause, _ := kedaapi.FindPause(manifest.Annotations)
	kept := &owner{
		maxReplicas: kedaapi.DefaultMaxReplicas, pollingInterval: kedaapi.DefaultPollingSeconds * time.Second,
		triggers: trimTriggers(manifest, public), paused: pause.StopsKEDA,
		hasFallback: spec.Fallback != nil, hasModifiers: modifiers.Formula != "" || modifiers.Target != "",
		name: manifest.Name, uid: manifest.UID, version: manifest.ResourceVersion,
		forcing: forcingOf(manifest.Annotations), floor: manifest.Floor(),
	}
	maySleep := spec.ScaleTargetRef != nil && !kept.paused && (spec.MinReplicaCount == 0 || spec.IdleReplicaCount != nil)
	kept.sleepsOnTriggers, kept.sleepsOnFormula = maySleep && !kept.hasModifiers, maySleep && kept.hasModifiers
	if spec.PollingInterval != nil {
		kept.pollingInterval = time.Duration(*spec.PollingInterval) * time.Second
	}
	if spec.MaxReplicaCount != nil {
		kept.maxReplicas = *spec.MaxReplicaCount
	}
	if spec.ScaleTargetRef != nil {
		kept.target = *spec.ScaleTargetRef
	} else {
		kept.target = kedaapi.ScaleTarget{Name: manifest.Name}
		kept.job = &signal.JobScaling{RunningShare: spec.ScalingStrategy.RunningShare()}
	}
	kept.activity.generation = manifest.Generation
	for _, condition := range manifest.Status.Conditions {
		kept.activity.reasons += condition.Reason
	}
	// KEDA also calls an object not active when a trigger fails, and then leaves its replicas alone.
	reasons := kept.activity.reasons
	kept.isDeactivated = strings.Contains(reasons, "ScalerNotActive") && !strings.Contains(reasons, "TriggerError")
	if previous != nil {
		kept.deactivatedAt = previous.deactivatedAt
		if kept.isDeactivated && !previous.isDeactivated {
			kept.deactivatedAt = time.Now()
		}
	}
	return kept
}

// fingerprint is the same for a trigger in a manifest and as KEDA sends it, with variables looked up.
type fingerprint uint64

// publicKeys holds the names of the trigger keys that are neither secret, masked nor looked up by KEDA.
type publicKeys map[string]bool

func publicKeysOf(keys trigger.Schema) publicKeys {
	public := publicKeys{}
	for _, section := range keys.Sections() {
		for _, key := range section.Keys {
			public[key.Name] = !key.Secret && key.Mask == nil && !strings.HasSuffix(key.Name, trigger.FromEnv)
		}
	}
	return public
}

func (p publicKeys) fingerprint(metadata map[string]string) fingerprint {
	hash := fnv.New64a()
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		if p[name] {
			fmt.Fprintf(hash, "%s=%q", name, metadata[name])
		}
	}
	return fingerprint(hash.Sum64())
}
