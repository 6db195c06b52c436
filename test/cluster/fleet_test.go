//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	example = examples + "learned-sizing.yaml"
	// released has the settings under which KEDA zeroes a busy fleet at the least excuse.
	released = "testdata/released.yaml"

	// reaction is how long a mistake may take to show: the HPA acts every 15 s, and KEDA every 5 s.
	reaction = 20 * time.Second
)

// fleet is the example's Deployment in a namespace with a broker of its own.
type fleet struct {
	namespace string
	// object is the name of its ScaledObject.
	object string
	jobs   []job

	mu sync.Mutex
	// sizes has every value that spec.replicas has had, however briefly.
	sizes []size
	// stopped has the pods that were told to stop.
	stopped map[string]bool
}

type size struct {
	replicas int
	since    time.Time
}

// newFleet starts the broker. The workload is for the caller to apply.
func newFleet(t *testing.T, namespace string) *fleet {
	t.Helper()
	f := &fleet{namespace: namespace, object: "render", stopped: map[string]bool{}}
	follow(t, client.AppsV1().Deployments(namespace).Watch, f.noteSize)
	follow(t, client.CoreV1().Pods(namespace).Watch, f.noteStop)
	apply(t, namespace, readFile(t, "testdata/broker.yaml"))
	f.kubectl(t, "wait", "--timeout=5m", "--for=condition=Ready", "pod/redis")
	t.Cleanup(func() {
		t.Logf("replicas in %s: %s", namespace, f.history())
		if t.Failed() {
			f.logState(t)
		}
		for _, j := range f.jobs {
			j.release(t)
		}
	})
	return f
}

// newBusyFleet returns when each of so many pods runs a job that lasts until it is released.
func newBusyFleet(t *testing.T, manifest string, pods int) *fleet {
	t.Helper()
	f := newFleet(t, newNamespace(t))
	jobs := f.send(t, pods, untilReleased)
	f.apply(t, workloadOf(t, manifest))
	// inferscale would add the pods itself, but only when the jobs have waited for most of the target.
	f.kubectl(t, "scale", "deployment/render", fmt.Sprint("--replicas=", pods))
	for _, j := range jobs {
		j.awaitStart(t)
	}
	f.apply(t, scaledObjectOf(t, manifest))
	f.awaitMetric(t, "inferscale_queue_running", float64(pods))
	return f
}

// newSleepingFleet starts at zero replicas, which saves the minute for which inferscale keeps pods that it finds.
func newSleepingFleet(t *testing.T) *fleet {
	t.Helper()
	f := newFleet(t, newNamespace(t))
	f.apply(t, workloadOf(t, example))
	f.kubectl(t, "scale", "deployment/render", "--replicas=0")
	f.awaitSleep(t)
	f.apply(t, scaledObjectOf(t, example))
	f.awaitCall(t)
	f.awaitMetric(t, "inferscale_active", 0)
	f.awaitSleep(t)
	return f
}

func workloadOf(t *testing.T, manifest string) string {
	t.Helper()
	return documentOf(t, manifest, "Deployment")
}

func scaledObjectOf(t *testing.T, manifest string) string {
	t.Helper()
	return documentOf(t, manifest, "ScaledObject")
}

func documents(t *testing.T, path string) []string {
	t.Helper()
	return strings.Split(readFile(t, path), "---\n")
}

// documentOf returns the first object of a kind in a file.
func documentOf(t *testing.T, path, kind string) string {
	t.Helper()
	for _, document := range documents(t, path) {
		if strings.Contains(document, "\nkind: "+kind+"\n") {
			return document
		}
	}
	t.Fatalf("%s has no %s", path, kind)
	return ""
}

// apply changes nothing in a manifest but the namespace in the broker's address.
func (f *fleet) apply(t *testing.T, manifest string) {
	t.Helper()
	apply(t, f.namespace, replace(t, manifest, "redis.default.svc", "redis."+f.namespace+".svc"))
}

func (f *fleet) kubectl(t *testing.T, arguments ...string) string {
	t.Helper()
	return mustRun(t, append([]string{"kubectl", "--namespace=" + f.namespace}, arguments...)...)
}

func (f *fleet) send(t *testing.T, count int, length time.Duration) (sent []job) {
	t.Helper()
	for range count {
		j := job(fmt.Sprintf("%s/%d", f.namespace, len(f.jobs)))
		j.send(t, "redis://redis."+f.namespace+".svc:6379", length)
		f.jobs = append(f.jobs, j)
		sent = append(sent, j)
	}
	return sent
}

