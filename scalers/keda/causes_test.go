package keda

import (
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
)

func TestAnOutageIsExplainedWhicheverErrorKEDARecords(t *testing.T) {
	const (
		refusal = "dial nats://user:s3cret@broker: connection refused"
		ourOwn  = "rpc error: code = Unavailable desc = the queue or its consumer does not exist"
		noCause = "the log of KEDA's operator has the cause"
	)
	for name, test := range map[string]struct {
		// events are KEDA's, the newest first.
		events []string
		age    time.Duration
		want   string
	}{
		"the broker's":             {events: []string{refusal}, want: "there is no reply"},
		"ours, after the broker's": {events: []string{ourOwn, refusal}, want: "there is no reply"},
		"only ours":                {events: []string{ourOwn}, want: noCause},
		"an earlier outage's":      {events: []string{"access denied"}, age: time.Minute, want: noCause},
		"none":                     {want: noCause},
	} {
		t.Run(name, func(t *testing.T) {
			withKEDA(t, func(t *testing.T, k *fakeKEDA) {
				r := k.open()
				expectWork(t, r.next(), 0, 0)
				k.change(func() {
					for _, text := range test.events {
						k.failures = append(k.failures, source.KEDAError{Text: text, At: time.Now().Add(-test.age)})
					}
				})
				k.failWith("metric:s1-total encountered error")

				queue := r.next()
				expectUnknown(t, queue, test.want)
				expectUnknown(t, queue, "the broker is up, and that KEDA's operator can reach it")
				if strings.Contains(queue.Cause, "s3cret") {
					t.Errorf("the password leaked: %s", queue.Cause)
				}
			})
		})
	}
}
