// Package queue is learned sizing for workers on one queue. It estimates their arrivals, job lengths, capacity
// and misses, and asks for the fewest replicas that start the work in time. docs/design/queue-sizing.md has the rule.
//
// work.go gathers the estimates, and vote.go turns them into the vote.
package queue

import (
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/forecast"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Config is a trigger's keys, and the constants to size it by.
type Config struct {
	estimate.Config
	// Tuning is nil but while the constants are being fitted.
	Tuning *Tuning
}

// Learned is all that the planner remembers. The zero value is a new trigger, and a copy is independent.
// All of it outlives an edit of the trigger, but for what adopt drops.
type Learned struct {
	// These belong to the workload, whatever its keys.
	previous  queueReading
	headStart headStart
	// urgent is the waiting request that takes the most replicas to start in time.
	urgent waitingRequest

	service  estimate.ServiceTime
	lengths  jobLengths
	arrivals arrivalRates
	idle     idleSpells
	unseen   unseenWork
	headroom heldHeadroom
	days     forecast.Learned

	// drain holds for the key serviceTime.
	serviceTime time.Duration
	drain       drain

	// misses and batching hold for the keys in latency.
	latency  trigger.Latency
	misses   misses
	batching batching

	// capacity holds for a concurrency of slots.
	slots    float64
	capacity capacity

	// cachePeaks holds for the keys in memory. It is in hundredths of the replicas whose KV cache was full.
	memory     trigger.Memory
	cachePeaks estimate.Peaks
}

// adopt drops what was found under other keys than these.
func (s *Learned) adopt(config *trigger.Scaling) {
	if s.latency != config.Latency {
		s.latency, s.misses, s.batching = config.Latency, misses{}, batching{}
		s.lengths.isStale = true
	}
	if s.serviceTime != config.ServiceTime {
		s.serviceTime, s.drain = config.ServiceTime, drain{}
	}
	if s.slots != config.Slots() {
		s.slots, s.capacity = config.Slots(), capacity{}
	}
	if s.memory != config.Memory {
		s.memory, s.cachePeaks = config.Memory, nil
	}
}

// input is what the vote reads.
type input struct {
	plan.Input
	Work *Work
	// Foreseen is the replicas that the forecast has ready.
	Foreseen int
}

// Propose takes in one sample, and casts the queue's and latency's votes.
func (s *Learned) Propose(config Config, in plan.Input, memoryIsMuted bool, p *plan.Plan) Findings {
	s.adopt(config.Scaling)
	work := s.update(config, in.Estimate)
	s.days.Recall(in.Clock.Now)
	p.Outlook = s.outlook(config, in.Estimate, &work.Model)
	foreseen, _ := p.Outlook.Floor(in.Clock.Now)
	sample := input{in, &work, foreseen}
	s.vote(config, sample, memoryIsMuted, p)
	s.teachForecast(sample)
	if warning := s.drain.warning(config); warning != "" {
		p.Warnings = append(p.Warnings, warning)
	}
	return Findings{Model: work.Model, Lengths: work.Lengths, fillsEarly: work.Model.Slots < config.Slots()}
}
