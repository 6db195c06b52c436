//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/jobtest"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// speedUp is how much faster than Kubernetes' default the rig's HPA acts. KEDA's timers are cut to match.
	speedUp = float64(15*time.Second) / float64(rig.HPAPeriod)
	// kedaPoll and kedaWindow are KEDA's default pollingInterval, and its cooldownPeriod and the HPA's window.
	kedaPoll, kedaWindow = int(30 / speedUp), int(300 / speedUp)
)

// celeryFleet is a Deployment of real Celery workers that run one task at a time, with a broker of its own.
type celeryFleet struct {
	*scene
	broker   *redistest.Server
	settings string
	// modelLoad is how long a pod waits before it starts Celery.
	modelLoad time.Duration
	readyDir  string
	sentAt    time.Time

	// mu guards lives, which has each pod that was created. A pod that still exists has no end.
	mu    sync.Mutex
	lives []*podLife
}

type podLife struct{ from, to time.Time }

func newCeleryFleet(s *scene, settings string, modelLoad time.Duration, replicas int) *celeryFleet {
	f := &celeryFleet{
		scene: s, broker: redistest.StartReal(s.t), settings: settings, modelLoad: modelLoad, readyDir: s.t.TempDir(),
	}
	f.run(replicas, f.runWorker)
	return f
}

func (f *celeryFleet) env() []string {
	return []string{"BROKER_URL=redis://" + f.broker.Addr, "CELERY_SETTINGS=" + f.settings}
}

func (f *celeryFleet) runWorker(ctx context.Context, pod *rig.Pod) {
	life := &podLife{from: pod.Seen}
	f.mu.Lock()
	f.lives = append(f.lives, life)
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		life.to = time.Now()
	}()

	select {
	case <-time.After(f.modelLoad):
	case <-ctx.Done():
		return
	}
	readyFile := filepath.Join(f.readyDir, pod.Name)
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { probe(ctx, pod, readyFile) })
	pod.Exec(ctx, append(f.env(), "READY_FILE="+readyFile), celeryPython, "-B", celeryApp,
		"worker", "--concurrency=1", "--hostname=celery@"+pod.Name)
}

// probe marks a pod ready once a file exists.
func probe(ctx context.Context, pod *rig.Pod, file string) {
	for ticks := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-ticks {
		if _, err := os.Stat(file); err == nil {
			pod.SetReady(true)
			return
		}
	}
}

// scaleWith leaves the HPA's pace of growth at its default, apart from speedUp.
func (f *celeryFleet) scaleWith(kind string, trigger keys, pollSeconds, cooldownSeconds, windowSeconds int) {
	f.await(f.Apply(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: %s}
spec:
  scaleTargetRef: {name: %[1]s}
  maxReplicaCount: 20
  pollingInterval: %d
  cooldownPeriod: %d
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          policies: [{type: Pods, value: 4, periodSeconds: %[5]d}, {type: Percent, value: 100, periodSeconds: %[5]d}]
        scaleDown:
          stabilizationWindowSeconds: %[4]d
          policies: [{type: Percent, value: 100, periodSeconds: %[5]d}]
  triggers: [{type: %s, metadata: %s}]`,
		workload, pollSeconds, cooldownSeconds, windowSeconds, int(rig.HPAPeriod.Seconds()), kind, rig.JSON(trigger)), "Ready", "True")
}

// useInferscale is examples/learned-sizing.yaml. Its guess at a pod's start, 2 minutes, is cut by speedUp.
func (f *celeryFleet) useInferscale(target time.Duration) {
	f.scaleWith("external-push", keys{
		"scalerAddress": f.scaler.GRPC, "queueSource": "redis", "redisURL": f.broker.Addr, "redisLayout": "celery",
		"redisQueue": "gpu", "latencyTarget": target.String(), "startupTime": fmt.Sprint(120/speedUp, "s"),
	}, 1, int(setup.CooldownPeriod.Seconds()/speedUp), 0)
}

func (f *celeryFleet) useKEDA(listLength int) {
	trigger := keys{"address": f.broker.Addr, "listName": "gpu", "listLength": strconv.Itoa(listLength)}
	f.scaleWith("redis", trigger, kedaPoll, kedaWindow, kedaWindow)
}

// send starts the plan's producer.
func (f *celeryFleet) send(plan jobtest.Plan) {
	producer := exec.CommandContext(f.t.Context(), celeryPython, append([]string{"-B", celeryApp}, plan.Play()...)...)
	producer.Env, producer.Stderr = f.env(), f.t.Output()
	rig.Must(f.t, producer.Start())
	f.sentAt = time.Now()
	f.t.Cleanup(func() { _ = producer.Wait() }) // Jobs that it did not send are missed in the record.
}

// awaitRecord returns what the jobs took by their own clocks, and how many ran twice. Some may be missing,
// since kombu before 5.3.2 loses a task that is sent just as an idle worker stops.
func (f *celeryFleet) awaitRecord(plan jobtest.Plan) (record jobtest.Record, repeats int) {
	longest := slices.MaxFunc(plan, func(a, b jobtest.Planned) int { return cmp.Compare(a.Length, b.Length) }).Length
	client, ended, lastNews := f.broker.Client(), 0, f.sentAt.Add(plan.Span())
	rig.Must(f.t, testkit.Retry(plan.Span()+2*rig.Patience, time.Second, func() error {
		record, repeats = jobtest.Recorded(f.t, client)
		hasNews := len(record) > ended || client.Exists(f.t.Context(), "gpu", "unacked").Val() > 0
		if ended = len(record); hasNews && time.Now().After(lastNews) {
			lastNews = time.Now()
		}
		if ended < len(plan) && time.Since(lastNews) < longest+outlast {
			return fmt.Errorf("%d of %d jobs have ended", ended, len(plan))
		}
		return nil
	}))
	return record, repeats
}

// replicaSeconds bills each pod from its creation until its worker has exited.
func (f *celeryFleet) replicaSeconds(from, to time.Time) (seconds float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, life := range f.lives {
		end := to.Sub(from)
		if !life.to.IsZero() {
			end = min(end, life.to.Sub(from))
		}
		seconds += max(end-max(life.from.Sub(from), 0), 0).Seconds()
	}
	return seconds
}

// jobReport is what inferscale explain says of the jobs.
type jobReport struct {
	basis              string
	count              float64
	p99, mean, longest time.Duration
}

func (f *celeryFleet) explainJobs() (report jobReport, err error) {
	output, err := cluster.Run("inferscale", "explain", f.Name+"/"+workload, "--address", f.scaler.GRPC, "-o", "json")
	if err != nil {
		return report, err
	}
	var explained inferscalev1.Workload
	if err := protojson.Unmarshal([]byte(output), &explained); err != nil {
		return report, err
	}
	trigger := explained.GetTriggers()[0]
	latency, learned := trigger.GetSignals()[1], trigger.GetDecision().GetLearned()
	return jobReport{
		basis: latency.GetBasis(), count: learned.GetRequests(),
		p99:  time.Duration(latency.GetValue() * float64(time.Second)),
		mean: learned.GetServiceTime().AsDuration(), longest: learned.GetJobLengths().GetLongest().AsDuration(),
	}, nil
}
