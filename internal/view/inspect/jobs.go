package inspect

import (
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/policy/estimate"
	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/workload"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// addJobs adds the share within the target and the job lengths, as far as they are known.
func addJobs(view *inferscalev1.Learned, s *workload.Snapshot) {
	if reading := s.Observation.Latency; reading.HasValue() && reading.Requests > 0 {
		view.WithinTarget, view.Requests = new(reading.WithinTarget), reading.Requests
	}
	if lengths := s.Decision.Learned.Lengths(); lengths.Timed > 0 {
		view.JobLengths = &inferscalev1.JobLengths{
			Median:         durationpb.New(estimate.Duration(lengths.Median)),
			Percentile:     durationpb.New(estimate.Duration(lengths.Percentile)),
			Longest:        durationpb.New(estimate.Duration(lengths.Longest)),
			EstimateReason: text(lengths.AtMost),
		}
	}
}

// jobFacts tells what addJobs added.
func jobFacts(t *inferscalev1.Trigger) (facts []Fact) {
	learned, latency := t.GetDecision().GetLearned(), signalNamed(t, policy.Latency)
	if learned.GetRequests() > 0 {
		facts = append(facts, detail("In target", describeShare(learned, latency)))
	}
	if lengths := learned.GetJobLengths(); lengths != nil {
		text := fmt.Sprintf("median %s, mean %s, %s %s, longest %s",
			Duration(lengths.GetMedian().AsDuration()), Duration(learned.GetServiceTime().AsDuration()),
			words.Percentile(latency.GetPercentile()), Duration(lengths.GetPercentile().AsDuration()),
			Duration(lengths.GetLongest().AsDuration()))
		if reason := lengths.GetEstimateReason(); reason != "" {
			text += ", all estimated: " + reason
		}
		facts = append(facts, detail("Job lengths", text))
	}
	return facts
}

func describeShare(learned *inferscalev1.Learned, latency *inferscalev1.Signal) string {
	share := words.Percent(learned.GetWithinTarget())
	switch {
	case learned.GetReplicaCapacity().GetMayHaveLostRequests():
		share = "at most " + share
	case latency.GetBasis() == signal.FromCounts.String():
		share = "an estimated " + share
	case latency.GetBasis() == signal.FromJobBounds.String():
		share = "at least " + share
	case learned.GetJobLengths() == nil:
		// A histogram's bucket may straddle the target.
		share = "about " + share
	}
	return fmt.Sprintf("%s of the last %.0f requests, against a goal of %s%%",
		share, learned.GetRequests(), words.Count(latency.GetPercentile()))
}

// signalNamed returns nil for a signal that is off.
func signalNamed(t *inferscalev1.Trigger, name policy.Signal) *inferscalev1.Signal {
	for _, s := range t.GetSignals() {
		if s.GetName() == string(name) {
			return s
		}
	}
	return nil
}
