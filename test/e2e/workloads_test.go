//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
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

// A stand-in adapter passes the gauge to the real HPA controller. It takes the place of KEDA's
// metrics server, so this is not parallel.
func TestPlainHPAFollowsTheGauge(t *testing.T) {
	q := newQueue(t, "list")
	s := newListedScene(t, q)
	cluster.ReplaceMetricsServer(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.HasSuffix(r.URL.Path, "/v1beta1"):
			fmt.Fprint(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"external.metrics.k8s.io/v1beta1",
				"resources":[{"name":"inferscale_desired_replicas","kind":"ExternalMetricValueList","namespaced":true,"verbs":["get"]}]}`)
		case strings.HasSuffix(r.URL.Path, "/inferscale_desired_replicas"):
			item := ""
			if value, _ := s.desired(); value != "" {
				item = fmt.Sprintf(`{"metricName":"inferscale_desired_replicas","value":%q}`, value)
			}
			fmt.Fprintf(w, `{"kind":"ExternalMetricValueList","apiVersion":"external.metrics.k8s.io/v1beta1","items":[%s]}`, item)
		default:
			http.NotFound(w, r)
		}
	})
	jobs := q.hold(3)
	replicas := s.run(1, q.worker(0))
	hpa := s.Apply(`
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: %s}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}
  minReplicas: 0
  maxReplicas: 10
  behavior: {scaleDown: {stabilizationWindowSeconds: 0}}
  metrics:
    - type: External
      external: {metric: {name: inferscale_desired_replicas}, target: {type: AverageValue, averageValue: "1"}}`, workload)
	full := replicas.Await(3).Add(time.Nanosecond)
	q.awaitRunning(3)

	rig.Must(t, q.client.Save(t.Context()).Err())
	q.server.Stop()
	s.await(hpa, "ScalingActive", "False")
	q.server.Restart()
	s.await(hpa, "ScalingActive", "True")
	replicas.Stayed(full, 3, 3)

	release(jobs...)
	replicas.Await(0)
	q.hold(2)
	replicas.Await(2)
}
