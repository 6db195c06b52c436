package kube

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// statusLag is how long after a pod's start time the kubelet may first report it as not ready.
	statusLag = 5 * time.Second
	// plausibleStartup bounds a start-up that was not seen to happen. The Ready condition keeps only
	// its latest change, so a longer one is more likely a recovery.
	plausibleStartup = 15 * time.Minute
	// A container is in a crash loop after this many restarts, until it has run for as long as the kubelet
	// takes to forget them.
	crashesInALoop, crashMemory = 2, 10 * time.Minute
)

// pod is what is kept of a pod. It is never changed once made.
type pod struct {
	signal.Pod
	uid      types.UID
	version  string
	labels   podLabels
	wasReady bool
	// wasHeldUp means that a container could not start at some time, which is no part of a usual start.
	wasHeldUp bool
	removal   signal.Removal
	// groupSize is set in a LeaderWorkerSet.
	groupSize    int
	deletionCost int
}

func trimPod(manifest *corev1.Pod, previous *pod) *pod {
	kept := &pod{uid: manifest.UID, version: manifest.ResourceVersion, labels: internLabels(manifest.Labels)}
	kept.Name, kept.Created = manifest.Name, manifest.CreationTimestamp.UTC()
	// What is missing or cannot be parsed stays zero.
	kept.IP, _ = netip.ParseAddr(manifest.Status.PodIP)
	kept.deletionCost, _ = strconv.Atoi(manifest.Annotations[corev1.PodDeletionCost])
	kept.groupSize, _ = strconv.Atoi(manifest.Annotations[groupSizeAnnotation])
	kept.GPUs = countGPUs(manifest)
	kept.Template = templateOf(manifest)
	kept.Grace = gracePeriod(manifest)
	kept.removal = signal.RemovesAny
	if controller := metav1.GetControllerOfNoCopy(manifest); controller != nil {
		kept.removal = RemovalOf(controller.Kind)
	}

	readiness := PodCondition(manifest, corev1.PodReady)
	ready, changed := readiness.Status == corev1.ConditionTrue, readiness.LastTransitionTime.Time
	// A StatefulSet gives a new pod the name of the old one.
	seenBefore := previous != nil && previous.uid == manifest.UID
	if seenBefore {
		kept.wasReady, kept.PlacementWait, kept.Startup = previous.wasReady, previous.PlacementWait, previous.Startup
	} else if started := manifest.Status.StartTime; started != nil && !ready {
		// A pod begins as not ready, so a later change to that state shows that it was ready in between.
		kept.wasReady = changed.Sub(started.Time) > statusLag
	}
	kept.wasHeldUp = seenBefore && previous.wasHeldUp || ContainerProblem(manifest) != "" || restarted(manifest)
	if ready && !kept.wasReady && !kept.wasHeldUp && !changed.IsZero() {
		waited := placementWait(manifest)
		// Timestamps are whole seconds, and zero would mean "not known".
		took := max(changed.Sub(kept.Created)-waited, time.Second)
		if seenBefore || took <= plausibleStartup {
			kept.PlacementWait, kept.Startup = waited, took
		}
	}
	kept.wasReady = kept.wasReady || ready

	switch {
	case manifest.DeletionTimestamp != nil:
		kept.Phase, kept.GraceEnds = signal.PodTerminating, manifest.DeletionTimestamp.UTC()
	case ready:
		kept.Phase = signal.PodReady
	case kept.wasReady:
		kept.Phase, kept.Stuck = signal.PodUnready, ContainerProblem(manifest)
	default:
		kept.Phase, kept.Stuck = signal.PodStarting, stuckReason(manifest)
		kept.Unplaced = PodCondition(manifest, corev1.PodScheduled).Status == corev1.ConditionFalse
	}
	return kept
}

// templateOf goes by the label that a Deployment, a StatefulSet or an Argo Rollout gives its pods.
func templateOf(pod *corev1.Pod) uint32 {
	revision := cmp.Or(pod.Labels["pod-template-hash"], pod.Labels["controller-revision-hash"],
		pod.Labels["rollouts-pod-template-hash"])
	return crc32.ChecksumIEEE([]byte(revision))
}

// gracePeriod is at least a second, since zero would mean "not known".
func gracePeriod(pod *corev1.Pod) time.Duration {
	seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(max(seconds, 1), math.MaxInt32)) * time.Second
}

// placementWait is the time from a pod's creation to its being given a node.
func placementWait(pod *corev1.Pod) time.Duration {
	scheduled := PodCondition(pod, corev1.PodScheduled)
	if scheduled.Status != corev1.ConditionTrue {
		return 0
	}
	return max(scheduled.LastTransitionTime.Sub(pod.CreationTimestamp.Time), 0)
}

// PodCondition returns the zero value if the pod lacks that condition.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// ContainerProblem returns why a container cannot start, such as ImagePullBackOff, or "".
func ContainerProblem(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if problem := crashLoop(container); problem != "" {
			return problem
		}
		waiting := container.State.Waiting
		if waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return waiting.Reason
		}
	}
	return ""
}

// crashLoop describes a container that keeps ending. The kubelet says CrashLoopBackOff only while it waits
// to start one again, and not while the container runs towards its next crash.
func crashLoop(container corev1.ContainerStatus) string {
	last := container.LastTerminationState.Terminated
	if last == nil || container.RestartCount < crashesInALoop {
		return ""
	}
	hasCompleted := container.Ready && container.State.Terminated != nil
	if hasCompleted || time.Since(last.FinishedAt.Time) > crashMemory {
		return ""
	}
	return fmt.Sprintf("CrashLoopBackOff: container %s keeps ending with code %d (%s)",
		container.Name, last.ExitCode, last.Reason)
}

// JobPods selects the pods of a ScaledJob.
func JobPods(name string) labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{"scaledjob.keda.sh/name": name})
}

// countGPUs goes by limits, which a device must have, and which its request must equal.
func countGPUs(pod *corev1.Pod) uint16 {
	var devices int64
	for i := range pod.Spec.Containers {
		for name, quantity := range pod.Spec.Containers[i].Resources.Limits {
			if kedaapi.CountsGPUs(string(name)) {
				devices += quantity.Value()
			}
		}
	}
	return uint16(min(max(devices, 0), math.MaxUint16))
}

func stuckReason(pod *corev1.Pod) string {
	if scheduled := PodCondition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return scheduled.Reason
	}
	return ContainerProblem(pod)
}

func restarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool {
		return container.RestartCount > 0
	})
}

// podLabels implements labels.Labels in 8 bytes for each label that pods share. A map takes over 300.
type podLabels []unique.Handle[label]

type label struct{ key, value string }

func internLabels(set map[string]string) podLabels {
	interned := make(podLabels, 0, len(set))
	for key, value := range set {
		interned = append(interned, unique.Make(label{key, value}))
	}
	return interned
}

func (l podLabels) Lookup(key string) (value string, found bool) {
	for _, handle := range l {
		if label := handle.Value(); label.key == key {
			return label.value, true
		}
	}
	return "", false
}

func (l podLabels) Has(key string) bool {
	_, found := l.Lookup(key)
	return found
}

func (l podLabels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
