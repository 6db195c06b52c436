package policy

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Decision is the answer for one workload, with its reasons. Every view renders this value.
type Decision struct {
	Replicas int
	Active   bool
	// Fault, if set, says why there is no answer to give. Replicas then shows what is being held.
	Fault string
	// Current is the replica count that the decision started from.
	Current int
	// Votes has one entry per signal that is turned on, the queue first.
	Votes []Vote
	// Winner is the signal with the highest vote, or "" if all abstain.
	Winner Signal
	// Holds lists what keeps Replicas above the winning vote.
	Holds []Hold
	// Activation says why the workload is active or not.
	Activation string
	// StartupTime is how long a pod takes to be ready: measured, or else startupTime.
	StartupTime time.Duration
	// Learned is nil with fixed sizing.
	Learned *Learned
	// Warnings name what a user should fix. Their text is stable while the problem lasts.
	Warnings []string
	// TargetUnreachable is set while more replicas cannot meet the latency target.
	TargetUnreachable bool
}

// Signal names a voter.
type Signal string

// The three signals.
const (
	Queue   Signal = "queue"
	Latency Signal = "latency"
	Memory  Signal = "gpuMemory"
)

// Vote is the replica count that one signal asks for.
type Vote struct {
	Signal   Signal
	Replicas int
	Abstains bool
	Reason   string
}

// HoldKind names a rule that keeps replicas which no signal asks for.
type HoldKind string

// The kinds of hold.
const (
	HoldCooldown      HoldKind = "cooldown"
	HoldTakeover      HoldKind = "takeover"
	HoldUnknownSignal HoldKind = "unknownSignal"
	HoldRunningWork   HoldKind = "runningWork"
	HoldFirstPod      HoldKind = "firstPod"
	HoldKeptWarm      HoldKind = "keptWarm"
	HoldBusyPods      HoldKind = "busyPods"
)

// Hold is a floor under the answer.
type Hold struct {
	Kind     HoldKind
	Replicas int
	Reason   string
	// Until is zero for a hold that lasts as long as its cause.
	Until time.Time
}

// Learned is what learned sizing has measured.
type Learned struct {
	ServiceTime, StartupTime time.Duration
	// Reason tells it in words.
	Reason string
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
		lines = append(lines, "learned: "+d.Learned.Reason)
	}
	return append(lines, d.Activation)
}

// count prints a quantity of work, which is usually whole.
func count(value float64) string { return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) }

// brief prints a duration to about three digits.
func brief(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(10 * time.Millisecond).String()
	default:
		return d.Round(100 * time.Microsecond).String()
	}
}
