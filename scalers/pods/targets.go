package pods

import (
	"fmt"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

const firstTokenKey, perTokenKey = "firstTokenTarget", "perTokenTarget"

// readsLatencyTarget reports whether the pods' latency is read for latencyTarget, and not for token targets.
func readsLatencyTarget(p *trigger.Parser) bool {
	hasTokenTargets := p.Given(firstTokenKey, perTokenKey) || p.Failed(firstTokenKey, perTokenKey)
	return p.Config.LatencySource == name && !p.Failed("latencySource") && !hasTokenTargets
}

// validateTokenTargets refuses a target that the server has no metrics for, and names the nearest one that it has.
func validateTokenTargets(p *trigger.Parser, preset *modelserver.Preset) {
	const lacksTokens = " lacks the token counters and histograms that this target needs: "
	switch {
	case preset.Name == modelserver.CustomName:
		p.Forbid("a custom server"+lacksTokens+"use latencyTarget with podLatencyMetric and concurrency, "+
			"or set podServer to vllm if it exports vLLM's metrics", firstTokenKey, perTokenKey)
	case !preset.Request.Given():
		p.Forbid(preset.Title+lacksTokens+"use queueTarget, set to the server's slots", firstTokenKey, perTokenKey)
	case !preset.TakesTokenTargets():
		p.Forbid(preset.Title+lacksTokens+"use latencyTarget with concurrency, "+
			"and latencyKind firstToken if the target is for the first token", firstTokenKey, perTokenKey)
	case !preset.FirstToken.Given():
		p.Forbid(preset.Title+" exports no first-token latency: use perTokenTarget alone, "+
			"or latencyTarget with concurrency for the whole request", firstTokenKey)
	}
}

// Targets beyond these are taken to have the wrong unit.
const slowestPerToken, fastestFirstToken = time.Second, 10 * time.Millisecond

// widestBucket is the ratio of two bounds up to which the planner interpolates well. In a wider bucket, such as
// vLLM's from 1 s to 2.5 s, late requests can bunch up just beyond the target, where it takes them to be few.
const widestBucket = 1.6

func implausibleTargets(config *trigger.Config) (traps []setup.Trap) {
	const rule = "implausible-target"
	if config.Engine.PerToken > slowestPerToken {
		traps = append(traps, setup.Trap{
			Rule: rule, Key: perTokenKey, Problem: fmt.Sprintf("%s allows over %s for each token", perTokenKey, slowestPerToken),
			Consequence: "Any server meets it, so slow tokens never add a replica.",
			Fix:         "Give the time for one token, such as 50ms.",
		})
	}
	if config.Given(firstTokenKey) && config.Engine.FirstToken < fastestFirstToken {
		traps = append(traps, setup.Trap{
			Rule: rule, Key: firstTokenKey, Problem: fmt.Sprintf("%s is under %s", firstTokenKey, fastestFirstToken),
			Consequence: "Hardly any server meets it, with any number of replicas.",
			Fix:         "Give the time that a user waits for the first token, such as 2500ms.",
		})
	}
	return traps
}

// histogramTarget is a latency target, with the default buckets in which the server counts that latency.
type histogramTarget struct {
	key, boundsFlag string
	value           time.Duration
	bounds          []time.Duration
}

// targetTraps finds the targets of learned sizing that the server's default buckets cannot judge.
func (d deployment) targetTraps() (traps []setup.Trap) {
	engine, server := d.config.Engine, d.program
	firstKey := firstTokenKey
	if d.config.Sizing == trigger.ServerSizing {
		firstKey = "latencyTarget"
	}
	implausible := implausibleTargets(d.config)
	for _, target := range []histogramTarget{
		{firstKey, server.firstTokenBoundsFlag, engine.FirstToken, durations(server.firstTokenBounds)},
		{perTokenKey, "", engine.PerToken, durations(server.perTokenBounds)},
		{"latencyTarget", server.requestBoundsFlag, engine.Request, durations(server.requestBounds)},
	} {
		hasKey := func(trap setup.Trap) bool { return trap.Key == target.key }
		isJudged := target.value > 0 && len(target.bounds) > 0 && !d.Has(target.boundsFlag)
		if isJudged && !slices.ContainsFunc(implausible, hasKey) {
			traps = append(traps, target.traps(server.Title)...)
		}
	}
	return traps
}

func (t histogramTarget) traps(server string) []setup.Trap {
	trap := setup.Trap{Rule: "coarse-buckets", Key: t.key}
	next, isBound := slices.BinarySearch(t.bounds, t.value)
	switch {
	case isBound:
		return nil
	case next == 0, next == len(t.bounds):
		trap.Problem = t.key + " lies outside the bounds of " + server + "'s histogram"
		trap.Consequence = "Requests that meet it cannot be told from those that miss it."
		trap.Fix = fmt.Sprintf("Set it between %s and %s", t.bounds[0], t.bounds[len(t.bounds)-1].Round(time.Second))
	case float64(t.bounds[next]) > widestBucket*float64(t.bounds[next-1]):
		trap.Problem = t.key + " lies inside a wide bucket of " + server + "'s histogram"
		trap.Consequence = "The share of requests that miss it is an estimate, so more may miss than is allowed."
		trap.Fix = fmt.Sprintf("Set it to %s or %s", t.bounds[next-1], t.bounds[next])
	default:
		return nil
	}
	if t.boundsFlag != "" {
		trap.Fix += ", or pass " + t.boundsFlag
	}
	trap.Fix += "."
	return []setup.Trap{trap}
}
