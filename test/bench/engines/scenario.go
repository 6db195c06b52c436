package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// The curves of real-large and real-r1 are from alibaba/ServeGen (Apache-2.0).
//
//go:embed scenarios.json
var scenariosFile []byte

// group says what a scenario is for.
type group string

const (
	// reference scenarios have figures from another simulator of the same model.
	reference  group = "reference"
	variations group = "variations"
	// bent scenarios have engines that are not linear in tokens, and costs from that other simulator.
	bent group = "bent"
	// heldOut scenarios played no part in choosing the rule or its constants.
	heldOut     group = "held out"
	unreachable group = "unreachable"
	// days last for weeks, with steps that recur or come at any time. Their costs are from the other simulator.
	days group = "days"
)

type targets struct {
	FirstTokenSeconds float64 `json:"firstTokenSeconds"`
	PerTokenSeconds   float64 `json:"perTokenSeconds"`
}

type scenario struct {
	Name    string   `json:"name"`
	Group   group    `json:"group"`
	Seed    uint64   `json:"seed"`
	Hours   float64  `json:"hours"`
	Streams []stream `json:"streams"`
	targets

	Engine           string            `json:"engine"`
	Slots            int               `json:"slots"`
	CacheTokens      int               `json:"cacheTokens"`
	HidesPrefixHits  bool              `json:"hidesPrefixHits"`
	PodServer        string            `json:"podServer"`
	PrefixHitRates   []float64         `json:"prefixHitRates"`
	Balancer         simulate.Balancer `json:"balancer"`
	PinnedShare      float64           `json:"pinnedShare"`
	ColdStartSeconds float64           `json:"coldStartSeconds"`
	InitialReplicas  int               `json:"initialReplicas"`
	RestartHours     float64           `json:"restartHours"`

	// TunedHours is the cost of the cheapest baseline that met the goal, tuned in hindsight.
	TunedHours float64 `json:"tunedHours"`
	// LoadTest is what the other simulator found for KEDA, with a target from a load test.
	LoadTest struct{ Concurrency, Hours, Attainment float64 } `json:"loadTest"`
	// Schedule is what a cron trigger is told. The benchmark finds the replicas.
	Schedule []string `json:"schedule"`
	cron     []simulate.CronWindow
	forecast string
	// Reachable are the targets that an unreachable scenario's cost is set against.
	Reachable targets `json:"reachable"`
}

func readScenarios() (scenarios []scenario, err error) {
	return scenarios, json.Unmarshal(scenariosFile, &scenarios)
}

func seconds(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }

// run replays a scenario's requests under a policy. kedaTarget is for the keda baseline.
func (s scenario) run(requests []trace.Request, policy simulate.Policy, kedaTarget float64) (simulate.Result, error) {
	settings, err := s.settings(1)
	if err != nil {
		return simulate.Result{}, fmt.Errorf("%s: %w", s.Name, err)
	}
	settings.KEDATarget, settings.Cron = kedaTarget, s.cron
	return simulate.Replay{Requests: requests, Settings: settings}.Run(context.Background(), policy)
}

func (s scenario) settings(minReplicas int) (simulate.Settings, error) {
	spec, err := engine.Parse(s.Engine)
	if err != nil {
		return simulate.Settings{}, err
	}
	settings := simulate.Defaults()
	settings.EngineSettings = simulate.EngineSettings{
		Engine: &spec, FirstTokenTarget: seconds(s.FirstTokenSeconds), PerTokenTarget: seconds(s.PerTokenSeconds),
		Balancer: s.Balancer, PinnedShare: s.PinnedShare, PrefixHitRates: s.PrefixHitRates,
		HidesPrefixHits: s.HidesPrefixHits,
	}
	settings.RestartEvery = seconds(s.RestartHours * 3600)
	settings.Concurrency = cmp.Or(s.Slots, spec.Slots)
	settings.CacheTokens = s.CacheTokens
	settings.ColdStart, settings.Jitter = seconds(s.ColdStartSeconds), 0.2
	settings.InitialReplicas, settings.MinReplicas = s.InitialReplicas, minReplicas
	settings.Until = seconds(s.Hours * 3600)
	err = settings.Configure(map[string]string{
		"podServer": cmp.Or(s.PodServer, "vllm"), "forecast": cmp.Or(s.forecast, "auto"),
	})
	return settings, err
}
