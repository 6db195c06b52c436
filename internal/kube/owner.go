package kube

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// KEDA is the API group of ScaledObjects and ScaledJobs.
var KEDA = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}

// defaultMaxReplicas is KEDA's.
const defaultMaxReplicas = 100

// owner is what is kept of a ScaledObject or ScaledJob.
type owner struct {
	// target holds only the name for a ScaledJob.
	target      ScaleTarget
	maxReplicas int
	// job is nil for a ScaledObject.
	job *signal.JobScaling
	// triggers holds the fingerprints of its external triggers.
	triggers []fingerprint
	activity activity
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
		ScaleTargetRef  *ScaleTarget `json:"scaleTargetRef"`
		MaxReplicaCount *int         `json:"maxReplicaCount"`
		ScalingStrategy strategy     `json:"scalingStrategy"`
		Triggers        []struct {
			Type     string            `json:"type"`
			Metadata map[string]string `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
	Status struct {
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

func trimOwner(manifest *ownerManifest, public publicKeys) *owner {
	spec := manifest.Spec
	kept := &owner{maxReplicas: defaultMaxReplicas}
	if spec.MaxReplicaCount != nil {
		kept.maxReplicas = *spec.MaxReplicaCount
	}
	if spec.ScaleTargetRef != nil {
		kept.target = *spec.ScaleTargetRef
	} else {
		kept.target = ScaleTarget{Name: manifest.Name}
		kept.job = &signal.JobScaling{RunningShare: spec.ScalingStrategy.runningShare()}
	}
	for _, t := range spec.Triggers {
		if strings.HasPrefix(t.Type, "external") {
			kept.triggers = append(kept.triggers, public.fingerprint(t.Metadata))
		}
	}
	kept.activity.generation = manifest.Generation
	for _, condition := range manifest.Status.Conditions {
		kept.activity.reasons += condition.Reason
	}
	return kept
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
