package jobs

import (
	"cmp"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
)

// load traces the held jobs to pods by the names of their workers.
func (t *Tracker) load(queues []Queue) signal.PodLoad {
	if t.rules.Untraced == "" || !t.config.SparesBusyPods() {
		return signal.PodLoad{Status: signal.Nothing("jobs are not traced to pods")}
	}
	byPod, gap := make(map[string]float64), ""
	for i := range queues {
		gap = cmp.Or(gap, queues[i].Gap)
		for _, job := range t.queues[i].held {
			pod := source.PodIn(job.Worker, t.pods.isPresent)
			switch {
			case job.verdict == isStranded:
			case pod != "":
				byPod[pod]++
			case job.Sign != Missing:
				gap = cmp.Or(gap, t.rules.Untraced)
			}
		}
		for _, worker := range queues[i].BusyWorkers {
			if pod := source.PodIn(worker, t.pods.isPresent); pod != "" {
				byPod[pod] = max(byPod[pod], 1)
			}
		}
	}
	if gap != "" {
		return signal.PodLoad{Status: signal.Incomplete("%s", gap), ByPod: byPod}
	}
	return signal.PodLoad{Status: signal.OK(), ByPod: byPod}
}
