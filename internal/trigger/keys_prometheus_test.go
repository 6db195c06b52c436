package trigger

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"
)

// sourceKeyCase changes a valid trigger, and gives the one mistake that follows, if any.
type sourceKeyCase struct {
	changes  map[string]string
	key, fix string
}

func checkSourceKeys(t *testing.T, valid map[string]string, cases []sourceKeyCase) {
	t.Helper()
	for _, test := range cases {
		metadata := maps.Clone(valid)
		maps.Copy(metadata, test.changes)
		_, err := Parse(metadata)
		mistakes, _ := errors.AsType[Mistakes](err)
		switch {
		case strings.Contains(fmt.Sprint(err), "s3cret"):
			t.Errorf("%v: a secret shows in %v", test.changes, err)
		case test.key == "" && err == nil:
		case len(mistakes) != 1 || mistakes[0].Key != test.key || !strings.Contains(mistakes[0].Text, test.fix):
			t.Errorf("%v: got %v, want %q for %q", test.changes, err, test.fix, test.key)
		}
	}
}

func TestPrometheusKeys(t *testing.T) {
	type keys = map[string]string
	valid := keys{"queueSource": "prometheus", "queueTarget": "5", "prometheusURL": "prometheus:9090", "queueQuery": "up"}
	checkSourceKeys(t, valid, []sourceKeyCase{
		{},
		{keys{"prometheusTokenFromEnv": "Bearer s3cret\n", "prometheusInterval": "30s"}, "", ""},
		{keys{"prometheusURL": ""}, "prometheusURL", "missing"},
		{keys{"prometheusURL": "file:///s3cret"}, "prometheusURL", "http://"},
		{keys{"prometheusURL": "http://user:s3cret@host:99999"}, "prometheusURL", "http://"},
		{keys{"prometheusURL": "http://user:s3cret@host", "prometheusTokenFromEnv": "s3cret"}, "prometheusTokenFromEnv", "keep one"},
		{keys{"prometheusTokenFromEnv": "s3cret\r\nOther: header"}, "prometheusTokenFromEnv", "token alone"},
		{keys{"prometheusURL": "https://host", "prometheusCA": "/etc/s3cret.pem"}, "prometheusCA", "not a file name"},
		{keys{"prometheusInterval": "1h"}, "prometheusInterval", "at most 5m"},
		{keys{"queueQuery": " "}, "queueQuery", "missing"},
		{keys{"latencyQuery": "up", "latencyTarget": "2s"}, "latencyQuery", "set latencySource to prometheus"},
		{keys{"latencySource": "prometheus", "latencyTarget": "2s"}, "latencyQuery", "missing"},
		{keys{"gpuMemoryQuery": "up"}, "gpuMemoryQuery", "set gpuMemorySource to prometheus"},
		{keys{"gpuMemorySource": "prometheus"}, "gpuMemoryQuery", "missing"},
		{keys{"queueTarget": "", "latencyTarget": "2s", "runningQuery": "up"}, "serviceTime", "missing"},
		{keys{"queueTarget": "", "latencyTarget": "2s", "runningQuery": "up", "completedQuery": "up"}, "", ""},
	})

	valid["prometheusCAFromEnv"] = "CA"
	if _, err := ParseManifest(valid); !strings.Contains(fmt.Sprint(err), "without TLS") {
		t.Errorf("a CA without TLS: %v", err)
	}
}

func TestPrometheusURLsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]Secret{
		"prometheus:9090":                    "http://prometheus:9090",
		"HTTPS://[::1]:9090/":                "https://[::1]:9090",
		"http://mimir/prom/api/v1/query?a=b": "http://mimir/prom?a=b",
	} {
		if got, err := parsePrometheusURL(text); got != want {
			t.Errorf("%s: got %s, %v", text, string(got), err)
		}
	}
}

func FuzzPrometheusURL(f *testing.F) {
	f.Add("https://user:password@host:9090/prefix/api/v1/query?a=b")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parsePrometheusURL(text)
		if err != nil {
			return
		}
		// The client parses it again.
		if server, err := url.Parse(string(got)); err != nil || server.Hostname() == "" || !strings.HasPrefix(server.Scheme, "http") {
			t.Errorf("%q became %q", text, string(got))
		}
	})
}
