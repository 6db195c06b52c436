//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

// BenchmarkFollow measures what Kubernetes access adds to the cost of 5,000 sleeping workloads.
func BenchmarkFollow(b *testing.B) {
	const count, seconds = 5000, 30
	n := cluster.Namespace(b)
	for i := range count {
		deploy(n, "ReplicaSet", fmt.Sprint("worker-", i), 0)
	}
	client, err := kube.New(cluster.Config(cluster.APIServer, n.Install("").Token()), catalog.Schema(), zap.NewNop())
	rig.Must(b, err)
	defer client.Close()

	before, began := liveBytes(), time.Now()
	workloads := make([]*kube.Workload, count)
	for i := range workloads {
		workloads[i] = client.Follow(kube.Ref{Namespace: n.Name, Target: &kedaapi.ScaleTarget{Kind: "ReplicaSet", Name: fmt.Sprint("worker-", i)}})
	}
	sample := func() (problem error) {
		for _, w := range workloads {
			if fleet := w.Fleet(b.Context()); fleet.State != signal.Known {
				problem = errors.New(fleet.Cause)
			}
		}
		return problem
	}
	rig.Eventually(b, sample)
	b.ReportMetric(time.Since(began).Seconds(), "s-to-sync")

	time.Sleep(time.Minute)
	used := cpuTime(b)
	for range seconds {
		rig.Must(b, sample())
		time.Sleep(time.Second)
	}
	b.ReportMetric((cpuTime(b)-used).Seconds()/seconds, "cores")
	b.ReportMetric(float64(liveBytes()-before)/(1<<20), "live-MiB")
	b.ReportMetric(0, "ns/op")
	runtime.KeepAlive(workloads)
}

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc + stats.StackInuse
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	rig.Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
