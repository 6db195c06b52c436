package policy

import "time"

type learnedState struct{}

// voteLearned appends the queue's vote, first, and returns how long a vote holds the fleet.
func (r *round) voteLearned() (cooldown time.Duration) {
	r.decision.Votes = append(r.decision.Votes, r.queueVote(r.Concurrency))
	if r.Cooldown != nil {
		return *r.Cooldown
	}
	return 5 * time.Minute
}
