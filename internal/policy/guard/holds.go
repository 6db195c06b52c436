package guard

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
)

// HoldKind names a rule that keeps replicas which no signal asks for.
type HoldKind string

// The kinds of hold.
const (
	Cooldown      HoldKind = "cooldown"
	Takeover      HoldKind = "takeover"
	UnknownSignal HoldKind = "unknownSignal"
	RunningWork   HoldKind = "runningWork"
	FirstPod      HoldKind = "firstPod"
	KeptWarm      HoldKind = "keptWarm"
	Spare         HoldKind = "spare"
	Forecast      HoldKind = "forecast"
	BusyPods      HoldKind = "busyPods"
)

// Hold is a floor under the answer. The zero value holds nothing.
type Hold struct {
	Kind     HoldKind
	Replicas int
	Reason   string
	// Until is zero for a hold that lasts as long as its cause.
	Until time.Time
}

// remember notes this sample's vote for the cooldown, and ends the holds whose time is up.
func (s *State) remember(in input) {
	if s.activation.awake || in.Fleet.Current > 0 {
		s.recentVotes.Record(in.plan.Replicas, in.Clock, in.plan.Cooldown)
	}
	if in.config.Spare.Replicas > 0 {
		// A spare that left with each lull would never be ready.
		s.recentlyOccupied.Record(in.plan.Occupied, in.Clock, max(in.plan.Cooldown, in.Startup.Time))
	}
	s.takeover.expire(in)
	s.lostWork.remember(in)
}

// applyHolds raises the answer to each floor that is above the vote.
func (s *State) applyHolds(in input, a *Answer) {
	apply := func(hold Hold) {
		if hold.Replicas > in.plan.Replicas {
			a.add(hold)
		}
	}
	apply(s.cooldownHold(in))
	apply(s.takeover.hold(in))
	apply(s.lostWork.hold(in))
	apply(s.runningWorkHold(in))
	apply(s.handOver.hold(in, s.activation.awake))
	apply(s.reserveHold(Cooldown, in.plan.Headroom))
	apply(s.reserveHold(KeptWarm, in.plan.Warm))
	apply(s.firstPodHold(in))
	apply(forecastHold(in))
	apply(s.spareHold(in, a.Replicas))
	apply(s.unknownHold(in, "the queue", in.Queue.Status))
	apply(s.unknownHold(in, "the fleet", in.Fleet.Status))
	apply(overdueHold(in))
	apply(s.outageHold(in, latencyOf(in)))
	apply(s.outageHold(in, memoryOf(in)))
}

func (s *State) cooldownHold(in input) Hold {
	peak, period := s.recentVotes.Highest(), in.plan.Cooldown
	if peak.Value <= in.plan.Replicas {
		return Hold{}
	}
	kept, reason := peak.Value, "the highest vote of the last "+words.Duration(period)
	if lapse := in.plan.StartsLapseAfter; lapse > 0 {
		kept = min(kept, max(in.Fleet.Serving(), s.recentVotes.HighestWithin(lapse, in.Clock).Value))
	}
	if kept < peak.Value {
		reason += ", less the pods that are no longer worth starting"
	}
	return Hold{Cooldown, kept, reason, in.Clock.WhenEvidence(peak.At + period)}
}

// runningWorkHold keeps the replicas that running work occupies. Learned sizing votes for those itself,
// so there it is only for work that the source cannot see.
func (s *State) runningWorkHold(in input) Hold {
	if !in.config.Learned() {
		occupied := min(estimate.ReplicasFor(in.Queue.Running, in.config.Slots()), in.Fleet.Current)
		return Hold{Kind: RunningWork, Replicas: occupied, Reason: words.Count(in.Queue.Running) + " running"}
	}
	unseen := in.plan.UnseenUntil
	if !s.activation.awake || !unseen.Set || in.Clock.Evidence >= unseen.At {
		return Hold{}
	}
	const reason = "this source cannot show running work, and what left the queue may still run"
	return Hold{RunningWork, in.Fleet.Current, reason, in.Clock.WhenEvidence(unseen.At)}
}

