//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// threeNights is what a trigger has learned from a batch that came on each of the last days, at the time of day of due.
func threeNights(t *testing.T, trigger keys, due time.Time) *statev1.Trigger {
	t.Helper()
	const interval, day = 10 * time.Second, 24 * time.Hour
	config, err := catalog.Schema().Parse(trigger)
	rig.Must(t, err)
	var decider policy.Decider
	for now := due.Add(-3*day - time.Hour); now.Before(time.Now()); now = now.Add(interval) {
		sample := workloadtest.BatchSample(0)
		if (now.Sub(due)+4*day)%day < 5*time.Minute {
			sample = workloadtest.BatchSample(1)
		}
		observation := signal.Observation{Queue: sample.Queue, Jobs: sample.Jobs, Fleet: signal.Fleet{Status: signal.OK()}}
		decider.Decide(policy.Config{Scaling: &config.Scaling, Interval: interval}, &observation, now)
	}
	return decider.Save(&config.Scaling)
}

func TestKEDAWakesTheFleetBeforeTheFirstJobOfANightlyBatch(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	// Pods that proved to start in time for the target would need no forecast, and would be given back.
	replicas := s.run(0, q.worker(51*time.Second))
	trigger := q.source().with(keys{"latencyTarget": "1m", "startupTime": "50s", "scaleDownCooldown": ""})
	s.scale(scaling{trigger: trigger})
	s.awaitExplanation("there is no work")
	s.scaler.Terminate(t.Context())

	client, err := kube.New(cluster.Config(cluster.APIServer, s.release.Token()), catalog.Schema(), zap.NewNop())
	rig.Must(t, err)
	defer client.Close()
	store, key := client.StateStore(s.Name, "inferscale-state"), state.Key(s.Name, workload)
	entries, err := store.Load(t.Context())
	rig.Must(t, err)
	saved, err := state.Decode(entries[key])
	rig.Must(t, err)
	// For that start, pods are asked for 4 minutes ahead: in 20 s.
	wake := time.Now().Add(20 * time.Second)
	history := threeNights(t, trigger, wake.Add(4*time.Minute))
	history.Work = saved.GetTriggers()[0].GetWork()
	saved.Triggers[0] = history
	entry, err := state.Encode(saved, time.Now())
	rig.Must(t, err)
	rig.Must(t, store.Save(t.Context(), key[:2], state.Entries{key: entry}))

	s.scaler.Restart()
	if early := wake.Sub(replicas.Await(3)); early > time.Second {
		t.Errorf("the fleet woke %s too early", early)
	}
	s.awaitReadyPods(3)
	s.awaitExplanation("is expected at")
	q.add(6, time.Second)
	q.awaitEachDoneOnce()
}

func TestReplicasOfACronTriggerAreCounted(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas := s.run(0, q.worker(time.Second))
	hourly := func(offset time.Duration) string {
		return fmt.Sprint(time.Now().UTC().Add(offset).Minute(), " * * * *")
	}
	cron := keys{"timezone": "UTC", "start": hourly(-5 * time.Minute), "end": hourly(30 * time.Minute), "desiredReplicas": "2"}
	trigger := q.source().with(keys{"scalerAddress": s.scaler.GRPC, "latencyTarget": "1m"})
	s.await(s.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s}
  %s
  triggers: [{type: cron, metadata: %s}, {type: external-push, metadata: %s}]`,
		workload, kedaTimes, rig.JSON(cron), rig.JSON(trigger)), "Ready", "True")
	replicas.Await(2)
	s.awaitExplanation(`"floorReplicas": 2`)
}
