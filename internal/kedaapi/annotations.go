package kedaapi

import "strconv"

// KEDA takes an object for inactive whenever it has just closed its own clients, which an edit or a failed call
// makes it do. So inferscale holds an active object awake with these annotations, and removes them to sleep.
const (
	// ForceActivation is KEDA's. While it is true, KEDA takes the object to be active whatever its triggers say.
	ForceActivation = "autoscaling.keda.sh/force-activation"
	// KeptAwakeBy marks ForceActivation as inferscale's. Its value is the scalerAddress of the one that set it.
	KeptAwakeBy = "inferscale/kept-awake-by"

	// ForcedByUs is true to KEDA, and is not what people type. So a user who writes "true" over it has changed
	// the annotation, and owns it from then on.
	ForcedByUs = "True"
)

// IsKeptAwake reports whether the annotations hold a ForceActivation that inferscale set.
func IsKeptAwake(annotations map[string]string) bool {
	_, isMarked := annotations[KeptAwakeBy]
	return isMarked && annotations[ForceActivation] == ForcedByUs
}

// Pause is an annotation that overrides a ScaledObject's or ScaledJob's triggers.
type Pause struct {
	Annotation, Effect string
	// StopsKEDA means that KEDA no longer polls the object, or takes up its edits.
	StopsKEDA bool
}

const pausedReplicas = "autoscaling.keda.sh/paused-replicas"

// pauses has the strongest first.
var pauses = []Pause{
	{Annotation: pausedReplicas, Effect: "holds it at a fixed count", StopsKEDA: true},
	{Annotation: "autoscaling.keda.sh/paused", Effect: "stops all scaling", StopsKEDA: true},
	{Annotation: "autoscaling.keda.sh/paused-scale-out", Effect: "stops it from growing"},
	{Annotation: "autoscaling.keda.sh/paused-scale-in", Effect: "stops it from shrinking"},
	{Annotation: ForceActivation, Effect: "keeps it awake"},
}

// FindPause returns the strongest pause that is in force. The annotation that inferscale sets overrides nothing.
func FindPause(annotations map[string]string) (pause Pause, found bool) {
	for _, pause := range pauses {
		text, isWritten := annotations[pause.Annotation]
		if !isWritten || pause.Annotation == ForceActivation && IsKeptAwake(annotations) {
			continue
		}
		// KEDA takes any value but a readable false as true. In paused-replicas, 0 is a count.
		isOn, err := strconv.ParseBool(text)
		if isOn || err != nil || pause.Annotation == pausedReplicas {
			return pause, true
		}
	}
	return Pause{}, false
}
