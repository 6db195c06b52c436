package migrate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// workload is a ScaledObject with what it refers to. Each field is a part of a YAML flow mapping or list.
type workload struct {
	kind, trigger, more string
	// spec, command and env may be empty. parameters are separated by spaces.
	spec, command, env, parameters string
	// authentication replaces the TriggerAuthentication's spec.
	authentication string
	isJob          bool
	options        Options
}

func (w workload) String() string {
	pod := fmt.Sprintf("template: {spec: {containers: [{name: w, command: [sh, -c, %q], env: [%s]}]}}", w.command, w.env)
	text, kind, target := "kind: Deployment\nmetadata: {name: w}\nspec: {"+pod+"}\n---\n", "ScaledObject", "scaleTargetRef: {name: w}"
	if w.isJob {
		text, kind, target = "", "ScaledJob", "jobTargetRef: {"+pod+"}"
	}
	authentication, reference := w.authentication, ""
	if w.parameters != "" {
		for name := range strings.FieldsSeq(w.parameters) {
			authentication += "{parameter: " + name + ", name: s, key: k}, "
		}
		authentication = "secretTargetRef: [" + authentication + "]"
	}
	if authentication != "" {
		text += "kind: TriggerAuthentication\nmetadata: {name: a}\nspec: {" + authentication + "}\n---\n"
		reference = ", authenticationRef: {name: a}"
	}
	return text + fmt.Sprintf("kind: %s\nmetadata: {name: w}\nspec:\n  %s\n  %s\n  triggers: [{type: %s, metadata: {%s}%s}%s]\n",
		kind, target, w.spec, w.kind, w.trigger, reference, w.more)
}

const (
	redis      = "address: redis.ml:6379, "
	list       = redis + "listName: q, "
	ourRedis   = "queueSource=redis redisURL=redis.ml:6379 "
	amqp       = "host: 'amqp://u:" + secret + "@mq.ml/v', queueName: q, "
	ourAMQP    = "queueSource=rabbitmq rabbitmqURL=amqp://u:" + secret + "@mq.ml/v rabbitmqQueue=q "
	query      = "serverAddress: 'http://p.ml', query: sum(jobs), threshold: '3', "
	ourQuery   = "queueSource=prometheus queueQuery=sum(jobs) queueTarget=3 "
	kafka      = "bootstrapServers: k.ml, topic: t, consumerGroup: g, "
	inSecret   = "{name: V, valueFrom: {secretKeyRef: {name: s, key: k}}}"
	celeryOnQ  = "celery -A app worker -Q q --concurrency=4"
	secondList = ", {type: redis, metadata: {" + redis + "listName: r, listLength: '2'}}"
)

// onKey is a further trigger, with a target of 1.
func onKey(key string) string {
	return ", {type: redis, metadata: {" + redis + "listName: '" + key + "', listLength: '1'}}"
}

var learned = Options{LatencyTarget: 5 * time.Minute}

