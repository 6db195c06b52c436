//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	sleepers = 300
	// Each load settles, and is then measured for two of KEDA's default polls.
	sleepersSettle, sleepersDuration = 20 * time.Second, 2 * pollPeriod
	// sleepersTarget is what inferscale may add to KEDA's defaults, over what a poll each second adds.
	sleepersTarget = 0.5
)

// BenchmarkSleepers measures what sleeping workloads cost the whole control plane, with Redis and inferscale.
func BenchmarkSleepers(b *testing.B) {
	namespace, broker := cluster.Namespace(b), redistest.StartReal(b)
	name := func(number int) string { return fmt.Sprint("sleeper-", number) }
	for number := range sleepers {
		deploy(namespace, "Deployment", name(number), 0)
		rig.Must(b, broker.Client().SAdd(b.Context(), "_kombu.binding."+name(number), "declared").Err())
	}
	measureWith := func(label string, poll time.Duration, kind string, trigger func(queue string) keys) float64 {
		var objects []*rig.Object
		for number := range sleepers {
			objects = append(objects, namespace.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec: {scaleTargetRef: {name: %[1]s}, pollingInterval: %.0f, triggers: [{type: %s, metadata: %s}]}`,
				name(number), poll.Seconds(), kind, rig.JSON(trigger(name(number)))))
		}
		for _, object := range objects {
			rig.Eventually(b, func() error { return object.Has("Ready", "True") })
		}
		return measureCores(b, label)
	}

	plain := func(queue string) keys { return keys{"address": broker.Addr, "listName": queue} }
	theirs := measureWith("KEDA's redis, polling every second", time.Second, "redis", plain)
	// Most of this is the objects' HPAs, which cost the same under any trigger.
	base := measureWith("KEDA's redis, polling every 30 s", pollPeriod, "redis", plain)

	s := newScene(b, "")
	celery := func(queue string) keys {
		return keys{
			"scalerAddress": s.scaler.GRPC, "queueSource": "redis", "redisURL": broker.Addr,
			"redisLayout": "celery", "redisQueue": queue, "latencyTarget": "3m",
		}
	}
	asInExamples := measureWith("inferscale, with the examples' poll", setup.PollingInterval, "external-push", celery)
	ours := measureWith("inferscale, with KEDA's default poll", pollPeriod, "external-push", celery)

	share := func(cores float64) float64 { return (cores - base) / (theirs - base) }
	fmt.Fprintf(b.Output(), "inferscale adds %.2f of what KEDA's one-second poll adds, and %.2f with the examples' poll\n",
		share(ours), share(asInExamples))
	b.ReportMetric(0, "ns/op")
	if share(ours) > sleepersTarget {
		b.Errorf("want at most %g", sleepersTarget)
	}
}

func measureCores(b *testing.B, label string) (total float64) {
	time.Sleep(sleepersSettle)
	before := cpuByProgram(b)
	time.Sleep(sleepersDuration)
	after, parts := cpuByProgram(b), ""
	for _, program := range slices.Sorted(maps.Keys(after)) {
		cores := (after[program] - before[program]) / sleepersDuration.Seconds()
		total += cores
		if cores >= 0.001 {
			parts += fmt.Sprintf(", %s %.3f", program, cores)
		}
	}
	fmt.Fprintf(b.Output(), "%s: %.3f cores%s\n", label, total, parts)
	return total
}
