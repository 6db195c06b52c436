//go:build cluster

package cluster

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestTheExampleScalesFromZeroAndBack(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() {
		mustRun(t, "kubectl", "delete", "--namespace=default", "--filename="+example, "--filename=testdata/broker.yaml")
	})
	f := newFleet(t, "default")
	f.kubectl(t, "apply", "--filename="+example)
	f.awaitSleep(t)

	// One pod would need 4 minutes for these, and the target is 3.
	sent := time.Now()
	jobs := f.send(t, 12, 20*time.Second)
	t.Logf("the first job started after %s", jobs[0].awaitStart(t).Start.Sub(sent).Round(time.Second))
	f.finish(t)
	most := slices.Max(f.sizesSince(sent))
	t.Logf("%d jobs took %s, on up to %d replicas", len(jobs), since(sent), most)
	if most < 2 {
		t.Error("the fleet did not grow beyond the pod that KEDA woke")
	}

	idle := time.Now()
	f.awaitSleep(t)
	t.Logf("the last pod had gone %s later", since(idle))
}

// Of two pods, a ReplicaSet would remove the younger. Here that is the one whose job is still running.
func TestScaleInSparesALongJob(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newNamespace(t))
	f.send(t, 6, 20*time.Second)
	long := f.send(t, 2, untilReleased)
	f.apply(t, readFile(t, example))

	runs := map[string]job{}
	for _, j := range long {
		runs[j.awaitStart(t).Pod] = j
	}
	busy := slices.DeleteFunc(f.workers(t), func(pod corev1.Pod) bool { return runs[pod.Name] == "" })
	slices.SortFunc(busy, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	older, younger := busy[0].Name, busy[1].Name
	grace := time.Duration(*busy[0].Spec.TerminationGracePeriodSeconds) * time.Second
	outlastGrace := func(j job) { time.Sleep(time.Until(j.awaitStart(t).Start.Add(grace + time.Second))) }

	outlastGrace(runs[older])
	runs[older].release(t)
	idle := time.Now()
	f.awaitStop(t, older, younger)
	t.Logf("the fleet shrank %s after a pod fell idle", since(idle))
	for _, pod := range f.workers(t) {
		if pod.Name == younger && pod.Annotations[corev1.PodDeletionCost] == "" {
			t.Errorf("%s runs a job, and has no deletion cost", younger)
		}
	}

	outlastGrace(runs[younger])
	f.expectSpared(t, idle, 1)
	f.finish(t)
}

// The first process of a container ignores SIGTERM until it has a handler. A worker that missed it would
// start, take jobs, and be killed in one when the grace period ends.
func TestScaleInEndsAPodThatIsStillStarting(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newNamespace(t))
	jobs := f.send(t, 2, untilReleased)
	f.apply(t, replace(t, readFile(t, example), "env:\n", "env:\n            - {name: SLOW_IMPORT, value: \"1\"}\n"))

	// The first pod takes one job. A second is added for the other, and stays in its imports.
	first := f.awaitImport(t, "")
	job(first).release(t)
	jobs[0].awaitStart(t)
	starting := f.awaitImport(t, first)

	// The first pod takes that job too, which leaves the second with nothing to do.
	jobs[0].release(t)
	f.awaitStop(t, starting)
	stopped := time.Now()
	bait := f.send(t, 1, time.Second)[0]
	_, err := run(nil, "kubectl", "wait", "--namespace="+f.namespace, "--for=delete", "--timeout=1m", "pod/"+starting)
	if err == nil {
		t.Logf("the pod had gone %s after it was told to stop", since(stopped))
	} else {
		t.Errorf("the pod did not end on SIGTERM: %v", err)
		job(starting).release(t)
		time.Sleep(reaction)
	}

	f.finish(t)
	if bait.awaitStart(t).Pod == starting {
		t.Errorf("%s took a job after it was told to stop", starting)
	}
}

// awaitImport returns a pod, other than the known one, that is in the slow import of app/tasks.py.
func (f *fleet) awaitImport(t *testing.T, known string) (importing string) {
	t.Helper()
	eventually(t, func() error {
		for _, pod := range f.workers(t) {
			if pod.Name != known && len(job(pod.Name).attempts(t)) > 0 {
				importing = pod.Name
				return nil
			}
		}
		return errors.New("no new pod has begun its imports")
	})
	return importing
}

// This shows that the zeros which the other tests read are worth something.
func TestAKilledJobIsCounted(t *testing.T) {
	t.Parallel()
	f := newBusyFleet(t, example, 1)
	f.awaitMetric(t, "inferscale_killed_jobs_total", 0)

	victim := f.jobs[0]
	f.kubectl(t, "delete", "pod", victim.awaitStart(t).Pod, "--grace-period=5")
	gone := time.Now()
	f.awaitMetric(t, "inferscale_killed_jobs_total", 1)
	t.Logf("the job was counted %s after its pod had gone", since(gone))
	if first := victim.attempts(t)[0]; !first.End.IsZero() {
		t.Errorf("the workers' record has an end for the killed job: %+v", first)
	}

	time.Sleep(reaction)
	f.awaitMetric(t, "inferscale_killed_jobs_total", 1)
}
