//go:build cluster

package cluster

import (
	"fmt"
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
		// mayLose is how much of the scorecard.
		mayLose time.Duration
	}{
		{"DeletedPods", deleteServingPods, 0},
		{"HelmUpgrade", upgradeChart, 0},
		{"KilledLeader", killLeader, 5 * time.Minute},
		{"HungReplica", hangServingReplica, 5 * time.Minute},
		{"LostReplica", loseServingReplica, 5 * time.Minute},
	} {
		t.Run(disruption.name, func(t *testing.T) {
			before, began := fleets[0].explain(t), time.Now()
			disruption.cause(t, fleets)
			expectOneService(t, fleets[0])
			expectMemory(t, before, fleets[0].explain(t), disruption.mayLose)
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
	expectNoGap(t)
	// The last of them has no standby, and must wait for a new pod.
	for _, replicas := range []string{"2", "2", "1"} {
		mustRun(t, "kubectl", "scale", "--namespace=inferscale", "deployment/inferscale", "--replicas="+replicas)
		awaitRollout(t)
		mustRun(t, "kubectl", "delete", "pod", "--namespace=inferscale", fleets[0].awaitCall(t))
	}
	mustRun(t, "kubectl", "scale", "--namespace=inferscale", "deployment/inferscale", "--replicas=2")
	awaitRecovery(t, fleets)
	expectNoFailedCalls(t, began)
}

func upgradeChart(t *testing.T, fleets []*fleet) {
	began := time.Now()
	expectNoGap(t)
	rollOut(t, "upgrade", "inferscale", chart, "--reuse-values", "--set=logLevel=debug")
	awaitRecovery(t, fleets)
	expectNoFailedCalls(t, began)
}

// rollOut runs Helm, and waits until every pod from before has gone.
func rollOut(t *testing.T, arguments ...string) {
	t.Helper()
	before := scalerPods()
	mustRun(t, append([]string{"helm", "--namespace=inferscale"}, arguments...)...)
	awaitRollout(t)
	mustRun(t, append([]string{"kubectl", "wait", "--timeout=5m", "--for=delete", "--namespace=inferscale", "pod"}, before...)...)
}

// The container restarts in its pod, and takes the Lease up again unless the standby is quicker.
func killLeader(t *testing.T, fleets []*fleet) {
	replica := processOf(t, "inferscale", leader(t), "inferscale")
	began := time.Now()
	replica.signal(t, "KILL")
	replica.awaitEnd(t)
	expectFailover(t, fleets, began)
	awaitRecovery(t, fleets)
}

// After 60 s the HPA's request times out, and KEDA then reads its scaler as inactive.
func hangServingReplica(t *testing.T, fleets []*fleet) {
	hung := leader(t)
	replica := processOf(t, "inferscale", hung, "inferscale")
	began := time.Now()
	replica.signal(t, "STOP")
	eventually(t, func() error {
		if leader(t) == hung {
			return fmt.Errorf("%s still holds the Lease", hung)
		}
		return nil
	})
	t.Logf("the standby took the Lease after %s", since(began))
	// Only this closes KEDA's connection.
	replica.awaitEnd(t)
	t.Logf("the liveness probe ended it after %s", since(began))
	expectFailover(t, fleets, began)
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
	defer mustRun(t, "kubectl", "delete", "pod", "--namespace=inferscale", lost)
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
