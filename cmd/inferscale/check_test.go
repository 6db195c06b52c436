package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/testkit"
)

const checkedJob = `{"kind": "ScaledJob", "metadata": {"name": "batch"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]},
	"spec": {"scalingStrategy": {"strategy": "eager"}, "triggers": [{"type": "external", "metadata": {"scalerAddress": "inferscale.inferscale:6000",
	"queueSource": "redis", "redisURL": "redis.team:6379", "redisQueue": "jobs", "queueTarget": "1"}}]}}`

func runCheck(t *testing.T, stdin, args string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(strings.Fields("check " + args))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestCheckVerdicts(t *testing.T) {
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/apis/keda.sh/v1alpha1/namespaces/team/scaledjobs/batch":
			fmt.Fprint(w, checkedJob)
		case "/api/v1/namespaces/team/pods":
			fmt.Fprint(w, "{}")
		default:
			http.NotFound(w, r)
		}
	}))
	defer cluster.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf("current-context: a\ncontexts: [{name: a, context: {cluster: a, namespace: team}}]\n"+
		"clusters: [{name: a, cluster: {server: %q}}]", cluster.URL)
	if err := os.WriteFile(kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("INFERSCALE_ADDRESS", testkit.FreeAddress(t))

	for _, c := range []struct{ stdin, args, output, failure string }{
		{"", "--strict ../../examples/redis-worker.yaml", "0 errors, 0 warnings", ""},
		{checkedJob, "-", "1 warning", ""},
		{checkedJob, "--strict -", "1 warning", "--strict"},
		{strings.Replace(checkedJob, `"1"`, "1", 1), "-", "1 error", "errors"},
		{"", "", "", "nothing to check"},
		{"", "--output yaml -", "", "--output"},
		{"", "--live team/batch", "port-forward", ""},
		{"", "--live batch", "not checked: signals", ""},
		{"", "--live --strict batch", "not checked: signals", "--strict"},
		{"", "--live other/batch -o json", `"firstBroken": "metrics-api"`, "broken link"},
		{"", "--live --context absent batch", "", "kubeconfig"},
		{"", "--live a/b/c", "", "namespace/name"},
	} {
		output, err := runCheck(t, c.stdin, c.args)
		if !strings.Contains(output, c.output) || (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("check %s: want %q and the failure %q, got %v and:\n%s", c.args, c.output, c.failure, err, output)
		}
	}
}

func TestCheckWritesJSON(t *testing.T) {
	output, err := runCheck(t, checkedJob, "--output json -")
	var report check.Report
	if err != nil || json.Unmarshal([]byte(output), &report) != nil || report.Warnings != 1 || report.Findings[0].Object != "ScaledJob batch" {
		t.Errorf("got %v and:\n%s", err, output)
	}
}
