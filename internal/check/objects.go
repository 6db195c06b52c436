package check

import (
	"fmt"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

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

// field is a text in a manifest. Its line is zero if it was left out.
type field struct {
	text string
	line int
}

func newField(written value) field { return field{text: written.Text(), line: written.Line()} }

// scaler is a ScaledObject or ScaledJob that has an inferscale trigger, or an HPA that follows its gauge.
type scaler struct {
	object
	job      bool
	triggers []*scalerTrigger
	// otherWakers counts the triggers that are not ours, and can wake the workload.
	otherWakers int
	// otherQueues are the lists and queues that KEDA's own redis and rabbitmq triggers read.
	otherQueues []string
	// holder is nil unless this is a ScaledObject.
	holder *triggerHolder
	// findings are those that reading and checking it gave, wherever they point.
	findings []Finding

	target reference
	// makesTarget means that the object's controller creates the target, which is therefore in no manifest.
	makesTarget  bool
	envContainer string
	jobTemplate  *workload
	strategy     field
	// modifiers is nil without a formula.
	modifiers *modifiers

	minimum, maximum, idle setting
	polling, cooldown      setting
	downWindow, upWindow   setting
	fallbackReplicas       setting
	fallbackBehavior       string
	hpaName                string
	adoptsHPA              bool
}

// reachesZero reports whether KEDA may remove the last pod.
func (s *scaler) reachesZero() bool {
	return s.minimum.value == 0 || (s.idle.given() && s.idle.value == 0)
}

// autoscaler is an HPA, a ScaledObject or an HTTPScaledObject, whatever its triggers.
type autoscaler struct {
	object
	owner string
}

// workload is anything that may be scaled.
type workload struct {
	object
	replicasLine int
	// hasTemplate means that the containers are under spec.template, the only place where KEDA looks.
	hasTemplate bool

	labels     map[string]string
	grace      setting
	containers []*container
	// serviceLinks means that each Service of the namespace sets variables in the pods.
	serviceLinks bool
	// sharesProcesses means that no container has a PID 1 of its own.
	sharesProcesses bool
	// gated means that a readiness gate decides when a pod is ready.
	gated      bool
	hasSidecar bool
}

type container struct {
	setup.Container
	name string
	line int
	// hasCommand means that the image's entrypoint is replaced.
	hasCommand bool
	hasGPU     bool
	variables  map[string]variable

	probes []probe
	// signalsReady means that a probe keeps the pod from being ready as soon as the container runs.
	signalsReady bool
	// preStopSleep is the seconds of a hook that only sleeps. Any other hook may drain the container.
	preStopSleep    int
	preStopMayDrain bool
}

type variable struct {
	// resolves means that KEDA can look its value up.
	resolves bool
	// secret and secretKey are "" unless the value is in a Secret.
	secret, secretKey string
}

type probe struct {
	// field is its name in the container, such as readinessProbe.
	field          string
	line           int
	path           string
	timeoutSeconds int
}

type service struct {
	object
	// isAlias means that it only stands for another name.
	headless, isAlias bool
	selector          map[string]string
}

// secret has the keys of a Secret, or none if a controller fills it in.
type secret struct{ keys []string }
