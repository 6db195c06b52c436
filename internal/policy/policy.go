// Package policy decides how many replicas a workload wants. It has no I/O, clock or logger.
package policy

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// maxReplicas keeps absurd demand within what the HPA's arithmetic can hold.
	maxReplicas = 1_000_000
	// maxGap, in sample intervals, is the most time that one sample accounts for. A longer gap is a
	// pause or a clock jump, and nothing was seen during it that could justify shrinking.
	maxGap = 5
)

// Config is a trigger and how often it is sampled.
type Config struct {
	*trigger.Config
	Interval time.Duration
}

// State is what the policy remembers between samples. The zero value is a new trigger. Decide never
// changes the State that it is given, so an old one can be kept and replayed.
type State struct {
	lastSample time.Time
	// clock is the time that samples have covered. Every other moment in State is read off it,
	// except the cooldown's, which uses evidence: the part of clock when the queue could be read.
	clock, evidence time.Duration

	answer int
	// demand is a moving average over the latency window, and queueCount the queue's last sure vote.
	demand     float64
	queueCount int

	fleet      fleetState
	peaks      peaks
	latency    correction
	memory     correction
	takenBack  takenBack
	activation activation
	startup    startupState
	learned    learnedState
}

// round is one run of Decide.
type round struct {
	Config
	State
	signal.Observation
	now time.Time
	// elapsed is the time that this sample accounts for.
	elapsed time.Duration
	// current is spec.replicas, and ready the pods that serve, or the best guess at each.
	current, ready int
	decision       Decision
}

// Decide returns the answer for one observation, and the state to pass with the next.
func Decide(config Config, state State, observation signal.Observation, now time.Time) (Decision, State) {
	r := round{Config: config, State: state, Observation: sanitize(observation), now: now}
	r.advanceClock()
	r.countFleet()
	r.measureStartup()
	if r.Fleet.Job != nil || r.fleet.job {
		r.decideJobs()
	} else {
		r.decideReplicas()
	}
	r.decision.Current, r.decision.StartupTime = r.current, r.startupTime()
	r.answer = r.decision.Replicas
	return r.decision, r.State
}

func (r *round) advanceClock() {
	if !r.lastSample.IsZero() {
		// A read that runs into its timeout stretches the gap, however short the interval.
		r.elapsed = min(max(r.now.Sub(r.lastSample), 0), maxGap*max(r.Interval, time.Second))
	}
	r.clock += r.elapsed
	if r.Queue.State != signal.Unknown {
		r.evidence += r.elapsed
		weight := 1.0
		if !r.lastSample.IsZero() {
			weight = r.windowWeight()
		}
		r.demand += weight * (r.Queue.Demand() - r.demand)
	}
	r.lastSample = r.now
}

// windowWeight is this sample's share in a moving average over the latency window.
func (r *round) windowWeight() float64 {
	return -math.Expm1(-r.elapsed.Seconds() / r.Config.Latency.Window.Seconds())
}

func (r *round) decideReplicas() {
	cooldown := r.castVotes()
	for _, vote := range r.decision.Votes {
		if !vote.Abstains && (r.decision.Winner == "" || vote.Replicas > r.decision.Replicas) {
			r.decision.Winner, r.decision.Replicas = vote.Signal, vote.Replicas
		}
	}
	vote := r.decision.Replicas

	r.wake()
	for _, hold := range r.holds(vote, cooldown) {
		if hold.Replicas > vote {
			r.decision.Holds = append(r.decision.Holds, hold)
			r.decision.Replicas = max(r.decision.Replicas, hold.Replicas)
		}
	}
	r.settleActivation()
	r.assumeFleet()
	r.reportFault(vote)
}

// castVotes fills in the votes, and returns how long a vote holds the fleet.
func (r *round) castVotes() (cooldown time.Duration) {
	r.decision.Votes = make([]Vote, 0, 3)
	if r.Learned() {
		cooldown = r.voteLearned()
	} else {
		cooldown = r.Cooldown
		r.decision.Votes = append(r.decision.Votes, r.queueVote(r.QueueTarget))
	}
	if r.Queue.State != signal.Unknown {
		r.queueCount = r.decision.Votes[0].Replicas
	}
	if !r.Learned() && r.Config.LatencySource != "" {
		r.decision.Votes = append(r.decision.Votes, r.correct(&r.latency, r.latencyGauge()))
	}
	if r.Config.MemorySource != "" {
		r.decision.Votes = append(r.decision.Votes, r.correct(&r.memory, r.memoryGauge()))
	}
	return cooldown
}

// reportFault withholds an answer that could only be a guess. Growth is never withheld.
func (r *round) reportFault(vote int) {
	switch {
	case r.Fleet.State == signal.Unknown && !r.fleet.counted:
		// With the fleet's size never seen, any number might shrink it.
		r.decision.Fault = r.Fleet.Cause
	case r.Queue.State == signal.Unknown && (vote <= r.fleet.surelyRunning || !r.decision.Active):
		r.decision.Fault = r.Queue.Cause
	}
}

// after turns a moment on the policy's clock into a time.
func (r *round) after(moment time.Duration) time.Time { return r.now.Add(moment - r.clock) }

func (r *round) warn(format string, args ...any) {
	r.decision.Warnings = append(r.decision.Warnings, fmt.Sprintf(format, args...))
}

// sanitize makes a reading with an impossible value Unknown, and clears values that mean nothing.
func sanitize(o signal.Observation) signal.Observation {
	possible := func(value float64) bool { return value >= 0 && value < 1e15 }
	q := &o.Queue
	if !possible(q.Waiting) || !possible(q.Running) || !possible(q.Completed) || !possible(q.Arrived) {
		q.Status = signal.Failed("the queue reading is negative or not a number")
	}
	if !q.HasValue() {
		*q = signal.Queue{Status: q.Status, Restarted: q.Restarted}
	}
	if o.Memory.HasValue() && !possible(o.Memory.Used) {
		o.Memory.Status = signal.Failed("the GPU memory reading is negative or not a number")
	}
	if o.Latency.HasValue() && (o.Latency.Above < 0 || o.Latency.AtMost < o.Latency.Above) {
		o.Latency.Status = signal.Failed("the latency reading is negative")
	}
	for _, status := range []*signal.Status{&q.Status, &o.Fleet.Status} {
		if status.State == signal.Unknown {
			status.Cause = cmp.Or(status.Cause, "no reading")
		}
	}
	return o
}
