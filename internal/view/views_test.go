// Package view_test holds all the views to the readings that the policy saw.
package view_test

import (
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/inspect"
	"github.com/inferscale/inferscale/internal/view/metrics"
	"github.com/inferscale/inferscale/internal/view/page"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

func get(t *testing.T, handler http.Handler, path string) string {
	t.Helper()
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return reply.Body.String()
}

// Each of these readings calls itself known, and the policy refuses to believe it.
func TestEveryViewShowsTheReadingThatThePolicySaw(t *testing.T) {
	for name, test := range map[string]struct {
		spoil          func(*source.Sample)
		metric, reason string
	}{
		"queue":   {func(s *source.Sample) { s.Queue.Waiting = math.NaN() }, "inferscale_queue_waiting", "the queue reading is negative"},
		"latency": {func(s *source.Sample) { s.Latency.Above = -time.Second }, "inferscale_latency_p99_seconds", "the latency reading is negative"},
		"memory":  {func(s *source.Sample) { s.Memory.Used = -1 }, "inferscale_gpu_memory_used_ratio", "the GPU memory reading is negative"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, sample := workloadtest.New(t, time.Second), workloadtest.Healthy(30, 10)
				test.spoil(&sample)
				r.Set("spoiled", sample)
				r.Call(workloadtest.Ref("ml/llm", "spoiled", workloadtest.AllSignals()...))
				synctest.Wait()

				reply, err := inspect.NewService(r).GetWorkload(t.Context(), &inferscalev1.GetWorkloadRequest{Namespace: "ml", Name: "llm"})
				if err != nil {
					t.Fatal(err)
				}
				unknown := ""
				for _, shown := range reply.GetWorkload().GetTriggers()[0].GetSignals() {
					if shown.GetState() == "unknown" {
						unknown += shown.GetCause()
					}
				}
				if !strings.Contains(unknown, test.reason) {
					t.Errorf("explain has these unknown: %q", unknown)
				}
				scrape := get(t, metrics.New().Handler(r), "/metrics")
				if strings.Count(scrape, `state="unknown"`) != 1 || strings.Contains(scrape, test.metric+"{") {
					t.Errorf("want one unknown signal and no %s in:\n%s", test.metric, scrape)
				}
				if html := get(t, page.New(r), "/?namespace=ml&name=llm"); !strings.Contains(html, test.reason) || strings.Contains(html, "NaN") {
					t.Errorf("want %q and no NaN in:\n%s", test.reason, html)
				}
			})
		})
	}
}
