package prometheus

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// exported is synthetic, with the names and labels of the exporters that the manual covers.
const exported = `waiting{queue="a"} 5
waiting{queue="b"} 2
vllm:e2e_request_latency_seconds_bucket{model_name="llama",le="1"} 7
vllm:e2e_request_latency_seconds_bucket{model_name="llama",le="+Inf"} 7
vllm:kv_cache_usage_perc{model_name="llama"} 0.25
kafka_consumergroup_lag{consumergroup="workers",topic="jobs",partition="0"} 7
kafka_consumergroup_lag{consumergroup="workers",topic="jobs",partition="1"} -1
kafka_consumergroup_current_offset{consumergroup="workers",topic="jobs",partition="0"} 100
kafka_consumergroup_current_offset{consumergroup="workers",topic="jobs",partition="1"} -1
rabbitmq_detailed_queue_messages_ready{vhost="/",queue="jobs"} 7
rabbitmq_detailed_queue_messages_unacked{vhost="/",queue="jobs"} 7
rabbitmq_detailed_queue_messages_acked_total{vhost="/",queue="jobs"} 100
jobs_running 7
jobs_waiting 7
aws_sqs_approximate_number_of_messages_visible_average{dimension_QueueName="jobs"} 7
aws_sqs_approximate_number_of_messages_not_visible_average{dimension_QueueName="jobs"} 7
servicebus_queue_active_messages{name="jobs"} 7
`

// startPrometheus takes files by name: config.yml, and for TLS web.yml. It returns a function that kills
// the server.
func startPrometheus(t *testing.T, address string, files map[string]string) (kill func()) {
	flags := []string{"--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=" + address}
	if files["web.yml"] != "" {
		flags = append(flags, "--web.config.file=web.yml")
	}
	return startProgram(t, "prometheus", flags, files)
}

// startProgram runs a server in a new folder that holds the files.
func startProgram(t *testing.T, name string, flags []string, files map[string]string) (kill func()) {
	folder := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), testkit.Program(t, name), flags...)
	command.Dir = folder
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}
	t.Cleanup(kill)
	return kill
}

func TestRealPrometheus(t *testing.T) {
	exporter, address := sourcetest.Serve(t, exported+"done 10\n"), testkit.FreeAddress(t)
	files := map[string]string{"config.yml": fmt.Sprintf(`global: {scrape_interval: 1s}
scrape_configs: [{job_name: test, static_configs: [{targets: [%q]}]}]`, exporter.Address)}
	kill := startPrometheus(t, address, files)
	p := patient(sourcetest.Env(t))
	d := open(t, p, address, "prometheusInterval", "", "queueQuery", "sum(waiting)", "runningQuery", `waiting{queue="b"}`, "completedQuery", "done")
	if q := d.Until(time.Second, func(s source.Sample) bool { return s.Queue.State == signal.Known }).Queue; q.Waiting != 7 || q.Running != 2 {
		t.Fatalf("%+v", q)
	}
	exporter.Reply(exported + "done 14\n")
	if q := d.Until(time.Second, func(s source.Sample) bool { return s.Queue.Progressed }).Queue; q.Completed != 4 {
		t.Errorf("%+v", q)
	}
	// Its scrape interval is one second, so each read runs the queries.
	d.Until(time.Second, func(s source.Sample) bool { return s.Queue.Age == 0 && d.After(time.Second).Queue.Age == 0 })

	t.Run("results", func(t *testing.T) { testResults(t, p, address) })
	t.Run("the manual's queries", func(t *testing.T) { testManual(t, p, address) })

	exporter.Handle(sourcetest.Status(500, ""))
	sample := d.Until(time.Second, func(s source.Sample) bool { return !s.Queue.HasValue() })
	sourcetest.Expect(t, sample.Queue.Status, signal.Failed("queueQuery: the result is empty, which is not zero"))
	kill()
	sourcetest.Expect(t, d.After(time.Second).Queue.Status, signal.Failed("prometheusURL"))
	startPrometheus(t, address, files)
	d.Until(time.Second, func(s source.Sample) bool { return strings.Contains(s.Queue.Cause, "the result is empty") })
}

