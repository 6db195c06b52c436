package metrics

import (
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/view/inspect"
)

// scrape is the workloads' series at one moment.
type scrape struct {
	now    time.Time
	all    []*family
	common commonLabels

	triggers *family
	// For each workload.
	desired, current, ready, maximum, active, callAge *family
	unplaced, placementWait, paused, zeroed           *family
	scores                                            scoreFamilies
	learned                                           learnedFamilies
	// For each trigger.
	servers                            serverFamilies
	warnings, holds, state, age, votes *family
	waiting, running, gpuRatio         *family
	p99, target, unreachable           *family
	percentile, forecast               *family
}

func newScrape(now time.Time, workloads int) *scrape {
	s := &scrape{now: now, common: commonLabels{}}
	declare := func(name, help string) *family {
		declared := &family{name: name, help: help, expected: workloads}
		s.all = append(s.all, declared)
		return declared
	}
	s.triggers = declare("inferscale_triggers", "Triggers being sampled, superseded ones included.")

	s.desired = declare("inferscale_desired_replicas",
		"Replicas that the workload wants. Zero while it sleeps; absent while the answer is unknown.")
	s.current = declare("inferscale_current_replicas",
		"Replicas that the scale target is set to, or is assumed to have where nothing can count them.")
	s.ready = declare("inferscale_ready_replicas", "Replicas that are ready.")
	s.unplaced = declare("inferscale_unplaced_replicas", "Replicas that wait for a node or a quota.")
	s.placementWait = declare("inferscale_placement_wait_seconds",
		"How long recent pods waited for a node or a quota. Absent until one has had to.")
	s.maximum = declare("inferscale_max_replicas", "The KEDA object's maxReplicaCount.")
	s.active = declare("inferscale_active", "1 if the workload should be awake.")
	s.callAge = declare("inferscale_last_call_age_seconds", "Time since KEDA last asked about the workload.")
	s.paused = declare("inferscale_paused", "1 while KEDA has been told not to scale the workload, and else absent.")
	s.zeroed = declare("inferscale_zeroed_while_active_total",
		"Times that KEDA took the fleet to zero while inferscale called it active.")
	s.scores, s.learned, s.servers = declareScores(declare), declareLearned(declare), declareServers(declare)

	s.warnings = declare("inferscale_warnings", "Problems with the trigger's set-up that inferscale explain names.")
	s.holds = declare("inferscale_hold_replicas", "Replicas that a hold keeps above the winning vote.")
	s.forecast = declare("inferscale_forecast_replicas", "Replicas that the forecast asks for now, under learned sizing.")
	s.state = declare("inferscale_signal_state", "1 for the signal's present state: known, empty or unknown.")
	s.age = declare("inferscale_signal_age_seconds", "Age of the signal's reading.")
	s.votes = declare("inferscale_vote_replicas", "Replicas that the signal asks for. Absent while it abstains.")
	s.waiting = declare("inferscale_queue_waiting", "Work that waits.")
	s.running = declare("inferscale_queue_running", "Work that runs, where the source can see it.")
	s.p99 = declare("inferscale_latency_p99_seconds", "Recent requests' latency at latencyPercentile, 99 by default.")
	s.percentile = declare("inferscale_latency_percentile",
		"The percentile of inferscale_latency_p99_seconds, and whether that is measured, a bound or an estimate.")
	s.target = declare("inferscale_latency_target_seconds", "The trigger's latencyTarget.")
	s.unreachable = declare("inferscale_latency_target_unreachable",
		"1 while more replicas cannot meet the latency target.")
	s.gpuRatio = declare("inferscale_gpu_memory_used_ratio",
		"Mean GPU memory or KV-cache use of the ready pods, from 0 to 1.")
	return s
}

func gatherWorkloads(workloads []inspect.Workload, now time.Time) []*family {
	s := newScrape(now, len(workloads))
	triggers := 0
	for _, workload := range workloads {
		triggers += len(workload.Triggers)
		s.addWorkload(workload)
	}
	s.triggers.set(nil, float64(triggers))
	return s.all
}

