package gateway

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func TestInterceptorTimeline(t *testing.T) {
	server := sourcetest.Serve(t, "")
	d := open(t, patient(sourcetest.Env(t)), "keda-http", server.Address)
	none, one := sourcetest.Ready(), sourcetest.Ready("a")
	for _, step := range []struct {
		name                  string
		fleet                 signal.Fleet
		concurrency, requests int
		want                  work
	}{
		{"old requests are not work", none, 0, 10, work{}},
		{"a request turned away at zero shows", none, 0, 11, work{arrived: 1}},
		{"a reset is not work", none, 0, 2, work{}},
		{"requests wait for a first pod", none, 6, 8, work{waiting: 6, arrived: 6}},
		{"a pod runs as many as it can", one, 6, 8, work{waiting: 2, running: 4}},
		{"completions are derived", one, 3, 10, work{running: 3, arrived: 2, completed: 5}},
		{"concurrency is read before the count rises", one, 4, 10, work{running: 4}},
		{"so nothing has finished", one, 4, 11, work{running: 4, arrived: 1}},
		{"drained", one, 0, 11, work{completed: 4}},
		{"a request between samples shows", one, 0, 12, work{arrived: 1, completed: 1}},
		{"idle", one, 0, 12, work{}},
	} {
		t.Log(step.name)
		server.Reply(counts(step.concurrency, step.requests))
		d.Request.Fleet = step.fleet
		expect(t, d.After(time.Second), signal.OK(), step.want)
	}
}

// Demand adds what waits upstream to the pods' own counts, so requests that may be inside a pod must
// not be called waiting.
func TestNothingWaitsUpstreamBesidePods(t *testing.T) {
	d := open(t, patient(sourcetest.Env(t)), "keda-http", sourcetest.Serve(t, counts(30, 50)).Address,
		"queueSource", "gateway,pods", "podServer", "vllm")
	d.Request.Fleet = sourcetest.Ready("a")
	expect(t, d.After(0), signal.OK(), work{running: 30})
}

func TestRoutesShareOneFetch(t *testing.T) {
	server := sourcetest.Serve(t, `{"inference/llama":{"Concurrency":1,"RequestCount":1},"other/llama":{"Concurrency":2,"RequestCount":2}}`)
	p := patient(sourcetest.Env(t))
	read := func(route string) source.Sample {
		return open(t, p, "keda-http", server.Address, "gatewayRoute", route).After(0)
	}
	expect(t, read("llama"), signal.OK(), work{running: 1})
	expect(t, read("other/llama"), signal.OK(), work{running: 2})
	expect(t, read("lama"), signal.Failed(`no route "inference/lama"`), work{})
	if got := server.Requests.Load(); got != 1 {
		t.Errorf("%d requests", got)
	}
}

func TestOlderInterceptorShowsARate(t *testing.T) {
	server := sourcetest.Serve(t, `{"inference/llama":{"Concurrency":0,"RPS":0.02}}`)
	sample := open(t, patient(sourcetest.Env(t)), "keda-http", server.Address).After(0)
	if q := sample.Queue; q.State != signal.Known || !q.Progressed || q.SeesCompleted || !slices.Contains(sample.Warnings, warnNoCounter) {
		t.Errorf("%+v", sample)
	}
}

func TestMalformedCountsAreNotZero(t *testing.T) {
	server := sourcetest.Serve(t, "")
	d := open(t, patient(sourcetest.Env(t)), "keda-http", server.Address)
	for _, route := range []string{`{}`, `null`, `3`, `{"Concurrency":-1}`, `{"Concurrency":"0"}`, `{"Concurrency":0,"RequestCount":1e300}`} {
		server.Reply(`{"inference/llama":` + route + `}`)
		expect(t, d.After(time.Second), signal.Failed("not the interceptor's counts"), work{})
	}
	var many strings.Builder
	for i := range promtext.MaxSeries {
		fmt.Fprintf(&many, `"%d":{},`, i)
	}
	server.Reply("{" + many.String() + counts(0, 0)[1:])
	expect(t, d.After(time.Second), signal.Failed("over 20000 routes"), work{})
}

func FuzzParseRoutes(f *testing.F) {
	f.Add([]byte(counts(2, 17)))
	f.Add([]byte(`{"a":{"RPS":1},"a":null} `))
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := parseRoutes(body)
		var want routes
		if wantErr := json.Unmarshal(body, &want); err == nil && (wantErr != nil || len(got) != len(want)) {
			t.Errorf("got %d routes, where encoding/json has %d and %v", len(got), len(want), wantErr)
		}
	})
}
