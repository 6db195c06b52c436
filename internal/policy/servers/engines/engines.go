// Package engines finds out what a replica of a model server can serve within its latency targets, and how
// much load there is, from what each pod's engine shows. docs/design/llm-sizing.md has the rule.
//
// Load and capacity have one unit: the share of a replica's time that goes to tokens, called busy.
package engines

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// Sample is what the estimate is told at one moment.
type Sample struct {
	signal.Engines
	Config *trigger.Scaling
	// Clock is the time that samples have covered, which leaves out pauses of the process.
	Clock time.Duration
	// SinceLast is the real time since the previous sample, or zero if counts cannot be believed across it.
	SinceLast time.Duration
	// Demand is the waiting and running requests, in the pods and upstream of them.
	Demand float64
	// Serving is the ready replicas, and Startup how long a new one takes.
	Serving int
	Startup time.Duration
}

func (s *Sample) inWindows(time time.Duration) float64 {
	return time.Seconds() / s.Config.Latency.Window.Seconds()
}

// Estimate is what has been found out.
type Estimate struct {
	// Learned is false until enough requests have been served. Capacity is a guess until then.
	Learned  bool
	Prices   Prices
	Capacity Capacity
	Load     Load

	// Held is the requests that wait upstream, where a new pod can take them.
	Held float64
	// QueuedFor is how long most pods have had a queue, and Silence how long there has been no request.
	QueuedFor, Silence time.Duration
	Hot                HotPod

	// Requests counts those of about the last day, and Missed is the share of them that missed a target.
	Requests, Missed float64
	// Finished counts the requests of a round that has just closed, hot pods' too, and FinishedLate those of them
	// that missed. Both are zero between rounds.
	Finished, FinishedLate float64
	// Recent is each latency at the percentile.
	Recent Latencies
	// OnEmptyServer is set for the targets that an empty server would miss, to what it would take.
	OnEmptyServer Latencies
	// PerTokenIsEstimated means that the server does not time each request's tokens.
	PerTokenIsEstimated bool
}

// RequestRate turns a load or a capacity into mean requests a second.
func (e *Estimate) RequestRate(busy float64) float64 { return ratio(busy, e.Prices.Of(e.Load.Request)) }

// State is what is remembered. The zero value knows nothing, and a copy is independent: slices are replaced
// and never changed.
type State struct {
	found Estimate

	pods []pod
	// queuedSince, activeAt and roundOpened are on the sample's clock.
	queuedSince, activeAt, roundOpened time.Duration
	// finished is the latencies of this round's requests, and finishedOnHot of those that hot pods served.
	finished, finishedOnHot tails
	completed               float64
	// served and requests add up the rounds that had any tokens.
	served   time.Duration
	requests float64

	fit priceFit
	// occupancy is the pods' seconds with a request, for each prompt token.
	occupancy mean
	load      loadState
	slots     slotLimit
	recent    recentLatencies
	budget    budget
	surges    surges
	prompts   promptLengths
}

// Update takes in a sample.
func (s *State) Update(sample *Sample) Estimate {
	if s.found.Prices == (Prices{}) {
		s.found.Prices, s.found.Capacity = guessedPrices, Capacity{Busy: guessedBusy, SurgeBusy: guessedBusy}
	}
	s.found.Finished, s.found.FinishedLate = 0, 0
	if sample.State != signal.Unknown || sample.Partial {
		s.observe(sample)
	} else {
		// The counts have a gap, and nothing is known to be idle.
		s.pods, s.activeAt = nil, sample.Clock
	}
	if length := sample.Clock - s.roundOpened; sample.inWindows(length) >= roundWindows {
		s.roundOpened = sample.Clock
		s.closeRound(sample, length)
	}
	s.found.Load = s.load.estimate(sample, s.found.Prices)
	s.found.Load.Surge = s.surges.room(s.found.Load.Now, sample.inWindows(s.served))
	return s.found
}

// ForgetVerdicts drops what was concluded against targets that have since changed. The latencies stay, so
// the next round judges the new targets.
func (s *State) ForgetVerdicts() { s.found.OnEmptyServer, s.found.Recent = Latencies{}, Latencies{} }

