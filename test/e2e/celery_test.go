//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	celeryWakes = 50
	// celeryWakesAtOnce keeps two cores from starting more workers than they can.
	celeryWakesAtOnce = 10
	celeryHeartbeat   = 2 * time.Second
	// The job outlasts the grace period, so a pod that is deleted as it starts loses it.
	celeryJobSeconds, celeryGraceSeconds = 5, 1
	celeryPython, celeryApp              = "/usr/bin/python3", "../workers/celery_app.py"
)

func TestCeleryWakesKillNoJob(t *testing.T) {
	for _, mode := range celeryModes {
		t.Run(mode.name, func(t *testing.T) {
			c := newCeleryScene(t, mode.settings)
			turns := make(chan struct{}, celeryWakesAtOnce)
			for number := range celeryWakes {
				t.Run(fmt.Sprintf("%02d", number), func(t *testing.T) {
					t.Parallel()
					turns <- struct{}{}
					defer func() { <-turns }()
					c.wake(t, number)
				})
			}
		})
	}
}

// celeryScene gives each wake a workload and a Redis database of its own, so that its trigger has learned
// nothing that would keep it awake.
type celeryScene struct {
	*scene
	broker   *redistest.Server
	settings string
	answers  externalscaler.ExternalScalerClient
}

func newCeleryScene(t *testing.T, settings string) *celeryScene {
	c := &celeryScene{
		scene: newScene(t, ""), settings: settings,
		broker: redistest.StartReal(t, "--databases", strconv.Itoa(celeryWakes+1)),
	}
	c.answers = c.asKEDA()

	// One run of Python makes every wake's message, in database 0.
	_, err := cluster.Run("env", "BROKER_URL=redis://"+c.broker.Addr, celeryPython, "-B", celeryApp,
		"send", strconv.Itoa(celeryWakes), strconv.Itoa(celeryJobSeconds), "--queue=images")
	rig.Must(t, err)
	c.Kubelet(c.runWorker)
	return c
}

func (c *celeryScene) url(number int) string {
	return fmt.Sprintf("redis://%s/%d", c.broker.Addr, number+1)
}

// runWorker has each wake's worker take its task at another point between two heartbeats.
func (c *celeryScene) runWorker(ctx context.Context, pod *rig.Pod) {
	var number int
	if _, err := fmt.Sscanf(pod.Name, "wake-%d-", &number); err != nil {
		c.t.Errorf("pod %s: %v", pod.Name, err)
		return
	}
	phase := celeryHeartbeat * time.Duration(number) / celeryWakes
	env := []string{
		"BROKER_URL=" + c.url(number), "CELERY_SETTINGS=" + c.settings, fmt.Sprint("READY_DELAY=", phase.Seconds()),
	}
	pod.SetReady(true)
	pod.Exec(ctx, env, celeryPython, "-B", celeryApp,
		"worker", "--queues=images", "--concurrency=1", "--hostname=celery@"+pod.Name)
}

// wake takes one workload from zero through one job and back.
func (c *celeryScene) wake(t *testing.T, number int) {
	name := fmt.Sprint("wake-", number)
	// This is the README's trigger.
	trigger := keys{
		"scalerAddress": c.scaler.GRPC, "queueSource": "redis", "redisURL": c.url(number),
		"redisLayout": "celery", "redisQueue": "images", "latencyTarget": "3m",
	}
	replicas := c.createWorkload(t, name, trigger)
	database := redis.NewClient(&redis.Options{Addr: c.broker.Addr, DB: number + 1, ReadTimeout: rig.Patience})
	defer database.Close()
	count := func(list string) int64 {
		length, err := database.LLen(t.Context(), list).Result()
		rig.Must(t, err)
		return length
	}

	message, err := c.broker.Client().RPop(t.Context(), "images").Result()
	rig.Must(t, err)
	rig.Must(t, database.LPush(t.Context(), "images", message).Err())
	woken := replicas.Await(1).Add(time.Nanosecond)

	object := &externalscaler.ScaledObjectRef{Namespace: c.Name, Name: name, ScalerMetadata: trigger}
	const severalTimesASample = 200 * time.Millisecond
	rig.Must(t, testkit.Retry(rig.Patience, severalTimesASample, func() error {
		answer, err := c.answers.IsActive(t.Context(), object)
		asked := time.Now()
		if count("test:done") > 0 {
			return nil
		}
		if err == nil && !answer.GetResult() {
			t.Fatalf("inactive with the job started %d times and not done", count("test:started"))
		}
		for _, change := range replicas.Since(woken) {
			if change.Replicas == 0 && change.At.Before(asked) {
				t.Fatal("scaled to zero before the job was done")
			}
		}
		return errors.New("the job is not done")
	}))
	replicas.Await(0)
	if started, done := count("test:started"), count("test:done"); started != 1 || done != 1 {
		t.Errorf("the job started %d times and ended %d times", started, done)
	}
}

// createWorkload gives KEDA no cooldown, so that a single inactive answer can delete the pod.
func (c *celeryScene) createWorkload(t *testing.T, name string, trigger keys) *rig.History {
	namespace := c.For(t)
	replicas := namespace.Record(namespace.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s}
spec:
  replicas: 0
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {nodeName: %s, terminationGracePeriodSeconds: %d, containers: [{name: main, image: none}]}`,
		name, rig.Node, celeryGraceSeconds))
	object := namespace.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s}
  maxReplicaCount: 1
  # With no cooldown, a moment's wrong answer stops the pod. The test also repeats its wake and sleep many times.
  pollingInterval: 1
  cooldownPeriod: 0
  triggers: [{type: external-push, metadata: %s}]`, name, rig.JSON(trigger))
	rig.Eventually(t, func() error { return object.Has("Ready", "True") })
	return replicas
}
