package keda

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// targetKeys lists KEDA's trigger types by the key of their target. The key of the activation threshold is
// the same with "activation" in front.
var targetKeys = map[string][]string{
	"blobCount":                 {"azure-blob"},
	"changeFeedLagThreshold":    {"azure-cosmosdb"},
	"depthThreshold":            {"nsq"},
	"lagThreshold":              {"kafka", "apache-kafka", "nats-jetstream", "liiklus"},
	"listLength":                {"redis", "redis-cluster", "redis-sentinel"},
	"messageCount":              {"azure-servicebus"},
	"messageCountTarget":        {"solace-event-queue"},
	"msgBacklogThreshold":       {"pulsar"},
	"objectCount":               {"openstack-swift"},
	"queryValue":                {"arangodb", "couchdb", "mongodb", "mysql"},
	"queueDepth":                {"ibmmq"},
	"queueLength":               {"aws-sqs-queue", "azure-queue", "artemis-queue"},
	"targetMetricValue":         {"aws-cloudwatch", "huawei-cloudeye"},
	"targetObjectCount":         {"gcp-storage"},
	"targetQueryValue":          {"postgresql", "cassandra", "clickhouse", "solr"},
	"targetQueueSize":           {"activemq", "temporal"},
	"thresholdValue":            {"influxdb"},
	"unprocessedEventThreshold": {"azure-eventhub"},
	"value": {
		"rabbitmq", "gcp-pubsub", "gcp-cloudtasks", "beanstalkd", "etcd", "kubernetes-workload",
	},
	"targetValue": {
		"aws-dynamodb", "azure-app-insights", "azure-monitor", "elasticsearch", "gcp-stackdriver",
		"kubernetes-resource", "metrics-api", "mssql", "opensearch", "splunk-observability",
	},
	"threshold": {
		"prometheus", "azure-data-explorer", "azure-log-analytics", "dynatrace", "graphite", "loki", "new-relic",
		"openstack-metric", "sumologic",
	},
}

// inertKeys returns the keys of a trigger's target and activation threshold, or nil if they are not known.
func inertKeys(t setup.KEDATrigger) []string {
	if slices.Contains([]string{"redis-streams", "redis-cluster-streams", "redis-sentinel-streams"}, t.Type) {
		return []string{setup.StreamTarget(t.Metadata), "activationLagCount"}
	}
	for target, kinds := range targetKeys {
		if slices.Contains(kinds, t.Type) {
			return []string{target, "activation" + strings.ToUpper(target[:1]) + target[1:]}
		}
	}
	return nil
}

// checkInert returns nil if the trigger can neither wake the workload nor ask for a second replica.
func checkInert(t setup.KEDATrigger) *setup.Trap {
	const rule = "keda-not-inert"
	keys := inertKeys(t)
	if keys == nil {
		return &setup.Trap{
			Rule: rule, Problem: "check knows no way to make this trigger inert",
			Consequence: "KEDA may wake and grow the workload on it, whatever inferscale answers.",
			Fix:         "To be sure, " + moveTriggers + ".",
		}
	}
	var missing, lines []string
	for _, key := range keys {
		if !isHuge(t.Metadata[key]) {
			missing, lines = append(missing, key), append(lines, inertLine(key))
		}
	}
	if missing == nil {
		return nil
	}
	fix := "Set " + strings.Join(lines, " and ") + " in its metadata."
	if t.Type == "rabbitmq" && t.Metadata["queueLength"] != "" {
		fix += " Replace queueLength by mode: QueueLength."
	}
	return &setup.Trap{
		Rule: rule, Key: missing[0], Fix: fix, Problem: "the trigger is read by inferscale, but is not inert",
		Consequence: "KEDA also scales on it directly, and the higher count wins.",
	}
}

func isHuge(text string) bool {
	value, err := strconv.ParseFloat(text, 64)
	return err == nil && value >= setup.LeastInertValue
}

func inertLine(key string) string { return fmt.Sprintf(`%s: "%d"`, key, inertValue) }
