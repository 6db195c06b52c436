//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const leaderWorkerSet = "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet"

// deployGroups creates a LeaderWorkerSet of groups of three pods, named worker-G, worker-G-1 and worker-G-2.
func (s *scene) deployGroups(replicas int, podSpec string) *rig.History {
	s.t.Helper()
	cluster.NeedLeaderWorkerSets(s.t)
	return s.Record(s.Apply(`{%s, metadata: {name: %s},
  spec: {replicas: %d, leaderWorkerTemplate: {size: 3, workerTemplate: {spec: %s}}}}`, leaderWorkerSet, workload, replicas, podSpec))
}

// rank is 0 for a leader.
func rank(pod *rig.Pod) string {
	return append(strings.Split(pod.Name, "-"), "0")[2]
}

func TestLeaderWorkerSetScalesByWholeGroups(t *testing.T) {
	t.Parallel()
	running := func(count int) script { return func(int, int) reading { return reading{running: count} } }
	s, servers := newScene(t, ""), newModelServers(t, running(2))
	// The leader and the first worker are data-parallel ranks. The second worker serves no metrics.
	s.Kubelet(func(ctx context.Context, pod *rig.Pod) {
		if rank(pod) == "2" {
			readyAtOnce(ctx, pod)
		} else {
			servers.container(ctx, pod)
		}
	})
	scheduler := s.Scheduler()
	scheduler.AddNode(2)
	groups := s.deployGroups(1, scheduler.PodSpec())
	s.scale(scaling{targetKind: leaderWorkerSet, min: 1, max: 2, trigger: servers.trigger()})

	s.awaitPrinted("1 current, 0 ready, 1 waiting for a node or a quota", "explain")
	s.awaitPrinted("is Pending for want of a GPU", "check", "--live")
	scheduler.AddNode(4)
	s.awaitPrinted("1 current, 1 ready", "explain")
	s.awaitExplanation("0 waiting + 4 running")

	// Two ranks of three requests are more than queueTarget. The leader's alone are not.
	servers.play(0, func(index, _ int) reading { return reading{running: map[bool]int{true: 3}[index < 2]} })
	groups.Await(2)
	s.awaitPrinted("2 current, 2 ready", "explain")
	s.awaitGauge("inferscale_ready_replicas", 2)
	servers.play(0, running(0))
	groups.Await(1)
}

func TestLeaderWorkerSetKeepsAGroupWhoseWorkerHoldsAJob(t *testing.T) {
	t.Parallel()
	// The chart's default rights are enough, since no pod is patched.
	s, q := newScene(t, ""), newQueue(t, "stream")
	s.Kubelet(func(ctx context.Context, pod *rig.Pod) {
		if rank(pod) == "1" {
			q.worker(0)(ctx, pod)
		} else {
			readyAtOnce(ctx, pod)
		}
	})
	groups := s.deployGroups(0, `{nodeName: rig, terminationGracePeriodSeconds: 600, containers: [{name: main, image: none}]}`)
	s.scale(scaling{targetKind: leaderWorkerSet, trigger: q.trigger().with(keys{"protectBusyPods": "true"})})

	short := q.hold(2)
	q.awaitRunning(2)
	s.awaitPrinted("2 current, 2 ready", "explain")
	// This one goes to the highest group, which is the first to be removed.
	long := q.hold(1)
	q.awaitRunning(3)
	full := groups.Await(3).Add(time.Nanosecond)
	release(short...)
	s.awaitExplanation("the highest of that many holds a job")
	s.awaitExplanation("protectBusyPods cannot choose which pod goes")
	s.outlastPolls(cooldown)
	groups.Stayed(full, 3, 3)

	release(long...)
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
	groups.Await(0)
}

