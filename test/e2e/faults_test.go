//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// underLoad brings a scene to four replicas, each in the middle of a job.
func underLoad(s *scene, q *queue, options scaling) (*rig.History, []*job) {
	s.t.Helper()
	replicas := s.run(0, q.worker(0))
	s.scale(options)
	jobs := q.hold(4)
	replicas.Await(4)
	q.awaitRunning(4)
	return replicas, jobs
}

// resumesScaling shows that no replica was lost since a fault began, and that the workload grows and
// then goes to sleep.
func resumesScaling(q *queue, replicas *rig.History, jobs []*job, fault time.Time) {
	q.t.Helper()
	jobs = append(jobs, q.hold(2)...)
	replicas.Await(6)
	q.awaitRunning(6)
	replicas.Stayed(fault, 4, 6)
	release(jobs...)
	q.awaitEachDoneOnce()
	q.assertNoneEvicted()
	replicas.Await(0)
}

func TestRedisDown(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger()})

	rig.Must(t, q.client.Save(t.Context()).Err())
	fault := time.Now()
	q.server.Stop()
	s.awaitEvent("refused")
	s.awaitExplanation("refused")
	s.outlastPolls(bothCooldowns)
	q.server.Restart()
	resumesScaling(q, replicas, jobs, fault)
}

func TestScalerKilledAndRestarted(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger()})

	fault := time.Now()
	s.scaler.Kill()
	time.Sleep(outlastKEDA)
	s.scaler.Restart()
	resumesScaling(q, replicas, jobs, fault)
}

func TestFailoverInMidBurst(t *testing.T) {
	t.Parallel()
	s, q := newScene(t, ""), newQueue(t, "list")
	standby := s.release.Start(cluster.APIServer)
	service := cluster.Proxy(t, s.scaler.GRPC, standby.GRPC)
	// Longer than KEDA takes to reconnect, or a standby that dropped the replicas at once would pass.
	const takeover = 20 * time.Second
	replicas, jobs := underLoad(s, q, scaling{address: service.Address, trigger: q.trigger().with(keys{"scaleDownCooldown": takeover.String()})})
	if strings.Contains(standby.Log(), s.Name) {
		t.Fatal("KEDA has already called the standby")
	}

	// The standby first sees a lull in the burst, and knows nothing of what came before.
	fault := time.Now()
	s.scaler.Kill()
	s.scaler = standby
	release(jobs[:3]...)
	replicas.Await(1)
	if shrank := replicas.Since(fault)[1].At.Sub(fault); shrank < takeover {
		t.Errorf("the fleet shrank %s after the failover, want no sooner than the cooldown of %s", shrank, takeover)
	}

	release(jobs[3])
	rest := q.hold(6)
	replicas.Await(6)
	release(rest...)
	q.awaitEachDoneOnce()
}

func TestAPIServerAway(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*rig.Proxy){"cut": (*rig.Proxy).Cut, "hung": (*rig.Proxy).Hang} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := cluster.Proxy(t, cluster.APIServer)
			s, q := &scene{Namespace: cluster.Namespace(t), t: t}, newQueue(t, "list")
			s.install("", path.Address)
			replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger()})

			fault, logged := time.Now(), len(s.scaler.Log())
			fail(path)
			s.awaitExplanation("cannot reach the Kubernetes API server")
			jobs = append(jobs, q.hold(2)...)
			replicas.Await(6)
			replicas.Stayed(fault, 4, 6)

			grown := time.Now()
			release(jobs...)
			q.awaitEachDoneOnce()
			s.outlastPolls(cooldown)
			replicas.Stayed(grown, 6, 6)
			// A line for each sample would be a flood.
			if log := s.scaler.Log()[logged:]; strings.Count(log, "\n") > int(time.Since(fault).Seconds())*2/3 {
				t.Errorf("the outage flooded the log:\n%s", log)
			}

			path.Restore()
			replicas.Await(0)
		})
	}
}
