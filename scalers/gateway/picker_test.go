package gateway

import (
	"fmt"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// These pages are synthetic, with the names and labels of the pickers' source code.
const (
	flowControlRuns = `llm_d_epp_flow_control_dispatch_cycle_duration_seconds_count 81000
llm_d_epp_flow_control_pool_saturation{inference_pool="llama"} 1
`
	noPodsReady = "llm_d_epp_ready_endpoints{name=\"llama\"} 0\n"
)

func newNames(waiting, running, dispatched, finished int) string {
	return fmt.Sprintf(`llm_d_epp_flow_control_queue_size{fairness_id="a",inference_pool="llama",priority="0"} %d
llm_d_epp_request_running{model_name="m"} %d
llm_d_epp_request_total{model_name="m"} %d
llm_d_epp_request_duration_seconds_count{model_name="m"} %d
`, waiting, running, dispatched, finished)
}

func oldNames(waiting, running, dispatched, finished int) string {
	return fmt.Sprintf(`inference_extension_flow_control_queue_size{fairness_id="a",inference_pool="llama",priority="0"} %d
inference_objective_running_requests{model_name="m"} %d
inference_objective_request_total{model_name="m"} %d
inference_objective_request_duration_seconds_count{model_name="m"} %d
`, waiting, running, dispatched, finished)
}

func TestOldAndNewNamesAreNeverAdded(t *testing.T) {
	both := func(a, b, c, d int) string { return oldNames(a, b, c, d) + newNames(a, b, c, d) }
	for _, page := range []func(int, int, int, int) string{oldNames, newNames, both} {
		server := sourcetest.Serve(t, page(5, 3, 20, 17))
		d := open(t, patient(sourcetest.Env(t)), "endpoint-picker", server.Address)
		d.Request.Fleet = sourcetest.Ready("a")
		expect(t, d.After(0), signal.OK(), work{waiting: 5, running: 3})
		server.Reply(page(6, 3, 24, 21))
		expect(t, d.After(time.Second), signal.OK(), work{waiting: 6, running: 3, arrived: 5, completed: 4})
		server.Reply(page(0, 0, 1, 1))
		expect(t, d.After(time.Second), signal.OK(), work{})
	}
}

func TestPickerPages(t *testing.T) {
	flow := func(labels, value string) string {
		return "llm_d_epp_flow_control_queue_size{" + labels + "} " + value + "\n"
	}
	for name, test := range map[string]struct {
		page   string
		status signal.Status
		want   work
	}{
		"flows add up, and a negative one is empty": {
			flow(`inference_pool="llama",priority="0"`, "2") + flow(`inference_pool="llama",priority="1"`, "3") +
				flow(`inference_pool="llama",priority="2"`, "-1") + flow(`inference_pool="other"`, "50"),
			signal.OK(), work{waiting: 5},
		},
		"another pool": {
			`llm_d_epp_flow_control_pool_saturation{inference_pool="` + sourcetest.Planted + "\"} 0\nllm_d_epp_request_total 5\n",
			signal.Failed("another pool"), work{},
		},
		"NaN":                    {flow(`inference_pool="llama"`, "NaN"), signal.Failed("NaN"), work{}},
		"another server":         {"go_goroutines 9\n", signal.Failed("metrics port"), work{}},
		"no flow control":        {noPodsReady + "llm_d_epp_request_running 2\n", signal.Incomplete("flowControl feature gate"), work{running: 2}},
		"never a pod or request": {noPodsReady + flowControlRuns, signal.Incomplete("send one request"), work{}},
		"idle after requests":    {noPodsReady + flowControlRuns + "llm_d_epp_request_total 5\n", signal.OK(), work{}},
		"idle after admissions":  {`llm_d_epp_flow_control_requests_total{inference_pool="llama"} 5` + "\n", signal.OK(), work{}},
		"idle with a pod":        {flowControlRuns + "inference_pool_ready_pods{name=\"llama\"} 1\n", signal.OK(), work{}},
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, patient(sourcetest.Env(t)), "endpoint-picker", sourcetest.Serve(t, test.page).Address)
			d.Request.Fleet = sourcetest.Ready()
			expect(t, d.After(0), test.status, test.want)
			expect(t, d.After(time.Minute), test.status, test.want)
		})
	}
}

