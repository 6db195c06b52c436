//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap/zaptest"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// follower is internal/kube on the real API server, with the chart's Role for one namespace.
type follower struct {
	*rig.Namespace
	t      *testing.T
	client *kube.Client
	path   *rig.Proxy

	mu       sync.Mutex
	requests []string
	next     http.RoundTripper
}

func newFollower(t *testing.T, patchPods bool) *follower {
	t.Helper()
	f := &follower{Namespace: cluster.Namespace(t), t: t, path: cluster.Proxy(t, cluster.APIServer)}
	// The workloads share inferscale's namespace, where the election's right would reach them.
	release := f.Install(fmt.Sprintf("rbac: {namespaces: [%s], patchPods: %t, patchOwnPods: false}", f.Name, patchPods))
	config := cluster.Config(f.path.Address, release.Token())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		f.next = next
		return f
	})
	var err error
	f.client, err = kube.New(config, catalog.Schema(), zaptest.NewLogger(t))
	rig.Must(t, err)
	t.Cleanup(f.client.Close)
	return f
}

// RoundTrip records the requests that were answered. On a busy machine, others may be repeated.
func (f *follower) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(r)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.requests = append(f.requests, r.Method+" "+r.URL.Path)
	}
	return response, err
}

func (f *follower) count(part string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Count(strings.Join(f.requests, "\n"), part)
}

func (f *follower) follow(ref kube.Ref) *kube.Workload {
	if ref.Namespace == "" {
		ref.Namespace = f.Name
	}
	w := f.client.Follow(ref)
	f.t.Cleanup(w.Close)
	return w
}

func (f *follower) followTarget(apiVersion, kind string) *kube.Workload {
	return f.follow(kube.Ref{Target: &kedaapi.ScaleTarget{APIVersion: apiVersion, Kind: kind, Name: workload}})
}

// pausedOwner creates a KEDA object that KEDA leaves alone.
func (f *follower) pausedOwner(kind, spec string, trigger keys) *rig.Object {
	return f.Apply(`
apiVersion: keda.sh/v1alpha1
kind: %s
metadata: {name: %s, annotations: {autoscaling.keda.sh/paused: "true"}}
spec: {%s, triggers: [{type: external, metadata: %s}]}`, kind, workload, spec, rig.JSON(trigger))
}

func summary(fleet signal.Fleet) string {
	if fleet.State != signal.Known {
		return fleet.State.String() + ": " + fleet.Cause
	}
	text := fmt.Sprintf("wanted %d, ready %d, starting %d, terminating %d, max %d", fleet.Wanted, fleet.Ready, fleet.Starting, fleet.Terminating, fleet.Max)
	if fleet.Job != nil {
		text += fmt.Sprintf(", running share %g", fleet.Job.RunningShare)
	}
	return text
}

// expect waits until the fleet's summary contains some text.
func (f *follower) expect(w *kube.Workload, text string) (fleet signal.Fleet) {
	f.t.Helper()
	rig.Eventually(f.t, func() error {
		if fleet = w.Fleet(f.t.Context()); fleet.State == signal.Empty {
			f.t.Fatal("the fleet is Empty")
		}
		return contains(summary(fleet), text)
	})
	return fleet
}

func readyAtOnce(ctx context.Context, pod *rig.Pod) {
	pod.SetReady(true)
	<-ctx.Done()
}

func TestKubeFollowsPodsThroughTheirLife(t *testing.T) {
	t.Parallel()
	f := newFollower(t, false)
	pods, drained := make(chan *rig.Pod, 10), make(chan struct{})
	f.Kubelet(func(ctx context.Context, pod *rig.Pod) {
		if strings.HasPrefix(pod.Name, workload) {
			pods <- pod
		}
		<-ctx.Done()
		proceed(t.Context(), drained)
	})
	w := f.follow(kube.Ref{Name: workload})
	f.expect(w, "unknown: there is no ScaledObject or ScaledJob")
	owner := f.pausedOwner("ScaledObject", "scaleTargetRef: {name: worker}, maxReplicaCount: 7", keys{})
	f.expect(w, "unknown: Deployment "+f.Name+"/worker does not exist")

	deploy(f.Namespace, "Deployment", "bystander", 2)
	deployment := deploy(f.Namespace, "Deployment", workload, 1)
	f.expect(w, "wanted 1, ready 0, starting 1, terminating 0, max 7")
	pod := <-pods
	pod.SetReady(true)
	if got := f.expect(w, "ready 1, starting 0").Pods; len(got) != 1 || got[0].Name != pod.Name || got[0].IP.String() != pod.IP || got[0].Startup == 0 {
		t.Errorf("the pods are %+v, want %s at %s with its start-up time", got, pod.Name, pod.IP)
	}
	pod.SetReady(false)
	if got := f.expect(w, "ready 0, starting 0").Pods[0]; got.Phase != signal.PodUnready {
		t.Errorf("a pod that lost readiness is %+v, want it unready", got)
	}
	rig.Must(t, deployment.Patch("spec: {replicas: 0}"))
	f.expect(w, "wanted 0, ready 0, starting 0, terminating 1")
	close(drained)
	f.expect(w, "wanted 0, ready 0, starting 0, terminating 0")

	rig.Must(t, deployment.Patch(`spec: {replicas: 1, template: {spec: {nodeName: null}}}`))
	rig.Eventually(t, func() error { return contains(fmt.Sprintf("%+v", w.Fleet(t.Context()).Pods), "Stuck:Unschedulable") })

	rig.Must(t, owner.Patch("spec: {scaleTargetRef: {name: bystander}, maxReplicaCount: null}"))
	f.expect(w, "wanted 2, ready 0, starting 2, terminating 0, max 100")
	rig.Must(t, owner.Delete())
	f.expect(w, "unknown: there is no ScaledObject or ScaledJob")
}

