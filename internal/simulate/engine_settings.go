package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/trigger"
)

// defaultEngineKEDATarget is a guess of the kind that people start from.
const defaultEngineKEDATarget = 32

// DefaultSharedPrompts is how many prompts the requests that share one choose from.
const DefaultSharedPrompts = 8

// EngineSettings turn the pods into model servers, each with a queue of its own.
type EngineSettings struct {
	// Engine is nil for workers on one shared queue. Its slots are the settings' Concurrency.
	Engine *engine.Spec
	// With neither of these targets, the settings' Target is for the whole request.
	FirstTokenTarget, PerTokenTarget time.Duration

	Balancer Balancer
	// PinnedShare of the requests go to the oldest pod, whatever the balancer.
	PinnedShare float64
	// PrefixHitRates are the shares of requests that have one of SharedPrompts, at evenly spaced moments of the run.
	// A pod computes each of those once.
	PrefixHitRates []float64
	SharedPrompts  int
	// HidesPrefixHits imitates a server that counts cached prompt tokens like any other.
	HidesPrefixHits bool
	// ClientTimeout, if set, is how long a client waits for its first token.
	ClientTimeout time.Duration
}

func (s *EngineSettings) hasTokenTargets() bool {
	return s.FirstTokenTarget > 0 || s.PerTokenTarget > 0
}

// prefixHitRate gives the rate when a share of the run is over.
func (s *EngineSettings) prefixHitRate(done float64) float64 {
	rates := s.PrefixHitRates
	if len(rates) == 0 {
		return 0
	}
	position := min(done, 1) * float64(len(rates)-1)
	left := int(position)
	right := min(left+1, len(rates)-1)
	return rates[left] + (position-float64(left))*(rates[right]-rates[left])
}

// lacksPerTokenHistogram imitates SGLang, which times single tokens and not each request's mean.
func (s *Settings) lacksPerTokenHistogram() bool {
	return strings.EqualFold(s.Trigger.Public["podServer"], "sglang")
}

func (s *Settings) checkEngine(require func(ok bool, format string, args ...any)) {
	if s.Engine == nil {
		isUnused := !s.hasTokenTargets() && s.Balancer == "" && s.PinnedShare == 0 && s.PrefixHitRates == nil &&
			s.SharedPrompts == 0 && s.ClientTimeout == 0
		require(isUnused, "token targets, --balancer, --pinned-share, --prefix-hit-rate, --shared-prompts "+
			"and --client-timeout are for model servers: give --engine, such as --engine %s", engine.Names()[0])
		return
	}
	isShare := func(value float64) bool { return value >= 0 && value <= 1 }
	isTarget := func(target time.Duration) bool {
		return target == 0 || target >= time.Millisecond && target <= time.Hour
	}
	require(isTarget(s.FirstTokenTarget), "--first-token-target must be from 1ms to 1h, such as 2s")
	require(isTarget(s.PerTokenTarget), "--per-token-target must be from 1ms to 1h, such as 50ms")
	require(s.Balancer == "" || slices.Contains(Balancers(), s.Balancer),
		"--balancer %q: choose %s", s.Balancer, trigger.Alternatives(Balancers(), ""))
	require(isShare(s.PinnedShare), "--pinned-share must be from 0 to 1, such as 0.3")
	require(!slices.ContainsFunc(s.PrefixHitRates, func(rate float64) bool { return !isShare(rate) }),
		"--prefix-hit-rate takes shares from 0 to 1, such as 0.2,0.7")
	require(s.SharedPrompts >= 0, "--shared-prompts must be at least 1")
	require(s.SharedPrompts == 0 || s.PrefixHitRates != nil,
		"--shared-prompts needs the share of requests that have one: give --prefix-hit-rate")
	require(isTarget(s.ClientTimeout), "--client-timeout must be from 1ms to 1h, such as 30s")
	require(s.Slowdown == 1, "--engine says how requests slow down: remove --batch-slowdown")
}

// completeEngine gives the engine its slots, and its cache unless it brings its own.
func (s *Settings) completeEngine() {
	spec := *s.Engine
	s.CacheTokens = cmp.Or(s.CacheTokens, spec.CacheTokens)
	spec.Slots, spec.CacheTokens = s.Concurrency, s.CacheTokens
	spec.Patience = s.ClientTimeout.Seconds()
	s.Engine = &spec
}

// engineKeys returns the trigger that a user would write. It gives the targets and nothing of the engine,
// unless the given keys ask for a kind of sizing that needs more.
func (s *Settings) engineKeys(given map[string]string) map[string]string {
	keys := map[string]string{"queueSource": "pods"}
	if s.MinReplicas == 0 {
		keys["queueSource"] = "gateway,pods"
	}
	switch {
	case given["queueTarget"] != "":
	case given["latencyTarget"] != "" || !s.hasTokenTargets():
		keys["latencyTarget"], keys["concurrency"] = s.Target.String(), strconv.Itoa(s.Concurrency)
	default:
		if s.FirstTokenTarget > 0 {
			keys["firstTokenTarget"] = s.FirstTokenTarget.String()
		}
		if s.PerTokenTarget > 0 {
			keys["perTokenTarget"] = s.PerTokenTarget.String()
		}
	}
	return keys
}

// Policies lists those that can run under the settings.
func (s *Settings) Policies() []Policy {
	policies := Policies()
	if s.Engine != nil {
		policies = slices.DeleteFunc(EnginePolicies(), func(p Policy) bool { return p == LLMD && !s.hasTokenTargets() })
	}
	if s.Cron != nil {
		policies = append(policies, Cron)
	}
	return policies
}

// CheckPolicy says why a policy cannot run under the settings.
func (s *Settings) CheckPolicy(policy Policy) error {
	switch {
	case slices.Contains(s.Policies(), policy):
		return nil
	case policy == Cron:
		return errors.New("--policy cron needs a schedule, such as --cron 8h50m-10h=7")
	case policy == LLMD:
		return errors.New("--policy llmd needs --engine, with --first-token-target or --per-token-target")
	}
	return fmt.Errorf("--policy %q: choose from %s", policy, trigger.Alternatives(s.Policies(), ""))
}

var errNoTokens = errors.New("--engine needs each request's tokens, and the trace has none: " +
	"name its columns with --input-tokens-column and --output-tokens-column")

func hasTokens(requests []trace.Request) bool {
	return slices.ContainsFunc(requests, func(request trace.Request) bool { return request.InputTokens+request.OutputTokens > 0 })
}
