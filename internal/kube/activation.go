package kube

// The annotations with which inferscale keeps a ScaledObject awake.
const (
	// ForceActivation is KEDA's. While it is true, KEDA takes the object to be active whatever its triggers say.
	ForceActivation = "autoscaling.keda.sh/force-activation"
	// KeptAwakeBy marks ForceActivation as inferscale's. Its value is the scalerAddress of the one that set it.
	KeptAwakeBy = "inferscale/kept-awake-by"

	// forcedByUs is true to KEDA, and is not what people type. So a user who writes "true" over it has changed
	// the annotation, and owns it from then on.
	forcedByUs = "True"
)

// IsKeptAwake reports whether the annotations hold a ForceActivation that inferscale set.
func IsKeptAwake(annotations map[string]string) bool {
	_, isMarked := annotations[KeptAwakeBy]
	return isMarked && annotations[ForceActivation] == forcedByUs
}
