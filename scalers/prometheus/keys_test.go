package prometheus

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods"
)

var schema = source.SchemaOf(Kind(), pods.Kind())

func TestPrometheusKeys(t *testing.T) {
	type keys = map[string]string
	valid := keys{"queueSource": "prometheus", "queueTarget": "5", "prometheusURL": "prometheus:9090", "queueQuery": "up"}
	sourcetest.CheckKeys(t, schema, valid, []sourcetest.KeyCase{
		{},
		{Changes: keys{"prometheusTokenFromEnv": "Bearer s3cret\n", "prometheusInterval": "30s"}},
		{Changes: keys{"prometheusURL": ""}, Key: "prometheusURL", Fix: "missing"},
		{Changes: keys{"prometheusURL": "file:///s3cret"}, Key: "prometheusURL", Fix: "http://"},
		{Changes: keys{"prometheusURL": "http://user:s3cret@host:99999"}, Key: "prometheusURL", Fix: "http://"},
		{Changes: keys{"prometheusURL": "http://user:s3cret@host", "prometheusTokenFromEnv": "s3cret"}, Key: "prometheusTokenFromEnv", Fix: "keep one"},
		{Changes: keys{"prometheusTokenFromEnv": "s3cret\r\nOther: header"}, Key: "prometheusTokenFromEnv", Fix: "token alone"},
		{Changes: keys{"prometheusURL": "https://host", "prometheusCA": "/etc/s3cret.pem"}, Key: "prometheusCA", Fix: "not a file name"},
		{Changes: keys{"prometheusServerName": "prometheus.test"}, Key: "prometheusServerName", Fix: "with https://"},
		{Changes: keys{"prometheusURL": "ftp://host", "prometheusServerName": "a"}, Key: "prometheusURL", Fix: "http://"},
		{Changes: keys{"prometheusUsername": "a", "prometheusPasswordFromEnv": "s3cret", "prometheusTenant": "a|b"}},
		{Changes: keys{"prometheusUsername": "a:s3cret"}, Key: "prometheusUsername", Fix: "user alone"},
		{Changes: keys{"prometheusPasswordFromEnv": "s3cret"}, Key: "prometheusUsername", Fix: "needs its user"},
		{
			Changes: keys{"prometheusUsername": "a", "prometheusTokenFromEnv": "s3cret"},
			Key:     "prometheusTokenFromEnv", Fix: "not both",
		},
		{Changes: keys{"prometheusTenant": "a\r\nOther: s3cret"}, Key: "prometheusTenant", Fix: "on one line"},
		{Changes: keys{"prometheusTenantHeader": "THANOS-TENANT"}, Key: "prometheusTenant", Fix: "missing"},
		{
			Changes: keys{"prometheusTenant": "a", "prometheusTenantHeader": "X-Scope-OrgID: a"},
			Key:     "prometheusTenantHeader", Fix: "not the name of a header",
		},
		{
			Changes: keys{"prometheusTenant": "a", "prometheusTenantHeader": "authorization"},
			Key:     "prometheusTenantHeader", Fix: "sets itself",
		},
		{Changes: keys{"prometheusInterval": "1h"}, Key: "prometheusInterval", Fix: "at most 5m"},
		{Changes: keys{"queueQuery": " "}, Key: "queueQuery", Fix: "missing"},
		{Changes: keys{"latencyQuery": "up", "latencyTarget": "2s"}, Key: "latencyQuery", Fix: "set latencySource to prometheus"},
		{Changes: keys{"latencySource": "prometheus", "latencyTarget": "2s"}, Key: "latencyQuery", Fix: "missing"},
		{Changes: keys{"gpuMemoryQuery": "up"}, Key: "gpuMemoryQuery", Fix: "set gpuMemorySource to prometheus"},
		{Changes: keys{"gpuMemorySource": "prometheus"}, Key: "gpuMemoryQuery", Fix: "missing"},
		{Changes: keys{"queueTarget": "", "latencyTarget": "2s", "runningQuery": "up"}, Key: "serviceTime", Fix: "missing"},
		{Changes: keys{"queueTarget": "", "latencyTarget": "2s", "runningQuery": "up", "completedQuery": "up"}},
	})

	valid["prometheusCAFromEnv"] = "CA"
	if _, err := schema.Parse(valid, trigger.InManifest()); !strings.Contains(fmt.Sprint(err), "without TLS") {
		t.Errorf("a CA without TLS: %v", err)
	}
}

func TestPrometheusURLsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]trigger.Secret{
		"prometheus:9090":                    "http://prometheus:9090",
		"HTTPS://[::1]:9090/":                "https://[::1]:9090",
		"http://mimir/prom/api/v1/query?a=b": "http://mimir/prom?a=b",
	} {
		if got, err := parseURL(text); got != want {
			t.Errorf("%s: got %s, %v", text, string(got), err)
		}
	}
}

func FuzzPrometheusURL(f *testing.F) {
	f.Add("https://user:password@host:9090/prefix/api/v1/query?a=b")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseURL(text)
		if err != nil {
			return
		}
		// The client parses it again.
		if server, err := url.Parse(string(got)); err != nil || server.Hostname() == "" || !strings.HasPrefix(server.Scheme, "http") {
			t.Errorf("%q became %q", text, string(got))
		}
	})
}
