//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// newListedScene has no KEDA object: the chart's values list the workload.
func newListedScene(t *testing.T, q *queue) *scene {
	t.Helper()
	s := &scene{Namespace: cluster.Namespace(t), t: t}
	trigger := q.trigger().with(keys{"scaleDownCooldown": cooldown.String()})
	s.install(fmt.Sprintf("workloads: [{namespace: %s, name: %s, trigger: %s}]", s.Name, workload, rig.JSON(trigger)), cluster.APIServer)
	return s
}

var desiredGauge = regexp.MustCompile(`(?m)^inferscale_desired_replicas\{.*\} (\d+)$`)

// desired returns "" while the gauge is absent.
func (s *scene) desired() (string, error) {
	metrics, err := s.scaler.Get("/metrics")
	if match := desiredGauge.FindStringSubmatch(metrics); match != nil {
		return match[1], err
	}
	return "", err
}

func (s *scene) awaitDesired(want string) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		got, err := s.desired()
		if err == nil && got != want {
			err = fmt.Errorf("inferscale_desired_replicas is %q, want %q", got, want)
		}
		return err
	})
}

func TestShadowModeChangesNothing(t *testing.T) {
	t.Parallel()
	q := newQueue(t, "list")
	s := newListedScene(t, q)
	// The Deployment does not exist yet, so there is no answer.
	s.awaitExplanation("does not exist")
	s.awaitDesired("")

	replicas := s.run(2, q.worker(0))
	jobs := q.hold(7)
	s.awaitDesired("7")
	release(jobs...)
	s.awaitDesired("0")
	q.server.Stop()
	s.awaitDesired("")
	replicas.Stayed(time.Time{}, 2, 2)
}
