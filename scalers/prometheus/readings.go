package prometheus

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/prometheus/common/model"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/connect"
)

const (
	// maxCount is far above any real count, and low enough for sums to stay exact.
	maxCount  = 1e14
	wantCount = "a count of zero or more"
	// maxLatency is the longest duration that a trigger's keys take.
	maxLatency = 30 * 24 * time.Hour
)

var (
	errNoSeries = errors.New("the result is empty, which is not zero: " +
		"check the metric's name and labels, and that its exporter is up")
	errNaN      = errors.New("the result is NaN: check the query for a division by zero")
	errWarnings = errors.New("the server says that the result may be incomplete: " +
		"run the query there to see its warnings, and check its storage nodes")
)

// series returns the query's values if there are any, and all lie between zero and limit. With
// errWarnings it still returns them, as a lower bound.
func (q *query) series(limit float64, want string) (map[model.Fingerprint]float64, error) {
	answer, err := q.result.Value, q.result.Err
	switch {
	case errors.Is(err, connect.ErrTimeout):
		return nil, fmt.Errorf("%w; if the query is slow, make it cheaper with a recording rule, "+
			"or raise prometheusTimeout", err)
	case err != nil:
		return nil, err
	}
	err = checkValues(answer.series, limit, want)
	switch {
	case answer.partial && err != nil:
		// Neither an empty result nor NaN means "no requests" while data is missing.
		return nil, errWarnings
	case answer.partial:
		return answer.series, errWarnings
	case err != nil:
		return nil, err
	}
	return answer.series, nil
}

func checkValues(series map[model.Fingerprint]float64, limit float64, want string) error {
	if len(series) == 0 {
		return errNoSeries
	}
	for _, value := range series {
		switch {
		case math.IsNaN(value):
			return errNaN
		case value < 0 || value > limit:
			return fmt.Errorf("the result is out of range: make the query give %s", want)
		}
	}
	return nil
}

// number is series for a query that must give one value.
func (q *query) number(limit float64, want string) (float64, error) {
	if count := len(q.result.Value.series); count > 1 && q.result.Err == nil {
		return 0, fmt.Errorf("the result has %d series: aggregate them into one, as with sum(...) or max(...)", count)
	}
	series, err := q.series(limit, want)
	for _, value := range series {
		return value, err
	}
	return 0, err
}

func (q *query) count() (float64, error) { return q.number(maxCount, wantCount) }

func (q *query) failed(err error) signal.Status { return signal.Failed("%s: %v", q.key, err) }

// workerProblem describes the error of a count that workers often export themselves, and which may
// therefore vanish with the last pod.
func (q *query) workerProblem(err error, fleet signal.Fleet) error {
	if err == nil || errors.Is(err, errNoSeries) && fleet.NoneServing() {
		return nil
	}
	return fmt.Errorf("%s: %w", q.key, err)
}

// readCompleted counts each series by itself, so that one that comes or comes back is a baseline.
func (r *reader) readCompleted(fleet signal.Fleet) (float64, error) {
	totals, err := r.completed.series(maxCount, wantCount)
	if err != nil && !errors.Is(err, errNoSeries) {
		return 0, r.completed.workerProblem(err, fleet)
	}
	completed := r.completions.Advance(totals)
	if err != nil {
		err = fmt.Errorf("%w; remove this key if the exporter has no such counter", err)
	}
	return completed, r.completed.workerProblem(err, fleet)
}

func (r *reader) readQueue(request source.Request) (queue signal.Queue, warnings []string) {
	waiting, waitingErr := r.waiting.count()
	queue = signal.Queue{Waiting: waiting, SeesRunning: r.running != nil}
	var runningErr, completedErr error
	if r.running != nil {
		queue.Running, runningErr = r.running.count()
		runningErr = r.running.workerProblem(runningErr, request.Fleet)
	}
	if r.completed != nil {
		queue.Completed, completedErr = r.readCompleted(request.Fleet)
		queue.Progressed = queue.Completed > 0
		// A missing counter must not teach that jobs never end.
		queue.SeesCompleted = !errors.Is(completedErr, errNoSeries)
	}

	// Some counters exist only after the first job. Where running work shows, the wait for one has an end.
	r.counterRoll.Begin(request.Now)
	if errors.Is(completedErr, errNoSeries) && queue.SeesRunning {
		overdue := r.counterRoll.Absent(r.completed, completedErr)
		if overdue {
			warnings = []string{"left out after unknownHold: " + completedErr.Error()}
			completedErr = nil
		}
	}

	workerErr := cmp.Or(runningErr, completedErr)
	switch {
	case waitingErr != nil:
		queue.Status = r.waiting.failed(waitingErr)
		// Whatever work was seen is still a lower bound.
		queue.Partial = queue.Demand() > 0 || queue.Progressed
	case workerErr != nil:
		queue.Status = signal.Incomplete("%v", workerErr)
	default:
		queue.Status = signal.OK()
	}
	return queue, warnings
}

func readLatency(q *query, fleet signal.Fleet) signal.Latency {
	seconds, err := q.number(maxLatency.Seconds(), "a finite time in seconds")
	switch {
	case errors.Is(err, errNaN):
		return signal.Latency{Status: signal.Nothing("%s is NaN, as it is without requests", q.key)}
	case errors.Is(err, errNoSeries) && fleet.NoneServing():
		return signal.Latency{Status: signal.Nothing("no pod is serving")}
	case err != nil:
		// VictoriaMetrics gives no series where Prometheus gives NaN.
		return signal.Latency{Status: q.failed(err), NoSeries: errors.Is(err, errNoSeries)}
	}
	p99 := time.Duration(seconds * float64(time.Second))
	return signal.Latency{Status: signal.OK(), Value: p99, Above: p99, AtMost: p99}
}

func readMemory(q *query, fleet signal.Fleet) signal.Memory {
	if fleet.State == signal.Known && fleet.Ready == 0 {
		// Prometheus may go on answering with the series of pods that have gone.
		return signal.Memory{Status: signal.Nothing("no pod is ready")}
	}
	used, err := q.number(1, "a share from 0 to 1, not a percentage or bytes")
	if err != nil {
		return signal.Memory{Status: q.failed(err)}
	}
	return signal.Memory{Status: signal.OK(), Used: used}
}
