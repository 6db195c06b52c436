package engines

import (
	"math"

	"github.com/inferscale/inferscale/internal/signal"
)

// promptLengths finds how much prompts differ in length, from how much the sums of a few of them do.
type promptLengths struct{ variance mean }

func (p *promptLengths) add(reading *signal.Engine, meanLength float64) {
	if count := tail(reading.FirstToken).count(); count > 0 {
		off := reading.PromptTokens - count*meanLength
		p.variance.add(off*off/count, count)
	}
}

func (p *promptLengths) fade(kept float64) { p.variance.fade(kept) }

// reachableTargets leaves out those that no number of replicas can meet.
func (s *State) reachableTargets(sample *Sample) Latencies {
	targets := TargetsOf(sample.Config)
	for o, took := range s.found.OnEmptyServer {
		if took > 0 {
			targets[o] = 0
		}
	}
	return targets
}

// findUnreachable looks for targets that are being missed, and that an empty server would miss too.
func (s *State) findUnreachable(sample *Sample) {
	found, share := &s.found, sample.Config.Latency.MissShare()
	for o, target := range TargetsOf(sample.Config) {
		var alone Latencies
		alone[o] = target
		found.Recent[o] = duration(s.recent.tails.pressure(alone, share) * target.Seconds())
		onEmpty := min(s.onEmptyServer(Objective(o), share), found.Recent[o].Seconds())

		// The busier the pods, the further the estimate reaches beyond what was seen.
		doubt := 1 + reachDoubt*s.recent.busy()
		if found.OnEmptyServer[o] > 0 {
			doubt = 1
		}
		found.OnEmptyServer[o] = 0
		if target > 0 && sample.inWindows(s.served) >= verdictWindows && onEmpty > doubt*target.Seconds() {
			found.OnEmptyServer[o] = duration(onEmpty)
		}
	}
}

// onEmptyServer returns the seconds that the slowest share of requests would take, each on a replica of its own.
func (s *State) onEmptyServer(objective Objective, share float64) float64 {
	prices := s.found.Prices
	switch objective {
	case FirstToken:
		longPrompt := s.load.request().Prompt + deviations(share)*math.Sqrt(s.prompts.variance.value())
		return prices.Step + prices.Prompt*longPrompt
	case PerToken:
		return prices.Step + prices.Output
	default:
		return s.found.Recent[objective].Seconds() * (1 - s.recent.busy())
	}
}
