//go:build e2e

package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/test/e2e/rig"
)

const (
	// KEDA's operator reads a trigger every 30 s and the HPA every 15 s: one read in 10 s together. The HPA
	// leaves a workload at zero alone.
	readEvery, readAsleepEvery = 10 * time.Second, 30 * time.Second
	// KEDA waits 2 s to reopen a stream, and doubles that up to a minute until a stream ends cleanly.
	firstReopen, lastReopen = 2 * time.Second, time.Minute
	// callLimit ends a call that hangs. On the HPA's path, the API server sets the same.
	callLimit = time.Minute
)

// keda makes the calls of KEDA's operator, on one connection as it does.
type keda struct {
	scaler    externalscaler.ExternalScalerClient
	inspector inferscalev1.InspectClient
	// reads has the reads of workloads that are not troubled.
	reads tally
	// streams counts those that are open.
	streams atomic.Int64
}

func newKEDA(b *testing.B, address string) *keda {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Must(b, err)
	b.Cleanup(func() { conn.Close() })
	return &keda{scaler: externalscaler.NewExternalScalerClient(conn), inspector: inferscalev1.NewInspectClient(conn)}
}

// operate keeps a stream open for each workload, and reads it, until the benchmark ends.
func (k *keda) operate(b *testing.B, workloads []*workload) {
	for _, w := range workloads {
		background(b, func(ctx context.Context) { k.keepStream(ctx, w) })
		background(b, func(ctx context.Context) {
			sleep(ctx, rand.N(w.readEvery()))
			repeat(ctx, w.readEvery(), func() {
				err := k.read(ctx, w)
				if !w.troubled {
					k.reads.add(w.blame(err))
				}
			})
		})
	}
}

func (k *keda) keepStream(ctx context.Context, w *workload) {
	for pause := firstReopen; ctx.Err() == nil; pause = min(2*pause, lastReopen) {
		err := k.stream(ctx, w)
		if errors.Is(err, io.EOF) {
			pause = firstReopen
		}
		sleep(ctx, pause)
	}
}

func (k *keda) stream(ctx context.Context, w *workload) error {
	stream, err := k.scaler.StreamIsActive(ctx, w.ref)
	if err != nil {
		return err
	}
	if _, err := stream.Header(); err != nil {
		return err
	}
	k.streams.Add(1)
	defer k.streams.Add(-1)
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		w.wokenAt.Store(new(time.Now()))
	}
}

// read makes the three calls of one read by KEDA, and checks the answers.
func (k *keda) read(ctx context.Context, w *workload) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if _, err := k.scaler.GetMetricSpec(ctx, w.ref); err != nil {
		return err
	}
	before := w.rightAnswers()
	replicas, err := k.answer(ctx, w)
	if err != nil {
		return err
	}
	activity, err := k.scaler.IsActive(ctx, w.ref)
	if err != nil {
		return err
	}
	// The load may have changed during the calls.
	right := before.join(w.rightAnswers())
	if right.least > 0 && !activity.GetResult() {
		return errors.New("inactive, although it has work")
	}
	if right.most == 0 && activity.GetResult() {
		return errors.New("active, although it has no work")
	}
	return right.check("replicas in the answer", replicas)
}

func (k *keda) answer(ctx context.Context, w *workload) (replicas int, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	reply, err := k.scaler.GetMetrics(ctx, &externalscaler.GetMetricsRequest{ScaledObjectRef: w.ref})
	if err != nil {
		return 0, err
	}
	if len(reply.GetMetricValues()) != 1 {
		return 0, fmt.Errorf("%d metrics, want one", len(reply.GetMetricValues()))
	}
	return int(reply.GetMetricValues()[0].GetMetricValue()), nil
}

// inspect returns the latest sample of the workload's trigger. Unlike KEDA's calls, it creates none.
func (k *keda) inspect(ctx context.Context, w *workload) (*inferscalev1.Trigger, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	request := &inferscalev1.GetWorkloadRequest{Namespace: w.ref.GetNamespace(), Name: w.ref.GetName()}
	reply, err := k.inspector.GetWorkload(ctx, request)
	if err != nil {
		return nil, err
	}
	triggers := reply.GetWorkload().GetTriggers()
	if len(triggers) != 1 {
		return nil, fmt.Errorf("%d triggers, want one", len(triggers))
	}
	return triggers[0], nil
}

// checkFleet returns nil if inferscale knows that the workload has this many replicas, all ready.
func (k *keda) checkFleet(ctx context.Context, w *workload, replicas int) error {
	trigger, err := k.inspect(ctx, w)
	if err != nil {
		return err
	}
	return checkFleetOf(trigger, replicas)
}

func checkFleetOf(trigger *inferscalev1.Trigger, replicas int) error {
	fleet := trigger.GetFleet()
	if fleet.GetState() != "known" {
		return fmt.Errorf("the fleet is not known: %s", fleet.GetCause())
	}
	return errors.Join(
		exactly(replicas).check("replicas", int(fleet.GetCurrentReplicas())),
		exactly(replicas).check("ready pods", int(fleet.GetReadyPods())),
	)
}
