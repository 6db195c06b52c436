package trigger_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

// onVLLM turns listTrigger into one that reads vLLM and has no target yet.
func onVLLM(changes ...string) []string {
	return slices.Concat([]string{"queueSource=pods", "podServer=vllm", "redisURL=", "redisQueue=", "queueTarget="}, changes)
}

func TestEngineTargets(t *testing.T) {
	const first, perToken = 2 * time.Second, 50 * time.Millisecond
	gateway := []string{"gatewayKind=keda-http", "gatewayAddresses=a:9090", "gatewayRoute=chat"}
	for _, test := range []struct {
		changes []string
		want    trigger.EngineTargets
		kind    trigger.LatencyKind
		target  time.Duration
	}{
		{
			[]string{"firstTokenTarget=2s", "perTokenTarget=50ms"},
			trigger.EngineTargets{FirstToken: first, PerToken: perToken}, trigger.LatencyFirstToken, first,
		},
		{[]string{"firstTokenTarget=2s"}, trigger.EngineTargets{FirstToken: first}, trigger.LatencyFirstToken, first},
		{
			[]string{"perTokenTarget=50ms", "podServer=tgi"},
			trigger.EngineTargets{PerToken: perToken}, trigger.LatencyPerToken, perToken,
		},
		{
			append(gateway, "queueSource=gateway,pods", "firstTokenTarget=2s"),
			trigger.EngineTargets{FirstToken: first}, trigger.LatencyFirstToken, first,
		},
		{
			[]string{"latencyTarget=2s", "concurrency=8"},
			trigger.EngineTargets{Request: first}, trigger.LatencyRequest, first,
		},
		{
			[]string{"latencyTarget=2s", "latencyKind=firstToken", "concurrency=8"},
			trigger.EngineTargets{FirstToken: first}, trigger.LatencyFirstToken, first,
		},
		// Fixed sizing, a server without token counters, and work that waits in a broker stay as they were.
		{[]string{"latencyTarget=2s", "queueTarget=8"}, trigger.EngineTargets{}, trigger.LatencyRequest, first},
		{[]string{"latencyTarget=2s", "concurrency=8", "podServer=triton"}, trigger.EngineTargets{}, trigger.LatencyRequest, first},
		{
			[]string{"latencyTarget=2s", "concurrency=8", "queueSource=redis,pods", "redisURL=redis:6379", "redisQueue=jobs"},
			trigger.EngineTargets{}, trigger.LatencyRequest, first,
		},
	} {
		c := mustParse(t, onVLLM(test.changes...)...)
		if c.Engine != test.want || c.Latency.Kind != test.kind || c.Latency.Target != test.target || c.LatencySource != "pods" {
			t.Errorf("%q: got %+v and %+v from %s", test.changes, c.Engine, c.Latency, c.LatencySource)
		}
	}
}

func TestTokenTargetsTakeAnOptionalCeilingAndCooldown(t *testing.T) {
	c := mustParse(t, onVLLM("firstTokenTarget=2s")...)
	if !c.Learned() || !c.LearnsCooldown || c.GivenConcurrency != 0 {
		t.Errorf("by default: %+v", c.Scaling)
	}
	c = mustParse(t, onVLLM("firstTokenTarget=2s", "concurrency=32", "scaleDownCooldown=1m")...)
	if c.LearnsCooldown || c.Cooldown != time.Minute || c.GivenConcurrency != 32 || c.Slots() != 32 {
		t.Errorf("with both: %+v", c.Scaling)
	}
}

func TestPercentileAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]float64{"": 99, "95": 95, "99.9%": 99.9, "P90": 90, "50": 50} {
		c := mustParse(t, onVLLM("perTokenTarget=50ms", "latencyPercentile="+text)...)
		if c.Latency.Percentile != want {
			t.Errorf("%q is read as %g, want %g", text, c.Latency.Percentile, want)
		}
	}
}

func TestTokenTargetMistakes(t *testing.T) {
	for _, test := range []struct{ key, fix, changes string }{
		{"firstTokenTarget", "unit", "firstTokenTarget=2000"},
		{"perTokenTarget", "", "firstTokenTarget= perTokenTarget=0s"},
		{"latencyTarget", "take its place", "latencyTarget=1s"},
		{"latencyKind", "take its place", "latencyKind=firstToken"},
		{"scaleUpRatio", "take its place", "scaleUpRatio=2"},
		{"queueTarget", "concurrency as a ceiling", "queueTarget=5"},
		{"latencySource", "read from the pods", "latencySource=queue"},
		{"podServer", "set it to vllm", "podServer="},
		{"podServer", "set it to vllm", "podServer= queueSource=redis redisURL=redis:6379 redisQueue=jobs"},
		{"latencyPercentile", "write 99.9", "latencyPercentile=0.999"},
		{"latencyPercentile", "from 50 to 99.99", "latencyPercentile=100"},
		{"latencyPercentile", "not a percentile", "latencyPercentile=most"},
		{"latencyPercentile", "signal is off", "firstTokenTarget= queueTarget=5 latencyPercentile=95"},
		{"queueTarget", "firstTokenTarget", "firstTokenTarget="},
		{"concurrency", "firstTokenTarget", "firstTokenTarget= latencyTarget=2s"},
	} {
		changes := append(onVLLM("firstTokenTarget=2s"), strings.Fields(test.changes)...)
		_, err := catalog.Schema().Parse(listTrigger(changes...))
		mistakes, _ := errors.AsType[trigger.Mistakes](err)
		if len(mistakes) != 1 || mistakes[0].Key != test.key || !strings.Contains(mistakes[0].Text, test.fix) {
			t.Errorf("%s: got %v, want one mistake in %s that holds %q", test.changes, err, test.key, test.fix)
		}
	}
}

func TestTheKeysSettleTheSizingAndTheSlots(t *testing.T) {
	for _, test := range []struct {
		changes      []string
		sizing       trigger.Sizing
		slots, least float64
	}{
		{onVLLM("queueTarget=8", "latencyTarget=2s"), trigger.FixedSizing, 8, 1},
		{onVLLM("queueTarget=8", "concurrency=4"), trigger.FixedSizing, 4, 4},
		{[]string{"queueTarget=", "latencyTarget=1m", "serviceTime=5s"}, trigger.QueueSizing, 1, 1},
		{onVLLM("latencyTarget=2s", "concurrency=8", "podServer=triton"), trigger.QueueSizing, 8, 8},
		{onVLLM("latencyTarget=2s", "concurrency=8"), trigger.ServerSizing, 8, 8},
		{onVLLM("latencyTarget=2s", "concurrency=8", "latencyKind=firstToken"), trigger.ServerSizing, 8, 8},
		{onVLLM("firstTokenTarget=2s"), trigger.TokenSizing, 256, 1},
	} {
		c := mustParse(t, test.changes...)
		if c.Sizing != test.sizing || c.Slots() != test.slots || c.LeastSlots() != test.least {
			t.Errorf("%q: sizing %d with %g slots, and at least %g", test.changes, c.Sizing, c.Slots(), c.LeastSlots())
		}
	}
}
