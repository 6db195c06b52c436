package check_test

import (
	"fmt"
	"strings"
	"testing"
)

const probe = "          readinessProbe: {exec: {command: [test, -f, /tmp/ready]}}\n"

func service(metadata, spec string) string {
	return "---\nkind: Service\nmetadata: {" + metadata + "}\nspec: {" + spec + "}\n"
}

func indented(depth int, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.Repeat(" ", depth) + line + "\n")
	}
	return text.String()
}

// running adds fields to the worker's container.
func running(manifest string, fields ...string) string {
	return edit(manifest, "        - name: worker\n", "        - name: worker\n"+indented(10, fields))
}

func withEnv(manifest, entry string) string { return edit(manifest, "env: [", "env: ["+entry+", ") }

// server is a model server that is always on, with more trigger keys.
func server(name string, keys ...string) string {
	return edit(sound, redisKeys, podKeys, "vllm", name, "minReplicaCount: 0", "minReplicaCount: 1") + indented(8, keys)
}

func TestScalingModifiers(t *testing.T) {
	with := func(settings string) string {
		return edit(sound, "  advanced:\n", "  advanced:\n    scalingModifiers: {"+settings+"}\n",
			"- type: external-push", "- name: jobs\n      type: external-push")
	}
	const plain = `formula: "max(jobs, 1)", target: "1"`
	runCases(t, []ruleCase{
		{"sound", with(plain), "", ""},
		{"Value", with(plain + ", metricType: Value"), "error metric-type", "scalingModifiers.metricType is Value"},
		{"the trigger's Value is replaced", edit(with(plain), "name: jobs", "name: jobs\n      metricType: Value"), "", ""},
		{"a target that divides", with(`formula: jobs, target: "4"`), "warning scaling-modifiers", "target is 4"},
		{"a target that the formula undoes", with(`formula: jobs * 4, target: "4"`), "", ""},
		{"no target", with("formula: jobs"), "error bad-field", "target"},
		{"an activation above one job", with(plain + `, activationTarget: "1"`), "warning scaling-modifiers", "last pod"},
		{"an activation below one job", with(plain + `, activationTarget: "0.5"`), "", ""},
		{"left out of the formula", with(`formula: jobs_old, target: "5"`), "warning scaling-modifiers", "does not name"},
		{"our own activation", with(plain) + indented(8, []string{`activationQueueDepth: "5"`, "activationMaxWait: 5m"}), "warning ignored-key", ""},
	})
}

