package simulate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// These tests hold the planner for model servers to its bounds, on engines, requests and routing drawn at random.

// drawn is one random set-up.
type drawn struct {
	*testing.T
	seed           int
	random         *rand.Rand
	engine         string
	balancer       Balancer
	prompt, output float64
	// saturating is about the requests a second at which one replica is fully busy.
	saturating float64
	perToken   time.Duration
}

func forRandomServers(t *testing.T, test func(drawn)) {
	t.Parallel()
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 7))
		between := func(low, high float64) float64 { return low * math.Pow(high/low, random.Float64()) }
		step, prompt, decode := between(0.008, 0.04), between(60e-6, 300e-6), between(100e-6, 600e-6)
		bend := []string{"", ",overlap", ",experts=0.0625", ",attention=2ns", ",accepted=2", ",slow=0.6"}[seed%6]
		d := drawn{
			seed: int(seed), random: random, engine: fmt.Sprintf("step=%fs,prompt=%fs,decode=%fs,cached=30ns%s", step, prompt, decode, bend),
			balancer: []Balancer{"least-request", "round-robin", "random"}[random.IntN(3)],
			prompt:   between(300, 2000), output: between(50, 400), perToken: seconds(step * between(4, 8)),
		}
		d.saturating = 1 / (d.prompt*prompt + d.output*decode)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Logf("%s, %s, %.0f and %.0f tokens, %s a token", d.engine, d.balancer, d.prompt, d.output, d.perToken)
			d.T = t
			test(d)
		})
	}
}

// traffic keeps some replicas fully busy.
func (d drawn) traffic(length time.Duration, most float64, busy func(at float64) float64) []trace.Request {
	rate := func(at float64) float64 { return busy(at) * d.saturating }
	return SyntheticChat(d.random.Uint64(), length, most*d.saturating, rate, d.prompt, d.output)
}

func (d drawn) replay(requests []trace.Request, replicas int, changes ...func(*Settings)) Replay {
	drawnSettings := func(s *Settings) {
		s.Balancer, s.FirstTokenTarget, s.PerTokenTarget = d.balancer, 5*time.Second, d.perToken
	}
	return newReplay(d.T, requests, servers(d.T, d.engine, replicas, append(changes, drawnSettings)...))
}

func TestFlatTrafficThatMeetsItsTargetsGrowsTheFleetByAStepAtMost(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const length = time.Hour
		requests := d.traffic(length, 3, steady(3))
		// This fleet meets the targets with some to spare, so it does in nearly any five minutes too.
		strict := func(s *Settings) { s.Percentile = 99.8 }
		enough := int(math.Round(mustRun(d.T, d.replay(requests, 1, strict), Static).GPUHours))
		run := runServers(d.T, d.replay(requests, enough), nil)
		run.keeps(0, length, 1, plan.SmallestStepUp(enough))
	})
}

func TestAReplicaIsNotPlannedForMuchMoreThanItHasServed(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const length, busy = time.Hour, 5
		run := runServers(d.T, d.replay(d.traffic(length, busy, steady(busy)), 20), nil)
		fewest := 20
		for at := 5 * time.Minute; at < length; at += 15 * time.Second {
			// The fleet of two minutes ago is the smallest that has been watched. The step is 1.4, and load has noise.
			fewest = min(fewest, run.at(at-2*time.Minute).Current)
			if planned, seen := run.found(at).Capacity.Rate, busy*d.saturating/float64(fewest); planned > 1.6*seen {
				d.Fatalf("at %s a replica is planned for %.2f requests a second, and has served %.2f", at, planned, seen)
			}
		}
		if fewest > 16 {
			d.Errorf("the fleet never shrank below %d", fewest)
		}
	})
}

