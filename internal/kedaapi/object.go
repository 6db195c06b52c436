// Package kedaapi holds what inferscale knows of KEDA's objects, and of the Kubernetes objects around them:
// their fields, defaults and rules. It does no I/O. KEDA's own types would bring in controller-runtime.
package kedaapi

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Version is the API of ScaledObjects, ScaledJobs and TriggerAuthentications.
var Version = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}

// These apply where an object leaves a setting out.
const (
	DefaultMaxReplicas     = 100
	DefaultPollingSeconds  = 30
	DefaultCooldownSeconds = 300
	DefaultTargetKind      = "Deployment"
	// DefaultDownWindowSeconds is how long an HPA waits before it scales down.
	DefaultDownWindowSeconds = 300
	// HPAPrefix, with a ScaledObject's name, is the name of its HPA.
	HPAPrefix = "keda-hpa-"
)

// Object is the part of a ScaledObject or ScaledJob that is decoded from the API server.
type Object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		// ScaleTargetRef is nil for a ScaledJob.
		ScaleTargetRef   *ScaleTarget `json:"scaleTargetRef"`
		MaxReplicaCount  *int         `json:"maxReplicaCount"`
		MinReplicaCount  int          `json:"minReplicaCount"`
		IdleReplicaCount *int         `json:"idleReplicaCount"`
		ScalingStrategy  Strategy     `json:"scalingStrategy"`
		PollingInterval  *int         `json:"pollingInterval"`
		Triggers         []Trigger    `json:"triggers"`
		Fallback         *struct{}    `json:"fallback"`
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
		Conditions      Conditions `json:"conditions"`
		HPAName         string     `json:"hpaName"`
		ScaleTargetGVKR struct {
			Group    string `json:"group"`
			Version  string `json:"version"`
			Kind     string `json:"kind"`
			Resource string `json:"resource"`
		} `json:"scaleTargetGVKR"`
	} `json:"status"`
}

// DeepCopyObject can be shallow, since nothing changes a decoded object.
func (o *Object) DeepCopyObject() runtime.Object { return new(*o) }

// ObjectList is one page of ScaledObjects or ScaledJobs.
type ObjectList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Object `json:"items"`
}

// DeepCopyObject is shallow, like an Object's.
func (l *ObjectList) DeepCopyObject() runtime.Object { return new(*l) }

// ScaleTarget names anything with a /scale subresource.
type ScaleTarget struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// WithDefaults makes the target an apps/v1 Deployment, unless it says otherwise.
func (s ScaleTarget) WithDefaults() ScaleTarget {
	return ScaleTarget{cmp.Or(s.APIVersion, "apps/v1"), cmp.Or(s.Kind, DefaultTargetKind), s.Name}
}

// Strategy is a ScaledJob's scalingStrategy.
type Strategy struct {
	Strategy          string `json:"strategy"`
	RunningPercentage string `json:"customScalingRunningJobPercentage"`
}

// RunningShare is the share of the running Jobs that KEDA subtracts from the count that it is given.
// KEDA falls back to the default strategy on a percentage that it cannot read.
func (s Strategy) RunningShare() float64 {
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

// Condition has the fields that the conditions of all kinds share.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (c Condition) String() string {
	return fmt.Sprintf("%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message)
}

// Conditions are those of one object.
type Conditions []Condition

// Get returns the zero value if there is no condition of that type.
func (all Conditions) Get(name string) Condition {
	for _, c := range all {
		if c.Type == name {
			return c
		}
	}
	return Condition{}
}
