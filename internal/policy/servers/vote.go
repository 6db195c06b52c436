package servers

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
)

// Propose divides a model server's load by what one replica can serve.
func (f *Findings) Propose(in plan.Input, p *plan.Plan) {
	span := sample{config: in.Config}.duration
	p.SettleTime = max(p.Cooldown, span(latelyWindows))
	idleAfter := span(1)
	if in.Config.LearnsCooldown {
		p.Cooldown, p.StartsLapseAfter = in.Startup.Time+span(roundWindows), span(shortWindows)
		idleAfter = p.Cooldown
	}
	isIdle := in.Queue.IsIdle() && (f.silence >= idleAfter || !in.Standing.Awake)
	if isIdle && in.Config.LearnsCooldown {
		// There has been no request for a whole cooldown, so do not wait a second one.
		p.Cooldown = 0
	}

	switch {
	case !in.Queue.HasValue() && in.Queue.State == signal.Unknown:
		p.Add(plan.Abstain(plan.Queue, in.Queue.Cause))
	case isIdle:
		p.Add(f.idleVote(in))
	case f.Learned:
		p.Add(f.vote(in))
	default:
		p.Add(f.learningVote(in))
	}
	p.Outlook = f.outlook
	if !isIdle {
		p.Occupied = 1
	}
	if !isIdle && f.Learned {
		p.Occupied = max(estimate.ReplicasFor(f.Load.Expected, f.Capacity.Rate), 1)
	}
	p.Add(plan.Abstain(plan.Latency, f.describeMisses(in.Config)))
	p.Warnings = append(p.Warnings, f.warnings(in.Config)...)
	p.TargetUnreachable = f.Unreachable != [objectives]bool{}
}

// idleVote keeps one replica unless something upstream can wake the workload.
func (f *Findings) idleVote(in plan.Input) plan.Vote {
	vote := plan.Vote{Signal: plan.Queue, Reason: "there is no work"}
	if !in.Standing.Awake {
		return vote
	}
	vote.Reason = "there has been no request for " + words.Duration(f.silence.Truncate(time.Second))
	if !in.Config.Traits.WaitsUpstream {
		vote.Replicas = 1
		vote.Reason += ", and one replica stays, since only a pod can show the next one"
	}
	return vote
}

// learningVote keeps the fleet, and adds to it only for a queue that stands.
func (f *Findings) learningVote(in plan.Input) plan.Vote {
	if f.backlog.stands {
		guess := f.vote(in)
		guess.Reason += fmt.Sprintf(", guessing %g a second for a replica", guessedRate)
		if most := max(mostGuessedReplicas, 2*in.Fleet.Ready); guess.Replicas > most {
			guess.Replicas = most
			guess.Reason += fmt.Sprintf(", which buys %d at most", most)
		}
		return guess
	}
	return plan.Vote{
		Signal: plan.Queue, Replicas: max(min(in.Fleet.Current, in.Fleet.Serving()), 1),
		Reason: words.Queue(in.Queue) + ": the fleet stays as it is until it is known what a replica can serve",
	}
}

func (f *Findings) vote(in plan.Input) plan.Vote {
	load, serving := f.Load.Expected, in.Fleet.Serving()
	reason := words.Rate(load) + " requests a second expected"
	if inSurge := (f.Load.settled + f.Load.Surge) / surgeStretch; f.Load.Surge > 0 && inSurge > load {
		load, reason = inSurge, "the load and room for a surge of "+words.Rate(f.Load.Surge)+" requests a second"
	}
	if held := f.backlog.held; f.backlog.stands && held >= 1 {
		// New pods come one start late, so it would gain little to catch up faster than that.
		clearing := max(in.Startup.Time, in.Config.Latency.Window)
		load += held / clearing.Seconds()
		reason += fmt.Sprintf(" and %.0f to catch up on in %s", held, words.Duration(clearing))
	}
	need := load / f.Capacity.Rate
	reason = fmt.Sprintf("%s: %s need %.1f", words.Queue(in.Queue), reason, need)
	// What the pods hold shows at once what the tokens do not, such as longer replies or a slower model.
	crowding := f.crowding
	if slices.Max(f.missing[:]) <= in.Config.Latency.MissShare() {
		// A gauge may be stuck, and would then grow with the fleet. Only misses bear out more than a step.
		crowding = min(crowding, trialStep*need)
	}
	if crowding > max(need, 1) {
		need, reason = crowding, fmt.Sprintf("%s, but the requests in the pods fill %.1f", reason, crowding)
	}
	replicas := wholeReplicas(need, in.Fleet.Current)

	if least := plan.SmallestStepUp(serving); f.backlog.stands && replicas < least {
		replicas, reason = least, reason+", but a queue stands before every pod"
	}
	if most := max(int(math.Round(f.inHand)), serving, 1); replicas > most {
		replicas, reason = most, reason+", but there are too few requests for more replicas"
	}
	// However many pods are unused, one is made up for. A balancer may leave out each new one too, and each may hang.
	broken := min(f.hung, replicas)
	if slices.ContainsFunc(f.odd, func(p oddPod) bool { return p.kind == unused }) {
		broken++
	}
	if broken > 0 {
		replicas, reason = replicas+broken, reason+", and "+words.Counted(broken, "more pod")+" for what serves nothing"
	}
	return plan.Vote{Signal: plan.Queue, Replicas: replicas, Reason: reason}
}

// wholeReplicas rounds towards the present count, so that a need near a whole number starts no pod twice.
func wholeReplicas(need float64, current int) int {
	replicas := estimate.ReplicasFor(need, 1+roundingSlack)
	switch {
	case replicas < current:
		replicas = min(estimate.ReplicasFor(need*(1+roundingSlack), 1), current)
	case replicas > current:
		replicas = max(replicas, plan.SmallestStepUp(current))
	}
	return max(replicas, 1)
}
