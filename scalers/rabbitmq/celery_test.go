package rabbitmq

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/rabbittest"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
)

// eventSender stands in for workers' heartbeats.
type eventSender struct{ client *rabbittest.Client }

func newEventSender(t *testing.T, v *rabbittest.Vhost) eventSender {
	client := v.Connect(localhost)
	must(t, client.ExchangeDeclare(eventExchange, amqp.ExchangeTopic, true, false, false, false, nil))
	return eventSender{client}
}

func (e eventSender) beat(worker string, active, accepted int) {
	body := fmt.Appendf(nil, `{"hostname": %q, "type": "worker-heartbeat", "active": %d, "processed": %d, "freq": 2}`,
		worker, active, accepted)
	// A heartbeat that is lost shows in what the test waits for.
	_ = e.client.Publish(eventExchange, "worker.heartbeat", false, false, amqp.Publishing{Body: body})
}

// application runs test/workers/celery_app.py. Its tasks wait for their release in a Redis.
type application struct {
	*rabbittest.Vhost
	t        *testing.T
	python   string
	record   *redistest.Server
	settings string
}

func newApplication(t *testing.T, settings string) *application {
	t.Parallel()
	python := testkit.WorkersPython(t, "celery", "redis")
	return &application{Vhost: newVhost(t, ""), t: t, python: python, record: redistest.StartReal(t), settings: settings}
}

func (a *application) command(args ...string) *exec.Cmd {
	args = append([]string{"-B", "../../test/workers/celery_app.py"}, args...)
	command := exec.CommandContext(a.t.Context(), a.python, args...)
	command.Env = append(os.Environ(), "BROKER_URL="+a.URL(), "RECORD_URL=redis://"+a.record.Addr,
		"CELERY_SETTINGS="+a.settings, "C_FORCE_ROOT=1", "PYTHONWARNINGS=ignore")
	command.Stderr, command.WaitDelay = a.t.Output(), time.Second
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}

func (a *application) send(args ...string) {
	a.t.Helper()
	must(a.t, a.command(append([]string{"send"}, args...)...).Run())
}

func (a *application) startWorker(args ...string) (kill func()) {
	a.t.Helper()
	command := a.command(append([]string{"worker", "--hostname=celery@pod-a", "--without-mingle"}, args...)...)
	must(a.t, command.Start())
	kill = sync.OnceFunc(func() {
		_ = command.Cancel()
		_ = command.Wait()
	})
	a.t.Cleanup(kill)
	return kill
}

func (a *application) release(count int) {
	for range count {
		must(a.t, a.record.Client().RPush(a.t.Context(), "test:release", 1).Err())
	}
}

func (a *application) open(changes ...string) *probe {
	keys := []string{
		"rabbitmqLayout", "celery", "rabbitmqQueue", "gpu", "protectBusyPods", "true",
		"rabbitmqUsername", a.AddUser("p", rabbittest.CeleryRights), "rabbitmqPasswordFromEnv", "p",
	}
	return open(a.t, a.Vhost, append(keys, changes...)...)
}

func TestRealCeleryOnItsDefaults(t *testing.T) {
	app := newApplication(t, "{}")
	app.send("1", "-1")
	// The first read comes before any worker has declared the exchange for heartbeats.
	p := app.open().withPods()
	p.expect(1, 0)
	app.startWorker("--concurrency=1")
	p.withPods("pod-a").awaitLoad(map[string]float64{"pod-a": 1})
	awaitReadyAndHeld(t, app, 0)
	p.await(0, 1)
	// Without Kubernetes, the worker is ours because the virtual host has no other queue.
	app.open().await(0, 1)
	app.open("rabbitmqManagementURL", "", "rabbitmqWorkerPrefix", "pod-").await(0, 1)
	app.open("rabbitmqManagementURL", "").awaitWarning("set rabbitmqWorkerPrefix")

	// The worker prefetches four of these, which wait although it holds them.
	app.send("6", "-1", "--first=1")
	p.until(func(sample source.Sample) bool {
		return sample.Queue.Waiting >= 5 && sample.Queue.Running == 1 && mentions(sample.Warnings, "prefetch_multiplier")
	})
	p.completed = 0
	app.release(7)
	p.until(func(sample source.Sample) bool { return shows(sample, 0, 0) && p.completed >= 7 })
	if p.completed != 7 {
		t.Errorf("%g completed", p.completed)
	}
}

