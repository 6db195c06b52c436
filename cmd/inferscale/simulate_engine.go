package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/trigger"
)

func (o *simulateOptions) registerEngine(flags *pflag.FlagSet) {
	s := &o.settings
	flags.StringVar(&o.engine, "engine", "", "make each pod a model server: "+strings.Join(engine.Names(), ", ")+
		", or costs such as step=25ms,prompt=160us,decode=37us,cached=49ns"+
		"[,overlap][,experts=0.0625][,attention=1.3ns][,accepted=3][,slow=0.55]")
	flags.Var(&o.firstTokenTargets, "first-token-target", "with --engine, the time to the first token, or several")
	flags.Var(&o.perTokenTargets, "per-token-target", "with --engine, a request's mean time per token, or several")
	flags.StringVar(&o.balancer, "balancer", "",
		"with --engine, "+trigger.Alternatives(simulate.Balancers(), "")+" (default: random)")
	flags.Float64Var(&s.PinnedShare, "pinned-share", 0,
		"with --engine, the share of requests that always go to the oldest pod")
	flags.Float64SliceVar(&s.PrefixHitRates, "prefix-hit-rate", nil,
		"with --engine, the share of requests that have a shared prompt; several, such as 0.7,0.2, are spread over the run")
	flags.IntVar(&s.SharedPrompts, "shared-prompts", 0, fmt.Sprintf(
		"with --prefix-hit-rate, how many there are; each pod computes each once (default %d)", simulate.DefaultSharedPrompts))
	flags.DurationVar(&s.ClientTimeout, "client-timeout", 0,
		"with --engine, how long a client waits for its first token before it gives up")
}

// readEngine applies the flags whose meaning depends on --engine.
func (o *simulateOptions) readEngine(flags *pflag.FlagSet) error {
	s := &o.settings
	s.FirstTokenTarget, s.PerTokenTarget = o.firstTokenTargets.longest(), o.perTokenTargets.longest()
	s.Balancer = simulate.BalancerNamed(o.balancer)
	if !flags.Changed("engine") {
		return nil
	}
	spec, err := engine.Parse(o.engine)
	if err != nil {
		return fmt.Errorf("--engine: %w", err)
	}
	s.Engine = &spec
	if !flags.Changed("concurrency") {
		s.Concurrency = spec.Slots
	}
	if flags.Changed("latency-target") && (s.FirstTokenTarget > 0 || s.PerTokenTarget > 0) {
		return errors.New("--latency-target is for whole requests, and token targets take its place: remove it")
	}
	return nil
}
