package workload

import (
	"math"
	"slices"
	"time"
	"unique"

	"github.com/x448/float16"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	pointSpacing = 5 * time.Second
	maxPoints    = 180
	maxChanges   = 10
)

// Point is the peak of a few seconds. A value is NaN where it was not known.
type Point struct {
	// Unix is in seconds.
	Unix                           uint32
	Demand, LatencySeconds, Memory float32
	Wanted, Ready                  float32
}

// storedPoint is a Point in 16 bytes, since thousands of triggers each keep many. A float16 has three
// digits, and is exact for whole numbers up to 2,048.
type storedPoint struct {
	unix                                  uint32
	demand                                float32
	latencySeconds, memory, wanted, ready float16.Float16
}

func (p Point) stored() storedPoint {
	const largest = 65504
	narrow := func(value float32) float16.Float16 { return float16.Fromfloat32(min(value, largest)) }
	return storedPoint{p.Unix, p.Demand, narrow(p.LatencySeconds), narrow(p.Memory), narrow(p.Wanted), narrow(p.Ready)}
}

func (s storedPoint) point() Point {
	return Point{
		s.unix, s.demand, s.latencySeconds.Float32(), s.memory.Float32(), s.wanted.Float32(), s.ready.Float32(),
	}
}

// Change is a change of answer.
type Change struct {
	At       time.Time
	Replicas int
	Active   bool
	Fault    string
	// reasons are interned, since most lines recur from change to change and from trigger to trigger.
	reasons []unique.Handle[string]
}

func changeOf(s *Snapshot) Change {
	d, lines := &s.Decision, s.Decision.Reasons()
	change := Change{At: s.At, Replicas: d.Replicas, Active: d.Active, Fault: d.Fault}
	change.reasons = make([]unique.Handle[string], len(lines))
	for i, line := range lines {
		change.reasons[i] = unique.Make(line)
	}
	return change
}

// Reasons are those of the decision.
func (c Change) Reasons() []string {
	lines := make([]string, len(c.reasons))
	for i, line := range c.reasons {
		lines[i] = line.Value()
	}
	return lines
}

type history struct {
	points  []storedPoint
	changes []Change
}

// Points returns the last quarter of an hour, oldest first.
func (t *Trigger) Points() []Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	points := make([]Point, len(t.history.points))
	for i, stored := range t.history.points {
		points[i] = stored.point()
	}
	return points
}

// Changes returns the latest changes of answer, oldest first.
func (t *Trigger) Changes() []Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.history.changes)
}

func (h *history) add(previous, s *Snapshot) {
	if answerChanged(previous, s) {
		h.changes = appendBounded(h.changes, changeOf(s), maxChanges)
	}
	point, last := pointOf(s), len(h.points)-1
	if last >= 0 && h.points[last].unix == point.Unix {
		h.points[last] = peakOf(h.points[last].point(), point).stored()
	} else {
		h.points = appendBounded(h.points, point.stored(), maxPoints)
	}
}

func pointOf(s *Snapshot) Point {
	o := &s.Observation
	return Point{
		Unix:           uint32(s.At.Truncate(pointSpacing).Unix()), //nolint:gosec // Fits until 2106.
		Demand:         valueIf(o.Queue.HasValue(), o.Queue.Demand()),
		LatencySeconds: valueIf(o.Latency.HasValue(), o.Latency.P99.Seconds()),
		Memory:         valueIf(o.Memory.HasValue(), o.Memory.Used),
		Wanted:         valueIf(s.Decision.Fault == "", float64(s.Decision.Replicas)),
		Ready:          valueIf(o.Fleet.State == signal.Known, float64(o.Fleet.Ready)),
	}
}

func peakOf(a, b Point) Point {
	return Point{
		a.Unix, peak(a.Demand, b.Demand), peak(a.LatencySeconds, b.LatencySeconds),
		peak(a.Memory, b.Memory), peak(a.Wanted, b.Wanted), peak(a.Ready, b.Ready),
	}
}

func answerChanged(previous, next *Snapshot) bool {
	if previous == nil {
		return true
	}
	a, b := &previous.Decision, &next.Decision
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
