package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/policy/queue"
	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

const (
	maxFleet = 10_000
	maxSlots = 100_000
	// maxTicks limits how often one loop runs, and with that the time that a replay takes.
	maxTicks = 50_000_000
)

// Settings describes a workload and the cluster that it runs on.
type Settings struct {
	Target time.Duration
	// Percentile is the share of requests, in percent, that must meet the target.
	Percentile float64
	// Concurrency is a pod's slots.
	Concurrency int
	// Each pod starts in ColdStart times a uniform draw from 1 - Jitter to 1 + Jitter.
	ColdStart                                 time.Duration
	Jitter                                    float64
	InitialReplicas, MinReplicas, MaxReplicas int
	// Until is the earliest end of the run, which also lasts until every request has finished.
	Until time.Duration

	// Slowdown is how many times longer a request takes on a full pod than alone.
	Slowdown float64
	// CacheTokens is a pod's KV cache, or zero for no limit.
	CacheTokens int

	// KEDATarget is the keda baseline's work per replica, or zero for its default.
	KEDATarget float64
	// Cron is what the cron baseline has beside that trigger.
	Cron []CronWindow

	EngineSettings

	// PollingInterval is that of inferscale's ScaledObject. The keda baseline keeps KEDA's default.
	SampleInterval, PollingInterval, HPAPeriod time.Duration
	// RestartEvery, if set, is how often inferscale restarts from its saved state.
	RestartEvery time.Duration

	// Tuning, if set, replaces the constants of learned sizing, so that they can be fitted.
	Tuning *queue.Tuning

	// Trigger is set by Configure.
	Trigger *trigger.Config
}

// Defaults returns the settings that need not be given.
func Defaults() Settings {
	return Settings{
		Target: 3 * time.Minute, Concurrency: 1, ColdStart: time.Minute, MaxReplicas: 100, Slowdown: 1,
		Percentile:     DefaultPercentile,
		SampleInterval: 5 * time.Second, PollingInterval: setup.PollingInterval, HPAPeriod: 15 * time.Second,
	}
}

func (s *Settings) firstToken() bool { return s.Trigger.Latency.Kind == trigger.LatencyFirstToken }

func (s *Settings) kedaTarget() float64 {
	if s.Engine != nil {
		return cmp.Or(s.KEDATarget, float64(min(defaultEngineKEDATarget, s.Concurrency)))
	}
	return cmp.Or(s.KEDATarget, float64(s.Concurrency))
}

// withinLimits is the HPA's, which never goes to zero.
func (s *Settings) withinLimits(replicas int) int {
	return max(min(replicas, s.MaxReplicas), s.MinReplicas, 1)
}

// Configure checks the settings and builds inferscale's trigger from them and the given keys.
func (s *Settings) Configure(keys map[string]string) error {
	if err := s.check(); err != nil {
		return err
	}
	metadata := s.queueKeys(keys)
	if s.Engine != nil {
		s.completeEngine()
		metadata = s.engineKeys(keys)
	}
	if s.Percentile != DefaultPercentile && hasTarget(metadata) {
		metadata["latencyPercentile"] = strconv.FormatFloat(s.Percentile, 'f', -1, 64)
	}
	maps.Copy(metadata, keys)
	addPlaceholders(metadata)

	config, err := catalog.Schema().Parse(metadata)
	if err != nil {
		return fmt.Errorf("--set: %w", err)
	}
	if config.MemorySource != "" && s.CacheTokens == 0 {
		return errors.New("--set gpuMemorySource: the simulated pods have no memory to read: give --kv-cache-tokens")
	}
	if config.Sizing == trigger.TokenSizing && s.Engine == nil {
		return errors.New("--set: token targets are for model servers: give --engine and --first-token-target")
	}
	if s.Percentile == DefaultPercentile {
		s.Percentile = config.Latency.Percentile
	}
	s.Trigger = config
	return nil
}

func hasTarget(keys map[string]string) bool {
	return cmp.Or(keys["latencyTarget"], keys["firstTokenTarget"], keys["perTokenTarget"]) != ""
}

