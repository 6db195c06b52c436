package main

import (
	"fmt"
	"time"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// act is one kind of traffic. It lasts until the decision that it is there to show has been seen,
// and for its length at least.
type act struct {
	title   string
	traffic traffic
	length  time.Duration
	shows   func(*inferscalev1.Trigger) bool
}

type story struct {
	pods    *fleet
	acts    []act
	started time.Time
	seen    bool
}

func newStory(pods *fleet) *story {
	wins := func(signal string) func(*inferscalev1.Trigger) bool {
		return func(t *inferscalev1.Trigger) bool {
			return t.GetDecision().GetWinner() == signal && t.GetDecision().GetReplicas() > t.GetFleet().GetCurrentReplicas()
		}
	}
	asleep := func(t *inferscalev1.Trigger) bool { return t.GetSampleTime() != nil && !t.GetDecision().GetActive() }
	held := func(t *inferscalev1.Trigger) bool { return len(t.GetDecision().GetHolds()) > 0 }
	return &story{pods: pods, started: time.Now(), acts: []act{
		{"", traffic{}, 2 * time.Second, asleep},
		{"A burst: 32 clients arrive. The queue wakes the workload.", traffic{32, 160 * time.Millisecond, 0.08}, 14 * time.Second, wins("queue")},
		{"Prompts get longer and fill the KV cache.", traffic{32, 160 * time.Millisecond, 0.115}, 13 * time.Second, wins("gpuMemory")},
		{"Answers get longer and p99 passes its target.", traffic{32, 390 * time.Millisecond, 0.115}, 16 * time.Second, wins("latency")},
		{"The clients leave. The cooldown holds the fleet, then it goes to zero.", traffic{0, 390 * time.Millisecond, 0.115}, 5 * time.Second, held},
		{"", traffic{}, 0, asleep},
	}}
}

// advance moves to the next act when it is time, and reports the end of the last.
func (s *story) advance(trigger *inferscalev1.Trigger) (done bool) {
	s.seen = s.seen || s.acts[0].shows(trigger)
	if !s.seen || time.Since(s.started) < s.acts[0].length {
		return false
	}
	s.acts = s.acts[1:]
	if len(s.acts) == 0 {
		fmt.Println("\nBack at zero replicas.")
		return true
	}
	if s.acts[0].title != "" {
		fmt.Println("--", s.acts[0].title)
	}
	s.pods.setTraffic(s.acts[0].traffic)
	s.started, s.seen = time.Now(), false
	return false
}
