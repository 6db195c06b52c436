//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// failoverLimit is how long KEDA may go without an answer when the leader is killed or hangs.
const failoverLimit = 30 * time.Second

// leader names the pod that holds the Lease, or is "" during a handover.
func leader(t *testing.T) string {
	t.Helper()
	lease, err := client.CoordinationV1().Leases("inferscale").Get(t.Context(), "inferscale", metav1.GetOptions{})
	must(t, err)
	return *lease.Spec.HolderIdentity
}

// explain runs inferscale explain through the Service, as the chart's notes do. It waits for the workload to be known.
func (f *fleet) explain(t *testing.T) *inferscalev1.Workload {
	t.Helper()
	workload := new(inferscalev1.Workload)
	eventually(t, func() error {
		output, err := run(nil, "kubectl", "exec", "--namespace=inferscale", "service/inferscale", "--",
			"/inferscale", "explain", "-o", "json", f.namespace+"/"+f.object)
		if err != nil {
			return err
		}
		return protojson.Unmarshal([]byte(output), workload)
	})
	return workload
}

// expectOneService checks that the Service leads to the leader alone, and that each standby is ready and says who leads.
func expectOneService(t *testing.T, f *fleet) {
	t.Helper()
	awaitRollout(t)
	leading := leader(t)
	eventually(t, func() error {
		endpoints := mustRun(t, "kubectl", "get", "endpointslices", "--namespace=inferscale",
			"--selector=kubernetes.io/service-name=inferscale", "--output=jsonpath={.items[*].endpoints[*].targetRef.name}")
		if pods := scalerPods(); endpoints != leading || len(pods) != 2 {
			return fmt.Errorf("%s leads, %v are ready, and the Service has %q", leading, pods, endpoints)
		}
		return nil
	})
	if name := f.explain(t).GetName(); name != f.object {
		t.Errorf("explain gave the workload %q", name)
	}
	for _, pod := range scalerPods() {
		output, err := run(nil, "kubectl", "exec", "--namespace=inferscale", pod, "--", "/inferscale", "explain")
		if pod != leading && (err == nil || !strings.Contains(output, leading)) {
			t.Errorf("the standby does not name %s: %s", leading, output)
		}
	}
}

// expectMemory checks that a leader has gone on from what an earlier one knew.
func expectMemory(t *testing.T, before, after *inferscalev1.Workload, mayLose time.Duration) {
	t.Helper()
	since := func(w *inferscalev1.Workload) time.Time { return w.GetTriggers()[0].GetLearningSinceTime().AsTime() }
	covered := func(w *inferscalev1.Workload) time.Duration { return w.GetLastDay().GetCovered().AsDuration() }
	t.Logf("the scorecard covered %s, and now covers %s", covered(before), covered(after))
	if !since(after).Equal(since(before)) || covered(after) < covered(before)-mayLose {
		t.Errorf("it had learned since %s, and now since %s", since(before), since(after))
	}
}

// expectNoGap fails the test if the Service ever has no endpoint that kube-proxy would use.
func expectNoGap(t *testing.T) {
	t.Helper()
	isServing := func(e discoveryv1.Endpoint) bool { return *e.Conditions.Serving }
	follow(t, client.DiscoveryV1().EndpointSlices("inferscale").Watch, func(slice *discoveryv1.EndpointSlice) {
		if slice.Labels[discoveryv1.LabelServiceName] == "inferscale" && !slices.ContainsFunc(slice.Endpoints, isServing) {
			t.Errorf("the Service had no endpoint at %s", time.Now().Format(time.TimeOnly))
		}
	})
}

// expectFailover waits until the leader, which must have started or taken over since a fault, answers for every fleet.
func expectFailover(t *testing.T, fleets []*fleet, fault time.Time) {
	t.Helper()
	for _, f := range fleets {
		eventually(t, func() error {
			_, err := f.metricOn(t, leader(t), "inferscale_desired_replicas")
			return err
		})
	}
	t.Logf("%s answered KEDA after %s", leader(t), since(fault))
	if time.Since(fault) > failoverLimit {
		t.Errorf("that is more than %s", failoverLimit)
	}
}
