package rabbitmq

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/rabbittest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// newQueue returns a virtual host with the queue "jobs", and a producer.
func newQueue(t *testing.T, kind string) (*rabbittest.Vhost, *rabbittest.Client) {
	t.Helper()
	v := newVhost(t, "")
	producer := v.Connect(localhost)
	producer.Declare("jobs", kind)
	return v, producer
}

func TestWorkIsFollowedFromSendingToAcknowledgement(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			v, producer := newQueue(t, kind)
			p := open(t, v)
			p.await(0, 0)
			producer.Send("jobs", 6)
			p.expect(6, 0)

			deliveries := v.Connect(localhost).Work("jobs", 3)
			first := <-deliveries
			// One message runs and two are prefetched. Until that shows, the policy must be told to wait.
			sample := p.until(func(sample source.Sample) bool {
				if q := sample.Queue; q.Demand() > 6 || q.Demand() < 6 && q.RunningLag < quorumLag {
					t.Errorf("six messages read as %+v", q)
				}
				return shows(sample, 5, 1) && mentions(sample.Warnings, "lower the workers' prefetch count")
			})
			if kind == "classic" && sample.Queue.RunningLag != 0 {
				t.Errorf("a classic queue's totals are live, yet the lag is %s", sample.Queue.RunningLag)
			}
			if sample.Queue.Prefetched != 2 {
				t.Errorf("got %+v", sample.Queue)
			}
			open(t, v, "concurrency", "3").await(3, 3)

			must(t, first.Ack(false))
			for range 5 {
				must(t, (<-deliveries).Ack(false))
			}
			awaitAcknowledged(t, v, 6)
			p.until(func(sample source.Sample) bool { return shows(sample, 0, 0) && p.completed >= 6 })
			if p.completed != 6 || len(p.losses) > 0 {
				t.Errorf("%g completed, with the losses %q", p.completed, p.losses)
			}
		})
	}
}

func TestDeadWorkersMessagesCountOnceAndAreNotCompleted(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			v, producer := newQueue(t, kind)
			producer.Send("jobs", 2)
			worker := v.Connect(localhost)
			worker.Work("jobs", 1)
			p := open(t, v)
			p.await(1, 1)
			must(t, worker.Connection.Close())
			p.until(func(sample source.Sample) bool {
				if demand := sample.Queue.Demand(); demand < 2 || kind == "classic" && demand > 2 {
					t.Errorf("two messages read as %+v", sample.Queue)
				}
				return shows(sample, 2, 0)
			})
			if p.completed > 0 {
				t.Errorf("%g completed", p.completed)
			}
		})
	}
}

func TestQueuesAreSummedWhateverTheirNames(t *testing.T) {
	t.Parallel()
	v := newVhost(t, "/a b+c%2F?#é")
	names := []string{"a/b", "c d+e", "100%25", "why?#", "größe", "a.b:c", `"<i>"`}
	producer := v.Connect(localhost)
	for _, name := range names {
		producer.Declare(name, "classic")
		producer.Send(name, 2)
		v.Connect(localhost).Work(name, 1)
	}
	open(t, v, "rabbitmqQueue", strings.Join(names, ","), "concurrency", "10").await(7, 7)
}

func TestVhostKeyOverridesTheURLs(t *testing.T) {
	t.Parallel()
	other, _ := newQueue(t, "classic")
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 3)
	v.Connect(localhost).Work("jobs", 1)
	open(t, other, "rabbitmqVhost", v.Name).await(2, 1)
}

func TestWithoutTheManagementAPIOnlyReadyMessagesShow(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 3)
	<-v.Connect(localhost).Work("jobs", 1)
	user := v.AddUser("p", rabbittest.Rights{Configure: rabbittest.Queues})
	p := open(t, v, "rabbitmqManagementURL", "", "rabbitmqUsername", user, "rabbitmqPasswordFromEnv", "p")
	if q := p.expect(2, 0).Queue; q.SeesRunning || q.SeesCompleted {
		t.Errorf("got %+v", q)
	}
}

func TestAutomaticAcknowledgementIsReportedAsBlind(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	p := open(t, v)
	p.await(0, 0)
	_, err := v.Connect(localhost).Consume("jobs", "", true, false, false, false, nil)
	must(t, err)
	producer.Send("jobs", 4)
	if sample := p.awaitWarning("acknowledges automatically"); sample.Queue.SeesRunning {
		t.Errorf("got %+v", sample.Queue)
	}
	p.until(func(source.Sample) bool { return p.completed == 4 })
}

// firstAnswer returns the replicas that a new trigger asks for on its first sample, with none running.
func firstAnswer(t *testing.T, provider source.Provider, keys []string) int {
	t.Helper()
	p := openWith(t, provider, keys...)
	observation := signal.Observation{Queue: p.read().Queue, Fleet: sourcetest.Ready()}
	config := policy.Config{Scaling: &p.Config.Scaling, Interval: time.Second}
	decision := policy.Decide(config, new(policy.State), &observation, time.Now())
	if !decision.Active {
		return 0
	}
	return decision.Replicas
}

