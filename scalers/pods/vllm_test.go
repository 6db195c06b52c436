//go:build unix

package pods

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/policy/servers"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/internal/testkit/vllmtest"
)

// These are the default interval and window at a twentieth.
const shortInterval, shortWindow = 250 * time.Millisecond, 3 * time.Second

var smallGPU = vllmtest.GPU{Step: 20 * time.Millisecond, PromptToken: 100 * time.Microsecond, CacheTokens: 16_000}

// judged puts the policy behind the source, and adds up what both made of some real servers.
type judged struct {
	watcher
	config  policy.Config
	pods    int
	decider policy.Decider

	work     signal.Engine
	score    servers.Score
	decision policy.Decision
}

func startVLLM(t *testing.T, launcher *vllmtest.Launcher, gpu vllmtest.GPU, flags ...string) *vllmtest.Server {
	server, err := launcher.Start(t.Context(), testkit.FreeAddress(t), gpu, flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	return server
}

func judgeVLLM(t *testing.T, firstTokenTarget string, pods ...*vllmtest.Server) *judged {
	var addresses []string
	for _, pod := range pods {
		addresses = append(addresses, pod.Address)
	}
	config := parse(t, metadata{
		"podServer": "vllm", "podAddresses": strings.Join(addresses, ","), "podTimeout": "30s", "queueTarget": "",
		"firstTokenTarget": firstTokenTarget, "latencyWindow": shortWindow.String(),
	})
	reader := Kind().New(source.Env{Network: testkit.Loopback(t), Interval: shortInterval}).Open(sourcetest.Namespace, config)
	t.Cleanup(reader.Close)
	j := &judged{
		watcher: watcher{t, reader}, config: policy.Config{Scaling: &config.Scaling, Interval: shortInterval}, pods: len(pods),
	}
	j.watchFor(shortWindow / 3)
	return j
}

func (j *judged) sample() {
	time.Sleep(shortInterval)
	read := j.read()
	for _, engine := range read.Engines.Pods {
		j.work = addWork(engine, j.work.EngineWork)
	}
	j.decision = j.decider.Decide(j.config, &signal.Observation{
		Queue: read.Queue, Latency: read.Latency, Engines: read.Engines,
		Fleet: signal.Fleet{Status: signal.OK(), Ready: j.pods},
	}, time.Now())
	round := j.decision.Learned.Servers.Round
	j.score.Requests += round.Requests
	j.score.Late += round.Late
	j.score.IsBound = j.score.IsBound || round.IsBound
}

func (j *judged) watchFor(length time.Duration) {
	for began := time.Now(); time.Since(began) < length; {
		j.sample()
	}
}

// play samples until the last request has been scored.
func (j *judged) play(server *vllmtest.Server, length time.Duration, perSecond float64, m mix, patience time.Duration) []vllmtest.Outcome {
	traffic := vllmtest.Traffic{
		Length: length, PerSecond: func(time.Duration) float64 { return perSecond },
		Request: func(random *rand.Rand) vllmtest.Request {
			return vllmtest.Request{Prompt: vllmtest.RandomPrompt(random, m.prompt), Output: m.output, Patience: patience}
		},
	}
	ended := make(chan []vllmtest.Outcome, 1)
	go func() {
		ended <- traffic.Play(func(request vllmtest.Request) vllmtest.Outcome { return server.Send(j.t.Context(), request) })
	}()
	for len(ended) == 0 {
		j.sample()
	}
	j.watchFor(shortWindow)
	return <-ended
}

// agreesWith wants every token counted, and no request taken for lost.
func (j *judged) agreesWith(outcomes []vllmtest.Outcome, m mix) {
	j.t.Helper()
	sent := float64(len(outcomes))
	if whole := vllmtest.ShareWithin(outcomes, time.Hour, time.Hour); whole < 1 {
		j.t.Fatalf("only %.2f of the requests were served", whole)
	}
	if j.work.Started != sent || j.work.Completed != sent || j.work.OutputTokens != sent*float64(m.output) ||
		math.Abs(j.work.PromptTokens/sent/float64(m.prompt)-1) > 0.05 {
		j.t.Errorf("the client sent %g of %+v, and the source saw %g start: %s", sent, m, j.work.Started, describeEngine(j.work))
	}
	if math.Abs(j.score.Requests/sent-1) > 0.05 {
		j.t.Errorf("%+v were scored, of %g", j.score, sent)
	}
}

func TestRealVLLM(t *testing.T) {
	launcher := vllmtest.NewLauncher(t)
	for name, test := range map[string]func(*testing.T, *vllmtest.Launcher){
		"plain": plainRequestsAreCountedExactly, "aborted": abortedRequestsAreLate, "preempted": preemptedRequestsCountOnce,
		"one-step": oneStepRequestsShowCapacity, "hung": hungEnginesAreNamed, "probe": theExamplesProbeFailsOnlyForAHang,
	} {
		t.Run(name, func(t *testing.T) { test(t, launcher) })
	}
}

func plainRequestsAreCountedExactly(t *testing.T, launcher *vllmtest.Launcher) {
	server, m := startVLLM(t, launcher, smallGPU), mix{prompt: 200, output: 20}
	j := judgeVLLM(t, "10s", server)
	j.agreesWith(j.play(server, 3*shortWindow, 6, m, time.Minute), m)
	if j.score.Late > 0.5 || j.score.IsBound || len(j.decision.Warnings) > 0 {
		t.Errorf("the score is %+v, with the warnings %q", j.score, j.decision.Warnings)
	}
}

func abortedRequestsAreLate(t *testing.T, launcher *vllmtest.Launcher) {
	server := startVLLM(t, launcher, smallGPU, "--max-num-seqs=2")
	j := judgeVLLM(t, "1s", server)
	// The clients give up just before the target, so every request that vLLM times is in time.
	outcomes := j.play(server, 5*shortWindow, 15, mix{prompt: 50, output: 25}, 950*time.Millisecond)
	theirs, ours := vllmtest.ShareWithin(outcomes, time.Second, time.Hour), 1-j.score.Late/j.score.Requests
	t.Logf("in time: %.3f by the client, and at most %.3f by inferscale", theirs, ours)
	if theirs > 0.4 || !j.score.IsBound || ours < theirs-0.02 || ours > theirs+0.2 {
		t.Errorf("the score is %+v, of %d requests", j.score, len(outcomes))
	}
}

func preemptedRequestsCountOnce(t *testing.T, launcher *vllmtest.Launcher) {
	tight, m := smallGPU, mix{prompt: 40, output: 100}
	tight.CacheTokens = 640
	server := startVLLM(t, launcher, tight, "--max-model-len=256")
	j := judgeVLLM(t, "20s", server)
	j.agreesWith(j.play(server, 2*shortWindow, 4, m, time.Minute), m)
	if page, err := server.Get(t.Context(), "/metrics"); !regexp.MustCompile(`num_preemptions_total{.*} [1-9]`).MatchString(page) {
		t.Errorf("no request was preempted: %v", err)
	}
}

func oneStepRequestsShowCapacity(t *testing.T, launcher *vllmtest.Launcher) {
	// A request's tokens take 50 ms, so no pod serves 20 a second.
	server, m := startVLLM(t, launcher, smallGPU), mix{prompt: 500, output: 1}
	j := judgeVLLM(t, "10s", server)
	j.agreesWith(j.play(server, 5*shortWindow, 7, m, time.Minute), m)
	if found := j.decision.Learned.Servers; !found.Learned || found.Capacity.Rate < 5 || found.Capacity.Rate > 20 {
		t.Errorf("at 7 requests a second: %s", found.Describe())
	}
}

func hungEnginesAreNamed(t *testing.T, launcher *vllmtest.Launcher) {
	healthy, idle, busy := startVLLM(t, launcher, smallGPU), startVLLM(t, launcher, smallGPU), startVLLM(t, launcher, smallGPU)
	j := judgeVLLM(t, "10s", healthy, idle, busy)
	request := vllmtest.Request{Prompt: []int{5, 6}, Output: 4000, Patience: time.Minute}
	go busy.Send(t.Context(), request)
	j.until(holds(0, 1))
	for _, server := range []*vllmtest.Server{idle, busy} {
		if err := server.Hang(); err != nil {
			t.Fatal(err)
		}
	}
	go idle.Send(t.Context(), request)
	traffic := vllmtest.Traffic{
		Length: frozenAfter + 4*shortWindow, PerSecond: func(time.Duration) float64 { return 20 },
		Request: func(*rand.Rand) vllmtest.Request {
			return vllmtest.Request{Prompt: []int{5, 6}, Output: 3, Patience: time.Minute}
		},
	}
	var playing sync.WaitGroup
	defer playing.Wait()
	playing.Go(func() {
		traffic.Play(func(request vllmtest.Request) vllmtest.Outcome { return healthy.Send(t.Context(), request) })
	})
	j.watchFor(frozenAfter + 3*shortWindow)
	warnings := strings.Join(append(j.read().Warnings, j.decision.Warnings...), "\n")
	if !strings.Contains(warnings, idle.Address) || !strings.Contains(warnings, busy.Address) || strings.Contains(warnings, healthy.Address) {
		t.Errorf("%s and %s hang, and the warnings are:\n%s", idle.Address, busy.Address, warnings)
	}
	if j.decision.Fault != "" || j.decision.Replicas < 3 || !j.score.IsBound {
		t.Errorf("the score is %+v, and the decision %q", j.score, j.decision.Reasons())
	}
}

func theExamplesProbeFailsOnlyForAHang(t *testing.T, launcher *vllmtest.Launcher) {
	server := startVLLM(t, launcher, smallGPU, "--max-num-seqs=1")
	probe := func() error {
		script := strings.NewReplacer("localhost:8000", server.Address, "timeout=30", "timeout=2").Replace(exampleProbe(t))
		command := exec.CommandContext(t.Context(), testkit.Program(t, "python3"), "-c", script)
		command.Env = []string{}
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
	j := judgeVLLM(t, "10s", server)
	if err := probe(); err != nil {
		t.Errorf("an idle server: %v", err)
	}
	j.watchFor(shortWindow / 3)
	if j.work.Started+j.work.Completed+j.work.OutputTokens > 0 {
		t.Errorf("the probe counts as work: %s", describeEngine(j.work))
	}
	go server.Send(t.Context(), vllmtest.Request{Prompt: []int{5, 6}, Output: 4000, Patience: time.Minute})
	j.until(holds(0, 1))
	if err := probe(); err != nil {
		t.Errorf("a full server: %v", err)
	}
	if err := server.Hang(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Second)
	if probe() == nil {
		t.Error("a hung server passes")
	}
}

// exampleProbe is the Python of the liveness probe in examples/vllm.yaml.
func exampleProbe(t *testing.T) string {
	example, err := os.ReadFile("../../examples/vllm.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var deployment appsv1.Deployment
	first, _, _ := strings.Cut(string(example), "\n---\n")
	if err := yaml.Unmarshal([]byte(first), &deployment); err != nil {
		t.Fatal(err)
	}
	return deployment.Spec.Template.Spec.Containers[0].LivenessProbe.Exec.Command[2]
}
