package policy

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/policy/forecast"
	"github.com/inferscale/inferscale/internal/policy/guard"
	"github.com/inferscale/inferscale/internal/policy/plan"
)

// Decision is the answer for one trigger, with its reasons. Every view renders this value.
type Decision struct {
	Replicas int
	Active   bool
	// Fault, if set, says why there is no answer to give. Replicas then shows what is being held.
	Fault string
	// Denied means that the fault is a missing right rather than an outage.
	Denied bool
	// Current is the replica count that the decision started from.
	Current int
	// Votes has one entry per signal that is turned on, the queue first.
	Votes []Vote
	// Winner is the signal with the highest vote, or "" if all abstain.
	Winner Signal
	// Holds lists what keeps Replicas above the winning vote.
	Holds []Hold
	// NeedsMarks means that a scale-in is wanted, and that a job depends on its taking idle pods first.
	NeedsMarks bool
	// Activation says why the workload is active or not.
	Activation string
	// StartupTime is how long a pod takes to be ready: measured, or else startupTime.
	StartupTime time.Duration
	// PlacementWait is how long recent pods waited for a node or a quota.
	PlacementWait time.Duration
	// Learned is nil with fixed sizing.
	Learned *Learned
	// Outlook is the rises of load that replicas will be started for.
	Outlook forecast.Outlook
	// Warnings name what a user should fix. Their text is stable while the problem lasts.
	Warnings []string
	// TargetUnreachable is set while more replicas cannot meet the latency target.
	TargetUnreachable bool
}

type (
	// Signal names a voter.
	Signal = plan.Signal
	// Vote is the replica count that one signal asks for.
	Vote = plan.Vote
	// Hold is a floor under the answer.
	Hold = guard.Hold
	// HoldKind names the rule behind a hold.
	HoldKind = guard.HoldKind
)

// The three signals.
const (
	Queue   = plan.Queue
	Latency = plan.Latency
	Memory  = plan.Memory
)

// Desired folds activation into the count, for a plain HPA, which reads only the count. An inactive
// workload adds no replicas, so one that is asleep stays at zero.
func (d Decision) Desired() int {
	if d.Active {
		return d.Replicas
	}
	return min(d.Replicas, d.Current)
}

// Join gives the count that several triggers of one workload come to, as the HPA does: the highest wins,
// and while one has no answer only growth goes through.
func Join(decisions []*Decision) (replicas int, known bool) {
	current, allAnswer := 0, true
	for _, d := range decisions {
		current = max(current, d.Current)
		if d.Fault != "" {
			allAnswer = false
			continue
		}
		replicas = max(replicas, d.Desired())
	}
	return replicas, allAnswer || replicas > current
}

// Summary picks the one reason that settles the answer.
func (d Decision) Summary() string {
	if d.Fault != "" {
		return d.Fault
	}
	if !d.Active && d.Desired() == 0 {
		return d.Activation
	}
	for _, hold := range d.Holds {
		if hold.Replicas == d.Replicas {
			return "held: " + hold.Reason
		}
	}
	for _, vote := range d.Votes {
		if vote.Signal == d.Winner {
			return fmt.Sprintf("%s: %s", vote.Signal, vote.Reason)
		}
	}
	return d.Activation
}

// Reasons tells the whole decision, a line per part.
func (d Decision) Reasons() []string {
	var lines []string
	if d.Fault != "" {
		lines = append(lines, "no answer: "+d.Fault)
	}
	for _, vote := range d.Votes {
		if vote.Abstains {
			lines = append(lines, fmt.Sprintf("%s abstains: %s", vote.Signal, vote.Reason))
		} else {
			lines = append(lines, fmt.Sprintf("%s votes %d: %s", vote.Signal, vote.Replicas, vote.Reason))
		}
	}
	for _, hold := range d.Holds {
		lines = append(lines, fmt.Sprintf("held at %d: %s", hold.Replicas, hold.Reason))
	}
	if d.Learned != nil {
		lines = append(lines, "learned: "+d.Learned.Reason())
	}
	return append(lines, d.Activation)
}
