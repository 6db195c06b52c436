//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit/vllmtest"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// vllmLoading stands for the time that a model takes to load.
	vllmLoading = 20 * time.Second
	// kedaRequests is KEDA's target for waiting plus running, about what a replica holds at its capacity.
	kedaRequests = 3
)

// A replica of this meets the example's targets up to about 2 plain requests a second.
var vllmGPU = vllmtest.GPU{
	Step: 25 * time.Millisecond, PromptToken: 200 * time.Microsecond, OutputToken: 2 * time.Millisecond, CacheTokens: 64_000,
}

// vllmScene is some traffic, and the fleets that are to serve it.
type vllmScene struct {
	name    string
	traffic vllmtest.Traffic
	// start is the replicas that the scalers start from, and fixed the sizes of the fleets with no scaler.
	start int
	fixed []int
}

func plainRequest(patience time.Duration) func(*rand.Rand) vllmtest.Request {
	return func(random *rand.Rand) vllmtest.Request {
		prompt := vllmtest.RandomPrompt(random, 100+random.IntN(200))
		return vllmtest.Request{Prompt: prompt, Output: 20 + random.IntN(40), Patience: patience}
	}
}

// rates goes in straight lines through one rate for each minute.
func rates(perSecond ...float64) vllmtest.Traffic {
	return vllmtest.Traffic{
		Length: time.Duration(len(perSecond)-1) * time.Minute,
		PerSecond: func(since time.Duration) float64 {
			minute := int(since.Minutes())
			return perSecond[minute] + (since.Minutes()-float64(minute))*(perSecond[minute+1]-perSecond[minute])
		},
	}
}

func vllmScenes() []vllmScene {
	ramp := rates(1, 1, 1.5, 2, 3, 4, 5, 6, 6, 4, 2, 1, 1)
	ramp.Request = plainRequest(time.Minute)
	prefixes := rates(2, 2, 2, 2, 2, 2, 2, 2, 2)
	prefixes.Request = func(random *rand.Rand) vllmtest.Request {
		shared := vllmtest.RandomPrompt(rand.New(rand.NewPCG(random.Uint64N(8), 0)), 2000)
		return vllmtest.Request{Prompt: append(shared, vllmtest.RandomPrompt(random, 20)...), Output: 20, Patience: time.Minute}
	}
	overload := rates(1, 1, 1, 1, 1, 1, 1, 1, 1)
	overload.PerSecond = func(since time.Duration) float64 {
		if since < 3*time.Minute {
			return 1
		}
		return 7
	}
	overload.Request = plainRequest(firstTokenTarget - 100*time.Millisecond)
	return []vllmScene{{"ramp", ramp, 1, []int{2, 3}}, {"prefixes", prefixes, 1, []int{1}}, {"overload", overload, 1, []int{3, 4}}}
}

