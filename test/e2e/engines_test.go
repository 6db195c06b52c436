//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/engine"
	"github.com/inferscale/inferscale/internal/testkit/enginetest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// These tests play 20 simulated seconds in each real one. Their times are simulated ones.
const (
	engineSpeedup                    = 20
	engineStart                      = time.Minute
	firstTokenTarget, perTokenTarget = 2500 * time.Millisecond, 50 * time.Millisecond
)

func chat(perSecond float64) enginetest.Traffic {
	return enginetest.Traffic{PerSecond: perSecond, Prompt: 1000, Output: 200}
}

// engines stands for vLLM pods on GPUs, by the simulator's model of them.
type engines struct {
	*enginetest.Fleet
	t    testing.TB
	port string
}

func newEngines(t testing.TB) *engines {
	spec, err := engine.Parse("llama8b-a100")
	rig.Must(t, err)
	return &engines{Fleet: enginetest.NewFleet(spec, engineSpeedup), t: t, port: strconv.Itoa(cluster.Port())}
}

// trigger is the one of examples/vllm.yaml. The planner's memory shortens with latencyWindow.
func (e *engines) trigger() keys {
	return keys{
		"queueSource": "pods", "podServer": "vllm", "podPort": e.port, "scaleDownCooldown": "",
		"firstTokenTarget": e.Real(firstTokenTarget).String(), "perTokenTarget": e.Real(perTokenTarget).String(),
		"latencyWindow": e.Real(time.Minute).String(), "startupTime": e.Real(engineStart).String(),
	}
}

func (e *engines) container(ctx context.Context, pod *rig.Pod) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(e.Real(engineStart)):
	}
	listener, err := new(net.ListenConfig).Listen(e.t.Context(), "tcp", net.JoinHostPort(pod.IP, e.port))
	if err != nil {
		e.t.Error(err)
		return
	}
	replica := e.AddPod()
	server := &http.Server{Handler: replica}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // It ends by being closed.
	pod.SetReady(true)
	<-ctx.Done()
	replica.Drain()
	for !replica.IsIdle() && e.t.Context().Err() == nil {
		time.Sleep(e.Real(time.Second))
	}
}

func (e *engines) play(traffic enginetest.Traffic, length time.Duration) {
	e.SetTraffic(traffic)
	time.Sleep(e.Real(length))
}

func goodShare(outcomes []engine.Outcome) float64 {
	return enginetest.ShareWithin(outcomes, firstTokenTarget, perTokenTarget)
}

func awaitReplicas(t testing.TB, history *rig.History, least, most int) {
	t.Helper()
	rig.Eventually(t, func() error {
		changes := history.Since(time.Now())
		if got := changes[len(changes)-1].Replicas; got < least || got > most {
			return fmt.Errorf("%d replicas, want %d to %d", got, least, most)
		}
		return nil
	})
}

func TestTokenTargetsFollowARamp(t *testing.T) {
	t.Parallel()
	const (
		// A replica meets the targets up to about 8 requests a second, so the peak needs 6 and the trough 1.
		trough, peak, steps = 4.0, 44.0, 20
		fewest, most        = 5, 12
		// The planner aims for 99%. Here the control plane's delays count twentyfold, and more on a busy machine.
		leastGood = 0.9
	)
	s, fleet := newScene(t, "sampleInterval: 250ms"), newEngines(t)
	history := s.run(1, fleet.container)
	s.awaitReadyPods(1)
	s.scale(scaling{min: 1, trigger: fleet.trigger()})

	began := time.Now()
	fleet.play(chat(trough), 4*time.Minute)
	for step := 1.0; step <= steps; step++ {
		fleet.play(chat(trough+(peak-trough)*step/steps), time.Minute)
	}
	fleet.play(chat(peak), 4*time.Minute)
	awaitReplicas(t, history, fewest, most)
	for _, metric := range []string{
		"learned_replica_requests_per_second", "server_load_requests_per_second", "server_limit", "server_prefix_hit_ratio",
		"server_latency_seconds", "server_latency_target_seconds",
	} {
		s.awaitServed("/metrics", "inferscale_"+metric+"{")
	}
	fleet.SetTraffic(chat(trough))
	awaitReplicas(t, history, 1, 3)

	history.Stayed(began, 1, most)
	outcomes := fleet.TakeOutcomes()
	t.Logf("%.2f%% of %d requests met both targets; replicas: %s", 100*goodShare(outcomes), len(outcomes), history)
	if goodShare(outcomes) < leastGood {
		t.Errorf("fewer than %.0f%% met both targets", 100*leastGood)
	}
}

func TestTokenTargetsWakeBehindAGateway(t *testing.T) {
	t.Parallel()
	s, fleet := newScene(t, "sampleInterval: 250ms"), newEngines(t)
	gateway := httptest.NewServer(fleet.Gateway(s.Name + "/" + workload))
	t.Cleanup(gateway.Close)
	history := s.run(0, fleet.container)
	s.scale(scaling{trigger: fleet.trigger().with(keys{
		"queueSource": "gateway,pods", "gatewayKind": "keda-http",
		"gatewayAddresses": gateway.Listener.Addr().String(), "gatewayRoute": workload,
	})})
	s.awaitExplanation("inactive: there is no work")

	// One replica cannot keep up with this, so the targets are met only once there are more.
	fleet.SetTraffic(chat(20))
	rig.Eventually(t, func() error {
		time.Sleep(fleet.Real(time.Minute))
		if share := goodShare(fleet.TakeOutcomes()); share < 0.99 {
			return fmt.Errorf("%.0f%% of the last minute's requests met both targets", 100*share)
		}
		return nil
	})
	fleet.SetTraffic(enginetest.Traffic{})
	history.Await(0)
	s.awaitReadyPods(0)
	arrived, open := fleet.Requests()
	t.Logf("%d requests; replicas: %s", arrived, history)
	if open > 0 {
		t.Errorf("%d requests were left unserved", open)
	}
}