func TestTokenTargets(t *testing.T) {
	targets := func(name string, keys ...string) string {
		return edit(server(name, keys...), "        "+target+"\n", "")
	}
	sglang := func(args string, keys ...string) string {
		return running(targets("sglang", keys...), "command: [python3, -m, sglang.launch_server, --host=0.0.0.0"+args+"]")
	}
	const first, perToken, metrics = "firstTokenTarget: 10s", "perTokenTarget: 60ms", ", --enable-metrics"
	vllm := func(args string, keys ...string) string {
		return running(targets("vllm", append(keys, first)...), "args: [--shutdown-timeout=60, "+args+"]")
	}
	defaultGrace := func(manifest string) string { return edit(manifest, "      terminationGracePeriodSeconds: 600\n", "") }
	runCases(t, []ruleCase{
		{"on a bound, inside a narrow bucket, and no concurrency", targets("vllm", first, perToken), "", ""},
		{"inside a wide bucket", targets("vllm", "firstTokenTarget: 2s"), "warning coarse-buckets", "Set it to 1s or 2.5s."},
		{"the targets that are offered", targets("vllm", "firstTokenTarget: 2.5s", "perTokenTarget: 25ms"), "", ""},
		{"a token's time inside one", targets("vllm", "perTokenTarget: 40ms"), "warning coarse-buckets", "Set it to 25ms or 50ms."},
		{"a request's time inside one", targets("vllm", "latencyTarget: 90s", `concurrency: "8"`), "warning coarse-buckets", "latencyTarget lies inside"},
		{"latencyTarget for the first token", targets("vllm", "latencyTarget: 2s", "latencyKind: firstToken", `concurrency: "8"`),
			"warning coarse-buckets", "latencyTarget lies inside"},
		{"inside one of SGLang's", sglang(metrics, "firstTokenTarget: 2500ms"), "warning coarse-buckets", "2s or 4s, or pass --bucket"},
		{"TGI's are all narrow", targets("tgi", "perTokenTarget: 50ms"), "", ""},
		{"seconds for a token", targets("vllm", "perTokenTarget: 50s"), "warning implausible-target", "such as 50ms"},
		{"minutes for a token, in unknown buckets", targets("nim", "perTokenTarget: 50m"), "warning implausible-target", ""},
		{"a slow token", targets("vllm", "perTokenTarget: 1s"), "", ""},
		{"milliseconds for the first", targets("vllm", "firstTokenTarget: 2ms"), "warning implausible-target", "firstTokenTarget"},

		{"few slots", vllm("--max-num-seqs=4"), "warning server-setting", `Set concurrency: "4".`},
		{"few slots, told", vllm("--max-num-seqs=4", `concurrency: "4"`), "", ""},
		{"few slots, and a ceiling above them", vllm("--max_num_seqs, '4'", `concurrency: "32"`), "warning server-setting", `concurrency: "4"`},
		{"as many slots as are presumed", vllm("--max-num-seqs=16"), "", ""},
		{"few slots in each of many engines", vllm("--max-num-seqs=4, --data-parallel-size=4"), "", ""},
		{"few slots, and fixed sizing", edit(vllm("--max-num-seqs=4"), first, target), "", ""},
		{"few of SGLang's", sglang(metrics+", --max-running-requests=8", first), "warning server-setting", `concurrency: "8"`},
		{"few of TGI's", withEnv(targets("tgi", perToken), `{name: MAX_BATCH_SIZE, value: "2"}`), "warning server-setting", `concurrency: "2"`},

		{"NIM", targets("nim", first, perToken), "", ""},
		{"NIM on another port", withEnv(targets("nim", first), `{name: NIM_SERVER_PORT, value: "9000"}`), "warning no-metrics", `podPort: "9000"`},
		{"below the lowest bound", targets("vllm", "perTokenTarget: 5ms"), "warning coarse-buckets", "between 10ms and 1m20s"},
		{"below SGLang's", sglang(metrics, "firstTokenTarget: 50ms"), "warning coarse-buckets", "--bucket-time-to-first-token"},
		{"bounds of one's own", sglang(metrics+", --bucket-time-to-first-token=0.05", "firstTokenTarget: 50ms"), "", ""},
		{"metrics that are off", sglang("", perToken), "warning no-metrics", "--enable-metrics"},
		{"SGLang's prefill pod", sglang(metrics+", --disaggregation-mode=prefill", first), "warning no-metrics", "Use latencyTarget"},
		{"SGLang's decode pod", sglang(metrics+", --disaggregation-mode=decode", perToken), "", ""},
		{"a token's time is not a request's", defaultGrace(targets("vllm", perToken)), "warning short-grace", "nothing says how long"},
	})
}

func TestQueries(t *testing.T) {
	queries := func(queue string, keys ...string) string {
		return edit(sound, redisKeys, indented(8, append(keys, "queueSource: prometheus", "prometheusURL: http://prometheus.team",
			"runningQuery: sum(running)", fmt.Sprintf("queueQuery: %q", queue))))
	}
	latency := func(query string, keys ...string) string {
		return queries("sum(a)", append(keys, "latencySource: prometheus", "latencyTarget: 2s", "latencyQuery: "+query)...)
	}
	cases := []ruleCase{
		{"in another query", queries("sum(a)", "completedQuery: sum(done) or vector(0)"), "warning hidden-outage", "completedQuery"},
		{"a rate for a counter", queries("sum(a)", "completedQuery: sum(rate(done[1m]))"), "warning bad-query", "counter"},
		{"a long range", latency("p99(rate(a[5m]))"), "warning bad-query", "latencyWindow: 300s"},
		{"a long range and window", latency("p99(rate(a[5m]))", "latencyWindow: 5m"), "", ""},
	}
	for _, query := range []string{
		"sum(a) or vector(0)", "sum(a)\n  OR on() vector( 0.0 )", "(sum(a) or(vector(0))) + sum(b)", "sum(a) default 0",
		"sum(a or 0)", "sum(a) or absent(a) * 0", `sum(a{job="up"}) or vector(0) # and up`,
		"(sum(a) and on() up == 1) or vector(0)", "(sum(a) or vector(0)) unless on() up == 0",
	} {
		cases = append(cases, ruleCase{query, queries(query), "warning hidden-outage", "reads as an empty queue"})
	}
	for _, query := range []string{
		"sum(a) or sum(b)", `sum(a{note="or vector(0)"})`, "sum(a) # not: or vector(0)", "sum(a) or 0 * max(up == 1)",
		"(sum(a) or vector(0)) and on() max(up) == 1", "floor(a) + vector(0)",
	} {
		cases = append(cases, ruleCase{query, queries(query), "", ""})
	}
	runCases(t, cases)
}

