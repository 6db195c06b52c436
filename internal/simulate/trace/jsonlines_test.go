package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// aiperfRecord has the shape of a line of profile_export.jsonl.
func aiperfRecord(startMillis, latencyMillis, input, output int64) string {
	start := (1_760_000_000_000 + startMillis) * 1e6
	return fmt.Sprintf(`{"metadata": {"request_start_ns": %d, "request_end_ns": %d, "cancellation_time_ns": null}, "metrics": {`+
		`"request_latency": {"value": %d, "unit": "ms"}, "inter_chunk_latency": {"value": [4.5, 5], "unit": "ms"}, `+
		`"input_sequence_length": {"value": %d, "unit": "tokens"}, "output_sequence_length": {"value": %d, "unit": "tokens"}}, `+
		`"error": null}`+"\n", start, start+latencyMillis*1e6, latencyMillis, input, output)
}

const aiperfFailure = `{"metadata": {"request_start_ns": 1760000000000000000}, ` +
	`"metrics": {"error_isl": {"value": 5, "unit": "tokens"}}, "error": {"code": 499}}` + "\n"

func TestNestedFieldsAreColumns(t *testing.T) {
	aiperf := aiperfFailure + aiperfRecord(0, 300, 550, 9) + aiperfRecord(2500, 1200, 100, 40)
	timed := []Request{{0, 0.3, 550, 9}, {2.5, 1.2, 100, 40}}
	for name, test := range map[string]struct {
		text    string
		options Options
		want    []Request
	}{
		"AIPerf with no flags": {aiperf, Options{}, []Request{FromTokens(0, 550, 9), FromTokens(2.5, 100, 40)}},
		"a measure":            {aiperf, Options{DurationColumn: "metrics.request_latency"}, timed},
		"a measure's value":    {aiperf, Options{DurationColumn: "metrics.request_latency.value"}, timed},
		"a nested end":         {aiperf, Options{EndColumn: "metadata.request_end_ns"}, timed},
		"a key with a dot": {
			`{"at": {"t.ms": 500}, "job": {"took": {"value": 2, "unit": "min"}}}`,
			Options{ArrivalColumn: "at.t.ms", DurationColumn: "job.took"}, []Request{{Arrival: 0.5, Duration: 120}},
		},
		"a nested field that passes for a usual name": {
			`{"arrival": 1, "output_tokens": 10, "output": {"tokens": 99}}`, Options{}, []Request{FromTokens(1, 0, 10)},
		},
		"a repeated header": {header + "0,1\n" + header + "5,2\n", Options{}, []Request{{Duration: 1}, {Arrival: 5, Duration: 2}}},
	} {
		got, err := Read(strings.NewReader(test.text), test.options)
		if diff := cmp.Diff(test.want, got.Requests, cmpopts.EquateApprox(0, 1e-5)); err != nil || diff != "" {
			t.Errorf("%s: error %v, %s", name, err, diff)
		}
		if saysSo := strings.Contains(fmt.Sprint(got.Assumptions), "1 of 3"); saysSo != (test.text == aiperf) {
			t.Errorf("%s assumes %v", name, got.Assumptions)
		}
	}
}

func TestMistakesInNestedFieldsAreNamed(t *testing.T) {
	one := aiperfRecord(0, 300, 550, 9)
	for want, test := range map[string]struct{ text, durations string }{
		`did you mean "metrics.request_latency"`:       {one, "metrics.request_latncy"},
		"line 2: metrics.request_latency has no value": {one + `{"metadata": {"request_start_ns": 1760000000000000000}, "metrics": 7}`, "metrics.request_latency"},
		"line 1: metrics.inter_chunk_latency":          {one, "metrics.inter_chunk_latency"},
		`"request_latency": did you mean "metrics.`:    {one, "request_latency"},
		"every request in the trace failed":            {aiperfFailure, ""},
		"no column for the arrival":                    {strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5000), ""},
	} {
		if _, err := Read(strings.NewReader(test.text), Options{DurationColumn: test.durations}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
