package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	warmUp = 15 * time.Second
	// KEDA's operator reads a trigger every 30 s and the HPA every 15 s: one read in 10 s together.
	readEvery = 10 * time.Second
	pollers   = 50
	// changeEvery is how often each queue gains or loses items.
	changeEvery    = 10 * time.Second
	probeEvery     = 4 * time.Millisecond
	hangingServers = 50
	hangingPrefix  = "hanging-"
)

type load struct {
	triggers int
	// hanging points every tenth trigger at a server that never answers.
	hanging bool
}

func (l load) String() string {
	if l.hanging {
		return fmt.Sprint(l.triggers, " triggers, a tenth hanging")
	}
	return fmt.Sprint(l.triggers, " triggers")
}

// result's durations are 99th percentiles.
type result struct {
	cores, peakMiB          float64
	connections             int
	age, call, constantCall time.Duration
}

// rig is one load's servers and clients.
type rig struct {
	redis            *redis.Client
	scaler, constant externalscaler.ExternalScalerClient
	inspect          inferscalev1.InspectClient
	// healthy is the part of refs that reads the real Redis.
	refs, healthy []*externalscaler.ScaledObjectRef
}

func measure(ctx context.Context, binary string, l load, duration time.Duration) (result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var processes []*process
	for _, command := range [][]string{
		{"redis-server", "--bind", "127.0.0.1", "--port", "PORT", "--save", ""},
		{binary, "serve", "--grpc-address=ADDRESS", "--http-address=127.0.0.1:0", "--kubernetes=false", "--allow-hosts=127.0.0.1"},
		{os.Args[0], "-constant=ADDRESS"},
	} {
		p, err := start(ctx, command[0], command[1:]...)
		if err != nil {
			return result{}, err
		}
		defer p.stop()
		processes = append(processes, p)
	}
	var conns []*grpc.ClientConn
	for _, p := range processes[1:] {
		conn, err := grpc.NewClient(p.address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return result{}, err
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	r := &rig{
		redis:  redis.NewClient(&redis.Options{Addr: processes[0].address, PoolSize: 1}),
		scaler: externalscaler.NewExternalScalerClient(conns[0]), constant: externalscaler.NewExternalScalerClient(conns[1]),
		inspect: inferscalev1.NewInspectClient(conns[0]),
	}
	defer r.redis.Close()
	if err := r.openTriggers(ctx, l); err != nil {
		return result{}, err
	}

	var found result
	group, groupCtx := errgroup.WithContext(ctx)
	until := time.Now().Add(warmUp + duration)
	for poller := range pollers {
		group.Go(func() error {
			every := readEvery / time.Duration(l.triggers)
			time.Sleep(time.Duration(poller) * every)
			return pace(groupCtx, until, pollers*every, func(ctx context.Context, i int) error { return r.poll(ctx, i*pollers+poller) })
		})
	}
	group.Go(func() error { return pace(groupCtx, until, changeEvery/time.Duration(l.triggers), r.changeQueue) })
	group.Go(func() (err error) {
		time.Sleep(warmUp)
		found, err = r.observe(groupCtx, processes[1], until)
		return err
	})
	return found, group.Wait()
}

func (r *rig) openTriggers(ctx context.Context, l load) error {
	hung := make([]string, hangingServers)
	for i := range hung {
		var err error
		if hung[i], err = hang(ctx); err != nil {
			return err
		}
	}
	for i := range l.triggers {
		name := fmt.Sprint("worker-", i)
		ref := &externalscaler.ScaledObjectRef{Namespace: fmt.Sprint("team-", i%50), Name: name, ScalerMetadata: map[string]string{
			"scalerAddress": "inferscale.inferscale.svc:6000", "queueSource": "redis", "queueTarget": "5",
			"redisURL": r.redis.Options().Addr, "redisQueue": name, "redisProcessingList": name + ":busy",
		}}
		if l.hanging && i%10 == 0 {
			ref.Name, ref.ScalerMetadata["redisURL"] = hangingPrefix+name, hung[i/10%hangingServers]
		} else {
			r.healthy = append(r.healthy, ref)
		}
		r.refs = append(r.refs, ref)
		if err := r.redis.LPush(ctx, name+":busy", "job").Err(); err != nil {
			return err
		}
		if _, err := r.scaler.StreamIsActive(ctx, ref); err != nil {
			return err
		}
	}
	return nil
}

// pace calls step at an even rate, and fails if the machine cannot keep that rate.
func pace(ctx context.Context, until time.Time, every time.Duration, step func(ctx context.Context, i int) error) error {
	for i, due := 0, time.Now(); due.Before(until); i, due = i+1, due.Add(every) {
		if time.Sleep(time.Until(due)); time.Since(due) > 5*time.Second {
			return fmt.Errorf("cannot keep up one step every %s: the machine is too busy", every)
		}
		if err := step(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// poll makes the three calls of one read by KEDA.
func (r *rig) poll(ctx context.Context, i int) error {
	ref := r.refs[i%len(r.refs)]
	if _, err := r.scaler.GetMetricSpec(ctx, ref); err != nil {
		return err
	}
	if strings.HasPrefix(ref.GetName(), hangingPrefix) {
		// These fail, and the first call of each waits for its sample.
		go r.scaler.GetMetrics(ctx, &externalscaler.GetMetricsRequest{ScaledObjectRef: ref}) //nolint:errcheck // Expected to fail.
		return nil
	}
	if _, err := r.scaler.GetMetrics(ctx, &externalscaler.GetMetricsRequest{ScaledObjectRef: ref}); err != nil {
		return err
	}
	_, err := r.scaler.IsActive(ctx, ref)
	return err
}

func (r *rig) changeQueue(ctx context.Context, i int) error {
	queue := fmt.Sprint("worker-", i%len(r.refs))
	if rand.IntN(3) == 0 {
		return r.redis.Del(ctx, queue).Err()
	}
	return r.redis.LPush(ctx, queue, slices.Repeat([]string{"job"}, 1+rand.IntN(10))).Err()
}
