//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// describe is what kubectl describe says of the scene's ScaledObject.
func (s *scene) describe() (string, error) {
	return cluster.Run("kubectl", "--namespace", s.Name, "describe", "scaledobject", workload)
}

// playBurst takes a workload of two GPUs a pod from zero to three replicas and back.
func playBurst(s *scene, q *queue) *rig.Object {
	replicas := s.run(0, q.worker(0))
	rig.Must(s.t, s.Object("apps/v1", "Deployment", workload).Patch(
		"spec: {template: {spec: {containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 2}}}]}}}"))
	object := s.scale(scaling{trigger: q.trigger().with(keys{"latencyTarget": "1h"})})
	s.awaitExplanation("inactive: there is no work")
	jobs := q.hold(3)
	q.awaitRunning(3)
	s.awaitPrinted("3 current, 3 ready", "explain")
	release(jobs...)
	q.awaitEachDoneOnce()
	replicas.Await(0)
	return object
}

func TestABurstLeavesEventsAScorecardAndAnEpisode(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "stream")
	object := playBurst(s, q)
	rig.Eventually(t, func() error {
		text, err := s.describe()
		return cmp.Or(err, contains(text, "Waking"), contains(text, "Wants no replica (inactive: there is no work)"))
	})
	s.awaitPrinted("0 to 3 to 0", "explain")
	s.awaitPrinted("100% (0 late)", "explain")
	s.awaitGauge("inferscale_pod_starts_total", 3)
	s.awaitGauge("inferscale_requests_total", 3)
	s.awaitServed("/metrics", "inferscale_gpu_seconds_total{")

	rig.Must(t, object.Patch(`metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}`))
	s.awaitPrinted("It is paused", "explain")
	s.awaitGauge("inferscale_paused", 1)
}

func TestWithoutTheRightToWriteEventsItScalesAllTheSame(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, "rbac: {writeEvents: false}"), newQueue(t, "stream")
	playBurst(s, q)
	text, err := s.describe()
	rig.Must(t, err)
	if strings.Contains(text, "Waking") {
		t.Errorf("an event was written:\n%s", text)
	}
	rig.Eventually(t, func() error {
		if lines := strings.Count(s.scaler.Log(), "rbac.writeEvents=true"); lines != 1 {
			return fmt.Errorf("the log names the right %d times, want once", lines)
		}
		return nil
	})
}
