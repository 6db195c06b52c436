package metrics_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"sigs.k8s.io/yaml"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/workloadtest"
	"github.com/inferscale/inferscale/internal/view/metrics"
)

const (
	alertsFile    = "../../../deploy/prometheus/alerts.yaml"
	dashboardFile = "../../../deploy/grafana/dashboard.json"
	docsFile      = "../../../docs/guides/monitoring.md"
)

var metricName = regexp.MustCompile(`\b(?:inferscale|grpc_server|go|process)_\w+`)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), testkit.Program(t, "promtool"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// fullScrape has every series that inferscale can serve.
func fullScrape(t *testing.T) (served string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r, m := workloadtest.New(t, time.Minute), metrics.New()
		addFullWorkload(r)
		addTimedWorkload(r)
		// Only a source that follows single jobs counts killed ones.
		r.SetFleet("ml/rq", signal.Fleet{Status: signal.OK(), Wanted: 1, Ready: 1, SleepsOnOurWord: true, Pods: []signal.Pod{{Phase: signal.PodReady}}})
		r.Call(workloadtest.Ref("ml/rq", "", "prometheusURL", "", "queueSource", "redis",
			"redisURL", "127.0.0.1:6379", "redisLayout", "rq", "redisQueue", "jobs"))
		m.ObserveRead("redis", time.Millisecond, false)
		m.CountStateErrors(r.StoreFailures)
		handle := func(context.Context, any) (any, error) { return struct{}{}, nil }
		if _, err := m.GRPC.UnaryServerInterceptor()(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/a/b"}, handle); err != nil {
			t.Fatal(err)
		}
		// A sample answers calls before it reaches the history, which the scorecard's counters come from.
		synctest.Wait()
		served = scrape(t, m.Handler(r))
	})
	return served
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr string }
		}
	}
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard); err != nil {
		t.Fatal(err)
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			if !metricName.MatchString(target.Expr) {
				t.Errorf("panel %q names no metric in %s", panel.Title, target.Expr)
			}
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestAlertsFireAsTheirTestsSay(t *testing.T) {
	promtool(t, "test", "rules", "../../../deploy/prometheus/alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	type rule struct {
		Record string `json:"record"`
		Expr   string `json:"expr"`
	}
	type group struct {
		Name  string `json:"name"`
		Rules []rule `json:"rules"`
	}
	rules := group{Name: "dashboard"}
	for _, query := range dashboardQueries(t) {
		rules.Rules = append(rules.Rules, rule{"query", query})
	}
	content, err := yaml.Marshal(map[string][]group{"groups": {rules}})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", "--lint=none", path)
}

func TestEveryMetricThatIsUsedIsServed(t *testing.T) {
	served := fullScrape(t)
	for _, path := range []string{alertsFile, dashboardFile, docsFile, "../../../docs/guides/without-keda.md", "../../../examples/hpa/adapter-values.yaml"} {
		for _, name := range metricName.FindAllString(read(t, path), -1) {
			// These take a model server, which the end-to-end tests have.
			needsEngines := name == "inferscale_learned_replica_requests_per_second" || strings.HasPrefix(name, "inferscale_server_")
			if !needsEngines && !regexp.MustCompile(`(?m)^(# TYPE )?`+name+`[ {]`).MatchString(served) {
				t.Errorf("%s uses %s, which is not served", path, name)
			}
		}
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	docs := read(t, docsFile)
	for _, match := range regexp.MustCompile(`# TYPE ((?:inferscale|grpc)_\w+)`).FindAllStringSubmatch(fullScrape(t), -1) {
		if !strings.Contains(docs, "`"+match[1]+"`") {
			t.Errorf("%s is not in %s", match[1], docsFile)
		}
	}
}
