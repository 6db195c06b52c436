package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/simulate"
)

const syntheticTrace = "arrival_seconds,duration_seconds\n0,30\n0,30\n0,30\n0,30\n900,30\n"

func runSimulate(args ...string) (string, error) {
	var out bytes.Buffer
	cmd := newRootCommand()
	cmd.SetIn(strings.NewReader(syntheticTrace))
	cmd.SetOut(&out)
	cmd.SetErr(new(bytes.Buffer))
	cmd.SetArgs(append([]string{"simulate"}, args...))
	err := cmd.Execute()
	return out.String(), err
}

func TestSimulateNeedsNoTrace(t *testing.T) {
	out, err := runSimulate()
	for _, want := range []string{"inferscale", "keda", "cpu", "knative", "static", "synthetic"} {
		if err != nil || !strings.Contains(out, want) {
			t.Fatalf("error %v, and no %q in:\n%s", err, want, out)
		}
	}
}

func TestSimulateReplaysFixedSizingAsJSON(t *testing.T) {
	out, err := runSimulate("--trace", "-", "--policy", "Inferscale, static", "--output", "json", "--until", "1h",
		"--set", "queueTarget=1", "--set", "scaleDownCooldown=2h")
	var got struct{ Results []map[string]json.RawMessage }
	if err != nil || json.Unmarshal([]byte(out), &got) != nil || len(got.Results) != 2 {
		t.Fatalf("error %v, output %s", err, out)
	}
	for field, want := range map[string]string{
		"policy": `"inferscale"`, "gpuHours": "3.99", "idleGpuHours": "3.95", "attainment": "1", "p99Seconds": "100", "podStarts": "4",
	} {
		if value := string(got.Results[0][field]); !strings.HasPrefix(value, want) {
			t.Errorf("%s is %s, want %s", field, value, want)
		}
	}
}