func TestRealVictoriaMetrics(t *testing.T) {
	exporter, address := sourcetest.Serve(t, exported), testkit.FreeAddress(t)
	config := fmt.Sprintf(`global: {scrape_interval: 1s}
scrape_configs: [{job_name: test, static_configs: [{targets: [%q]}]}]`, exporter.Address)
	flags := []string{"-httpListenAddr=" + address, "-promscrape.config=config.yml", "-search.latencyOffset=1s"}
	startProgram(t, "victoria-metrics", flags, map[string]string{"config.yml": config})
	d := open(t, patient(sourcetest.Env(t)), address, "queueQuery", "sum(waiting)",
		"latencySource", "prometheus", "latencyTarget", "1s",
		"latencyQuery", "histogram_quantile(0.99, rate(vllm:e2e_request_latency_seconds_bucket[3s]))")
	d.Request.Fleet = sourcetest.Ready("worker-0")

	sample := d.Until(time.Second, func(s source.Sample) bool { return s.Queue.Waiting == 7 && s.Latency.NoSeries })
	sourcetest.Expect(t, sample.Queue.Status, signal.OK())

	exporter.Handle(sourcetest.Status(500, ""))
	sample = d.Until(time.Second, func(s source.Sample) bool { return s.Queue.Waiting != 7 })
	sourcetest.Expect(t, sample.Queue.Status, signal.Failed("queueQuery: the result is empty"))
}

// readQuery runs one query as the given key, with a ready pod.
func readQuery(t *testing.T, p source.Provider, address, key, query string) (signal.Status, float64) {
	d := open(t, p, address, "queueQuery", "0", "latencySource", "prometheus", "latencyTarget", "1s", "latencyQuery", "0",
		"gpuMemorySource", "prometheus", "gpuMemoryQuery", "0", key, query)
	d.Request.Fleet = sourcetest.Ready("worker-0")
	sample := d.After(0)
	switch key {
	case "latencyQuery":
		return sample.Latency.Status, sample.Latency.Value.Seconds()
	case "gpuMemoryQuery":
		return sample.Memory.Status, sample.Memory.Used
	}
	return sample.Queue.Status, sample.Queue.Demand()
}

func testResults(t *testing.T, p source.Provider, address string) {
	for _, test := range []struct {
		key, query string
		want       signal.Status
		value      float64
	}{
		{"queueQuery", "scalar(sum(waiting))", signal.OK(), 7},
		{"queueQuery", "sum(misspelt)", signal.Failed("empty"), 0},
		{"queueQuery", "scalar(misspelt)", signal.Failed("NaN"), 0},
		{"queueQuery", "waiting", signal.Failed("2 series: aggregate"), 0},
		{"queueQuery", "waiting[1m]", signal.Failed("range of samples"), 0},
		{"queueQuery", "-sum(waiting)", signal.Failed("out of range"), 0},
		{"queueQuery", "1/0", signal.Failed("out of range"), 0},
		{"queueQuery", "sum(waiting))", signal.Failed("not valid PromQL at line 1, column"), 0},
		{"queueQuery", "waiting + on() waiting", signal.Failed("could not run"), 0},
		{"queueQuery", `"text"`, signal.Failed(""), 0},
		{"runningQuery", "waiting", signal.Incomplete("runningQuery: the result has 2 series"), 0},
		{"runningQuery", `sum(jobs_running) unless on() (up == 1)`, signal.Incomplete("empty"), 0},
		{"completedQuery", "waiting", signal.OK(), 0},
		{"completedQuery", "misspelt", signal.Incomplete("remove this key"), 0},
		{"latencyQuery", "histogram_quantile(0.99, vllm:e2e_request_latency_seconds_bucket)", signal.OK(), 0.99},
		{"latencyQuery", "0/0", signal.Nothing("without requests"), 0},
		{"latencyQuery", "1/0", signal.Failed("finite"), 0},
		{"latencyQuery", "1e300", signal.Failed("out of range"), 0},
		{"gpuMemoryQuery", "85", signal.Failed("not a percentage"), 0},
		{"gpuMemoryQuery", "0/0", signal.Failed("NaN"), 0},
	} {
		t.Run(test.key+" "+test.query, func(t *testing.T) {
			status, value := readQuery(t, p, address, test.key, test.query)
			sourcetest.Expect(t, status, test.want)
			if value != test.value {
				t.Errorf("got %g, want %g", value, test.value)
			}
		})
	}
}

func testManual(t *testing.T, p source.Provider, address string) {
	page, err := os.ReadFile("../../docs/guides/prometheus.md")
	if err != nil {
		t.Fatal(err)
	}
	queries := regexp.MustCompile(`(?m)^ *(\w+Query): (.+)$`).FindAllStringSubmatch(string(page), -1)
	if len(queries) < 8 {
		t.Fatalf("found %d queries", len(queries))
	}
	values := map[string]float64{"queueQuery": 7, "runningQuery": 7, "gpuMemoryQuery": 0.25}
	for _, match := range queries {
		want := signal.OK()
		if match[1] == "latencyQuery" {
			want = signal.Nothing("NaN") // No request ends during the test.
		}
		status, value := readQuery(t, p, address, match[1], match[2])
		if status.State != want.State || value != values[match[1]] {
			t.Errorf("%s: got %g, %+v", match[0], value, status)
		}
	}
}
