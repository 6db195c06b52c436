package policy

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// docs/learned-sizing.md states this rule. All its times are in seconds, and its loads in requests
// that run at once.

// headroomMemory is how long a peak in load is expected to return within.
const headroomMemory = 15 * time.Minute

type learnedState struct {
	measured measurements
	feedback feedback
	// urgent is the waiting request that takes the most replicas to start in time.
	urgent place
	// These hold peaks, in hundredths: of the slots that load called for, and of the replicas whose KV
	// cache it filled.
	headroom, cache peaks
	// told is the last account of what was learned, kept because most samples change nothing in it.
	told    string
	toldFor model
}

// place is a request in the queue.
type place struct {
	// ahead counts the requests that must start by the time it does, itself included.
	ahead float64
	since time.Duration
}

// model is what the rule knows about the workload at one sample.
type model struct {
	// service is the mean time that a request runs, and startup the time that a pod takes to be ready.
	service, startup float64
	// target is the latency target, and serviceShare the part of it that a mean request runs for.
	target, serviceShare float64
	// slack is how long a request may wait.
	slack float64
	// slots is how many requests a replica runs at once.
	slots float64
	// exposure runs from 0, when a cold start fits in the slack, to 1, when it comes well after it.
	exposure float64
	// unreachable is set when a mean request takes longer than the target by itself.
	unreachable bool
}

func (r *round) model() model {
	measured := &r.learned.measured
	m := model{service: measured.serviceTime(r.Config), startup: r.startupTime().Seconds(), target: r.Config.Latency.Target.Seconds()}
	m.slots = measured.slots(r.Concurrency)
	if r.Config.Latency.Kind == trigger.LatencyFirstToken {
		m.slack = m.target / 2
	} else {
		// Only the mean can be measured everywhere. The slowest requests run two or three times as long.
		m.serviceShare, m.slack = m.service, max(0.8*m.target-2.5*m.service, m.target/3)
	}
	m.slack /= 1 + r.learned.feedback.strain
	if m.unreachable = m.serviceShare >= m.target && (measured.finished >= 3 || r.ServiceTime > 0); m.unreachable {
		m.slack = m.service
	} else {
		m.exposure = clamp(2*(m.startup/m.slack-0.9), 0, 1)
	}
	return m
}

// voteLearned appends the queue's vote, then latency's, and returns how long a vote holds the fleet.
func (r *round) voteLearned() (cooldown time.Duration) {
	if r.Queue.State != signal.Unknown || r.Queue.Partial {
		r.measure(r.model())
	}
	m := r.model()
	r.decision.Votes = append(r.decision.Votes, r.learnedVote(m))
	r.decision.Votes = append(r.decision.Votes, r.learnedLatencyVote(m))
	r.tellLearned(m)
	switch {
	case !r.LearnsCooldown:
		return r.Cooldown
	case r.Config.MemorySource != "" || r.learned.feedback.relief > leastRelief:
		// One step down must show in the readings before the next is taken.
		return r.Config.Latency.Window
	default:
		return 0
	}
}

func (r *round) learnedVote(m model) Vote {
	q := r.Queue
	vote := Vote{Signal: Queue}
	if !q.HasValue() {
		vote.Abstains, vote.Reason = true, q.Cause
		return vote
	}
	if q.Demand() == 0 && !moved(q) && (!r.activation.awake || !r.LearnsCooldown) {
		vote.Reason = "there is no work"
		return vote
	}
	why := "no replica is needed"
	consider := func(replicas float64, reason string) {
		if n := int(min(replicas, maxReplicas)); n > vote.Replicas {
			vote.Replicas, why = n, reason
		}
	}
	current, measured := float64(r.current), &r.learned.measured
	filled := float64(replicasFor(q.Waiting+measured.running, m.slots))
	working := "there is work for that many"
	if q.Demand() == 0 {
		working = "work that left the queue may still run"
	}
	// A replica that has work wastes nothing, and stopping it may cost another cold start.
	consider(min(filled, current), working)
	consider(min(math.Floor(r.load(measured.recent, m)/m.slots+0.25), current), "recent arrivals would keep that many busy")
	consider(min(math.Ceil(max(r.backlogReplicas(m), r.deadlineReplicas(m))), filled), "that many start the waiting work in time")
	consider(min(filled, 1), working)
	if moved(q) {
		consider(1, "work came and went between samples")
	}
	// Headroom is held for long, so it is never bought on a guess at the service time.
	if (measured.finished >= 1 || r.ServiceTime > 0) && r.activation.awake && !m.unreachable {
		hundredths := int(min(100*r.headroomSlots(m), math.MaxInt32))
		r.learned.headroom.record(peak{hundredths, r.evidence}, headroomMemory)
		consider(m.headroomReplicas(hundredths), "that many leave headroom, since a cold start takes longer than work may wait")
	}
	consider(r.cacheReplicas(m), "fewer would not hold the KV cache that recent peaks filled")
	vote.Reason = describeQueue(q) + ": " + why
	return vote
}

