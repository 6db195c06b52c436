package estimate

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	explainScarcity = ". It waits for a node or a quota, and is not counted on until it has one: " +
		"add GPUs or quota, or set nodeProvisioningTime to the time that a node autoscaler takes"
	warnRemovesHighest = "protectBusyPods cannot choose which pod goes, because the scale target ignores " +
		"pod-deletion-cost and removes its highest ordinal. The count stays above the highest that holds a " +
		"broker's job, which keeps idle ones below it: use a Deployment, or remove the key and rely on the grace period"
	warnRemovesAny = "protectBusyPods cannot choose which pod goes, because the pods' controller is not known to " +
		"obey pod-deletion-cost. Nothing shrinks while any pod holds a broker's job: " +
		"use a Deployment, or remove the key and rely on the grace period"
)

// isBlocked reports a pod that time alone will not make ready. One that has waited for a node for
// less than nodeProvisioningTime is starting as usual.
func isBlocked(config Config, now time.Time, pod signal.Pod) bool {
	allowed := config.NodeProvisioningTime
	isProvisioning := pod.Unplaced && allowed > 0 && now.Sub(culprit(pod).Created) < allowed
	return pod.Stuck != "" && !isProvisioning
}

// countBlocked also counts the replicas that have no pod, as when a ResourceQuota refuses it.
func countBlocked(config Config, now time.Time, reading signal.Fleet) int {
	if reading.Pods == nil {
		return 0
	}
	blocked := reading.Wanted
	for _, pod := range reading.Pods {
		if pod.Phase != signal.PodTerminating && !isBlocked(config, now, pod) {
			blocked--
		}
	}
	return max(blocked, 0)
}

func fleetWarnings(config Config, now time.Time, reading signal.Fleet) (warnings []string) {
	if reading.State == signal.Unknown {
		warnings = append(warnings, "replicas cannot be counted, so nothing shrinks: "+reading.Cause)
	}
	first := slices.IndexFunc(reading.Pods, func(pod signal.Pod) bool { return isBlocked(config, now, pod) })
	if first >= 0 {
		warnings = append(warnings, describeBlocked(reading.Pods[first]))
	}
	switch {
	case config.ProtectBusyPods != trigger.ProtectAlways, reading.Job != nil:
	case reading.Removal == signal.RemovesHighest:
		warnings = append(warnings, warnRemovesHighest)
	case reading.Removal == signal.RemovesAny:
		warnings = append(warnings, warnRemovesAny)
	}
	return warnings
}

// culprit returns the worker that holds up a stuck group, or else the replica itself.
func culprit(replica signal.Pod) signal.Pod {
	for _, worker := range replica.Workers {
		if worker.Stuck == replica.Stuck {
			return worker
		}
	}
	return replica
}

func describeBlocked(replica signal.Pod) string {
	text := fmt.Sprintf("pod %s is not starting: %s", culprit(replica).Name, replica.Stuck)
	if replica.Unplaced {
		text += explainScarcity
	}
	return text
}
