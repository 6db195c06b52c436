package plan

import (
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

// Headroom is a fleet with spare replicas, for load that new pods would come too late for.
type Headroom struct {
	Replicas int
	// Until is when the peak that called for it will be forgotten.
	Until time.Time
}

// recordHeadroom notes the slots that the present load calls for, and returns the replicas that give them.
func (l *learnedPlanner) recordHeadroom(in input) float64 {
	hundredths := int(min(100*headroomSlots(in), math.MaxInt32))
	l.headroomPeaks.Record(hundredths, in.Clock, estimate.PeakMemory)
	return headroomReplicas(in.Work.Model, hundredths)
}

func (l *learnedPlanner) recentHeadroom(in input) Headroom {
	// Peaks must run out even while the queue casts no vote.
	l.headroomPeaks.Record(0, in.Clock, estimate.PeakMemory)
	peak := l.headroomPeaks.Highest()
	return Headroom{
		Replicas: int(headroomReplicas(in.Work.Model, peak.Value)),
		Until:    in.Clock.WhenEvidence(peak.At + estimate.PeakMemory),
	}
}

// headroomSlots is enough to ride out the present swings in load with no new pod.
func headroomSlots(in input) float64 {
	work, m := &in.Work, in.Work.Model
	// The queue absorbs a part of a short surge.
	surge := work.Arrivals.Surge * m.Service * m.SurgeSpan() / (m.SurgeSpan() + m.Slack)

	// Random arrivals swing by the root of the load. That matters as far as requests cannot wait:
	// impatience is 0 where the slack dwarfs a request, and 1 where there is none.
	load := work.Arrivals.Recent * m.Service
	impatience := m.Service / (m.Service + m.Slack)
	base := (patientLoadShare + (1-patientLoadShare)*impatience) * load
	swing := swingDeviations * math.Sqrt(load) * impatience * impatience

	// A stuck request inflates the service time, and with it both figures.
	demand := max(in.MeanDemand, in.Queue.Waiting+work.Running)
	ceiling := demandCap*demand + demandCapDeviations*math.Sqrt(demand)
	return min(max(surge, base+swing), ceiling) * (1 + pressureHeadroom*m.MissPressure)
}

// headroomReplicas provides hundredths of slots, as far as new pods would come too late.
func headroomReplicas(m estimate.Model, hundredths int) float64 {
	if hundredths <= 0 {
		return 0
	}
	replicas := float64(hundredths)/100/m.Slots + spareReplicas
	return min(math.Floor(m.Exposure*replicas), estimate.MaxReplicas)
}

// recordCacheUse notes how many replicas' KV cache is full, and returns the fleet that holds the recent
// peak. That stops a fleet from shrinking into a full cache, which a count of slots cannot see coming.
// Growing is left to the memory vote, which checks that it helps.
func (l *learnedPlanner) recordCacheUse(in input, memoryIsMuted bool) float64 {
	if !in.config.Traits.MemoryIsCache || !in.config.LearnsCooldown || memoryIsMuted {
		l.cachePeaks = nil
		return 0
	}
	var filled float64
	if in.Memory.State == signal.Known && in.Queue.Running > 0 {
		filled = min(in.Memory.Used/in.config.Memory.High, 1) * float64(in.Fleet.Serving())
	}
	l.cachePeaks.Record(int(100*filled), in.Clock, estimate.PeakMemory)
	replicas := math.Ceil(in.Work.Model.Exposure * float64(l.cachePeaks.Highest().Value) / 100)
	return min(replicas, float64(in.Fleet.Current))
}
