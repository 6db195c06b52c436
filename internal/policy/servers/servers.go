// Package servers is learned sizing for model servers. It divides the load by what one replica can serve within
// the targets, and learns both from each pod's engine. docs/design/llm-sizing.md has the rule and its bounds.
//
// observe.go takes in each sample, and round.go learns from them twice a latency window.
package servers

import (
	"cmp"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/forecast"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// State is what the planner remembers. The zero value is a new trigger, and a copy is independent.
type State struct {
	Learned
	// readAt is when the engines were last read, or zero after a failure.
	readAt time.Time
}

// Learned is the part of State that outlives an edit of the trigger.
type Learned struct {
	// memory is large, so other planners' triggers do not carry it. It is replaced and never changed.
	memory *memory
}

// memory's slices too are replaced and never changed. Its times are on the covered clock.
type memory struct {
	found Findings
	// latency and targets are the keys that its verdicts were reached under.
	latency trigger.Latency
	targets trigger.EngineTargets

	pods    []pod
	fit     priceFit
	traffic traffic
	queue   queue
	slots   slotLimit
	prompts longPrompts
	// crowding is the replicas that the requests in the pods would fill.
	crowding mean
	// activeAt is when there was last a request.
	activeAt time.Duration

	round round
	// boundUntil is a day after the last round whose score was a bound.
	boundUntil time.Duration
	// watched adds up the rounds that had any work, and taught those that are in recent.
	watched, taught windows
	// shown is the last few minutes of all pods. recent is longer, and of the typical pods outside overloads.
	shown, recent record
	// budget is the typical pods' latencies over about a day, overloads too.
	budget   tails
	overload overload
	days     forecast.Learned
	// demand is the requests that waited or ran at the previous sample, if all pods were read.
	demand   float64
	wasWhole bool
}

// Findings is what has been found out about the servers, as of one sample.
type Findings struct {
	// Status is that of the engines' reading.
	signal.Status
	// Learned is false until enough requests have been served. Capacity is a guess until then.
	Learned  bool
	Request  Request
	Capacity Capacity
	Load     Load

	// Round is the score of a round that has just closed, and is zero between rounds. Day is that of about a day.
	Round, Day Score
	// Recent is each latency at the percentile.
	Recent Latencies
	// Unreachable marks the targets that an empty server would miss too.
	Unreachable [objectives]bool

	// missing is the share of recent requests that missed each target.
	missing [objectives]float64
	// longestPrompt is the tokens that an empty server computes within the target for the first token.
	longestPrompt       float64
	perTokenIsEstimated bool
	backlog             backlog
	// inHand is the requests that wait or run, or else those of the last few minutes.
	inHand   float64
	crowding float64
	silence  time.Duration
	odd      []oddPod
	hung     int
	outlook  forecast.Outlook
	// refusesRoom means that the target calls for room which would nearly always be idle.
	refusesRoom bool
}

// Request is the mean one.
type Request struct {
	// Prompt is as a client counts it. HitRate of it comes from a prefix cache.
	Prompt, Output, HitRate float64
	Duration                time.Duration
}

// sample is what is known at one moment.
type sample struct {
	*estimate.Estimate
	config *trigger.Scaling
	// sinceLast is the real time since the previous sample, or zero if counts cannot be believed across it.
	sinceLast time.Duration
}

func (s sample) now() time.Duration { return s.Clock.Covered }

func (s sample) inWindows(length time.Duration) windows {
	return windows(length.Seconds() / s.config.Latency.Window.Seconds())
}

func (s sample) since(moment time.Duration) windows { return s.inWindows(s.now() - moment) }

func (s sample) duration(span float64) time.Duration {
	return estimate.Duration(span * s.config.Latency.Window.Seconds())
}

// patience is how long a request may wait to start.
func (s sample) patience() time.Duration {
	return cmp.Or(s.config.Engine.FirstToken, s.config.Engine.Request, s.duration(roundWindows))
}

// Update takes in one sample.
func (s *State) Update(config estimate.Config, e *estimate.Estimate) *Findings {
	in := sample{Estimate: e, config: config.Scaling}
	if gap := e.Clock.Now.Sub(s.readAt); gap > 0 && gap <= config.LongestGap() {
		in.sinceLast = gap
	}
	m := new(*cmp.Or(s.memory, &memory{}))
	s.memory = m
	if m.latency != config.Latency || m.targets != config.Engine {
		// The latencies stay, so the next round judges the new targets.
		m.latency, m.targets = config.Latency, config.Engine
		m.found.Unreachable, m.found.Recent, m.found.Day = [objectives]bool{}, Latencies{}, Score{}
		m.prompts = longPrompts{}
	}

	if e.Engines.State != signal.Unknown || e.Engines.Partial {
		s.readAt = e.Clock.Now
		m.observe(in)
	} else {
		s.readAt = time.Time{}
		m.round.isBound = m.round.isBound || m.watched > 0
		m.forgetPods(in.now())
	}
	m.found.Round = Score{}
	if length := in.duration(roundWindows); in.now().Truncate(length) > m.round.openedAt {
		m.closeRound(in)
	}
	m.days.Recall(e.Clock.Now)
	m.sumUp(in)
	return new(m.found)
}

// forgetPods follows a gap in the counts, after which nothing is known to be idle.
func (m *memory) forgetPods(now time.Duration) {
	m.pods, m.activeAt, m.wasWhole = nil, now, false
	m.queue = queue{shortAt: now, noneHeldAt: now, tickedAt: now}
}

// sumUp states load and capacity in requests of the present mix.
func (m *memory) sumUp(in sample) {
	found, mix, prices := &m.found, &m.traffic.mix, m.fit.prices
	found.Status, found.backlog, found.silence = in.Engines.Status, m.queue.backlog, in.now()-m.activeAt
	found.inHand = max(in.Queue.Demand(), m.traffic.level.started)
	found.Request = Request{
		Prompt: ratio(mix.prompt+mix.cached, mix.started), Output: mix.meanRequest().output, HitRate: mix.hitRate(),
		Duration: estimate.Duration(ratio(mix.gapSeconds+mix.firstTokenSeconds, mix.requests())),
	}
	found.Capacity.Rate = cmp.Or(m.traffic.inRequests(found.Capacity.tokens, prices), guessedRate)

	found.Load = m.traffic.forecast(in.inWindows(in.Startup.Time), prices)
	if m.queue.stands || m.isRecovering(in) {
		// Full pods serve what they can, and then what has piled up. Neither is the load.
		found.Load.Expected = max(m.queue.offered, found.Load.lasting)
	}
	found.crowding = m.crowding.value()
	found.Load.Surge, found.refusesRoom = m.roomForSurge(in)
	found.refusesRoom = found.refusesRoom || m.missesInBursts(in)
	found.outlook = m.outlook(in)
}