func TestAddresses(t *testing.T) {
	redisAt := func(host string) string {
		return edit(sound, "redisURL: redis://redis.team", "redisURL: redis://"+host)
	}
	inNamespace := func(manifest, name string) string {
		return edit(manifest, "ScaledObject\nmetadata:", "ScaledObject\nmetadata:\n  namespace: "+name)
	}
	const sidecar = "---\nkind: Deployment\nmetadata: {name: broker}\n" +
		"spec: {template: {metadata: {labels: {app: broker}}, spec: {containers: [{name: redis}, {name: scaler}]}}}\n"
	gateway := func(address string) string {
		return edit(sound, redisKeys, indented(8, []string{
			"queueSource: gateway", "gatewayKind: keda-http", "gatewayRoute: a", "gatewayAddresses: " + address,
		}))
	}
	pods := server("vllm", "podAddresses: a.team.svc.cluster.local,b.team")
	runCases(t, []ruleCase{
		{"localhost", redisAt("LocalHost"), "warning wrong-host", "inferscale's own pod"},
		{"IPv6 loopback", redisAt("[::1]"), "warning wrong-host", ""},
		{"loopback beside a sidecar", redisAt("127.0.0.1") + service("name: scaler", "selector: {app: broker}") + sidecar, "", ""},
		{"an address", redisAt("10.0.0.1"), "", ""},
		{"bare", redisAt("redis"), "warning wrong-host", "no namespace"},
		{"bare, in inferscale's namespace", inNamespace(redisAt("redis"), "tools"), "", ""},
		{"bare, of a Service there", redisAt("redis") + service("name: redis, namespace: tools", ""), "", ""},
		{"bare, in a variable", edit(sound, "redisURL: redis://redis.team:6379", "redisURLFromEnv: BROKER", "redis.team", "redis"),
			"warning wrong-host", "stdin:35:"},
		{"bare gateway", gateway("interceptors"), "warning wrong-host", "gatewayAddresses"},
		{"local exporter", withKeys("gpuMemorySource: dcgm", "dcgmAddresses: localhost"), "warning wrong-host", "dcgmAddresses"},
		{"bare Prometheus", withKeys("gpuMemorySource: prometheus", "prometheusURL: prometheus:9090", "gpuMemoryQuery: a"), "warning wrong-host", ""},
		{"bare scaler", edit(sound, "scaler.tools", "scaler"), "warning scaler-address", "its own namespace"},
		{"bare scaler beside KEDA", inNamespace(edit(sound, "scaler.tools", "scaler"), "keda"), "", ""},
		{"local scaler", edit(sound, "scaler.tools", "dns:///localhost"), "warning scaler-address", "KEDA's own pod"},
		{"headless scaler", sound + service("name: scaler", "clusterIP: None"), "warning scaler-address", "headless"},
		{"scaler in the scaled pods", edit(sound, "  template:\n", "  template:\n    metadata: {labels: {app: w}}\n") +
			service("name: scaler", "selector: {app: w}"), "error cannot-wake", "always on"},
		{"pods behind a ClusterIP", pods + service("name: a", "") + service("name: b", ""), "warning not-headless", "podAddresses"},
		{"pods behind a headless Service", pods + service("name: a", "clusterIP: None"), "", ""},
		{"a Service of another namespace", pods + service("name: a, namespace: other", ""), "", ""},
		{"an alias", pods + service("name: a", "type: ExternalName"), "", ""},
		{"one pod by name", server("vllm", "podAddresses: a.team.b.svc") + service("name: a", ""), "", ""},
		{"the add-on's own Service", gateway("keda-add-ons-http-interceptor-admin.keda:9090"), "warning not-headless", ""},
		{"the exporter's own Service", withKeys("gpuMemorySource: dcgm", "dcgmAddresses: nvidia-dcgm-exporter.gpu.svc"), "warning not-headless", ""},
		{"a broker behind a ClusterIP", sound + service("name: redis", ""), "", ""},
	})
}

