package view_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/inspect"
	"github.com/inferscale/inferscale/internal/view/metrics"
	"github.com/inferscale/inferscale/internal/view/page"
)

func TestEveryViewShowsTheForecast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := workloadtest.New(t, 10*time.Second)
		r.SetFleet("ml/batch", fleetOf(0, 1))
		r.SetFor(workloadtest.BatchRef(), workloadtest.BatchSample(0))
		if _, _, err := r.Call(workloadtest.BatchRef()).WatchWakes(); err != nil {
			t.Fatal(err)
		}
		body := func(handler http.Handler, path string) string {
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			return reply.Body.String()
		}
		gauge := func() string {
			return regexp.MustCompile(`(?m)^inferscale_forecast_replicas.* (\d+)$`).FindStringSubmatch(body(metrics.New().Handler(r), "/"))[1]
		}
		for range 2 {
			time.Sleep(2 * time.Hour)
			r.RunBatch()
			time.Sleep(22*time.Hour - 5*time.Minute)
		}

		trigger := inspect.Workloads(r)[0].Summary(time.Now()).GetTriggers()[0]
		rises := trigger.GetDecision().GetForecast()
		if len(rises) != 1 || rises[0].GetReplicas() != 3 || time.Until(rises[0].GetStartTime().AsTime()).Round(5*time.Minute) != 115*time.Minute {
			t.Fatalf("the forecast is %v", rises)
		}
		tells := func(fact inspect.Fact) bool { return !fact.Detail && strings.Contains(fact.Text, rises[0].GetReason()) }
		html := body(page.New(r), "/")
		if !slices.ContainsFunc(inspect.Facts(trigger), tells) || !strings.Contains(html, `aria-label="Forecast`) || gauge() != "0" {
			t.Errorf("the gauge is %s, with the facts %v", gauge(), inspect.Facts(trigger))
		}
		time.Sleep(119 * time.Minute)
		if gauge() != "3" {
			t.Errorf("a minute before the batch, the gauge is %s", gauge())
		}
	})
}
