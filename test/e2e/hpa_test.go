//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	hpaExamples = "../../examples/hpa/"
	// captioner is the examples' workload. A replica stands for two of its jobs.
	captioner      = "captioner"
	captionerGauge = `inferscale_desired_replicas{namespace="default", name="captioner"}`
	// monitoringValues are those of docs/guides/monitoring.md.
	monitoringValues = `
serviceMonitor: {enabled: true}
networkPolicy: {httpFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]}
`
)

// hpaRoute is what docs/guides/without-keda.md sets up, in a cluster that has never had KEDA.
type hpaRoute struct {
	t          *testing.T
	cluster    *rig.Cluster
	prometheus *rig.Prometheus
	// leaderPath is the first leader's path to the API server.
	leaderPath *rig.Proxy
	// namespace is the captioner's.
	namespace *rig.Namespace
	hpa       *rig.Object
	replicas  *rig.History
}

// Prometheus, the adapter and the HPA all run at their default pace.
func TestPlainHPAFollowsTheGauge(t *testing.T) {
	// An API server starts much sooner before the parallel tests do.
	r := &hpaRoute{t: t, cluster: cluster.WithoutKEDA(t)}
	t.Parallel()
	q := newQueue(t, "list")
	r.installScaler(q)
	r.applyWorkload(q)
	r.awaitSeries(1)
	r.cluster.NamespaceNamed(t, "monitoring").PrometheusAdapter(hpaExamples+"adapter-values.yaml", r.prometheus.Address)
	r.awaitAsleep()

	queued := time.Now()
	jobs := q.hold(6)
	awake := r.replicas.Await(3)
	t.Logf("the wake took %.1f s", awake.Sub(queued).Seconds())
	r.replicas.Stayed(queued, 0, 3)
	q.awaitRunning(3)

	// The standby takes over. Prometheus keeps the old leader's last sample for two scrape intervals more.
	r.leaderPath.Cut()
	r.awaitSeries(2)
	r.awaitMetric("3")

	rig.Must(t, q.client.Save(t.Context()).Err())
	q.server.Stop()
	r.awaitMetric()
	r.awaitScalingActive("False")
	q.server.Restart()
	r.awaitScalingActive("True")
	r.replicas.Stayed(awake.Add(time.Nanosecond), 3, 3)

	release(jobs...)
	r.awaitAsleep()
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
}

// example reads a file of examples/hpa, and replaces each old text with the new one that follows it.
func (r *hpaRoute) example(file string, oldNew ...string) string {
	r.t.Helper()
	text, err := os.ReadFile(hpaExamples + file)
	rig.Must(r.t, err)
	for pair := range slices.Chunk(oldNew, 2) {
		rig.Must(r.t, contains(string(text), pair[0]))
	}
	return strings.NewReplacer(oldNew...).Replace(string(text))
}

// installScaler installs the chart, and starts both of its replicas and Prometheus.
func (r *hpaRoute) installScaler(q *queue) {
	r.t.Helper()
	workloads := r.example("workloads.yaml", "redis.default.svc:6379", q.server.Addr, "jobs:running", "running",
		"scaleDownCooldown: 5m", "scaleDownCooldown: "+cooldown.String())
	n := r.cluster.NamespaceNamed(r.t, "inferscale")
	n.AcceptServiceMonitors()
	release := n.Install(workloads + r.addNeighbours() + monitoringValues)
	r.awaitPods(n, 2)
	pods := n.List("v1", "Pod")
	first, second := pods[0].GetName(), pods[1].GetName()
	r.leaderPath = r.cluster.Proxy(r.t, r.cluster.APIServer)
	// The one that starts first leads.
	leader := release.StartIn(first, r.leaderPath.Address)
	standby := release.StartIn(second, r.cluster.APIServer)
	r.prometheus = release.Prometheus(map[string]*rig.Scaler{first: leader, second: standby})
}

// addNeighbours returns entries for two workloads that always want 7 replicas, which must not reach the
// captioner's HPA. One shares its namespace, and the other its name.
func (r *hpaRoute) addNeighbours() (entries string) {
	r.t.Helper()
	q := newQueue(r.t, "list")
	q.hold(7)
	for namespace, name := range map[string]string{"default": "neighbour", "other": captioner} {
		deploy(r.cluster.NamespaceNamed(r.t, namespace), "Deployment", name, 0)
		entries += fmt.Sprintf("  - {namespace: %s, name: %s, trigger: %s}\n", namespace, name, rig.JSON(q.trigger()))
	}
	return entries
}

// applyWorkload applies the example's Deployment and HPA.
func (r *hpaRoute) applyWorkload(q *queue) {
	r.t.Helper()
	r.namespace = r.cluster.NamespaceNamed(r.t, "default")
	r.namespace.Kubelet(q.worker(0))
	manifests := r.example("hpa.yaml", "      containers:", "      nodeName: "+rig.Node+"\n      containers:")
	deployment, hpa, _ := strings.Cut(manifests, "---\n")
	r.replicas = r.namespace.Record(r.namespace.Apply("%s", deployment))
	r.hpa = r.namespace.Apply("%s", hpa)
}

// awaitAsleep also waits for the last pod to go, since it could still take a job.
func (r *hpaRoute) awaitAsleep() {
	r.t.Helper()
	r.replicas.Await(0)
	r.awaitPods(r.namespace, 0)
}

func (r *hpaRoute) awaitPods(n *rig.Namespace, want int) {
	r.t.Helper()
	rig.Eventually(r.t, func() error {
		if got := len(n.List("v1", "Pod")); got != want {
			return fmt.Errorf("%s has %d pods, want %d", n.Name, got, want)
		}
		return nil
	})
}

// awaitSeries waits until Prometheus has the captioner's gauge from that many pods, and the neighbours' too.
func (r *hpaRoute) awaitSeries(want int) {
	r.t.Helper()
	rig.Eventually(r.t, func() error {
		got, err := r.prometheus.Count(captionerGauge + " and on (pod) count by (pod) (inferscale_desired_replicas == 7) == 2")
		if err == nil && got != want {
			err = fmt.Errorf("%d pods have %s and the neighbours' gauges, want %d", got, captionerGauge, want)
		}
		return err
	})
}

// metric makes the guide's request, and returns the values that the HPA would add up.
func (r *hpaRoute) metric() (values []string, err error) {
	const path = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default/inferscale_desired_replicas?labelSelector=name=captioner"
	output, err := r.cluster.Run("kubectl", "get", "--raw", path)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []struct{ Value string } }
	err = json.Unmarshal([]byte(output), &list)
	for _, item := range list.Items {
		values = append(values, item.Value)
	}
	return values, err
}

// awaitMetric waits until the adapter has values, or none if none are wanted. They must then be right at once.
func (r *hpaRoute) awaitMetric(want ...string) {
	r.t.Helper()
	var got []string
	rig.Eventually(r.t, func() (err error) {
		got, err = r.metric()
		if err == nil && (len(got) == 0) != (len(want) == 0) {
			err = fmt.Errorf("the adapter still gives %q, want %q", got, want)
		}
		return err
	})
	if !slices.Equal(got, want) {
		r.t.Fatalf("the adapter gives %q, want %q", got, want)
	}
}

func (r *hpaRoute) awaitScalingActive(status string) {
	r.t.Helper()
	rig.Eventually(r.t, func() error { return r.hpa.Has("ScalingActive", status) })
}
