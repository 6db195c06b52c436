//go:build cluster

package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const (
	stallAlert  = `ALERTS{alertname="InferscaleNotCalled", alertstate="firing"}`
	stallRemedy = "kubectl -n keda rollout restart deployment/keda-operator"
)

// startPrometheus runs one with the project's alerts until the test ends.
func startPrometheus(t *testing.T) {
	t.Helper()
	const manifest = "--filename=testdata/prometheus.yaml"
	mustRun(t, "kubectl", "create", "configmap", "alerts", "--namespace=inferscale",
		"--from-file=../../deploy/prometheus/alerts.yaml")
	t.Cleanup(func() { mustRun(t, "kubectl", "delete", "configmap", "alerts", "--namespace=inferscale") })
	mustRun(t, "kubectl", "apply", manifest)
	t.Cleanup(func() { mustRun(t, "kubectl", "delete", manifest, "--wait=false") })
}

// expectSeries returns nil if whether Prometheus has a result for the query is as wanted.
func expectSeries(t *testing.T, query string, want bool) error {
	page, err := getPage(t, "prometheus", "9090", "api/v1/query", map[string]string{"query": query})
	if err != nil {
		return err
	}
	var reply struct{ Data struct{ Result []any } }
	if err := json.Unmarshal(page, &reply); err != nil {
		return err
	}
	if found := len(reply.Data.Result) > 0; found != want {
		return fmt.Errorf("%s gives %v", query, reply.Data.Result)
	}
	return nil
}

// checkLive runs inferscale check --live through a port-forward, as docs/reference/check.md does.
func (f *fleet) checkLive(t *testing.T) (string, error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	forward := command(ctx, "kubectl", "--namespace=inferscale", "port-forward", "service/inferscale", ":6000")
	announcements, err := forward.StdoutPipe()
	must(t, err)
	must(t, forward.Start())
	defer func() {
		cancel()
		_ = forward.Wait() // It was killed.
	}()

	var address string
	if _, err := fmt.Fscanf(bufio.NewReader(announcements), "Forwarding from %s", &address); err != nil {
		return "", fmt.Errorf("kubectl port-forward gave no address: %w", err)
	}
	return run(nil, "inferscale", "check", "--live", "--address="+address, f.namespace+"/"+f.object)
}

func (f *fleet) expectStall(t *testing.T) error {
	t.Helper()
	output, err := f.checkLive(t)
	// The report wraps its lines.
	words := strings.Join(strings.Fields(output), " ")
	if err == nil || !strings.Contains(words, "stalled") || !strings.Contains(words, stallRemedy) {
		return fmt.Errorf("it ended with %v, and said:\n%s", err, output) //nolint:errorlint // err may be nil.
	}
	t.Log(output)
	return nil
}
