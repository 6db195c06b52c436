package keda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// defaultTargets has KEDA's defaults for the common queues. Any other type's trigger must state its target.
var defaultTargets = map[string]string{
	"aws-sqs-queue": "5", "azure-queue": "5", "azure-servicebus": "5", "azure-eventhub": "64",
	"kafka": "10", "apache-kafka": "10", "nats-jetstream": "10", "gcp-pubsub": "10", "pulsar": "10",
	"activemq": "10", "artemis-queue": "10",
}

// defaultActivations has those that are not 0.
var defaultActivations = map[string]string{"artemis-queue": "10"}

// cappedTypes report no more than the target for each partition, which an inert target undoes.
var cappedTypes = []string{"kafka", "apache-kafka", "azure-eventhub", "liiklus"}

// metricKeys has the key that names the metric, for the types that read a monitoring system.
var metricKeys = map[string]string{
	"aws-cloudwatch": "metricName", "azure-monitor": "metricName", "huawei-cloudeye": "metricName",
	"azure-app-insights": "metricId", "gcp-stackdriver": "filter", "dynatrace": "metricSelector",
	"metrics-api": "valueLocation", "new-relic": "nrql", "graphite": "query", "loki": "query",
}

// anyMetricTargets are the target keys of the types whose value is whatever the user asks for.
var anyMetricTargets = []string{
	"targetMetricValue", "targetValue", "threshold", "thresholdValue", "queryValue", "targetQueryValue",
}

// translate leaves KEDA's trigger in place, makes it inert, and reads it. Keys may already have a queueTarget,
// from a source that knows the type and could not take the trigger over.
func translate(t *setup.Translation) error {
	held := setup.KEDATrigger{Type: t.Type, Metadata: t.Given}
	keys := inertKeys(held)
	if keys == nil {
		return errors.New("inferscale knows no way to read this type, and keep KEDA from scaling on it")
	}
	countsMessages := slices.Contains([]string{"", "SubscriptionSize", "NumUndeliveredMessages"}, t.Given["mode"])
	if t.Type == "gcp-pubsub" && !countsMessages {
		return fmt.Errorf("its mode is not the subscription's size, and %w", setup.ErrNotWork)
	}
	target, activation := keys[0], keys[1]
	if err := setup.RefuseNotWork(metricKeys[t.Type], t.Given[metricKeys[t.Type]]); err != nil {
		return err
	}
	if slices.Contains(anyMetricTargets, target) {
		t.Notes = append(t.Notes, setup.TakenForWork)
	}
	t.DropIfOff("limitToPartitionsWithLag", "ensureEvenDistributionOfPartitions")
	err := t.Refuse("limitToPartitionsWithLag", "ensureEvenDistributionOfPartitions", "subscriptionSize",
		target+trigger.FromEnv, activation+trigger.FromEnv)
	if err != nil {
		return err
	}
	t.Keys["queueTarget"] = cmp.Or(t.Keys["queueTarget"], t.Given[target], defaultTargets[t.Type])
	if t.Keys["queueTarget"] == "" {
		return fmt.Errorf("it has no %s: write the target out", target)
	}
	t.Keys["activationQueueDepth"] = cmp.Or(t.Given[activation], defaultActivations[t.Type])
	t.Inert = map[string]string{target: strconv.Itoa(inertValue), activation: strconv.Itoa(inertValue)}
	if t.Type == "rabbitmq" {
		// KEDA refuses value without a mode, or beside the older queueLength.
		t.Inert["mode"], t.Inert["queueLength"] = "QueueLength", ""
	}
	t.Keys[countingKey(held)] = t.Name
	t.CountsRunning = true // The count is KEDA's own, so its target stays as it is.
	if slices.Contains(cappedTypes, t.Type) && !isOn(held, "allowIdleConsumers", false) {
		t.Notes = append(t.Notes, "replicas are no longer capped at the partitions: keep maxReplicaCount within them")
	}
	return nil
}

// countingKey returns the key that says what a trigger counts: the one that check finds less wrong.
func countingKey(held setup.KEDATrigger) string {
	if held.Type == "azure-servicebus" || len(checkCount(totalKey, held)) < len(checkCount(waitingKey, held)) {
		return totalKey
	}
	return waitingKey
}