// BenchmarkVLLM scales real vLLM with the ScaledObject of examples/vllm.yaml, beside KEDA on waiting plus running
// and beside fixed fleets. A scene's fleets get the same requests at the same time.
func BenchmarkVLLM(b *testing.B) {
	for _, scene := range vllmScenes() {
		b.Run(scene.name, func(b *testing.B) {
			launcher := vllmtest.NewLauncher(b)
			ours := newVLLMFleet(b, launcher, "inferscale", scene.start)
			scaled := ours.scaleAsInExample()
			keda := newVLLMFleet(b, launcher, "KEDA on waiting plus running", scene.start)
			keda.scaleOnRequests()
			fleets := []*vllmFleet{ours, keda}
			for _, replicas := range scene.fixed {
				fleets = append(fleets, newVLLMFleet(b, launcher, fmt.Sprint("a fixed fleet of ", replicas), replicas))
			}
			var playing sync.WaitGroup
			for _, fleet := range fleets {
				playing.Go(func() { fleet.play(scene.traffic) })
			}
			playing.Wait()
			for _, fleet := range fleets {
				fmt.Fprintf(b.Output(), "%s: %.1f replica-minutes, %.1f%% in time; replicas: %s\n",
					fleet.label, fleet.replicaMinutes, 100*fleet.inTime, fleet.history)
			}
			compareScorecard(b, scaled, ours.inTime)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// compareScorecard wants inferscale's share in target within 2 points of the client's, or a true bound on it.
func compareScorecard(b *testing.B, s *scene, theirs float64) {
	// The last round has yet to be scored.
	time.Sleep(35 * time.Second)
	output, err := cluster.Run("inferscale", "explain", s.Name+"/"+workload, "--address", s.scaler.GRPC, "--output", "json")
	rig.Must(b, err)
	var view struct {
		LastDay struct {
			WithinTarget float64
			Basis        string
		}
	}
	rig.Must(b, json.Unmarshal([]byte(output), &view))
	ours := view.LastDay.WithinTarget
	fmt.Fprintf(b.Output(), "inferscale's scorecard: %.1f%% in time (%s)\n", 100*ours, view.LastDay.Basis)
	if ours < theirs-0.02 || ours > theirs+0.02 && view.LastDay.Basis != "bound" {
		b.Errorf("the client saw %.1f%%:\n%s", 100*theirs, output)
	}
}

// vllmFleet is a Deployment of real vLLM, behind a balancer that takes the pod with the fewest requests.
type vllmFleet struct {
	*scene
	label, port string
	launcher    *vllmtest.Launcher
	history     *rig.History

	mu    sync.Mutex
	ready []*vllmPod

	replicaMinutes, inTime float64
}

type vllmPod struct {
	*vllmtest.Server
	open atomic.Int64
}

func newVLLMFleet(b *testing.B, launcher *vllmtest.Launcher, label string, replicas int) *vllmFleet {
	f := &vllmFleet{
		scene: &scene{Namespace: cluster.Namespace(b), t: b}, label: label, port: strconv.Itoa(cluster.Port()), launcher: launcher,
	}
	f.history = f.run(replicas, f.container)
	return f
}

func (f *vllmFleet) container(ctx context.Context, pod *rig.Pod) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(vllmLoading):
	}
	server, err := f.launcher.Start(f.t.Context(), net.JoinHostPort(pod.IP, f.port), vllmGPU, "--max-num-seqs=16")
	if err != nil {
		f.t.Error(err)
		return
	}
	defer server.Kill()
	serving := &vllmPod{Server: server}
	f.mu.Lock()
	f.ready = append(slices.Clip(f.ready), serving)
	f.mu.Unlock()
	pod.SetReady(true)

	<-ctx.Done()
	f.mu.Lock()
	f.ready = slices.DeleteFunc(slices.Clone(f.ready), func(p *vllmPod) bool { return p == serving })
	f.mu.Unlock()
	for serving.open.Load() > 0 {
		time.Sleep(time.Second)
	}
}

func (f *vllmFleet) readyPods() []*vllmPod {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ready
}

func (f *vllmFleet) play(traffic vllmtest.Traffic) {
	for len(f.readyPods()) < f.history.Since(time.Now())[0].Replicas && !f.t.Failed() {
		time.Sleep(time.Second)
	}
	began := time.Now()
	outcomes := traffic.Play(func(request vllmtest.Request) vllmtest.Outcome {
		pods := slices.Clone(f.readyPods())
		if len(pods) == 0 {
			return vllmtest.Outcome{}
		}
		rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
		pod := slices.MinFunc(pods, func(a, b *vllmPod) int { return int(a.open.Load() - b.open.Load()) })
		pod.open.Add(1)
		defer pod.open.Add(-1)
		return pod.Send(f.t.Context(), request)
	})
	f.replicaMinutes = f.history.ReplicaSeconds(began) / 60
	f.inTime = vllmtest.ShareWithin(outcomes, firstTokenTarget, perTokenTarget)
}

// scaleAsInExample changes only the example's names and addresses.
func (f *vllmFleet) scaleAsInExample() *scene {
	f.install("", cluster.APIServer)
	example, err := os.ReadFile("../../examples/vllm.yaml")
	rig.Must(f.t, err)
	documents := strings.Split(string(example), "\n---\n")
	moved := strings.NewReplacer("name: vllm", "name: "+workload,
		"inferscale.inferscale.svc:6000", fmt.Sprintf("%s\n        podPort: %q", f.scaler.GRPC, f.port))
	f.await(f.Apply("%s", moved.Replace(documents[len(documents)-1])), "Ready", "True")
	return f.scene
}

var requestGauges = regexp.MustCompile(`(?m)^vllm:num_requests_(?:waiting|running){.*} (\d+)`)

// scaleOnRequests stands for a Prometheus query that adds up the pods' gauges. The HPA keeps its defaults.
func (f *vllmFleet) scaleOnRequests() {
	sum := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests := 0
		for _, pod := range f.readyPods() {
			page, _ := pod.Get(r.Context(), "/metrics") // A pod that has just gone holds none.
			for _, match := range requestGauges.FindAllStringSubmatch(page, -1) {
				gauge, _ := strconv.Atoi(match[1]) // These are digits.
				requests += gauge
			}
		}
		fmt.Fprintf(w, `{"requests": %d}`, requests)
	}))
	f.t.Cleanup(sum.Close)
	f.await(f.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers: [{type: metrics-api, metadata: {url: %q, valueLocation: requests, targetValue: "%d"}}]`,
		workload, sum.URL, kedaRequests), "Ready", "True")
}
