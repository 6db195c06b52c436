package prometheus

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	maxCount   = 1e14
	maxSeconds = 30 * 24 * 60 * 60
)

var (
	errNoSeries = errors.New("the result is empty, which is not zero: check the metric's name and labels, and that its exporter is up")
	errNaN      = errors.New("the result is NaN: check the query for a division by zero")
	errWarnings = errors.New("the server says that the result may be incomplete: run the query there to see its warnings")
)

// number returns the query's value if it lies between zero and most. With errWarnings it still
// returns the value, as a lower bound.
func (q *query) number(most float64, want string) (float64, error) {
	value := q.Value.number
	switch {
	case q.Err != nil:
		return 0, q.Err
	case q.Value.empty && q.Value.partial:
		return 0, errWarnings
	case q.Value.empty:
		return 0, errNoSeries
	case math.IsNaN(value):
		return 0, errNaN
	case value < 0 || value > most:
		return 0, fmt.Errorf("the result is out of range: make the query give %s", want)
	case q.Value.partial:
		return value, errWarnings
	}
	return value, nil
}

func (q *query) count() (float64, error) { return q.number(maxCount, "a count of zero or more") }

func (r *reader) readQueue(noPods bool) signal.Queue {
	waiting, err := r.waiting.count()
	queue := signal.Queue{Status: signal.OK(), Waiting: waiting, SeesRunning: r.running != nil, SeesCompleted: r.completed != nil}
	if err != nil {
		queue.Status = signal.Failed("%s: %v", r.waiting.key, err)
	}
	// Workers often export these two themselves, so they vanish with the last pod.
	check := func(q *query, err error) {
		switch {
		case err == nil, errors.Is(err, errNoSeries) && noPods, queue.State != signal.Known:
		case errors.Is(err, errNoSeries):
			queue.Status = signal.Incomplete("%s: %v; if it exists only after the first job, add `or vector(0)`", q.key, err)
		default:
			queue.Status = signal.Incomplete("%s: %v", q.key, err)
		}
	}
	if r.running != nil {
		queue.Running, err = r.running.count()
		check(r.running, err)
	}
	if r.completed != nil {
		total, err := r.completed.count()
		check(r.completed, err)
		if err == nil {
			queue.Completed, queue.Progressed = r.completions.advance(total)
		}
	}
	// Whatever work was seen is a lower bound, even if the waiting count failed.
	queue.Partial = queue.Partial || queue.State == signal.Unknown && (queue.Demand() > 0 || queue.Progressed)
	return queue
}

// counter turns a total into increases. The total is usually a sum, which falls when one of its
// series goes, so a fall counts for nothing.
type counter struct {
	started bool
	last    float64
	// fallenFrom is the total before a fall that no rise has followed yet.
	fallenFrom float64
}

func (c *counter) advance(total float64) (increase float64, moved bool) {
	last, started := c.last, c.started
	c.last, c.started = total, true
	switch {
	case !started || total == last:
		return 0, false
	case total < last:
		c.fallenFrom = max(c.fallenFrom, last)
		return 0, false
	case total >= c.fallenFrom:
		// A series that was away for a while is back, and its past is not new work.
		last = max(last, c.fallenFrom)
	}
	c.fallenFrom = 0
	return total - last, total > last
}

func readLatency(q *query, noPods bool) signal.Latency {
	seconds, err := q.number(maxSeconds, "a finite time in seconds")
	switch {
	case errors.Is(err, errNaN):
		return signal.Latency{Status: signal.Nothing("%s is NaN, as it is without requests", q.key)}
	case errors.Is(err, errNoSeries) && noPods:
		return signal.Latency{Status: signal.Nothing("no pod is serving")}
	case err != nil:
		return signal.Latency{Status: signal.Failed("%s: %v", q.key, err)}
	}
	p99 := time.Duration(seconds * float64(time.Second))
	return signal.Latency{Status: signal.OK(), P99: p99, Above: p99, AtMost: p99}
}

func readMemory(q *query, noneReady bool) signal.Memory {
	used, err := q.number(1, "a share from 0 to 1, not a percentage or bytes")
	switch {
	case noneReady:
		// Prometheus may go on answering with the series of pods that have gone.
		return signal.Memory{Status: signal.Nothing("no pod is ready")}
	case err != nil:
		return signal.Memory{Status: signal.Failed("%s: %v", q.key, err)}
	}
	return signal.Memory{Status: signal.OK(), Used: used}
}
