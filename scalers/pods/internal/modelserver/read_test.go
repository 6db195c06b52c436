package modelserver_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

func builtIn() (presets []*modelserver.Preset) {
	for _, name := range modelserver.Names() {
		if preset := modelserver.Find(name); preset != nil {
			presets = append(presets, preset)
		}
	}
	return presets
}

func read(t testing.TB, preset *modelserver.Preset, model string, kind modelserver.Latency, text string) modelserver.Reading {
	t.Helper()
	reader := modelserver.NewReader(preset, model, kind, nil)
	page, err := reader.Parser().Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return reader.Read(page)
}

// load writes waiting, running, completed and memory, with a dash for what the page cannot tell.
func load(preset *modelserver.Preset, reading modelserver.Reading) string {
	show := func(value float64, known bool) string {
		if !known {
			return "-"
		}
		return fmt.Sprint(math.Round(value*1e6) / 1e6)
	}
	queue := reading.Faults.Queue == nil
	return strings.Join([]string{
		show(reading.Waiting, queue), show(reading.Running, queue && reading.CountsRunning),
		show(reading.Completed.Sum(), queue && reading.Completed != nil),
		show(reading.Memory, reading.Faults.Memory == nil && len(preset.Memory) > 0),
	}, " ")
}

func lifetimeP99(reading modelserver.Reading) string {
	var all []signal.Bucket
	for _, histogram := range reading.Histograms {
		all = latency.Merge(all, histogram)
	}
	if len(all) == 0 {
		return "-"
	}
	p99 := latency.Percentile(all, 99)
	if p99.AtMost == signal.Unbounded {
		return fmt.Sprint("above ", p99.Above.Seconds())
	}
	return fmt.Sprint(math.Round(p99.Value.Seconds()*1e4) / 1e4)
}