// carriedOver has each workload with the keys that inferscale's first trigger gets.
var carriedOver = map[string]struct {
	workload
	want string
}{
	"list with KEDA's default": {workload{kind: "redis", trigger: list}, ourRedis + "redisQueue=q queueTarget=5"},
	"unquoted and empty values": {
		workload{kind: "redis", trigger: list + "listLength: 7, password: '', databaseIndex: 2, username: "},
		ourRedis + "redisQueue=q queueTarget=7 redisDatabase=2",
	},
	"activation": {
		workload{kind: "redis", trigger: list + "activationListLength: '2'"},
		ourRedis + "redisQueue=q queueTarget=5 activationQueueDepth=2 activationMaxWait=5m",
	},
	"TLS and variables": {
		workload{kind: "redis", trigger: list + "enableTLS: 'true', usernameFromEnv: V, passwordFromEnv: V", env: inSecret},
		ourRedis + "redisQueue=q queueTarget=5 redisTLS=true redisUsernameFromEnv=V redisPasswordFromEnv=V",
	},
	"parameters": {
		workload{kind: "redis", trigger: "listName: q", parameters: "host port password"},
		"queueSource=redis redisQueue=q queueTarget=5",
	},
	"sentinel": {
		workload{kind: "redis-sentinel", trigger: "hosts: 'a.ml, b.ml', ports: '1, 1', sentinelMaster: m, listName: q"},
		"queueSource=redis redisURL=a.ml:1,b.ml:1 redisSentinelMaster=m redisQueue=q queueTarget=5",
	},
	"keys that KEDA ignores for the type": {
		workload{kind: "redis-cluster", trigger: list + "databaseIndex: '3', sentinelMaster: m"},
		ourRedis + "redisCluster=true redisQueue=q queueTarget=5",
	},
	"stream by lag": {
		workload{kind: "redis-streams", trigger: redis + "stream: s, consumerGroup: g, lagCount: '9', pendingEntriesCount: '2'"},
		ourRedis + "redisLayout=stream redisQueue=s redisGroup=g queueTarget=10",
	},
	"stream by pending entries": {
		workload{kind: "redis-streams", trigger: redis + "stream: s, consumerGroup: g, pendingEntriesCount: '2'"},
		ourRedis + "redisLayout=stream redisQueue=s redisGroup=g queueTarget=2",
	},
	"Celery": {
		workload{kind: "redis", trigger: list, command: "celery -A app worker -Q r,q -c 4"},
		ourRedis + "redisLayout=celery redisQueue=q,r concurrency=4 queueTarget=9",
	},
	"a list that Celery does not consume": {
		workload{kind: "redis", trigger: list, command: "celery -A app worker -Q r"}, ourRedis + "redisQueue=q queueTarget=5",
	},
	"Celery with a prefix": {
		workload{kind: "redis", trigger: redis + "listName: 'app:q'", more: onKey("app:unacked"), command: celeryOnQ},
		ourRedis + "redisLayout=celery redisKeyPrefix=app: redisQueue=q concurrency=4 queueTarget=9",
	},
	"Celery with a prefix, and its queues not named": {
		workload{kind: "redis", trigger: redis + "listName: '{app}celery'", command: "celery worker --pool solo"},
		ourRedis + "redisLayout=celery redisKeyPrefix={app} redisQueue=celery concurrency=1 queueTarget=6",
	},
	"a colon in the name of Celery's queue": {
		workload{kind: "redis", trigger: redis + "listName: 'gpu:q'", command: "celery worker -Q gpu:q,q -c 4"},
		ourRedis + "redisLayout=celery redisQueue=gpu:q,q concurrency=4 queueTarget=9",
	},
	"either a prefix or a colon in the name": {
		workload{kind: "redis", trigger: redis + "listName: 'gpu:q'", command: "celery worker"}, ourRedis + "redisQueue=gpu:q queueTarget=5",
	},
	"either a prefix or a longer name": {
		workload{kind: "redis", trigger: redis + "listName: app_celery", command: "celery worker"}, ourRedis + "redisQueue=app_celery queueTarget=5",
	},
	"two of Celery's queues": {
		workload{kind: "redis", trigger: list, more: secondList, command: "celery worker --pool solo"},
		ourRedis + "redisLayout=celery redisQueue=q,r concurrency=1 queueTarget=3",
	},
	"two plain lists": {workload{kind: "redis", trigger: list, more: secondList}, ourRedis + "redisQueue=q queueTarget=5"},
	"RQ": {
		workload{kind: "redis", trigger: redis + "listName: 'rq:queue:q'", command: "rq worker-pool q low -n 3"},
		ourRedis + "redisLayout=rq redisQueue=q,low concurrency=3 queueTarget=8",
	},
	"BullMQ by its key": {
		workload{kind: "redis", trigger: redis + "listName: 'bull:q:wait'"}, ourRedis + "redisLayout=bullmq redisQueue=q queueTarget=6",
	},
	"BullMQ with a prefix": {
		workload{kind: "redis", trigger: redis + "listName: 'app:q:wait'", command: "bullmq"},
		ourRedis + "redisLayout=bullmq redisKeyPrefix=app redisQueue=q queueTarget=6",
	},
	"Celery's running tasks": {
		workload{kind: "redis", trigger: redis + "listName: unacked", more: onKey("unacked_index") + secondList, command: "celery worker"},
		ourRedis + "redisLayout=celery redisQueue=r queueTarget=3",
	},
	"and with its queues named": {
		workload{kind: "redis", trigger: list, more: onKey("unacked"), command: celeryOnQ},
		ourRedis + "redisLayout=celery redisQueue=q concurrency=4 queueTarget=9",
	},
	"RQ's running jobs": {
		workload{kind: "redis", trigger: redis + "listName: 'rq:queue:q'", more: onKey("rq:wip:q") + onKey("rq:queue:q:intermediate")},
		ourRedis + "redisLayout=rq redisQueue=q queueTarget=6",
	},
	"BullMQ's running and delayed jobs": {
		workload{kind: "redis", trigger: redis + "listName: 'bull:q:prioritized'", more: onKey("bull:q:active") + onKey("bull:q:delayed")},
		ourRedis + "redisLayout=bullmq redisQueue=q queueTarget=6",
	},
	"a learned hold": {
		workload{kind: "redis", trigger: list, command: celeryOnQ, spec: "cooldownPeriod: 300", options: learned},
		ourRedis + "redisLayout=celery redisQueue=q concurrency=4 latencyTarget=5m",
	},
	"none where running jobs are unseen": {
		workload{kind: "redis", trigger: list, spec: "cooldownPeriod: 600", options: Options{LatencyTarget: time.Hour, ServiceTime: time.Minute}},
		ourRedis + "redisQueue=q latencyTarget=1h serviceTime=1m scaleDownCooldown=10m",
	},
	"a ScaledJob": {
		workload{kind: "redis", trigger: redis + "listName: 'rq:queue:q', listLength: '1'", isJob: true, options: learned},
		ourRedis + "redisLayout=rq redisQueue=q queueTarget=1",
	},
	"AMQP":             {workload{kind: "rabbitmq", trigger: amqp + "vhostName: w"}, ourAMQP + "rabbitmqVhost=w queueTarget=20"},
	"the older length": {workload{kind: "rabbitmq", trigger: amqp + "queueLength: '3'"}, ourAMQP + "queueTarget=3"},
	"Celery on RabbitMQ": {
		workload{kind: "rabbitmq", trigger: "protocol: amqp, queueName: q", parameters: "host", command: celeryOnQ, options: learned},
		"queueSource=rabbitmq rabbitmqQueue=q rabbitmqLayout=celery concurrency=4 latencyTarget=5m",
	},
	"Prometheus": {
		workload{kind: "prometheus", trigger: query + "metricName: m, namespace: ml, queryParameters: 'a=b c', timeout: '1500', " +
			"customHeaders: X-Scope-OrgID=team, authModes: bearer", parameters: "bearerToken"},
		ourQuery + "prometheusURL=http://p.ml?a=b+c&namespace=ml prometheusTimeout=1500ms prometheusTenant=team",
	},
	"no learning without a service time": {
		workload{kind: "redis", trigger: list, options: learned}, ourRedis + "redisQueue=q queueTarget=5",
	},
	"learning with one": {
		workload{kind: "kafka", trigger: kafka, options: Options{LatencyTarget: time.Hour, ServiceTime: 90 * time.Second}},
		"queueSource=keda kedaTotal=kafka latencyTarget=1h serviceTime=1m30s",
	},
	"a short cooldown where running jobs are seen": {
		workload{kind: "redis", trigger: list, command: celeryOnQ, spec: "cooldownPeriod: 60"},
		ourRedis + "redisLayout=celery redisQueue=q concurrency=4 queueTarget=9 scaleDownCooldown=1m",
	},
	"and where they are not": {
		workload{kind: "redis", trigger: list, spec: "cooldownPeriod: 60"}, ourRedis + "redisQueue=q queueTarget=5 scaleDownCooldown=5m",
	},
	"a window that stays": {
		workload{kind: "redis", trigger: list, spec: "cooldownPeriod: 60", more: ", {type: cpu, metricType: Utilization}"},
		ourRedis + "redisQueue=q queueTarget=5 scaleDownCooldown=1m",
	},
	"Kafka": {workload{kind: "kafka", trigger: kafka}, "queueSource=keda kedaTotal=kafka queueTarget=10"},
	"a name that is taken": {
		workload{kind: "aws-sqs-queue", trigger: "scaleOnInFlight: 'false'", more: ", {type: cron, name: aws-sqs-queue}"},
		"queueSource=keda kedaWaiting=aws-sqs-queue-2 queueTarget=5",
	},
	"the management API": {
		workload{kind: "rabbitmq", trigger: "host: 'http://u:" + secret + "@mq.ml', queueName: q, queueLength: '3'"},
		"queueSource=keda kedaTotal=rabbitmq queueTarget=3",
	},
	"a stream without a group": {
		workload{kind: "redis-streams", trigger: redis + "stream: s, streamLength: '8'"},
		"queueSource=keda kedaWaiting=redis-streams queueTarget=8",
	},
}

