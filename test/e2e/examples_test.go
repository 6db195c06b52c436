//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

func TestExamplesAreAcceptedAndTheirTriggersParse(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../../examples/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples found: %v", err)
	}
	// The other files in the folders are Helm values and --workloads files, not manifests.
	files = append(files, "../../examples/hpa/hpa.yaml")
	// A dry run passes through the API server's validation and admission, and starts nothing.
	apply := []string{"apply", "--dry-run=server", "--validate=strict"}
	for _, file := range files {
		// KServe's CRD is in no module that the tests can fetch.
		if filepath.Base(file) != "kserve.yaml" {
			apply = append(apply, "--filename="+file)
		}
	}
	cluster.NeedLeaderWorkerSets(t)
	_, err = cluster.Run("kubectl", apply...)
	rig.Must(t, err)
	// Examples are alternatives, and may name the same Deployment, so each is checked alone.
	for _, file := range files {
		if _, err := cluster.Run("inferscale", "check", "--strict", file); err != nil {
			t.Error(err)
		}
	}
}

// The chart stands in for the sidecar's container, with the example's Role in place of its own.
func TestTheSidecarsRoleKeepsItsFleetAwake(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../../examples/sidecar.yaml")
	rig.Must(t, err)
	s, q := &scene{Namespace: cluster.Namespace(t), t: t}, newQueue(t, "list")
	moved := strings.NewReplacer("broker-worker", workload, "broker-inferscale", "inferscale", "namespace: default", "namespace: "+s.Name)
	for document := range strings.SplitSeq(moved.Replace(string(example)), "---\n") {
		if strings.Contains(document, "\nkind: Role") {
			s.Apply("%s", document)
		}
	}
	s.install("rbac: {create: false, namespaces: ["+s.Name+"]}", cluster.APIServer)
	s.run(0, q.worker(0))
	object := s.scale(scaling{trigger: q.trigger()})
	awaitKeptAwake := func(want bool) {
		rig.Eventually(t, func() error {
			var found struct {
				Metadata struct{ Annotations map[string]string }
			}
			if err := object.Decode(&found); err != nil || kedaapi.IsKeptAwake(found.Metadata.Annotations) != want {
				return fmt.Errorf("want it kept awake: %t; got the annotations %v and the error %w", want, found.Metadata.Annotations, err)
			}
			return nil
		})
	}

	jobs := q.hold(2)
	q.awaitRunning(2)
	awaitKeptAwake(true)
	s.awaitVerdict("", "2 ready")
	release(jobs...)
	awaitKeptAwake(false)
	s.awaitReadyPods(0)
	// The sidecar saves no state, but this process has the chart's arguments.
	if log := s.scaler.Log(); strings.Count(log, "may not") > strings.Count(log, "may not list ConfigMaps") {
		t.Errorf("a right is missing:\n%s", log)
	}
}
