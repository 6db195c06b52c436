package kube

import (
	"cmp"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/moments"
	"github.com/inferscale/inferscale/internal/signal"
)

// What a LeaderWorkerSet puts on its pods.
const (
	setNameLabel        = "leaderworkerset.sigs.k8s.io/name"
	groupIndexLabel     = "leaderworkerset.sigs.k8s.io/group-index"
	workerIndexLabel    = "leaderworkerset.sigs.k8s.io/worker-index"
	groupSizeAnnotation = "leaderworkerset.sigs.k8s.io/size"
	leaderIndex         = "0"
)

// latestFirstWorker is how long after its leader was ready a worker may be created, and still belong to the
// group's start. The LeaderReady policy creates workers just then. A later one replaces another.
const latestFirstWorker = time.Minute

// group is the pods of one replica of a LeaderWorkerSet.
type group struct {
	// name is the leader's.
	name string
	// leader is nil once it has gone, which is when its workers are told to stop.
	leader  *pod
	workers []signal.Pod
}

func groupsOf(pods []*pod) []*group {
	var groups []*group
	byName := map[string]*group{}
	for _, p := range pods {
		isLeader := p.labels.Get(workerIndexLabel) == leaderIndex
		name := p.Name
		if !isLeader {
			name = p.labels.Get(setNameLabel) + "-" + p.labels.Get(groupIndexLabel)
		}
		g := byName[name]
		if g == nil {
			g = &group{name: name}
			byName[name], groups = g, append(groups, g)
		}
		if isLeader {
			g.leader = p
		} else {
			g.workers = append(g.workers, p.Pod)
		}
	}
	return groups
}

// replica describes the group as one pod, which is ready when all of its pods are.
func (g *group) replica() signal.Pod {
	if g.leader == nil {
		oldest := slices.MinFunc(g.workers, byCreation)
		return signal.Pod{Name: g.name, Phase: signal.PodTerminating, Created: oldest.Created, Workers: g.workers}
	}
	leader := g.leader.Pod
	replica := signal.Pod{
		Name: g.name, IP: leader.IP, Phase: leader.Phase, GPUs: leader.GPUs, Created: leader.Created, Workers: g.workers,
		Grace: leader.Grace, GraceEnds: leader.GraceEnds,
	}
	if leader.Phase == signal.PodTerminating {
		return replica
	}

	members := []signal.Pod{leader}
	for _, worker := range g.workers {
		if worker.Phase != signal.PodTerminating {
			members = append(members, worker)
		}
	}
	replica.Phase = phaseOfAll(members, g.leader.groupSize)
	if replica.Phase != signal.PodStarting {
		replica.PlacementWait, replica.Startup = timeStart(members)
	}
	for _, member := range members {
		if member.Unplaced {
			replica.Unplaced, replica.Stuck = true, member.Stuck
		}
		replica.Stuck = cmp.Or(replica.Stuck, member.Stuck)
	}
	return replica
}

func byCreation(a, b signal.Pod) int { return a.Created.Compare(b.Created) }

func phaseOfAll(members []signal.Pod, size int) signal.PodPhase {
	anyIs := func(phase signal.PodPhase) bool {
		return slices.ContainsFunc(members, func(member signal.Pod) bool { return member.Phase == phase })
	}
	switch {
	case len(members) < size, anyIs(signal.PodStarting):
		return signal.PodStarting
	case anyIs(signal.PodUnready):
		return signal.PodUnready
	}
	return signal.PodReady
}

func placedAt(p signal.Pod) time.Time { return p.Created.Add(p.PlacementWait) }

func readyAt(p signal.Pod) time.Time { return placedAt(p).Add(p.Startup) }

// timeStart divides the time from the leader's creation until the last member was ready: into that during
// which some member waited for a node, and the rest. The leader comes first in members.
func timeStart(members []signal.Pod) (waited, took time.Duration) {
	leader := members[0]
	// Waits overlap, and countedUntil is the end of those that have been added up.
	countedUntil, allReady := leader.Created, leader.Created
	for _, member := range slices.SortedFunc(slices.Values(members), byCreation) {
		if member.Startup == 0 || member.Created.Sub(readyAt(leader)) > latestFirstWorker {
			return 0, 0
		}
		from := moments.Latest(member.Created, countedUntil)
		countedUntil = moments.Latest(from, placedAt(member))
		waited += countedUntil.Sub(from)
		allReady = moments.Latest(allReady, readyAt(member))
	}
	return waited, allReady.Sub(leader.Created) - waited
}
