package check_test

import (
	"strings"
	"testing"
)

const sharedProcesses = "      shareProcessNamespace: true\n"

// withLayout is a sound set-up whose trigger reads the queue jobs in that layout.
func withLayout(layout string) string {
	return edit(sound, "redisProcessingList: running", "redisLayout: "+layout)
}

func celeryWorker(flags string) string {
	return running(withLayout("celery"), "command: [celery, --app=tasks, worker, "+flags+"]")
}

func rqWorker(arguments string) string {
	return running(withLayout("rq"), "command: [rq, worker, "+arguments+"]")
}

// onRabbitMQ moves a Celery worker's trigger to that broker.
func onRabbitMQ(manifest string) string {
	return edit(manifest, "queueSource: redis", "queueSource: rabbitmq", "redisURL: redis://redis.team:6379",
		"rabbitmqURL: amqp://mq.team", "redisQueue", "rabbitmqQueue", "redisLayout", "rabbitmqLayout")
}

// andTrigger adds a copy of the manifest's trigger that reads another queue.
func andTrigger(manifest, queue string) string {
	_, trigger, _ := strings.Cut(manifest, "  triggers:\n")
	return manifest + edit(trigger, "Queue: jobs", "Queue: "+queue)
}

func TestEveryQueueOfTheWorkerIsRead(t *testing.T) {
	const lacking, oneOfTwo = "warning worker-setting", "leaves out 1 of the 2 queues"
	celery, rq := celeryWorker(`"--queues=jobs,video"`), rqWorker("--with-scheduler, jobs, video")
	var cases []ruleCase
	for name, manifest := range map[string]string{"Celery": celery, "Celery on RabbitMQ": onRabbitMQ(celery), "RQ": rq} {
		cases = append(cases, []ruleCase{
			{name, manifest, lacking, oneOfTwo},
			{name + ", both", edit(manifest, "Queue: jobs", "Queue: video,jobs"), "", ""},
			{name + ", neither", edit(manifest, "Queue: jobs", "Queue: mail"), lacking, "names none"},
			{name + ", a trigger each", andTrigger(manifest, "video"), "", ""},
			{name + ", two triggers that leave one out", andTrigger(manifest, "jobs"), lacking, oneOfTwo},
			{name + ", the other trigger has a mistake", andTrigger(manifest, "video") + "        colour: red\n", "error bad-key", ""},
		}...)
	}
	_, pod, _ := strings.Cut(deployment, "spec:\n")
	job := edit(scaledJob, "redisProcessingList: running", "redisLayout: rq") + "  jobTargetRef:\n" +
		indented(2, strings.Split(running(pod, "command: [rq, worker, --burst, jobs, video]"), "\n"))
	runCases(t, append(cases, []ruleCase{
		{"KEDA reads the other", celery + "    - {type: redis, metadata: {listName: video}}\n", "", ""},
		{"KEDA reads the other's key", rq + "    - {type: redis, metadata: {listName: 'rq:queue:video'}}\n", "", ""},
		{"a second container", edit(celeryWorker("-Q, jobs"), "      containers:\n", "      containers:\n        - command: [celery, worker, -Q, video]\n"),
			lacking, oneOfTwo},
		{"an excluded queue", celeryWorker(`-Q, "jobs,video", -X, video`), "", ""},
		{"queues that the application chooses", celeryWorker("-E"), "", ""},
		{"queues in a variable", withEnv(celeryWorker("-Q, $(QUEUES)"), `{name: QUEUES, value: "jobs,video"}`), lacking, oneOfTwo},
		{"queues that cannot be seen", celeryWorker("-Q, $(QUEUES)"), "", ""},
		{"RQ's flags and their values", rqWorker("-n, gpu, -b, jobs, --max-jobs, '5', --path=/app, -w, rq.SimpleWorker"), "", ""},
		{"RQ's default queue", rqWorker("--burst"), lacking, "names none"},
		{"RQ's settings module", rqWorker("-c, settings"), "", ""},
		{"RQ in a script", running(withLayout("rq"), `command: [sh, -c, "exec rq worker jobs video"]`), lacking, oneOfTwo},
		{"a script that goes on", running(withLayout("rq"), `command: [sh, -c, "rq worker jobs && echo done"]`), "", ""},
		{"django-rq", running(withLayout("rq"), "command: [python, manage.py, rqworker, jobs, video]"), lacking, oneOfTwo},
		{"a ScaledJob", job, lacking, oneOfTwo},
	}...))
}

func TestTheWorkersDatabaseIsRead(t *testing.T) {
	const wrong, three = "warning wrong-queue", `Set redisDatabase: "3".`
	broker := func(url string) string {
		return withEnv(celeryWorker("-E"), "{name: CELERY_BROKER_URL, value: '"+url+"'}")
	}
	third := broker("redis://:hunter2@redis.team/3")
	fromEnv := func(name string) string {
		return edit(third, "redisURL: redis://redis.team:6379", "redisURLFromEnv: "+name)
	}
	cases := []ruleCase{
		{"Celery's variable", third, wrong, "uses database 3, and the trigger reads 0"},
		{"the fix", third + "        redisDatabase: '3'\n", "", ""},
		{"the same in both URLs", edit(third, "redisURL: redis://redis.team:6379", "redisURL: redis://other.name/3"), "", ""},
		{"the worker's own variable", fromEnv("CELERY_BROKER_URL"), "", ""},
		{"that, overridden", fromEnv("CELERY_BROKER_URL") + "        redisDatabase: '1'\n", wrong, three},
		{"another variable", fromEnv("BROKER"), wrong, three},
		{"a variable that cannot be seen", edit(fromEnv("OTHER"), "          env:", "          envFrom: [{}]\n          env:"), "", ""},
		{"a database that cannot be seen", broker("redis://redis/$(DATABASE)"), "", ""},
		{"Celery's flag wins", edit(third, "--app=tasks", "--broker=redis://redis/0"), "", ""},
		{"RQ's flag", rqWorker("-u, 'redis://:hunter2@redis/3', jobs"), wrong, three},
		{"RQ's variable", withEnv(rqWorker("jobs"), "{name: RQ_REDIS_URL, value: 'redis://redis?db=3'}"), wrong, three},
		{"a virtual host", onRabbitMQ(broker("amqp://app:hunter2@mq/hunter2")), wrong, "virtual host"},
		{"the default virtual host", onRabbitMQ(broker("pyamqp://app:hunter2@mq//")), "", ""},
		{"a virtual host that cannot be seen", onRabbitMQ(broker("amqp://mq/$(VHOST)")), "", ""},
	}
	runCases(t, cases)
	for _, c := range cases {
		if text := printed(t, checkText(c.manifest)); strings.Contains(text, "hunter2") {
			t.Errorf("%s: the password is in:\n%s", c.name, text)
		}
	}
}

func TestAKeyIsNoQueuesName(t *testing.T) {
	const wrong, unseen = "warning wrong-queue", "warning running-unseen"
	queue := func(layout, name string) string { return edit(withLayout(layout), "Queue: jobs", "Queue: '"+name+"'") }
	runCases(t, []ruleCase{
		{"BullMQ's", queue("bullmq", "bull:jobs:wait"), wrong, "Set redisQueue: jobs."},
		{"two of one queue, and a name", queue("bullmq", "bull:jobs:wait,bull:jobs:active,mail"), wrong, "Set redisQueue: jobs,mail."},
		{"the prefix alone", queue("bullmq", "bull:jobs"), wrong, "Set redisQueue: jobs."},
		{"another prefix", queue("bullmq", "app:jobs:wait"), wrong, "Set redisQueue: jobs, and redisKeyPrefix"},
		{"another prefix, given", queue("bullmq", "app:jobs:wait") + "        redisKeyPrefix: app\n", wrong, "Set redisQueue: jobs."},
		{"RQ's", queue("rq", "rq:queue:jobs"), wrong, "Set redisQueue: jobs."},
		{"RQ's, beside its worker", edit(rqWorker("jobs"), "Queue: jobs", "Queue: 'rq:queue:jobs'"), wrong + ", warning worker-setting", "Set redisQueue: jobs."},
		{"a name with a colon", queue("rq", "team:jobs"), "", ""},
		{"BullMQ's, read as a list", queue("list", "bull:jobs:wait"), unseen, "Set redisLayout: bullmq and redisQueue: jobs."},
		{"RQ's, read as a list", queue("list", "rq:queue:jobs"), unseen, "Set redisLayout: rq and redisQueue: jobs."},
		{"Celery's default queue", queue("list", "celery"), unseen, "Set redisLayout: celery."},
		{"a list of one's own", queue("list", "app:queue:jobs"), unseen, "BLMOVE"},
	})
}

func TestAWorkerIsReadInItsLayout(t *testing.T) {
	const unseen = "warning running-unseen"
	list, celery := withLayout("list"), "command: [celery, worker]"
	runCases(t, []ruleCase{
		{"Celery", running(list, celery), unseen, "Fix: Set redisLayout: celery."},
		{"Celery as a module", running(list, "args: [python, -m, celery, worker]"), unseen, "Fix: Set redisLayout: celery."},
		{"RQ", running(list, "command: [/venv/bin/rq, worker]"), unseen, "Fix: Set redisLayout: rq."},
		{"RQ, by its key", running(edit(list, "Queue: jobs", "Queue: 'rq:queue:a'"), "command: [rq, worker, a]"), unseen, "rq and redisQueue: a."},
		{"BullMQ", running(list, "image: example.com/bullmq-worker"), unseen, "Fix: Set redisLayout: bullmq."},
		{"with a processing list", running(sound, celery), unseen, "Fix: Set redisLayout: celery."},
		{"in another's layout", running(withLayout("rq"), celery), unseen, "Fix: Set redisLayout: celery."},
		{"on RabbitMQ", onRabbitMQ(running(withLayout("plain"), celery)), unseen, "Fix: Set rabbitmqLayout: celery."},
		{"a list beside Celery's trigger", running(withLayout("celery"), celery) + strings.TrimPrefix(triggers, "  triggers:\n"), "", ""},
		{"Celery's scheduler", running(sound, "command: [celery, beat]"), "", ""},
		{"arq", running(sound, "command: [arq, worker.Settings]"), "", ""},
	})
}

func TestAWorkerAsPID1(t *testing.T) {
	const sure, unsure = "warning no-init", "note no-init"
	alone := func(manifest string, fields ...string) string {
		return running(edit(manifest, sharedProcesses, ""), fields...)
	}
	celery := withLayout("celery")
	runCases(t, []ruleCase{
		{"Celery", alone(celery, "command: [celery, worker]"), sure, "shareProcessNamespace: true"},
		{"on RabbitMQ", onRabbitMQ(alone(celery, "command: [celery]", "args: [worker]")), sure, ""},
		{"RQ", alone(withLayout("rq"), "command: [rq, worker, jobs]"), sure, ""},
		{"Node", alone(withLayout("bullmq"), "command: [node, worker.js]"), sure, ""},
		{"any Python", alone(sound, "command: [/usr/bin/python3.12, worker.py]"), sure, ""},
		{"behind a shell", alone(celery, `command: [sh, -c, "exec celery worker"]`), sure, "exec"},
		{"tini", alone(celery, "command: [/sbin/tini, --, celery, worker]"), "", ""},
		{"dumb-init in a script", alone(celery, `command: [sh, -c, "exec dumb-init celery worker"]`), "", ""},
		{"a shared namespace", running(celery, "command: [celery, worker]"), "", ""},
		{"the host's namespace", edit(celeryWorker("-E"), "shareProcessNamespace", "hostPID"), "", ""},
		{"no shared namespace, in words", edit(celeryWorker("-E"), "Namespace: true", "Namespace: false"), sure, ""},
		{"the image's entrypoint", alone(celery, "args: [celery, worker]"), unsure, "entrypoint"},
		{"the image's command", alone(withLayout("bullmq")), unsure, ""},
		{"a script of one's own", alone(celery, "command: [/start.sh]"), unsure, ""},
		{"an unknown program", alone(sound, "command: [/worker]"), "", ""},
		{"a model server", alone(server("vllm"), "command: [python, serve.py]"), "", ""},
	})
}

func TestAJobThatOutlastsTheGracePeriod(t *testing.T) {
	const short = "warning short-grace"
	learned := func(layout string, keys ...string) string {
		return edit(withLayout(layout), target, "latencyTarget: 1h") + indented(8, keys)
	}
	const long, auto = "longestJob: 20m", "protectBusyPods: auto"
	runCases(t, []ruleCase{
		{"longestJob", learned("rq", long, auto), short, "longestJob says that a job can take 1200 s"},
		{"longestJob bounds the target", learned("rq", "longestJob: 10m"), "", ""},
		{"twice serviceTime", withKeys("serviceTime: 301s"), short, "can take 602 s"},
		{"longestJob bounds that too", learned("rq", "serviceTime: 9m", "longestJob: 10m"), "", ""},
		{"the pod is known", learned("rq", long, auto), short, "keep every pod that holds a job"},
		{"the pod is not known", withKeys("serviceTime: 20m", auto), short, "nothing scales in while any job runs"},
		{"only the target is long", learned("rq", auto), short, "Any other that does is killed"},
		{"no protection", learned("rq", long, "protectBusyPods: 'false'"), short, "after scale-in is killed"},
	})
}
