package rabbitmq

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
)

type metadata = map[string]string

var validKeys = metadata{
	"queueSource": "rabbitmq", "queueTarget": "1", "rabbitmqURL": "amqp://mq.test", "rabbitmqQueue": "jobs",
}

func parse(t *testing.T, changes metadata) *settings {
	t.Helper()
	keys := maps.Clone(validKeys)
	maps.Copy(keys, changes)
	config, err := schema().Parse(keys)
	must(t, err)
	return trigger.SettingsOf[*settings](config)
}

func TestBrokerURLsAsWorkersHaveThem(t *testing.T) {
	for url, want := range map[string]string{
		"amqp://mq.test":                            "mq.test:5672 / guest:guest false",
		"mq.test:5673":                              "mq.test:5673 / guest:guest false",
		"amqp://mq.test/":                           "mq.test:5672 / guest:guest false",
		"pyamqp://guest@mq.test//":                  "mq.test:5672 / guest:guest false",
		"amqp://u:p@mq.test/%2F":                    "mq.test:5672 / u:p false",
		"amqp://u:p@mq.test//team":                  "mq.test:5672 /team u:p false",
		"AMQPS://u:a%2Fb@c@[::1]/a%20b?certfile=/x": "[::1]:5671 a b u:a/b@c true",
	} {
		key := parse(t, metadata{"rabbitmqURL": url}).brokerKey()
		got := fmt.Sprintf("%s %s %s:%s %t",
			key.address, key.vhost, string(key.access.Username), string(key.access.Password), key.access.TLS.On)
		if got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestManagementURLTakesWhatItLacksFromTheBrokers(t *testing.T) {
	for url, want := range map[string]string{
		"mq.test:15671":                  "mq.test:15671  u:p true",
		"http://mq.test:15672/":          "mq.test:15672  u:p false",
		"https://v:q@mq.test/rabbit/api": "mq.test:443 /rabbit v:q true",
	} {
		keys := metadata{
			"rabbitmqURL": "amqps://u:old@mq.test", "rabbitmqPasswordFromEnv": "p", "rabbitmqManagementURL": url,
		}
		key := parse(t, keys).managementKey()
		got := fmt.Sprintf("%s %s %s:%s %t",
			key.address, key.prefix, string(key.access.Username), string(key.access.Password), key.access.TLS.On)
		if got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestKeyMistakes(t *testing.T) {
	const url, management = "rabbitmqURL", "rabbitmqManagementURL"
	ca := testkit.NewAuthority().CertPEM
	learned := metadata{"queueTarget": "", "latencyTarget": "1m"}
	sourcetest.CheckKeys(t, schema(), validKeys, []sourcetest.KeyCase{
		{Changes: metadata{url: ""}, Key: url, Fix: "missing"},
		{Changes: metadata{url: "s3cret"}, Key: url, Fix: "no valid host"},
		{Changes: metadata{url: "amqp://u:s3cret/x@mq.test"}, Key: url, Fix: "percent-encode"},
		{Changes: metadata{url: "amqp://s3cret:12#x@mq.test"}, Key: url, Fix: "percent-encode"},
		{Changes: metadata{url: "http://u:s3cret@mq.test:15672"}, Key: url, Fix: "move it to " + management},
		{Changes: metadata{url: "redis://mq.test"}, Key: url, Fix: "unknown scheme"},
		{Changes: metadata{url: "amqp://u:s3cret@a.test;amqp://b.test"}, Key: url, Fix: "several brokers"},
		{Changes: metadata{url: "amqp://mq.test/" + strings.Repeat("v", 256)}, Key: url, Fix: "255 bytes"},
		{Changes: metadata{management: "amqp://mq.test"}, Key: management, Fix: "not an HTTP address"},
		{Changes: metadata{url: "amqp://mq.test?vhost=s3cret"}, Key: url, Fix: "the option vhost"},
		{Changes: metadata{management: "http://mq.test/%2F"}, Key: management, Fix: "virtual host in rabbitmqURL"},
		{Changes: metadata{management: "http://mq.test/api/queues/team"}, Key: management, Fix: "virtual host in rabbitmqURL"},
		{Changes: metadata{management: "http://mq.test/#/queues/team"}, Key: management, Fix: "virtual host in rabbitmqURL"},
		{Changes: metadata{management: "http://mq.test?vhost=team"}, Key: management, Fix: "virtual host in rabbitmqURL"},
		{Changes: metadata{management: "http://mq.test/#/"}},
		{Changes: metadata{"rabbitmqCA": ca, "rabbitmqTLS": "enable"}},
		{Changes: metadata{"rabbitmqQueue": ""}, Key: "rabbitmqQueue", Fix: "missing"},
		{Changes: metadata{"rabbitmqQueue": strings.Repeat("q", 256)}, Key: "rabbitmqQueue", Fix: "255 bytes"},
		{Changes: metadata{"rabbitmqWorkerPrefix": "gpu-"}, Key: "rabbitmqWorkerPrefix", Fix: "to celery"},
		{Changes: metadata{"rabbitmqTimeout": "5s"}, Key: "rabbitmqTimeout", Fix: management},
		{Changes: metadata{"rabbitmqCA": ca}, Key: "rabbitmqCA", Fix: "amqps://"},
		{Changes: metadata{"rabbitmqCA": ca, management: "https://mq.test"}},
		{Changes: learned, Key: "serviceTime", Fix: "cannot show how long"},
		{Changes: metadata{"queueTarget": "", "latencyTarget": "1m", management: "mq.test:15672"}},
		{Changes: metadata{"queueTarget": "", "latencyTarget": "1m", "rabbitmqLayout": "celery"}},
	})
}

func FuzzURLs(f *testing.F) {
	f.Add("amqp://u:p@mq.test:5672/%2F")
	f.Add("https://[::1]/a%20b/api")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (location, error){parseBrokerURL, parseManagementURL} {
			if parsed, err := parse(text); err == nil && (parsed.Address.Host == "" || parsed.Address.Port == 0) {
				t.Errorf("%q gives no address", text)
			}
		}
	})
}