func (s *scrape) addWorkload(w inspect.Workload) {
	workload := labels{label("name", w.Name), s.common.get("namespace", w.Namespace)}
	deciding := w.Deciding()
	if replicas, known := w.Desired(); known {
		s.desired.set(workload, float64(replicas))
		s.active.set(workload, oneIf(slices.ContainsFunc(deciding, isActive)))
	}
	if w.IsPaused() {
		s.paused.set(workload, 1)
	}
	s.scores.add(workload, w)
	if !deciding[0].Pinned() {
		s.callAge.set(workload, seconds(s.now.Sub(deciding[0].Called)))
	}
	// Triggers that differ only in a secret share an ID. The most recently called comes first.
	seen := make(map[string]bool)
	for _, t := range deciding {
		if t.Snapshot == nil || seen[t.ID] {
			continue
		}
		if len(seen) == 0 {
			s.addFleet(workload, t)
		}
		seen[t.ID] = true
		trigger := append(slices.Clip(workload), label("trigger", t.ID))
		s.addDecision(trigger, t)
		s.addSignals(trigger, t)
		s.addServers(trigger, t)
		s.learned.add(trigger, t.Snapshot.Decision.Learned)
	}
}

func isActive(t inspect.Trigger) bool { return t.Snapshot != nil && t.Snapshot.Decision.Active }

func (s *scrape) addFleet(workload labels, t inspect.Trigger) {
	fleet := &t.Snapshot.Observation.Fleet
	if fleet.State != signal.Unknown {
		s.current.set(workload, float64(t.Snapshot.Decision.Current))
	}
	if fleet.State == signal.Known {
		s.ready.set(workload, float64(fleet.Ready))
	}
	if fleet.State == signal.Known && !fleet.Addresses {
		s.unplaced.set(workload, float64(fleet.Unplaced))
	}
	if waited := t.Snapshot.Decision.PlacementWait; waited > 0 {
		s.placementWait.set(workload, seconds(waited))
	}
	if zeroings := t.Workload.Zeroings(); zeroings > 0 || fleet.SleepsOnOurWord {
		s.zeroed.set(workload, float64(zeroings))
	}
	if fleet.Max > 0 {
		s.maximum.set(workload, float64(fleet.Max))
	}
}

func (s *scrape) addDecision(trigger labels, t inspect.Trigger) {
	decision := &t.Snapshot.Decision
	s.warnings.set(trigger, float64(len(decision.Warnings)))
	highest := make(map[policy.HoldKind]int)
	for _, hold := range decision.Holds {
		highest[hold.Kind] = max(highest[hold.Kind], hold.Replicas)
	}
	for kind, replicas := range highest {
		s.holds.set(trigger, float64(replicas), s.common.get("kind", string(kind)))
	}
	if decision.Learned != nil {
		foreseen, _ := decision.Outlook.Floor(t.Snapshot.At)
		s.forecast.set(trigger, float64(foreseen))
	}
	if t.Config.LatencySource != "" {
		s.target.set(trigger, t.Config.Latency.Target.Seconds())
		s.unreachable.set(trigger, oneIf(decision.TargetUnreachable))
	}
}

func (s *scrape) addSignals(trigger labels, t inspect.Trigger) {
	observed := &t.Snapshot.Observation
	// A fleet that cannot be counted stops every scale-in, so it alerts like a signal.
	s.state.set(trigger, 1, s.common.get("signal", "fleet"), s.common.get("state", observed.Fleet.State.String()))

	for reading := range t.Readings(s.now) {
		name := s.common.get("signal", string(reading.Signal))
		s.state.set(trigger, 1, name, s.common.get("state", reading.State.String()))
		s.age.set(trigger, seconds(reading.Age), name)
		if !reading.Vote.Abstains {
			s.votes.set(trigger, float64(reading.Vote.Replicas), name)
		}
		if !reading.HasValue() {
			continue
		}
		switch reading.Signal {
		case policy.Queue:
			s.waiting.set(trigger, observed.Queue.Waiting)
			if observed.Queue.SeesRunning {
				s.running.set(trigger, observed.Queue.Running)
			}
		case policy.Latency:
			s.p99.set(trigger, reading.Value)
			s.percentile.set(trigger, t.Config.Latency.Percentile, s.common.get("basis", observed.Latency.Basis.String()))
		case policy.Memory:
			s.gpuRatio.set(trigger, reading.Value)
		}
	}
}

// seconds keeps to milliseconds, which makes a scrape shorter.
func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
