package refresh

import (
	"slices"

	"github.com/inferscale/inferscale/internal/signal"
)

// NoneServing reports that every pod, if there is any, is known to be still starting, so that no
// work can be running.
func NoneServing(fleet signal.Fleet) bool {
	return fleet.State == signal.Known && fleet.Ready+fleet.Terminating == 0 &&
		!slices.ContainsFunc(fleet.Pods, func(pod signal.Pod) bool { return pod.Phase != signal.PodStarting })
}
