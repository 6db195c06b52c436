package simulate

import (
	"math"
	"slices"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/policy/queue"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/signal/latency"
	"github.com/inferscale/inferscale/internal/source/jobs"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// scaler is inferscale behind KEDA, with the examples' settings. The policy
// is shown only what the trigger's sources could read from a real workload.
type scaler struct {
	cluster *cluster
	config  policy.Config

	decider  policy.Decider
	decision policy.Decision
	// window is the one that a source with a histogram keeps.
	window *latency.Window
	// startedAt is when inferscale last started.
	startedAt float64
	// sampledAt is the time of the previous reading.
	sampledAt time.Time
	// completed is the cluster's count at the previous reading.
	completed  int
	age        jobs.AgeBound
	pods       []signal.Pod
	runningFor []time.Duration
}

func newScaler(c *cluster) *scaler {
	config := c.settings.Trigger
	c.spareBusy = config.SparesBusyPods() && config.Traits.SeesPods
	if config.Latency.On && config.Traits.Latency != trigger.LatencyEstimated {
		c.unreported = []float64{}
	}
	if config.Traits.TimesJobs && c.jobs == nil && c.settings.Engine == nil {
		c.jobs = &jobTimes{byHeartbeat: config.Traits.HearsHeartbeats}
	}
	return &scaler{
		cluster: c, completed: c.completed, startedAt: c.now,
		config: policy.Config{Scaling: &config.Scaling, Interval: c.settings.SampleInterval, Tuning: c.settings.Tuning},
		window: latency.NewWindow(config.Latency),
	}
}

// loops has the sampling loop first.
func (s *scaler) loops() []loop {
	c := s.cluster
	autoscaler, keda := newHPA(c, behavior{}), operator{cluster: c, cooldown: setup.CooldownPeriod}
	return []loop{
		{period: c.settings.SampleInterval, isAtRest: s.isAtRest, restsUntil: s.restsUntil, run: func() {
			s.restartIfDue()
			s.decide(s.observe())
		}},
		{period: c.settings.PollingInterval, run: func() {
			if s.decision.Fault == "" {
				keda.poll(s.decision.Active)
			}
		}},
		hpaLoop(c, func() {
			if s.decision.Fault == "" {
				autoscaler.sync(float64(s.decision.Replicas))
			}
		}),
	}
}

// restartIfDue replaces the scaler with one that knows only the saved state.
func (s *scaler) restartIfDue() (hasRestarted bool) {
	c := s.cluster
	if every := c.settings.RestartEvery.Seconds(); every == 0 || c.now-s.startedAt < every {
		return false
	}
	restored, err := policy.Restore(s.decider.Save(s.config.Scaling), s.config.Scaling, s.now())
	*s = *newScaler(c)
	// The server too learns anew if it cannot use what it saved.
	if err == nil {
		s.decider = *restored
	}
	return true
}

func (s *scaler) decide(observation signal.Observation) {
	c := s.cluster
	config := s.config
	if gap := s.now().Sub(s.sampledAt); gap >= lullMargin && !s.sampledAt.IsZero() {
		// This sample stands for all of a lull. The policy would otherwise take it for a pause of the process.
		config.Interval = max(config.Interval, gap)
	}
	s.sampledAt = s.now()
	s.decision = s.decider.Decide(config, &observation, s.now())
	c.findings.note(&s.decision, c.now)
	// Waking is pushed to KEDA, so it does not wait for a poll.
	if s.decision.Active && s.decision.Fault == "" {
		c.scaleTo(max(c.wanted, 1))
	}
}

// isAtRest holds for a workload that sleeps, and for one that keeps its last pod for good.
func (s *scaler) isAtRest(quiet time.Duration) bool {
	c, d := s.cluster, &s.decision
	settles := s.config.Latency.Window
	if d.Active || s.config.ReadsEngines() {
		// An unspent budget may yet afford a cold start, and a model server's averages take hours to fade.
		settles = max(settles, queue.TrustedAfter)
	}
	if quiet < settles || c.settings.RestartEvery > 0 {
		return false
	}
	if !d.Active {
		return c.wanted <= c.settings.MinReplicas
	}
	// An idle model server may keep a vote for one pod. A queue's vote always falls to zero.
	isVoteFinal := d.Votes[0].Replicas == 0 || d.Learned != nil && d.Learned.Servers != nil
	hasEnd := func(hold policy.Hold) bool { return !hold.Until.IsZero() }
	return isVoteFinal && !slices.ContainsFunc(d.Holds, hasEnd)
}

// restsUntil is when the forecast next starts pods. It looks only a day ahead, so it must be asked again before then.
func (s *scaler) restsUntil() time.Duration {
	c, outlook := s.cluster, &s.decision.Outlook
	const halfADay, remembered = 12 * 3600, 16 * 24 * 3600
	if c.arrived == 0 || c.now-c.requests[c.arrived-1].Arrival > remembered {
		return math.MaxInt64
	}
	until := seconds(c.now + halfADay)
	for rise := range outlook.Ahead(s.now()) {
		until = min(until, outlook.StartsAt(rise).Sub(time.Unix(0, 0)))
	}
	return until
}

func (s *scaler) now() time.Time { return time.Unix(0, 0).Add(seconds(s.cluster.now)) }

func (s *scaler) observe() signal.Observation {
	o := signal.Observation{Queue: s.readQueue(), Fleet: s.readFleet()}
	if s.cluster.jobs != nil {
		o.Jobs = s.readJobs()
	}
	if s.cluster.unreported != nil {
		o.Latency = s.readLatency()
	}
	if s.config.Memory.On {
		o.Memory = s.readMemory()
	}
	if s.config.SparesBusyPods() && s.config.Traits.PodsHoldJobs {
		o.Busy = s.readBusyPods()
	}
	return o
}

func (s *scaler) readQueue() signal.Queue {
	c := s.cluster
	queue := signal.Queue{
		Status: signal.OK(), Waiting: float64(c.waiting()), SeesRunning: s.config.Traits.SeesRunning,
		SeesCompleted: s.config.Traits.SeesCompletions,
	}
	if queue.SeesRunning {
		queue.Running = float64(c.running)
	}
	if queue.SeesCompleted {
		queue.Completed = float64(c.completed - s.completed)
	}
	if s.config.Traits.AssumesRunning {
		_, starting := c.count()
		queue.Running = min(float64(c.demand()), float64(len(c.pods)-starting)*s.config.Slots())
		queue.Waiting = float64(c.demand()) - queue.Running
	}
	switch {
	case s.config.Traits.HearsHeartbeats:
		queue.RunningLag = seconds(heartbeatLag)
		queue.OldestAge = s.age.Age(s.now(), c.waiting(), queue.Completed > 0)
	case c.jobs != nil && c.waiting() > 0:
		queue.OldestAge = seconds(c.now - c.requests[c.admitted].Arrival)
	}
	s.completed = c.completed
	return queue
}

func (s *scaler) readFleet() signal.Fleet {
	c := s.cluster
	s.pods = s.pods[:0]
	for _, p := range c.pods {
		seen := signal.Pod{Phase: signal.PodStarting, Created: time.Unix(0, 0).Add(seconds(p.created))}
		// The grace period is taken to cover every job.
		seen.Grace = signal.Unbounded
		if p.ready {
			// Kubernetes keeps times to the second.
			seen.Phase, seen.Startup = signal.PodReady, seconds(math.Round(p.startup))
		}
		if p.draining {
			seen.Phase = signal.PodTerminating
		}
		s.pods = append(s.pods, seen)
	}
	ready, starting := c.count()
	return signal.Fleet{
		Status: signal.OK(), Wanted: c.wanted, Floor: c.settings.MinReplicas, Max: c.settings.MaxReplicas, Pods: s.pods,
		Ready: ready, Starting: starting, Terminating: len(c.pods) - ready - starting,
	}
}

func (s *scaler) readBusyPods() (busy signal.BusyPods) {
	for _, p := range s.cluster.pods {
		if p.running > 0 && !p.draining {
			busy.Count++
		}
	}
	return busy
}

func (s *scaler) readLatency() signal.Latency {
	c := s.cluster
	var finished []signal.Bucket
	for _, took := range c.unreported {
		finished = latency.Merge(finished, []signal.Bucket{bucketOf(took)})
	}
	c.unreported = c.unreported[:0]
	reading := s.window.Observe(s.now(), finished)
	if s.config.Traits.Latency == trigger.LatencyPercentile {
		// A query gives one number, interpolated as histogram_quantile does.
		return signal.Latency{Status: reading.Status, Value: reading.Value, Above: reading.Value, AtMost: reading.Value}
	}
	return reading
}

// bucketOf places a latency in a histogram whose bounds double from 10 ms, about as coarse as model
// servers' are.
func bucketOf(took float64) signal.Bucket {
	bucket := signal.Bucket{AtMost: 10 * time.Millisecond, Count: 1}
	for bucket.AtMost.Seconds() < took {
		bucket.Above, bucket.AtMost = bucket.AtMost, 2*bucket.AtMost
	}
	return bucket
}

func (s *scaler) readMemory() signal.Memory {
	c := s.cluster
	ready, used := 0.0, 0.0
	for _, p := range c.pods {
		if p.ready && !p.draining {
			ready++
			used += min(p.tokens/float64(c.settings.CacheTokens), 1)
		}
	}
	if ready == 0 {
		return signal.Memory{Status: signal.Status{State: signal.Empty, Cause: "no pod is ready"}}
	}
	return signal.Memory{Status: signal.OK(), Used: used / ready}
}

func seconds(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }
