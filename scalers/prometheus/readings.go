package prometheus

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/connect"
)

const (
	// maxCount is far above any real count, and low enough for sums to stay exact.
	maxCount = 1e14
	// maxLatency is the longest duration that a trigger's keys take.
	maxLatency = 30 * 24 * time.Hour
)

var (
	errNoSeries = errors.New("the result is empty, which is not zero: " +
		"check the metric's name and labels, and that its exporter is up")
	errNaN      = errors.New("the result is NaN: check the query for a division by zero")
	errWarnings = errors.New("the server says that the result may be incomplete: " +
		"run the query there to see its warnings")
)

// number returns the query's value if it lies between zero and limit. With errWarnings it still
// returns the value, as a lower bound.
func (q *query) number(limit float64, want string) (float64, error) {
	answer, err := q.result.Value, q.result.Err
	switch {
	case errors.Is(err, connect.ErrTimeout):
		return 0, fmt.Errorf("%w; if the query is slow, make it cheaper with a recording rule", err)
	case err != nil:
		return 0, err
	case answer.empty && answer.partial:
		return 0, errWarnings
	case answer.empty:
		return 0, errNoSeries
	case math.IsNaN(answer.number):
		return 0, errNaN
	case answer.number < 0 || answer.number > limit:
		return 0, fmt.Errorf("the result is out of range: make the query give %s", want)
	case answer.partial:
		return answer.number, errWarnings
	}
	return answer.number, nil
}

func (q *query) count() (float64, error) { return q.number(maxCount, "a count of zero or more") }

func (q *query) failed(err error) signal.Status { return signal.Failed("%s: %v", q.key, err) }

// workerProblem describes the error of a count that workers often export themselves, and which may
// therefore vanish with the last pod.
func (q *query) workerProblem(err error, fleet signal.Fleet) error {
	switch {
	case err == nil, errors.Is(err, errNoSeries) && fleet.NoneServing():
		return nil
	case errors.Is(err, errNoSeries):
		return fmt.Errorf("%s: %w; if it exists only after the first job, add `or vector(0)`", q.key, err)
	}
	return fmt.Errorf("%s: %w", q.key, err)
}

func (r *reader) readQueue(fleet signal.Fleet) signal.Queue {
	waiting, waitingErr := r.waiting.count()
	queue := signal.Queue{Waiting: waiting, SeesRunning: r.running != nil, SeesCompleted: r.completed != nil}
	var workerErr error
	if r.running != nil {
		running, err := r.running.count()
		queue.Running = running
		workerErr = r.running.workerProblem(err, fleet)
	}
	if r.completed != nil {
		total, err := r.completed.count()
		if err == nil {
			queue.Completed = r.completions.Advance(total)
			queue.Progressed = queue.Completed > 0
		}
		workerErr = cmp.Or(workerErr, r.completed.workerProblem(err, fleet))
	}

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
	return queue
}

func readLatency(q *query, fleet signal.Fleet) signal.Latency {
	seconds, err := q.number(maxLatency.Seconds(), "a finite time in seconds")
	switch {
	case errors.Is(err, errNaN):
		return signal.Latency{Status: signal.Nothing("%s is NaN, as it is without requests", q.key)}
	case errors.Is(err, errNoSeries) && fleet.NoneServing():
		return signal.Latency{Status: signal.Nothing("no pod is serving")}
	case err != nil:
		return signal.Latency{Status: q.failed(err)}
	}
	p99 := time.Duration(seconds * float64(time.Second))
	return signal.Latency{Status: signal.OK(), P99: p99, Above: p99, AtMost: p99}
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