// queueKeys returns the trigger that a user would write for workers on one queue.
func (s *Settings) queueKeys(given map[string]string) map[string]string {
	keys := map[string]string{"queueSource": "redis", "concurrency": strconv.Itoa(s.Concurrency)}
	if _, fixed := given["queueTarget"]; !fixed || given["latencySource"] != "" || given["latencyKind"] != "" {
		keys["latencyTarget"] = s.Target.String()
	}
	isFirstToken := strings.EqualFold(given["latencyKind"], string(trigger.LatencyFirstToken))
	if s.Slowdown > 1 || s.CacheTokens > 0 || isFirstToken {
		keys["queueSource"] = "gateway,pods"
	}
	if cmp.Or(given["queueSource"], keys["queueSource"]) == "redis" && given["redisGroup"] == "" {
		// This layout records when each job started and ended.
		keys["redisLayout"] = "bullmq"
	}
	if s.CacheTokens > 0 {
		keys["gpuMemorySource"] = "pods"
	}
	return keys
}

// addPlaceholders supplies the keys that say where a source is, since nothing is ever dialled.
func addPlaceholders(metadata map[string]string) {
	sources := []string{metadata["queueSource"], metadata["latencySource"], metadata["gpuMemorySource"]}
	named := strings.ToLower(strings.Join(sources, ","))
	for _, declared := range catalog.Kinds() {
		if !strings.Contains(named, string(declared.Name)) {
			continue
		}
		for key, value := range declared.Placeholders(metadata) {
			if _, given := metadata[key]; !given {
				metadata[key] = value
			}
		}
	}
}

func (s *Settings) check() error {
	var mistakes []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			mistakes = append(mistakes, fmt.Errorf(format, args...))
		}
	}
	const day = 24 * time.Hour
	require(s.Target > 0 && s.Target <= trace.MaxSpan,
		"--latency-target must be above zero and at most %d days, such as 180s", trace.MaxSpan/day)
	require(s.Percentile >= 50 && s.Percentile <= 99.99, "--latency-percentile must be from 50 to 99.99, such as 95")
	require(s.Concurrency >= 1 && s.Concurrency <= maxSlots, "--concurrency must be from 1 to %d", maxSlots)
	require(s.ColdStart >= 0 && s.ColdStart <= day, "--cold-start must be from 0s to 24h")
	require(s.Jitter >= 0 && s.Jitter <= 1, "--cold-start-jitter must be from 0 to 1, such as 0.3")
	require(s.MaxReplicas >= 1 && s.MaxReplicas <= maxFleet, "--max-replicas must be from 1 to %d", maxFleet)
	require(s.InitialReplicas >= 0 && s.InitialReplicas <= max(s.MaxReplicas, 0),
		"--initial-replicas must be from 0 to --max-replicas")
	require(s.MinReplicas >= 0 && s.MinReplicas <= max(s.MaxReplicas, 0),
		"--min-replicas must be from 0 to --max-replicas")
	require(s.KEDATarget >= 0 && s.KEDATarget <= maxSlots, "--keda-target must be above 0 and at most %d", maxSlots)
	require(s.Until >= 0 && s.Until <= trace.MaxSpan, "--until must be from 0s to %d days", trace.MaxSpan/day)
	require(s.Slowdown >= 1 && s.Slowdown <= 1000, "--batch-slowdown must be from 1 to 1000, such as 3")
	require(s.CacheTokens >= 0, "--kv-cache-tokens must not be negative")
	for _, period := range s.periods() {
		require(period.value >= time.Millisecond && period.value <= time.Hour, "%s must be from 1ms to 1h", period.flag)
	}
	require(s.RestartEvery == 0 || s.RestartEvery >= time.Minute, "--restart-every must be at least 1m")
	s.checkEngine(require)
	return errors.Join(mistakes...)
}

type period struct {
	flag  string
	value time.Duration
}

func (s *Settings) periods() []period {
	return []period{
		{"--sample-interval", s.SampleInterval}, {"--polling-interval", s.PollingInterval},
		{"--hpa-period", s.HPAPeriod},
	}
}
