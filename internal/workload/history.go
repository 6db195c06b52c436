package workload

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	pointSpacing = 5 * time.Second
	maxPoints    = 180
	maxChanges   = 10
)

// Point is the peak of a few seconds. A value is NaN where it was not known.
type Point struct {
	// Unix is in seconds. The types are narrow because thousands of triggers each keep many points.
	Unix                           uint32
	Demand, LatencySeconds, Memory float32
	Wanted, Ready                  float32
}

// Change is a change of answer.
type Change struct {
	At       time.Time
	Replicas int
	Active   bool
	Fault    string
	Reasons  []string
}

type history struct {
	points  []Point
	changes []Change
}

// Points returns the last quarter of an hour, oldest first.
func (t *Trigger) Points() []Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.history.points)
}

// Changes returns the latest changes of answer, oldest first.
func (t *Trigger) Changes() []Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.history.changes)
}

func (h *history) add(previous, s *Snapshot) {
	if d := s.Decision; answerChanged(previous, s) {
		h.changes = appendBounded(h.changes, Change{s.At, d.Replicas, d.Active, d.Fault, d.Reasons()}, maxChanges)
	}
	o := s.Observation
	point := Point{
		Unix:           uint32(s.At.Truncate(pointSpacing).Unix()), //nolint:gosec // Fits until 2106.
		Demand:         valueIf(o.Queue.HasValue(), o.Queue.Demand()),
		LatencySeconds: valueIf(o.Latency.HasValue(), o.Latency.P99.Seconds()),
		Memory:         valueIf(o.Memory.HasValue(), o.Memory.Used),
		Wanted:         valueIf(s.Decision.Fault == "", float64(s.Decision.Replicas)),
		Ready:          valueIf(o.Fleet.State == signal.Known, float64(o.Fleet.Ready)),
	}
	if last := len(h.points) - 1; last >= 0 && h.points[last].Unix == point.Unix {
		p := h.points[last]
		h.points[last] = Point{
			p.Unix, peak(p.Demand, point.Demand), peak(p.LatencySeconds, point.LatencySeconds),
			peak(p.Memory, point.Memory), peak(p.Wanted, point.Wanted), peak(p.Ready, point.Ready),
		}
		return
	}
	h.points = appendBounded(h.points, point, maxPoints)
}

func answerChanged(previous, next *Snapshot) bool {
	if previous == nil {
		return true
	}
	a, b := previous.Decision, next.Decision
	if a.Fault != "" || b.Fault != "" {
		return a.Fault == "" || b.Fault == ""
	}
	return a.Replicas != b.Replicas || a.Active != b.Active
}

func appendBounded[T any](items []T, item T, limit int) []T {
	switch len(items) {
	case 0:
		// Growing by doubling would overshoot the limit.
		items = make([]T, 0, limit)
	case limit:
		items = slices.Delete(items, 0, 1)
	}
	return append(items, item)
}

func valueIf(known bool, value float64) float32 {
	if !known {
		return float32(math.NaN())
	}
	return float32(value)
}

func peak(a, b float32) float32 {
	if math.IsNaN(float64(a)) || b > a {
		return b
	}
	return a
}