// backlogReplicas is the fleet that brings the wait back to the slack, soon after new pods are ready.
func (r *round) backlogReplicas(m model) float64 {
	if r.Queue.Waiting == 0 {
		return 0
	}
	wait, headStart := r.expectedWait(m), r.learned.measured.headStart
	if m.startup > m.slack && wait > 0.4*m.target {
		// Requests are missing already, so the pods on the way are no reason to ask for fewer.
		headStart = 0
	}
	horizon := max(m.startup+m.slack*2/3, m.slack)
	// A queue that is older than its length accounts for is moving more slowly than assumed.
	work := max(r.Queue.Waiting*m.service, wait*float64(r.serving())*m.slots)
	work += r.load(r.learned.measured.latest, m) * (horizon - m.slack)
	return r.replicasToDo(work, horizon, headStart, m)
}

// deadlineReplicas is the fleet that starts the most urgent request before its time is up. It catches
// what the plan above lets slip, such as pods that the HPA adds late.
func (r *round) deadlineReplicas(m model) float64 {
	urgent, limit := &r.learned.urgent, m.longestWait()
	needs := func(request place) float64 {
		horizon := max(limit-(r.clock-request.since).Seconds(), m.startup+m.slack/6)
		return r.replicasToDo(request.ahead*m.service, horizon, r.learned.measured.headStart, m)
	}
	if last := (place{r.Queue.Waiting, r.clock}); urgent.ahead <= 0 || needs(last) > needs(*urgent) {
		*urgent = last
	}
	if r.Queue.Waiting == 0 || m.startup >= limit {
		return 0
	}
	return needs(*urgent)
}

// replicasToDo is the fleet that gets through seconds of work within a horizon.
func (r *round) replicasToDo(work, horizon, headStart float64, m model) float64 {
	serving := float64(r.serving())
	// A new pod takes its first requests at once, which is worth one service time.
	return serving + (work/m.slots-serving*horizon-headStart)/(horizon-m.startup+m.service)
}

// load is the requests that an arrival rate keeps running. One arrival alone is no sign of a rate, and
// a silence long enough for three is a sign that it has ended.
func (r *round) load(rate average, m model) float64 {
	if rate.sum == 0 {
		return 0
	}
	return clamp(rate.mean()-1/rate.span, 0, 3/r.learned.measured.silence) * m.service
}

// expectedWait is the longer of the wait that the queue's length implies and the wait that is seen.
func (r *round) expectedWait(m model) float64 {
	if r.serving() == 0 || r.Queue.Waiting == 0 {
		return 0
	}
	return max(r.Queue.Waiting*m.service/(float64(r.serving())*m.slots), r.Queue.OldestAge.Seconds())
}

// headroomSlots is enough to ride out the present swings in load with no new pod.
func (r *round) headroomSlots(m model) float64 {
	measured := &r.learned.measured
	// The queue absorbs a part of a short surge.
	surge := measured.surge.mean() * m.service * m.surgeSpan() / (m.surgeSpan() + m.slack)
	// Random arrivals swing by the root of the load, which matters as far as requests cannot wait.
	load, impatience := r.load(measured.recent, m), m.service/(m.service+m.slack)
	steady := (0.7+0.3*impatience)*load + 3.5*math.Sqrt(load)*impatience*impatience
	// A stuck request inflates the service time, and with it both estimates.
	demand := max(r.demand, r.Queue.Waiting+measured.running)
	return min(max(surge, steady), 2*demand+3*math.Sqrt(demand)) * (1 + 0.4*r.learned.feedback.strain)
}

// headroomReplicas provides slots, and half a replica to spare, as far as new pods would come too late.
func (m model) headroomReplicas(hundredths int) float64 {
	if hundredths <= 0 {
		return 0
	}
	return min(math.Floor(m.exposure*(float64(hundredths)/100/m.slots+1.5)), maxReplicas)
}

