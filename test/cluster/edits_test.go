//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// An edit closes KEDA's scalers, and a poll that meets a closed one reads it as inactive.
func TestEditsSpareABusyFleet(t *testing.T) {
	t.Parallel()
	for name, manifest := range map[string]string{"example": example, "released": released} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const pods, edits = 2, 50
			f := newBusyFleet(t, manifest, pods)
			began := time.Now()
			for i := range edits / 2 {
				f.editMaximum(t, 21+i)
				f.editTarget(t, 181+i)
			}
			t.Logf("%d edits took %s", edits, since(began))
			time.Sleep(reaction)
			f.expectSpared(t, began, pods)
			f.finish(t)
		})
	}
}

// editMaximum returns when the edit has reached the HPA, so that KEDA cannot take two edits as one.
func (f *fleet) editMaximum(t *testing.T, replicas int) {
	t.Helper()
	f.edit(t, "/spec/maxReplicaCount", fmt.Sprint(replicas))
	f.kubectl(t, "wait", "--timeout=5m", fmt.Sprint("--for=jsonpath={.spec.maxReplicas}=", replicas), "hpa/keda-hpa-"+f.object)
}

// editTarget returns when the edit has reached inferscale, for which it makes a new trigger.
func (f *fleet) editTarget(t *testing.T, seconds int) {
	t.Helper()
	f.edit(t, "/spec/triggers/0/metadata/latencyTarget", fmt.Sprintf(`"%ds"`, seconds))
	f.awaitMetric(t, "inferscale_latency_target_seconds", float64(seconds))
}

func (f *fleet) edit(t *testing.T, path, value string) {
	t.Helper()
	f.kubectl(t, "patch", "scaledobject", f.object, "--type=json",
		fmt.Sprintf(`--patch=[{"op": "replace", "path": %q, "value": %s}]`, path, value))
}

// KEDA's own trigger does not see a running job, so only KEDA's cooldown of 5 minutes keeps its pod. The
// edit that brings in inferscale cuts that cooldown, at a moment when a poll may read as inactive.
func TestMigrationSparesABusyFleet(t *testing.T) {
	t.Parallel()
	// A race decides each migration, so there are many.
	const fleets, rounds = 4, 3
	for i := range fleets {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, newNamespace(t))
			running := f.send(t, 1, untilReleased)[0]
			f.apply(t, workloadOf(t, example))
			running.awaitStart(t)
			began := time.Now()

			for range rounds {
				next := f.startOnKEDA(t)
				running.release(t)
				running = next
				running.awaitStart(t)
				f.awaitLongInactive(t)
				f.migrate(t)
				f.expectSpared(t, began, 1)
				f.kubectl(t, "delete", "scaledobject", f.object)
			}

			// The last migration finds a job in the list.
			f.startOnKEDA(t)
			f.migrate(t)
			time.Sleep(reaction)
			f.expectSpared(t, began, 1)
			f.finish(t)
		})
	}
}

// startOnKEDA puts a job in the list, and the fleet under KEDA's own trigger, which sees that job. The
// ScaledObject has a new name, so that inferscale remembers nothing of it.
func (f *fleet) startOnKEDA(t *testing.T) job {
	t.Helper()
	waiting := f.send(t, 1, untilReleased)[0]
	f.object = fmt.Sprint("render-", len(f.jobs))
	f.applyScaledObject(t, "testdata/keda-trigger.yaml")
	f.kubectl(t, "wait", "--timeout=5m", "--for=condition=Active", "scaledobject/"+f.object)
	return waiting
}

// awaitLongInactive waits until KEDA was last active longer ago than the example's cooldownPeriod.
func (f *fleet) awaitLongInactive(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		text := f.kubectl(t, "get", "scaledobject", f.object, "--output=jsonpath={.status.lastActiveTime}")
		lastActive, err := time.Parse(time.RFC3339, strings.TrimSpace(text))
		if err != nil {
			return err
		}
		left := time.Until(lastActive.Add(35 * time.Second))
		if left <= 0 {
			return nil
		}
		time.Sleep(left)
		return fmt.Errorf("KEDA was active at %s", lastActive)
	})
}

// migrate returns when KEDA has called inferscale, and then polled it again.
func (f *fleet) migrate(t *testing.T) {
	t.Helper()
	f.applyScaledObject(t, example)
	f.awaitCall(t)
	f.awaitCall(t)
}

func (f *fleet) applyScaledObject(t *testing.T, manifest string) {
	t.Helper()
	f.apply(t, replace(t, scaledObjectOf(t, manifest), "metadata:\n  name: render\n", "metadata:\n  name: "+f.object+"\n"))
}
