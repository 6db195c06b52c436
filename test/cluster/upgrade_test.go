//go:build cluster

package cluster

import (
	"path/filepath"
	"testing"
	"time"
)

// The last release elects no leader, and knows nothing of the annotation that keeps a fleet awake.
func TestUpgradeFromTheLastReleaseAndRollBack(t *testing.T) {
	mustRun(t, "helm", "uninstall", "inferscale", "--namespace=inferscale", "--cascade=foreground", "--wait")
	mustRun(t, "helm", "install", "inferscale", filepath.Join(*work, "baseline-chart"), "--namespace=inferscale",
		"--set=image.repository=registry.example.com/inferscale,image.tag=baseline")
	awaitRollout(t)
	fleets := []*fleet{newBusyFleet(t, example, busyPods), newBusyFleet(t, released, busyPods)}
	upgrade := []string{"upgrade", "inferscale", chart, "--reuse-values", "--set=image.tag=,rbac.patchPods=auto"}

	for _, step := range []struct {
		name string
		helm []string
	}{{"Upgrade", upgrade}, {"Rollback", []string{"rollback", "inferscale"}}, {"UpgradeAgain", upgrade}} {
		t.Run(step.name, func(t *testing.T) {
			began := time.Now()
			expectNoGap(t)
			rollOut(t, step.helm...)
			awaitRecovery(t, fleets)
			// The last release closes its port as soon as it is told to stop, so some calls may fail.
			if failed := failedCalls(t, began); len(failed) > 0 {
				t.Logf("KEDA logged %d failed calls, from:\n%s to:\n%s", len(failed), failed[0], failed[len(failed)-1])
			}
			for _, f := range fleets {
				f.expectSpared(t, began, busyPods)
				// A rollback leaves it, as the changelog warns.
				const forced = `--output=jsonpath={.metadata.annotations.autoscaling\.keda\.sh/force-activation}`
				if value := f.kubectl(t, "get", "scaledobject", f.object, forced); value != "True" {
					t.Errorf("force-activation is %q in %s", value, f.namespace)
				}
			}
		})
	}
	expectOneService(t, fleets[0])
	for _, f := range fleets {
		f.finish(t)
	}
}
