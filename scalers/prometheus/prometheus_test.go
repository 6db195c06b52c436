package prometheus

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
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
func patient(env source.Env) *provider {
	p := New(env).(*provider)
	p.timing.Timeout, p.timing.Patience = time.Minute, time.Minute
	return p
}

func open(t *testing.T, p source.Provider, url string, pairs ...string) *sourcetest.Driver {
	t.Helper()
	return sourcetest.Open(t, schema, p, append([]string{
		"queueSource", "prometheus", "queueTarget", "1", "prometheusURL", url, "prometheusInterval", "1s", "queueQuery", "waiting",
	}, pairs...)...)
}

func vector(values ...string) string {
	series := make([]string, len(values))
	for i, value := range values {
		series[i] = fmt.Sprintf(`{"metric":{"label":%q},"value":[1700000000,%q]}`, sourcetest.Planted, value)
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

func TestFaultsAreUnknownAndPass(t *testing.T) {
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
	causes := map[string]string{
		"denied": "prometheusTokenFromEnv", "redirect": "redirects are not followed", "endless once decompressed": "1 MiB",
		"overloaded": "503",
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

func TestHangingServerIsUnknown(t *testing.T) {
	server := sourcetest.Serve(t, vector("8"))
	p := patient(sourcetest.Env(t))
	p.timing.Timeout = 50 * time.Millisecond
	server.Handle(sourcetest.Hang)
	sourcetest.Expect(t, open(t, p, server.Address).After(0).Queue.Status, signal.Failed("no complete reply in time"))
}

func TestGuardRefuses(t *testing.T) {
	d := open(t, patient(sourcetest.ClosedEnv(t)), sourcetest.Serve(t, vector("8")).Address)
	sourcetest.Expect(t, d.After(0).Queue.Status, signal.Failed("--allow-hosts"))
}

func TestTriggersShareQueriesOnlyWithTheSameCredentials(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+sourcetest.Planted {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, vector("8"))
	})
	p := patient(sourcetest.Env(t))
	for range 3 {
		sourcetest.Expect(t, open(t, p, server.Address, "prometheusTokenFromEnv", sourcetest.Planted).After(0).Queue.Status, signal.OK())
	}
	if got := server.Requests.Load(); got != 1 {
		t.Errorf("three like triggers made %d requests", got)
	}
	for _, token := range []string{"", "another"} {
		sourcetest.Expect(t, open(t, p, server.Address, "prometheusTokenFromEnv", token).After(0).Queue.Status, signal.Failed("401"))
	}
}

func TestCustomCA(t *testing.T) {
	server := httptest.NewUnstartedServer(sourcetest.Status(200, vector("8")))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	p := patient(sourcetest.Env(t))
	for _, key := range []string{"prometheusCA", "prometheusCAFromEnv"} {
		sourcetest.Expect(t, open(t, p, server.URL, key, ca).After(0).Queue.Status, signal.OK())
	}
	sourcetest.Expect(t, open(t, p, server.URL).After(0).Queue.Status, signal.Failed("set prometheusCA"))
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

func TestCounter(t *testing.T) {
	for name, test := range map[string]struct{ totals, increases []float64 }{
		"a restart":              {[]float64{100, 0, 3, 7}, []float64{0, 0, 3, 4}},
		"a pod leaves the sum":   {[]float64{900, 600, 610}, []float64{0, 0, 10}},
		"an exporter comes back": {[]float64{900, 0, 0, 905, 906}, []float64{0, 0, 0, 5, 1}},
	} {
		var c counter
		for i, total := range test.totals {
			if got, moved := c.advance(total); got != test.increases[i] || moved != (got > 0) {
				t.Errorf("%s, step %d: got %g and %v", name, i, got, moved)
			}
		}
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
		"very long":        {config("global:\n  scrape_interval: 1d\n"), longestInterval},
		"nonsense":         {config("global:\n  scrape_interval: soon\n"), usualInterval},
		"not shown":        {sourcetest.Status(404, ""), usualInterval},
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
			shared, release := p.servers.Acquire(serverKey{url: trigger.Secret("http://" + server.Address)}, nil)
			defer release()
			shared.interval.Wait(t.Context())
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
		if sourcetest.Expect(t, queue.Status, want); queue.Waiting != 8 {
			t.Errorf("%g waiting", queue.Waiting)
		}
	}
}
