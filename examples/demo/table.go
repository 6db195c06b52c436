package main

import (
	"fmt"
	"time"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	rowFormat = "%4s  %7s %7s %4s | %6s %4s | %4s %4s | %6s %4s  %s\n"
	rowEvery  = 2 * time.Second
)

// table prints a row when the answer changes, and otherwise every few seconds.
type table struct {
	started, printed time.Time
	answer           string
}

func newTable() *table {
	fmt.Printf(rowFormat, "time", "waiting", "running", "vote", "p99", "vote", "KV", "vote", "answer", "pods", "why")
	return &table{started: time.Now()}
}

func (t *table) row(trigger *inferscalev1.Trigger) {
	decision := trigger.GetDecision()
	answer := optional(decision.Replicas, "%d")
	if answer == t.answer && time.Since(t.printed) < rowEvery || len(trigger.GetSignals()) < 3 {
		return
	}
	t.answer, t.printed = answer, time.Now()
	queue, latency, memory := trigger.GetSignals()[0], trigger.GetSignals()[1], trigger.GetSignals()[2]
	used := "-"
	if memory.Value != nil {
		used = fmt.Sprintf("%.0f%%", 100*memory.GetValue())
	}
	fmt.Printf(rowFormat, fmt.Sprintf("%.0fs", time.Since(t.started).Seconds()),
		optional(queue.Waiting, "%.0f"), optional(queue.Running, "%.0f"), optional(queue.Vote, "%d"),
		optional(latency.Value, "%.1fs"), optional(latency.Vote, "%d"), used, optional(memory.Vote, "%d"),
		answer, fmt.Sprint(trigger.GetFleet().GetReadyPods()), why(trigger))
}

func why(trigger *inferscalev1.Trigger) string {
	decision := trigger.GetDecision()
	switch holds := decision.GetHolds(); {
	case decision.GetFault() != "":
		return decision.GetFault()
	case !decision.GetActive():
		return "asleep"
	case len(holds) > 0 && holds[0].GetEndTime() != nil:
		return fmt.Sprintf("%s hold, %.0fs left", holds[0].GetKind(), max(time.Until(holds[0].GetEndTime().AsTime()), 0).Seconds())
	case decision.GetReplicas() > trigger.GetFleet().GetCurrentReplicas():
		return decision.GetWinner() + " adds pods"
	}
	return "steady"
}

func optional[T int32 | float64](value *T, format string) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprintf(format, *value)
}
