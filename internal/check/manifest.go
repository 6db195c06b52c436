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
		Annotations value `yaml:"annotations"`
		Owners      []struct {
			Name value `yaml:"name"`
		} `yaml:"ownerReferences"`
	} `yaml:"metadata"`
	// Spec is one of the specs below, by the kind.
	Spec value `yaml:"spec"`
	// Data and StringData are a Secret's. Only their keys are read.
	Data       value `yaml:"data"`
	StringData value `yaml:"stringData"`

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
	Polling  value `yaml:"pollingInterval"`
	Cooldown value `yaml:"cooldownPeriod"`
	Fallback struct {
		yamldoc.Value
		Threshold value `yaml:"failureThreshold"`
		Replicas  value `yaml:"replicas"`
		Behavior  value `yaml:"behavior"`
	} `yaml:"fallback"`
	Advanced struct {
		HPA       hpaConfig     `yaml:"horizontalPodAutoscalerConfig"`
		Modifiers modifiersSpec `yaml:"scalingModifiers"`
	} `yaml:"advanced"`

	// Of an HPA only.
	Metrics []metricSpec `yaml:"metrics"`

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

type modifiersSpec struct {
	Formula          value `yaml:"formula"`
	Target           value `yaml:"target"`
	ActivationTarget value `yaml:"activationTarget"`
	MetricType       value `yaml:"metricType"`
}

type metricSpec struct {
	External struct {
		Metric struct {
			Name value `yaml:"name"`
		} `yaml:"metric"`
		Target struct {
			Type         value `yaml:"type"`
			AverageValue value `yaml:"averageValue"`
		} `yaml:"target"`
	} `yaml:"external"`
}

type triggerSpec struct {
	Name           value `yaml:"name"`
	Type           value `yaml:"type"`
	MetricType     value `yaml:"metricType"`
	Cached         value `yaml:"useCachedMetrics"`
	Metadata       value `yaml:"metadata"`
	Authentication struct {
		Kind value `yaml:"kind"`
		Name value `yaml:"name"`
	} `yaml:"authenticationRef"`
}

type serviceSpec struct {
	Type      value `yaml:"type"`
	ClusterIP value `yaml:"clusterIP"`
	Selector  value `yaml:"selector"`
}

// workloadSpec is the spec of anything that may be scaled.
type workloadSpec struct {
	Replicas value        `yaml:"replicas"`
	Template templateSpec `yaml:"template"`
	// Group is a LeaderWorkerSet's.
	Group struct {
		Leader templateSpec `yaml:"leaderTemplate"`
		Worker templateSpec `yaml:"workerTemplate"`
	} `yaml:"leaderWorkerTemplate"`
}

type templateSpec struct {
	yamldoc.Value
	Metadata struct {
		Labels value `yaml:"labels"`
	} `yaml:"metadata"`
	Pod struct {
		Grace           value           `yaml:"terminationGracePeriodSeconds"`
		ServiceLinks    value           `yaml:"enableServiceLinks"`
		SharesProcesses value           `yaml:"shareProcessNamespace"`
		HostPID         value           `yaml:"hostPID"`
		ReadinessGates  []value         `yaml:"readinessGates"`
		InitContainers  []value         `yaml:"initContainers"`
		Containers      []containerSpec `yaml:"containers"`
	} `yaml:"spec"`
}

type containerSpec struct {
	yamldoc.Value
	Name      value          `yaml:"name"`
	Image     value          `yaml:"image"`
	Command   []value        `yaml:"command"`
	Args      []value        `yaml:"args"`
	EnvFrom   []value        `yaml:"envFrom"`
	Env       []variableSpec `yaml:"env"`
	Resources struct {
		Limits value `yaml:"limits"`
	} `yaml:"resources"`
	Startup   probeSpec `yaml:"startupProbe"`
	Readiness probeSpec `yaml:"readinessProbe"`
	Liveness  probeSpec `yaml:"livenessProbe"`
	Lifecycle struct {
		PreStop hookSpec `yaml:"preStop"`
	} `yaml:"lifecycle"`
}

type variableSpec struct {
	Name    value `yaml:"name"`
	Literal value `yaml:"value"`
	From    struct {
		Secret struct {
			yamldoc.Value
			Name    value `yaml:"name"`
			DataKey value `yaml:"key"`
		} `yaml:"secretKeyRef"`
		ConfigMap value `yaml:"configMapKeyRef"`
	} `yaml:"valueFrom"`
}

type probeSpec struct {
	yamldoc.Value
	Timeout value `yaml:"timeoutSeconds"`
	HTTP    struct {
		Path value `yaml:"path"`
	} `yaml:"httpGet"`
}

type hookSpec struct {
	yamldoc.Value
	Exec struct {
		Command []value `yaml:"command"`
	} `yaml:"exec"`
	Sleep struct {
		Seconds value `yaml:"seconds"`
	} `yaml:"sleep"`
}
