package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/workload/workloadfile"
)

const onKEDA = `kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  triggers: [{type: redis, metadata: {address: "redis.team:6379", listName: "rq:queue:jobs"}}]
`

func runMigrate(t *testing.T, stdin string, args ...string) (out, notes string, err error) {
	t.Helper()
	var stdout, stderr strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"migrate"}, args...))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	err = root.ExecuteContext(t.Context())
	return stdout.String(), stderr.String(), err
}

func TestMigrateWritesManifestsAndWorkloads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "workloads.yaml")
	out, notes, err := runMigrate(t, onKEDA, "-", "--latency-target=2m", "--write-workloads", path, "-n", "team")
	if err != nil || !strings.Contains(out, "latencyTarget: 2m") || !strings.Contains(notes, "ScaledObject worker") {
		t.Fatalf("got %v with\n%s%s", err, out, notes)
	}
	if report, err := runCheck(t, out, "--strict -"); err != nil {
		t.Errorf("%v:\n%s", err, report)
	}
	entries, err := workloadfile.Read(path)
	if err != nil || len(entries) != 1 || entries[0].Namespace != "team" {
		t.Errorf("got %v and %v", entries, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v and %v", info, err)
	}
	if _, _, err := runMigrate(t, onKEDA, "-", "--write-workloads", path); err == nil {
		t.Error("the workloads file was replaced")
	}
}

func TestMigratePrintsWhatItLeavesAndFails(t *testing.T) {
	for _, input := range []string{strings.Replace(onKEDA, "type: redis", "type: datadog", 1), "kind: [", ""} {
		if out, notes, err := runMigrate(t, input, "-"); err == nil || out != input || !strings.HasPrefix(notes, "stdin:") {
			t.Errorf("got %v with\n%s%s", err, out, notes)
		}
	}
}

func TestMigrateRefusesBadArguments(t *testing.T) {
	for _, args := range []string{
		"", "a b", "missing.yaml", ".", "- --with -", "- --latency-target -1s", "- --latency-target 5", "- --service-time 1m",
	} {
		if out, _, err := runMigrate(t, onKEDA, strings.Fields(args)...); err == nil || out != "" {
			t.Errorf("%q: got %v with\n%s", args, err, out)
		}
	}
}

func TestMigrateNamesABlankScalerAddress(t *testing.T) {
	for _, address := range []string{"", " ", "scaler.ml:6000 "} {
		_, _, err := runMigrate(t, onKEDA, "-", "--scaler-address", address)
		if err == nil || !strings.Contains(err.Error(), "--scaler-address") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}
