package prometheus

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// partial marks a reply as a VictoriaMetrics cluster does.
func partial(reply string) string {
	return strings.Replace(reply, `"success",`, `"success","isPartial":true,`, 1)
}

func TestPartialReplyIsNeverKnownOrIdle(t *testing.T) {
	marks := []func(string) string{partial, func(reply string) string { return `{"warnings":["no store"],` + reply[1:] }}
	for _, mark := range marks {
		for reply, waiting := range map[string]float64{vector("1"): 1, vector("0"): 0, vector("NaN"): 0, vector(): 0} {
			server := sourcetest.Serve(t, mark(reply))
			d := open(t, patient(sourcetest.Env(t)), server.Address, "gpuMemorySource", "prometheus", "gpuMemoryQuery", "memory",
				"latencySource", "prometheus", "latencyTarget", "1s", "latencyQuery", "p99")
			d.Request.Fleet = sourcetest.Ready("worker-0")
			s := d.After(0)
			for _, status := range []signal.Status{s.Queue.Status, s.Latency.Status, s.Memory.Status} {
				if status.State != signal.Unknown || !strings.Contains(status.Cause, "may be incomplete") {
					t.Errorf("%s: %+v", mark(reply), status)
				}
			}
			if s.Queue.Waiting != waiting || s.Queue.Partial != (waiting > 0) || s.Latency.NoSeries {
				t.Errorf("%s: %+v", mark(reply), s)
			}
		}
	}
	whole := sourcetest.Serve(t, strings.Replace(partial(vector("8")), "true", "false", 1))
	sourcetest.Expect(t, open(t, patient(sourcetest.Env(t)), whole.Address).After(0).Queue.Status, signal.OK())
}

func TestRunningLagCoversAScrapeAndAQuery(t *testing.T) {
	const jobs = `{"status":"success","data":{"yaml":"- scrape_interval: 10s\n- scrape_interval: 30s\n"}}`
	for name, test := range map[string]struct {
		config string
		keys   []string
		want   time.Duration
	}{
		"the longest job":         {jobs, []string{"prometheusInterval", ""}, 40 * time.Second},
		"quick queries":           {jobs, []string{"prometheusInterval", "5s"}, 35 * time.Second},
		"not shown":               {"", []string{"prometheusInterval", ""}, 75 * time.Second},
		"not shown, but interval": {"", []string{"prometheusInterval", "5s"}, 10 * time.Second},
		"given":                   {jobs, []string{"prometheusRunningLag", "3m"}, 3 * time.Minute},
		"given as none":           {jobs, []string{"prometheusRunningLag", "0"}, 0},
		"no runningQuery":         {jobs, []string{"runningQuery", ""}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			server := sourcetest.Serve(t, "")
			server.Handle(byQuery(map[string]string{"": test.config, "waiting": vector("0"), "running": vector("0")}))
			keys := append([]string{"runningQuery", "running"}, test.keys...)
			d := open(t, patient(sourcetest.Env(t)), server.Address, keys...)
			d.Until(time.Second, func(s source.Sample) bool { return s.Queue.RunningLag == test.want })
		})
	}
}

func TestCountersThatComeBackAreNoWork(t *testing.T) {
	server := sourcetest.Serve(t, "")
	d := open(t, patient(sourcetest.Env(t)), server.Address, "completedQuery", "done")
	for step, test := range []struct {
		reply string
		want  float64
	}{
		{vector("40", "30", "30"), 0},
		{vector("41", "31", "30"), 2},
		// Prometheus restarts empty, and finds the workers one by one.
		{vector(), 0},
		{vector("41"), 0},
		{vector("41", "31"), 0},
		{vector("41", "31", "30"), 0},
		{partial(vector("42")), 0},
		{vector("42", "31", "31"), 2},
		// A worker restarts.
		{vector("0", "31", "31"), 0},
	} {
		server.Handle(byQuery(map[string]string{"waiting": vector("0"), "done": test.reply}))
		if got := d.After(time.Second).Queue.Completed; got != test.want {
			t.Errorf("step %d: %g completed, want %g", step, got, test.want)
		}
	}
}

func TestMissingCounterIsNamedAndTeachesNothing(t *testing.T) {
	for runningQuery, atLast := range map[string]signal.Status{"running": signal.OK(), "": signal.Incomplete("completedQuery")} {
		server := sourcetest.Serve(t, "")
		server.Handle(byQuery(map[string]string{"waiting": vector("0"), "running": vector("0")}))
		d := open(t, patient(sourcetest.Env(t)), server.Address,
			"runningQuery", runningQuery, "completedQuery", "done", "unknownHold", "1m")
		d.Request.Fleet = sourcetest.Ready("worker-0")
		first := d.After(0)
		sourcetest.Expect(t, first.Queue.Status, signal.Incomplete("remove this key"))
		last := d.After(time.Minute)
		sourcetest.Expect(t, last.Queue.Status, atLast)
		warned := strings.Contains(strings.Join(last.Warnings, ""), "completedQuery")
		if first.Queue.SeesCompleted || last.Queue.SeesCompleted || warned != (atLast.State == signal.Known) {
			t.Errorf("first %+v, then %+v", first, last)
		}
	}
}

func TestMissingTenantDoesNotBlameTheToken(t *testing.T) {
	server := sourcetest.Serve(t, "")
	server.Handle(sourcetest.Status(http.StatusUnauthorized, "no org id\n"))
	d := open(t, patient(sourcetest.Env(t)), server.Address, "prometheusTokenFromEnv", "token")
	cause := d.After(0).Queue.Cause
	if !strings.Contains(cause, "set prometheusTenant") || strings.Contains(strings.ToLower(cause), "token") {
		t.Error(cause)
	}
	server.Handle(sourcetest.Status(http.StatusUnauthorized, "invalid token for this tenant\n"))
	sourcetest.Expect(t, d.After(time.Second).Queue.Status, signal.Failed("prometheusTokenFromEnv"))
}
