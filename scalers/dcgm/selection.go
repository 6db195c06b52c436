package dcgm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/inferscale/inferscale/internal/signal"
)

// podSelection tells the workload's pods from the others on a node.
type podSelection struct {
	namespace string
	// ready has the names that Kubernetes gave. Where it gave none, ready is nil and prefix applies.
	ready  map[string]bool
	prefix string
}

func selectPods(namespace, prefix string, fleet signal.Fleet) (podSelection, error) {
	const cannotTell = "dcgm cannot tell which pods are the workload's"
	selection := podSelection{namespace: namespace, prefix: prefix}
	switch {
	case fleet.State == signal.Known && fleet.Pods != nil:
		selection.ready = make(map[string]bool, fleet.Ready)
		for _, pod := range fleet.Pods {
			if pod.Phase == signal.PodReady {
				selection.ready[pod.Name] = true
			}
		}
		return selection, nil
	case prefix != "":
		return selection, nil
	case fleet.State == signal.Unknown:
		return selection, fmt.Errorf("%s: %s", cannotTell, fleet.Cause)
	}
	return selection, errors.New(cannotTell + " without Kubernetes access: set dcgmPodPrefix")
}

func (s podSelection) byPrefix() bool { return s.ready == nil }

func (s podSelection) includes(pod string) bool {
	if s.byPrefix() {
		return strings.HasPrefix(pod, s.prefix)
	}
	return s.ready[pod]
}

func (s podSelection) anyOn(n node) bool {
	for pod := range n.pods[s.namespace] {
		if s.includes(pod) {
			return true
		}
	}
	return false
}
