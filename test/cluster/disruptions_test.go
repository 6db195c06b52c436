//go:build cluster

package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
)

// busyPods is the size of each fleet that works through the disruptions.
const busyPods = 2

// The same jobs run throughout, on a fleet with the example's settings and one with the released ones.
func TestDisruptionsSpareBusyFleets(t *testing.T) {
	startPrometheus(t)
	fleets := []*fleet{newBusyFleet(t, example, busyPods), newBusyFleet(t, released, busyPods)}
	for _, disruption := range []struct {
		name  string
		cause func(*testing.T, []*fleet)
	}{
		{"DeletedPods", deleteServingPods},
		{"HelmUpgrade", upgradeChart},
		{"HungReplica", hangServingReplica},
		{"LostReplica", loseServingReplica},
	} {
		t.Run(disruption.name, func(t *testing.T) {
			began := time.Now()
			disruption.cause(t, fleets)
			for _, f := range fleets {
				f.expectSpared(t, began, busyPods)
			}
		})
	}
	for _, f := range fleets {
		f.finish(t)
	}
}

func deleteServingPods(t *testing.T, fleets []*fleet) {
	began := time.Now()
	for range 3 {
		mustRun(t, "kubectl", "delete", "pod", "--namespace=inferscale", fleets[0].awaitCall(t))
		awaitRollout(t)
	}
	awaitRecovery(t, fleets)
	expectNoFailedCalls(t, began)
}

func upgradeChart(t *testing.T, fleets []*fleet) {
	began := time.Now()
	before := scalerPods()
	mustRun(t, "helm", "upgrade", "inferscale", chart, "--namespace=inferscale", "--reuse-values", "--set=logLevel=debug")
	awaitRollout(t)
	mustRun(t, append([]string{"kubectl", "wait", "--timeout=5m", "--for=delete", "--namespace=inferscale", "pod"}, before...)...)
	awaitRecovery(t, fleets)
	expectNoFailedCalls(t, began)
}

// After 60 s the HPA's request times out, and KEDA then reads its scaler as inactive.
func hangServingReplica(t *testing.T, fleets []*fleet) {
	const limit = 45 * time.Second
	replica := processOf(t, "inferscale", fleets[0].awaitCall(t), "inferscale")
	began := time.Now()
	replica.signal(t, "STOP")
	replica.awaitEnd(t)
	t.Logf("the liveness probe ended it after %s", since(began))
	if time.Since(began) > limit {
		t.Errorf("that is more than %s", limit)
	}
	awaitRecovery(t, fleets)
	if len(failedCalls(t, began)) == 0 {
		t.Error("KEDA's log shows no failed call even now, so the other disruptions' silence proves nothing")
	}
	awaitRollout(t)
}

// KEDA sends no keepalives, so it waits on a silent connection for a quarter of an hour. It leaves sooner only
// if the HPA's requests time out for every workload on that connection, and no HPA asks about one that sleeps.
func loseServingReplica(t *testing.T, fleets []*fleet) {
	const outage = 2 * time.Minute
	f := fleets[0]
	sleeper := newSleepingFleet(t)
	// Beforehand, the alert is armed and silent, and the check passes.
	eventually(t, func() error { return expectSeries(t, "inferscale:workloads_expecting_calls:count > 0", true) })
	must(t, expectSeries(t, stallAlert, false))
	_, err := f.checkLive(t)
	must(t, err)

	lost := f.awaitCall(t)
	processOf(t, "inferscale", lost, "inferscale").dropPackets(t)
	began := time.Now()
	t.Cleanup(func() {
		mustRun(t, "kubectl", "delete", "pod", "--namespace=inferscale", lost)
		awaitRollout(t)
	})
	stranded := sleeper.send(t, 1, time.Second)[0]
	duringOutage := func(what string, check func() error) {
		err := testkit.Retry(outage-time.Since(began), time.Second, check)
		if err != nil || time.Since(began) > outage {
			t.Errorf("%s did not name the stall within %s: %v", what, outage, err)
			return
		}
		t.Logf("%s named the stall after %s", what, since(began))
	}
	duringOutage("check --live", func() error { return f.expectStall(t) })
	duringOutage("the alert", func() error { return expectSeries(t, stallAlert, true) })
	time.Sleep(time.Until(began.Add(outage)))

	if len(stranded.attempts(t)) > 0 {
		t.Error("a workload woke during the outage, so KEDA did not stall")
	}

	// The packets are still dropped.
	restarted := time.Now()
	mustRun(t, strings.Fields(stallRemedy)...)
	stranded.awaitEnd(t)
	t.Logf("the job that the stall had stranded was done %s after the remedy", since(restarted))
	awaitRecovery(t, fleets)
	eventually(t, func() error {
		_, err := f.checkLive(t)
		return err
	})
	eventually(t, func() error { return expectSeries(t, stallAlert, false) })
}

func awaitRollout(t *testing.T) {
	t.Helper()
	mustRun(t, "kubectl", "rollout", "status", "--namespace=inferscale", "deployment/inferscale")
}

// awaitRecovery waits until KEDA asks about every fleet again, and has had time to act on the answers.
func awaitRecovery(t *testing.T, fleets []*fleet) {
	t.Helper()
	for _, f := range fleets {
		f.awaitCall(t)
	}
	time.Sleep(reaction)
}

// failedCalls returns the gRPC errors that KEDA's operator, which makes every call, has logged since a moment.
func failedCalls(t *testing.T, moment time.Time) (lines []string) {
	t.Helper()
	log := mustRun(t, "kubectl", "logs", "--namespace=keda", "deployment/keda-operator",
		"--since-time="+moment.Format(time.RFC3339))
	for line := range strings.Lines(log) {
		if strings.Contains(line, "rpc error") {
			lines = append(lines, line)
		}
	}
	return lines
}

func expectNoFailedCalls(t *testing.T, moment time.Time) {
	t.Helper()
	if failed := failedCalls(t, moment); len(failed) > 0 {
		t.Errorf("KEDA logged %d failed calls:\n%s", len(failed), strings.Join(failed, ""))
	}
}
