package servers

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/servers/engines"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
)

// These are the tuning numbers of the planner for model servers. Spans are in latency windows.
const (
	// A vote is remembered for one start-up time and holdWindows more.
	holdWindows = 2
	// settleWindows is how long a fleet that was found running is watched before it may shrink.
	settleWindows = 5
	// A fleet may be roundingSlack too small before it grows, and must be shrinkMargin too large before it shrinks.
	roundingSlack, shrinkMargin = 0.09, 0.06
	// From a shortfall of stepUpFrom, the vote is made large enough for the HPA to act on.
	stepUpFrom = 1.05
	// Guessed prices may be ten times too high for a small model. They buy mostGuessedReplicas, or double the fleet.
	mostGuessedReplicas = 16
)

// Propose divides a model server's load by what one replica can serve.
func (f *Findings) Propose(shared plan.Input, p *plan.Plan) {
	in := input{shared, f}
	window := in.Config.Latency.Window
	p.SettleTime = max(p.Cooldown, settleWindows*window)
	idleAfter := window
	if in.Config.LearnsCooldown {
		p.Cooldown = in.Startup.Time + holdWindows*window
		idleAfter = p.Cooldown
	}
	isIdle := in.Queue.IsIdle() && (in.Servers.Silence >= idleAfter || !in.Standing.Awake)
	if isIdle && in.Config.LearnsCooldown {
		// There has been no request for a whole cooldown, so do not wait a second one.
		p.Cooldown = 0
	}

	switch {
	case !in.Queue.HasValue() && in.Queue.State == signal.Unknown:
		p.Add(plan.Abstain(plan.Queue, in.Queue.Cause))
	case isIdle:
		p.Add(idleServersVote(in))
	case in.Servers.Learned:
		p.Add(serversVote(in))
	default:
		p.Add(learningVote(in))
	}
	p.Add(plan.Abstain(plan.Latency, describeLatencies(in)))
	p.Warnings = append(p.Warnings, serverWarnings(in)...)
	p.TargetUnreachable = in.Servers.OnEmptyServer != engines.Latencies{}
}

// idleServersVote keeps one replica unless something upstream can wake the workload.
func idleServersVote(in input) plan.Vote {
	vote := plan.Vote{Signal: plan.Queue, Reason: "there is no work"}
	if !in.Standing.Awake {
		return vote
	}
	vote.Reason = "there has been no request for " + words.Duration(in.Servers.Silence.Truncate(time.Second))
	if !in.Config.Traits.WaitsUpstream {
		vote.Replicas = 1
		vote.Reason += ", and one replica stays, since only a pod can show the next one"
	}
	return vote
}

// learningVote keeps the fleet, and adds to it only for requests that are seen to wait.
func learningVote(in input) plan.Vote {
	vote := plan.Vote{
		Signal: plan.Queue, Replicas: max(in.Fleet.Current, 1),
		Reason: words.Queue(in.Queue) + ": the fleet stays as it is until it is known what a replica can serve",
	}
	hasStandingQueue := in.Servers.QueuedFor >= in.Config.Latency.Window/2
	isShort := hasStandingQueue || in.Servers.Held > 0 && in.Fleet.Ready == 0
	if !isShort {
		return vote
	}
	guess := serversVote(in)
	guess.Reason += ", which is a guess"
	if most := max(mostGuessedReplicas, 2*in.Fleet.Ready); guess.Replicas > most {
		guess.Replicas = most
		guess.Reason += fmt.Sprintf(" and so buys %d at most", most)
	}
	if guess.Replicas >= vote.Replicas {
		return guess
	}
	return vote
}

func serversVote(in input) plan.Vote {
	s := in.Servers
	load, capacity := s.Load, s.Capacity
	perSecond := func(busy float64) string { return words.Rate(s.RequestRate(busy)) }

	// New pods come one start late, so it would gain little to catch up on held requests faster than that.
	backlog, clearing := s.Held, max(in.Startup.Time, in.Config.Latency.Window)
	need := (load.Expected + backlog*s.Prices.Of(load.Request)/clearing.Seconds()) / capacity.Busy
	reason := perSecond(load.Expected) + " requests a second expected"
	if backlog >= 1 {
		reason += fmt.Sprintf(" and %.0f to catch up on in %s", backlog, words.Duration(clearing))
	}
	reason += ", at " + perSecond(capacity.Busy) + " a replica"

	if inSurge := (load.Now + load.Surge) / capacity.SurgeBusy; load.Surge > 0 && inSurge > need {
		need = inSurge
		reason = fmt.Sprintf("%s requests a second and room for a surge of %s more, at %s a replica",
			perSecond(load.Now), perSecond(load.Surge), perSecond(capacity.SurgeBusy))
	}
	reason = fmt.Sprintf("%s: %s, need %.1f", words.Queue(in.Queue), reason, need)
	return plan.Vote{Signal: plan.Queue, Replicas: wholeReplicas(need, in.Fleet.Current), Reason: reason}
}

// wholeReplicas rounds towards the present count, so that a need near a whole number starts no pod twice.
func wholeReplicas(need float64, current int) int {
	replicas := estimate.ReplicasFor(need, 1+roundingSlack)
	switch {
	case replicas < current:
		replicas = min(int(math.Ceil(need*(1+shrinkMargin))), current)
	case need > stepUpFrom*float64(current):
		replicas = max(replicas, plan.SmallestStepUp(current))
	}
	return max(replicas, 1)
}
