package kedaapi

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LastSeen covers both of Kubernetes' event APIs, which keep the time in different fields.
func LastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

var deviceResource = regexp.MustCompile(
	`/gpu(\.shared)?$|^nvidia\.com/mig-|^gpu\.intel\.com/(i915|xe)$|` +
		`^google\.com/tpu$|^habana\.ai/gaudi$|^aws\.amazon\.com/neuron(device)?$`)

// CountsGPUs reports whether a container's resource is a number of accelerators. A MIG slice counts as one.
func CountsGPUs(resource string) bool { return deviceResource.MatchString(resource) }

// IsGPU is also true of a resource that is a share of an accelerator, such as nvidia.com/gpumem.
func IsGPU(resource string) bool {
	return CountsGPUs(resource) || strings.Contains(resource, "gpu") || strings.HasPrefix(resource, "nvidia.com/")
}