func TestSingleActiveConsumerGetsOneReplica(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	for _, name := range []string{"a", "b"} {
		_, err := producer.QueueDeclare(name, true, false, false, false, amqp.Table{amqp.SingleActiveConsumerArg: true})
		must(t, err)
		producer.Send(name, 60)
	}
	producer.Declare("parallel", "classic")
	producer.Send("parallel", 60)
	for queues, want := range map[string]int{"a": 1, "a,b": 1, "a,b,jobs": 1, "parallel": 12} {
		for _, concurrency := range []string{"", "2"} {
			keys := keysFor(v, "rabbitmqQueue", queues, "queueTarget", "5", "concurrency", concurrency)
			if got := firstAnswer(t, patientProvider(t), keys); got != want {
				t.Errorf("%s, with the concurrency %q: got %d replicas, want %d", queues, concurrency, got, want)
			}
		}
	}

	api := sourcetest.Serve(t, "")
	api.Handle(sourcetest.Hang)
	keys := keysFor(v, "rabbitmqQueue", "a", "queueTarget", "5", "rabbitmqManagementURL", api.Address, "rabbitmqTimeout", "1m")
	if got := firstAnswer(t, impatientProvider(t), keys); got != 1 {
		t.Errorf("before the management API has answered: got %d replicas", got)
	}
}

func TestDramatiqsDelayedMessagesKeepOneReplica(t *testing.T) {
	t.Parallel()
	v := newVhost(t, "")
	producer := v.Connect(localhost)
	for _, name := range []string{"jobs", "jobs.DQ"} {
		arguments := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs.XQ"}
		_, err := producer.QueueDeclare(name, true, false, false, false, arguments)
		must(t, err)
	}
	expect := func(step string, want int) {
		t.Helper()
		for _, queues := range []string{"jobs", "jobs,jobs.DQ"} {
			if got := firstAnswer(t, patientProvider(t), keysFor(v, "rabbitmqQueue", queues)); got != want {
				t.Errorf("%s, with %s named: got %d replicas, want %d", step, queues, got, want)
			}
		}
	}
	expect("empty", 0)
	producer.Send("jobs.DQ", 1)
	expect("one retry", 1)
	producer.Send("jobs.DQ", 39)
	expect("forty", 1)
	v.Connect(localhost).Work("jobs.DQ", 100)
	expect("held by a worker", 1)
	producer.Send("jobs", 3)
	expect("beside three jobs", 3)
}

// AMQP cannot tell a stream from a queue without taking a message, as the manual says.
func TestWithoutTheManagementAPIAStreamReadsAsItsHistory(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "stream")
	producer.Send("jobs", 200)
	open(t, v, "rabbitmqManagementURL", "").await(200, 0)
}

func TestBusyPodsAreFoundByTheirAddresses(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	asUser := func(tags string) *probe {
		user := v.AddUser("p", rabbittest.Rights{Tags: tags, Configure: rabbittest.Queues})
		return open(t, v, "protectBusyPods", "true", "rabbitmqUsername", user, "rabbitmqPasswordFromEnv", "p")
	}
	awaitGap := func(p *probe, cause string) {
		t.Helper()
		p.until(func(sample source.Sample) bool {
			if sample.Load.State == signal.Known {
				t.Fatalf("a busy pod passes for idle: %+v", sample.Load)
			}
			return strings.Contains(sample.Load.Cause, cause)
		})
	}
	p := asUser("monitoring").withPods("a", "b")
	p.awaitLoad(nil)

	producer.Send("jobs", 1)
	job := <-v.Connect("127.0.0.3").Work("jobs", 1)
	v.Connect("127.0.0.2").Work("jobs", 1)
	if load := p.read().Load; load.State == signal.Known && load.ByPod["b"] != 1 {
		t.Errorf("a pod that has just taken a job passes for idle: %+v", load)
	}
	p.awaitLoad(map[string]float64{"b": 1})
	awaitGap(asUser("management").withPods("a", "b"), "tag monitoring")
	awaitGap(asUser("monitoring").withPods("a"), "no pod of this workload")

	must(t, job.Ack(false))
	p.awaitLoad(nil)
}

func TestTriggersShareOneConnection(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	provider, user := patientProvider(t), v.AddUser("p", rabbittest.CeleryRights)
	for i := range 20 {
		name := fmt.Sprint("jobs-", i)
		producer.Declare(name, "classic")
		producer.Send(name, i)
		keys := keysFor(v, "rabbitmqQueue", name, "rabbitmqLayout", []string{"plain", "celery"}[i%2],
			"rabbitmqUsername", user, "rabbitmqPasswordFromEnv", "p")
		driver := sourcetest.OpenIn(t, fmt.Sprint("team-", i), schema(), provider, keys...)
		(&probe{Driver: driver, t: t}).await(float64(i), 0)
	}
	testkit.Eventually(t, func() error {
		if count, err := v.Connections(user); count != 1 {
			return fmt.Errorf("%d connections (%w)", count, err)
		}
		return nil
	})
	if logins := strings.Count(v.Log(), "user '"+user+"' authenticated"); logins != 1 {
		t.Errorf("%d logins", logins)
	}
}
