package trigger_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	onRedis      = "queueSource=redis redisQueue=jobs queueTarget=1 "
	atRedis      = onRedis + "redisURL=redis:6379 "
	atRabbit     = "queueSource=rabbitmq rabbitmqQueue=jobs queueTarget=1 rabbitmqURL=amqp://u:p@mq "
	onPrometheus = "latencyTarget=1s latencySource=prometheus prometheusURL=http://p:9090 "
)

func metadataOf(text string) map[string]string {
	metadata := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		metadata[name] = value
	}
	return metadata
}

// bind takes each parameter as its name, or as name@provider.
func bind(keys, listed string) trigger.Binding {
	var parameters []trigger.Parameter
	for text := range strings.FieldsSeq(listed) {
		name, provider, _ := strings.Cut(text, "@")
		parameters = append(parameters, trigger.Parameter{Name: name, Provider: provider})
	}
	schema := catalog.Schema()
	return schema.Bind(schema.Vacancies(metadataOf(keys)), parameters)
}

func TestAParameterThatSaysWhereToReadIsNeverDropped(t *testing.T) {
	for keys, names := range map[string]string{
		atRedis: "address addresses host hosts port ports sentinelMaster databaseIndex tls listName stream consumerGroup " +
			"redisCluster redisKeyPrefix redisURLFromEnv",
		atRabbit:               "host vhostName tls queueName rabbitmqManagementURL rabbitmqManagmentURL",
		atRedis + onPrometheus: "serverAddress namespace queryParameters customHeaders customAuthHeader customAuthValue",
	} {
		for name := range strings.FieldsSeq(names) {
			for _, b := range []trigger.Binding{
				bind(keys, name), bind(keys, name+"@configMapTargetRef"), bind(keys, "caCert "+name),
				bind(keys+"redisPasswordFromEnv=A rabbitmqPasswordFromEnv=A", name),
			} {
				isUsed := len(b.Fills) == 1 && b.Fills[0].Locates
				if isRefused := len(b.Unused) == 1 && b.Unused[0].Refuses; !isUsed && !isRefused {
					t.Errorf("%s with %s: got %+v", keys, name, b)
				}
			}
		}
	}
	for _, unused := range bind(atRabbit, "password@env sasl protocol @podIdentity").Unused {
		if unused.Refuses {
			t.Errorf("got %+v", unused)
		}
	}
}

func TestParametersFillKeysWhereTheyAreUnambiguous(t *testing.T) {
	for _, c := range []struct{ keys, parameters, fills, unused string }{
		{onRedis, "redisURL redisPassword", "redisURL=[redisURL] redisPasswordFromEnv=[redisPassword]", ""},
		{atRedis, "username password ca tls", "redisUsername=[username] redisPasswordFromEnv=[password] redisCA=[ca] redisTLS=[tls]", ""},
		{onRedis, "port host", "redisURL=[host port]", ""},
		{onRedis, "hosts ports sentinelMaster", "redisURL=[hosts ports] redisSentinelMaster=[sentinelMaster]", ""},
		{atRedis, "databaseIndex", "redisDatabase=[databaseIndex]", ""},
		{atRabbit, "vhostName tls", "rabbitmqVhost=[vhostName] rabbitmqTLS=[tls]", ""},
		{atRedis + onPrometheus, "customAuthHeader customAuthValue", "prometheusTenantHeader=[customAuthHeader] prometheusTenant=[customAuthValue]", ""},
		{onRedis, "address host", "redisURL=[address]", "repeats another"},
		{"queueSource=pods", "bearerToken", "podTokenFromEnv=[bearerToken]", ""},
		{atRedis + onPrometheus, "bearerToken", "prometheusTokenFromEnv=[bearerToken]", ""},
		{atRedis + onPrometheus, "password", "", "rename it redisPassword or prometheusPassword"},
		{atRedis + onPrometheus, "password prometheusPassword", "prometheusPasswordFromEnv=[prometheusPassword]", "several"},
		{atRedis, "password redisPassword", "redisPasswordFromEnv=[redisPassword]", "gives way"},
		{atRedis, "address", "", "gives way to redisURL"},
		{atRedis, "caCert tlsClientCert tlsClientKey", "", ""},
		{atRedis, "caCert password", "", "rename it redisPassword"},
		{atRedis, "caCert redisPassword", "redisPasswordFromEnv=[redisPassword]", ""},
		{onRedis + "redisURL=redis://:pw@redis", "password", "", "a password in its URL"},
		{onRedis + "redisURL=redis://scaler@redis:6379", "password", "redisPasswordFromEnv=[password]", ""},
		{onRedis + "redisURLFromEnv=URL", "redisPassword", "", "replace that key with a parameter named redisURL"},
		{atRedis, "redisPasswordFromEnv", "", "rename it redisPassword"},
		{atRedis, "redisQueue", "", "set it in the trigger's redisQueue"},
		{atRedis, "podToken", "", "names no secret key"},
		{atRedis, "password@env", "", "comes from env"},
		{atRedis, "caCert@hashiCorpVault", "", ""},
		{atRedis, "@podIdentity", "", "an identity comes from podIdentity"},
	} {
		binding := bind(c.keys, c.parameters)
		var fills []string
		for _, fill := range binding.Fills {
			fills = append(fills, fmt.Sprint(fill.Key, "=", fill.Parameters))
		}
		unused := ""
		for _, one := range binding.Unused {
			unused += one.Subject() + " " + one.Problem + ": " + one.Fix
		}
		if strings.Join(fills, " ") != c.fills || !strings.Contains(unused, c.unused) || (unused == "") != (c.unused == "") {
			t.Errorf("%s with %s: got %q and %q", c.keys, c.parameters, fills, unused)
		}
	}
}

func TestSuppliedValuesNeverBecomePublic(t *testing.T) {
	values := map[string]trigger.Secret{"redisURL": "planted:6379", "redisUsername": "planted", "redisTLS": "enable"}
	config, err := catalog.Schema().Parse(metadataOf(onRedis), trigger.Supplied(values))
	if err != nil {
		t.Fatal(err)
	}
	if len(config.Public) != len(metadataOf(onRedis)) || !strings.Contains(config.Work(), "planted") {
		t.Errorf("got the public keys %v, and the work %s", config.Public, config.Work())
	}
}

func TestOnlyWhatParametersCanCompleteHasAnOutline(t *testing.T) {
	for keys, want := range map[string]bool{
		onRedis: true,
		"queueSource=prometheus queueQuery=up queueTarget=1": true,
		"queueSource=redis queueTarget=1":                    false,
		onRedis + "redisURL=nonsense":                        false,
		onRedis + "redisURLFromEnv=nonsense":                 false,
	} {
		if got := catalog.Schema().Outline(metadataOf(keys)); (got != nil) != want {
			t.Errorf("%s: got %v", keys, got)
		}
	}
}
