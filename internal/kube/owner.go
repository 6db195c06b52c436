package kube

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// KEDA is the API group of ScaledObjects and ScaledJobs.
var KEDA = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}

// These defaults are KEDA's.
const (
	defaultMaxReplicas     = 100
	defaultPollingInterval = 30 * time.Second
)

// owner is what is kept of a ScaledObject or ScaledJob.
type owner struct {
	uid     types.UID
	version string
	// target holds only the name for a ScaledJob.
	target      ScaleTarget
	maxReplicas int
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

// ownerManifest is the part of a ScaledObject or ScaledJob that is decoded. KEDA's own types would bring in
// controller-runtime.
type ownerManifest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		ScaleTargetRef   *ScaleTarget      `json:"scaleTargetRef"`
		MaxReplicaCount  *int              `json:"maxReplicaCount"`
		MinReplicaCount  int               `json:"minReplicaCount"`
		IdleReplicaCount *int              `json:"idleReplicaCount"`
		ScalingStrategy  strategy          `json:"scalingStrategy"`
		PollingInterval  *int              `json:"pollingInterval"`
		Triggers         []triggerManifest `json:"triggers"`
		Fallback         *struct{}         `json:"fallback"`
		Advanced         struct {
			ScalingModifiers struct {
				Formula string `json:"formula"`
				Target  string `json:"target"`
			} `json:"scalingModifiers"`
		} `json:"advanced"`
	} `json:"spec"`
	Status struct {
		ExternalMetricNames []string `json:"externalMetricNames"`
		TriggersActivity    map[string]struct {
			IsActive bool `json:"isActive"`
		} `json:"triggersActivity"`
		Conditions []struct {
			Reason string `json:"reason"`
		} `json:"conditions"`
	} `json:"status"`
}

type ownerManifestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []ownerManifest `json:"items"`
}

// DeepCopyObject can be shallow, since nothing changes a manifest.
func (m *ownerManifest) DeepCopyObject() runtime.Object { return new(*m) }

func (l *ownerManifestList) DeepCopyObject() runtime.Object { return new(*l) }

// trimOwner takes what was kept of the previous version, or nil.
func trimOwner(manifest *ownerManifest, previous *owner, public publicKeys) *owner {
	spec := manifest.Spec
	modifiers := spec.Advanced.ScalingModifiers
	kept := &owner{
		uid: manifest.UID, maxReplicas: defaultMaxReplicas, pollingInterval: defaultPollingInterval,
		triggers: trimTriggers(manifest, public), paused: isPaused(manifest.Annotations),
		hasFallback: spec.Fallback != nil, hasModifiers: modifiers.Formula != "" || modifiers.Target != "",
		version: manifest.ResourceVersion, forcing: forcingOf(manifest.Annotations),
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
		kept.target = ScaleTarget{Name: manifest.Name}
		kept.job = &signal.JobScaling{RunningShare: spec.ScalingStrategy.runningShare()}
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

// isPaused follows KEDA, which takes a value that it cannot read for true.
func isPaused(annotations map[string]string) bool {
	_, hasCount := annotations["autoscaling.keda.sh/paused-replicas"]
	text, hasSwitch := annotations["autoscaling.keda.sh/paused"]
	isOn, err := strconv.ParseBool(text)
	return hasCount || hasSwitch && (isOn || err != nil)
}

type strategy struct {
	Strategy          string `json:"strategy"`
	RunningPercentage string `json:"customScalingRunningJobPercentage"`
}

// runningShare follows KEDA, which falls back to the default strategy on a percentage it cannot read.
func (s strategy) runningShare() float64 {
	switch s.Strategy {
	case "accurate", "eager":
		return 0
	case "custom":
		share, err := strconv.ParseFloat(s.RunningPercentage, 64)
		if err == nil && !math.IsNaN(share) && !math.IsInf(share, 0) {
			return max(share, 0)
		}
	}
	return 1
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
