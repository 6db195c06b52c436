package simulate

import (
	"math"
	"time"
)

// The defaults of KEDA and the HPA.
const (
	kedaPollingInterval = 30 * time.Second
	hpaWindow           = 5 * time.Minute
	defaultTargetCPU    = 0.8
)

// Metric is what one of KEDA's own triggers measures.
type Metric string

// The metrics.
const (
	Demand  Metric = "waiting+running"
	Waiting Metric = "waiting"
	CPUUse  Metric = "cpu"
)

// KEDASetup is a way to set up one of KEDA's own triggers.
type KEDASetup struct {
	Metric Metric `json:"metric"`
	// Target is the work per replica, or the share of its CPU.
	Target float64 `json:"target"`
	// Window is the HPA's stabilization window, and KEDA's cooldown too.
	Window      time.Duration `json:"window"`
	MinReplicas int           `json:"minReplicas,omitempty"`
	// Cron are triggers beside it.
	Cron []CronWindow `json:"-"`
}

// ruleOfThumb is what someone who knows the target, the mean job and the cold start would set.
func (r Replay) ruleOfThumb() KEDASetup {
	var work float64
	for _, request := range r.Requests {
		work += request.Duration
	}
	s := r.Settings
	target, slots, meanJob := s.Target.Seconds(), float64(s.Concurrency), work/float64(len(r.Requests))
	if s.ColdStart.Seconds() <= target-2*meanJob {
		// Jobs of no length would make the target infinite.
		jobsPerSlot := max(1, 0.4*target/max(meanJob, 1e-3))
		return KEDASetup{Metric: Demand, Target: slots * jobsPerSlot, Window: 30 * time.Second}
	}
	return KEDASetup{Metric: Demand, Target: 1.2 * slots, Window: 10 * time.Minute, MinReplicas: 1}
}

// kedaLoops keeps KEDA's defaults, but for the target.
func kedaLoops(c *cluster, cron []CronWindow) []loop {
	return KEDASetup{Metric: Demand, Target: c.settings.kedaTarget(), Window: hpaWindow, Cron: cron}.loops(c)
}

func (setup KEDASetup) loops(c *cluster) []loop {
	if setup.Metric == CPUUse {
		return cpuLoops(c, setup.Target, setup.Window)
	}
	work := c.demand
	if setup.Metric == Waiting {
		work = c.waiting
	}
	autoscaler := newHPA(c, behavior{downWindow: setup.Window.Seconds()})
	keda := operator{cluster: c, cooldown: setup.Window}
	poll := func() { keda.poll(work()+c.scheduled(setup.Cron) > 0) }
	isAtRest := func(quiet time.Duration) bool { return quiet >= setup.Window && setup.Cron == nil }
	return []loop{
		{period: kedaPollingInterval, run: poll, isAtRest: isAtRest},
		hpaLoop(c, func() { autoscaler.sync(max(float64(work())/setup.Target, float64(c.scheduled(setup.Cron)))) }),
	}
}

// cpuLoops is generous in letting CPU follow the busy slots exactly.
func cpuLoops(c *cluster, targetCPU float64, window time.Duration) []loop {
	const idleCPU = 0.1
	autoscaler := newHPA(c, behavior{downWindow: window.Seconds()})
	c.scaleTo(max(c.wanted, 1))
	var measuredAt, measuredTo float64
	sync := hpaLoop(c, func() {
		ready, _ := c.count()
		// The metrics server reports a mean over its period.
		running := (c.busySlotSeconds - measuredTo) / (c.now - measuredAt)
		measuredAt, measuredTo = c.now, c.busySlotSeconds
		busy := min(running/float64(c.settings.Concurrency), float64(ready))
		asked := (idleCPU*float64(ready) + (1-idleCPU)*busy) / targetCPU
		// Pods that are not ready count as idle when growing, and never turn growth into shrinking.
		if ready == 0 || asked > float64(ready) {
			asked = max(asked, float64(c.wanted))
		}
		autoscaler.sync(asked)
	})
	sync.isAtRest = restsAfter(window)
	return []loop{sync}
}

// KnativeSetup is a way to set up Knative's autoscaler.
type KnativeSetup struct {
	// Target is the mean of waiting plus running work per replica, over Window.
	Target      float64       `json:"target"`
	Window      time.Duration `json:"window"`
	MinReplicas int           `json:"minReplicas,omitempty"`
}

// knative is Knative's own autoscaler. It uses no HPA.
type knative struct {
	KnativeSetup
	cluster *cluster
	// demandSeconds holds the cluster's integral at each tick of the stable window.
	demandSeconds        []float64
	panicUntil, lastBusy float64
}

const (
	knativeTick        = 2.0
	knativeWindow      = time.Minute
	knativePanicShare  = 0.1
	knativeZeroGrace   = 30.0
	knativeUtilization = 0.7
)

// knativeLoops keeps Knative's defaults.
func knativeLoops(c *cluster) []loop {
	return KnativeSetup{Target: knativeUtilization * float64(c.settings.Concurrency), Window: knativeWindow}.loops(c)
}

func (setup KnativeSetup) loops(c *cluster) []loop {
	// Knative starts in panic mode when it finds replicas running, so as not to drop them unseen.
	k := &knative{KnativeSetup: setup, cluster: c}
	if c.wanted > 1 {
		k.panicUntil = setup.Window.Seconds()
	}
	return []loop{{period: knativeTick * time.Second, run: k.tick, isAtRest: restsAfter(setup.Window)}}
}

func (k *knative) tick() {
	c, window := k.cluster, k.Window.Seconds()
	k.demandSeconds = append(k.demandSeconds, c.demandSeconds)
	if len(k.demandSeconds) > int(window/knativeTick)+1 {
		k.demandSeconds = k.demandSeconds[1:]
	}
	if len(k.demandSeconds) == 1 {
		return
	}
	ready, _ := c.count()
	replicas, urgent := k.asked(window), k.asked(max(knativePanicShare*window, knativeTick))
	if urgent >= 2*max(ready, 1) {
		k.panicUntil = c.now + window
	}
	if c.now < k.panicUntil {
		replicas = max(replicas, urgent, c.wanted)
	}
	// One tick may at most halve the ready pods.
	replicas = max(replicas, ready/2)
	if replicas > 0 {
		k.lastBusy = c.now
	} else if c.now-k.lastBusy < knativeZeroGrace {
		replicas = min(c.wanted, 1)
	}
	c.scaleTo(max(min(replicas, c.settings.MaxReplicas), c.settings.MinReplicas))
}

// asked returns the replicas for the mean concurrency of the last seconds.
func (k *knative) asked(seconds float64) int {
	last := len(k.demandSeconds) - 1
	ticks := min(int(seconds/knativeTick), last)
	mean := (k.demandSeconds[last] - k.demandSeconds[last-ticks]) / (float64(ticks) * knativeTick)
	return int(math.Ceil(mean / k.Target))
}