// awaitReadyAndHeld waits until the broker itself has that many of the tasks.
func awaitReadyAndHeld(t *testing.T, app *application, want float64) {
	t.Helper()
	app.open("rabbitmqLayout", "plain", "protectBusyPods", "false").until(func(sample source.Sample) bool {
		return sample.Queue.HasValue() && sample.Queue.Demand() == want
	})
}

func TestRealCeleryWithLateAcknowledgement(t *testing.T) {
	app := newApplication(t, `{"task_acks_late": true, "worker_prefetch_multiplier": 1}`)
	app.send("5", "-1")
	kill := app.startWorker("--concurrency=2")
	p := app.open("concurrency", "2").withPods("pod-a")
	p.awaitLoad(map[string]float64{"pod-a": 2})
	if sample := p.expect(3, 2); len(sample.Warnings) > 0 {
		t.Errorf("got the warnings %q", sample.Warnings)
	}
	kill()
	p.withPods().await(5, 0)
	if p.completed > 0 {
		t.Errorf("%g completed", p.completed)
	}
}

func TestRealCeleryHoldingCountdownTasksKeepsOneReplica(t *testing.T) {
	app := newApplication(t, "{}")
	app.send("30", "0", "--countdown=3600")
	app.startWorker("--concurrency=1")
	p := app.open().withPods("pod-a")
	p.until(func(sample source.Sample) bool { return shows(sample, 0, 0) && sample.Queue.Stranded == 30 })
	app.send("1", "-1", "--first=30")
	p.awaitLoad(map[string]float64{"pod-a": 1})
	if sample := p.await(0, 1); sample.Queue.Stranded != 30 || !mentions(sample.Warnings, "countdown") {
		t.Errorf("got %+v", sample)
	}
}

func TestRealCelerySoloPoolIsSeenRunning(t *testing.T) {
	app := newApplication(t, "{}")
	app.send("1", "-1")
	p := app.open().withPods("pod-a")
	p.expect(1, 0)
	app.startWorker("--pool=solo")
	p.until(func(source.Sample) bool { return app.record.Client().LLen(t.Context(), "test:started").Val() == 1 })
	p.await(0, 1)
}

func TestDeniedHeartbeatsAreReportedWithTheRights(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	newEventSender(t, v)
	producer.Send("jobs", 2)
	user := v.AddUser("p", rabbittest.Rights{Tags: "management"})
	p := open(t, v, "rabbitmqLayout", "celery", "rabbitmqUsername", user, "rabbitmqPasswordFromEnv", "p")
	sample := p.awaitWarning(rabbittest.CeleryRights.Write)
	if !shows(sample, 2, 0) || sample.Queue.RunningLag < time.Minute {
		t.Errorf("got %+v", sample.Queue)
	}
}

// A quorum queue shows a delivery up to 5 s after the worker does, which looks like early acknowledgement.
func TestLateAcknowledgementOnAQuorumQueueCountsOnce(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "quorum")
	events, deliveries := newEventSender(t, v), v.Connect(localhost).Work("jobs", 1)
	p := open(t, v, "rabbitmqLayout", "celery", "protectBusyPods", "true").withPods("pod-a")
	p.until(func(sample source.Sample) bool {
		events.beat("celery@pod-a", 0, 0)
		return sample.Load.HasValue() && !sample.Load.Partial
	})
	producer.Send("jobs", 1)
	<-deliveries
	broker := open(t, v)
	p.until(func(sample source.Sample) bool {
		events.beat("celery@pod-a", 1, 1)
		return shows(sample, 0, 1) && shows(broker.read(), 0, 1)
	})
	p.expect(0, 1)
}
