package servers

import (
	"fmt"
	"strings"

	"github.com/inferscale/inferscale/internal/policy/servers/engines"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/trigger"
)

var objectiveNames = [...]string{
	engines.FirstToken: "first token", engines.PerToken: "time per token", engines.WholeRequest: "whole request",
}

func targetKey(in input, objective engines.Objective) string {
	switch {
	case in.Config.Sizing == trigger.ServerSizing:
		return "latencyTarget"
	case objective == engines.FirstToken:
		return "firstTokenTarget"
	}
	return "perTokenTarget"
}

// describeLatencies is why latency casts no vote of its own.
func describeLatencies(in input) string {
	s := in.Servers
	if s.Recent == (engines.Latencies{}) {
		return "too few requests have been seen"
	}
	var parts []string
	for o, target := range engines.TargetsOf(in.Config) {
		if target == 0 {
			continue
		}
		part := fmt.Sprintf("%s about %s of %s", objectiveNames[o], words.Duration(s.Recent[o]), words.Duration(target))
		if s.PerTokenIsEstimated && engines.Objective(o) == engines.PerToken {
			part += " (estimated from the pods' means)"
		}
		if s.OnEmptyServer[o] > 0 {
			part += " (" + words.Duration(s.OnEmptyServer[o]) + " on an empty server)"
		}
		parts = append(parts, part)
	}
	percentile := words.Percentile(in.Config.Latency.Percentile)
	return percentile + " " + strings.Join(parts, ", ") + ": the queue's vote allows for it"
}

// Describe says what a replica can serve, which limit binds, and the load now.
func (f *Findings) Describe() string {
	if !f.Learned {
		return "too few requests have been served to know what a replica can serve"
	}
	request := f.Load.Request
	text := fmt.Sprintf("a replica can serve %s requests a second of %.0f prompt and %.0f output tokens, limited by %s",
		words.Rate(f.RequestRate(f.Capacity.Busy)), request.Prompt, request.Output, describeLimit(f.Capacity))
	text += "; the load is " + words.Rate(f.RequestRate(f.Load.Now)) + " a second"
	if f.Hot.Name != "" {
		text += fmt.Sprintf("; %s holds %.0f requests and the others up to %.0f", f.Hot.Name, f.Hot.Requests, f.Hot.Usual)
	}
	return text
}

func describeLimit(c engines.Capacity) string {
	switch c.Limit {
	case engines.LimitLatency:
		return "the target for the " + objectiveNames[c.Objective]
	case engines.LimitCache:
		return "the KV cache"
	case engines.LimitSlots:
		return fmt.Sprintf("its %.0f slots (max-num-seqs)", c.Slots)
	case engines.LimitUntried:
		return fmt.Sprintf("caution, since no pod has yet run %.0f at once", c.Slots)
	case engines.LimitConcurrency:
		return "concurrency " + words.Count(c.Slots)
	case engines.LimitUnreachable:
		return "a default, since a target cannot be met"
	default:
		return "compute"
	}
}

// serverWarnings have no figures, so that their text stays the same while a problem lasts.
func serverWarnings(in input) (warnings []string) {
	s := in.Servers
	for o := range engines.Objective(len(s.OnEmptyServer)) {
		if s.OnEmptyServer[o] > 0 {
			warnings = append(warnings, targetKey(in, o)+" cannot be met, since an empty server would miss it too, "+
				"and no replica is added for it: raise it, lower latencyPercentile, or use a faster model or GPU")
		}
	}
	if s.Learned && s.Capacity.AtFloor {
		warnings = append(warnings, targetKey(in, s.Capacity.Objective)+" is missed on replicas that are nearly empty, "+
			"and no more are added for it: raise it, or lower latencyPercentile")
	}
	if s.Hot.Name != "" {
		warnings = append(warnings, s.Hot.Name+" holds far more requests than the other pods, and new pods cannot take "+
			"its queue, so none is added for it: check the balancer's session affinity, long-lived connections and that pod's GPU")
	}
	return warnings
}