// cacheReplicas stops a fleet from shrinking into a full KV cache, which a count of slots cannot see
// coming. Growing is left to the memory vote, which checks that it helps.
func (r *round) cacheReplicas(m model) float64 {
	cache, config := &r.learned.cache, r.Config.Memory
	if !r.Traits.MemoryIsCache || !r.LearnsCooldown || r.memory.muted.to > 0 {
		*cache = peaks{}
		return 0
	}
	filled := 0.0
	if r.Memory.State == signal.Known && r.Queue.Running > 0 {
		filled = min(r.Memory.Used/config.High, 1) * float64(r.serving())
	}
	if cache.record(peak{int(100 * filled), r.evidence}, headroomMemory); len(cache.votes) == 0 {
		return 0
	}
	return min(math.Ceil(m.exposure*float64(cache.votes[0].replicas)/100), float64(r.current))
}

// longestWait is the wait after which a request is likely to miss the target.
func (m model) longestWait() float64 { return 0.9*m.target - 1.5*m.serviceShare }

// The spans of the moving averages of the arrival rate. Each covers at least one request's run.

func (m model) latestSpan() float64 { return m.startup/2 + m.service }
func (m model) recentSpan() float64 { return m.startup + m.service }
func (m model) surgeSpan() float64  { return 2*m.service + 2.5*m.slack }

// takeoverPeriod is how long a fleet that no vote accounts for is kept: until its load is known, and
// where a cold start does not fit, its peaks too.
func (r *round) takeoverPeriod(cooldown time.Duration) time.Duration {
	if !r.Learned() || !r.LearnsCooldown || r.peaks.inherited.replicas == 0 {
		return cooldown
	}
	m := r.model()
	return max(cooldown, duration(m.recentSpan()+m.exposure*headroomMemory.Seconds()))
}

// appendLearnedHolds adds the floors that learned sizing has in place of a cooldown.
func (r *round) appendLearnedHolds(holds []Hold) []Hold {
	if !r.activation.awake {
		return holds
	}
	m, learned := r.model(), &r.learned
	if seen := learned.measured.takenAt; seen.set && r.evidence < seen.at+duration(unseenRun*m.service) {
		holds = append(holds, Hold{
			HoldRunningWork, r.current, "this source cannot show running work, and what left the queue may still run",
			r.now.Add(seen.at + duration(unseenRun*m.service) - r.evidence),
		})
	}
	if !r.LearnsCooldown || m.unreachable {
		learned.headroom = peaks{}
		return holds
	}
	// A queue that is Empty casts no vote, so its peaks run out here.
	learned.headroom.record(peak{0, r.evidence}, headroomMemory)
	if votes := learned.headroom.votes; len(votes) > 0 {
		holds = append(holds, Hold{
			HoldCooldown, int(m.headroomReplicas(votes[0].replicas)), "the most headroom that load called for in the last 15m",
			r.now.Add(votes[0].at + headroomMemory - r.evidence),
		})
	}
	if r.decision.Replicas == 0 && m.startup > m.longestWait() {
		holds = append(holds, Hold{
			Kind: HoldKeptWarm, Replicas: 1,
			Reason: "kept warm because a cold start would miss the target: set scaleDownCooldown to sleep anyway",
		})
	}
	return holds
}

func (r *round) tellLearned(m model) {
	learned := &r.learned
	if learned.toldFor != m || learned.measured.finished < 2 {
		learned.toldFor, learned.told = m, r.describeModel(m)
	}
	r.decision.Learned = &Learned{ServiceTime: duration(m.service), StartupTime: r.startupTime(), Reason: learned.told}
	if m.unreachable {
		r.decision.TargetUnreachable = true
		r.warn("latencyTarget is below the service time, so no number of replicas can meet it and none is added for it: " +
			"raise the target, or lower concurrency if requests slow down as a replica fills")
	}
}

func (r *round) describeModel(m model) string {
	service, startup := " (measured)", " (measured)"
	if r.learned.measured.finished < 1 {
		service = " (a guess until one is seen to finish)"
		if r.ServiceTime > 0 {
			service = " (from serviceTime)"
		}
	}
	if r.startup.measured == 0 {
		startup = " (from startupTime)"
	}
	text := "a request runs for " + brief(duration(m.service)) + service + " and may wait " + brief(duration(m.slack))
	if r.learned.feedback.strain >= 0.1 && !m.unreachable {
		text += " (shortened after recent misses)"
	}
	text += "; a pod starts in " + brief(r.startupTime()) + startup
	if m.slots < r.Concurrency {
		text += "; a replica fills at " + count(math.Round(m.slots)) + " requests"
	}
	return text
}

func clamp(value, low, high float64) float64 { return min(max(value, low), high) }

// duration stops at a year, so that absurd readings cannot overflow it.
func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, 365*24*3600) * float64(time.Second))
}
