package policy_test

import (
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source/catalog"
)

const tick = 5 * time.Second

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world plays a workload against the policy. Tests set its signals and let time pass.
type world struct {
	t      reporter
	config policy.Config
	state  policy.State
	now    time.Time
	signal.Observation
	last policy.Decision
	// sight hides the fleet from the policy, if it is unknown or assumed.
	sight fleetSight

	// With follows set, the fleet obeys the answer as KEDA and the HPA would.
	follows   bool
	coldStart time.Duration
	readyAt   []time.Time
	// react, if set, derives signals from the fleet before each sample.
	react func(*world)
	// sizes lists each size that the fleet has had.
	sizes []int
}

// metadataOf takes keys as "key=value". Of two for one key, the later wins.
func metadataOf(keys []string) map[string]string {
	metadata := make(map[string]string)
	for _, key := range keys {
		name, value, _ := strings.Cut(key, "=")
		metadata[name] = value
	}
	return metadata
}

// newWorld takes keys as "key=value". Latency and memory start Empty, and replicas are all ready.
func newWorld(t reporter, replicas int, keys ...string) *world {
	t.Helper()
	usual := []string{"queueSource=pods", "podServer=vllm", "queueTarget=1"}
	config, err := catalog.Schema().Parse(metadataOf(append(usual, keys...)))
	if err != nil {
		t.Fatalf("%v", err)
	}
	w := &world{t: t, config: policy.Config{Scaling: &config.Scaling, Interval: tick}, now: time.Unix(1_800_000_000, 0), sizes: []int{replicas}}
	w.Latency.Status, w.Memory.Status = signal.Nothing("idle"), signal.Nothing("idle")
	w.Fleet = signal.Fleet{Status: signal.OK(), Wanted: replicas, Ready: replicas}
	return w.queue(0, 0)
}

func (w *world) queue(waiting, running float64) *world {
	w.Queue = signal.Queue{Status: signal.OK(), Waiting: waiting, Running: running, SeesRunning: true}
	return w
}

func (w *world) p99(d time.Duration) *world {
	w.Latency = signal.Latency{Status: signal.OK(), Value: d, Above: d, AtMost: d}
	return w
}

func (w *world) memory(used float64) *world {
	w.Memory = signal.Memory{Status: signal.OK(), Used: used}
	return w
}

func (w *world) follow(coldStart time.Duration) *world {
	w.follows, w.coldStart = true, coldStart
	w.readyAt = make([]time.Time, w.Fleet.Wanted)
	return w
}

func (w *world) observation() signal.Observation {
	o := w.Observation
	switch w.sight {
	case unknown:
		o.Fleet = signal.Fleet{Status: signal.Failed("the API server is away")}
	case assumed:
		o.Fleet = signal.Fleet{Status: signal.Nothing("no access")}
	default:
	}
	return o
}

func (w *world) sample() *world {
	if w.react != nil {
		w.react(w)
	}
	w.last = policy.Decide(w.config, &w.state, new(w.observation()), w.now)
	w.now = w.now.Add(tick)
	if w.follows {
		w.obey()
	}
	return w
}

func (w *world) obey() {
	wanted := w.Fleet.Wanted
	switch answer := max(w.last.Replicas, 1); {
	case w.last.Fault != "":
	case !w.last.Active:
		wanted = 0
	case 10*answer > 11*wanted || 10*answer < 9*wanted:
		wanted = answer
	}
	if wanted != w.Fleet.Wanted {
		w.sizes = append(w.sizes, wanted)
	}
	for len(w.readyAt) < wanted {
		w.readyAt = append(w.readyAt, w.now.Add(w.coldStart))
	}
	w.readyAt = w.readyAt[:wanted]
	w.Fleet.Wanted, w.Fleet.Ready = wanted, 0
	for _, at := range w.readyAt {
		if !at.After(w.now) {
			w.Fleet.Ready++
		}
	}
	w.Fleet.Starting = wanted - w.Fleet.Ready
}

func (w *world) run(d time.Duration) *world {
	for range d / tick {
		w.sample()
	}
	return w
}

// stays samples for d, and wants an active answer of replicas each time.
func (w *world) stays(d time.Duration, replicas int) *world {
	w.t.Helper()
	for range d / tick {
		w.sample().wants(replicas, true)
	}
	return w
}

func (w *world) wants(replicas int, active bool) *world {
	w.t.Helper()
	if d := w.last; d.Replicas != replicas || d.Active != active {
		w.t.Fatalf("got %d replicas and active %t, want %d and %t:\n%s", d.Replicas, d.Active, replicas, active, w.told())
	}
	return w
}

func (w *world) says(text string) *world {
	w.t.Helper()
	if !strings.Contains(w.told(), text) {
		w.t.Fatalf("the decision does not say %q:\n%s", text, w.told())
	}
	return w
}

func (w *world) never(text string) *world {
	w.t.Helper()
	if strings.Contains(w.told(), text) {
		w.t.Fatalf("the decision says %q:\n%s", text, w.told())
	}
	return w
}

func (w *world) faults(want bool) *world {
	w.t.Helper()
	if (w.last.Fault != "") != want {
		w.t.Fatalf("want a fault: %t, got:\n%s", want, w.told())
	}
	return w
}

func (w *world) told() string {
	return strings.Join(append(w.last.Reasons(), w.last.Warnings...), "\n")
}
