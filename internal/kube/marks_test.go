package kube

import (
	"math"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/signal"
)

func TestMarksFollowLoadWithoutChurn(t *testing.T) {
	m, reporter, start := newMarks(), new(Workload), time.Now()
	// The watch never catches up, so only the record of patches can prevent repeats.
	pods := []*pod{{Pod: signal.Pod{Name: "a"}, version: "9"}}
	for _, step := range []struct {
		second int
		load   float64
		want   []change
	}{
		{0, 0, nil},
		{1, 10, []change{{"a", 10}}},
		{2, 10, nil},
		{3, 40, nil},
		{20, 19, nil},
		{21, 6, nil},
		{22, 20, []change{{"a", 20}}},
		{23, 0, []change{{"a", 0}}},
		{24, math.NaN(), nil},
		{25, 0.1, []change{{"a", 1}}},
		{50, math.Inf(1), []change{{"a", math.MaxInt32}}},
	} {
		now := start.Add(time.Duration(step.second) * time.Second)
		got, _ := m.plan(reporter, map[string]float64{"a": step.load}, pods, now)
		if !slices.Equal(got, step.want) {
			t.Fatalf("load %g at %d s gives %v, want %v", step.load, step.second, got, step.want)
		}
		for _, c := range got {
			m.record(c, "10", now)
		}
	}
}

func TestMarksTrustThePodOnceTheWatchCatchesUp(t *testing.T) {
	m, now := newMarks(), time.Now()
	m.record(change{"wiped", 3}, "10", now)
	pods := []*pod{
		{Pod: signal.Pod{Name: "wiped"}, version: "11"},
		{Pod: signal.Pod{Name: "inherited"}, deletionCost: 2},
		{Pod: signal.Pod{Name: "leaving", Phase: signal.PodTerminating}},
		{Pod: signal.Pod{Name: "cheap"}, deletionCost: -5},
	}
	got, _ := m.plan(new(Workload), map[string]float64{"wiped": 3, "leaving": 1}, pods, now)
	if want := []change{{"wiped", 3}, {"inherited", 0}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMarksAddUpTriggersThatStillReport(t *testing.T) {
	m, edited, current, now := newMarks(), new(Workload), new(Workload), time.Now()
	pods := []*pod{{Pod: signal.Pod{Name: "a"}}}
	m.plan(edited, map[string]float64{"a": 2}, pods, now)
	for after, cost := range []int{5, 3} {
		got, _ := m.plan(current, map[string]float64{"a": 3}, pods, now.Add(time.Duration(after)*2*loadLifetime))
		if want := []change{{"a", cost}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestMarksWaitForTheirBudget(t *testing.T) {
	withServer(t, func(t *testing.T, s *faultyServer, c *Client, _ *observer.ObservedLogs) {
		s.replicas, s.pods, s.fault = 3, []string{"a", "b", "c"}, func(r *http.Request) (int, string) {
			switch r.Method {
			case http.MethodPatch:
				return http.StatusOK, strings.Replace(podJSON(path.Base(r.URL.Path)), `"2"`, `"3"`, 1)
			case http.MethodPost:
				return http.StatusOK, `{"status":{"allowed":true}}`
			}
			return 0, ""
		}
		w, budget := c.Follow(deployment("ml", 0)), rate.NewLimiter(0.1, 1)
		expectKnown(t, w, 3, 3)
		for _, step := range []struct {
			wait    time.Duration
			load    map[string]float64
			areOld  bool
			patches int
		}{
			{0, map[string]float64{"a": 1, "b": 1}, false, 2},
			{0, map[string]float64{"a": 1, "b": 1}, false, 2},
			{0, map[string]float64{"a": 1, "c": 1}, true, 2},
			{11 * time.Second, map[string]float64{"a": 1, "c": 1}, false, 4},
		} {
			time.Sleep(step.wait)
			marks, err := w.Mark(t.Context(), step.load, budget)
			patches := s.count("a") + s.count("b") + s.count("c")
			if err != nil || marks != (signal.Marks{Busy: 2, AreOld: step.areOld}) || patches != step.patches {
				t.Errorf("got %+v, %v and %d patches, want %+v", marks, err, patches, step)
			}
		}
	})
}
