package simulate

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/inferscale/inferscale/internal/simulate/trace"
)

// cluster is one queue, served in order by pods. Its times are seconds from the start of the run.
type cluster struct {
	settings *Settings
	requests []trace.Request
	jitter   *rand.Rand
	// spareBusy removes the least busy pod first, as protectBusyPods does, and not the newest.
	spareBusy bool

	now float64
	// pods is in order of creation, and includes those that are draining.
	pods   []*pod
	wanted int
	// The requests from admitted up to arrived are waiting.
	admitted, arrived, running, completed int

	podStarts int
	// These are integrals over time.
	podSeconds, busySlotSeconds, demandSeconds float64
	// latencies has an entry per request, infinite until it is known. unreported holds those that no
	// sensor has collected, and is nil if none listens.
	latencies, unreported []float64
	// late counts the requests that have missed the target.
	late int
	// jobs is nil unless the trigger's source times each job.
	jobs *jobTimes
	// findings is what inferscale has said.
	findings findings
}

func newCluster(settings *Settings, requests []trace.Request, replicas int) *cluster {
	c := &cluster{
		settings: settings, requests: requests, wanted: replicas,
		jitter:    seeded(0),
		latencies: slices.Repeat([]float64{math.Inf(1)}, len(requests)),
	}
	for range replicas {
		c.pods = append(c.pods, &pod{ready: true, startup: settings.ColdStart.Seconds(), nextEvent: math.Inf(1)})
	}
	return c
}

// seeded makes runs repeatable.
func seeded(seed uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // Nothing here is secret.
}

func (c *cluster) waiting() int  { return c.arrived - c.admitted }
func (c *cluster) demand() int   { return c.waiting() + c.running }
func (c *cluster) drained() bool { return c.completed == len(c.requests) }

// isInTime keeps rounding from turning "exactly on target" into a miss.
func (c *cluster) isInTime(latency float64) bool { return latency <= c.settings.Target.Seconds()+1e-6 }

func (c *cluster) idleGPUHours() float64 {
	return max(c.podSeconds-c.busySlotSeconds/float64(c.settings.Concurrency), 0) / 3600
}

// count returns the pods that serve and those that are starting. The rest are draining.
func (c *cluster) count() (ready, starting int) {
	for _, p := range c.pods {
		switch {
		case p.draining:
		case p.ready:
			ready++
		default:
			starting++
		}
	}
	return ready, starting
}

// runTo plays every event up to a moment. It stops short, and returns false, at the end of the run.
func (c *cluster) runTo(moment float64) bool {
	for {
		at, next := math.Inf(1), (*pod)(nil)
		for _, p := range c.pods {
			if p.nextEvent < at {
				at, next = p.nextEvent, p
			}
		}
		if c.arrived < len(c.requests) && c.requests[c.arrived].Arrival < at {
			at, next = c.requests[c.arrived].Arrival, nil
		}
		if end := max(c.settings.Until.Seconds(), c.now); c.drained() && end <= min(at, moment) {
			c.passTime(end)
			return false
		}
		if at > moment {
			c.passTime(moment)
			return true
		}
		c.passTime(at)
		if next == nil {
			c.arrived++
		} else {
			c.handle(next)
		}
		c.admit()
	}
}

func (c *cluster) passTime(to float64) {
	elapsed := to - c.now
	c.podSeconds += elapsed * float64(len(c.pods))
	c.busySlotSeconds += elapsed * float64(c.running)
	c.demandSeconds += elapsed * float64(c.demand())
	c.now = to
}

func (c *cluster) handle(p *pod) {
	if !p.ready {
		p.ready, p.nextEvent = true, math.Inf(1)
		return
	}
	p.catchUp(c.now)
	reached := p.milestones[0]
	p.milestones = slices.Delete(p.milestones, 0, 1)
	if reached.measured {
		latency := c.now - c.requests[reached.request].Arrival
		c.latencies[reached.request] = latency
		if !c.isInTime(latency) {
			c.late++
		}
		if c.unreported != nil {
			c.unreported = append(c.unreported, latency)
		}
	}
	if reached.last {
		p.running--
		p.tokens -= cachedTokens(c.requests[reached.request])
		c.running--
		c.completed++
		if c.jobs != nil {
			c.jobs.finish(reached.request, p, c.now)
		}
	}
	p.schedule(c.settings)
	if p.draining && p.running == 0 {
		c.remove(p)
	}
}

// admit gives waiting requests to the least loaded pods that have room.
func (c *cluster) admit() {
	for c.waiting() > 0 {
		request := c.requests[c.admitted]
		var chosen *pod
		for _, p := range c.pods {
			if p.fits(request, c.settings) && (chosen == nil || p.running < chosen.running) {
				chosen = p
			}
		}
		if chosen == nil {
			return
		}
		chosen.catchUp(c.now)
		chosen.start(c.admitted, request, c.settings)
		if c.jobs != nil {
			c.jobs.start(c.admitted, chosen, request.Arrival, c.now)
		}
		c.admitted++
		c.running++
	}
}

// scaleTo sets spec.replicas. A pod that is removed finishes its work first.
func (c *cluster) scaleTo(replicas int) {
	for ; c.wanted < replicas; c.wanted++ {
		startup := c.settings.ColdStart.Seconds() * (1 + c.settings.Jitter*(2*c.jitter.Float64()-1))
		c.pods = append(c.pods, &pod{created: c.now, startup: startup, nextEvent: c.now + startup})
		c.podStarts++
	}
	for ; c.wanted > replicas; c.wanted-- {
		c.retire(c.victim())
	}
}

func (c *cluster) victim() *pod {
	var chosen *pod
	for _, p := range slices.Backward(c.pods) {
		switch {
		case p.draining:
		case !p.ready:
			return p
		case chosen == nil || c.spareBusy && p.running < chosen.running:
			chosen = p
		}
	}
	return chosen
}

func (c *cluster) retire(p *pod) {
	p.draining = true
	if p.running == 0 {
		c.remove(p)
	}
}

func (c *cluster) remove(gone *pod) {
	c.pods = slices.DeleteFunc(c.pods, func(p *pod) bool { return p == gone })
}
