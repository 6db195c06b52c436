package queue

import (
	"fmt"
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// guessedReplicas start work at once while nothing shows how long requests run.
	guessedReplicas = 4
	// keepRounding keeps a replica that recent arrivals would fill to three quarters.
	keepRounding = 0.25
)

const warnUnreachable = "latencyTarget is below the service time, so no number of replicas can meet it and none is " +
	"added for it: raise the target, or lower concurrency if requests slow down as a replica fills"

func (s *Learned) vote(config Config, in input, memoryIsMuted bool, p *plan.Plan) {
	m := in.Work.Model
	s.urgent.advance(in)
	s.batching.learn(in)
	vote, t := s.queueVote(in, memoryIsMuted)
	p.Add(vote)
	p.Occupied = max(t.keptBusy, t.fillable)
	if in.Queue.Waiting > 0 {
		// Every pod is then busy, spares too. Counting them would call for more spares.
		p.Occupied = max(t.inTime, t.first)
	}
	s.batching.vote(in, p)

	p.UnseenUntil = in.Work.UnseenUntil
	if m.Unreachable {
		p.TargetUnreachable = true
		p.Warnings = append(p.Warnings, warnUnreachable)
	}

	if in.Config.LearnsCooldown {
		s.proposeTiming(in, p)
	}
	s.reserve(config, in, t.headroom.replicas, p)
}

// reserve keeps idle replicas for work that new pods would come too late for. needed is the present headroom.
func (s *Learned) reserve(config Config, in input, needed int, p *plan.Plan) {
	m, spare := &in.Work.Model, in.Config.Spare
	if in.Work.WasRead {
		s.idle.update(in, budgetKept(config, in.Work.Flow))
	}
	if !in.Config.LearnsCooldown || m.Unreachable || in.Unhelped.Replicas > 0 || spare.IsGiven && spare.Replicas == 0 {
		s.headroom = heldHeadroom{}
		return
	}
	p.Warm = warmPod(in, s.wakes(config, in))
	if spare.IsGiven {
		return
	}
	p.Headroom = s.headroom.hold(in, needed, p.Votes[0].Replicas)
	refused := s.headroom.refused()
	isMissed := m.Budget.Spent > 2*m.Budget.Allowed+1 && s.misses.wereLately(in.Clock)
	isForeseen := in.Config.Forecast != trigger.ForecastOff && s.days.Foresees(float64(refused)*m.Slots)
	if refused > 0 && isMissed && !isForeseen {
		p.Warnings = append(p.Warnings, plan.WarnBursts)
	}
}

// proposeTiming takes the place of scaleDownCooldown.
func (s *Learned) proposeTiming(in input, p *plan.Plan) {
	m := in.Work.Model
	if in.Config.Memory.On || s.batching.isRelieving() {
		// One step down must show in the readings before the next is taken.
		p.Cooldown = in.Config.Latency.Window
	}
	// The load must be known, and where a cold start does not fit, its peaks too.
	p.SettleTime = max(p.Cooldown, estimate.Duration(m.RecentSpan()+m.Exposure*peakMemory.Seconds()))
}

// terms is the replicas that each part of the rule asks for. The highest is the vote.
type terms struct {
	// fillable is all that the work could fill, which limits what is started for it.
	fillable int
	// A replica that has work wastes nothing, and stopping it may cost another cold start.
	busy, keptBusy int
	inTime         int
	// first is asked for while there is too little to go by.
	first int
	cache int

	backlog  backlog
	headroom headroom
}

func (t *terms) highest() int {
	return max(t.busy, t.keptBusy, t.inTime, t.first, t.cache, t.headroom.replicas)
}

func (s *Learned) queueVote(in input, memoryIsMuted bool) (plan.Vote, terms) {
	q := in.Queue
	if !q.HasValue() {
		return plan.Abstain(plan.Queue, q.Cause), terms{}
	}
	isIdle := q.Demand() == 0 && !q.Moved()
	if isIdle && (!in.Standing.Awake || !in.Config.LearnsCooldown) {
		return plan.Vote{Signal: plan.Queue, Reason: "there is no work"}, terms{}
	}
	t := s.terms(in, memoryIsMuted)
	reason := words.Queue(q)
	if q.Prefetched > 0 {
		reason += ", with " + words.Count(q.Prefetched) + " of the waiting reserved by busy workers"
	}
	return plan.Vote{Signal: plan.Queue, Replicas: t.highest(), Reason: reason + ": " + t.reason(in)}, t
}

func (s *Learned) terms(in input, memoryIsMuted bool) (t terms) {
	q, m, current := in.Queue, &in.Work.Model, float64(in.Fleet.Current)
	// Work that a busy worker has prefetched waits like any other, but no other pod can take it.
	t.fillable = estimate.ReplicasFor(max(q.Waiting-q.Prefetched, 0)+in.Work.Running, m.Slots)
	t.busy = min(t.fillable, in.Fleet.Current)
	t.keptBusy = int(min(in.Work.Arrivals.Recent*m.Service/m.Slots+keepRounding, current))
	t.backlog = s.urgent.backlog(in)
	t.inTime = int(min(math.Ceil(max(t.backlog.replicas, 0)), float64(t.fillable)))
	t.cache = int(s.recordCacheUse(in, memoryIsMuted))

	isGuess := m.ServiceBasis == estimate.Guessed
	if q.Demand() > 0 || q.Moved() || t.fillable > 0 {
		t.first = 1
	}
	if isGuess {
		t.first = max(t.first, min(t.fillable, guessedReplicas))
	}
	// Headroom is held for long, so it is never bought on a guess at the service time.
	if in.Standing.Awake && !isGuess && !in.Config.Spare.IsGiven {
		t.headroom = headroomFor(in)
	}
	return t
}

// reason gives the arithmetic of the highest term.
func (t *terms) reason(in input) string {
	m, vote := &in.Work.Model, t.highest()
	if vote == 0 {
		return "no replica is needed"
	}
	fleet := words.Counted(vote, "replica") + " at " + words.Count(m.Slots) + " each"
	isForWork := t.fillable > 0 && vote == max(t.busy, t.inTime, t.first)
	switch {
	case isForWork:
		return t.workReason(in, vote, fleet)
	case vote == t.keptBusy:
		return fmt.Sprintf("%.3g requests a second, of %s each, keep %s busy",
			in.Work.Arrivals.Recent, inWords(m.Service), fleet)
	case vote == t.first && in.Queue.Demand() == 0:
		return plan.CameAndWent
	case vote == t.first:
		return "no new pod could take any of it"
	case vote == t.headroom.replicas:
		return t.headroom.reason(in)
	}
	return "fewer would not hold the KV cache that recent peaks filled"
}

func (t *terms) workReason(in input, vote int, fleet string) string {
	switch {
	case in.Queue.Demand() == 0:
		return "work that left the queue may still run, on " + fleet
	case vote == t.fillable:
		return "that takes " + fleet
	case in.Queue.Waiting == 0:
		return "that fills all " + fleet
	case vote > max(t.busy, t.inTime, 1):
		return fleet + " start on it, until a request has been timed"
	}
	return t.backlog.reason(in, vote)
}
