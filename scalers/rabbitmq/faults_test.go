package rabbitmq

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/rabbittest"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// The first read must have the cause. RabbitMQ would otherwise stall a wrong login, and then hang up.
func TestMistakesAreUnknownWithTheirFix(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 3)
	producer.Declare("log", "stream")
	_, err := producer.QueueDeclare("private", false, false, true, false, nil)
	must(t, err)
	login := func(user string) []string {
		return []string{"rabbitmqUsername", user, "rabbitmqPasswordFromEnv", sourcetest.Planted}
	}
	stranger := newVhost(t, "").AddUser(sourcetest.Planted, rabbittest.Rights{Tags: "management"})
	for name, test := range map[string]struct {
		changes []string
		want    signal.Status
	}{
		"no queue":           {[]string{"rabbitmqQueue", "job"}, signal.Failed(`"job" does not exist`)},
		"one queue of two":   {[]string{"rabbitmqQueue", "job,jobs"}, signal.Incomplete(`"job" does not exist`)},
		"an exclusive queue": {[]string{"rabbitmqQueue", "private"}, signal.Failed("is exclusive")},
		"a stream":           {[]string{"rabbitmqQueue", "log"}, signal.Failed("is a stream")},
		"a wrong password":   {login("guest"), signal.Failed("login was refused")},
		"no permission":      {login(stranger), signal.Failed("set_permissions")},
		"no virtual host":    {[]string{"rabbitmqURL", v.URL() + "s"}, signal.Failed("virtual host does not exist")},
		"no broker":          {[]string{"rabbitmqURL", testkit.FreeAddress(t)}, signal.Failed("connection refused")},
		"no tag": {
			login(v.AddUser(sourcetest.Planted, rabbittest.Rights{Configure: rabbittest.Queues})), signal.Incomplete("the tag management"),
		},
		"the ports swapped": {
			[]string{"rabbitmqManagementURL", v.AMQP}, signal.Incomplete("check the port in rabbitmqManagementURL"),
		},
		"a virtual host in the management URL": {
			[]string{"rabbitmqManagementURL", "http://" + v.Management + "/" + v.Name},
			signal.Incomplete("with no virtual host"),
		},
		"AMQP to the management port": {[]string{"rabbitmqURL", v.Management}, signal.Failed("rabbitmqURL")},
	} {
		t.Run(name, func(t *testing.T) {
			queue := open(t, v, test.changes...).read().Queue
			sourcetest.Expect(t, queue.Status, test.want)
			if queue.Partial && queue.Waiting != 3 {
				t.Errorf("the lower bound is %+v", queue)
			}
		})
	}
}

func TestTLSToTheBrokersOwnListeners(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 2)
	v.Connect(localhost).Work("jobs", 1)
	client := shared.authority.Issue("inferscale")
	trusting := []string{
		"rabbitmqURL", "amqps://" + shared.amqps + "/" + v.Name, "rabbitmqManagementURL", "https://" + shared.https,
		"rabbitmqCA", shared.authority.CertPEM,
	}
	open(t, v, append(trusting, "rabbitmqClientCert", client.CertPEM, "rabbitmqClientKey", client.KeyPEM)...).await(1, 1)
	sourcetest.Expect(t, open(t, v, trusting...).read().Queue.Status, signal.Failed("rabbitmqClientCert"))
	plain := open(t, v, "rabbitmqURL", v.URLAt(shared.amqps))
	sourcetest.Expect(t, plain.read().Queue.Status, signal.Failed("amqps://"))
}

func TestBrokenManagementAPILeavesALowerBound(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 3)
	faults := sourcetest.Faults()
	for name, reply := range map[string]string{
		"no leader":  `{"type":"quorum","state":"minority","messages_ready":0,"messages_unacknowledged":0}`,
		"no figures": `{"type":"quorum","state":"running"}`,
		"negative":   `{"type":"classic","state":"running","messages_ready":0,"messages_unacknowledged":-3}`,
		"nothing":    `[]`,
	} {
		faults[name] = sourcetest.Status(http.StatusOK, reply)
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			api := sourcetest.Serve(t, "")
			api.Handle(fault)
			queue := open(t, v, "rabbitmqManagementURL", api.Address).read().Queue
			sourcetest.Expect(t, queue.Status, signal.Incomplete("management API"))
			if queue.Waiting != 3 {
				t.Errorf("the lower bound is %+v", queue)
			}
		})
	}
}

func TestSlowManagementAPIDelaysNoWakeAndHidesNoDelivery(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 2)
	api := sourcetest.Serve(t, `{"type":"classic","state":"running","messages_ready":2,"messages_unacknowledged":0}`)
	p := openWith(t, impatientProvider(t), keysFor(v, "rabbitmqManagementURL", api.Address, "rabbitmqTimeout", "1m")...)
	p.await(2, 0)

	api.Handle(sourcetest.Hang)
	<-v.Connect(localhost).Work("jobs", 1)
	if q := p.After(time.Second).Queue; q.Waiting != 1 || q.Running != 1 || q.RunningLag == 0 {
		t.Errorf("after a delivery, got %+v", q)
	}
	producer.Send("jobs", 5)
	if q := p.After(time.Second).Queue; q.Waiting != 6 {
		t.Errorf("after five more, got %+v", q)
	}
	p.until(func(sample source.Sample) bool { return sample.Queue.Overdue })
}

func TestDeletedQueueIsALossAndNoCompletion(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 3)
	v.Connect(localhost).Work("jobs", 1)
	p := open(t, v)
	p.await(2, 1)
	_, err := producer.QueueDelete("jobs", false, false, false)
	must(t, err)
	sourcetest.Expect(t, p.read().Queue.Status, signal.Failed("does not exist"))
	producer.Declare("jobs", "classic")
	p.await(0, 0)
	if p.completed > 0 || !mentions(p.losses, "was gone") {
		t.Errorf("%g completed, with the losses %q", p.completed, p.losses)
	}
}

