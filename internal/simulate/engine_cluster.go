package simulate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/engine"
)

const (
	// speedSpread makes each pod up to this share faster or slower.
	speedSpread = 0.05
	// cacheBlock is the tokens at a prompt's end that are computed even when the rest is cached.
	cacheBlock = 16
	// One replica in slowEvery runs at the engine's slow speed.
	slowEvery = 3
)

// engineCluster is a cluster whose pods each run an engine, with a queue of its own. A request waits
// outside them only while none is ready, as behind a gateway. The cluster counts all others as running.
type engineCluster struct {
	*cluster
	random   *rand.Rand
	balancer balancer
	// span is the run's least length, over which the prefix hit rate changes.
	span float64

	// serving has the pods that take requests, and nextStart is when another will.
	serving   []*pod
	nextStart float64
	// firstToken and perToken are like the cluster's latencies.
	firstToken, perToken []float64
}

func newEngineCluster(r *Replay, replicas int) *engineCluster {
	c := &engineCluster{cluster: newCluster(&r.Settings, r.Requests, replicas), random: seeded(1)}
	c.balancer = balancer{settings: &r.Settings, random: seeded(2)}
	c.span = r.span().Seconds()
	c.firstToken, c.perToken = slices.Clone(c.latencies), slices.Clone(c.latencies)
	for _, p := range c.pods {
		c.startEngine(p)
	}
	return c
}

func (c *engineCluster) startEngine(p *pod) {
	place := c.firstFreePlace()
	speed := 1 + speedSpread*(2*c.random.Float64()-1)
	if slow := c.settings.Engine.Slow; slow > 0 && place%slowEvery == 0 {
		speed *= slow
	}
	p.ready, p.nextEvent = true, math.Inf(1)
	p.server = &server{place: place, cached: map[int]bool{}}
	p.server.Engine = engine.New(*c.settings.Engine, speed, func(o engine.Outcome) {
		p.running--
		c.running--
		c.record(o)
	})
}

// firstFreePlace numbers the GPUs from 1, and gives a new pod the first that no other serves on.
func (c *engineCluster) firstFreePlace() int {
	place := 1
	isThere := func(p *pod) bool { return p.server != nil && !p.draining && p.server.place == place }
	for slices.ContainsFunc(c.pods, isThere) {
		place++
	}
	return place
}

func (c *engineCluster) record(o engine.Outcome) {
	c.firstToken[o.ID], c.perToken[o.ID], c.latencies[o.ID] = o.FirstToken, o.PerToken, o.Whole
	c.completed++
	if o.GaveUp || !c.isGood(o) {
		c.late++
	}
}

// dropAbandoned takes out of the gateway the requests whose clients have run out of patience.
func (c *engineCluster) dropAbandoned() {
	patience := c.settings.Engine.Patience
	for patience > 0 && c.waiting() > 0 && c.now-c.requests[c.admitted].Arrival > patience {
		c.record(engine.GivenUp(c.admitted, patience))
		c.admitted++
	}
}

// isGood judges a request by every target that was given.
func (c *engineCluster) isGood(o engine.Outcome) bool {
	s := c.settings
	if !s.hasTokenTargets() {
		return c.isInTime(o.Whole)
	}
	isWithin := func(took float64, target time.Duration) bool { return target == 0 || took <= target.Seconds() }
	return isWithin(o.FirstToken, s.FirstTokenTarget) && isWithin(o.PerToken, s.PerTokenTarget)
}

func (c *engineCluster) loops(policy Policy) []loop {
	switch policy {
	case Inferscale:
		return newEngineScaler(c).loops()
	case LLMD:
		return llmdLoops(c)
	default:
		return c.cluster.loops(policy)
	}
}

// runTo plays every event up to a moment. Engines are independent, so each runs only when it is looked at.
func (c *engineCluster) runTo(moment float64) bool {
	c.findServing()
	for {
		at := c.nextStart
		if c.arrived < len(c.requests) {
			at = min(at, c.requests[c.arrived].Arrival)
		}
		if at > moment {
			break
		}
		c.passTime(at)
		if at == c.nextStart {
			c.findServing()
		} else {
			c.arrived++
		}
		for c.waiting() > 0 && len(c.serving) > 0 {
			c.send(c.balancer.pick(c.serving, c.now))
		}
	}
	c.passTime(moment)
	return c.catchUp()
}

// passTime leaves the busy time to the engines.
func (c *engineCluster) passTime(to float64) {
	busy := c.busySlotSeconds
	c.cluster.passTime(to)
	c.busySlotSeconds = busy
	c.dropAbandoned()
}

// findServing also starts the engines of pods that have become ready.
func (c *engineCluster) findServing() {
	c.serving, c.nextStart = c.serving[:0], math.Inf(1)
	for _, p := range c.pods {
		if p.nextEvent <= c.now {
			c.startEngine(p)
		}
		c.nextStart = min(c.nextStart, p.nextEvent)
		if p.ready && !p.draining {
			c.serving = append(c.serving, p)
		}
	}
}

func (c *engineCluster) send(to *pod) {
	next := c.requests[c.admitted]
	request := engine.Request{
		ID: c.admitted, Arrival: next.Arrival, Prompt: max(int(next.InputTokens), 1), Output: max(int(next.OutputTokens), 1),
	}
	if rate := c.settings.prefixHitRate(c.now / c.span); rate > 0 && c.random.Float64() < rate {
		shared := c.random.IntN(cmp.Or(c.settings.SharedPrompts, DefaultSharedPrompts))
		if to.server.cached[shared] {
			request.PrefixHit = max(request.Prompt-cacheBlock, 0)
		}
		to.server.cached[shared] = true
	}
	to.running++
	c.running++
	c.admitted++
	to.server.Add(request, c.now)
}

// catchUp runs every engine to the present, and removes the pods that have drained. It returns false at
// the end of the run.
func (c *engineCluster) catchUp() bool {
	end := c.settings.Until.Seconds()
	for _, p := range slices.Clone(c.pods) {
		if !p.ready {
			continue
		}
		p.server.RunTo(c.now)
		c.busySlotSeconds += (p.server.Busy() - p.server.busyCounted) * float64(c.settings.Concurrency)
		p.server.busyCounted = p.server.Busy()
		end = max(end, p.server.LastActive())
		if p.draining && p.running == 0 {
			c.podSeconds -= c.now - p.server.LastActive()
			c.remove(p)
		}
	}
	if !c.drained() || end > c.now {
		return true
	}
	c.podSeconds -= (c.now - end) * float64(len(c.pods))
	return false
}

func (c *engineCluster) summarize(policy Policy) Result {
	for i, whole := range c.latencies {
		if math.IsInf(whole, 1) {
			waited := max(c.now-c.requests[i].Arrival, 0)
			c.firstToken[i], c.perToken[i] = waited, waited
		}
	}
	result := c.cluster.summarize(policy)
	result.Attainment = float64(c.completed-c.late) / float64(len(c.requests))
	result.Tokens = new(c.tokenLatency(0, len(c.requests)))
	return result
}

// TokenLatency is the percentile of each of the two latencies of a model server.
type TokenLatency struct {
	FirstTokenSeconds float64 `json:"firstTokenSeconds"`
	PerTokenSeconds   float64 `json:"perTokenSeconds"`
}

func (c *engineCluster) tokenLatency(from, to int) TokenLatency {
	percentile := c.settings.Percentile
	return TokenLatency{percentileOf(c.firstToken[from:to], percentile), percentileOf(c.perToken[from:to], percentile)}
}