func TestSizing(t *testing.T) {
	learned := edit(sound, target, "latencyTarget: 3m")
	firstToken := func(name, target string, keys ...string) string {
		return server(name, append(keys, "latencyKind: firstToken", "latencyTarget: "+target)...)
	}
	runCases(t, []ruleCase{
		{"learned", learned, "", ""},
		{"learned, with ratios", learned + indented(8, []string{`scaleUpRatio: "1.2"`, `scaleDownRatio: "0.5"`}), "warning ignored-key, warning ignored-key", ""},
		{"learned, with no probe", edit(learned, probe, ""), "warning no-readiness", "too late"},
		{"learned, with a start-up probe", edit(learned, "readinessProbe", "startupProbe"), "", ""},
		{"learned, with only a proxy's probe", edit(learned, "      containers:\n", "      containers:\n        - resources: {limits: {nvidia.com/gpu: 1}}\n"),
			"warning no-readiness", ""},
		{"fixed, with no probe", edit(sound, probe, ""), "", ""},
		{"a target below a job", learned + "        serviceTime: 4m\n", "warning unreachable-target", ""},
		{"an estimate with no completions", server("llamacpp", "latencySource: queue", "latencyTarget: 5s"), "warning ignored-key", "never votes"},
		{"inside a wide bucket", firstToken("vllm", "2500ms"), "warning coarse-buckets", "Set latencyTarget to 2s or 4.1s."},
		{"just under a bound", firstToken("vllm", "2s"), "", ""},
		{"the other target that is offered", firstToken("vllm", "4.1s"), "", ""},
		{"a ratio that meets a bound", firstToken("vllm", "2500ms", `scaleUpRatio: "1"`), "", ""},
		{"a minute", server("vllm", "latencyTarget: 60s"), "warning coarse-buckets", "over 2m0s"},
		{"above every bound", server("tgi", "latencyTarget: 5m"), "warning coarse-buckets", "never adds"},
		{"below every bound", server("vllm", "latencyTarget: 250ms"), "warning coarse-buckets", "never allows"},
		{"buckets of its own", running(firstToken("sglang", "2s"), `command: [serve, --bucket-time-to-first-token, "2.4"]`), "", ""},
		{"learned sizing has no band", edit(firstToken("vllm", "2500ms"), target, `concurrency: "8"`), "", ""},
	})
}

