// Package simulate replays requests through the policy and through other autoscalers, with KEDA, the
// HPA and cold starts modelled.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// Policy names a way to scale.
type Policy string

// The policies.
const (
	Inferscale  Policy = "inferscale"
	KEDA        Policy = "keda"
	Cron        Policy = "cron"
	RuleOfThumb Policy = "rule-of-thumb"
	CPU         Policy = "cpu"
	Knative     Policy = "knative"
	LLMD        Policy = "llmd"
	Static      Policy = "static"
)

// EnginePolicies lists those for model servers.
func EnginePolicies() []Policy { return []Policy{Inferscale, KEDA, LLMD, Static} }

// Policies lists those for workers on one queue.
func Policies() []Policy { return []Policy{Inferscale, KEDA, RuleOfThumb, CPU, Knative, Static} }

const (
	// DefaultPercentile is that of latencyPercentile.
	DefaultPercentile = 99
	// Goal is the attainment that it asks for.
	Goal = 0.99
	// overtime ends a run whose requests are never served, such as a few below activationQueueDepth.
	overtime = 7 * 24 * time.Hour
)

// Replay is requests, in order of arrival, and configured settings to run them under.
type Replay struct {
	Requests []trace.Request
	// Assumptions were made in reading the requests.
	Assumptions []trace.Assumption
	Settings    Settings
	// Progress, if set, is told now and then what share of a run is done.
	Progress func(done float64)
	// Watch, if set, is told now and then what a run has wasted and missed. An error ends the run.
	Watch func(idleGPUHours float64, late int) error
}

// loop is a controller that acts once a period. Loops that are due together run in order.
type loop struct {
	period time.Duration
	run    func()
	due    time.Duration
	// isAtRest reports whether the loop will do nothing until a request comes, when nothing has happened for
	// lullMargin and some time more. It is nil for a loop that always rests by then.
	isAtRest func(quiet time.Duration) bool
	// restsUntil, if set, is when the loop may act with no request.
	restsUntil func() time.Duration
}

// Run replays the requests under one policy. The same replay always gives the same result.
func (r Replay) Run(ctx context.Context, policy Policy) (Result, error) {
	if len(r.Requests) == 0 {
		return Result{}, errors.New("there are no requests to replay")
	}
	for _, period := range r.Settings.periods() {
		if span := r.span(); span/period.value > maxTicks {
			return Result{}, fmt.Errorf("%s %s over %s is more than %d steps: raise it, or shorten the trace",
				period.flag, period.value, span.Round(time.Second), maxTicks)
		}
	}
	if err := r.Settings.CheckPolicy(policy); err != nil {
		return Result{}, err
	}
	if r.Settings.Engine != nil && !hasTokens(r.Requests) {
		return Result{}, errNoTokens
	}
	switch policy {
	case Static:
		return r.smallestFleet(ctx)
	case RuleOfThumb:
		result, err := r.RunKEDA(ctx, r.ruleOfThumb())
		result.Policy = RuleOfThumb
		return result, err
	default:
		m := r.start()
		return r.play(ctx, policy, m, m.loops(policy))
	}
}

// RunKEDA replays the requests under KEDA, set up in some other way than by default.
func (r Replay) RunKEDA(ctx context.Context, setup KEDASetup) (Result, error) {
	r.Settings.MinReplicas = max(r.Settings.MinReplicas, setup.MinReplicas)
	m := r.start()
	return r.play(ctx, KEDA, m, setup.loops(m.pool()))
}

// RunKnative does the same for Knative.
func (r Replay) RunKnative(ctx context.Context, setup KnativeSetup) (Result, error) {
	r.Settings.MinReplicas = max(r.Settings.MinReplicas, setup.MinReplicas)
	m := r.start()
	return r.play(ctx, Knative, m, setup.loops(m.pool()))
}

func (r Replay) start() model {
	m := r.newModel(r.Settings.InitialReplicas)
	m.pool().scaleTo(max(r.Settings.InitialReplicas, r.Settings.MinReplicas))
	return m
}

// model is a way in which pods serve requests: a cluster with its one queue, or an engineCluster.
type model interface {
	pool() *cluster
	loops(Policy) []loop
	runTo(moment float64) bool
	summarize(Policy) Result
	// tokenLatency is of a range of the requests.
	tokenLatency(from, to int) TokenLatency
}

func (r Replay) newModel(replicas int) model {
	if r.Settings.Engine != nil {
		return newEngineCluster(&r, replicas)
	}
	return newCluster(&r.Settings, r.Requests, replicas)
}

func (c *cluster) pool() *cluster                     { return c }
func (c *cluster) tokenLatency(int, int) TokenLatency { return TokenLatency{} }

func (c *cluster) loops(policy Policy) []loop {
	switch policy {
	case Inferscale:
		return newScaler(c).loops()
	case KEDA:
		return kedaLoops(c, nil)
	case Cron:
		return kedaLoops(c, c.settings.Cron)
	case CPU:
		return cpuLoops(c, defaultTargetCPU, hpaWindow)
	case Knative:
		return knativeLoops(c)
	default:
		return nil
	}
}

// span is the least that a run can last.
func (r Replay) span() time.Duration {
	span := max(r.Settings.Until, time.Second)
	for _, request := range r.Requests {
		span = max(span, seconds(request.Arrival+request.Duration))
	}
	return span
}

func (r Replay) play(ctx context.Context, policy Policy, m model, loops []loop) (Result, error) {
	c, span := m.pool(), r.span()
	limit := span + overtime
	for _, l := range loops {
		// The comparison divides, since maxTicks of a period above three minutes overflow a Duration.
		if l.period <= overtime/maxTicks {
			limit = min(limit, span+l.period*maxTicks)
		}
	}
	recorder, lull, controllers := recorder{cluster: c}, lull{cluster: c}, len(loops)
	loops = append(loops, loop{period: span / timelineIntervals, run: func() {
		recorder.record()
		if r.Progress != nil {
			r.Progress(min(c.now/span.Seconds(), 1))
		}
	}})
	for {
		next := &loops[0]
		for i := range loops {
			if loops[i].due < next.due {
				next = &loops[i]
			}
		}
		if next.due > limit || !m.runTo(next.due.Seconds()) {
			break
		}
		now := next.due
		next.run()
		next.due += next.period
		if next != &loops[controllers] {
			lull.skip(loops[:controllers], now)
			continue
		}
		if err := r.causeToStop(ctx, c); err != nil {
			return Result{}, err
		}
		// A run that overshoots its span is recorded ever more coarsely.
		next.period = max(next.period, next.due/timelineIntervals)
	}
	result := m.summarize(policy)
	result.Timeline = recorder.finish(m)
	return result, nil
}

func (r Replay) causeToStop(ctx context.Context, c *cluster) error {
	if r.Watch == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return r.Watch(c.idleGPUHours(), c.late)
}
