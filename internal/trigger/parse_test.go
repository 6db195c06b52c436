package trigger_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

// listTrigger is a valid trigger with changes, each "key=value". An empty value removes the key.
func listTrigger(changes ...string) map[string]string {
	metadata := map[string]string{"queueSource": "redis", "redisURL": "redis:6379", "redisQueue": "jobs", "queueTarget": "5"}
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		if metadata[name] = value; value == "" {
			delete(metadata, name)
		}
	}
	return metadata
}

func mustParse(t *testing.T, changes ...string) *trigger.Config {
	t.Helper()
	config, err := catalog.Schema().Parse(listTrigger(changes...))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, "scalerAddress=inferscale:6000", "enableTLS=true", "unsafeSsl=false")
	if c.Slots() != 5 || c.Cooldown != 5*time.Minute || c.LatencySource != "" || c.MemorySource != "" || c.Learned() {
		t.Errorf("fixed sizing: %+v", c)
	}
	c = mustParse(t, "queueTarget=", "latencyTarget=3m", "redisProcessingList=busy")
	if c.Slots() != 1 || !c.LearnsCooldown || c.LatencySource != trigger.SourceQueue || !c.Learned() {
		t.Errorf("learned sizing: %+v", c)
	}
	if c = mustParse(t, "latencyTarget=2s", "podServer=vllm"); c.LatencySource != "pods" || c.PodQueue != "" {
		t.Errorf("latency from pods: %+v", c)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	c := mustParse(t, "queueSource= Redis , PODS ", "podServer=vLLM", "queueTarget= 5.0\n", "latencyTarget=1M 30s",
		"latencyKind=FIRSTTOKEN", "latencyMinSamples=10.0", "gpuMemorySource=Pods", "gpuMemoryHigh=90 %", "gpuMemoryLow=.5",
		"scaleDownCooldown=0", "protectBusyPods=True", "scaleUpRatio=150%")
	c.Latency.Origin, c.Memory.Origin = 0, 0
	got := fmt.Sprintln(c.Upstream, c.PodQueue, c.QueueTarget, c.LatencySource, c.Latency, c.MemorySource, c.Memory, c.Cooldown, c.ProtectBusyPods == trigger.ProtectAlways)
	if want := "redis pods 5 pods {true 1m30s 99 firstToken 1m0s 10 1.5 0.6 0} pods {true 0.9 0.5 0} 0s true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestEachMistakeIsReportedOnceWithItsFix(t *testing.T) {
	for want, changes := range map[string][]string{
		"queueSource: missing: set it to redis":                {"queueSource="},
		"queueSource: not a known choice":                      {"queueSource=kafka"},
		"queueSource: names two upstream sources":              {"queueSource=redis,gateway"},
		"queueTarget: missing":                                 {"queueTarget="},
		"queueTarget: must be above zero":                      {"queueTarget=0"},
		"queueTarget: not a number":                            {"queueTarget=NaN"},
		"activationQueueDepth: is negative":                    {"activationQueueDepth=-1"},
		"unknown key: did you mean queueTarget?":               {"queueTarget=", "queuetarget=5"},
		"did you mean redisPasswordFromEnv?":                   {"redisPassword=x"},
		`"colour": unknown key: remove it`:                     {"colour=red"},
		`"listLength": unknown key: did you mean queueTarget?`: {"listLength=5"},
		"scaleDownCooldown: 30 has no unit: write 30s":         {"scaleDownCooldown=30"},
		"gpuMemoryHigh: 85 is ambiguous: write 85% or":         {"gpuMemorySource=pods", "podServer=vllm", "gpuMemoryHigh=85"},
		"gpuMemoryLow: 90% is not below gpuMemoryHigh":         {"gpuMemorySource=pods", "podServer=vllm", "gpuMemoryLow=90%"},
		"gpuMemoryHigh: the GPU memory signal is off":          {"gpuMemoryHigh=90%"},
		"scaleDownRatio: 2 is not below scaleUpRatio":          {"latencyTarget=2s", "scaleDownRatio=2"},
		"scaleUpRatio: 120 is ambiguous: write 120%":           {"latencyTarget=2s", "scaleUpRatio=120"},
		"scaleUpRatio: the latency signal is off":              {"scaleUpRatio=1.5"},
		"latencyTarget: missing":                               {"latencySource=queue"},
		"latencyKind: a queue cannot see first tokens":         {"latencyTarget=2s", "latencyKind=firstToken"},
		"podServer: no signal is read from pods":               {"podServer=vllm"},
		"serviceTime: missing":                                 {"queueTarget=", "latencyTarget=2m"},
		"concurrency: missing":                                 {"queueTarget=", "latencyTarget=2m", "queueSource=redis,pods", "podServer=vllm"},
		"protectBusyPods: this source cannot tell":             {"protectBusyPods=true"},
		"podAddresses: entry 2 is not an address":              {"queueSource=redis,pods", "podServer=vllm", "podAddresses=a:1,http://b:2"},
		"bytes is over the limit of 128 keys and 65536":        {"redisQueue=" + strings.Repeat("x", 70_000)},
	} {
		_, err := catalog.Schema().Parse(listTrigger(changes...))
		if mistakes, _ := errors.AsType[trigger.Mistakes](err); len(mistakes) != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want only %q", err, want)
		}
	}
}

func TestAllMistakesComeAtOnce(t *testing.T) {
	_, err := catalog.Schema().Parse(listTrigger("queueTarget=x", "redisQueue=", "unknownHold=9", "colour=red"))
	if mistakes, _ := errors.AsType[trigger.Mistakes](err); len(mistakes) != 4 {
		t.Errorf("got %v, want 4 mistakes", err)
	}
}

func TestAManifestNamesVariablesRatherThanValues(t *testing.T) {
	if _, err := catalog.Schema().Parse(listTrigger("redisURL=", "redisURLFromEnv=$(not a URL)"), trigger.InManifest()); err != nil {
		t.Error(err)
	}
}

func TestSecretsPrintMasked(t *testing.T) {
	changes := []string{"redisURL=redis://user:planted@redis:6379", "redisPasswordFromEnv=planted"}
	config := mustParse(t, changes...)
	encoded, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	text := fmt.Sprintf("%v %+v %#v %s %v", config, config, config, encoded, config.Public)
	if strings.Contains(text, "planted") {
		t.Error(text)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"queueTarget=1e3", "latencyTarget=2s\nscaleUpRatio=120%", "redisURL=rediss://u:p@h:1/2",
		"queueSource=pods,redis\npodServer=vllm\npodAddresses=[::1]:80,a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, changes string) {
		c, err := catalog.Schema().Parse(listTrigger(strings.Split(changes, "\n")...))
		if err == nil && !(c.Slots() > 0 && c.QueueTarget >= 0 && c.Latency.Window > 0 && len(c.Sources()) > 0) {
			t.Fatalf("accepted %+v", c)
		}
		if mistakes, _ := errors.AsType[trigger.Mistakes](err); err != nil && len(mistakes) == 0 {
			t.Fatalf("%v is not a list of mistakes", err)
		}
	})
}