func TestModelServers(t *testing.T) {
	const drains = "--shutdown-timeout=60"
	vllm := func(args string, keys ...string) string {
		return running(server("vllm", keys...), "image: vllm/vllm-openai:v0.18.0", "args: ["+args+"]")
	}
	script := func(text string) string {
		return running(server("vllm"), "command: [sh, -c]", fmt.Sprintf("args: [%q]", text))
	}
	preStop := func(hook string) string { return running(vllm("a"), "lifecycle: {preStop: {"+hook+"}}") }
	sglang := func(args string) string {
		return running(server("sglang"), "command: [python3, -m, sglang.launch_server, "+args+"]")
	}
	health := edit(sglang("--host=0.0.0.0, --enable-metrics"), "exec: {command: [test, -f, /tmp/ready]}", "httpGet: {path: /health}")
	llama := func(args string, keys ...string) string {
		return running(server("llamacpp", keys...), "args: ["+args+"]", "lifecycle: {preStop: {exec: {command: [/drain]}}}")
	}
	triton := func(keys ...string) string { return running(server("triton", keys...), "command: [tritonserver]") }
	linked := vllm(drains) + service("name: vllm", "")
	runCases(t, []ruleCase{
		{"sound", vllm(drains), "", ""},
		{"no drain", vllm("a"), "warning no-drain", "--shutdown-timeout"},
		{"a drain of zero", vllm(`--shutdown_timeout, "0"`), "warning no-drain", "aborts"},
		{"no drain, read through a broker", running(sound, "command: [vllm, serve, a]"), "warning no-drain", ""},
		{"no drain in a script", script("exec vllm serve a \\\n --port 8000"), "warning no-drain", ""},
		{"a drain in a script", script(`exec vllm serve "$MODEL" --shutdown-timeout "60"`), "", ""},
		{"a drain in a variable", withEnv(vllm("$(FLAGS)"), "{name: FLAGS, value: "+drains+"}"), "", ""},
		{"flags that cannot be seen", script("vllm serve a $FLAGS"), "", ""},
		{"flags past the limit", vllm("&a " + strings.Repeat("a", 1<<20) + strings.Repeat(", *a", 10_000)), "", ""},
		{"flags in a file", vllm("--config, a.yaml"), "", ""},
		{"a drain below the target", vllm(drains, "latencyTarget: 100s"), "warning no-drain", "can take 100 s"},
		{"a drain beyond the grace period", vllm("--shutdown-timeout=700"), "warning no-drain", "Seconds: 730"},
		{"a flag that the image lacks", edit(vllm(drains), "v0.18.0", "v0.11.0"), "error no-drain", "newer image"},
		{"an image with its own numbers", edit(vllm(drains), "vllm/vllm-openai:v0.18.0", "example.com/chat:0.1"), "", ""},
		{"a short sleep", preStop(`exec: {command: [/bin/sh, -c, sleep 10]}`), "warning no-drain", ""},
		{"a long sleep", preStop("sleep: {seconds: 120}"), "", ""},
		{"a hook that may drain", preStop("httpGet: {path: /drain}"), "", ""},
		{"llama.cpp with no hook", running(server("llamacpp"), "args: [--metrics]"), "warning no-drain", "preStop"},
		{"Triton's default drain", triton("serviceTime: 1m"), "warning no-drain", "--exit-timeout-secs"},

		{"a Service named vllm", linked, "error service-link", "VLLM_PORT"},
		{"the same, for an image of one's own", server("vllm") + service("name: vllm", ""), "error service-link", ""},
		{"a Service named sglang", server("sglang") + service("name: sglang", ""), "warning service-link", "SGLANG_PORT"},
		{"no links", edit(linked, grace, grace+"      enableServiceLinks: false\n"), "", ""},
		{"the variable is set", withEnv(linked, `{name: VLLM_PORT, value: "9000"}`), "", ""},
		{"a headless Service sets none", vllm(drains) + service("name: vllm", "clusterIP: None"), "", ""},
		{"a worker beside that Service", sound + service("name: vllm", ""), "", ""},

		{"a probe of a second", health, "warning short-probe", "readinessProbe"},
		{"a patient probe", edit(health, "httpGet:", "timeoutSeconds: 5, httpGet:"), "", ""},
		{"a quick /health", withEnv(health, `{name: SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION, value: "0"}`), "", ""},
		{"no probe", edit(vllm(drains), probe, ""), "warning no-readiness", "loads the model"},

		{"no statistics", vllm(drains + ", --disable-log-stats"), "warning no-metrics", ""},
		{"another port", vllm(drains + ", --port=8001"), "warning no-metrics", `podPort: "8001"`},
		{"another port, named", vllm(drains+", --port=8001", `podPort: "8001"`), "", ""},
		{"another server", edit(vllm(drains), "podServer: vllm", "podServer: tgi"), "warning no-metrics", "the pods run vLLM"},
		{"SGLang's defaults", sglang("a"), "warning no-metrics, warning no-metrics", "loopback"},
		{"llama.cpp without metrics", llama("-m, a"), "warning no-metrics", "--metrics"},
		{"llama.cpp with a key", llama("--metrics, --api-key, a"), "warning no-metrics", "podTokenFromEnv"},
		{"llama.cpp with a key and a token", llama("--metrics, --api-key, a", "podTokenFromEnv: BROKER"), "", ""},
		{"a router with no model", llama("--metrics, --models-dir, a"), "warning no-metrics", "podModel"},
		{"llama.cpp that would sleep", llama("--metrics, --sleep-idle-seconds=60"), "warning server-setting", ""},
		{"Triton without summaries", triton("latencyTarget: 1s"), "warning no-metrics", "summary_latencies"},
		{"Triton's vLLM backend", running(triton(), "image: tritonserver:25.01-vllm-python-py3"), "warning running-unseen", "hand-off"},
		{"JetStream's port", running(server("jetstream", `podPort: "9000"`), "args: [prometheus_port=9100]"), "warning no-metrics", "9100"},
		{"TGI that refuses first", running(server("tgi"), "args: [--max-concurrent-requests=2]"), "warning server-setting", ""},
		{"memory that is taken up front", vllm(drains, "gpuMemorySource: dcgm", "dcgmAddresses: a.b"), "warning server-setting", "KV cache"},
	})
}

