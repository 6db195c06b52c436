//go:build e2e

package scale

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	listsWarmUp, listsDuration = 12 * time.Second, 20 * time.Second
	listNamespaces             = 50
	// Each list gains or loses items once in listChangeEvery. A hundredth of them change at a time.
	listChangeEvery, listSlices = 10 * time.Second, 100
	hangingRedisServers         = 50
)

// listsResult is what Redis lists cost without Kubernetes access.
type listsResult struct {
	observation
	connections int
}

// benchmarkLists shows how cost grows with the number of triggers, and that dead servers delay no others.
func benchmarkLists(b *testing.B) {
	var small, large, hanging listsResult
	ran := b.Run("small", func(b *testing.B) { small = measureLists(b, *workloadCount/10, false) }) &&
		b.Run("large", func(b *testing.B) { large = measureLists(b, *workloadCount, false) }) &&
		b.Run("hanging", func(b *testing.B) { hanging = measureLists(b, *workloadCount, true) })
	if !ran {
		return
	}
	s := section("Lists")
	s.under("CPU, in cores", large.cores, 1, cores)
	s.under("Peak memory", large.peakMiB, 300, mebibytes)
	large.reportService(s, 3)
	s.atMost("CPU, over that of a tenth of the triggers", large.cores/small.cores, 10, times)
	s.atMost("Memory, likewise", large.peakMiB/small.peakMiB, 10, times)
	s.atMost("Redis connections, likewise", float64(large.connections)/float64(small.connections), 2, times)
	s.atMost("The others' snapshot age while a tenth hang, over that before", hanging.age/large.age, 1.05, times)
	s.none("The others' failed or wrong answers while a tenth hang", hanging.answers)
}

func measureLists(b *testing.B, triggers int, tenthHangs bool) listsResult {
	load := fmt.Sprint(triggers, " triggers")
	var hangingServers []string
	if tenthHangs {
		load += ", a tenth hanging"
		for range hangingRedisServers {
			address := cluster.Address()
			hang(b, address)
			hangingServers = append(hangingServers, address)
		}
	}
	progress("measuring lists: %s", load)
	broker := startRedis(b)
	var all, healthy []*workload
	for i := range triggers {
		name := fmt.Sprint("worker-", i)
		w := newWorkload(fmt.Sprint("team-", i%listNamespaces), name, map[string]string{
			"queueSource": "redis", "queueTarget": "5",
			"redisURL": broker.Options().Addr, "redisQueue": name, "redisProcessingList": name + ":busy",
		})
		w.rightAnswers = func() span { return span{1, maxReplicas} }
		if tenthHangs && i%10 == 0 {
			w.troubled = true
			w.ref.ScalerMetadata["redisURL"] = hangingServers[i/10%len(hangingServers)]
		} else {
			healthy = append(healthy, w)
		}
		all = append(all, w)
		rig.Must(b, broker.LPush(b.Context(), name+":busy", "job").Err())
	}
	keepChangingLists(b, broker, healthy)

	scaler := startScaler(b, "kubernetes: false")
	k := newKEDA(b, scaler.GRPC)
	k.operate(b, all)
	time.Sleep(listsWarmUp)
	seen := observe(b, scaler, k, healthy, cmp.Or(*duration, listsDuration))
	clients, err := broker.ClientList(b.Context()).Result()
	rig.Must(b, err)
	// One of the clients is the benchmark's own.
	connections := strings.Count(clients, "\n") - 1
	section("Lists").figure(load, "%.2f cores; %.0f MiB; Redis connections: %d; snapshot age p99 %.2f s",
		seen.cores, seen.peakMiB, connections, seen.age)
	return listsResult{seen, connections}
}

func keepChangingLists(b *testing.B, broker *redis.Client, workloads []*workload) {
	background(b, func(ctx context.Context) {
		slice := 0
		repeat(ctx, listChangeEvery/listSlices, func() {
			pipe := broker.Pipeline()
			for i := slice % listSlices; i < len(workloads); i += listSlices {
				list := workloads[i].ref.GetName()
				if rand.IntN(3) == 0 {
					pipe.Del(ctx, list)
				} else {
					pipe.LPush(ctx, list, slices.Repeat([]string{"job"}, 1+rand.IntN(10)))
				}
			}
			slice++
			_, err := pipe.Exec(ctx)
			if err != nil && ctx.Err() == nil {
				b.Errorf("changing the lists: %v", err)
			}
		})
	})
}