func TestTriggersAreCarriedOver(t *testing.T) {
	for name, test := range carriedOver {
		t.Run(name, func(t *testing.T) {
			result := migrateAndVerify(t, test.String(), test.options)
			if !result.IsComplete() {
				t.Fatal(notesOf(t, result))
			}
			want := map[string]string{"scalerAddress": scalerAddress}
			for pair := range strings.FieldsSeq(test.want) {
				key, value, _ := strings.Cut(pair, "=")
				want[key] = value
			}
			if got := triggersOf(t, result.Text)[0].Get("metadata").Texts(); !maps.Equal(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		})
	}
}

// KEDA goes on reading a queue that inferscale would reach, or log in to, in another way.
func TestOtherConnectionsStayWithKEDA(t *testing.T) {
	for cause, w := range map[string]workload{
		"unsafeSsl":        {kind: "redis", trigger: list + "enableTLS: 'true', unsafeSsl: 'true'"},
		"password":         {kind: "redis", trigger: list + "password: " + secret},
		"comma":            {kind: "redis", trigger: redis + "listName: 'a,b'"},
		"port":             {kind: "redis", trigger: "hostFromEnv: V, port: '6379', listName: q", env: inSecret},
		"sentinelUsername": {kind: "redis-sentinel", trigger: list + "sentinelMaster: m, sentinelUsername: u"},
		"MasterFromEnv":    {kind: "redis-sentinel", trigger: list + "sentinelMasterFromEnv: V", env: inSecret},
		"databaseIndex":    {kind: "redis", trigger: list, parameters: "databaseIndex"},
		"redisURLFromEnv":  {kind: "redis", trigger: "addressFromEnv: V, listName: q", env: inSecret, parameters: "password"},
		"hashiCorpVault":   {kind: "redis", trigger: list, authentication: "hashiCorpVault: {secrets: [{parameter: password}]}"},
		"protocol":         {kind: "rabbitmq", trigger: "queueName: q", parameters: "host"},
		`"tls"`:            {kind: "rabbitmq", trigger: amqp, parameters: "tls"},
		`"cert"`:           {kind: "rabbitmq", trigger: "protocol: amqp, queueName: q", parameters: "host tls cert key"},
		"bearerToken":      {kind: "prometheus", trigger: query, parameters: "bearerToken"},
		"customHeaders":    {kind: "prometheus", trigger: query + "customHeaders: X-Key=" + secret},
		"cortexOrgID":      {kind: "prometheus", trigger: query + "cortexOrgID: team"},
		"podIdentity":      {kind: "prometheus", trigger: query, authentication: "podIdentity: {provider: gcp}"},
	} {
		t.Run(cause, func(t *testing.T) {
			result := migrateAndVerify(t, w.String(), Options{})
			before, after := triggersOf(t, []byte(w.String()))[0], triggersOf(t, result.Text)
			if len(after) != 2 || after[0].Get("metadata", "queueSource").Text() != "keda" {
				t.Fatalf("not read through KEDA:\n%s%s", result.Text, notesOf(t, result))
			}
			for key, value := range before.Get("metadata").Texts() {
				if got := after[1].Get("metadata", key).Text(); got != value && key != "threshold" {
					t.Errorf("%s is now %q", key, got)
				}
			}
			if !maps.Equal(before.Get("authenticationRef").Texts(), after[1].Get("authenticationRef").Texts()) {
				t.Error("the authenticationRef changed")
			}
			if !strings.Contains(result.Objects[0].Notes[0], cause) {
				t.Errorf("the notes are %q", result.Objects[0].Notes)
			}
		})
	}
}

func TestObjectsAreLeftAsTheyWere(t *testing.T) {
	plain := workload{kind: "redis", trigger: list}.String()
	for cause, input := range map[string]any{
		"mode":                     workload{kind: "rabbitmq", trigger: amqp + "mode: MessageRate, value: '5'"},
		"query":                    workload{kind: "prometheus", trigger: "serverAddress: p.ml, query: 'rate(x[1m])', threshold: '1'"},
		"limitToPartitionsWithLag": workload{kind: "kafka", trigger: kafka + "limitToPartitionsWithLag: 'true'"},
		"ScaledJob":                workload{kind: "kafka", trigger: kafka, isJob: true},
		"datadog":                  workload{kind: "redis", trigger: list, more: ", {type: datadog, metadata: {a: b}}"},
		"targetValue":              workload{kind: "metrics-api", trigger: "url: 'http://" + secret + "'"},
		"scalingModifiers":         workload{kind: "redis", trigger: list, spec: "advanced: {scalingModifiers: {formula: a}}"},
		"cooldownPeriod":           workload{kind: "redis", trigger: list, spec: "cooldownPeriod: {{ .Values.wait }}"},
		"listLength":               workload{kind: "redis", trigger: list + "listLength: {{ .Values.length }}"},
		"advanced":                 workload{kind: "redis", trigger: list, spec: "advanced: yes"},
		"namespace":                workload{kind: "redis", trigger: "address: 'redis:6379', listName: q"},
		"redisURL":                 workload{kind: "redis", trigger: "address: " + secret + ", listName: q"},
		"redisURLFromEnv":          workload{kind: "redis", trigger: "addressFromEnv: UNSET, listName: q"},
		"host and port":            workload{kind: "redis", trigger: "addressFromEnv: V, listName: q", env: "{name: V, value: " + secret + "}"},
		"inert":                    workload{kind: "kafka", trigger: kafka + "activationLagThreshold: '1000000000'"},
		"multipleScalersCalculation": workload{
			kind: "redis", trigger: list, more: secondList, isJob: true, spec: "scalingStrategy: {multipleScalersCalculation: min}",
		},
		"Celery's running":      workload{kind: "redis", trigger: list, more: onKey("unacked")},
		"prefix":                workload{kind: "redis", trigger: list, more: onKey("app:unacked"), command: "celery worker"},
		"BullMQ's running":      workload{kind: "redis", trigger: redis + "listName: 'bull:q:active'"},
		"RQ's running":          workload{kind: "redis", trigger: redis + "listName: 'rq:queue:q'", more: onKey("rq:wip:other")},
		"metricType":            strings.Replace(plain, "type: redis", "type: redis, metricType: Value", 1),
		"TriggerAuthentication": strings.Replace(plain, "type: redis", "type: redis, authenticationRef: {name: a}", 1),
		"anchor":                strings.Replace(plain, "metadata: {address", "metadata: &m {address", 1),
		"owns":                  strings.ReplaceAll(plain, "metadata: {name: w", "metadata: {ownerReferences: [{name: o}], name: w"),
		"also scales":           plain + "---\nkind: HorizontalPodAutoscaler\nmetadata: {name: h}\nspec: {scaleTargetRef: {name: w}}\n",
	} {
		t.Run(cause, func(t *testing.T) {
			text := fmt.Sprint(input)
			result := migrateAndVerify(t, text, Options{})
			if string(result.Text) != text || result.IsComplete() {
				t.Fatalf("it became:\n%s", result.Text)
			}
			if got := result.Objects[0].Obstacle; !strings.Contains(got.Error(), cause) {
				t.Errorf("the cause is: %v", got)
			}
		})
	}
}

func TestOnlyCountsOfWorkAreMigrated(t *testing.T) {
	for metric, isWork := range map[string]bool{
		"CpuPercentage": false, "CPUUtilization": false, "ApproximateAgeOfOldestMessage": false, "TargetResponseTime": false,
		"job:http_requests:rate5m": false, "queue_oldest_age_ms": false, "DCGM_FI_DEV_FB_USED": false, "wait_seconds_sum": false,
		"ApproximateNumberOfMessagesVisible": true, "ActiveMessages": true, "rate_limited_jobs": true,
		"max_over_time(images_to_generate[1m])": true, "low_latency_gpu_items": true,
	} {
		triggers := map[string]string{
			"aws-cloudwatch": "targetMetricValue: '1', metricName: ", "azure-monitor": "targetValue: '1', metricName: ",
		}
		if strings.Contains(metric, "_") {
			triggers["prometheus"] = "serverAddress: 'http://p.ml', threshold: '1', query: "
		}
		for kind, keys := range triggers {
			o := run(t, workload{kind: kind, trigger: keys + "'" + metric + "'"}.String(), Options{}).Objects[0]
			if errors.Is(o.Obstacle, setup.ErrNotWork) == isWork || slices.Contains(o.Notes, setup.TakenForWork) != isWork {
				t.Errorf("%s in %s: got %v and %q", metric, kind, o.Obstacle, o.Notes)
			}
		}
	}
}

func TestNotesNameWhatIsGuessedOrDropped(t *testing.T) {
	bull := redis + "listName: 'bull:q:wait', activationListLength: '100'"
	for want, w := range map[string]workload{
		"from 5 to 6":      {kind: "redis", trigger: bull},
		"5 + N":            {kind: "redis", trigger: bull},
		"from 5 to 9":      {kind: "redis", trigger: list, command: celeryOnQ},
		"threshold of 100": {kind: "redis", trigger: bull, more: onKey("bull:r:wait")},
		"wait of 7m":       {kind: "redis", trigger: bull, spec: "cooldownPeriod: 420", options: learned},
		"a hash":           {kind: "redis", trigger: list},
		"publish 0":        {kind: "prometheus", trigger: query},
	} {
		if notes := notesOf(t, run(t, w.String(), w.options)); !strings.Contains(notes, want) {
			t.Errorf("%q is not in:\n%s", want, notes)
		}
	}
}

// triggersOf returns those of a text's last document.
func triggersOf(t *testing.T, text []byte) []yamldoc.Value {
	t.Helper()
	documents, syntax := yamldoc.Parse(text, yamldoc.Options{})
	if syntax != nil {
		t.Fatalf("%v in:\n%s", syntax, text)
	}
	return documents[len(documents)-1].Get("spec", "triggers").Items()
}