func TestQueueThatIsReplacedBetweenTwoReadsIsALossAndNoCompletion(t *testing.T) {
	for _, c := range []struct {
		kind          string
		hasStatistics bool
	}{{"classic", false}, {"classic", true}, {"quorum", true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			v, producer := newQueue(t, c.kind)
			producer.Send("jobs", 4)
			v.Connect(localhost).Work("jobs", 4)
			if c.hasStatistics {
				awaitStatistics(t, v)
			}
			p := open(t, v, "concurrency", "4")
			p.await(0, 4)
			_, err := producer.QueueDelete("jobs", false, false, false)
			must(t, err)
			producer.Declare("jobs", c.kind)
			if c.hasStatistics {
				v.Connect(localhost).Work("jobs", 4) // A worker that is back at once must not hide the loss.
			}
			if q := p.await(0, 0).Queue; p.completed > 0 || !mentions(p.losses, "declared again") {
				t.Errorf("%g completed, with the losses %q: %+v", p.completed, p.losses, q)
			}
		})
	}
}

func TestWorkerThatFinishesAndLeavesIsNoLoss(t *testing.T) {
	t.Parallel()
	v, producer := newQueue(t, "classic")
	producer.Send("jobs", 1)
	worker := v.Connect(localhost)
	job := <-worker.Work("jobs", 1)
	awaitStatistics(t, v)
	p := open(t, v)
	p.await(0, 1)
	must(t, job.Ack(false))
	must(t, worker.Close())
	if p.await(0, 0); p.completed != 1 || len(p.losses) > 0 {
		t.Errorf("%g completed, with the losses %q", p.completed, p.losses)
	}
}

func awaitStatistics(t *testing.T, v *rabbittest.Vhost) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var queue struct{ Reductions float64 }
		if err := v.Get("queues", "jobs", &queue); err != nil || queue.Reductions > 0 {
			return err
		}
		return errors.New("the queue has no statistics")
	})
}

func TestMissingQueueIsSeldomLoggedAndSoonFound(t *testing.T) {
	for name, c := range map[string]struct {
		changes               []string
		mostLogged, mostReads int
	}{
		"with the management API": {nil, 2, 1},
		"without":                 {[]string{"rabbitmqManagementURL", ""}, 100/dormantIntervals + 1, dormantIntervals},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVhost(t, "")
			p := open(t, v, c.changes...)
			for range 100 {
				sourcetest.Expect(t, p.After(interval).Queue.Status, signal.Failed("does not exist"))
			}
			producer := v.Connect(localhost)
			producer.Declare("jobs", "classic")
			producer.Send("jobs", 1)
			for reads := 1; !shows(p.After(interval), 1, 0); reads++ {
				if reads == c.mostReads {
					t.Fatalf("the first task is unseen after %d reads", reads)
				}
			}
			if logged := strings.Count(v.Log(), "no queue 'jobs' in vhost '"+v.Name); logged > c.mostLogged {
				t.Errorf("100 reads were logged %d times", logged)
			}
		})
	}
}

// An alarm blocks all of the shared server's publishers, so this test is not parallel.
func TestAlarmHoldsCeleryWorkersAfterARestart(t *testing.T) {
	v, _ := newQueue(t, "classic")
	user := v.AddUser("p", rabbittest.CeleryRights)
	keys := []string{"rabbitmqLayout", "celery", "rabbitmqUsername", user, "rabbitmqPasswordFromEnv", "p"}
	for _, short := range []rabbittest.Resource{rabbittest.Memory, rabbittest.Disk} {
		v.SetAlarm(t, short, true)
		open(t, v, keys...).await(0, 0) // With no worker, there is nothing to hold.
		open(t, v).withPods("a").await(0, 0)

		p := open(t, v, keys...).withPods("a")
		held := signal.Incomplete("%s alarm", short)
		sourcetest.Expect(t, p.read().Queue.Status, held)
		v.SetAlarm(t, short, false)
		sourcetest.Expect(t, p.After(alarmAftermath/2).Queue.Status, held)
		if q := p.After(alarmAftermath).Queue; strings.Contains(q.Cause, "alarm") {
			t.Errorf("after the alarm: %+v", q)
		}
	}
}

// This test stops the shared server, so it is not parallel.
func TestBrokerThatHangsAndRestarts(t *testing.T) {
	v, producer := newQueue(t, "quorum")
	producer.Send("jobs", 3)
	v.Connect(localhost).Work("jobs", 1)
	p := openWith(t, Kind().New(source.Env{Network: testkit.Loopback(t), Interval: interval}), keysFor(v)...)
	p.await(2, 1)
	awaitFailure := func(cause string) {
		t.Helper()
		p.until(func(sample source.Sample) bool {
			if sample.Queue.State != signal.Unknown && !shows(sample, 2, 1) {
				t.Fatalf("an outage reads as %+v", sample.Queue)
			}
			return !sample.Queue.HasValue() && strings.Contains(sample.Queue.Cause, cause)
		})
	}

	v.Pause(t)
	awaitFailure("no complete reply in time")
	v.Resume(t)
	p.await(2, 1)

	p.losses = nil
	v.Kill()
	awaitFailure("connection refused")
	v.Restart(t)
	p.await(3, 0)
	if p.completed > 0 || !mentions(p.losses, "restart") {
		t.Errorf("%g completed, with the losses %q", p.completed, p.losses)
	}
}
