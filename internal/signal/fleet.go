package signal

import (
	"iter"
	"net/netip"
	"slices"
	"time"
)

// Fleet describes a workload's replicas. It is Empty when there is nothing to count them by, and
// Unknown when Kubernetes should be able to tell and cannot.
type Fleet struct {
	Status
	// Pending marks an Unknown fleet whose first reading is still on its way.
	Pending bool
	// Paused means that KEDA has been told not to scale the workload.
	Paused bool
	// SleepsOnOurWord means that the trigger is one of a ScaledObject which KEDA takes to zero when its triggers
	// are inactive. DeactivatedAt is when KEDA last said that it had.
	SleepsOnOurWord bool
	DeactivatedAt   time.Time
	// Wanted is the scale target's spec.replicas.
	Wanted int
	// Addresses means that Wanted counts a list of addresses, not all of which need be pods.
	Addresses bool
	// Ready, Starting and Terminating count replicas. One that was ready and no longer is counts as
	// none of them.
	Ready, Starting, Terminating int
	// Unplaced is the part of Starting that waits for a node or a quota.
	Unplaced int
	// Inactive is the part of Terminating that a blue-green Rollout runs beside its active pods, before or
	// after a promotion. Like pods that are being deleted, they are no replicas and may hold work.
	Inactive int
	// Removal says which replicas scale-in takes.
	Removal Removal
	// Max is the most replicas that the HPA allows, or zero if that is not known.
	Max int
	// Floor is the replicas that run whatever the answer is, for minReplicaCount or a cron trigger.
	Floor int
	// Pods is shared between readings and must not be changed. It is nil without Kubernetes access.
	Pods []Pod
	// Job is set for a ScaledJob.
	Job *JobScaling
}

// NoneServing reports that every pod, if there is any, is known to be still starting, so that no work
// can be running.
func (f Fleet) NoneServing() bool {
	hasStarted := func(pod Pod) bool { return pod.Phase != PodStarting }
	return f.State == Known && f.Ready+f.Terminating == 0 && !slices.ContainsFunc(f.Pods, hasStarted)
}

// Wish is a trigger's word on whether its workload may go to zero. Of two wishes, the higher wins.
type Wish uint8

const (
	// NoWish is that of a trigger which cannot tell, or which KEDA no longer asks.
	NoWish Wish = iota
	// Sleep allows zero.
	Sleep
	// StayAwake forbids it.
	StayAwake
)

// Removal is the order in which a controller removes replicas.
type Removal uint8

const (
	// RemovesCheapest obeys pod-deletion-cost, as a ReplicaSet does.
	RemovesCheapest Removal = iota
	// RemovesHighest goes by the ordinal that ends each name, as a StatefulSet does.
	RemovesHighest
	// RemovesAny is a controller of which nothing is known.
	RemovesAny
)

// JobScaling says what value a ScaledJob's scalingStrategy needs.
type JobScaling struct {
	// RunningShare is the share of running Jobs that KEDA subtracts from the value, and which must
	// therefore be in it: 1 for the default strategy, 0 for accurate and eager.
	RunningShare float64
}

// PodPhase is where a pod stands in its life.
type PodPhase uint8

const (
	// PodStarting has not been ready yet.
	PodStarting PodPhase = iota
	// PodReady passes its readiness probe.
	PodReady
	// PodUnready was ready and no longer is, which overload can cause.
	PodUnready
	// PodTerminating is being deleted, and may still be finishing work.
	PodTerminating
)

// Pod is one replica. A LeaderWorkerSet's group has its leader's name, address and creation time, and its
// other fields describe the whole group.
type Pod struct {
	Name string
	// IP is invalid until the pod has one.
	IP    netip.Addr
	Phase PodPhase
	// Unplaced marks a starting pod that the scheduler finds no room for, or that a scheduling gate holds.
	Unplaced bool
	// GPUs is the devices that the pod asks for. A group leaves out those of its Workers.
	GPUs uint16
	// Template is a digest of the pod template's revision, or zero if that is not known.
	Template uint32
	// Created is by the cluster's clock.
	Created time.Time
	// PlacementWait is how long it waited for a node or a quota, and Startup how long it then took to be
	// ready. Both are zero until it has been ready, and if they are not known.
	PlacementWait, Startup time.Duration
	// Grace is terminationGracePeriodSeconds, or zero if that is not known. GraceEnds is when a pod that is
	// being deleted will be killed.
	Grace     time.Duration
	GraceEnds time.Time
	// Stuck says why a pod that is not ready makes no progress, such as "Unschedulable".
	Stuck string
	// Workers are a group's other pods, each as it stands by itself.
	Workers []Pod
}

// IsSame goes by creation too, since a StatefulSet gives a new pod the name of the old one.
func (p *Pod) IsSame(other Pod) bool { return p.Name == other.Name && p.Created.Equal(other.Created) }

// IsOutOfGrace reports that a pod which ends now has been killed, and has not ended by itself.
func (p *Pod) IsOutOfGrace(now time.Time) bool {
	return !p.GraceEnds.IsZero() && now.After(p.GraceEnds)
}

// Members yields the replica itself, and then its workers.
func (p *Pod) Members() iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		if !yield(p) {
			return
		}
		for i := range p.Workers {
			if !yield(&p.Workers[i]) {
				return
			}
		}
	}
}

// PodLoad says how busy each pod is. It is Empty for a source that cannot trace work to pods.
type PodLoad struct {
	Status
	// ByPod maps a pod's name to the work it holds. In a Known reading, a pod left out is idle.
	ByPod map[string]float64
}

// Marks is the outcome of marking a workload's busy pods.
type Marks struct {
	// Busy counts the pods that any of the workload's triggers finds busy.
	Busy int
	// AreOld means that some marks are out of step, and were left so to spare the API server.
	AreOld bool
}

// BusyPods says how many pods scale-in must leave alone.
type BusyPods struct {
	// Count is the fewest replicas that leave every pod which holds a broker's job, given the Removal.
	Count   int
	Removal Removal
	// Problem, if set, says why busy pods cannot be told from idle ones, or cannot be marked as such.
	Problem string
	// AreMarksOld is Marks.AreOld.
	AreMarksOld bool
	// Denied means that the problem is a missing right.
	Denied bool
}