func TestAWrongReadingIsSoonForgotten(t *testing.T) {
	faults := []func(*signal.Engine, float64){
		func(e *signal.Engine, value float64) { e.Waiting = value },
		func(e *signal.Engine, value float64) { e.Running = value },
		func(e *signal.Engine, _ float64) { e.CacheUse = 1 },
		func(e *signal.Engine, value float64) { e.PromptTokens = 1000 * value },
		func(e *signal.Engine, value float64) { e.OutputTokens = 1000 * value },
		func(e *signal.Engine, value float64) { e.Started, e.Completed = value, value },
		func(e *signal.Engine, value float64) { e.TokenGapTime = seconds(value) },
		func(e *signal.Engine, value float64) { e.FirstTokenTime = seconds(value) },
		func(e *signal.Engine, value float64) { e.TokenGaps = value },
		func(e *signal.Engine, value float64) { e.Lost = value },
		func(e *signal.Engine, _ float64) { e.Waiting = 1e12 },
	}
	forRandomServers(t, func(d drawn) {
		const length, brokenAt = 45 * time.Minute, 30 * time.Minute
		r := d.replay(d.traffic(length, 3, steady(3)), 8)
		clean := runServers(d.T, r, nil)
		least, most := math.MaxInt, 0
		for at := brokenAt; at <= length; at += 15 * time.Second {
			least, most = min(least, clean.at(at).Replicas), max(most, clean.at(at).Replicas)
		}
		fault, value := d.seed%len(faults), []float64{4000, 9e5}[d.random.IntN(2)]
		d.Logf("fault %d reads %g", fault, value)
		run := runServers(d.T, r, func(at time.Duration, o *signal.Observation) {
			if at >= brokenAt && at < brokenAt+Defaults().SampleInterval {
				faults[fault](&o.Engines.Pods[0], value)
			}
		})
		run.keeps(brokenAt, length, least*3/4, 2*most)
		run.keeps(brokenAt+10*time.Minute, length, least*3/4, most*5/4+1)
	})
}

func TestLoadIsNeverBelowWhatIsServed(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const length, busy = 40 * time.Minute, 3
		// Every pod shows a large backlog for two minutes, which is then cancelled.
		const from, to = 25 * time.Minute, 27 * time.Minute
		run := runServers(d.T, d.replay(d.traffic(length, busy, steady(busy)), 8), func(at time.Duration, o *signal.Observation) {
			for i := range o.Engines.Pods {
				if at >= from && at < to {
					o.Engines.Pods[i].Waiting += 4000
					o.Queue.Waiting += 4000
				}
			}
		})
		for at := 5 * time.Minute; at < length; at += 15 * time.Second {
			if load := run.found(at).Load.Now; load < 0.8*busy*d.saturating {
				d.Fatalf("at %s the load is %.1f a second, while %.1f are served", at, load, busy*d.saturating)
			}
		}
		before := run.at(from).Current
		run.keeps(from, length, before*3/4, before*3/2+1)
	})
}

func TestAWakeBuysNoMoreThanItsRequestsCanOccupy(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		// A busy quarter of an hour teaches the planner, and then a few requests wake the fleet.
		const wake = 40 * time.Minute
		requests, few := d.traffic(15*time.Minute, 2, steady(2)), 1+d.random.IntN(3)
		for range few {
			requests = append(requests, trace.FromTokens(wake.Seconds(), d.prompt, d.output))
		}
		toZero := func(s *Settings) { s.MinReplicas, s.Until = 0, time.Hour }
		run := runServers(d.T, d.replay(requests, 0, toZero), nil)
		run.keeps(wake-time.Minute, wake-10*time.Second, 0, 0)
		run.keeps(wake+10*time.Second, wake+time.Minute, 1, 1)
		run.keeps(wake, time.Hour, 0, few)
	})
}

