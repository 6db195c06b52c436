package check_test

import "testing"

const (
	inertLag = `        lagThreshold: "1000000000"
        activationLagThreshold: "1000000000"
`
	kafkaLag = `    - name: lag
      type: kafka
      metadata:
        topic: jobs
        offsetResetPolicy: earliest
` + inertLag
	kedaKeys     = "        queueSource: keda\n        kedaTotal: lag\n"
	fallbackLine = "  fallback: {failureThreshold: 3, replicas: 1, behavior: currentReplicasIfHigher}\n"
)

// readsSibling is a sound set-up whose trigger reads one beside it.
func readsSibling() string {
	return edit(sound, redisKeys, kedaKeys) + kafkaLag
}

func TestTriggersThatAreReadMustBeInert(t *testing.T) {
	own := readsSibling()
	as := func(kind, keys string) string {
		return edit(own, "type: kafka", "type: "+kind, inertLag, "        "+keys+"\n")
	}
	runCases(t, []ruleCase{
		{"inert", own, "", "0 errors, 0 warnings"},
		{"as KEDA's docs have it", as("kafka", `lagThreshold: "10"`), "warning keda-not-inert",
			`Set lagThreshold: "1000000000" and activationLagThreshold: "1000000000" in its metadata.`},
		{"only the target", as("kafka", `lagThreshold: "1000000000"`), "warning keda-not-inert", `Set activationLagThreshold: "1000000000" in`},
		{"SQS", as("aws-sqs-queue", ""), "warning keda-not-inert", `queueLength: "1000000000" and activationQueueLength:`},
		{"Service Bus", as("azure-servicebus", ""), "warning keda-not-inert", `messageCount: "1000000000" and activationMessageCount:`},
		{"RabbitMQ's old key", as("rabbitmq", `queueLength: "5"`), "warning keda-not-inert", "Replace queueLength"},
		{"no threshold", as("github-runner", ""), "warning keda-not-inert", "a ScaledObject of their own"},
		{"an inert trigger wakes nothing", edit(own, kedaKeys, kedaKeys+"        activationQueueDepth: \"3\"\n"), "warning stranded-jobs", ""},
	})
}

func TestTriggersThatAreReadMustCountWhatTheKeySays(t *testing.T) {
	own := readsSibling()
	with := func(key string) string { return own + "        " + key + "\n" }
	sqs := edit(own, "type: kafka", "type: aws-sqs-queue", "lagThreshold", "queueLength", "LagThreshold", "QueueLength")
	runCases(t, []ruleCase{
		{"the default reset policy", edit(own, "        offsetResetPolicy: earliest\n", ""), "warning keda-count", "never sleep"},
		{"no topic", edit(own, "        topic: jobs\n", ""), "warning keda-count", "Set topic"},
		{"persistent lag", with(`excludePersistentLag: "true"`), "warning keda-count", "loses its pod"},
		{"even distribution", with(`ensureEvenDistributionOfPartitions: "true"`), "warning keda-count", "a multiple"},
		{"partitions with lag", with(`limitToPartitionsWithLag: "true"`), "warning keda-count", "cancels limitToPartitionsWithLag"},
		{"no commit", with(`scaleToZeroOnInvalidOffset: "true"`), "warning keda-count", "wake nothing"},
		{"a lag as waiting", edit(own, "kedaTotal", "kedaWaiting"), "warning running-unseen, warning keda-count", "Name it in kedaTotal"},
		{"SQS's total", sqs, "", ""},
		{"SQS's visible messages", sqs + "        scaleOnInFlight: \"false\"\n", "warning keda-count", "Remove scaleOnInFlight"},
		{"cached", own + "      useCachedMetrics: true\n", "warning slow-wake", "Remove useCachedMetrics"},
	})
}

func TestTriggersThatAreReadMustBeReadable(t *testing.T) {
	const (
		unreadable = "error keda-unreadable"
		holder     = "---\nkind: ScaledObject\nmetadata: {name: queues}\nspec:\n  scaleTargetRef: {name: spare}\n  triggers:\n" + kafkaLag
	)
	own := readsSibling()
	reader := edit(sound, redisKeys, kedaKeys+"        kedaScaledObject: queues\n")
	runCases(t, []ruleCase{
		{"fallback", edit(own, "  advanced:\n", fallbackLine+"  advanced:\n"), unreadable + ", note waking-fallback", "name it in kedaScaledObject"},
		{"no such name", edit(own, "name: lag", "name: lags"), unreadable, "does not have"},
		{"itself", edit(own, "name: lag", "name: other", "- type: external-push", "- name: lag\n      type: external-push"), unreadable, "an inferscale trigger"},
		{"CPU", edit(own, "type: kafka", "type: cpu"), unreadable, "measures pods"},
		{"a ScaledJob's own", edit(scaledJob, redisKeys, kedaKeys) + kafkaLag, unreadable, "only the triggers of a ScaledObject"},

		{"another object", reader + holder, "", ""},
		{"another object, and a fallback here", edit(reader, "  advanced:\n", fallbackLine+"  advanced:\n") + holder, "note waking-fallback", ""},
		{"another object, unseen", reader, "note target-unseen", "kedaScaledObject"},
		{"another object's formula", reader + holder + "  advanced: {scalingModifiers: {formula: lag, target: '1'}}\n", unreadable, "scalingModifiers"},
		{"another object, paused", reader + edit(holder, "{name: queues}", "{name: queues, annotations: {autoscaling.keda.sh/paused: 'true'}}"), "warning paused", ""},
		{
			"another object that keeps its cap",
			reader + edit(holder, `lagThreshold: "1000000000"`, "lagThreshold: \"1\"\n        limitToPartitionsWithLag: \"true\""),
			"note keda-not-inert", "",
		},
		{"another object that scales", reader + edit(holder, inertLag, ""), "warning keda-count, note keda-not-inert", "caps the lag"},
	})
}
