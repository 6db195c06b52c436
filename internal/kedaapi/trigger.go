package kedaapi

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/trigger"
)

// Trigger is one of an Object's triggers.
type Trigger struct {
	Name              string             `json:"name"`
	Type              string             `json:"type"`
	Metadata          map[string]string  `json:"metadata"`
	UseCachedMetrics  bool               `json:"useCachedMetrics"`
	AuthenticationRef *AuthenticationRef `json:"authenticationRef"`
}

// IsExternal reports whether the trigger is for a scaler outside KEDA.
func (t Trigger) IsExternal() bool { return strings.HasPrefix(t.Type, "external") }

// IsOurs reports whether this is an external trigger with the one key that inferscale always requires.
func (t Trigger) IsOurs() bool {
	_, hasSource := t.Metadata["queueSource"]
	return hasSource && t.IsExternal()
}

// AuthenticationRef names a TriggerAuthentication, unless its kind is ClusterAuthentication.
type AuthenticationRef struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// ClusterAuthentication is the kind of a TriggerAuthentication that belongs to no namespace.
const ClusterAuthentication = "ClusterTriggerAuthentication"

// ExternalMetrics is the API at which KEDA serves each trigger's metric, as a resource of the metric's name.
var ExternalMetrics = schema.GroupVersion{Group: "external.metrics.k8s.io", Version: "v1beta1"}

// MetricSelector is the label selector with which to ask for a metric of that ScaledObject.
func MetricSelector(object string) string { return "scaledobject.keda.sh/name=" + object }

// OurMetric is KEDA's name for the metric of the inferscale trigger at that index of an object.
func OurMetric(index int) string { return metricPrefix(index) + trigger.MetricName }

// MetricAt returns the name that KEDA has published for the metric of the trigger at that index, or "".
// It goes by the index in the name, since a trigger that gives no metric is left out of the list.
func (o *Object) MetricAt(index int) string {
	prefix := metricPrefix(index)
	for _, name := range o.Status.ExternalMetricNames {
		if strings.HasPrefix(name, prefix) {
			return name
		}
	}
	return ""
}

// Floor is the replicas that KEDA keeps when no other trigger is active: those of minReplicaCount, and of the cron
// triggers that it last found active.
func (o *Object) Floor() int {
	floor := o.Spec.MinReplicaCount
	if o.Spec.IdleReplicaCount != nil {
		floor = *o.Spec.IdleReplicaCount
	}
	for i, t := range o.Spec.Triggers {
		if t.Type == "cron" && o.Status.TriggersActivity[o.MetricAt(i)].IsActive {
			// KEDA refuses a cron trigger without this number, so it is never active.
			desired, _ := strconv.Atoi(t.Metadata["desiredReplicas"])
			floor = max(floor, o.Spec.MinReplicaCount, desired)
		}
	}
	return floor
}

func metricPrefix(index int) string { return fmt.Sprintf("s%d-", index) }