func TestIdlePoolReachesZeroAndStaysThere(t *testing.T) {
	server := sourcetest.Serve(t, "")
	d := open(t, patient(sourcetest.Env(t)), "endpoint-picker", server.Address)
	none, one := sourcetest.Ready(), sourcetest.Ready("a")
	for _, step := range []struct {
		name   string
		fleet  signal.Fleet
		page   string
		status signal.Status
		want   work
	}{
		{"a pod is up before any request", one, flowControlRuns, signal.OK(), work{}},
		{"asleep", none, flowControlRuns, signal.OK(), work{}},
		{"a request waits", none, flowControlRuns + newNames(1, 0, 0, 0), signal.OK(), work{waiting: 1, arrived: 1}},
		{"it is served", one, flowControlRuns + newNames(0, 0, 1, 1), signal.OK(), work{completed: 1}},
		{"its flow is deleted", one, "llm_d_epp_request_running 0\nllm_d_epp_request_total 1\n", signal.OK(), work{}},
		{"the picker restarts", none, flowControlRuns, signal.OK(), work{}},
		{"it restarts without flow control", none, noPodsReady, signal.Incomplete("flowControl"), work{}},
	} {
		t.Log(step.name)
		server.Reply(step.page)
		d.Request.Fleet = step.fleet
		expect(t, d.After(time.Second), step.status, step.want)
	}
}

func TestRejectionAtZeroIsAnArrival(t *testing.T) {
	page := func(rejected, malformed int) string {
		return noPodsReady + fmt.Sprintf(`llm_d_epp_request_error_total{error_code="ServiceUnavailable"} %d
llm_d_epp_request_error_total{error_code="BadRequest"} %d
`, rejected, malformed)
	}
	server := sourcetest.Serve(t, page(10, 0))
	d := open(t, patient(sourcetest.Env(t)), "endpoint-picker", server.Address)
	expect(t, d.After(0), signal.Incomplete("flowControl"), work{})
	server.Reply(page(11, 5))
	expect(t, d.After(time.Second), signal.Incomplete("flowControl"), work{arrived: 1})
	server.Reply(page(1, 0))
	expect(t, d.After(time.Second), signal.Incomplete("flowControl"), work{})
}

func TestSeriesThatMissesAScrapeIsNoWork(t *testing.T) {
	const other = "llm_d_epp_request_total{model_name=\"n\"} 900\n" +
		"llm_d_epp_request_duration_seconds_count{model_name=\"n\"} 900\n"
	server := sourcetest.Serve(t, "")
	d := open(t, patient(sourcetest.Env(t)), "endpoint-picker", server.Address)
	for _, page := range []string{newNames(0, 0, 5, 5) + other, newNames(0, 0, 5, 5), newNames(0, 0, 5, 5) + other} {
		server.Reply(page)
		expect(t, d.After(time.Second), signal.OK(), work{})
		// A read that comes before the next reply must not use up the one miss.
		expect(t, d.After(0), signal.OK(), work{})
	}
}

func TestFirstRequestAfterARestartWakes(t *testing.T) {
	for kind, pages := range map[string][2]string{
		"keda-http":       {counts(0, 0), counts(0, 1)},
		"endpoint-picker": {newNames(0, 0, 0, 0), newNames(0, 0, 1, 1)},
	} {
		server := sourcetest.Serve(t, pages[1])
		d := open(t, patient(sourcetest.Env(t)), kind, server.Address)
		expect(t, d.After(0), signal.OK(), work{})
		server.Reply(pages[0])
		expect(t, d.After(time.Second), signal.OK(), work{})
		server.Reply(pages[1])
		expect(t, d.After(time.Second), signal.OK(), work{arrived: 1, completed: 1})
	}
}
