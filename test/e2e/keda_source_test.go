//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const readsKEDATriggers = "rbac: {readKedaTriggers: true}"

// heldJobs runs one job in each pod, until the test releases them all.
type heldJobs struct {
	t        testing.TB
	broker   kedaBroker
	released chan struct{}

	started, finished, evicted atomic.Int32
}

func newHeldJobs(t testing.TB, broker kedaBroker) *heldJobs {
	return &heldJobs{t: t, broker: broker, released: make(chan struct{})}
}

func (h *heldJobs) worker(ctx context.Context, pod *rig.Pod) {
	pod.SetReady(true)
	for ; ctx.Err() == nil; time.Sleep(time.Second / 2) {
		finish := h.broker.take()
		if finish == nil {
			continue
		}
		h.started.Add(1)
		select {
		case <-h.released:
		case <-h.t.Context().Done():
			return
		}
		if ctx.Err() != nil {
			h.evicted.Add(1)
		}
		for finish() != nil && h.t.Context().Err() == nil {
			time.Sleep(time.Second / 2)
		}
		h.finished.Add(1)
	}
}

func (h *heldJobs) add(count int) {
	for range count {
		h.broker.add()
	}
}

func (h *heldJobs) await(counter *atomic.Int32, want int32) {
	h.t.Helper()
	rig.Eventually(h.t, func() error {
		if counter.Load() != want {
			return fmt.Errorf("%d jobs started and %d finished, want %d", h.started.Load(), h.finished.Load(), want)
		}
		return nil
	})
}

// finishAll checks that each job was done once, in a pod that was left alone.
func (h *heldJobs) finishAll(count int32) {
	h.t.Helper()
	close(h.released)
	h.await(&h.finished, count)
	if h.started.Load() != count || h.evicted.Load() > 0 {
		h.t.Errorf("%d jobs started %d times, and %d lost their pod", count, h.started.Load(), h.evicted.Load())
	}
}

// ours is the inferscale trigger that reads others.
func (s *scene) ours(more keys) kedaTrigger {
	base := keys{"scalerAddress": s.scaler.GRPC, "queueSource": "keda", "scaleDownCooldown": cooldown.String()}
	return kedaTrigger{Name: "inferscale", Type: "external-push", Metadata: base.with(more)}
}

// applyTriggers creates or replaces a ScaledObject, for the Deployment of the same name. spec holds more fields.
func (s *scene) applyTriggers(name, spec string, triggers ...kedaTrigger) *rig.Object {
	s.t.Helper()
	return s.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s}
  maxReplicaCount: 8
  %s
  advanced: {horizontalPodAutoscalerConfig: {behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}}
  triggers: %s
  %s`, name, kedaTimes, rig.JSON(triggers), spec)
}

// holdTriggers puts triggers in a ScaledObject of their own, whose target is a spare.
func (s *scene) holdTriggers(name string, triggers ...kedaTrigger) (*rig.Object, *rig.History) {
	s.t.Helper()
	spare := s.Record(deploy(s.Namespace, "Deployment", name, 0))
	object := s.applyTriggers(name, "", triggers...)
	s.await(object, "Ready", "True")
	return object, spare
}

func TestKEDASourceScalesFromZeroAndHoldsThroughAnOutage(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*scene) kedaBroker{
		"nats":  func(s *scene) kedaBroker { return newNATS(s.t) },
		"kafka": func(s *scene) kedaBroker { return newKafka(s.t) },
		"sqs":   func(s *scene) kedaBroker { return newSQS(s) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, readsKEDATriggers)
			broker := start(s)
			jobs := newHeldJobs(t, broker)
			replicas := s.run(0, jobs.worker)
			triggers, names := broker.triggers()
			s.applyTriggers(workload, "", append(triggers, s.ours(names.with(keys{"queueTarget": "1"})))...)
			s.awaitExplanation("inactive: there is no work")
			replicas.Await(0)

			jobs.add(4)
			jobs.await(&jobs.started, 4)
			busy := time.Now()
			// No job waits now, so only the running ones keep the pods.
			s.outlastPolls(cooldown)

			broker.stop()
			// KEDA shows a refusal, a timeout or no cause at all. The advice must fit an outage each time.
			s.awaitExplanation("is up, and that KEDA's operator can reach it")
			// While KEDA cannot connect to Kafka, it polls none of the object's triggers.
			time.Sleep(outlastKEDA)
			broker.start()
			// Jobs that ended before the broker was read again would be held as lost.
			s.awaitExplanation(`"summary": "queue: 0 waiting + 4 running`)
			replicas.Stayed(busy, 4, 4)

			jobs.finishAll(4)
			replicas.Await(0)
		})
	}
}

