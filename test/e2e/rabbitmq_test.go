//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/rabbittest"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// rabbitScene runs real Celery workers on a RabbitMQ with default settings. Their tasks run until the test
// releases them, and record their start and end in a Redis.
type rabbitScene struct {
	*scene
	broker   *rabbittest.Vhost
	record   *redistest.Server
	env      []string
	replicas *rig.History
}

// newRabbitScene gives inferscale the least rights that the manual lists, through a TriggerAuthentication.
func newRabbitScene(t *testing.T, settings string) *rabbitScene {
	r := &rabbitScene{
		scene:  newScene(t, "rbac: {readSecrets: true}"),
		broker: rabbittest.Start(t).Vhost(t, ""), record: redistest.StartReal(t),
	}
	r.env = []string{
		"BROKER_URL=" + r.broker.URL(), "RECORD_URL=redis://" + r.record.Addr, "CELERY_SETTINGS=" + settings,
	}
	r.broker.Connect("127.0.0.1").Declare("gpu", "classic")
	user := r.broker.AddUser(planted, rabbittest.CeleryRights)
	r.login(keys{"host": r.broker.URLAt(user + ":" + planted + "@" + r.broker.AMQP)})

	r.replicas = r.run(0, func(ctx context.Context, pod *rig.Pod) {
		pod.SetReady(true)
		pod.Exec(ctx, r.env, celeryPython, "-B", celeryApp, "worker", "--concurrency=1", "--hostname=celery@"+pod.Name)
	})
	// With so short a grace period, a busy pod that is removed loses its task.
	rig.Must(t, r.Object("apps/v1", "Deployment", workload).Patch(
		"spec: {template: {spec: {terminationGracePeriodSeconds: 1}}}"))
	r.scale(scaling{max: 3, authentication: "login", trigger: keys{
		"queueSource": "rabbitmq", "rabbitmqManagementURL": "http://" + r.broker.Management,
		"rabbitmqLayout": "celery", "rabbitmqQueue": "gpu", "queueTarget": "1",
	}})
	r.awaitExplanation("inactive: there is no work")
	r.replicas.Await(0)
	return r
}

func (r *rabbitScene) send(count int) {
	_, err := cluster.Run("env", slices.Concat(r.env,
		[]string{celeryPython, "-B", celeryApp, "send", strconv.Itoa(count), "-1"})...)
	rig.Must(r.t, err)
}

func (r *rabbitScene) release(count int) {
	for range count {
		rig.Must(r.t, r.record.Client().RPush(r.t.Context(), "test:release", 1).Err())
	}
}

func (r *rabbitScene) awaitTasks(started, done int) {
	r.t.Helper()
	rig.Eventually(r.t, func() error {
		client, ctx := r.record.Client(), r.t.Context()
		gotStarted, gotDone := client.LRange(ctx, "test:started", 0, -1).Val(), client.LRange(ctx, "test:done", 0, -1).Val()
		distinct := slices.Compact(slices.Sorted(slices.Values(gotDone)))
		if len(gotStarted) != started || len(gotDone) != done || len(distinct) != done {
			return fmt.Errorf("the tasks %v started and %v ended, want %d and %d", gotStarted, gotDone, started, done)
		}
		return nil
	})
}

// finishAll leaves one task running while the fleet shrinks around it.
func (r *rabbitScene) finishAll(tasks int) {
	r.t.Helper()
	r.release(tasks - 1)
	r.awaitTasks(tasks, tasks-1)
	shrunk := r.replicas.Await(1).Add(time.Nanosecond)
	r.outlastPolls(cooldown)
	r.replicas.Stayed(shrunk, 1, 1)
	r.release(1)
	r.awaitTasks(tasks, tasks)
	r.replicas.Await(0)
	r.assertNothingShowsThePlantedSecret()
}

// On its defaults Celery acknowledges a task as it starts, so the broker shows nothing of the last one.
func TestRabbitMQCeleryLosesNoTaskThroughARestart(t *testing.T) {
	t.Parallel()
	r := newRabbitScene(t, "{}")
	// Each worker takes five, so a third gets some too.
	const tasks = 12
	r.send(tasks)
	r.awaitTasks(3, 0)

	busy := time.Now()
	// A broker that is killed loses or repeats tasks by itself, which would hide what scaling does to them.
	r.broker.Stop(t)
	r.awaitExplanation("connection refused")
	r.outlastPolls(cooldown)
	r.broker.Restart(t)
	r.awaitExplanation("waiting + 3 running")
	r.replicas.Stayed(busy, 3, 3)
	r.finishAll(tasks)
}

func TestRabbitMQCeleryWithLateAcknowledgementOutlastsAHang(t *testing.T) {
	t.Parallel()
	r := newRabbitScene(t, `{"task_acks_late": true, "worker_prefetch_multiplier": 1}`)
	const tasks = 5
	r.send(tasks)
	r.awaitTasks(3, 0)

	busy := time.Now()
	r.broker.Pause(t)
	r.awaitExplanation("no complete reply in time")
	r.outlastPolls(cooldown)
	r.broker.Resume(t)
	r.awaitExplanation("2 waiting + 3 running")
	r.replicas.Stayed(busy, 3, 3)
	r.finishAll(tasks)
}
