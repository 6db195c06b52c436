package inspect

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/inferscale/inferscale/internal/signal"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// shortestScarcity is more than a scheduler takes to place a pod that it has room for.
const shortestScarcity = 3 * time.Second

func (t Trigger) fleetView() *inferscalev1.Fleet {
	f, d := &t.Snapshot.Observation.Fleet, &t.Snapshot.Decision
	view := &inferscalev1.Fleet{
		State: f.State.String(), Cause: text(f.Cause), CurrentReplicas: count(d.Current),
		ReadyPods: count(f.Ready), StartingPods: count(f.Starting), UnplacedPods: count(f.Unplaced),
		TerminatingPods: count(f.Terminating - f.Inactive), InactivePods: count(f.Inactive),
		FloorReplicas: count(f.Floor), MaxReplicas: countIf(f.Max, f.Max > 0), ScaledJob: f.Job != nil,
	}
	if d.PlacementWait >= shortestScarcity {
		view.PlacementWait = durationpb.New(d.PlacementWait)
		view.CountedPlacementWait = durationpb.New(min(d.PlacementWait, t.Config.NodeProvisioningTime))
	}
	return view
}

func describeFleet(f *inferscalev1.Fleet) string {
	switch f.GetState() {
	case signal.Unknown.String():
		return "unknown: " + f.GetCause()
	case signal.Empty.String():
		return fmt.Sprintf("%d assumed, since %s", f.GetCurrentReplicas(), f.GetCause())
	}
	text := fmt.Sprintf("%d current, %d ready", f.GetCurrentReplicas(), f.GetReadyPods())
	if n := f.GetStartingPods() - f.GetUnplacedPods(); n > 0 {
		text += fmt.Sprintf(", %d starting", n)
	}
	if n := f.GetUnplacedPods(); n > 0 {
		text += fmt.Sprintf(", %d waiting for a node or a quota", n)
	}
	if n := f.GetInactivePods(); n > 0 {
		text += fmt.Sprintf(", %d outside the Rollout's active ReplicaSet", n)
	}
	if n := f.GetTerminatingPods(); n > 0 {
		text += fmt.Sprintf(", %d terminating", n)
	}
	if n := f.GetFloorReplicas(); n > 0 {
		text += fmt.Sprintf(", %d kept by KEDA", n)
	}
	if n := f.GetMaxReplicas(); n > 0 {
		text += fmt.Sprintf(", at most %d", n)
	}
	if f.GetScaledJob() {
		text += " (a ScaledJob)"
	}
	return text
}

// describeScarcity returns "" if pods have not had to wait.
func describeScarcity(f *inferscalev1.Fleet) string {
	if f.GetPlacementWait() == nil {
		return ""
	}
	waited, counted := f.GetPlacementWait().AsDuration(), f.GetCountedPlacementWait().AsDuration()
	text := fmt.Sprintf("recent pods waited %s for a node or a quota", waited.Round(time.Second))
	switch counted {
	case 0:
		return text + ", which is not start-up time: if a node autoscaler adds their nodes, set nodeProvisioningTime"
	case waited:
		return text + ", which nodeProvisioningTime counts as start-up time"
	default:
		return fmt.Sprintf("%s, of which nodeProvisioningTime counts %s as start-up time", text, counted)
	}
}