func TestCeleryWorkers(t *testing.T) {
	celery := func(flags string) string {
		return running(edit(sound, "redisProcessingList: running", "redisLayout: celery"), "command: [celery, worker, "+flags+"]")
	}
	const acksLate = `{name: CELERY_TASK_ACKS_LATE, value: "True"}`
	runCases(t, []ruleCase{
		{"sound", celery(`-Q, jobs, -n, "gpu@%h", --concurrency=4`), "", ""},
		{"acks_late alone", withEnv(celery("-E"), acksLate), "warning worker-setting", "visibility_timeout"},
		{"acks_late with a timeout", withEnv(celery("--without-heartbeat"), acksLate+`, {name: VISIBILITY_TIMEOUT, value: "900"}`), "", ""},
		{"no heartbeats", celery("--without-heartbeat"), "warning running-unseen", ""},
		{"a fixed name", celery("--hostname=gpu"), "warning running-unseen", "%h"},
		{"prefetching", celery("--prefetch-multiplier=4"), "warning worker-setting", "idle"},
		{"another queue", celery("--queues=other"), "warning worker-setting", "redisQueue"},
		{"slots that learned sizing is not told of", edit(celery("--concurrency=4"), target, "latencyTarget: 3m"), "warning worker-setting", `concurrency: "4"`},
	})
}

func TestWhatKEDAPassesOn(t *testing.T) {
	required := edit(scaledObject, "redisURL: redis://redis.team:6379", "redisURLFromEnv: BROKER")
	ofKind := func(kind string) string { return edit(required, "{name: worker}", "{name: worker, kind: "+kind+"}") }
	fromSecret := withEnv(withKeys("redisPasswordFromEnv: KEY"), "{name: KEY, valueFrom: {secretKeyRef: {name: redis, key: password}}}")
	const secret = "---\nkind: Secret\nmetadata: {name: redis}\nstringData: {password: a}\n"
	const route = "---\nkind: HTTPScaledObject\nmetadata: {name: a}\nspec: {scaleTargetRef: {name: worker}}\n"
	runCases(t, []ruleCase{
		{"a LeaderWorkerSet", edit(deployment, "Deployment", "LeaderWorkerSet", "  template:", "  leaderWorkerTemplate:\n   workerTemplate:") +
			"---\n" + ofKind("LeaderWorkerSet"), "error unset-variable", "no spec.template"},
		{"a LeaderWorkerSet elsewhere", ofKind("LeaderWorkerSet"), "note target-unseen, error unset-variable", ""},
		{"a Rollout by reference", ofKind("Rollout") + "---\nkind: Rollout\nmetadata: {name: worker}\nspec: {workloadRef: {}}\n", "error unset-variable", ""},
		{"a Rollout with a template", ofKind("Rollout") + "---\n" + edit(deployment, "Deployment", "Rollout"), "", ""},
		{"a patch", required + "---\nkind: Deployment\nmetadata: {name: worker}\nspec: {paused: false}\n", "", ""},
		{"a Secret", fromSecret + secret, "", ""},
		{"a Secret elsewhere", fromSecret, "note secret-unseen", "Secret redis"},
		{"a Secret without the key", fromSecret + edit(secret, "password", "pass"), "warning unset-variable", "secretKeyRef"},
		{"enableTLS left behind", edit(withKeys(`enableTLS: "true"`), "scaler.tools", "scaler.tools.svc"), "warning keda-setting", ""},
		{"the HTTP add-on's own ScaledObject", sound + route, "error second-hpa", "skip-scaledobject-creation"},
		{"the add-on told to make none", sound + edit(route, "name: a", "name: a, annotations: {httpscaledobject.keda.sh/skip-scaledobject-creation: 'true'}"), "", ""},
	})
}

