package engines

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
)

// pod follows one replica.
type pod struct {
	name string
	// These are from its latest reading.
	draining         bool
	waiting, running float64

	heat heat
	row  row
	gaps gapSpan
}

// row is what a pod, or all of them, did in a round.
type row struct {
	seconds          float64
	tokens           Tokens
	gaps, gapSeconds float64
	// occupied is the seconds in which it had a request.
	occupied float64
	// These are of the cache in use, and of the requests that hold or await a slot.
	cache, slots usage
}

func (r *row) join(more *row) {
	r.seconds += more.seconds
	r.tokens = r.tokens.plus(more.tokens)
	r.occupied += more.occupied
	r.cache.join(more.cache)
	r.slots.join(more.slots)
}

// observe takes in every pod's reading.
func (s *State) observe(sample *Sample) {
	flow := flow{seconds: sample.SinceLast.Seconds()}
	earlier := s.pods
	s.pods = make([]pod, len(sample.Pods))
	for o := range s.finished {
		s.finished[o], s.finishedOnHot[o] = slices.Clone(s.finished[o]), slices.Clone(s.finishedOnHot[o])
	}
	for i := range sample.Pods {
		reading, pod := &sample.Pods[i], &s.pods[i]
		*pod = findPod(earlier, reading, i)
		flow.add(pod, reading)
		s.slots.observe(reading, sample)
		pod.draining, pod.waiting, pod.running = reading.Draining, reading.Waiting, reading.Running
		if reading.Elapsed > 0 {
			s.addToRound(pod, reading, sample.Config.Engine.PerToken > 0)
		}
	}
	s.found.Hot = findHotPod(s.pods, sample)

	s.completed += flow.completed
	heldBefore := s.found.Held
	s.countRequests(sample, flow.completed)
	flow.waitingGrowth += s.found.Held - heldBefore
	if sample.Partial && len(s.pods) > 0 {
		flow.scale(max(float64(sample.Serving)/float64(len(s.pods)), 1))
	}
	if flow.seconds > 0 {
		s.load.add(flow, elapsedWindows(sample.inWindows(sample.SinceLast)), s.found.Prices)
	}
}

// findPod looks first at the reading's own index. The requests that a new pod already has are no growth.
func findPod(pods []pod, reading *signal.Engine, index int) pod {
	if index >= len(pods) || pods[index].name != reading.Name {
		index = slices.IndexFunc(pods, func(p pod) bool { return p.name == reading.Name })
	}
	if index >= 0 {
		return pods[index]
	}
	return pod{
		name: reading.Name, waiting: reading.Waiting, running: reading.Running,
		heat: heat{requests: reading.Waiting + reading.Running},
	}
}

func (s *State) countRequests(sample *Sample, completed float64) {
	found := &s.found
	inPods, queueing := 0.0, 0
	found.Held = 0
	for i := range s.pods {
		pod := &s.pods[i]
		inPods += pod.waiting + pod.running
		if pod.waiting > 0 && !pod.heat.isHot {
			queueing++
		}
	}
	if sample.Config.Traits.WaitsUpstream && !sample.Partial {
		found.Held = max(sample.Demand-inPods, 0)
	}
	if inPods+found.Held+completed > 0 || sample.Partial {
		s.activeAt = sample.Clock
	}
	if 2*queueing <= len(s.pods) {
		s.queuedSince = sample.Clock
	}
	found.Silence, found.QueuedFor = sample.Clock-s.activeAt, sample.Clock-s.queuedSince
}

func (s *State) addToRound(p *pod, reading *signal.Engine, hasPerTokenTarget bool) {
	row, seconds := &p.row, reading.Elapsed.Seconds()
	row.seconds += seconds
	row.tokens = row.tokens.plus(Tokens{reading.PromptTokens, reading.OutputTokens})
	row.gaps += reading.TokenGaps
	row.gapSeconds += reading.TokenGapTime.Seconds()
	if p.waiting+p.running > 0 {
		row.occupied += seconds
	}

	// A gauge stops at its limit, so what waits there is added. Elsewhere requests wait for their prompt's turn.
	cache, slots := reading.CacheUse, p.running
	queued := min(p.waiting, mostQueuedShare*p.running)
	if cache >= fullCache {
		cache *= 1 + ratio(queued, p.running)
	} else if p.running >= s.slots.most {
		slots += queued
	}
	row.cache.add(cache, seconds, s.recent.cache.level.value())
	row.slots.add(slots, seconds, s.recent.slots.level.value())

	finished := tails{reading.FirstToken, reading.PerToken, reading.Request}
	if hasPerTokenTarget {
		finished[podMeans] = p.gaps.add(reading, s.load.requestDuration())
	}
	s.found.PerTokenIsEstimated = reading.PerTokenIsMissing
	if reading.PerTokenIsMissing {
		finished[PerToken], finished[podMeans] = finished[podMeans], nil
	}
	s.prompts.add(reading, s.load.request().Prompt)
	round := &s.finished
	if p.heat.isHot {
		round = &s.finishedOnHot
	}
	for o, buckets := range finished {
		round[o] = latency.Merge(round[o], buckets)
	}
}

// takeRows adds each typical pod's row to the fit of prices, and returns their sum.
func (s *State) takeRows(length time.Duration) (fleet row) {
	s.pods = slices.Clone(s.pods)
	for i := range s.pods {
		pod := &s.pods[i]
		done := pod.row
		pod.row = row{}
		if pod.heat.isHot || pod.draining || done.seconds < length.Seconds()/2 {
			continue
		}
		if done.gaps > 0 && done.gapSeconds > 0 {
			s.fit.add(done.gapSeconds/done.gaps, done.tokens.times(1/done.seconds))
		}
		fleet.join(&done)
	}
	return fleet
}

// gapSpan stands in where a server does not time each request's tokens, or too coarsely. The requests that end
// are given the pod's mean time per token over about a short request's life.
type gapSpan struct{ seconds, tokens, gapSeconds, completed float64 }

func (g *gapSpan) add(reading *signal.Engine, requestSeconds float64) []signal.Bucket {
	g.seconds += reading.Elapsed.Seconds()
	// With speculative decoding a gap brings several tokens.
	g.tokens += max(reading.OutputTokens-reading.Completed, reading.TokenGaps)
	g.gapSeconds += reading.TokenGapTime.Seconds()
	g.completed += reading.Completed
	if g.seconds < shortRequestShare*requestSeconds || g.completed == 0 || g.gapSeconds == 0 || g.tokens == 0 {
		return nil
	}
	const bucketRatio = 1.04
	low := math.Pow(bucketRatio, math.Floor(math.Log(g.gapSeconds/g.tokens)/math.Log(bucketRatio)))
	bucket := signal.Bucket{Above: duration(low), AtMost: duration(low * bucketRatio), Count: g.completed}
	*g = gapSpan{}
	return []signal.Bucket{bucket}
}