func published(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(testkit.Data(t, "scrapes", name+".prom"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestPublishedScrapes(t *testing.T) {
	// No preset reads queue time, but those histograms exercise other bucket layouts.
	queueTime := map[string]string{"vllm": "vllm:request_queue_time_seconds", "tgi": "tgi_request_queue_duration"}
	for file, want := range map[string]struct{ server, load, p99s string }{
		"vllm-0.4-idle":      {"vllm", "0 0 1 0", "0.99 / 0.4975 / -"},
		"vllm-current-idle":  {"vllm", "0 0 10 0", "1.4944 / 2.35 / 0.297"},
		"sglang-overloaded":  {"sglang", "2826 162 11228 0.28", "above 60 / above 30 / -"},
		"tgi-after-load":     {"tgi", "0 0 109 -", "19.0313 / - / 8.2666"},
		"triton-multi-model": {"triton", "0 - 3 0.016536", "- / - / -"},
		"triton-trtllm-doc":  {"triton", "1 1 - 0.4875", "- / - / -"},
		"llamacpp-busy":      {"llamacpp", "3 2 - -", "- / - / -"},
		"jetstream-doc":      {"jetstream", "0 - - 0.041667", "- / - / -"},
	} {
		t.Run(file, func(t *testing.T) {
			preset, text := modelserver.Find(want.server), published(t, file)
			if got := load(preset, read(t, preset, "", modelserver.Latency{}, text)); got != want.load {
				t.Errorf("waiting, running, completed and memory are %s, want %s", got, want.load)
			}
			queued := modelserver.Custom(modelserver.Metrics{Latency: promtext.Selector{Name: queueTime[want.server]}}).Request
			var p99s []string
			for _, kind := range []modelserver.Latency{preset.Request, preset.FirstToken, queued} {
				p99s = append(p99s, lifetimeP99(read(t, preset, "", kind, text)))
			}
			if got := strings.Join(p99s, " / "); got != want.p99s {
				t.Errorf("the p99s are %s, want %s", got, want.p99s)
			}
			for _, other := range builtIn() {
				isAlike := other == preset || other.Name == "nim" && preset.Name == "vllm"
				if !isAlike && read(t, other, "", modelserver.Latency{}, text).Faults.Queue == nil {
					t.Errorf("the %s preset takes this page for its own", other.Name)
				}
			}
		})
	}
}

func TestPublishedTritonDetails(t *testing.T) {
	triton := modelserver.Find("triton")
	reading := read(t, triton, "densenet_onnx", modelserver.Latency{}, published(t, "triton-multi-model"))
	if mean := time.Duration(reading.Spent.Sum()/reading.Completed.Sum()) * triton.TimeUnit; mean != 442655*time.Microsecond {
		t.Errorf("the mean request took %v", mean)
	}
	older := strings.ReplaceAll(published(t, "triton-trtllm-doc"), "fraction", "other")
	if got := load(triton, read(t, triton, "", modelserver.Latency{}, older)); got != "1 1 - 0.00016" {
		t.Errorf("without the fraction got %s", got)
	}
}

func TestLabelRulesOnSyntheticPages(t *testing.T) {
	const engines = `vllm:num_requests_waiting{engine="0",model_name="a"} 3
vllm:num_requests_waiting{engine="1",model_name="a"} 4
vllm:num_requests_waiting{engine="0",model_name="b"} 100
vllm:num_requests_waiting_by_reason{engine="0",model_name="a",reason="capacity"} 3
vllm:num_requests_running{engine="0",model_name="a"} 1
vllm:num_requests_running{engine="1",model_name="a"} 1
vllm:kv_cache_usage_perc{engine="0",model_name="a"} 0.9
vllm:kv_cache_usage_perc{engine="1",model_name="a"} 0.5
vllm:gpu_cache_usage_perc{engine="0",model_name="a"} 0.9
vllm:request_success_total{finished_reason="stop",model_name="a"} 5
vllm:request_success_total{finished_reason="abort",model_name="a"} 1
vllm:request_success_created{finished_reason="stop",model_name="a"} 1.7e9
`
	for name, test := range map[string]struct{ server, model, text, want string }{
		"engines and models": {"vllm", "", engines, "107 2 6 0.7"},
		"one model":          {"vllm", "a", engines, "7 2 6 0.7"},
		"no such model":      {"vllm", "c", engines, "- - - -"},
		"underscores":        {"vllm", "a", strings.ReplaceAll(engines, ":", "_"), "7 2 6 0.7"},
		"swapped requests wait": {"vllm", "", `vllm:num_requests_waiting 1
vllm:num_requests_swapped 2
vllm:num_requests_running 4
vllm:gpu_cache_usage_perc 0.02
`, "3 4 - 0.02"},
		"ranks repeat requests": {"sglang", "", `sglang:num_queue_reqs{dp_rank="0",pp_rank="0",tp_rank="0"} 5
sglang:num_queue_reqs{dp_rank="0",pp_rank="1",tp_rank="1"} 6
sglang:num_queue_reqs{dp_rank="1",pp_rank="0",tp_rank="2"} 10
sglang:num_queue_reqs{dp_rank="1",pp_rank="0",tp_rank="3"} 10
sglang:num_running_reqs{moe_ep_rank="0"} 8
sglang:num_running_reqs{moe_ep_rank="1"} 8
sglang:token_usage{dp_rank="0",tp_rank="0"} 0.2
sglang:token_usage{dp_rank="0",tp_rank="1"} 0.2
sglang:token_usage{dp_rank="1",tp_rank="2"} 0.6
`, "16 8 - 0.4"},
		"priorities repeat the total": {"sglang", "", `sglang:num_queue_reqs{priority=""} 5
sglang:num_queue_reqs{priority="1"} 2
sglang:num_queue_reqs{priority="2"} 3
sglang:num_decode_prealloc_queue_reqs 10
sglang:num_running_reqs{priority="1"} 1
sglang:num_running_reqs{priority="2"} 1
sglang:num_requests_total 9
sglang:e2e_request_latency_seconds_count 9
`, "15 2 9 -"},
		"versions of one model": {"triton", "a", `nv_inference_pending_request_count{model="a",version="1"} 1
nv_inference_pending_request_count{model="a",version="2"} 2
nv_inference_pending_request_count{model="b",version="1"} 50
nv_trt_llm_request_metrics{model="a",request_type="waiting"} 10
nv_trt_llm_request_metrics{model="a",request_type="scheduled"} 4
nv_trt_llm_request_metrics{model="a",request_type="max"} 512
nv_gpu_memory_used_bytes{gpu_uuid="x"} 1
nv_gpu_memory_used_bytes{gpu_uuid="y"} 5
nv_gpu_memory_total_bytes{gpu_uuid="x"} 10
nv_gpu_memory_total_bytes{gpu_uuid="y"} 10
`, "13 4 - 0.3"},
		"no capacity": {"triton", "", "nv_inference_pending_request_count 1\nnv_gpu_memory_used_bytes 0\nnv_gpu_memory_total_bytes 0\n", "1 - - -"},
		"three backlogs": {"jetstream", "", `jetstream_prefill_backlog_size 1
jetstream_transfer_backlog_size{idx="0"} 2
jetstream_generate_backlog_size{idx="0"} 3
jetstream_generate_backlog_size{idx="1"} 4
num_requests_waiting 10
kv_cache_utilization_perc 50
jetstream_slots_used_percentage{idx="0"} 0.5
jetstream_request_success_count_total 8
`, "10 - 8 0.5"},
	} {
		preset := modelserver.Find(test.server)
		if got := load(preset, read(t, preset, test.model, modelserver.Latency{}, test.text)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestBucketsTakeTheServersUnit(t *testing.T) {
	const text = `nv_inference_first_response_histogram_ms_bucket{le="+Inf"} 100
nv_inference_first_response_histogram_ms_bucket{le="500"} 100
nv_inference_first_response_histogram_ms_bucket{le="100"} 0
`
	triton := modelserver.Find("triton")
	if got := lifetimeP99(read(t, triton, "", triton.FirstToken, text)); got != "0.496" {
		t.Errorf("got %s", got)
	}
}

func TestBucketsAreCapped(t *testing.T) {
	var text strings.Builder
	for bound := range modelserver.MaxBuckets + 1 {
		fmt.Fprintf(&text, "tgi_request_duration_bucket{le=\"%d\"} 0\n", bound)
	}
	tgi := modelserver.Find("tgi")
	if err := read(t, tgi, "", tgi.Request, text.String()).Faults.Latency; err == nil || !strings.Contains(err.Error(), "export fewer") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("vllm:num_requests_waiting 1\nvllm:num_requests_running 2\nvllm:kv_cache_usage_perc 1\n" +
		"vllm:e2e_request_latency_seconds_bucket{le=\"-1e300\"} 1\nvllm:e2e_request_latency_seconds_bucket{le=\"+Inf\"} 2\n")
	f.Add("nv_inference_pending_request_count 1\nnv_gpu_memory_used_bytes 1\nnv_gpu_memory_total_bytes 2\n" +
		"nv_inference_request_summary_us{quantile=\"0.99\"} 5\nnv_inference_request_summary_us_count 1\n")
	var readers []*modelserver.Reader
	for _, preset := range builtIn() {
		var engine *modelserver.EngineRequest
		if preset.Tokens != nil {
			engine = &modelserver.EngineRequest{PerToken: true}
		}
		readers = append(readers, modelserver.NewReader(preset, "", preset.Request, engine))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, reader := range readers {
			page, err := reader.Parser().Parse([]byte(text))
			if err != nil {
				continue
			}
			r := reader.Read(page)
			values := []float64{r.Waiting, r.Running, r.Memory, 1 - r.Memory, r.Completed.Sum(), float64(r.Summaries.Low)}
			if e := r.Engine; e != nil {
				values = append(values, e.Prompt.Sum(), e.Output.Sum(), e.Gaps.Sum(), e.GapSeconds.Sum())
			}
			for _, histogram := range r.Histograms {
				for _, bucket := range histogram {
					values = append(values, bucket.Count, float64(bucket.Above), float64(bucket.AtMost-bucket.Above))
				}
			}
			for _, value := range values {
				if value < 0 || math.IsNaN(value) || math.IsInf(value, 0) {
					t.Fatalf("read %+v", r)
				}
			}
		}
	})
}