// reserveHold never wakes a workload.
func (s *State) reserveHold(kind HoldKind, reserve plan.Reserve) Hold {
	if !s.activation.awake {
		return Hold{}
	}
	return Hold{kind, reserve.Replicas, reserve.Reason, reserve.Until}
}

// spareHold lasts while something else keeps a replica, so it never keeps a workload awake.
func (s *State) spareHold(in input, kept int) Hold {
	spare, occupied := in.config.Spare.Replicas, s.recentlyOccupied.Highest().Value
	isAwake := s.activation.awake && kept > 0 || in.Fleet.Floor > 0
	if spare == 0 || !isAwake {
		return Hold{}
	}
	reason := fmt.Sprintf("spareReplicas %d, beside the %d that work has lately filled", spare, occupied)
	return Hold{Kind: Spare, Replicas: occupied + spare, Reason: reason}
}

// forecastHold is the one hold that wakes a workload. It is no vote, so no cooldown follows it.
func forecastHold(in input) Hold {
	replicas, rise := in.plan.Outlook.Floor(in.Clock.Now)
	if replicas == 0 || in.Queue.State == signal.Unknown {
		return Hold{}
	}
	return Hold{Forecast, replicas, rise.Reason(), rise.Until}
}

func (s *State) firstPodHold(in input) Hold {
	since := s.activation.unservedSince
	deadline := since.At + in.config.StartDeadline
	if !since.Set || in.Clock.Covered >= deadline {
		return Hold{}
	}
	kept := 1
	if in.Queue.State == signal.Empty {
		// The queue is in the pods, so until one is ready nothing says how many are needed.
		kept = max(in.Fleet.Current, 1)
	}
	return Hold{FirstPod, kept, "the first pod is still starting", in.Clock.WhenCovered(deadline)}
}

// unknownHold keeps the fleet as it is while part of the picture is missing.
func (s *State) unknownHold(in input, what string, status signal.Status) Hold {
	if status.State != signal.Unknown {
		return Hold{}
	}
	kept := in.Fleet.Current
	if s.activation.awake {
		kept = max(kept, s.answer)
	}
	return Hold{Kind: UnknownSignal, Replicas: kept, Reason: what + " is unknown: " + status.Cause}
}

// overdueHold lasts at most until the late fetch times out, which makes its signal Unknown.
func overdueHold(in input) Hold {
	if !in.Queue.Overdue && !in.Latency.Overdue && !in.Memory.Overdue {
		return Hold{}
	}
	return Hold{Kind: UnknownSignal, Replicas: in.Fleet.Current, Reason: "the next reading is overdue"}
}

// optionalSignal is latency or memory. The fleet can do without one, so its outage holds for unknownHold only.
type optionalSignal struct {
	name   plan.Signal
	status signal.Status
	// isOut means that the signal is turned on and Unknown. holdEnd is then in covered time.
	isOut   bool
	holdEnd time.Duration
}

func latencyOf(in input) optionalSignal {
	since := in.LatencyOutage.Since
	isOut := in.config.Latency.On && since.Set
	return optionalSignal{plan.Latency, in.Latency.Status, isOut, since.At + in.config.UnknownHold}
}

func memoryOf(in input) optionalSignal {
	since := in.MemoryOutage.Since
	isOut := in.config.Memory.On && since.Set
	return optionalSignal{plan.Memory, in.Memory.Status, isOut, since.At + in.config.UnknownHold}
}

func (s *State) outageHold(in input, of optionalSignal) Hold {
	if !of.isOut || in.Clock.Covered >= of.holdEnd {
		return Hold{}
	}
	hold := s.unknownHold(in, string(of.name), of.status)
	hold.Until = in.Clock.WhenCovered(of.holdEnd)
	return hold
}

func unknownSignalWarnings(in input) (warnings []string) {
	for _, of := range [...]optionalSignal{latencyOf(in), memoryOf(in)} {
		if of.isOut && in.Clock.Covered >= of.holdEnd {
			warnings = append(warnings, fmt.Sprintf("%s has been unknown for over %s and is ignored until it returns",
				of.name, words.Duration(in.config.UnknownHold)))
		}
	}
	return warnings
}
