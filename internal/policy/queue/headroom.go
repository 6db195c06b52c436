package queue

import (
	"fmt"
	"math"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// swingDeviations of random arrivals are covered where requests cannot wait at all.
	swingDeviations = 2
	// Headroom is capped at demandCap times the work that is seen, plus demandCapDeviations.
	demandCap, demandCapDeviations = 2, 3
)

// headroom is the fleet that serves the present surge with no new pod.
type headroom struct {
	replicas int
	// surge is the replicas that the requests of the last moments would fill, and share the part to cover.
	surge, share float64
	spare        float64
}

func headroomFor(in input) headroom {
	m := &in.Work.Model
	if m.Exposure == 0 || in.Queue.Waiting+in.Work.Running == 0 && !in.Queue.Moved() {
		return headroom{}
	}
	// A stuck request inflates the service time, so the work that is seen caps the figure.
	demand := max(in.MeanDemand, in.Queue.Waiting+in.Work.Running)
	load := min(in.Work.Arrivals.Surge*m.Service, demandCap*demand+demandCapDeviations*math.Sqrt(demand))

	t := m.Tuning
	// Once requests may wait for under half their length, the queue absorbs ever less of a surge, or of the
	// swings of random arrivals, which go by the root of the load.
	impatience := max(1-2*m.Slack/m.Service, 0)
	h := headroom{
		surge: load / m.Slots,
		share: t.HeadroomShare + impatience*(1-t.HeadroomShare),
		spare: t.SpareReplicas + impatience*swingDeviations*math.Sqrt(load)/m.Slots,
	}
	h.replicas = int(min(m.Exposure*(h.share*h.surge+h.spare), estimate.MaxReplicas))
	return h
}

func (h headroom) reason(in input) string {
	m := &in.Work.Model
	sum := fmt.Sprintf("%.0f%% of a surge that fills %.1f replicas, plus %.1f to spare",
		100*h.share, h.surge, h.spare)
	if m.Exposure < 1 {
		sum += fmt.Sprintf(", times %.2f", m.Exposure)
	}
	return fmt.Sprintf("headroom for %s, since a new pod takes %s and work may wait %s",
		sum, inWords(m.Delay()), inWords(m.Slack))
}

// recordCacheUse notes how many replicas' KV cache is full, and returns the fleet that holds the recent
// peak. That stops a fleet from shrinking into a full cache, which a count of slots cannot see coming.
// Growing is left to the memory vote, which checks that it helps.
func (s *Learned) recordCacheUse(in input, memoryIsMuted bool) float64 {
	if !in.Config.Traits.MemoryIsCache || !in.Config.LearnsCooldown || memoryIsMuted {
		s.cachePeaks = nil
		return 0
	}
	var filled float64
	if in.Memory.State == signal.Known && in.Queue.Running > 0 {
		filled = min(in.Memory.Used/in.Config.Memory.High, 1) * float64(in.Fleet.Serving())
	}
	s.cachePeaks.Record(int(100*filled), in.Clock, peakMemory)
	replicas := math.Ceil(in.Work.Model.Exposure * float64(s.cachePeaks.Highest().Value) / 100)
	return min(replicas, float64(in.Fleet.Current))
}
