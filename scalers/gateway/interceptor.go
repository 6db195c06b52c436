package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
)

const warnNoCounter = "gateway: the interceptor does not count requests, so completions cannot be derived: " +
	"upgrade the KEDA HTTP add-on to 0.14 or later, or add pods to queueSource"

var errNotInterceptor = errors.New("the reply is not the interceptor's counts: " +
	"check that gatewayAddresses names its admin port, 9090")

// routes is an interceptor's reply, by namespace/name.
type routes map[string]routeCounts

type routeCounts struct {
	// Concurrency covers requests that wait for a pod and those that a pod is serving.
	Concurrency *float64
	// RequestCount replaced RPS, a recent rate, in version 0.14.
	RequestCount *float64
	RPS          float64
}

func (c routeCounts) valid() bool {
	return c.Concurrency != nil && isCount(*c.Concurrency) && (c.RequestCount == nil || isCount(*c.RequestCount))
}

func fetchRoutes(ctx context.Context, client connect.Client) (routes, error) {
	reply, err := client.Get(ctx, "/queue", "application/json")
	if err != nil {
		return nil, err
	}
	return parseRoutes(reply.Body)
}

// parseRoutes decodes one route at a time, to stop at the limit before memory is spent.
func parseRoutes(body []byte) (routes, error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	first, _ := decoder.Token()
	if first != json.Delim('{') || !json.Valid(body) {
		return nil, errNotInterceptor
	}
	all := make(routes)
	for decoder.More() {
		if len(all) == promtext.MaxSeries {
			return nil, fmt.Errorf("the reply has over %d routes: split them among several interceptors",
				promtext.MaxSeries)
		}
		token, _ := decoder.Token() // The body is valid, so this is a name.
		name, _ := token.(string)
		var counts routeCounts
		if decoder.Decode(&counts) != nil {
			return nil, errNotInterceptor
		}
		all[name] = counts
	}
	return all, nil
}

// interceptor reads the KEDA HTTP add-on.
type interceptor struct {
	route  string
	config *trigger.Config
}

func newInterceptor(namespace string, config *trigger.Config) interceptor {
	route := settingsOf(config).Route
	if !strings.Contains(route, "/") {
		route = namespace + "/" + route
	}
	return interceptor{route, config}
}

func (i interceptor) count(reply routes, history *replicaHistory, _ signal.Fleet) replicaCount {
	// An interceptor lists each route that it knows, idle or not.
	counts, known := reply[i.route]
	if !known {
		return failedCount(fmt.Errorf("there is no route %q: "+
			"set gatewayRoute to the name of the InterceptorRoute or HTTPScaledObject", i.route))
	}
	if !counts.valid() {
		return failedCount(errNotInterceptor)
	}
	queue := signal.Queue{Status: signal.OK(), Running: *counts.Concurrency}
	if counts.RequestCount == nil {
		queue.Progressed = counts.RPS > 0
		return replicaCount{Queue: queue, warning: warnNoCounter}
	}

	arrived := *counts.RequestCount
	if before, _ := history.arrived.Last(); arrived < before {
		// After a restart a request counts even if it brings the total back to where it was.
		history.arrived, history.finished = source.Counter{}, source.Counter{}
	}
	// The interceptor reads its two figures one after the other, so their difference can dip.
	finishedBefore, _ := history.finished.Last()
	finished := max(arrived-queue.Running, finishedBefore)
	queue.Arrived = history.arrived.Advance(arrived)
	queue.Completed = history.finished.Advance(finished)
	queue.SeesCompleted = true
	return replicaCount{Queue: queue}
}

// split goes by the fleet, since the interceptor cannot tell waiting requests from running ones.
func (i interceptor) split(sum signal.Queue, fleet signal.Fleet) signal.Queue {
	held := sum.Running
	switch {
	case fleet.NoneServing():
		// What ended was turned away or given up. It still shows that somebody wants the workload.
		sum.Running, sum.Completed = 0, 0
	case fleet.State == signal.Known && !i.config.Traits.QueuesInPods:
		pods := max(fleet.Ready+fleet.Terminating, len(fleet.Pods)-fleet.Starting)
		sum.Running = min(held, float64(pods)*i.config.Slots())
	}
	// Otherwise all count as running: demand takes the larger of that and the pods' own counts,
	// whereas it would add them to what waits here.
	sum.Waiting = held - sum.Running
	return sum
}
