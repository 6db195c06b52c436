package inspect

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/inferscale/inferscale/internal/workload/history"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

func scoreView(s history.Score) *inferscalev1.Score {
	figure := func(needs history.Figures, value float64) *float64 {
		if s.Has&needs == 0 {
			return nil
		}
		return &value
	}
	view := &inferscalev1.Score{
		Covered:             durationpb.New(time.Duration(s.Seconds * float64(time.Second))),
		ReplicaHours:        figure(history.HasReplicas, s.ReplicaSeconds/3600),
		GpuHours:            figure(history.HasGPUs, s.GPUSeconds/3600),
		DesiredReplicaHours: figure(history.HasDesired, s.DesiredSeconds/3600),
		PeakReplicas:        countIf(int(s.PeakReplicas), s.Has&history.HasReplicas != 0),
		FixedFleetHours:     figure(history.HasReplicas, s.PeakReplicas*s.Seconds/3600),
		PodStarts:           figure(history.HasStarts, s.Starts),
		Requests:            figure(history.HasRequests, s.Requests),
		LateRequests:        figure(history.HasLate, s.Late),
		KilledJobs:          figure(history.HasKilled, s.Killed),
	}
	if s.Has&history.HasStarts != 0 && s.ReplicaSeconds == 0 {
		// With no pod, nothing shows whether pods ask for GPUs.
		view.GpuHours = new(0.0)
	}
	if s.WatchedSeconds > 0 {
		view.BusyShare = new(min(s.BusySeconds/s.WatchedSeconds, 1))
	}
	if s.JudgedRequests > 0 {
		view.WithinTarget, view.Basis = new(max(1-s.Late/s.JudgedRequests, 0)), basisOf(s.Has)
	}
	return view
}

func basisOf(has history.Figures) string {
	switch {
	case has&history.LateLeavesOutLost != 0:
		return "bound"
	case has&history.LateIsEstimated != 0:
		return "estimate"
	case has&history.LateIsLowerBound != 0:
		return "bound"
	}
	return "measured"
}

// delayKinds has each delay's name in the API, and its words.
var delayKinds = [...]struct{ name, words string }{
	history.Paused:   {"paused", "while the workload was paused"},
	history.NoAnswer: {"noAnswer", "with no answer for KEDA"},
	history.Inactive: {"inactive", "below the activation threshold"},
	history.Unplaced: {"unplaced", "waiting for a node or a quota"},
	history.Starting: {"starting", "waiting for pods to start"},
	history.Capped:   {"capped", "at maxReplicaCount"},
	history.Queued:   {"queued", "queued behind other work"},
}

// Episodes returns those of the last day, oldest first.
func (w Workload) Episodes() (views []*inferscalev1.Episode) {
	record := &w.History
	canJudge := record.LastDay().Has&history.HasLate != 0
	for _, e := range record.Episodes() {
		view := &inferscalev1.Episode{
			StartTime: timestamppb.New(e.Start), EndTime: timestamppb.New(e.End), Open: e.IsOpen, Cause: text(e.Cause),
			FromReplicas: count(e.From), PeakReplicas: count(e.Peak), ToReplicas: count(e.To), Changes: count(e.Changes),
			PeakDemand: e.PeakDemand, TooLongRequests: e.TooLong,
		}
		if canJudge {
			view.LateRequests = &e.Late
		}
		for delay, took := range e.Delayed {
			if took >= time.Second {
				view.Delays = append(view.Delays,
					&inferscalev1.Delay{Kind: delayKinds[delay].name, Duration: durationpb.New(took.Round(time.Second))})
			}
		}
		slices.SortStableFunc(view.Delays, func(a, b *inferscalev1.Delay) int {
			return cmp.Compare(b.GetDuration().GetSeconds(), a.GetDuration().GetSeconds())
		})
		views = append(views, view)
	}
	return views
}
