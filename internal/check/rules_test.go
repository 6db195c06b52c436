package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inferscale/inferscale/internal/check"
)

const (
	deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 600
      shareProcessNamespace: true
      containers:
        - name: worker
          readinessProbe: {exec: {command: [test, -f, /tmp/ready]}}
          env: [{name: BROKER, value: "redis://redis.team:6379"},
            {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
`
	redisKeys = `        queueSource: redis
        redisURL: redis://redis.team:6379
        redisQueue: jobs
        redisProcessingList: running
`
	triggers = `  triggers:
    - type: external-push
      metadata:
        scalerAddress: scaler.tools:6000
` + redisKeys + `        queueTarget: "2"
`
	scaledObject = `apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 5
  cooldownPeriod: 30
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0}
` + triggers
	sound     = deployment + "---\n" + scaledObject
	scaledJob = "kind: ScaledJob\nmetadata: {name: batch}\nspec:\n" + triggers

	podKeys = "        queueSource: pods\n        podServer: vllm\n"
	target  = `queueTarget: "2"`
	grace   = "      terminationGracePeriodSeconds: 600\n"
)

// edit replaces each old text, which must be there, with the new one after it.
func edit(text string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			panic("the manifest lacks " + pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func withKeys(keys ...string) string {
	return sound + "        " + strings.Join(keys, "\n        ") + "\n"
}

func hpa(metadata string) string {
	return "---\nkind: HorizontalPodAutoscaler\nmetadata: {" + metadata + "}\nspec:\n  scaleTargetRef: {kind: Deployment, name: worker}\n"
}

func checkText(text string) *check.Report {
	return check.Manifests([]string{"-"}, strings.NewReader(text))
}

func printed(t *testing.T, report *check.Report) string {
	t.Helper()
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// expect compares the findings, as "severity rule" separated by commas, and looks for a text.
func expect(t *testing.T, report *check.Report, findings, mention string) {
	t.Helper()
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Rule))
		if f.File == "" || f.Problem == "" || f.Consequence == "" || f.Fix == "" {
			t.Errorf("incomplete finding: %+v", f)
		}
	}
	if text := printed(t, report); strings.Join(got, ", ") != findings || !strings.Contains(text, mention) {
		t.Errorf("want findings %q that mention %q, got:\n%s", findings, mention, text)
	}
}

type ruleCase struct{ name, manifest, findings, mention string }

func runCases(t *testing.T, cases []ruleCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { expect(t, checkText(c.manifest), c.findings, c.mention) })
	}
}

func TestWhichTriggersAreOurs(t *testing.T) {
	const none = "Checked 0 inferscale triggers"
	only := func(keys string) string { return edit(sound, redisKeys, "", target, keys) }
	runCases(t, []ruleCase{
		{"sound", sound, "", "Checked 1 inferscale trigger: 0 errors, 0 warnings."},
		{"misspelt queueSource", edit(sound, "queueSource", "queue_source"), "error bad-key", "Did you mean queueSource?"},
		{"no queueSource", edit(sound, "        queueSource: redis\n", ""), "error bad-key", "queueSource: missing"},
		{"one near miss", only(`queueTraget: "2"`), "error bad-key, error bad-key", "queueTarget?"},
		{"our address alone", edit(only(""), "scaler.tools", "inferscale.tools"), "error bad-key, error bad-key", ""},
		{"another scaler", only("latitude: 47"), "", none},
		{"another scaler with a common key", only("concurrency: 4\n        topic: a"), "", none},
		{"another scaler with a broker", only("redisURL: a\n        redisPassword: b\n        topic: c"), "", none},
		{"another scaler with a login", only("prometheusUsername: a"), "", none},
		{"another scaler with a client certificate", only("redisClientCertFromEnv: A"), "", none},
		{"built-in scaler", edit(sound, triggers, "  triggers:\n    - {type: redis, metadata: {address: 'redis:6379', listName: jobs}}\n"), "", "Checked 0 inferscale triggers"},
	})
}

func TestTriggerRules(t *testing.T) {
	metricType := func(name string) string {
		return edit(sound, "      metadata:\n", "      metricType: "+name+"\n      metadata:\n")
	}
	runCases(t, []ruleCase{
		{"every mistake at once", withKeys(`latencyTarget: "30"`, "colour: red"), "error bad-key, error bad-key", "30s for seconds"},
		{"unquoted integer", edit(sound, `"2"`, "2"), "error unquoted", "stdin:38: error: ScaledObject worker: the value of queueTarget"},
		{"unquoted fraction", edit(sound, `"2"`, "2.5"), "error unquoted", ""},
		{"unquoted YAML 1.1 boolean", withKeys("protectBusyPods: off"), "error unquoted", ""},
		{"tagged string", edit(sound, `"2"`, "!!str 2"), "", ""},
		{"null value", withKeys("latencyTarget:"), "", ""},
		{"list value", withKeys("gpuMemorySource: [pods]"), "error unquoted", "list or a map"},
		{"repeated key", withKeys(`queueTarget: "3"`), "warning repeated-key", ""},
		{"Value", metricType("Value"), "error metric-type", "multiplies"},
		{"Utilization", metricType("Utilization"), "error metric-type", ""},
		{"AverageValue", metricType("AverageValue"), "", ""},
		{"no address", edit(sound, "scalerAddress: scaler.tools:6000", ""), "error scaler-address", "missing"},
		{"address with a scheme", edit(sound, "scaler.tools:6000", "http://scaler.tools"), "error scaler-address", ""},
		{"address without a port", edit(sound, ":6000", ""), "error scaler-address", ""},
		{"address with a resolver", edit(sound, "scaler.tools", "dns:///scaler.tools"), "", ""},
		{"running jobs unseen", edit(sound, "redisProcessingList: running", ""), "warning running-unseen", "redisProcessingList"},
	})
}

func TestWakingRules(t *testing.T) {
	pods := edit(sound, redisKeys, podKeys)
	query := func(text string) string {
		return edit(sound, redisKeys, "        queueSource: prometheus\n        prometheusURL: http://prometheus.team:9090\n"+
			"        runningQuery: sum(running)\n        queueQuery: "+text+"\n")
	}
	runCases(t, []ruleCase{
		{"only pods", pods, "error cannot-wake", "nothing can wake"},
		{"only pods, default minimum", edit(pods, "minReplicaCount: 0", ""), "error cannot-wake", ""},
		{"only pods, minimum 1", edit(pods, "minReplicaCount: 0", "minReplicaCount: 1"), "", ""},
		{"only pods, idle count", edit(pods, "minReplicaCount: 0", "minReplicaCount: 1\n  idleReplicaCount: 0"), "error cannot-wake", "idleReplicaCount"},
		{"pods and CPU", pods + "    - type: cpu\n", "error cannot-wake", ""},
		{"pods and cron", pods + "    - type: cron\n", "", ""},
		{"pods and broker", edit(withKeys("podServer: vllm"), "queueSource: redis", "queueSource: redis,pods"), "", ""},
		{"the pods' metric through Prometheus", query("sum(vllm:num_requests_waiting)"), "warning cannot-wake", ""},
		{"a broker's metric through Prometheus", query("sum(messages_ready)"), "", ""},
		{"threshold strands jobs", withKeys(`activationQueueDepth: "5"`), "warning stranded-jobs", "Up to 5 jobs"},
		{"threshold with a wait", withKeys(`activationQueueDepth: "5"`, "activationMaxWait: 5m"), "", ""},
		{"threshold below one job", withKeys(`activationQueueDepth: "0.5"`), "", ""},
		{"polled", edit(sound, "external-push", "external"), "warning slow-wake", "external-push"},
		{"polled, never asleep", edit(sound, "external-push", "external", "minReplicaCount: 0", "minReplicaCount: 1"), "", ""},
	})
}

func TestScalingRules(t *testing.T) {
	const safe = "replicas: 1, behavior: currentReplicasIfHigher"
	const awake = "minReplicaCount: 1"
	defaults := []string{"cooldownPeriod: 30", "", "stabilizationWindowSeconds: 0", ""}
	times := func(lines string) string { return edit(sound, "pollingInterval: 5\n  cooldownPeriod: 30", lines) }
	fallback := edit(sound, "  advanced:\n", fallbackLine+"  advanced:\n")
	runCases(t, []ruleCase{
		{"default windows", edit(sound, defaults...), "warning stacked-window, warning stacked-window", "300 s by default"},
		{"long HPA window", edit(sound, "WindowSeconds: 0", "WindowSeconds: 120"), "warning stacked-window", "120 s"},
		{"short HPA window", edit(sound, "WindowSeconds: 0", "WindowSeconds: 30"), "", ""},
		{"scale-up window", edit(sound, "scaleDown:", "scaleUp: {stabilizationWindowSeconds: 60}\n        scaleDown:"), "warning stacked-window", "scale-up"},
		{"cooldownPeriod unused", edit(times(""), "minReplicaCount: 0", awake), "", ""},
		{"a minute's cooldownPeriod", times("cooldownPeriod: 60"), "", ""},
		{"a longer one", times("cooldownPeriod: 61"), "warning stacked-window", "Set pollingInterval: 5 and cooldownPeriod: 30."},
		{"no cooldownPeriod", times("pollingInterval: 5\n  cooldownPeriod: 0"), "warning short-cooldown", "Set pollingInterval: 5 and cooldownPeriod: 30."},
		{"one as long as the default poll", times("cooldownPeriod: 30"), "warning short-cooldown", "pollingInterval (30 s by default)"},
		{"a poll as long as the default", edit(withKeys("scaleDownCooldown: 0s"), "cooldownPeriod: 30", "", "Interval: 5", "Interval: 300"),
			"warning short-cooldown", "cooldownPeriod (300 s by default)"},
		{"no cooldownPeriod, never asleep", edit(times("cooldownPeriod: 0"), "minReplicaCount: 0", awake), "", ""},
		{"no cooldownPeriod, idle at zero", edit(times("cooldownPeriod: 0\n  idleReplicaCount: 0"), "minReplicaCount: 0", awake), "warning short-cooldown", ""},
		{"no cooldown to stack on", edit(withKeys("scaleDownCooldown: 0s"), defaults...), "", ""},
		{"safe fallback", fallback, "note waking-fallback", "force-activation"},
		{"safe fallback, never asleep", edit(fallback, "minReplicaCount: 0", awake), "", ""},
		{"static fallback", edit(fallback, safe, "replicas: 2"), "warning unsafe-fallback", "lower the count to 2"},
		{"static fallback, never asleep", edit(fallback, safe, "replicas: 2", "minReplicaCount: 0", awake), "warning unsafe-fallback", "Remove fallback."},
		{"static fallback at the maximum", edit(fallback, safe, "replicas: 20"), "note waking-fallback", ""},
		{"fallback if lower", edit(fallback, "IfHigher", "IfLower"), "warning unsafe-fallback", ""},
		{"fallback to zero", edit(fallback, "replicas: 1", "replicas: 0"), "warning unsafe-fallback", "Whatever the behavior"},
		{"unknown fallback", edit(fallback, "IfHigher", "Maybe"), "error bad-field", ""},
		{"incomplete fallback", edit(fallback, "failureThreshold: 3, ", "", "minReplicaCount: 0", awake), "error bad-field", ""},
		{"quoted count", edit(sound, "maxReplicaCount: 20", `maxReplicaCount: "20"`), "error bad-field", "maxReplicaCount"},
		{"minimum above maximum", edit(sound, "minReplicaCount: 0", "minReplicaCount: 21"), "error bad-field", ""},
		{"triggers without a dash", edit(sound, "- type", "  type"), "error bad-field", "not a list"},
		{"idle count at the minimum", edit(sound, "minReplicaCount: 0", "idleReplicaCount: 0"), "error bad-field", "idleReplicaCount"},
		{"ScaledJob", edit(scaledJob, "external-push", "external"), "", "Checked 1"},
		{"ScaledJob, running work unseen", edit(scaledJob, "redisProcessingList: running", ""), "warning running-unseen", "accurate"},
		{"accurate ScaledJob, running work unseen", edit(scaledJob, "redisProcessingList: running", "") + "  scalingStrategy: {strategy: accurate}\n",
			"note running-unseen", ""},
		{"ScaledJob with a metricType", scaledJob + "      metricType: AverageValue\n", "error metric-type", ""},
		{"eager ScaledJob", scaledJob + "  scalingStrategy: {strategy: eager}\n", "warning job-strategy", ""},
		{"ScaledJob on its own pods", edit(scaledJob, redisKeys, podKeys), "error cannot-wake", ""},
	})
}

func TestOnlyAUsersAnnotationIsAPause(t *testing.T) {
	const ours = `autoscaling.keda.sh/force-activation: "True", inferscale/kept-awake-by: "scaler.tools:6000"`
	annotated := func(annotations string) string {
		return edit(sound, "ScaledObject\nmetadata:", "ScaledObject\nmetadata:\n  annotations: {"+annotations+"}")
	}
	runCases(t, []ruleCase{
		{"paused", annotated(`autoscaling.keda.sh/paused: "true"`), "warning paused", "stops all scaling"},
		{"forced", annotated(`autoscaling.keda.sh/force-activation: "True"`), "warning paused", "keeps it awake"},
		{"kept awake by inferscale", annotated(ours), "", ""},
		{"written over", annotated(edit(ours, "True", "true")), "warning paused", "keeps it awake"},
		{"kept awake, and paused", annotated(ours + `, autoscaling.keda.sh/paused-scale-in: "true"`), "warning paused", "shrinking"},
	})
}

func TestTargetRules(t *testing.T) {
	replicas := edit(sound, "  template:", "  replicas: 3\n  template:")
	fromEnv := func(name string) string {
		return edit(sound, "redisURL: redis://redis.team:6379", "redisURLFromEnv: "+name)
	}
	inTeam := edit(sound, "ScaledObject\nmetadata:", "ScaledObject\nmetadata:\n  namespace: team")
	runCases(t, []ruleCase{
		{"default grace, jobs of 1200 s", edit(withKeys("serviceTime: 1200s"), grace, ""), "warning short-grace", "terminationGracePeriodSeconds: 2430"},
		{"grace as long as the jobs", withKeys("serviceTime: 5m"), "", ""},
		{"default grace, jobs of unknown length", edit(sound, grace, ""), "warning short-grace", "serviceTime"},
		{"default grace, short jobs", edit(withKeys("serviceTime: 5s"), grace, ""), "", ""},
		{"fixed sizing, a target that is mostly waiting", withKeys("serviceTime: 5s", "latencyTarget: 1h"), "", ""},
		{"learned sizing drains for the target", edit(withKeys("serviceTime: 5s"), target, "latencyTarget: 1h"), "warning short-grace", "3600 s"},
		{"spec.replicas", replicas, "warning fixed-replicas", "stdin:6: warning: Deployment worker"},
		{"spec.replicas read back from a cluster", edit(replicas, "name: worker", "name: worker\n  uid: a"), "", ""},
		{"target elsewhere", scaledObject, "note target-unseen", "0 errors, 0 warnings"},
		{"target in another namespace", edit(inTeam, "name: worker", "name: worker\n  namespace: other"), "note target-unseen", ""},
		{"target without a namespace", inTeam, "", ""},
		{"misspelt target", edit(sound, "{name: worker}", "{name: Workers}"), "warning target-unseen", "but Deployment worker is"},
		{"no target", edit(sound, "{name: worker}", "{}"), "error bad-field", ""},
		{"second HPA", sound + hpa("name: cpu"), "error second-hpa", "HorizontalPodAutoscaler cpu (stdin:40)"},
		{"second HPA in default", sound + hpa("name: cpu, namespace: default"), "error second-hpa", ""},
		{"second HPA, perhaps", inTeam + hpa("name: cpu"), "warning second-hpa", "if both"},
		{"HPA of another namespace", inTeam + hpa("name: cpu, namespace: other"), "", ""},
		{"HPA of another target", sound + edit(hpa("name: cpu"), "Deployment", "StatefulSet"), "", ""},
		{"KEDA's own HPA", sound + hpa("name: keda-hpa-worker"), "", ""},
		{"adopted HPA", edit(sound, "ScaledObject\nmetadata:", "ScaledObject\nmetadata:\n  annotations: {scaledobject.keda.sh/transfer-hpa-ownership: 'true'}",
			"      behavior:", "      name: cpu\n      behavior:") + hpa("name: cpu"), "", ""},
		{"second ScaledObject", sound + edit(hpa("name: old"), "HorizontalPodAutoscaler", "ScaledObject"), "error second-hpa", ""},
		{"busy pods of a StatefulSet", edit(withKeys("redisLayout: rq", "protectBusyPods: 'true'"), "redisProcessingList: running", "",
			"Deployment", "StatefulSet", "{name: worker}", "{name: worker, kind: StatefulSet}"), "warning unprotected-pods", ""},
		{"variable set", fromEnv("BROKER"), "", ""},
		{"required variable unset", fromEnv("BROKR"), "error unset-variable", "redisURLFromEnv"},
		{"variable from a field", fromEnv("POD"), "error unset-variable", ""},
		{"variable perhaps imported", edit(fromEnv("OTHER"), "          env:", "          envFrom: [{}]\n          env:"), "", ""},
		{"optional variable unset", withKeys("redisPasswordFromEnv: PASSWORD"), "warning unset-variable", ""},
		{"value in place of a variable", fromEnv("redis://redis"), "error unset-variable", "not the name"},
		{"unknown container", edit(sound, "{name: worker}", "{name: worker, envSourceContainerName: x}"), "error bad-field", ""},
	})
}

func TestWorkloadsFile(t *testing.T) {
	const file = "workloads:\n  - {namespace: team, name: chat, trigger: {queueSource: pods, podServer: vllm, queueTarget: 4}}\n"
	runCases(t, []ruleCase{
		{"sound", file, "", "Checked 1 inferscale trigger"},
		{"bad key", edit(file, "queueTarget", "queueTraget"), "error bad-key", "stdin:2: error: workload team/chat"},
		{"another chart's values", "workloads: [{name: a, trigger: {cron: daily}}]\n---\n" + sound, "", "Checked 1 inferscale trigger"},
	})
}

func TestFindingNamesFileObjectConsequenceAndFix(t *testing.T) {
	want := `stdin:31: warning: ScaledObject worker: the trigger's type is external [slow-wake]
    Work waits for KEDA's next poll, 30 s apart by default, before the first pod is asked for.
    Fix: Set type: external-push.

Checked 1 inferscale trigger: 0 errors, 1 warning.
`
	if diff := cmp.Diff(want, printed(t, checkText(edit(sound, "external-push", "external")))); diff != "" {
		t.Error(diff)
	}
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	const secret = "hunter2"
	for _, manifest := range []string{
		edit(sound, "redisURL: redis://", "redisURL: ftp://:"+secret+"@"),
		edit(sound, "redisURL: redis://", "redisUrl: redis://:"+secret+"@"),
		edit(sound, "redisURL: redis://", "redisURLFromEnv: redis://:"+secret+"@"),
		edit(sound, "scaler.tools", "http://:"+secret+"@scaler.tools"),
		edit(sound, "maxReplicaCount: 20", "maxReplicaCount: "+secret),
		withKeys("redisPasswordFromEnv: " + secret),
		withKeys("redisPassword: " + secret),
		withKeys("redisPassword: *" + secret),
		withKeys("redisPassword: {" + secret + "}"),
		withKeys("redisPassword: \"" + secret),
	} {
		report := checkText(manifest)
		if text := printed(t, report); report.Errors+report.Warnings == 0 || strings.Contains(text, secret) {
			t.Errorf("want a finding without the secret, got:\n%s", text)
		}
	}
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	text := printed(t, checkText(edit(scaledObject, "name: worker", `name: "a\e[2J\nb"`)))
	if !strings.Contains(text, `ScaledObject a\x1b[2J\nb:`) {
		t.Errorf("got %q", text)
	}
}
