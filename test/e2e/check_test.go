//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// awaitVerdict waits until check --live names a link that matches a pattern as the first broken one,
// or none for "", and mentions some text.
func (s *scene) awaitVerdict(link, text string) {
	s.t.Helper()
	verdict := "First broken link: (" + link + ")\n"
	if link == "" {
		verdict = "No link is broken."
	}
	rig.Eventually(s.t, func() error {
		output, err := cluster.Run("inferscale", "check", "--live", s.Name+"/"+workload, "--address", s.scaler.GRPC)
		if failed := err != nil; failed != (link != "") || !regexp.MustCompile(verdict).MatchString(output) {
			return fmt.Errorf("want %q and the exit status that goes with it, got:\n%s", verdict, output)
		}
		return contains(output, text)
	})
}

// The metrics server belongs to the whole cluster, so this is not parallel.
func TestCheckLiveFindsTheMetricsAPIDown(t *testing.T) {
	s, q := newScene(t, ""), newQueue(t, "list")
	s.run(0, q.worker(0))
	s.scale(scaling{trigger: q.trigger()})
	s.awaitVerdict("", "")
	cluster.StopMetricsServer(t)
	s.awaitVerdict("metrics-api", "does not answer")
}

// A stall can hold up KEDA's operator and the HPA's workers for everyone, so this is not parallel.
func TestCheckLiveNamesAStall(t *testing.T) {
	const remedy = "kubectl -n keda rollout restart deployment/keda-operator"
	s, q := newScene(t, ""), newQueue(t, "list")
	path := cluster.Proxy(t, s.scaler.GRPC)
	s.run(0, q.worker(0))
	s.scale(scaling{trigger: q.trigger(), address: path.Address})
	s.awaitVerdict("", "rests while there are no replicas")

	t.Log("inferscale hangs, and so is silent to the check too.")
	rig.Must(t, syscall.Kill(s.scaler.PID(), syscall.SIGSTOP))
	s.awaitVerdict("keda-calls", remedy)
	rig.Must(t, syscall.Kill(s.scaler.PID(), syscall.SIGCONT))
	s.awaitVerdict("", "KEDA gets an answer from inferscale")

	t.Log("Only KEDA's packets are lost.")
	path.Hang()
	s.awaitVerdict("keda-calls", remedy)
}

func TestCheckLiveNamesTheBrokenLink(t *testing.T) {
	t.Parallel()
	patch := func(s *scene, apiVersion, kind, patch string) {
		rig.Must(s.t, s.Object(apiVersion, kind, workload).Patch(patch))
	}
	patchOwner := func(change string) func(*scene, *queue) {
		return func(s *scene, _ *queue) { patch(s, "keda.sh/v1alpha1", "ScaledObject", change) }
	}
	for name, test := range map[string]struct {
		link, text string
		breakIt    func(*scene, *queue)
	}{
		"paused": {"scaledobject", "autoscaling.keda.sh/paused", patchOwner(`metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}`)},
		// The ScaledObject stays Ready unless KEDA happens to reconcile it.
		"no scaler": {"scaledobject|hpa|keda-calls", "See that inferscale runs", func(s *scene, _ *queue) { s.scaler.Kill() }},
		"capped":    {"hpa", "capped at its maximum of 2", patchOwner("spec: {maxReplicaCount: 2}")},
		"no Redis":  {"signals", "affected", func(_ *scene, q *queue) { q.server.Stop() }},
		"no GPU": {"pods", "Pending for want of a GPU", func(s *scene, _ *queue) {
			patch(s, "apps/v1", "Deployment", "spec: {template: {spec: {nodeName: null}}}")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, q := newScene(t, ""), newQueue(t, "list")
			underLoad(s, q, scaling{trigger: q.trigger()})
			s.awaitVerdict("", "has 4 and wants 4")
			test.breakIt(s, q)
			s.awaitVerdict(test.link, test.text)
		})
	}
}
