package celery

import (
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

const (
	untracedWorker = "a busy Celery worker's host is no pod of this workload: name workers name@%h"
	unheardPod     = "a pod has sent no Celery heartbeat, so it may be busy: " +
		"drop --without-heartbeat, and name workers name@%h"
)

// load traces the running tasks to the fleet's pods.
func (w *work) load(fleet signal.Fleet) signal.PodLoad {
	pods := make(map[string]bool, len(fleet.Pods))
	for _, pod := range fleet.Pods {
		pods[pod.Name] = true
	}
	load := signal.PodLoad{Status: signal.OK(), ByPod: make(map[string]float64)}
	heard := make(map[string]bool, len(w.workers))
	for i := range w.workers {
		worker := &w.workers[i]
		if worker.isOffline() {
			// After SIGTERM a worker says goodbye at once, and its pod stays until the tasks end.
			if worker.pod != nil && worker.pod.Phase == signal.PodTerminating && worker.Active > 0 {
				load.ByPod[worker.pod.Name] += float64(worker.Active)
			}
			continue
		}
		pod := source.PodIn(worker.host, func(name string) bool { return pods[name] })
		heard[pod] = true
		tasks, isSilent := float64(worker.Active), worker.isSilent(w.now)
		switch {
		case pod != "" && isSilent:
			// The solo pool sends nothing while it runs a task.
			load.ByPod[pod] += max(tasks, 1)
		case pod != "" && tasks > 0:
			load.ByPod[pod] += tasks
		case !isSilent && tasks > 0:
			load.Status = signal.Incomplete("%s", untracedWorker)
		}
	}
	for _, pod := range fleet.Pods {
		if !heard[pod.Name] && (pod.Phase == signal.PodReady || pod.Phase == signal.PodUnready) {
			load.Status = signal.Incomplete("%s", unheardPod)
		}
	}
	if w.strangers.active > 0 {
		load.Status = signal.Incomplete("%s", untracedWorker)
	}
	return load
}