// finish lets all jobs end. By the workers' record and by inferscale's, none may have been killed.
func (f *fleet) finish(t *testing.T) {
	t.Helper()
	for _, j := range f.jobs {
		j.release(t)
	}
	for _, j := range f.jobs {
		j.awaitEnd(t)
	}
	f.awaitMetric(t, "inferscale_queue_running", 0)
	for _, counter := range []string{"inferscale_killed_jobs_total", "inferscale_zeroed_while_active_total"} {
		count, err := f.metric(t, counter)
		must(t, err)
		if count != 0 {
			t.Errorf("%s is %v in %s", counter, count, f.namespace)
		}
	}
}

// expectSpared checks that the fleet has had at least so many replicas since a moment, and that no pod
// which still runs a job was told to stop. Such a job would be killed when the grace period ends.
func (f *fleet) expectSpared(t *testing.T, since time.Time, replicas int) {
	t.Helper()
	if least := slices.Min(f.sizesSince(since)); least < replicas {
		t.Errorf("%s fell to %d replicas, from %d: %s", f.namespace, least, replicas, f.history())
	}
	for _, j := range f.jobs {
		for _, a := range j.attempts(t) {
			if a.End.IsZero() && f.wasStopped(a.Pod) {
				t.Errorf("%s was told to stop while it runs job %s", a.Pod, j)
			}
		}
	}
}

func (f *fleet) noteSize(deployment *appsv1.Deployment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	replicas := int(*deployment.Spec.Replicas)
	if len(f.sizes) == 0 || f.sizes[len(f.sizes)-1].replicas != replicas {
		f.sizes = append(f.sizes, size{replicas, time.Now()})
	}
}

func (f *fleet) noteStop(pod *corev1.Pod) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if pod.DeletionTimestamp != nil {
		f.stopped[pod.Name] = true
	}
}

func (f *fleet) wasStopped(pod string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stopped[pod]
}

// awaitStop waits until one of the pods is told to stop.
func (f *fleet) awaitStop(t *testing.T, pods ...string) {
	t.Helper()
	eventually(t, func() error {
		if !slices.ContainsFunc(pods, f.wasStopped) {
			return fmt.Errorf("none of %v was told to stop", pods)
		}
		return nil
	})
}

// sizesSince returns the replicas at a moment, and every value since.
func (f *fleet) sizesSince(moment time.Time) (replicas []int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sizes {
		if s.since.Before(moment) {
			replicas = nil
		}
		replicas = append(replicas, s.replicas)
	}
	return replicas
}

func (f *fleet) awaitReplicas(t *testing.T, want int) {
	t.Helper()
	eventually(t, func() error {
		if now := f.sizesSince(time.Now()); !slices.Equal(now, []int{want}) {
			return fmt.Errorf("%s has %v replicas, want %d", f.namespace, now, want)
		}
		return nil
	})
}

// workers returns the workload's pods, those that are stopping included.
func (f *fleet) workers(t *testing.T) []corev1.Pod {
	t.Helper()
	pods, err := client.CoreV1().Pods(f.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=render"})
	must(t, err)
	return pods.Items
}

// awaitSleep waits for zero replicas, and for the last worker to have gone.
func (f *fleet) awaitSleep(t *testing.T) {
	t.Helper()
	f.awaitReplicas(t, 0)
	eventually(t, func() error {
		if left := f.workers(t); len(left) > 0 {
			return fmt.Errorf("%s has not ended", left[0].Name)
		}
		return nil
	})
}

func (f *fleet) history() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var steps []string
	for _, s := range f.sizes {
		steps = append(steps, fmt.Sprintf("%d at %s", s.replicas, s.since.Format(time.TimeOnly)))
	}
	return strings.Join(steps, ", ")
}

// logState shows what a failure's cause is usually read from, before the namespace goes.
func (f *fleet) logState(t *testing.T) {
	t.Helper()
	state, _ := run(nil, "kubectl", "get", "--namespace="+f.namespace, "pods,scaledobjects,hpa,events")
	t.Log(state)
	for _, pod := range scalerPods() {
		// A replica that does not know the workload says so, which is worth showing too.
		explanation, _ := run(nil, "kubectl", "exec", "--namespace=inferscale", pod, "--",
			"/inferscale", "explain", "--full", f.namespace+"/"+f.object)
		t.Logf("%s explains:\n%s", pod, explanation)
	}
}
