package keda

import (
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

const wrongCount = "keda-count"

func (s *settings) Needs(*trigger.Config) setup.Needs {
	read := &setup.KEDATriggers{ObjectKey: objectKey, Object: s.Object, CheckInert: checkInert, CheckCount: checkCount}
	for _, name := range s.Total {
		read.Names = append(read.Names, setup.TriggerName{Key: totalKey, Name: name})
	}
	for _, name := range s.Waiting {
		read.Names = append(read.Names, setup.TriggerName{Key: waitingKey, Name: name})
	}
	return setup.Needs{KEDA: read}
}

// checkCount finds the settings under which a trigger does not count what the key that names it says.
func checkCount(key string, t setup.KEDATrigger) []setup.Trap {
	switch t.Type {
	case "kafka", "apache-kafka":
		return append(kafkaTraps(t), includesRunning(key, "", "Name it in "+totalKey+" instead.")...)
	case "nats-jetstream":
		return includesRunning(key, "", "Name it in "+totalKey+" instead.")
	case "aws-sqs-queue":
		if isOn(t, "scaleOnInFlight", true) {
			return includesRunning(key, "scaleOnInFlight", `Set scaleOnInFlight: "false", or name it in `+totalKey+".")
		}
		return leavesOutRunning(key, "scaleOnInFlight", "Remove scaleOnInFlight.")
	case "rabbitmq":
		return rabbitTraps(key, t)
	case "redis", "redis-cluster", "redis-sentinel":
		return leavesOutRunning(key, "", "Name it in "+waitingKey+", or use queueSource: redis.")
	}
	return nil
}

func includesRunning(key, setting, fix string) []setup.Trap {
	if key != waitingKey {
		return nil
	}
	return []setup.Trap{{
		Rule: wrongCount, Key: setting, Fix: fix,
		Problem:     waitingKey + " names this trigger, which counts running work too",
		Consequence: "Running jobs look like a backlog, and nothing keeps their pods.",
	}}
}

func leavesOutRunning(key, setting, fix string) []setup.Trap {
	if key != totalKey {
		return nil
	}
	return []setup.Trap{{
		Rule: wrongCount, Key: setting, Fix: fix,
		Problem:     totalKey + " names this trigger, which leaves out running work",
		Consequence: "The queue looks idle while jobs still run, so a long job loses its pod.",
	}}
}

func rabbitTraps(key string, t setup.KEDATrigger) []setup.Trap {
	switch mode := t.Metadata["mode"]; {
	case mode != "" && mode != "QueueLength":
		return []setup.Trap{{
			Rule: wrongCount, Key: "mode", Problem: "the trigger's mode is not QueueLength",
			Consequence: "A rate or a time is taken for a count of jobs.", Fix: "Set mode: QueueLength.",
		}}
	case isOn(t, "excludeUnacknowledged", false):
		return leavesOutRunning(key, "excludeUnacknowledged", "Remove excludeUnacknowledged.")
	case t.Metadata["protocol"] == "amqp" || strings.HasPrefix(t.Metadata["host"], "amqp"):
		return leavesOutRunning(key, "protocol", "Set protocol: http, with the management API as the host.")
	case t.Metadata["protocol"] == "http" || strings.HasPrefix(t.Metadata["host"], "http"):
		return includesRunning(key, "", `Set excludeUnacknowledged: "true", or name it in `+totalKey+".")
	}
	return nil
}

func kafkaTraps(t setup.KEDATrigger) []setup.Trap {
	var traps []setup.Trap
	add := func(key, problem, consequence, fix string) {
		trap := setup.Trap{Rule: wrongCount, Key: key, Problem: problem, Consequence: consequence, Fix: fix}
		traps = append(traps, trap)
	}
	forbid := func(key, consequence string) {
		if isOn(t, key, false) {
			add(key, key+" is on", consequence, "Remove "+key+".")
		}
	}
	forbid("excludePersistentLag", "A partition reads as empty while its job runs, so the job loses its pod.")
	forbid("ensureEvenDistributionOfPartitions", "KEDA then reports a multiple of lagThreshold instead of the lag.")
	forbid("scaleToZeroOnInvalidOffset", "A partition without a commit reads as empty, so its first jobs wake nothing.")
	if t.Metadata["offsetResetPolicy"] != "earliest" {
		add("offsetResetPolicy", "offsetResetPolicy is not earliest",
			"A partition without a commit counts as one job whatever it holds, so the workload may never sleep.",
			"Set offsetResetPolicy: earliest, and auto.offset.reset=earliest in the workers.")
	}
	if t.Metadata["topic"] == "" && t.Metadata["topic"+trigger.FromEnv] == "" {
		add("topic", "the trigger has no topic",
			"KEDA then reads only topics with a commit, so the first jobs wake nothing.", "Set topic.")
	}
	// One of the object's own triggers must be inert, which lifts the cap.
	keepsCap := t.IsElsewhere && !isHuge(t.Metadata["lagThreshold"])
	wantsCap := isOn(t, "limitToPartitionsWithLag", false)
	switch {
	case wantsCap && !keepsCap:
		add("limitToPartitionsWithLag", "an inert lagThreshold cancels limitToPartitionsWithLag",
			"inferscale sees only the total lag, so a backlog in one partition buys idle replicas for some minutes.",
			"If keys spread evenly, remove the option. Otherwise put this trigger in a spare ScaledObject, name that in "+
				objectKey+", and set lagThreshold and queueTarget to the same value.")
	case !wantsCap && keepsCap && !isOn(t, "allowIdleConsumers", false):
		add("lagThreshold", "KEDA caps the lag at lagThreshold for each partition",
			"A long backlog looks short.", "Set "+inertLine("lagThreshold")+".")
	}
	return traps
}

func isOn(t setup.KEDATrigger, key string, preset bool) bool {
	on, err := strconv.ParseBool(t.Metadata[key])
	if err != nil {
		return preset
	}
	return on
}