func TestKEDASourceLearnsFromATriggerBesideIt(t *testing.T) {
	t.Parallel()
	s, broker := newScene(t, readsKEDATriggers), newNATS(t)
	jobs := newHeldJobs(t, broker)
	replicas := s.run(0, jobs.worker)
	ours := s.ours(keys{"kedaTotal": "lag", "latencyTarget": "65s", "serviceTime": "60s", "startupTime": "2s"})
	s.await(s.applyTriggers(workload, "", broker.trigger("jobs"), ours), "Ready", "True")
	s.awaitVerdict("", "inferscale asks for 0")
	replicas.Stayed(time.Time{}, 0, 0)

	jobs.add(4)
	jobs.await(&jobs.started, 4)
	busy := time.Now()
	s.outlastPolls(cooldown)
	replicas.Stayed(busy, 4, 8)
	jobs.finishAll(4)
	replicas.Await(0)
}

func TestKEDASourceSaysWhatItCannotRead(t *testing.T) {
	t.Parallel()
	s, broker := newScene(t, ""), newNATS(t)
	replicas := s.run(2, newHeldJobs(t, broker).worker)
	ours := s.ours(keys{"kedaTotal": "lag", "queueTarget": "1"})
	s.applyTriggers(workload, "", broker.trigger("missing"), ours)
	s.awaitExplanation("rbac.readKedaTriggers=true")

	_, err := cluster.Run("helm", "upgrade", "inferscale", "../../deploy/helm/inferscale", "--namespace="+s.Name,
		"--reuse-values", "--set=rbac.readKedaTriggers=true")
	rig.Must(t, err)
	s.awaitExplanation("KEDA cannot read the trigger")

	s.applyTriggers(workload, "", broker.trigger("jobs"), s.ours(keys{"kedaTotal": "inferscale", "queueTarget": "1"}))
	s.awaitExplanation("is inferscale's own")
	replicas.Stayed(time.Time{}, 2, 2)

	// The broker's trigger moves to another place in the list, which changes its metric's name.
	s.applyTriggers(workload, "", ours, broker.trigger("jobs"))
	s.awaitExplanation("0 waiting + 0 running")
	replicas.Await(0)

	// This comes last, since taking a fallback from an object whose trigger fails can crash KEDA 2.21's operator.
	fallback := "fallback: {failureThreshold: 1, replicas: 2, behavior: currentReplicasIfHigher}"
	s.applyTriggers(workload, fallback, broker.trigger("missing"), ours)
	s.awaitExplanation("has a fallback")
}

func TestKEDASourceReadsAnotherObjectThatIsCachedOrPaused(t *testing.T) {
	t.Parallel()
	s, broker := newScene(t, readsKEDATriggers), newNATS(t)
	jobs := newHeldJobs(t, broker)
	replicas := s.run(0, jobs.worker)
	cached := broker.trigger("jobs")
	cached.Cached = true
	queues, spare := s.holdTriggers("queues", cached)
	s.scale(scaling{trigger: keys{"queueSource": "keda", "kedaScaledObject": "queues", "kedaTotal": "lag", "queueTarget": "1"}})

	jobs.add(2)
	jobs.await(&jobs.started, 2)

	rig.Must(t, queues.Patch(`metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}`))
	s.await(queues, "Paused", "True")
	jobs.add(1)
	jobs.await(&jobs.started, 3)

	jobs.finishAll(3)
	replicas.Await(0)
	spare.Stayed(time.Time{}, 0, 0)

	rig.Must(t, queues.Patch(`{spec: {advanced: {scalingModifiers: {formula: "lag * 2", target: "1"}}}}`))
	s.awaitExplanation("has scalingModifiers")
}

// In an object of their own, the broker's errors are the only ones, so KEDA's events are sure to hold them.
func TestKEDASourceNamesTheCauseFromAnotherObjectsEvents(t *testing.T) {
	t.Parallel()
	s, broker := newScene(t, readsKEDATriggers), newNATS(t)
	replicas := s.run(2, newHeldJobs(t, broker).worker)
	deploy(s.Namespace, "Deployment", "queues", 0)
	queues := s.applyTriggers("queues", "", broker.trigger("later"))
	s.applyTriggers(workload, "", s.ours(keys{"kedaScaledObject": "queues", "kedaTotal": "lag", "queueTarget": "1"}))
	s.awaitExplanation("the queue or its consumer does not exist")
	replicas.Stayed(time.Time{}, 2, 2)

	broker.create("later")
	replicas.Await(0)
	s.await(queues, "Ready", "True")
	broker.stop()
	s.awaitExplanation("there is no reply")
}
