package servers

import (
	"fmt"
	"math"
	"strings"

	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/trigger"
)

var objectiveNames = [...]string{FirstToken: "first token", PerToken: "time per token", WholeRequest: "whole request"}

// Key is the trigger key that sets an objective's target.
func (o Objective) Key(config *trigger.Scaling) string {
	switch {
	case config.Sizing == trigger.ServerSizing:
		return "latencyTarget"
	case o == FirstToken:
		return "firstTokenTarget"
	}
	return "perTokenTarget"
}

// describeMisses is why latency casts no vote of its own.
func (f *Findings) describeMisses(config *trigger.Scaling) string {
	if f.Recent == (Latencies{}) {
		return "too few requests have been seen"
	}
	var parts []string
	for o, target := range TargetsOf(config) {
		if target == 0 {
			continue
		}
		part := fmt.Sprintf("%.1f%% miss %s for the %s", 100*f.missing[o], words.Duration(target), objectiveNames[o])
		switch {
		case f.Unreachable[o] && Objective(o) == FirstToken:
			part += fmt.Sprintf(" (an empty server would too, with a prompt of over about %.0f tokens)", 100*math.Ceil(f.longestPrompt/100))
		case f.Unreachable[o]:
			part += " (an empty server would too)"
		case f.perTokenIsEstimated && Objective(o) == PerToken:
			part += " (estimated from the pods' means)"
		}
		parts = append(parts, part)
	}
	return "it sets what a replica can serve; of the latest requests, " + strings.Join(parts, " and ")
}

// Describe says what a replica can serve, which limit binds, and the load now.
func (f *Findings) Describe() string {
	if !f.Learned {
		return "too few requests have been served to know what a replica can serve"
	}
	request := f.Request
	text := fmt.Sprintf("a replica can serve %s requests a second of %.0f prompt and %.0f output tokens",
		words.Rate(f.Capacity.Rate), request.Prompt, request.Output)
	if request.HitRate >= 0.005 {
		text += fmt.Sprintf(", with %.0f%% of the prompt cached", 100*request.HitRate)
	}
	return text + ", limited by " + f.Capacity.describeLimit() + "; the load is " + words.Rate(f.Load.Now) + " a second"
}

func (c Capacity) describeLimit() string {
	switch c.Limit {
	case LimitLatency:
		return "the target for the " + objectiveNames[c.Objective]
	case LimitCache:
		return "the KV cache"
	case LimitSlots:
		return fmt.Sprintf("its %.0f slots (max-num-seqs)", c.slots)
	case LimitUntried:
		return "caution, since no pod has yet served much more"
	case LimitConcurrency:
		return "concurrency " + words.Count(c.slots)
	case LimitUnreachable:
		return "a default, since a target cannot be met"
	default:
		return "compute"
	}
}

var oddWarnings = [...]string{
	hot: " holds far more requests than the other pods, and new pods cannot take its queue, so none is added for it: " +
		"check the balancer's session affinity, long-lived connections and that pod's GPU",
	slow: " is too slow for perTokenTarget even when empty, so no replica is added for it: check that pod's GPU",
	unused: " serves nothing while the other pods are busy: check that its engine has not hung, " +
		"and that the balancer sends it requests",
}

// warnings have no figures, so that their text stays the same while a problem lasts.
func (f *Findings) warnings(config *trigger.Scaling) (warnings []string) {
	for o := range objectives {
		if f.Unreachable[o] {
			warnings = append(warnings, o.Key(config)+" cannot be met, since an empty server would miss it too, "+
				"and no replica is added for it: raise it, lower latencyPercentile, or use a faster model or GPU")
		}
	}
	if f.Capacity.isAtFloor {
		warnings = append(warnings, f.Capacity.Objective.Key(config)+" is missed on replicas that are nearly empty, "+
			"and no more are added for it: raise it, or lower latencyPercentile")
	}
	if f.refusesRoom {
		warnings = append(warnings, plan.WarnBursts)
	}
	var isNamed [len(oddWarnings)]bool
	for _, p := range f.odd {
		if !isNamed[p.kind] {
			warnings, isNamed[p.kind] = append(warnings, p.name+oddWarnings[p.kind]), true
		}
	}
	return warnings
}
