package gateway

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/source/promtext"
)

const (
	noFlowControl = "the endpoint picker shows no queue, which is not an empty one: " +
		"enable its flowControl feature gate, so that requests wait there and wake the workload"
	neverQueued = "the endpoint picker has never shown its queue, which is not an empty one: " +
		"send one request through the gateway; if that does not wake the workload, " +
		"keep minReplicaCount at 1 or use gatewayKind keda-http"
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
		queueSize:  {"llm_d_epp_flow_control_queue_size", "inference_extension_flow_control_queue_size"},
		running:    {"llm_d_epp_request_running", "inference_objective_running_requests"},
		dispatched: {"llm_d_epp_request_total", "inference_objective_request_total"},
		finished:   {"llm_d_epp_request_duration_seconds_count", "inference_objective_request_duration_seconds_count"},
		errored:    {"llm_d_epp_request_error_total", "inference_objective_request_error_total"},
		readyPods:  {"llm_d_epp_ready_endpoints", "inference_pool_ready_pods"},
		dispatchCycles: {
			"llm_d_epp_flow_control_dispatch_cycle_duration_seconds_count",
			"inference_extension_flow_control_dispatch_cycle_duration_seconds_count",
		},
		saturation: {"llm_d_epp_flow_control_pool_saturation", "inference_extension_flow_control_pool_saturation"},
		admissions: {"llm_d_epp_flow_control_requests_total"},
	}[f]
}

// poolLabel is the label that names the InferencePool.
func (f family) poolLabel() string {
	if f == readyPods {
		return "name"
	}
	return "inference_pool"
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

func newPickerFetch() poll.HTTPFetch[promtext.Page] {
	var names []string
	for f := range families {
		names = append(names, f.names()...)
	}
	parser := promtext.NewParser(names...)
	return func(ctx context.Context, client connect.Client) (promtext.Page, error) {
		page, err := client.Metrics(ctx, "/metrics", parser)
		if errors.Is(err, promtext.ErrEmpty) {
			return page, nil // The advice for a page without a queue fits better.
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
	// series has the parts of each sum, by the hash of their labels.
	series [families]map[uint64]float64
}

func (t *totals) add(f family, series promtext.Series) error {
	t.has[f] = true
	switch {
	case f == saturation:
		// Only its presence matters.
	case f == errored && series.Label("error_code") == "BadRequest":
		// A malformed request needs no pod.
	case !isCount(math.Abs(series.Value)):
		return errors.New("a count is NaN or infinite: check the endpoint picker's log")
	default:
		// The picker can leave a gauge below zero when it drops a flow that is in use.
		value := max(series.Value, 0)
		t.sum[f] += value
		if t.series[f] == nil {
			t.series[f] = make(map[uint64]float64)
		}
		t.series[f][series.Labels.Hash()] = value
	}
	return nil
}

func (p *picker) total(page promtext.Page) (totals, error) {
	var t totals
	var namesOurPool, namesOtherPool bool
	for f := range families {
		for _, series := range f.in(page) {
			pool := series.Label(f.poolLabel())
			if p.pool != "" && pool != "" && pool != p.pool {
				namesOtherPool = true
				continue
			}
			namesOurPool = namesOurPool || pool != ""
			if err := t.add(f, series); err != nil {
				return t, err
			}
		}
	}
	switch {
	case namesOtherPool && !namesOurPool:
		return t, errors.New("the endpoint picker serves another pool: " +
			"set gatewayRoute to its InferencePool's name, or remove that key")
	case !slices.Contains(t.has[:], true):
		return t, errors.New(noFlowControl + "; also check that gatewayAddresses names its metrics port, 9090")
	}
	return t, nil
}

func (p *picker) count(page promtext.Page, history *replicaHistory, fleet signal.Fleet) replicaCount {
	t, err := p.total(page)
	if err != nil {
		return failedCount(err)
	}
	p.noteFlowControl(t, history, fleet)
	queue := signal.Queue{
		Status: p.status(t, history), Waiting: t.sum[queueSize], Running: t.sum[running], SeesCompleted: true,
	}
	if !history.isRepeat {
		queue.Completed = history.counters[finished].advance(t.series[finished])
		queue.Arrived = arrivals(t, history, fleet)
	}
	return replicaCount{Queue: queue}
}

// arrivals counts the requests that were dispatched, began to wait, or, with no pod to take them, were
// turned away. With pods, most errors belong to requests that were dispatched, and count already.
func arrivals(t totals, history *replicaHistory, fleet signal.Fleet) float64 {
	hasBaseline := history.counters[dispatched].hasBaseline
	arrived := history.counters[dispatched].advance(t.series[dispatched])
	arrived += t.sum[queueSize] - history.waiting
	history.waiting = t.sum[queueSize]

	rejected := history.counters[errored].advance(t.series[errored])
	if fleet.NoneServing() || fleet.State != signal.Known && t.sum[readyPods] == 0 {
		arrived += rejected
	}
	if !hasBaseline {
		return 0
	}
	return max(arrived, 0)
}

// noteFlowControl records the evidence that requests pass through the picker's queue.
func (p *picker) noteFlowControl(t totals, history *replicaHistory, fleet signal.Fleet) {
	// The running gauge is never deleted, so a page without it comes from a new process.
	sameProcess := t.has[running]
	history.hasQueued = t.has[queueSize] || t.has[admissions] || history.hasQueued && sameProcess
	p.proven = p.proven || history.hasQueued || t.sum[dispatched] > 0 || t.sum[readyPods] > 0 || fleet.Ready > 0
}

// status decides what a missing queue series means. The picker creates it for a flow's first
// request and deletes it once the flow is idle, so its absence means zero only where flow control is
// known to run and to be reached by requests.
func (p *picker) status(t totals, history *replicaHistory) signal.Status {
	flowControl := t.has[dispatchCycles] || t.has[saturation]
	switch {
	case history.hasQueued, flowControl && p.proven:
		return signal.OK()
	case flowControl:
		return signal.Incomplete(neverQueued)
	}
	return signal.Incomplete(noFlowControl)
}

// split changes nothing, since the picker counts waiting and running requests apart.
func (*picker) split(sum signal.Queue, _ signal.Fleet) signal.Queue { return sum }