func TestAStandingQueueGrowsTheFleet(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const length, rise = 30 * time.Minute, 15 * time.Minute
		busy := func(at float64) float64 { return 1 + 7*min(math.Floor(at/rise.Seconds()), 1) }
		impatient := func(s *Settings) {
			s.Concurrency, s.ClientTimeout = 64, []time.Duration{0, 4900 * time.Millisecond}[d.random.IntN(2)]
		}
		var stands []bool
		run := runServers(d.T, d.replay(d.traffic(length, 8, busy), 3, impatient), func(_ time.Duration, o *signal.Observation) {
			isShort := func(e signal.Engine) bool { return e.Waiting < 4*d.saturating }
			stands = append(stands, o.Fleet.Ready >= len(o.Engines.Pods) && !slices.ContainsFunc(o.Engines.Pods, isShort))
		})
		samples := int(35 * time.Second / Defaults().SampleInterval)
		for i := samples; i < len(stands); i++ {
			if ready := run.ready[i]; !slices.Contains(stands[i-samples:i+1], false) && run.decisions[i].Replicas <= ready {
				d.Fatalf("%d pods all queue:\n%s", ready, strings.Join(run.decisions[i].Reasons(), "\n"))
			}
		}
		fixed := 6 * mustRun(d.T, d.replay(d.traffic(10*time.Minute, 8, steady(8)), 1, impatient), Static).GPUHours
		run.keeps(rise+8*time.Minute, length, 8, int(2.5*fixed))
	})
}

func TestABurstThatHasGoneCancelsItsPods(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const length, burst = 45 * time.Minute, 30 * time.Minute
		busy := func(at float64) float64 {
			if since := at - burst.Seconds(); since >= 0 && since < 20 {
				return 12
			}
			return 2
		}
		slowStart := func(s *Settings) { s.ColdStart = 10 * time.Minute }
		run := runServers(d.T, d.replay(d.traffic(length, 12, busy), 6, slowStart), nil)
		before := run.at(burst).Current
		run.keeps(burst+7*time.Minute, length, 1, before*5/4+1)
	})
}

func TestAQuietNightCostsNoCapacity(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const evening, morning, length = 30 * time.Minute, 4 * time.Hour, 270 * time.Minute
		night := []float64{0.003, 0.03, 0.1}[d.seed%3]
		busy := func(at float64) float64 {
			if at > evening.Seconds() && at < morning.Seconds() {
				return night
			}
			return 2
		}
		run := runServers(d.T, d.replay(d.traffic(length, 2, busy), 5), nil)
		// The morning's overload is worked off by then.
		run.keeps(morning+20*time.Minute, length, 2, 2*run.at(evening).Replicas)
	})
}

func TestAStuckCacheGaugeDoesNotMultiplyTheFleet(t *testing.T) {
	forRandomServers(t, func(d drawn) {
		const stuck, length = 30 * time.Minute, 90 * time.Minute
		run := runServers(d.T, d.replay(d.traffic(length, 3, steady(3)), 8), func(at time.Duration, o *signal.Observation) {
			for i := range o.Engines.Pods {
				if at > stuck {
					o.Engines.Pods[i].CacheUse = []float64{0.6, 0.95}[d.seed%2]
				}
			}
		})
		run.keeps(stuck, length, 3, 2*run.at(stuck).Replicas+1)
	})
}

func TestRequestsThatLeaveAGatewayAreNotChargedToLaterOnes(t *testing.T) {
	var requests []trace.Request
	for i := range 600 {
		requests = append(requests, trace.FromTokens(10+float64(i)/100, 500, 200))
	}
	for i := range 900 {
		requests = append(requests, trace.FromTokens(300+float64(i), 500, 200))
	}
	impatient := func(s *Settings) { s.MinReplicas, s.ClientTimeout = 0, 100*time.Second }
	run := runServers(t, newReplay(t, requests, servers(t, "mistral24b-h100", 0, impatient)), nil)
	score := run.score()
	if ours := 1 - score.Late/score.Requests; !score.IsBound || ours < run.Attainment-0.02 || ours > run.Attainment+0.1 {
		t.Errorf("the score is %+v, and clients saw %s", score, run.Percent())
	}
}

func TestASmallFleetIsNotStuckAboveItsNeed(t *testing.T) {
	const length = 3 * time.Hour
	requests := SyntheticChat(1, length, 15, steady(15), 800, 30)
	firstTokenOnly := func(s *Settings) { s.PerTokenTarget = 0 }
	run := runServers(t, newReplay(t, requests, servers(t, "llama8b-a100", 4, firstTokenOnly)), nil)
	run.keeps(2*time.Hour, length, 1, 1)
}
