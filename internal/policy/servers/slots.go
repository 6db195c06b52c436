package servers

import (
	"time"

	"github.com/inferscale/inferscale/internal/signal"
)

// slotLimit looks for max-num-seqs, which no metric gives. It shows as a queue at a count that is never passed.
type slotLimit struct {
	// most is the most requests that a pod has run at once, and reachedAt when one last did.
	most      float64
	reachedAt time.Duration
	// queues counts the readings that showed a queue there.
	queues int
}

func (s *slotLimit) observe(in sample, reading *signal.Engine) {
	if reading.Running > s.most || in.since(s.reachedAt) > windows(longWindows) {
		*s = slotLimit{most: reading.Running}
	}
	if reading.Running < s.most {
		return
	}
	s.reachedAt = in.now()
	// Where nothing decodes, as in a prefill pool, requests wait for the step's budget of tokens and not for slots.
	if reading.Waiting > 0 && reading.Running > 0 && reading.CacheUse < fullCache && reading.TokenGaps > reading.Completed {
		s.queues++
	}
}

// hasShown goes by three readings, since one or two may have caught a request that had only just come.
func (s *slotLimit) hasShown() bool { return s.queues >= 3 }
