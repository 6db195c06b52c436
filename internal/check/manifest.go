package check

import "github.com/inferscale/inferscale/internal/yamldoc"

// These are the fields that the rules read, as they were written. Any other field is passed over,
// since a later KEDA or Kubernetes may have it.

type value = yamldoc.Value

// manifest is one document, or one item of a List.
type manifest struct {
	yamldoc.Value
	Kind     value `yaml:"kind"`
	Metadata struct {
		Name        value `yaml:"name"`
		Namespace   value `yaml:"namespace"`
		UID         value `yaml:"uid"`
		Annotations struct {
			AdoptsHPA value `yaml:"scaledobject.keda.sh/transfer-hpa-ownership"`
		} `yaml:"annotations"`
		Owners []struct {
			Name value `yaml:"name"`
		} `yaml:"ownerReferences"`
	} `yaml:"metadata"`
	// Spec is a scalerSpec or a workloadSpec, by the kind.
	Spec value `yaml:"spec"`

	ListItems value `yaml:"items"`
	// Workloads is in a file for serve --workloads, and in the chart's values.
	Workloads []workloadsFileEntry `yaml:"workloads"`
}

type workloadsFileEntry struct {
	yamldoc.Value
	Namespace value `yaml:"namespace"`
	Name      value `yaml:"name"`
	Trigger   value `yaml:"trigger"`
}

// scalerSpec is the spec of a ScaledObject, a ScaledJob or an HPA.
type scalerSpec struct {
	Target struct {
		Kind         value `yaml:"kind"`
		Name         value `yaml:"name"`
		EnvContainer value `yaml:"envSourceContainerName"`
	} `yaml:"scaleTargetRef"`
	Triggers value `yaml:"triggers"`
	Minimum  value `yaml:"minReplicaCount"`
	Maximum  value `yaml:"maxReplicaCount"`

	// Of a ScaledObject only.
	Idle     value `yaml:"idleReplicaCount"`
	Cooldown value `yaml:"cooldownPeriod"`
	Fallback struct {
		yamldoc.Value
		Threshold value `yaml:"failureThreshold"`
		Replicas  value `yaml:"replicas"`
		Behavior  value `yaml:"behavior"`
	} `yaml:"fallback"`
	Advanced struct {
		HPA hpaConfig `yaml:"horizontalPodAutoscalerConfig"`
	} `yaml:"advanced"`

	// Of a ScaledJob only.
	Job          workloadSpec `yaml:"jobTargetRef"`
	EnvContainer value        `yaml:"envSourceContainerName"`
	Scaling      struct {
		Strategy value `yaml:"strategy"`
	} `yaml:"scalingStrategy"`
}

type hpaConfig struct {
	Name     value `yaml:"name"`
	Behavior struct {
		Up   hpaRules `yaml:"scaleUp"`
		Down hpaRules `yaml:"scaleDown"`
	} `yaml:"behavior"`
}

type hpaRules struct {
	Window value `yaml:"stabilizationWindowSeconds"`
}

type triggerSpec struct {
	Type       value `yaml:"type"`
	MetricType value `yaml:"metricType"`
	Metadata   value `yaml:"metadata"`
}

// workloadSpec is the spec of anything with a pod template.
type workloadSpec struct {
	Replicas value `yaml:"replicas"`
	Template struct {
		yamldoc.Value
		Pod struct {
			Grace      value           `yaml:"terminationGracePeriodSeconds"`
			Containers []containerSpec `yaml:"containers"`
		} `yaml:"spec"`
	} `yaml:"template"`
}

type containerSpec struct {
	Name    value   `yaml:"name"`
	EnvFrom []value `yaml:"envFrom"`
	Env     []struct {
		Name    value `yaml:"name"`
		Literal value `yaml:"value"`
		From    struct {
			Secret    value `yaml:"secretKeyRef"`
			ConfigMap value `yaml:"configMapKeyRef"`
		} `yaml:"valueFrom"`
	} `yaml:"env"`
}
