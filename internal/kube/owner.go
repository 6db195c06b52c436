package kube

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
)

// defaultMaxReplicas is KEDA's.
const defaultMaxReplicas = 100

// owner is what is kept of a ScaledObject or ScaledJob.
type owner struct {
	target ScaleTarget
	max    int
	// job is nil for a ScaledObject.
	job *signal.JobScaling
	// triggers holds the fingerprints of its external triggers.
	triggers []uint64
	activity activity
}

// activity changes when KEDA is likely to have set the target's replicas.
type activity struct {
	generation int64
	conditions string
}

type ownerManifest struct {
	Metadata struct {
		objectMeta
		Generation int64 `json:"generation"`
	} `json:"metadata"`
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
		Conditions []condition `json:"conditions"`
	} `json:"status"`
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
		if share, err := strconv.ParseFloat(s.RunningPercentage, 64); err == nil && !math.IsNaN(share) && !math.IsInf(share, 0) {
			return max(share, 0)
		}
	}
	return 1
}

func (m ownerManifest) identity() objectMeta { return m.Metadata.objectMeta }

func (m ownerManifest) trim(owner) owner {
	kept := owner{max: *cmp.Or(m.Spec.MaxReplicaCount, new(defaultMaxReplicas))}
	if m.Spec.ScaleTargetRef != nil {
		kept.target = *m.Spec.ScaleTargetRef
	} else {
		kept.target = ScaleTarget{Name: m.Metadata.Name}
		kept.job = &signal.JobScaling{RunningShare: m.Spec.ScalingStrategy.runningShare()}
	}
	for _, t := range m.Spec.Triggers {
		if strings.HasPrefix(t.Type, "external") {
			kept.triggers = append(kept.triggers, fingerprint(t.Metadata))
		}
	}
	kept.activity.generation = m.Metadata.Generation
	for _, c := range m.Status.Conditions {
		kept.activity.conditions += c.Reason
	}
	return kept
}

// fingerprint is the same for a trigger in a manifest and as KEDA sends it, with variables looked up.
func fingerprint(metadata map[string]string) uint64 {
	public := catalog.Schema().Public(metadata)
	for name := range public {
		if strings.HasSuffix(name, "FromEnv") {
			delete(public, name)
		}
	}
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q", public)
	return hash.Sum64()
}

// owners mirrors one namespace's ScaledObjects and ScaledJobs. Watching by namespace is what lets
// inferscale run on Roles alone.
type owners struct {
	namespace     string
	objects, jobs *mirror[ownerManifest, owner]
}

func (c *Client) watchOwners(namespace string) *owners {
	start := func(resource string) *mirror[ownerManifest, owner] {
		return startMirror[ownerManifest](c.api, c.tasks, request{
			action: "list and watch " + resource + ".keda.sh in namespace " + namespace,
			path:   "/apis/keda.sh/v1alpha1/namespaces/" + namespace + "/" + resource,
		}, func() {})
	}
	return &owners{namespace, start("scaledobjects"), start("scaledjobs")}
}

func (o *owners) Close() {
	o.objects.Close()
	o.jobs.Close()
}

func (o *owners) awaitFirst(ctx context.Context) {
	o.objects.first.wait(ctx)
	o.jobs.first.wait(ctx)
}

// find tells the kinds apart by their triggers, since KEDA's calls carry only a name.
func (o *owners) find(name string, trigger uint64) (owner, error) {
	object, isObject, objectsStale := o.objects.get(name)
	job, isJob, jobsStale := o.jobs.get(name)
	inObject, inJob := slices.Contains(object.triggers, trigger), slices.Contains(job.triggers, trigger)
	stale := cmp.Or(objectsStale, jobsStale)
	switch {
	case inObject && !inJob:
		return object, objectsStale
	case inJob && !inObject:
		return job, jobsStale
	case stale != nil:
		return owner{}, stale
	case isObject && isJob:
		return owner{}, fmt.Errorf("a ScaledObject and a ScaledJob are both named %s/%s, and this trigger could belong to either: rename one",
			o.namespace, name)
	case isObject:
		return object, nil
	case isJob:
		return job, nil
	default:
		return owner{}, fmt.Errorf("there is no ScaledObject or ScaledJob named %s/%s: create it, or check that KEDA and inferscale use the same cluster",
			o.namespace, name)
	}
}