// closeRound learns from what the pods did since the last round.
func (s *State) closeRound(sample *Sample, length time.Duration) {
	fleet, finished := s.takeRows(length), s.finished
	s.countFinished(sample)
	s.finished, s.finishedOnHot, s.completed = tails{}, tails{}, 0
	if fleet.tokens == (Tokens{}) {
		s.surges.restart()
		return
	}
	passed := elapsedWindows(sample.inWindows(length))
	s.served += length
	s.requests += finished.count()
	s.prompts.fade(passed.keeps(recentWindows))
	s.learnPrices(&fleet, passed, sample.inWindows(s.served) < guessingWindows)

	s.budget.record(&finished, passed)
	if s.found.Learned {
		rise := s.surges.riseOver(sample, s.load.fast.at(s.found.Prices), s.found.Load.Expected, s.load.relativeNoise())
		s.surges.record(rise, finished.count(), passed)
	}
	s.noteOverload(sample, finished.missShare(s.reachableTargets(sample), 1))
	if sample.Clock >= s.surges.recoveredAt {
		s.recent.add(&fleet, &finished, s.found.Prices, passed)
	}
	hasEnoughRequests := s.requests >= float64(sample.Config.Latency.MinSamples)
	if sample.inWindows(s.served) >= learningWindows && hasEnoughRequests && s.recent.tails.count() > 0 {
		s.judge(sample, passed)
	}
}

func (s *State) countFinished(sample *Sample) {
	var lateShare mean
	for _, finished := range []*tails{&s.finished, &s.finishedOnHot} {
		lateShare.add(finished.missShare(TargetsOf(sample.Config), 1), finished.count())
	}
	s.found.Finished, s.found.FinishedLate = s.completed, s.completed*lateShare.value()
}

func (s *State) learnPrices(fleet *row, passed elapsedWindows, isEarly bool) {
	s.fit.followDrift()
	s.fit.fade(passed)
	s.occupancy.fade(passed.keeps(recentWindows))
	s.occupancy.join(mean{weight: fleet.tokens.Prompt, sum: fleet.occupied})
	before := s.found.Prices
	s.found.Prices = s.fit.prices()
	if s.load.request().Output < fewestSteppedTokens || s.found.Prices.Of(fleet.tokens) == 0 {
		// Requests that end with their first token show no steps. Such a pod is busy whenever it has one.
		s.found.Prices = Prices{Prompt: s.occupancy.value()}
	}
	// An early change of prices corrects a guess. A later one may be real, and leaves the past as it was.
	if was := before.Of(fleet.tokens); isEarly && was > 0 {
		s.recent.reprice(s.found.Prices.Of(fleet.tokens) / was)
	}
}

// judge works out the capacity.
func (s *State) judge(sample *Sample, passed elapsedWindows) {
	found := &s.found
	s.findUnreachable(sample)
	targets := s.reachableTargets(sample)
	aim := budgetUse * sample.Config.Latency.MissShare()
	found.Requests, found.Missed = s.budget.tails.count(), s.budget.tails.missShare(TargetsOf(sample.Config), 1)
	allowed := s.budget.allowance(s.budget.tails.missShare(targets, 1), aim)
	s.surges.keepRoomFor(allowed)

	slots := s.slots.presumed(sample.Config)
	capacity := s.recent.capacity(targets, allowed, slots)
	if allowed < aim {
		// Some misses come from long prompts alone, and no number of replicas buys those back.
		capacity.Busy = max(capacity.Busy, deepestRepayment*s.recent.capacity(targets, aim, slots).Busy)
	}
	if slots.basis == LimitUntried {
		// Ignore an unproven slot limit when sizing for a surge. Otherwise pods never run enough requests to disprove it.
		slots.count = math.MaxInt32
	}
	capacity.SurgeBusy = max(s.recent.capacity(targets, surgeShare, slots).Busy, capacity.Busy)
	if found.OnEmptyServer != (Latencies{}) && capacity.Busy > guessedBusy {
		capacity.Busy, capacity.Limit = guessedBusy, LimitUnreachable
	}
	// A fall applies at once. A rise is trusted slowly.
	if before := found.Capacity.Busy; found.Learned && capacity.Busy > before {
		capacity.Busy += passed.keeps(riseWindows) * (before - capacity.Busy)
	}
	found.Capacity, found.Learned = capacity, true
}
