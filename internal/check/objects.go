package check

import "fmt"

// reference names an object within a namespace.
type reference struct{ kind, name string }

// String cuts both to the longest that Kubernetes allows.
func (r reference) String() string { return fmt.Sprintf("%.63s %.253s", r.kind, r.name) }

// object is what every manifest has. Only the fields that rules need outlive the document.
type object struct {
	place
	reference
	// namespace is "" where it is left to kubectl or Helm.
	namespace string
}

// setting is a number in a manifest, or its default.
type setting struct {
	value int
	// line is zero where the default applies.
	line int
}

func (s setting) given() bool { return s.line > 0 }

// scaler is a ScaledObject or ScaledJob that has an inferscale trigger.
type scaler struct {
	object
	job      bool
	triggers []*scalerTrigger
	// otherWaker is set when a trigger that is not ours can wake the workload.
	otherWaker bool

	target       reference
	envContainer string
	jobTemplate  *workload
	strategy     string
	strategyLine int

	minimum, maximum, idle         setting
	cooldown, downWindow, upWindow setting
	fallbackReplicas               setting
	fallbackBehavior               string
	hpaName                        string
	adoptsHPA                      bool
}

// reachesZero reports whether KEDA may remove the last pod.
func (s *scaler) reachesZero() bool {
	return s.minimum.value == 0 || (s.idle.given() && s.idle.value == 0)
}

// autoscaler is an HPA or a ScaledObject, whatever its triggers.
type autoscaler struct {
	object
	owner string
}

// workload is anything with a pod template.
type workload struct {
	object
	replicasLine int
	grace        setting
	containers   []container
}

type container struct {
	name string
	// resolves says for each variable whether KEDA can find its value.
	resolves map[string]bool
	// hasEnvFrom means that other variables may be set too.
	hasEnvFrom bool
}
