package source_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/source"
)

func TestCounter(t *testing.T) {
	for name, test := range map[string]struct{ totals, want []float64 }{
		"the first total is a baseline": {[]float64{900, 900, 905}, []float64{0, 0, 5}},
		"a restart is no work":          {[]float64{900, 2, 5, 950}, []float64{0, 0, 3, 945}},
		"a part that returns is not":    {[]float64{100, 40, 40, 103}, []float64{0, 0, 0, 3}},
	} {
		var counter source.Counter
		var got []float64
		for _, total := range test.totals {
			got = append(got, counter.Advance(total))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestASeriesThatIsNewOrBackIsABaseline(t *testing.T) {
	var counters source.Counters[string]
	var got []float64
	for _, totals := range []map[string]float64{{"a": 10}, {"a": 11, "b": 500}, {"b": 502}, {"a": 90, "b": 502}, {"a": 91, "b": 503}} {
		got = append(got, counters.Advance(totals))
	}
	if want := []float64{0, 1, 2, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRollCall(t *testing.T) {
	roll := source.RollCall[string]{Hold: 15 * time.Minute, Members: "pods"}
	now := time.Now()
	// Five minutes apart, as at the longest sample interval.
	for i, step := range []struct {
		absent []string
		want   string
	}{
		{nil, "known false "},
		{[]string{"a"}, "unknown true a is down"},
		{[]string{"a"}, "unknown true a is down"},
		{[]string{"a"}, "unknown true a is down"},
		{[]string{"a"}, "known false left out after unknownHold: a is down"},
		{[]string{"a", "b"}, "unknown false 2 pods give no reading, among them b is down"},
		{[]string{"b"}, "unknown true b is down"},
		{[]string{"a"}, "unknown true a is down"},
	} {
		now = now.Add(5 * time.Minute)
		roll.Begin(now)
		for _, pod := range []string{"a", "b"} {
			if slices.Contains(step.absent, pod) {
				roll.Absent(pod, errors.New(pod+" is down"))
			} else {
				roll.Present()
			}
		}
		result := roll.End()
		if got := fmt.Sprint(result.Status.State, result.Status.Partial, " "+result.Status.Cause+result.Warning); got != step.want {
			t.Errorf("read %d: got %q, want %q", i, got, step.want)
		}
	}
}

func TestWorkerNamesAreTracedToPods(t *testing.T) {
	isPod := func(name string) bool { return name == "gpu-1" || name == "gpu-12" || name == "gpu-1-0" }
	for worker, want := range map[string]string{
		"gpu-1": "gpu-1", "celery@gpu-12": "gpu-12", "gpu-1:4711": "gpu-1", "gpu-1-0.team.svc": "gpu-1-0",
		"consumer-gpu-1": "gpu-1", "gpu-123": "", "xgpu-1": "", "": "",
	} {
		if got := source.PodIn(worker, isPod); got != want {
			t.Errorf("%q is traced to %q, want %q", worker, got, want)
		}
	}
}
