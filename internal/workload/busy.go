package workload

import (
	"context"
	"strconv"
	"strings"

	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Why scale-in might take a pod that holds a job.
const (
	untraceable    = "this source cannot tell which pod holds a job"
	notYetTraced   = "a running job has not been traced to its pod"
	unreadyPod     = "a pod that holds a job is not ready, and scale-in takes those first"
	unknownOrder   = "scale-in may remove any pod, and one holds a job"
	unfollowed     = "KEDA is not asking this replica of inferscale"
	unmarkedInFile = `an entry of the workloads file has its pods marked only with protectBusyPods: "true"`
)

// markBudgets limit the patches of pods under protectBusyPods: auto, over all workloads. Short jobs turn a pod
// from idle to busy and back every few seconds, and each turn would be a write to the API server.
type markBudgets struct {
	// scaleIn is for the marks that a lower count waits for, and routine for the rest.
	scaleIn, routine *rate.Limiter
}

func newMarkBudgets() markBudgets {
	return markBudgets{scaleIn: rate.NewLimiter(20, 200), routine: rate.NewLimiter(5, 50)}
}

// replicaLoad is what the queue sources know of each replica.
type replicaLoad struct {
	// ByPod has all the work, by replica.
	signal.PodLoad
	// jobs has only a broker's jobs, and only the replicas that hold any, those that are being deleted too.
	jobs map[string]float64
}

// spareBusyPods marks the busy pods, and says how far the fleet can shrink without losing one that holds a job.
func (l *loop) spareBusyPods(ctx context.Context, load replicaLoad, o *signal.Observation) signal.BusyPods {
	busy := signal.BusyPods{Removal: o.Fleet.Removal}
	busy.Count, busy.Problem = replicasToSpare(load.jobs, &o.Fleet)
	isAuto := l.config.ProtectBusyPods == trigger.ProtectAuto

	traced := 0.0
	for _, jobs := range load.jobs {
		traced += jobs
	}
	switch {
	case isAuto && !l.config.Traits.PodsHoldJobs:
		busy.Problem = untraceable
	case load.State != signal.Known:
		busy.Problem = load.Cause
	case l.config.Traits.PodsHoldJobs && traced < o.Queue.Running-o.Queue.Doubtful:
		busy.Problem = notYetTraced
	}

	// Marks are of no use to a controller that ignores them. By default none are written either where there
	// is no choice of pod, which spares the API server the many workloads that run one.
	hasChoice := load.State == signal.Known && len(o.Fleet.Pods) > 1
	switch {
	case o.Fleet.Removal != signal.RemovesCheapest, isAuto && !hasChoice:
	case isAuto && l.trigger.Pinned():
		busy.Problem = unmarkedInFile
	case isAuto && !l.trigger.isFollowed():
		busy.Problem = unfollowed
	default:
		l.mark(ctx, load, &busy)
	}
	return busy
}

func (l *loop) mark(ctx context.Context, load replicaLoad, busy *signal.BusyPods) {
	err := l.target.CanMark(ctx)
	busy.Denied = err != nil
	if err != nil {
		busy.Problem = err.Error()
		return
	}
	if load.State != signal.Known {
		return
	}
	marks, err := l.target.Mark(ctx, load.ByPod, l.markBudget())
	if err != nil {
		busy.Problem = err.Error()
	}
	busy.AreMarksOld = marks.AreOld
	if busy.Count > 0 {
		// Scale-in cannot tell this trigger's busy pods from another's, so it must leave them all.
		busy.Count = max(busy.Count, marks.Busy)
	}
}

func (l *loop) markBudget() *rate.Limiter {
	switch {
	case l.config.ProtectBusyPods == trigger.ProtectAlways:
		return nil
	case l.isScalingIn:
		return l.registry.markBudgets.scaleIn
	}
	return l.registry.markBudgets.routine
}

// noteScaleIn gives the next marks the larger budget, if the answer waits for them or has just fallen.
func (l *loop) noteScaleIn(previous *Snapshot, decision *policy.Decision) {
	hasFallen := previous != nil && decision.Replicas < min(previous.Decision.Replicas, decision.Current)
	l.isScalingIn = decision.NeedsMarks || hasFallen
}

// load merges the queue sources' loads. It is Known if one of them is, and none has failed.
func (s samples) load(config *trigger.Config, fleet *signal.Fleet) replicaLoad {
	load := replicaLoad{PodLoad: signal.PodLoad{Status: signal.Failed("no source can tell which pod is busy")}}
	for i := range s {
		sample := &s[i]
		if !config.QueueFrom(sample.name) {
			continue
		}
		if sample.Load.State == signal.Unknown && sample.Load.Cause != "" {
			return replicaLoad{PodLoad: signal.PodLoad{Status: sample.Load.Status}}
		}
		if sample.Load.State == signal.Known {
			load.Status = signal.OK()
			load.add(sample.Load, fleet, sample.name == config.Upstream)
		}
	}
	return load
}

func (l *replicaLoad) add(from signal.PodLoad, fleet *signal.Fleet, areJobs bool) {
	for i := range fleet.Pods {
		replica := &fleet.Pods[i]
		var work float64
		for pod := range replica.Members() {
			work += from.ByPod[pod.Name]
		}
		if work <= 0 {
			continue
		}
		if l.ByPod == nil {
			l.ByPod, l.jobs = make(map[string]float64), make(map[string]float64)
		}
		l.ByPod[replica.Name] = max(l.ByPod[replica.Name], work)
		if areJobs {
			l.jobs[replica.Name] = work
		}
	}
}

// replicasToSpare is the smallest count to which the fleet can shrink and keep every replica that holds a job.
// If there is a problem, no count is safe.
func replicasToSpare(jobs map[string]float64, fleet *signal.Fleet) (count int, problem string) {
	for _, replica := range fleet.Pods {
		if jobs[replica.Name] == 0 || replica.Phase == signal.PodTerminating {
			continue
		}
		ordinal, err := strconv.Atoi(replica.Name[strings.LastIndex(replica.Name, "-")+1:])
		switch {
		case fleet.Removal == signal.RemovesCheapest && replica.Phase != signal.PodReady:
			return 0, unreadyPod
		case fleet.Removal == signal.RemovesCheapest:
			count++
		case fleet.Removal == signal.RemovesAny || err != nil:
			return 0, unknownOrder
		default:
			// This keeps too many if the ordinals start above zero, and never too few.
			count = max(count, ordinal+1)
		}
	}
	return count, ""
}
