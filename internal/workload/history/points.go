package history

import (
	"math"
	"slices"
	"time"

	"github.com/x448/float16"

	"github.com/inferscale/inferscale/internal/policy/servers"
	"github.com/inferscale/inferscale/internal/signal"
)

// A trigger keeps RecentSpan at a fine step, and a workload keeps a day at a coarse one.
const (
	RecentSpan = 15 * time.Minute
	RecentStep = 5 * time.Second
	DayStep    = 10 * time.Minute
)

// Point is the peaks of one step of time. A value is NaN where it was not known.
type Point struct {
	At                             time.Time
	Demand, LatencySeconds, Memory float32
	Wanted, Ready                  float32
	// These are for model servers. Fullness is the load over what the ready replicas can serve.
	PerTokenSeconds, Fullness float32
}

// PointOf returns the values of one sample.
func PointOf(s *Sample) Point {
	o := s.Observation
	var found servers.Findings
	if learned := s.Decision.Learned; learned != nil && learned.Servers != nil {
		found = *learned.Servers
	}
	perToken := found.Recent[servers.PerToken]
	return Point{
		At:              s.At,
		PerTokenSeconds: valueIf(found.HasValue() && perToken > 0, perToken.Seconds()),
		Fullness: valueIf(found.HasValue() && found.Learned && o.Fleet.Ready > 0,
			found.Load.Now/found.Capacity.Rate/float64(o.Fleet.Ready)),
		Demand:         valueIf(o.Queue.HasValue(), o.Queue.Demand()),
		LatencySeconds: valueIf(o.Latency.HasValue(), o.Latency.Value.Seconds()),
		Memory:         valueIf(o.Memory.HasValue(), o.Memory.Used),
		Wanted:         valueIf(s.HasAnswer, float64(s.Desired)),
		Ready:          valueIf(o.Fleet.State == signal.Known, float64(o.Fleet.Ready)),
	}
}

func valueIf(known bool, value float64) float32 {
	if !known {
		return float32(math.NaN())
	}
	return float32(value)
}

// peaks is a Point in 16 bytes. A float16 has three digits, and is exact for whole numbers up to 2,048.
type peaks struct {
	demand                                float32
	latencySeconds, memory, wanted, ready float16.Float16
	perTokenSeconds, fullness             float16.Float16
}

// unsampled is a step with no sample in it, as most are under a long sample interval.
var unsampled = peaks{demand: -1}

func (p *peaks) raise(to Point) {
	if *p == unsampled {
		unknown := float16.NaN()
		*p = peaks{unknown.Float32(), unknown, unknown, unknown, unknown, unknown, unknown}
	}
	const largest = 65504
	raise := func(kept *float16.Float16, value float32) {
		*kept = float16.Fromfloat32(min(higher(kept.Float32(), value), largest))
	}
	p.demand = higher(p.demand, to.Demand)
	raise(&p.latencySeconds, to.LatencySeconds)
	raise(&p.memory, to.Memory)
	raise(&p.wanted, to.Wanted)
	raise(&p.ready, to.Ready)
	raise(&p.perTokenSeconds, to.PerTokenSeconds)
	raise(&p.fullness, to.Fullness)
}

// higher prefers any number to NaN.
func higher(a, b float32) float32 {
	if math.IsNaN(float64(a)) || b > a {
		return b
	}
	return a
}

// points holds the peaks of the last few steps of time. Its methods take the step and the span.
type points struct {
	ring ring[peaks]
	// slots is nil as long as every step from first on has had the peaks in steady, as in a workload that sleeps.
	slots  []peaks
	first  int64
	steady peaks
}

func (p *points) add(point Point, step, span time.Duration) {
	number := stepAt(point.At, step)
	if p.slots == nil {
		alone := unsampled
		alone.raise(point)
		if p.first == 0 {
			p.first, p.ring.newest, p.steady = number, number, alone
			return
		}
		if alone == p.steady && number <= p.ring.newest+1 {
			p.ring.newest = max(p.ring.newest, number)
			return
		}
		p.slots = p.spelledOut(step, span)
	}
	p.ring.advance(p.slots, number, unsampled).raise(point)
}

// spelledOut returns the slots that steady stands for.
func (p *points) spelledOut(step, span time.Duration) []peaks {
	slots := slices.Repeat([]peaks{unsampled}, int(span/step))
	for number, slot := range p.ring.all(slots) {
		if number >= p.first {
			*slot = p.steady
		}
	}
	return slots
}

// list returns them oldest first.
func (p *points) list(step, span time.Duration) (listed []Point) {
	slots := p.slots
	if slots == nil {
		slots = p.spelledOut(step, span)
	}
	for number, slot := range p.ring.all(slots) {
		if *slot != unsampled {
			listed = append(listed, Point{
				At: startOf(number, step), Demand: slot.demand, LatencySeconds: slot.latencySeconds.Float32(),
				Memory: slot.memory.Float32(), Wanted: slot.wanted.Float32(), Ready: slot.ready.Float32(),
				PerTokenSeconds: slot.perTokenSeconds.Float32(), Fullness: slot.fullness.Float32(),
			})
		}
	}
	return listed
}

// Recent holds the points of the last RecentSpan. The zero value is empty.
type Recent struct{ points points }

// Add raises the peaks of the point's step.
func (r *Recent) Add(p Point) { r.points.add(p, RecentStep, RecentSpan) }

// Points returns them oldest first.
func (r *Recent) Points() []Point { return r.points.list(RecentStep, RecentSpan) }
