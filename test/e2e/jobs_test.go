//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

func TestScaledJobStartsOneJobPerItem(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"default", "accurate"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			s, q := newScene(t, ""), newQueue(t, "list")
			// KEDA reads the queue and counts Jobs at different moments, so a Job that changes state in
			// between is counted wrongly whatever the scaler. These pods change state when told to.
			running, exit := make(chan struct{}, 5), make(chan struct{})
			s.Kubelet(func(ctx context.Context, pod *rig.Pod) {
				number, receipt, err := q.claim(pod.Name)
				if err != nil {
					t.Errorf("pod %s found nothing to do: %v", pod.Name, err)
					return
				}
				if proceed(ctx, running) {
					pod.SetReady(true)
				}
				q.work(ctx, number, receipt)
				proceed(ctx, exit)
			})
			object := s.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata: {name: %s}
spec:
  pollingInterval: 5
  scalingStrategy: {strategy: %s}
  jobTargetRef:
    template: {spec: {nodeName: %s, restartPolicy: Never, containers: [{name: main, image: none}]}}
  triggers: [{type: external, metadata: %s}]`,
				workload, strategy, rig.Node, rig.JSON(q.trigger().with(keys{"scalerAddress": s.scaler.GRPC})))
			assertJobs := func(want int) {
				t.Helper()
				s.outlastPolls(cooldown)
				if got := len(s.List("batch/v1", "Job")); got != want {
					t.Fatalf("%d Jobs were started, want %d", got, want)
				}
			}

			var items []*job
			start := func(count int) {
				t.Helper()
				items = append(items, q.hold(count)...)
				s.awaitExplanation(fmt.Sprintf("0 waiting, %d running", len(items)))
				time.Sleep(rig.HPAPeriod)
				for range count {
					running <- struct{}{}
				}
				q.awaitRunning(len(items))
			}

			// KEDA restarts a new ScaledJob's loop, and loses count of a Job that it was creating just then.
			s.await(object, "Active", "False")
			assertJobs(0)

			start(4)
			assertJobs(4)
			// New work gets a Job while the old ones still run.
			start(1)
			release(items...)
			q.awaitEachDoneOnce()
			s.await(object, "Active", "False")
			close(exit)
			assertJobs(5)
		})
	}
}

func proceed(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-ctx.Done():
		return false
	}
}
