package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

// The keys of sources that see less and less.
var (
	seesAll     = []string{"queueSource=redis", "redisURL=a:1", "redisQueue=q", "redisLayout=rq"}
	seesCounts  = []string{"queueSource=keda", "kedaWaiting=w", "kedaTotal=t"}
	seesTotal   = []string{"queueSource=keda", "kedaTotal=t"}
	seesWaiting = []string{"queueSource=keda", "kedaWaiting=w"}
)

// broker plays workers on one queue against the policy, a second at a time. The fleet follows each answer at
// once, and loses its idle pods first.
type broker struct {
	t       reporter
	random  *rand.Rand
	config  policy.Config
	decider policy.Decider
	now     time.Time
	last    policy.Decision

	// limit is the most jobs that can run at once, or zero. No source is told of it.
	limit, slots, prefetch int
	// A pod is ready after start, and takes work loading later. It pauses after each job.
	start, loading, pause time.Duration
	// A job's length is up to spread times the mean shorter or longer.
	mean   time.Duration
	spread float64

	waiting, completed int
	pods               []*brokerPod
	// distort changes what the source shows.
	distort func(*signal.Queue)
}

type brokerPod struct {
	readyAt, freeAt time.Time
	ends            []time.Time
	prefetched      int
}

func newBroker(t reporter, source []string, keys ...string) *broker {
	t.Helper()
	config, err := catalog.Schema().Parse(metadataOf(slices.Concat(source, keys)))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return &broker{
		t: t, random: rand.New(rand.NewPCG(1, 1)), config: policy.Config{Scaling: &config.Scaling, Interval: time.Second},
		now: time.Unix(1_800_000_000, 0), slots: 1, start: 20 * time.Second, mean: 30 * time.Second,
	}
}

func drawBroker(t *rapid.T, sources ...[]string) *broker {
	sizing := rapid.SampledFrom([]string{"queueTarget=1", "queueTarget=5", "latencyTarget=10m"}).Draw(t, "sizing")
	b := newBroker(t, rapid.SampledFrom(sources).Draw(t, "source"), sizing, "serviceTime=30s")
	b.random = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
	b.start = drawSeconds(t, "start", 0, 240)
	return b
}

func drawSeconds(t *rapid.T, name string, least, most int) time.Duration {
	return time.Duration(rapid.IntRange(least, most).Draw(t, name)) * time.Second
}

func (b *broker) running() (jobs int) {
	for _, pod := range b.pods {
		jobs += len(pod.ends)
	}
	return jobs
}

func (b *broker) work(pod *brokerPod) {
	before := len(pod.ends)
	pod.ends = slices.DeleteFunc(pod.ends, func(end time.Time) bool { return !end.After(b.now) })
	if ended := before - len(pod.ends); ended > 0 {
		b.completed, pod.freeAt = b.completed+ended, b.now.Add(b.pause)
	}
	for !b.now.Before(pod.freeAt) && len(pod.ends) < b.slots && (b.limit == 0 || b.running() < b.limit) {
		switch {
		case pod.prefetched > 0:
			pod.prefetched--
		case b.waiting > 0:
			b.waiting--
		default:
			return
		}
		length := float64(b.mean) * (1 + b.spread*(2*b.random.Float64()-1))
		pod.ends = append(pod.ends, b.now.Add(time.Duration(length)))
		taken := min(b.prefetch-pod.prefetched, b.waiting)
		pod.prefetched, b.waiting = pod.prefetched+taken, b.waiting-taken
	}
}

func (b *broker) observe() signal.Observation {
	off := signal.Nothing("off")
	o := signal.Observation{Latency: signal.Latency{Status: off}, Memory: signal.Memory{Status: off}}
	o.Fleet = signal.Fleet{Status: signal.OK(), Wanted: len(b.pods)}
	q := signal.Queue{Status: signal.OK(), Waiting: float64(b.waiting), Running: float64(b.running())}
	for _, pod := range b.pods {
		q.Waiting, q.Prefetched = q.Waiting+float64(pod.prefetched), q.Prefetched+float64(pod.prefetched)
		if b.now.Before(pod.readyAt) {
			o.Fleet.Starting++
		} else {
			o.Fleet.Ready++
		}
	}
	o.Queue = seenBy(b.config.Traits, q, float64(b.completed), float64(o.Fleet.Ready)*b.config.Slots())
	b.completed = 0
	if b.distort != nil {
		b.distort(&o.Queue)
	}
	return o
}

func seenBy(traits trigger.Traits, q signal.Queue, completed, slots float64) signal.Queue {
	q.SeesRunning, q.SeesCompleted = traits.SeesRunning, traits.SeesCompletions
	switch total := q.Demand(); {
	case traits.SeesCompletions:
		q.Completed = completed
	case traits.AssumesRunning:
		q.Running = min(total, slots)
		q.Waiting, q.Prefetched = total-q.Running, 0
	case traits.SeesRunning:
		q.Running, q.Waiting, q.Prefetched = q.Running+q.Prefetched, q.Waiting-q.Prefetched, 0
	default:
		q.Running, q.Waiting, q.Prefetched = 0, q.Waiting-q.Prefetched, 0
	}
	return q
}

// run calls check after each decision.
func (b *broker) run(length time.Duration, check func()) {
	const mostReplicas = 40
	for range length / time.Second {
		b.now = b.now.Add(time.Second)
		for _, pod := range b.pods {
			b.work(pod)
		}
		b.last = b.decider.Decide(b.config, new(b.observe()), b.now)
		if check != nil {
			check()
		}
		if b.last.Fault == "" {
			b.scaleTo(min(b.last.Desired(), mostReplicas))
		}
	}
}

func (b *broker) scaleTo(replicas int) {
	for i, pod := range slices.Backward(b.pods) {
		if len(b.pods) > replicas && len(pod.ends) == 0 {
			b.waiting += pod.prefetched
			b.pods = slices.Delete(b.pods, i, i+1)
		}
	}
	for len(b.pods) < replicas {
		b.pods = append(b.pods, &brokerPod{readyAt: b.now.Add(b.start), freeAt: b.now.Add(b.start + b.loading)})
	}
}

func (b *broker) told() string { return fmt.Sprint(b.last.Reasons(), b.last.Warnings) }

func (b *broker) require(holds bool, property string) {
	b.t.Helper()
	if !holds {
		b.t.Fatalf("%s, but %d pods run %d jobs beside %d waiting:\n%s", property, len(b.pods), b.running(), b.waiting, b.told())
	}
}
