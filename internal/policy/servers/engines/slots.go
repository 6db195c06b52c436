package engines

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/trigger"
)

// slotLimit looks for max-num-seqs, which no metric gives. It shows as a queue at a count that is never passed.
type slotLimit struct {
	// most is the most requests that a pod has run at once, and reachedAt when one last did.
	most      float64
	reachedAt time.Duration
	// queues counts the readings that showed a queue there.
	queues int
}

func (s *slotLimit) observe(reading *signal.Engine, sample *Sample) {
	if reading.Running > s.most || sample.inWindows(sample.Clock-s.reachedAt) > dayWindows {
		*s = slotLimit{most: reading.Running}
	}
	if reading.Running < s.most {
		return
	}
	s.reachedAt = sample.Clock
	// Where nothing decodes, as in a prefill pool, requests wait for the step's budget of tokens and not for slots.
	isDecoding := reading.OutputTokens > fewestSteppedTokens*reading.Completed
	if reading.Waiting > 0 && reading.Running > 0 && reading.CacheUse < fullCache && isDecoding {
		s.queues++
	}
}

// slotCount is how many requests a pod is taken to be able to run at once, and why.
type slotCount struct {
	count float64
	basis Limit
}

// presumed stays a little above what has been run until a limit shows, so that load creeps up to one
// and never leaps over it.
func (s *slotLimit) presumed(config *trigger.Scaling) slotCount {
	slots := slotCount{max(untriedFactor*s.most, trigger.FewestUntriedSlots), LimitUntried}
	if s.queues >= queuesToProveSlots {
		slots = slotCount{s.most, LimitSlots}
	}
	if config.GivenConcurrency > 0 && config.GivenConcurrency <= slots.count {
		slots = slotCount{config.GivenConcurrency, LimitConcurrency}
	}
	return slots
}