func TestWithoutKEDA(t *testing.T) {
	follows := deployment + hpa("name: a") +
		"  metrics: [{external: {metric: {name: inferscale_desired_replicas}, target: {type: AverageValue, averageValue: 1}}}]\n"
	const file = "workloads: [{namespace: a, name: b, trigger: {queueSource: redis, redisURL: 'localhost:6379', redisQueue: c, redisLayout: rq, queueTarget: 1}}]\n"
	runCases(t, []ruleCase{
		{"an HPA", follows, "", ""},
		{"Value", edit(follows, "AverageValue, averageValue", "Value, value"), "error metric-type", ""},
		{"replicas", edit(follows, "  template:", "  replicas: 0\n  template:"), "warning fixed-replicas", ""},
		{"a file", file, "", ""},
		{"running work unseen", edit(file, "rq", "list"), "warning running-unseen", ""},
		{"a bare host", edit(file, "localhost", "redis"), "warning wrong-host", ""},
	})
}

func TestMissingTargets(t *testing.T) {
	named := func(name string) string { return edit(deployment, "name: worker", "name: "+name) + "---\n" }
	fixed := func(name string) string { return edit(named(name), "  template:", "  replicas: 1\n  template:") }
	runCases(t, []ruleCase{
		{"a prefix", fixed("eu-prod-worker") + edit(scaledObject, "name: worker", "name: eu-prod-scaler"), "warning target-unseen", "nameReference"},
		{"a suffix", named("worker-v2") + scaledObject, "warning target-unseen", "worker-v2"},
		{"another name", named("images") + scaledObject, "warning target-unseen", "images"},
		{"another kind", edit(fixed("worker"), "Deployment", "StatefulSet") + scaledObject, "warning target-unseen", "StatefulSet worker"},
		{"a broker with a fixed count", fixed("worker-redis") + scaledObject, "note target-unseen", ""},
		{"a broker with a Service", named("redis") + scaledObject + service("name: redis", ""), "note target-unseen", ""},
		{"one that is scaled", named("images") + scaledObject + edit(hpa("name: a"), "name: worker", "name: images"), "note target-unseen", ""},
	})
}

// BenchmarkManyObjects goes up to the objects of a large cluster.
func BenchmarkManyObjects(b *testing.B) {
	for shape, pair := range map[string]func(id int) string{
		"sound": func(id int) string { return strings.ReplaceAll(sound, "worker", fmt.Sprint("worker-", id)) },
		"prefixed": func(id int) string {
			prefixed := strings.ReplaceAll(sound, "  name: worker", "  name: prod-worker")
			return strings.ReplaceAll(prefixed, "worker", fmt.Sprint("worker-", id))
		},
		"unrelated": func(id int) string {
			return edit(sound, "name: worker", fmt.Sprint("name: a", id), "{name: worker}", fmt.Sprintf("{name: other%d}", id))
		},
		"namespaces": func(id int) string {
			return strings.ReplaceAll(sound, "\nmetadata:", fmt.Sprint("\nmetadata:\n  namespace: team-", id))
		},
		"copies": func(int) string { return sound },
	} {
		for _, objects := range []int{1000, 5000, 20_000} {
			var text strings.Builder
			for id := range objects / 2 {
				text.WriteString(pair(id) + "---\n")
			}
			b.Run(fmt.Sprint(shape, "/", objects), func(b *testing.B) {
				for b.Loop() {
					checkText(text.String())
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*objects), "µs/object")
			})
		}
	}
}
