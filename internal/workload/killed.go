package workload

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// abandonedWithin is how long after a pod has gone a job that turns out to be abandoned is put down to that.
const abandonedWithin = 15 * time.Minute

// killWatch finds the jobs that died with their pod. There are two kinds of evidence, and one job may give both:
// a pod that held it was ended by force, or the source calls it abandoned soon after a busy pod has gone.
type killWatch struct {
	// These are from the previous sample that knew them.
	pods []signal.Pod
	jobs map[string]float64
	// isUntraced means that jobs were running on pods that are not known.
	isUntraced bool
	stranded   float64

	// The fields below cover a spell of departures, which lasts until spellEnds.
	spellEnds      time.Time
	strandedBefore float64
	forced, killed float64
}

// update returns the jobs that have newly been found killed.
func (k *killWatch) update(now time.Time, load replicaLoad, o *signal.Observation) float64 {
	for i := range k.pods {
		pod := &k.pods[i]
		mayHaveHeldJob := k.jobs[pod.Name] > 0 || k.isUntraced
		if !mayHaveHeldJob || !hasGone(pod, i, o.Fleet.Pods) {
			continue
		}
		if now.After(k.spellEnds) {
			k.strandedBefore, k.forced, k.killed = k.stranded, 0, 0
		}
		k.spellEnds = now.Add(abandonedWithin)
		switch {
		case pod.IsOutOfGrace(now):
			k.forced += k.jobs[pod.Name]
		case pod.Phase != signal.PodTerminating:
			// It was evicted, or deleted by force. With long intervals it may also have ended its jobs unseen.
			k.forced += max(k.jobs[pod.Name]-o.Queue.Completed, 0)
		}
		delete(k.jobs, pod.Name)
	}
	k.pods = o.Fleet.Pods
	isIdle := o.Queue.State == signal.Known && o.Queue.Running == 0
	k.isUntraced = load.State != signal.Known && !isIdle
	if !k.isUntraced {
		k.jobs = load.jobs
	}
	if o.Queue.State == signal.Known {
		k.stranded = o.Queue.Stranded
	}
	if now.After(k.spellEnds) {
		return 0
	}
	counted := k.killed
	k.killed = max(k.killed, k.forced, k.stranded-k.strandedBefore)
	return k.killed - counted
}

// hasGone looks first at the place that the pod had in the previous list, where it nearly always still is.
func hasGone(pod *signal.Pod, place int, pods []signal.Pod) bool {
	hasStayed := place < len(pods) && pod.IsSame(pods[place])
	return !hasStayed && !slices.ContainsFunc(pods, pod.IsSame)
}