// The test plays Argo's controller, which needs an older client-go than the other programs are built with.
func TestRolloutIsFollowedThroughAPromotion(t *testing.T) {
	t.Parallel()
	rig.Must(t, cluster.InstallCRDs(os.Getenv("ROLLOUT_CRD")))
	f := newFollower(t, true)
	f.Kubelet(readyAtOnce)
	rollout := f.Apply(`
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: %s}
spec: {replicas: 2, selector: {matchLabels: {app: %[1]s}}, template: %s, strategy: {blueGreen: {activeService: api}}}`,
		workload, podTemplate(workload, rig.Node))
	startRevision := func(hash string) *rig.Object {
		labels := fmt.Sprintf("{app: %s, rollouts-pod-template-hash: %s}", workload, hash)
		return f.Apply(`
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: %s}
spec:
  replicas: 2
  selector: {matchLabels: %s}
  template: {metadata: {labels: %[2]s}, spec: {nodeName: rig, containers: [{name: main, image: none}]}}`, hash, labels)
	}
	w := f.followTarget("argoproj.io/v1alpha1", "Rollout")
	promote := func(hash string) {
		rig.Must(t, rollout.Patch(fmt.Sprintf(`status: {HPAReplicas: 2, selector: "app=%s,rollouts-pod-template-hash=%s"}`, workload, hash), "status"))
	}
	expect := func(active string, inactive int) {
		t.Helper()
		rig.Eventually(t, func() error {
			fleet := w.Fleet(t.Context())
			for _, pod := range fleet.Pods {
				if strings.HasPrefix(pod.Name, active) != (pod.Phase == signal.PodReady) {
					return fmt.Errorf("the pods are %+v, want only those of %s to be ready replicas", fleet.Pods, active)
				}
			}
			return contains(fmt.Sprintf("%s, inactive %d", summary(fleet), fleet.Inactive),
				fmt.Sprintf("wanted 2, ready 2, starting 0, terminating %d, max 0, inactive %[1]d", inactive))
		})
	}

	blue := startRevision("blue")
	promote("blue")
	expect("blue", 0)
	startRevision("green")
	expect("blue", 2)
	promote("green")
	expect("green", 2)
	rig.Must(t, blue.Patch("spec: {replicas: 0}"))
	expect("green", 0)
	if removal := w.Fleet(t.Context()).Removal; removal != signal.RemovesCheapest {
		t.Errorf("a Rollout has removal %d, and obeys pod-deletion-cost", removal)
	}
}

func TestCronPreWarmsBesideOurTrigger(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "stream")
	replicas := s.run(0, q.worker(0))
	ours := q.source().with(keys{
		"scalerAddress": s.scaler.GRPC, "latencyTarget": "3m", "serviceTime": "2m", "startupTime": "1s",
		"scaleDownCooldown": cooldown.String(),
	})
	object := s.scale(scaling{trigger: ours})
	setWindow := func(start, end time.Time) {
		const daily = "4 15 * * *"
		cron := keys{"timezone": "UTC", "start": start.UTC().Format(daily), "end": end.UTC().Format(daily), "desiredReplicas": "3"}
		rig.Must(t, object.Patch(fmt.Sprintf("spec: {triggers: [{type: external-push, metadata: %s}, {type: cron, metadata: %s}]}",
			rig.JSON(ours), rig.JSON(cron))))
	}

	start := time.Now().Add(time.Minute + cooldown).Truncate(time.Minute)
	setWindow(start, start.Add(time.Hour))
	warm := replicas.Await(3).Add(time.Nanosecond)
	if early := replicas.Since(start)[0]; early.Replicas != 0 {
		t.Errorf("%d replicas before the window opened", early.Replicas)
	}
	s.awaitReadyPods(3)
	s.awaitExplanation("inactive: there is no work")
	s.outlastPolls(cooldown)
	replicas.Stayed(warm, 3, 3)

	jobs := q.hold(5)
	q.awaitRunning(5)
	// Running jobs outlast the window.
	setWindow(start.Add(-2*time.Hour), start.Add(-time.Hour))
	s.outlastPolls(cooldown)
	release(jobs...)
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
	replicas.Await(0)
}
