package queue

import (
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
)

// Budget is how recent requests stand against the misses that latencyPercentile allows.
type Budget struct {
	// Allowed is the misses that may be spent on waiting, and Spent those that were.
	Allowed, Spent float64
	// Pressure is 0 while spending is on course, negative below that, and 1 as the budget runs out.
	Pressure float64
	// Caution is the pressure as a factor, up to Tuning.MostCaution either way, by which holds are stretched.
	Caution float64
}

// budget holds sums over the last day, or over more where that has too few requests to judge by.
type budget struct {
	finished float64
	// watched is the seconds that have been seen in all.
	watched float64
	// waited counts the misses that more replicas would have avoided, and unavoidable those of requests
	// that run for longer than the target.
	waited, unavoidable float64
}

// budgetKept is the share of the sums that outlasts a flow.
func budgetKept(config Config, flow Flow) float64 {
	if flow.Completed == 0 {
		return 1
	}
	memory := budgetMemoryMisses / config.Latency.MissShare()
	return max(math.Exp(-flow.Seconds/budgetMemory), memory/(memory+flow.Completed))
}

func (b *budget) add(config Config, flow Flow, waited, unavoidable float64) {
	kept := budgetKept(config, flow)
	b.watched += flow.Seconds
	b.finished = kept*b.finished + flow.Completed
	b.unavoidable = kept*b.unavoidable + unavoidable
	// One incident must not be paid for all week.
	b.waited = min(kept*b.waited+waited, mostDebt*(b.allowed(config)+settlingMisses))
}

func (b *budget) allowed(config Config) float64 {
	all := config.Latency.MissShare() * b.finished
	return max(all-b.unavoidable, leastWaitingShare*all)
}

func (b *budget) estimate(config Config) Budget {
	t, allowed := config.tuning(), b.allowed(config)
	overspent := (b.waited - t.PlannedSpending*allowed) / (allowed + settlingMisses)
	// Misses come in lumps, so a quiet first hour proves little.
	least := -min(b.watched/TrustedAfter.Seconds(), 1)
	pressure := estimate.Clamp(overspent/t.PressureRange, least, mostPressure)
	return Budget{allowed, b.waited, pressure, math.Pow(t.MostCaution, min(pressure, 1))}
}