func TestKubeFollowsAnythingWithScale(t *testing.T) {
	t.Parallel()
	f := newFollower(t, false)
	f.Kubelet(readyAtOnce)
	deploy(f.Namespace, "StatefulSet", workload, 2)
	f.expect(f.followTarget("", "StatefulSet"), "wanted 2, ready 2")

	w := f.followTarget("test.example/v1", "Pool")
	f.expect(w, "unknown: the cluster has no kind Pool in test.example/v1")
	definition := cluster.Apply(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.test.example}
spec:
  group: test.example
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}}`)
	rig.Eventually(t, func() error { return definition.Has("Established", "True") })
	f.expect(w, "unknown: Pool "+f.Name+"/worker does not exist")
	pool := f.Apply(`{apiVersion: test.example/v1, kind: Pool, metadata: {name: worker}, spec: {size: 0}}`)
	f.expect(w, "unknown: Pool "+f.Name+"/worker gives no pod selector")
	rig.Must(t, pool.Patch("status: {selector: pool=worker}"))
	f.expect(w, "wanted 0, ready 0")
	// Nothing makes pods for a Pool, so no event hints at this change.
	rig.Must(t, pool.Patch("spec: {size: 3}"))
	f.expect(w, "wanted 3, ready 0")
}

func TestKubeTellsJobsFromObjectsOfOneName(t *testing.T) {
	t.Parallel()
	f := newFollower(t, false)
	f.Kubelet(readyAtOnce)
	deploy(f.Namespace, "Deployment", workload, 2)
	f.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: job, labels: {scaledjob.keda.sh/name: worker}}, spec: {nodeName: rig, containers: [{name: main, image: none}]}}`)
	ofObject, ofJob := keys{"redisQueue": "live"}, keys{"redisQueue": "batch"}
	secret := keys{"redisURLFromEnv": "URL"}
	f.pausedOwner("ScaledObject", "scaleTargetRef: {name: worker}", ofObject.with(secret))
	job := f.pausedOwner("ScaledJob", "maxReplicaCount: 9, jobTargetRef: {template: {spec: {containers: [{name: main, image: none}]}}}", ofJob.with(secret))

	if fleet := f.expect(f.follow(kube.Ref{Name: workload, Metadata: ofObject}), "wanted 2, ready 2"); fleet.Job != nil {
		t.Error("the ScaledObject's trigger was taken for the ScaledJob's")
	}
	w := f.follow(kube.Ref{Name: workload, Metadata: ofJob})
	f.expect(w, "wanted 1, ready 1, starting 0, terminating 0, max 9, running share 1")
	rig.Must(t, job.Patch("spec: {scalingStrategy: {strategy: accurate}}"))
	f.expect(w, "running share 0")
	f.expect(f.follow(kube.Ref{Name: workload, Metadata: keys{"redisQueue": "neither"}}), "rename one")
}

func TestKubeNamesWhatIsDenied(t *testing.T) {
	t.Parallel()
	f := newFollower(t, false)
	f.expect(f.follow(kube.Ref{Namespace: "default", Name: workload}), "unknown: inferscale may not list and watch scaledobjects.keda.sh in namespace default")
	f.expect(f.follow(kube.Ref{Namespace: "default", Target: &kedaapi.ScaleTarget{Name: workload}}), "rbac.namespaces")

	deploy(f.Namespace, "Deployment", workload, 1)
	w := f.followTarget("", "")
	pod := f.expect(w, "starting 1").Pods[0]
	rig.Eventually(t, func() error { return contains(fmt.Sprint(w.CanMark(t.Context())), "rbac.patchPods=true") })
	_, err := w.Mark(t.Context(), map[string]float64{pod.Name: 1}, nil)
	rig.Must(t, contains(fmt.Sprint(err), "rbac.patchPods=true"))
}

