package plan

import (
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
)

// These are the tuning numbers of learned sizing. docs/learned-sizing.md has the rule, and says how they
// were fitted. Times are in seconds, and loads in requests that run at once.
const (
	// keepRounding keeps a replica that recent arrivals would fill to three quarters.
	keepRounding = 0.25

	// A backlog is to be cleared within a pod's start and two thirds of the slack.
	backlogSlackThirds = 2
	// Once the wait is lateTargetShare of the target, and new pods come too late, requests are missing.
	lateTargetShare = 0.4
	// The most urgent request always gets a pod's start and a sixth of the slack, since nothing is faster.
	deadlineSlackDivisor = 6

	// Headroom covers patientLoadShare of the load where requests can wait for long, and all of it where
	// they cannot wait at all.
	patientLoadShare = 0.7
	// swingDeviations is how many standard deviations of random arrivals it covers in that last case.
	swingDeviations = 3.5
	// Headroom is capped at demandCap times the work that is seen, plus demandCapDeviations.
	demandCap, demandCapDeviations = 2, 3
	// pressureHeadroom is the share that it grows by at the highest miss pressure.
	pressureHeadroom = 0.4
	// spareReplicas is added before rounding down: between a half and one and a half to spare.
	spareReplicas = 1.5
)

const warnUnreachable = "latencyTarget is below the service time, so no number of replicas can meet it and none is " +
	"added for it: raise the target, or lower concurrency if requests slow down as a replica fills"

// learnedPlanner asks for the fewest replicas that start the work in time.
type learnedPlanner struct {
	// urgent is the waiting request that takes the most replicas to start in time.
	urgent waitingRequest
	// These hold hundredths: of the slots that load called for, and of the replicas whose KV cache it filled.
	headroomPeaks, cachePeaks estimate.Peaks
	batching                  batching
}

func (l *learnedPlanner) propose(in input, memoryIsMuted bool, p *Plan) {
	m := in.Work.Model
	l.urgent.advance(in)
	l.batching.learn(in)
	p.add(l.queueVote(in, memoryIsMuted))
	l.batching.vote(in, p)

	p.Learned = &Learned{model: m, startup: in.Startup, fillsEarly: m.Slots < in.config.Concurrency}
	if m.Unreachable {
		p.TargetUnreachable = true
		p.Warnings = append(p.Warnings, warnUnreachable)
	}

	if in.config.LearnsCooldown {
		l.proposeTiming(in, p)
	}
	if in.config.LearnsCooldown && !m.Unreachable {
		p.Headroom = l.recentHeadroom(in)
		p.KeepWarm = m.Startup > m.LongestWait()
	} else {
		l.headroomPeaks = nil
	}
}

// proposeTiming takes the place of scaleDownCooldown.
func (l *learnedPlanner) proposeTiming(in input, p *Plan) {
	m := in.Work.Model
	if in.config.Memory.On || l.batching.isRelieving() {
		// One step down must show in the readings before the next is taken.
		p.Cooldown = in.config.Latency.Window
	}
	// The load must be known, and where a cold start does not fit, its peaks too.
	p.SettleTime = max(p.Cooldown, estimate.Duration(m.RecentSpan()+m.Exposure*estimate.PeakMemory.Seconds()))
}

// highest is the largest of several proposals, with the reason of the first that reached it.
type highest struct {
	replicas int
	reason   string
}

func (h *highest) consider(replicas float64, reason string) {
	if count := int(min(replicas, estimate.MaxReplicas)); count > h.replicas {
		h.replicas, h.reason = count, reason
	}
}

func (l *learnedPlanner) queueVote(in input, memoryIsMuted bool) Vote {
	q, work, m := in.Queue, &in.Work, in.Work.Model
	if !q.HasValue() {
		return abstain(Queue, q.Cause)
	}
	isIdle := q.Demand() == 0 && !q.Moved()
	if isIdle && (!in.standing.Awake || !in.config.LearnsCooldown) {
		return Vote{Signal: Queue, Reason: "there is no work"}
	}

	current := float64(in.Fleet.Current)
	// No term asks for more replicas than there is work to fill.
	fillable := float64(estimate.ReplicasFor(q.Waiting+work.Running, m.Slots))
	hasWork := "there is work for that many"
	if q.Demand() == 0 {
		hasWork = "work that left the queue may still run"
	}
	keptBusy := math.Floor(work.Arrivals.Recent*m.Service/m.Slots + keepRounding)
	l.urgent.choose(in)
	inTime := math.Ceil(max(backlogReplicas(in), l.urgent.deadlineReplicas(in)))

	best := highest{reason: "no replica is needed"}
	// A replica that has work wastes nothing, and stopping it may cost another cold start.
	best.consider(min(fillable, current), hasWork)
	best.consider(min(keptBusy, current), "recent arrivals would keep that many busy")
	best.consider(min(inTime, fillable), "that many start the waiting work in time")
	best.consider(min(fillable, 1), hasWork)
	if q.Moved() {
		best.consider(1, cameAndWent)
	}
	// Headroom is held for long, so it is never bought on a guess at the service time.
	if in.standing.Awake && m.ServiceBasis != estimate.Guessed && !m.Unreachable {
		best.consider(l.recordHeadroom(in),
			"that many leave headroom, since a cold start takes longer than work may wait")
	}
	best.consider(l.recordCacheUse(in, memoryIsMuted), "fewer would not hold the KV cache that recent peaks filled")
	return Vote{Signal: Queue, Replicas: best.replicas, Reason: words.Queue(q) + ": " + best.reason}
}
