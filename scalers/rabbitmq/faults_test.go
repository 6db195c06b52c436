package rabbitmq

import (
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
			login(v.AddUser(sourcetest.Planted, rabbittest.Rights{})), signal.Incomplete("the tag management"),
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
	impatient := sourcetest.Patient(sourceName)
	impatient.MaxWait = managementWait
	provider := newProvider(sourcetest.Env(t), sourcetest.Patient(sourceName), impatient)
	p := openWith(t, provider, keysFor(v, "rabbitmqManagementURL", api.Address, "rabbitmqTimeout", "1m")...)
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
