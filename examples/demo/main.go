// Command demo runs the real inferscale server against an embedded Redis and simulated vLLM pods.
// It plays KEDA's part too: it starts as many pods as inferscale asks for.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

// timeLimit ends a demo in which the scaler does not do what it should.
const timeLimit = 3 * time.Minute

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errors.New("the decision that this part of the demo shows never came"))
	defer cancel()
	redis, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer redis.Close()
	pods := newFleet()
	defer pods.close()
	pods.takeOverDNS()

	scaler, err := server.New(server.Options{
		GRPCAddress: "127.0.0.1:0", HTTPAddress: "127.0.0.1:0", SampleInterval: 250 * time.Millisecond, AllowHosts: []string{"127.0.0.1"},
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return scaler.Serve(ctx) })
	group.Go(func() error { return pods.run(ctx, redis.Addr()) })
	group.Go(func() error {
		defer cancel()
		ref := &externalscaler.ScaledObjectRef{Namespace: "demo", Name: "llm", ScalerMetadata: map[string]string{
			"queueSource": "redis,pods", "queueTarget": "8",
			"redisURL": redis.Addr(), "redisQueue": waitingList, "redisProcessingList": runningList,
			"podServer": "vllm", "podAddresses": pods.addresses(),
			"latencyTarget": "2s", "latencyWindow": "3s", "latencyMinSamples": "10", "gpuMemorySource": "pods",
			"scaleDownCooldown": "7s",
		}}
		if err := introduce(scaler, ref); err != nil {
			return err
		}
		return watch(ctx, scaler.GRPCAddress(), ref, pods)
	})
	return group.Wait()
}

func introduce(scaler *server.Server, ref *externalscaler.ScaledObjectRef) error {
	request, err := json.Marshal(map[string]*externalscaler.ScaledObjectRef{"scaledObjectRef": {
		Namespace: "demo", Name: "try", ScalerMetadata: map[string]string{
			"queueSource": "redis", "queueTarget": "8",
			"redisURL": ref.GetScalerMetadata()["redisURL"], "redisQueue": waitingList, "redisProcessingList": runningList,
		},
	}})
	fmt.Printf(`The inferscale server is real. Redis is embedded. The vLLM pods and their figures are SIMULATED.
Target: 8 requests per pod, p99 2s, KV cache 60-85%%. Times are cut short: the cooldown is 7s.

Meanwhile, open http://%s or try:

  grpcurl -plaintext -d '%s' %s externalscaler.ExternalScaler/GetMetrics

`, scaler.HTTPAddress(), request, scaler.GRPCAddress())
	return err
}

// watch acts on inferscale's answer and prints it, until the workload is back at zero.
func watch(ctx context.Context, address string, ref *externalscaler.ScaledObjectRef, pods *fleet) error {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	keda, inspect := externalscaler.NewExternalScalerClient(conn), inferscalev1.NewInspectClient(conn)
	out, play := newTable(), newStory(pods)
	for ticks := time.Tick(500 * time.Millisecond); ; {
		// As with the HPA, an error leaves the fleet as it is.
		if reply, err := keda.GetMetrics(ctx, &externalscaler.GetMetricsRequest{ScaledObjectRef: ref}); err == nil {
			pods.scale(int(reply.GetMetricValues()[0].GetMetricValue()))
		}
		reply, err := inspect.GetWorkload(ctx, &inferscalev1.GetWorkloadRequest{Namespace: ref.GetNamespace(), Name: ref.GetName()})
		if err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
		trigger := reply.GetWorkload().GetTriggers()[0]
		out.row(trigger)
		if play.advance(trigger) {
			return nil
		}
		<-ticks
	}
}
