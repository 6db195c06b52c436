//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// The burst is that of a workload with 30 s jobs and one-minute starts, played 15 times faster.
const (
	burstJob    = 2 * time.Second
	burstStart  = 4 * time.Second
	burstTarget = 12 * time.Second
	// simulatorTolerance leaves room for a busy machine, which slows every real loop and no simulated one.
	simulatorTolerance = 1.5
)

// It is not parallel, since the other tests would slow the control plane that it measures.
func TestLearnedSizingCostsWhatTheSimulatorSays(t *testing.T) {
	s, q := newScene(t, ""), newQueue(t, "list")
	var starts, startTime atomic.Int64
	replicas := s.run(0, func(ctx context.Context, pod *rig.Pod) {
		if pod.ReadyAfter(ctx, burstStart) {
			starts.Add(1)
			startTime.Add(int64(time.Since(pod.Seen)))
			q.consume(ctx, pod)
		}
	})
	s.scale(scaling{trigger: q.source().with(keys{
		"latencyTarget": burstTarget.String(), "startupTime": burstStart.String(), "scaleDownCooldown": "",
	})})

	random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
	var jobs []*job
	var arrival time.Duration
	for _, phase := range []struct {
		until     time.Duration
		perSecond float64
	}{{20 * time.Second, 0.5}, {50 * time.Second, 4}, {70 * time.Second, 0.5}} {
		for ; arrival < phase.until; arrival += time.Duration(random.ExpFloat64() / phase.perSecond * float64(time.Second)) {
			time.Sleep(time.Until(began.Add(arrival)))
			jobs = append(jobs, q.add(1, time.Duration((0.5+random.Float64())*float64(burstJob)))...)
		}
	}
	q.awaitEachDoneOnce()
	time.Sleep(outlastKEDA)
	measured, lasted := replicas.ReplicaSeconds(began), time.Since(began)

	// The simulator gets the arrivals and the start-up time as they really fell.
	coldStart := time.Duration(startTime.Load() / starts.Load())
	var trace strings.Builder
	trace.WriteString("arrival_seconds,duration_seconds\n")
	for _, j := range jobs {
		fmt.Fprintf(&trace, "%.3f,%.3f\n", j.added.Sub(began).Seconds(), j.duration.Seconds())
	}
	file := filepath.Join(t.TempDir(), "trace.csv")
	rig.Must(t, os.WriteFile(file, []byte(trace.String()), 0o600))
	output, err := cluster.Run("inferscale", "simulate", "--trace", file, "--policy=inferscale", "--output=json",
		"--latency-target="+burstTarget.String(), "--cold-start="+coldStart.String(), "--set=startupTime="+burstStart.String(),
		"--max-replicas=50", "--sample-interval=1s", "--hpa-period="+rig.HPAPeriod.String(), "--until="+lasted.String())
	rig.Must(t, err)
	var report struct {
		Results [1]struct{ GPUHours, Attainment float64 }
	}
	// Progress lines may come first.
	rig.Must(t, json.Unmarshal([]byte(output[max(strings.Index(output, "{"), 0):]), &report))

	simulated := report.Results[0].GPUHours * 3600
	inTime := q.count(func(j *job) bool { return j.finished.Sub(j.added) <= burstTarget })
	t.Logf("%d requests: %.0f replica-seconds and %.1f%% within the target; simulated %.0f and %.1f%%; ratio %.2f",
		len(jobs), measured, 100*float64(inTime)/float64(len(jobs)), simulated, 100*report.Results[0].Attainment, measured/simulated)
	if measured > simulated*simulatorTolerance || measured < simulated/simulatorTolerance {
		t.Errorf("the replica-seconds differ from the simulator's by more than a factor of %g", simulatorTolerance)
	}
}