func TestKubePatchesOnlyOnChange(t *testing.T) {
	t.Parallel()
	f := newFollower(t, true)
	f.Kubelet(readyAtOnce)
	deploy(f.Namespace, "StatefulSet", workload, 3)
	w, second := f.followTarget("", "StatefulSet"), f.followTarget("", "StatefulSet")
	f.expect(w, "ready 3")
	rig.Eventually(t, func() error { return w.CanMark(t.Context()) })

	type load = map[string]float64
	for _, step := range []struct {
		trigger *kube.Workload
		load    load
		want    keys
		patches int
	}{
		{w, load{"worker-0": 10, "worker-1": 0.5, "stranger": 1}, keys{"worker-0": "10", "worker-1": "1"}, 2},
		{w, load{"worker-0": 10, "worker-1": 0.5}, keys{"worker-0": "10", "worker-1": "1"}, 2},
		{w, load{"worker-0": 13, "worker-1": 1}, keys{"worker-0": "10", "worker-1": "1"}, 2},
		{second, load{"worker-2": 4}, keys{"worker-0": "10", "worker-1": "1", "worker-2": "4"}, 3},
		{w, load{"worker-0": 9}, keys{"worker-0": "10", "worker-2": "4"}, 4},
	} {
		rig.Eventually(t, func() error {
			_, err := step.trigger.Mark(t.Context(), step.load, nil)
			return err
		})
		got := keys{}
		for _, pod := range f.List("v1", "Pod") {
			if cost, ok := pod.GetAnnotations()["controller.kubernetes.io/pod-deletion-cost"]; ok {
				got[pod.GetName()] = cost
			}
		}
		if patches := f.count(http.MethodPatch); !maps.Equal(got, step.want) || patches > step.patches {
			t.Fatalf("after load %v, the costs are %v from %d patches, want %v from %d", step.load, got, patches, step.want, step.patches)
		}
	}
}

func TestKubeCatchesUpAfterAnOutage(t *testing.T) {
	t.Parallel()
	f := newFollower(t, true)
	f.Kubelet(readyAtOnce)
	deployment := deploy(f.Namespace, "Deployment", workload, 1)
	w := f.followTarget("", "")
	f.expect(w, "wanted 1, ready 1")

	for i, fail := range []func(){f.path.Hang, f.path.Cut} {
		fail()
		if fleet := f.expect(w, "unknown: cannot reach the Kubernetes API server"); fleet.Wanted != i+1 {
			t.Errorf("%d replicas are wanted during the outage, want the last known %d", fleet.Wanted, i+1)
		}
		if _, err := w.Mark(t.Context(), nil, nil); err == nil {
			t.Error("Mark succeeded during the outage")
		}
		rig.Must(t, deployment.Patch(fmt.Sprintf("spec: {replicas: %d}", i+2)))
		f.path.Restore()
		f.expect(w, fmt.Sprintf("wanted %d, ready %[1]d", i+2))
	}

	// A quiet workload is not polled at each sample.
	time.Sleep(outlast)
	before, began := f.count("/scale"), time.Now()
	for time.Since(began) < outlast {
		w.Fleet(t.Context())
		time.Sleep(100 * time.Millisecond)
	}
	if reads, lasted := f.count("/scale")-before, time.Since(began); float64(reads) > lasted.Seconds()/2 {
		t.Errorf("/scale was read %d times in %s", reads, lasted)
	}
}

var namespacedWatches = regexp.MustCompile(`(?m)^apiserver_longrunning_requests\{.*resource="(?:pods|scaledobjects|scaledjobs)",scope="namespace".*verb="WATCH".* (\d+)$`)

// It reads the API server's own count of watches, so it is not parallel.
func TestKubeSharesWatchesAndLeavesNone(t *testing.T) {
	f := newFollower(t, false)
	awaitWatches := func(want int) {
		t.Helper()
		rig.Eventually(t, func() error {
			metrics, err := cluster.Run("kubectl", "get", "--raw=/metrics")
			got := 0
			for _, match := range namespacedWatches.FindAllStringSubmatch(metrics, -1) {
				count, _ := strconv.Atoi(match[1])
				got += count
			}
			if err == nil && got != want {
				err = fmt.Errorf("the API server has %d watches on one namespace, want %d", got, want)
			}
			return err
		})
	}
	deploy(f.Namespace, "Deployment", workload, 0)
	f.pausedOwner("ScaledObject", "scaleTargetRef: {name: worker}", keys{})
	before := goleak.IgnoreCurrent()
	awaitWatches(0)

	first, second := f.follow(kube.Ref{Name: workload}), f.follow(kube.Ref{Name: workload, Metadata: keys{"redisQueue": "other"}})
	f.expect(first, "wanted 0")
	f.expect(second, "wanted 0")
	awaitWatches(3)
	first.Close()
	f.expect(second, "wanted 0")
	awaitWatches(3)
	second.Close()
	awaitWatches(0)

	f.client.Close()
	rig.Eventually(t, func() error { return goleak.Find(before) })
}
