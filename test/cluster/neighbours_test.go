//go:build cluster

package cluster

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
)

const brokerOutage = 30 * time.Second

func TestASleepingFleetSleepsThroughABrokerOutage(t *testing.T) {
	t.Parallel()
	f := newSleepingFleet(t)

	began := time.Now()
	f.suspendBroker(t)
	if slices.Max(f.sizesSince(began)) > 0 {
		t.Errorf("the fleet woke with no work: %s", f.history())
	}

	f.send(t, 1, time.Second)
	f.finish(t)
}

func TestABusyFleetHoldsThroughABrokerOutage(t *testing.T) {
	t.Parallel()
	const pods = 2
	f := newBusyFleet(t, example, pods)

	began := time.Now()
	f.suspendBroker(t)
	f.expectSpared(t, began, pods)
	f.finish(t)
}

// suspendBroker returns when the outage is over, and any answer to it has had time to show.
func (f *fleet) suspendBroker(t *testing.T) {
	t.Helper()
	broker := processOf(t, f.namespace, "redis", "redis")
	f.awaitMetric(t, "inferscale_queue_waiting", 0)
	broker.signal(t, "STOP")
	time.Sleep(brokerOutage)
	if _, err := f.metric(t, "inferscale_queue_waiting"); err == nil {
		t.Error("inferscale still reads the queue, so the outage proves nothing")
	}
	broker.signal(t, "CONT")
	f.awaitMetric(t, "inferscale_queue_waiting", 0)
	time.Sleep(reaction)
}

// After a second crash the kubelet waits before it restarts a container, and the pod is not ready meanwhile.
func TestTheBrokerOutlivesItsSidecar(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	var served atomic.Bool
	var losses atomic.Int32
	follow(t, client.DiscoveryV1().EndpointSlices(namespace).Watch, func(slice *discoveryv1.EndpointSlice) {
		ready := slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return *e.Conditions.Ready })
		if served.Swap(ready) && !ready {
			losses.Add(1)
		}
	})
	for _, document := range documents(t, examples+"sidecar.yaml") {
		// The workers play no part, and have no image here.
		if !strings.Contains(document, "\n  name: broker-worker\n") {
			apply(t, namespace, strings.ReplaceAll(document, "default", namespace))
		}
	}
	mustRun(t, "kubectl", "rollout", "status", "--namespace="+namespace, "deployment/broker")
	eventually(t, func() error {
		if !served.Load() {
			return errors.New("the broker is not in its Service")
		}
		return nil
	})

	pod := mustRun(t, "kubectl", "get", "pods", "--namespace="+namespace, "--output=jsonpath={.items[0].metadata.name}")
	sidecar := processOf(t, namespace, pod, "inferscale")
	for range 2 {
		sidecar.signal(t, "KILL")
		sidecar.awaitEnd(t)
		sidecar = processOf(t, namespace, pod, "inferscale")
	}
	if losses.Load() > 0 {
		t.Errorf("the broker left its Service %d times", losses.Load())
	}
}
