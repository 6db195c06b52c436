package gateway

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/promtext"
)

const (
	noFlowControl = "the endpoint picker shows no queue, which is not an empty one: " +
		"enable its flowControl feature gate, so that requests wait there and wake the workload"
	neverQueued = "the endpoint picker has never shown its queue, which is not an empty one: " +
		"send one request through the gateway; if that does not wake the workload, keep minReplicaCount at 1 or use gatewayKind keda-http"
)

// family is one of the endpoint picker's metrics.
type family uint8

const (
	queueSize family = iota
	running
	dispatched
	finished
	errored
	readyPods
	// The next two exist whenever flow control runs, and the last once it has handled a request.
	dispatchCycles
	saturation
	admissions
	families
)

// names gives llm-d-router's name, then the inference extension's. Some versions export both.
func (f family) names() []string {
	return [families][]string{
		queueSize:      {"llm_d_epp_flow_control_queue_size", "inference_extension_flow_control_queue_size"},
		running:        {"llm_d_epp_request_running", "inference_objective_running_requests"},
		dispatched:     {"llm_d_epp_request_total", "inference_objective_request_total"},
		finished:       {"llm_d_epp_request_duration_seconds_count", "inference_objective_request_duration_seconds_count"},
		errored:        {"llm_d_epp_request_error_total", "inference_objective_request_error_total"},
		readyPods:      {"llm_d_epp_ready_endpoints", "inference_pool_ready_pods"},
		dispatchCycles: {"llm_d_epp_flow_control_dispatch_cycle_duration_seconds_count", "inference_extension_flow_control_dispatch_cycle_duration_seconds_count"},
		saturation:     {"llm_d_epp_flow_control_pool_saturation", "inference_extension_flow_control_pool_saturation"},
		admissions:     {"llm_d_epp_flow_control_requests_total"},
	}[f]
}

// in returns the series under one name only, so that nothing counts twice.
func (f family) in(page promtext.Page) []promtext.Series {
	for _, name := range f.names() {
		if series := page.Series(name); len(series) > 0 {
			return series
		}
	}
	return nil
}

func pickerFetch() func(context.Context, *scrape.Client) (promtext.Page, error) {
	var names []string
	for f := range families {
		names = append(names, f.names()...)
	}
	parser := promtext.NewParser(names...)
	return func(ctx context.Context, client *scrape.Client) (promtext.Page, error) {
		page, err := client.Metrics(ctx, "/metrics", parser)
		if status, ok := errors.AsType[scrape.StatusError](err); ok && status.Denied() {
			err = fmt.Errorf("HTTP status %d: set gatewayTokenFromEnv to a token that may get the non-resource URL /metrics", int(status))
		} else if errors.Is(err, promtext.ErrEmpty) {
			err = nil // The advice for a page without a queue fits better.
		}
		return page, err
	}
}

// picker reads the Gateway API inference extension's endpoint picker.
type picker struct {
	// pool is "" for whichever the picker serves.
	pool string
	// proven means that the pool has had a ready pod, or that a request has been seen in a queue.
	// It outlasts the picker's restarts.
	proven bool
}

// totals is one page, added up over the pool's series.
type totals struct {
	sum [families]float64
	has [families]bool
}

func (p *picker) total(page promtext.Page) (t totals, err error) {
	ours, others := false, false
	for f := range families {
		for _, series := range f.in(page) {
			pool := series.Label("inference_pool")
			if f == readyPods {
				pool = series.Label("name")
			}
			if p.pool != "" && pool != "" && pool != p.pool {
				others = true
				continue
			}
			ours, t.has[f] = ours || pool != "", true
			switch {
			case f == saturation, f == errored && series.Label("error_code") == "BadRequest":
			case !isCount(math.Abs(series.Value)):
				return t, errors.New("a count is NaN or infinite: check the endpoint picker's log")
			default:
				// The picker can leave a gauge below zero when it drops a flow that is in use.
				t.sum[f] += max(series.Value, 0)
			}
		}
	}
	if !others && !slices.Contains(t.has[:], true) {
		return t, errors.New(noFlowControl + "; also check that gatewayAddresses names its metrics port, 9090")
	}
	if others && !ours {
		return t, errors.New("the endpoint picker serves another pool: set gatewayRoute to its InferencePool's name, or remove that key")
	}
	return t, nil
}

func (p *picker) count(page promtext.Page, memory *replicaMemory, request source.Request) tally {
	t, err := p.total(page)
	if err != nil {
		return tally{Queue: failed("%v", err)}
	}
	queue := signal.Queue{
		Status: p.status(t, memory, request.Fleet), Waiting: t.sum[queueSize], Running: t.sum[running],
		Completed: memory.finished.advance(t.sum[finished]), SeesCompleted: true,
	}

	// A request that arrives is dispatched, waits, or, with no pod to take it, may be turned away.
	// With pods, most errors belong to requests that were dispatched, and are counted already.
	first := !memory.arrived.started
	arrived := memory.arrived.advance(t.sum[dispatched]) + queue.Waiting - memory.waiting
	rejected := memory.rejected.advance(t.sum[errored])
	if request.Fleet.NoneServing() || request.Fleet.State != signal.Known && t.sum[readyPods] == 0 {
		arrived += rejected
	}
	if memory.waiting = queue.Waiting; !first {
		queue.Arrived = max(arrived, 0)
	}
	return tally{Queue: queue}
}

// status decides what a missing queue series means. The picker creates it for a flow's first
// request and deletes it once the flow is idle, so its absence means zero only where flow control is
// known to run and to be reached by requests.
func (p *picker) status(t totals, memory *replicaMemory, fleet signal.Fleet) signal.Status {
	// The running gauge is never deleted, so a page without it comes from a new process.
	memory.queued = t.has[queueSize] || t.has[admissions] || memory.queued && t.has[running]
	flowControl := t.has[dispatchCycles] || t.has[saturation]
	p.proven = p.proven || memory.queued || t.sum[dispatched] > 0 || t.sum[readyPods] > 0 || fleet.Ready > 0
	switch {
	case memory.queued, flowControl && p.proven:
		return signal.OK()
	case flowControl:
		return signal.Incomplete(neverQueued)
	}
	return signal.Incomplete(noFlowControl)
}

func (*picker) finish(*signal.Queue, source.Request) {}
