package jobs

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

const (
	// ClockSkew is how far the clocks of the cluster and of workers may be from ours.
	ClockSkew = 10 * time.Second
	// maxDepartedPods bounds the names that are kept of pods that have gone.
	maxDepartedPods = 256
)

// deploymentPod matches a pod's name, such as gpu-7f9c6d5b4-x2k4p, and captures its Deployment's.
var deploymentPod = regexp.MustCompile(`^(.+)-[b-df-hj-np-tv-xz24-9]{8,10}-[b-df-hj-np-tv-xz24-9]{5}$`)

// holder is what is known of the worker that took a job.
type holder uint8

const (
	unknownHolder holder = iota
	livePod
	// noPod is inferred. The worker could also run elsewhere, or in a pod that is about to be listed.
	noPod
	// departedPod was seen to go.
	departedPod
)

// podHistory says which of a workload's pods could hold a job.
type podHistory struct {
	// isCurrent is false without Kubernetes access, and while the API server is away.
	isCurrent bool
	updated   time.Time
	pods      []signal.Pod
	// earliest has a time before which each present pod cannot have taken work. It is zero if unknown.
	earliest map[string]time.Time
	// starts has those times in order.
	starts   []time.Time
	departed []string
}

func (h *podHistory) update(fleet signal.Fleet, now time.Time) {
	h.isCurrent = fleet.State == signal.Known && len(fleet.Pods) >= fleet.Ready+fleet.Terminating
	if !h.isCurrent {
		return
	}
	if !slices.EqualFunc(h.pods, fleet.Pods, func(a, b signal.Pod) bool { return a.IsSame(b) }) {
		h.replace(fleet.Pods)
	}
	h.pods, h.updated = fleet.Pods, now
}

func (h *podHistory) replace(pods []signal.Pod) {
	before := make(map[string]signal.Pod, len(h.pods))
	for _, pod := range h.pods {
		before[pod.Name] = pod
	}
	earliest := make(map[string]time.Time, len(pods))
	for _, pod := range pods {
		earliest[pod.Name] = h.earliestOf(pod)
		if pod.IsSame(before[pod.Name]) {
			earliest[pod.Name] = h.earliest[pod.Name]
		}
		delete(before, pod.Name)
	}
	h.earliest = earliest
	h.starts = slices.SortedFunc(maps.Values(earliest), time.Time.Compare)
	h.departed = slices.AppendSeq(h.departed, maps.Keys(before))
	h.departed = slices.Delete(h.departed, 0, max(len(h.departed)-maxDepartedPods, 0))
}

// earliestOf prefers our own clock: a new pod took nothing before the last reading that lacked it.
func (h *podHistory) earliestOf(pod signal.Pod) time.Time {
	if pod.Created.IsZero() || pod.Created.Sub(h.updated).Abs() < ClockSkew {
		return h.updated
	}
	return pod.Created.Add(-ClockSkew)
}

// countAt returns how many of the present pods could have taken work at a time.
func (h *podHistory) countAt(taken time.Time) int {
	count, _ := slices.BinarySearchFunc(h.starts, taken, time.Time.Compare)
	return count
}

// holderOf takes the latest time at which the worker can have taken the job.
func (h *podHistory) holderOf(worker string, taken time.Time) holder {
	if !h.isCurrent {
		return unknownHolder
	}
	pod := source.PodIn(worker, h.isPresent)
	switch {
	case pod != "" && h.earliest[pod].Before(taken):
		return livePod
	case pod != "", source.PodIn(worker, h.hasDeparted) != "":
		return departedPod
	case h.countAt(taken) == 0, source.PodIn(worker, h.isOfOurDeployment) != "":
		return noPod
	}
	return unknownHolder
}

func (h *podHistory) isPresent(name string) bool {
	_, present := h.earliest[name]
	return present
}

func (h *podHistory) hasDeparted(name string) bool { return slices.Contains(h.departed, name) }

// isOfOurDeployment recognises a pod that went before the first reading. There must be a present pod.
func (h *podHistory) isOfOurDeployment(name string) bool {
	theirs := deploymentPod.FindStringSubmatch(name)
	if theirs == nil {
		return false
	}
	ours := deploymentPod.FindStringSubmatch(h.pods[0].Name)
	return ours != nil && ours[1] == theirs[1]
}