func TestSimulateReplaysModelServersOnTokenTargets(t *testing.T) {
	rows := "arrival_seconds,input_tokens,output_tokens\n"
	for second := range 1200 {
		rows += fmt.Sprintf("%d,1000,100\n", second)
	}
	input := filepath.Join(t.TempDir(), "chat.csv")
	if err := os.WriteFile(input, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := runSimulate("--trace", input, "--engine", "step=25ms,prompt=160us,decode=37us,cached=49ns",
		"--first-token-target", "2s", "--per-token-target", "10ms", "--balancer", "RoundRobin", "--initial-replicas", "1")
	for _, want := range []string{"llmd", "PER TOKEN", "a replica can serve", "perTokenTarget cannot be met"} {
		if err != nil || !strings.Contains(out, want) {
			t.Errorf("error %v, and no %q in:\n%s", err, want, out)
		}
	}
}

func TestSimulateSaysWhenTheTargetIsOutOfReach(t *testing.T) {
	for args, want := range map[string]bool{"29s": true, "30s": false, "29s --set latencyKind=firstToken": false} {
		out, err := runSimulate(strings.Fields("--trace - --policy keda --latency-target " + args)...)
		if err != nil || strings.Contains(out, "No policy can meet the target: 100.00% of the requests") != want {
			t.Errorf("%s: error %v, output:\n%s", args, err, out)
		}
	}
}

func TestSimulateWritesASelfContainedReport(t *testing.T) {
	folder := t.TempDir()
	input, report := filepath.Join(folder, "<img src=x>.csv"), filepath.Join(folder, "out.html")
	if err := os.WriteFile(input, []byte(syntheticTrace), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := runSimulate("--trace", input, "--report", input); err == nil || !strings.Contains(err.Error(), "overwrite the trace") {
		t.Errorf("a report over the trace gave %v", err)
	}
	if _, err := runSimulate("--trace", input, "--report", report); err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(report)
	if plots := bytes.Count(page, []byte("<svg")); err != nil || plots != 3*len(simulate.Policies()) {
		t.Errorf("error %v, %d plots", err, plots)
	}
	for _, unwanted := range []string{"<img", "<script", "<link", "://", "NaN"} {
		if bytes.Contains(page, []byte(unwanted)) {
			t.Errorf("the report holds %q", unwanted)
		}
	}
}

func TestSimulateNamesTheFlagAtFault(t *testing.T) {
	for args, want := range map[string]string{
		"--policy hpa":                `--policy "hpa": choose from inferscale, keda`,
		"--output yaml":               "use table or json",
		"--set queueTarget":           "key=value",
		"--set queueTargt=5":          "did you mean queueTarget",
		"--set redisLayout=list":      "serviceTime",
		"--set gpuMemorySource=pods":  "--kv-cache-tokens",
		"--cold-start-jitter NaN":     "--cold-start-jitter must be",
		"--concurrency 0":             "--concurrency must be",
		"--initial-replicas 101":      "--initial-replicas must be",
		"--hpa-period 0s":             "--hpa-period must be",
		"--trace - --arrival-unit ly": `no unit "ly"`,
		"--trace absent.csv":          "absent.csv",
		"--report .":                  "is a directory: name a file",
		"requests.csv":                "name a trace with --trace",
		"-o yaml":                     "use table or json",
		"--report absent/out.html":    "--report",

		"--first-token-target 2s":                                        "give --engine",
		"--engine h100":                                                  "name one of llama70b-h100x4",
		"--engine step=25":                                               "with its unit",
		"--engine phi4-a100 --balancer fastest":                          "choose random, round-robin",
		"--engine phi4-a100 --prefix-hit-rate 70":                        "from 0 to 1",
		"--engine phi4-a100 --trace -":                                   "--input-tokens-column",
		"--engine phi4-a100 --policy llmd":                               "--first-token-target",
		"--engine phi4-a100 --per-token-target 50ms --latency-target 1m": "remove it",
	} {
		if _, err := runSimulate(strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestSimulateShowsProgressOnlyNowAndThen(t *testing.T) {
	var out bytes.Buffer
	last := time.Now().Add(-time.Minute)
	progress(&out, "keda", &last)(0.25)
	last = last.Add(time.Hour)
	progress(&out, "keda", &last)(0.5)
	if out.String() != "simulating keda: 25%\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestSimulateStatesItsAssumptionsInEveryOutput(t *testing.T) {
	folder := t.TempDir()
	input, report := filepath.Join(folder, "in.csv"), filepath.Join(folder, "out.html")
	if err := os.WriteFile(input, []byte("arrival_s,duration\n0,30\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, overridden := range []bool{false, true} {
		args := []string{"--trace", input, "--policy", "keda", "--report", report}
		if overridden {
			args = append(args, "--duration-unit", "s")
		}
		table, tableErr := runSimulate(args...)
		asJSON, jsonErr := runSimulate(append(args, "-o", "json")...)
		page, pageErr := os.ReadFile(report)
		if err := errors.Join(tableErr, jsonErr, pageErr); err != nil {
			t.Fatal(err)
		}
		for _, output := range []string{table, asJSON, string(page)} {
			stated := strings.Contains(output, "duration is in seconds") && strings.Contains(output, "--duration-unit")
			if stated == overridden {
				t.Errorf("with %v:\n%.2000s", args, output)
			}
		}
	}
}

func TestSeveralTargetsCostWhatEachDoesAlone(t *testing.T) {
	type document struct {
		Results json.RawMessage
		Targets []struct {
			LatencySeconds, FirstTokenSeconds, PerTokenSeconds float64
			Results                                            []simulate.Result
		}
	}
	decode := func(into any, args ...string) {
		t.Helper()
		out, err := runSimulate(append(args, "-o", "json")...)
		if err := errors.Join(err, json.Unmarshal([]byte(out), into)); err != nil {
			t.Fatal(err)
		}
	}
	var several document
	decode(&several, "--trace", "-", "--latency-target", "45s, 5m,300s")
	if len(several.Targets) != 2 || several.Results != nil {
		t.Fatalf("got %+v", several)
	}
	report := filepath.Join(t.TempDir(), "out.html")
	table, err := runSimulate("--trace", "-", "--latency-target", "45s,5m", "--report", report)
	page, readErr := os.ReadFile(report)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	_, costs, _ := strings.Cut(table, "GPU-hours for each target")
	for _, target := range several.Targets {
		var alone struct{ Results []simulate.Result }
		decode(&alone, "--trace", "-", "--latency-target", fmt.Sprint(target.LatencySeconds, "s"))
		if !reflect.DeepEqual(alone.Results, target.Results) {
			t.Errorf("%g s: alone %+v, and with others %+v", target.LatencySeconds, alone.Results, target.Results)
		}
		if cost := fmt.Sprintf("%.2f", target.Results[0].GPUHours); !strings.Contains(costs, cost) || !bytes.Contains(page, []byte(cost)) {
			t.Errorf("%s is not in the report, or in:%s", cost, costs)
		}
	}

	input := filepath.Join(t.TempDir(), "chat.csv")
	if err := os.WriteFile(input, []byte("arrival,input_tokens,output_tokens\n0,1000,100\n5,1000,100\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var tokens document
	decode(&tokens, "--trace", input, "--engine", "llama8b-a100", "--policy", "static",
		"--first-token-target", "1s,2s", "--per-token-target", "1ms,50ms")
	var got []string
	for _, target := range tokens.Targets {
		got = append(got, fmt.Sprint(target.LatencySeconds, target.FirstTokenSeconds, target.PerTokenSeconds, target.Results[0].Attainment))
	}
	if want := []string{"0 1 0.001 0", "0 1 0.05 1", "0 2 0.001 0", "0 2 0.05 1"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, bad := range []string{"60,120", "1,5s", "60s,", "60s,0s", "60s,-1s", ""} {
		if _, err := runSimulate("--trace", "-", "--latency-target", bad); err == nil || !strings.Contains(err.Error(), "--latency-target") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}
