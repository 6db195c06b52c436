package prometheus

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/trigger"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient outwaits a loaded machine, so that each read sees its own fetch.
func patient(env source.Env) *provider { return newProvider(env, sourcetest.Patient(name)) }

func open(t *testing.T, p source.Provider, url string, pairs ...string) *sourcetest.Driver {
	t.Helper()
	return openIn(t, sourcetest.Namespace, p, url, pairs...)
}

func openIn(t *testing.T, namespace string, p source.Provider, url string, pairs ...string) *sourcetest.Driver {
	t.Helper()
	return sourcetest.OpenIn(t, namespace, schema, p, append([]string{
		"queueSource", "prometheus", "queueTarget", "1",
		"prometheusURL", url, "prometheusInterval", "1s", "queueQuery", "waiting",
	}, pairs...)...)
}

func vector(values ...string) string {
	series := make([]string, len(values))
	for i, value := range values {
		series[i] = fmt.Sprintf(`{"metric":{"label":"%s%d"},"value":[1700000000,%q]}`, sourcetest.Planted, i, value)
	}
	return `{"status":"success","data":{"resultType":"vector","result":[` + strings.Join(series, ",") + `]}}`
}

// byQuery answers each query with its reply, and any other with an empty result.
func byQuery(replies map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply, ok := replies[r.FormValue("query")]
		if !ok {
			reply = vector()
		}
		_, _ = io.WriteString(w, reply)
	}
}

func TestBrokenHTTPRepliesAreUnknownAndPass(t *testing.T) {
	faults := sourcetest.Faults()
	for name, result := range map[string]string{
		"null series":   `"vector","result":[null]`,
		"no value":      `"vector","result":[{"metric":{}}]`,
		"null scalar":   `"scalar","result":null`,
		"text as value": `"vector","result":[{"metric":{},"value":[1,"` + sourcetest.Planted + `"]}]`,
		"other type":    `"` + sourcetest.Planted + `","result":[]`,
	} {
		faults[name] = sourcetest.Status(200, `{"status":"success","data":{"resultType":`+result+`}}`)
	}
	faults["query error"] = sourcetest.Status(422, fmt.Sprintf(`{"status":"error","errorType":%[1]q,"error":%[1]q}`, sourcetest.Planted))
	faults["too large"] = sourcetest.Status(200, vector("8")+strings.Repeat(" ", maxReplyBytes))
	causes := map[string]string{
		"denied": "prometheusTokenFromEnv", "redirect": "redirects are not followed", "endless once decompressed": "1 MiB",
		"overloaded": "503", "too large": "1 MiB",
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			server := sourcetest.Serve(t, vector("8"))
			url := fmt.Sprintf("http://user:%[1]s@%[2]s/%[1]s?key=%[1]s", sourcetest.Planted, server.Address)
			d := open(t, patient(sourcetest.Env(t)), url)
			sourcetest.Expect(t, d.After(0).Queue.Status, signal.OK())
			server.Handle(fault)
			sourcetest.Expect(t, d.After(time.Second).Queue.Status, signal.Failed("%s", causes[name]))
			server.Reply(vector("9"))
			if queue := d.After(time.Second).Queue; queue.State != signal.Known || queue.Waiting != 9 {
				t.Errorf("after the fault: %+v", queue)
			}
		})
	}
}

func TestSlowQueryGetsAdvice(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(sourcetest.Hang)
	options := sourcetest.Patient(name)
	options.Timeout = 50 * time.Millisecond
	d := open(t, newProvider(sourcetest.Env(t), options), server.Address)
	sourcetest.Expect(t, d.After(0).Queue.Status, signal.Failed("recording rule"))
}

func TestQueriesRunOncePerIntervalAndCompletionsCountOnce(t *testing.T) {
	server := sourcetest.Serve(t, "")
	d := open(t, patient(sourcetest.Env(t)), server.Address, "prometheusInterval", "10s", "completedQuery", "done")
	for second := range 30 {
		// The queue is empty at every scrape, while two jobs finish each second.
		server.Handle(byQuery(map[string]string{"waiting": vector("0"), "done": vector(fmt.Sprint(500 + 2*second))}))
		want := signal.Queue{Status: signal.Status{State: signal.Known, Age: time.Duration(second%10) * time.Second}, SeesCompleted: true}
		if second == 10 || second == 20 {
			want.Completed, want.Progressed = 20, true
		}
		if got := d.After(time.Second).Queue; got != want {
			t.Errorf("second %d: got %+v, want %+v", second, got, want)
		}
	}
	if got := server.Requests.Load(); got != 6 {
		t.Errorf("%d requests for two queries in three intervals", got)
	}
}

