//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/migrate"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

func TestAMigratedObjectScalesFromZero(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ moreKeys, source string }{
		"read by inferscale": {source: "redis"},
		"read through KEDA":  {moreKeys: `, unsafeSsl: "true"`, source: "keda"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, q := newScene(t, readsKEDATriggers), newQueue(t, "list")
			// Its pods take no job, so the count stays.
			replicas := s.Record(deploy(s.Namespace, "Deployment", workload, 0))
			before := fmt.Sprintf(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s}
  triggers:
    - type: redis
      metadata: {address: %q, listName: jobs, listLength: "2"%s}
`, workload, q.server.Addr, c.moreKeys)
			s.await(s.Apply("%s", before), "Ready", "True")

			// migrate refuses a loopback address, which would be inferscale's own in a cluster.
			const service = "redis.ml.svc:6379"
			input := strings.NewReader(strings.ReplaceAll(before, q.server.Addr, service))
			result, err := migrate.Manifests("worker.yaml", input, migrate.Options{ScalerAddress: s.scaler.GRPC})
			rig.Must(t, err)
			rig.Must(t, result.Objects[0].Obstacle)
			rig.Must(t, contains(string(result.Text), "queueSource: "+c.source))
			s.Apply("%s", strings.ReplaceAll(string(result.Text), service, q.server.Addr))
			s.awaitExplanation("there is no work")
			replicas.Stayed(time.Time{}, 0, 0)
			q.hold(6)
			replicas.Await(3)
			s.awaitExplanation("6 waiting")
		})
	}
}
