package queue

import (
	"fmt"
	"math"
	"time"

	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/plan"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// longestHold is the most that headroom stays for, however many requests miss.
	longestHold = 4 * time.Hour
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

// recentHeadroom keeps the highest headroom for longer as more of the budget is spent.
func (s *Learned) recentHeadroom(in input, voted int) plan.Reserve {
	m := &in.Work.Model
	// Peaks must run out even while the queue casts no vote.
	s.headroomPeaks.Record(0, in.Clock, longestHold)
	seconds := m.Exposure * m.Tuning.HoldSeconds * m.Budget.Caution
	period := min(estimate.Duration(seconds), longestHold)
	peak := s.headroomPeaks.HighestWithin(period, in.Clock)
	if peak.Value <= voted {
		return plan.Reserve{}
	}
	reason := "the most headroom that load called for in the last " + words.Duration(period.Round(time.Second))
	return plan.Reserve{Replicas: peak.Value, Reason: reason, Until: in.Clock.WhenEvidence(peak.At + period)}
}

// warmPod keeps the last pod through all but the longest idle spells, as many as the budget has cold starts for.
func warmPod(in input) plan.Reserve {
	wakes := in.Work.Wakes
	if !in.Standing.Awake || wakes.IdleFor >= wakes.RareIdle {
		return plan.Reserve{}
	}
	reason := fmt.Sprintf("kept warm because a cold start would miss the target for %s on average, and ",
		words.Counted(wakes.Misses, "request"))
	if wakes.RareIdle == forever {
		reason += "the budget has too few misses for that: set scaleDownCooldown to sleep anyway"
		return plan.Reserve{Replicas: 1, Reason: reason}
	}
	reason += fmt.Sprintf("the budget covers %s, as many as idle spells of over %s",
		words.Counted(math.Floor(wakes.Affordable), "such start"), words.Duration(wakes.RareIdle))
	return plan.Reserve{Replicas: 1, Reason: reason, Until: in.Clock.Now.Add(wakes.RareIdle - wakes.IdleFor)}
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