func TestIntervalComesFromTheServer(t *testing.T) {
	config := func(yaml string) http.HandlerFunc {
		quoted, _ := json.Marshal(yaml)
		return sourcetest.Status(200, `{"status":"success","data":{"yaml":`+string(quoted)+`}}`)
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    time.Duration
	}{
		"the shortest job": {config("global:\n  scrape_interval: 1m\nscrape_configs:\n- job_name: a\n  scrape_interval: 30s\n"), 30 * time.Second},
		"very long":        {config("global:\n  scrape_interval: 1d\n"), longestScrapeInterval},
		"nonsense":         {config("global:\n  scrape_interval: soon\n"), usualScrapeInterval},
		"not shown":        {sourcetest.Status(404, ""), usualScrapeInterval},
	} {
		t.Run(name, func(t *testing.T) {
			server := sourcetest.Serve(t, "")
			server.Handle(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/api/v1/status/config" {
					test.handler(w, r)
				} else {
					_, _ = io.WriteString(w, vector("1"))
				}
			})
			p := patient(sourcetest.Env(t))
			d := open(t, p, server.Address, "prometheusInterval", "")
			d.After(0)
			key := serverKey{url: trigger.Secret("http://" + server.Address)}
			shared, release := p.servers.Acquire(key, nil)
			defer release()
			interval := shared.openScrapeInterval(sourcetest.Namespace)
			defer interval.Close()
			interval.Wait(t.Context())
			if before, after := d.After(test.want-time.Second).Queue.Age, d.After(time.Second).Queue.Age; before == 0 || after != 0 {
				t.Errorf("the ages around %v are %v and %v", test.want, before, after)
			}
			if got := server.Requests.Load(); got != 3 {
				t.Errorf("%d requests for the configuration and two queries", got)
			}
		})
	}
}

func TestSeriesOfWorkersMayVanishWithThem(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(byQuery(map[string]string{"waiting": vector("3")}))
	d := open(t, patient(sourcetest.Env(t)), server.Address, "runningQuery", "running", "completedQuery", "done",
		"latencySource", "prometheus", "latencyTarget", "1s", "latencyQuery", "p99", "gpuMemorySource", "prometheus", "gpuMemoryQuery", "memory")

	d.Request.Fleet = sourcetest.Ready()
	sample := d.After(0)
	sourcetest.Expect(t, sample.Queue.Status, signal.OK())
	sourcetest.Expect(t, sample.Latency.Status, signal.Nothing(""))
	sourcetest.Expect(t, sample.Memory.Status, signal.Nothing(""))

	d.Request.Fleet = sourcetest.Ready("worker-0")
	sample = d.After(time.Second)
	sourcetest.Expect(t, sample.Queue.Status, signal.Incomplete("runningQuery: the result is empty"))
	sourcetest.Expect(t, sample.Latency.Status, signal.Failed("latencyQuery: the result is empty"))
	sourcetest.Expect(t, sample.Memory.Status, signal.Failed("gpuMemoryQuery: the result is empty"))
	if sample.Queue.Waiting != 3 {
		t.Errorf("the lower bound is %g", sample.Queue.Waiting)
	}

	// A pod that overload made unready may still be running work.
	d.Request.Fleet.Ready, d.Request.Fleet.Pods[0].Phase = 0, signal.PodUnready
	sourcetest.Expect(t, d.After(time.Second).Queue.Status, signal.Incomplete("runningQuery"))
}

func TestWarningOfMissingDataMakesALowerBound(t *testing.T) {
	for warning, want := range map[string]signal.Status{
		"store " + sourcetest.Planted + " is down":   signal.Incomplete("may be incomplete"),
		"PromQL info: metric might not be a counter": signal.OK(),
	} {
		server := sourcetest.Serve(t, fmt.Sprintf(`{"warnings":[%q],`, warning)+vector("8")[1:])
		queue := open(t, patient(sourcetest.Env(t)), server.Address).After(0).Queue
		sourcetest.Expect(t, queue.Status, want)
		if queue.Waiting != 8 {
			t.Errorf("%g waiting", queue.Waiting)
		}
	}
}
