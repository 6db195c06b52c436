package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"golang.org/x/sync/errgroup"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// observe measures a server that is under load.
func (r *rig) observe(ctx context.Context, server *process, until time.Time) (result, error) {
	started := time.Now()
	before, _, err := server.usage()
	if err != nil {
		return result{}, err
	}
	var ages []time.Duration
	var calls [2][]time.Duration
	group, groupCtx := errgroup.WithContext(ctx)
	// The two servers take turns, so both meet the same state of the machine.
	group.Go(func() error {
		return pace(groupCtx, until, probeEvery, func(ctx context.Context, i int) error {
			client := [2]externalscaler.ExternalScalerClient{r.scaler, r.constant}[i%2]
			request, sent := &externalscaler.GetMetricsRequest{ScaledObjectRef: r.anyHealthy()}, time.Now()
			_, err := client.GetMetrics(ctx, request)
			calls[i%2] = append(calls[i%2], time.Since(sent))
			return err
		})
	})
	group.Go(func() error {
		return pace(groupCtx, until, 23*time.Millisecond, func(ctx context.Context, _ int) error {
			ref := r.anyHealthy()
			reply, err := r.inspect.GetWorkload(ctx, &inferscalev1.GetWorkloadRequest{Namespace: ref.GetNamespace(), Name: ref.GetName()})
			for _, t := range reply.GetWorkload().GetTriggers() {
				ages = append(ages, time.Since(t.GetSampleTime().AsTime()))
			}
			return err
		})
	})
	if err := group.Wait(); err != nil {
		return result{}, err
	}
	after, peakMiB, err := server.usage()
	if err != nil {
		return result{}, err
	}
	clients, err := r.redis.ClientList(ctx).Result()
	return result{
		cores: (after - before).Seconds() / time.Since(started).Seconds(), peakMiB: peakMiB,
		// One of the clients is the benchmark's own.
		connections: strings.Count(clients, "\n") - 1,
		age:         p99(ages), call: p99(calls[0]), constantCall: p99(calls[1]),
	}, err
}

func (r *rig) anyHealthy() *externalscaler.ScaledObjectRef {
	return r.healthy[rand.IntN(len(r.healthy))]
}

func p99(values []time.Duration) time.Duration {
	slices.Sort(values)
	return values[len(values)*99/100]
}
