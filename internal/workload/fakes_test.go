package workload_test

import (
	"context"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/time/rate"

	"github.com/inferscale/inferscale/internal/policy"
	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/workload"
)

// rig is a registry whose sources and cluster the test scripts. It lives in a synctest bubble.
type rig struct {
	*workload.Registry
	t    *testing.T
	logs *observer.ObservedLogs

	mu sync.Mutex
	script
	// open counts readers and targets that have not been closed.
	open, reads int
	// opened counts readers ever opened, and doubts the hints to an Authentication.
	opened, doubts int
	marks          map[string]float64
	patches        int
	events         []string
	wish           signal.Wish
	onChange       func()
}

type script struct {
	redis, pods               func(context.Context) source.Sample
	fleet                     signal.Fleet
	denied, markErr, awakeErr error
	// busyElsewhere counts the pods that other triggers have marked.
	busyElsewhere int
	// patchesEach is what one change of load costs.
	patchesEach int
	supply      trigger.Supply
}

func newRig(t *testing.T, kubernetes bool, adjust ...func(*rig, *workload.Options)) *rig {
	core, logs := observer.New(zap.InfoLevel)
	r := &rig{t: t, logs: logs, script: script{redis: queued(0, 0), pods: queued(0, 0), fleet: signal.Fleet{Status: signal.OK()}}}
	options := workload.Options{
		Interval: time.Second, MaxTriggers: 30, MaxPerNamespace: 20, Log: zap.New(core),
		Schema: catalog.Schema(),
		Providers: map[trigger.Source]source.Provider{
			"redis": fakeSource{r, &r.redis}, "pods": fakeSource{r, &r.pods},
			"gateway": fakeSource{r, &r.redis},
		},
	}
	if kubernetes {
		options.Follow = func(workload.Ref) workload.Target {
			r.change(func() { r.open++ })
			return fakeTarget{r}
		}
	}
	for _, change := range adjust {
		change(r, &options)
	}
	r.Registry = workload.NewRegistry(options)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func ref(namespace, name string, keys ...string) workload.Ref {
	metadata := map[string]string{"queueSource": "redis", "redisURL": "redis:6379", "redisQueue": "jobs", "queueTarget": "1"}
	for _, key := range keys {
		name, value, _ := strings.Cut(key, "=")
		metadata[name] = value
	}
	return workload.Ref{Namespace: namespace, Name: name, Metadata: metadata}
}

func (r *rig) get(keys ...string) *workload.Trigger {
	r.t.Helper()
	w, err := r.Pin(ref("test", "worker", keys...))
	if err != nil {
		r.t.Fatal(err)
	}
	return w
}

// readyFleet has a grace period of a minute.
func readyFleet(names ...string) signal.Fleet {
	fleet := signal.Fleet{Status: signal.OK(), Wanted: len(names), Ready: len(names), SleepsOnOurWord: true, Pods: []signal.Pod{}}
	for _, name := range names {
		fleet.Pods = append(fleet.Pods, signal.Pod{Name: name, Phase: signal.PodReady, Grace: time.Minute})
	}
	return fleet
}

// List returns the triggers of all workloads.
func (r *rig) List() (all []*workload.Trigger) {
	for _, w := range r.Workloads() {
		for _, t := range w.Status().Triggers {
			all = append(all, t.Trigger)
		}
	}
	return all
}

// after lets time pass and returns the decision that then stands.
func after(d time.Duration, w *workload.Trigger) policy.Decision {
	time.Sleep(d)
	synctest.Wait()
	return w.Latest().Decision
}

func returns(sample source.Sample) func(context.Context) source.Sample {
	return func(context.Context) source.Sample { return sample }
}

func queue(waiting, running float64) signal.Queue {
	return signal.Queue{Status: signal.OK(), Waiting: waiting, Running: running, SeesRunning: true}
}

func queued(waiting, running float64) func(context.Context) source.Sample {
	return returns(source.Sample{Queue: queue(waiting, running)})
}

func hangs(ctx context.Context) source.Sample {
	<-ctx.Done()
	return source.Failure("timed out")
}

func panics(context.Context) source.Sample { panic("planted-secret") }

type fakeSource struct {
	rig  *rig
	read *func(context.Context) source.Sample
}

func (f fakeSource) Open(string, *trigger.Config) source.Reader {
	f.rig.change(func() { f.rig.open, f.rig.opened = f.rig.open+1, f.rig.opened+1 })
	return f
}

func (f fakeSource) Read(ctx context.Context, _ source.Request) source.Sample {
	f.rig.mu.Lock()
	read := *f.read
	f.rig.reads++
	f.rig.mu.Unlock()
	return read(ctx)
}

func (f fakeSource) Close() { f.rig.change(func() { f.rig.open-- }) }

type fakeTarget struct{ rig *rig }

func (f fakeTarget) Fleet(context.Context) (fleet signal.Fleet) {
	f.rig.change(func() { fleet = f.rig.fleet })
	return fleet
}

func (f fakeTarget) OnChange(notify func()) { f.rig.change(func() { f.rig.onChange = notify }) }

func (f fakeTarget) CanMark(context.Context) (err error) {
	f.rig.change(func() { err = f.rig.denied })
	return err
}

func (f fakeTarget) Mark(_ context.Context, load map[string]float64, budget *rate.Limiter) (done signal.Marks, err error) {
	f.rig.change(func() {
		if err = f.rig.markErr; err != nil {
			return
		}
		done.Busy = len(load) + f.rig.busyElsewhere
		if maps.Equal(load, f.rig.marks) {
			return
		}
		if done.AreOld = budget != nil && budget.Tokens() < 1; done.AreOld {
			return
		}
		if budget != nil {
			budget.ReserveN(time.Now(), f.rig.patchesEach)
		}
		f.rig.marks, f.rig.patches = load, f.rig.patches+f.rig.patchesEach
	})
	return done, err
}

func (f fakeTarget) KeepAwake(_ context.Context, wish signal.Wish) (err error) {
	f.rig.change(func() { f.rig.wish, err = wish, f.rig.awakeErr })
	return err
}

func (f fakeTarget) Announce(_ bool, reason, message string) {
	f.rig.change(func() { f.rig.events = append(f.rig.events, reason+": "+message) })
}

func (f fakeTarget) Close() { f.rig.change(func() { f.rig.open-- }) }

// watchingSource is a fakeSource that can watch an empty queue.
type watchingSource struct {
	fakeSource
	lookEvery time.Duration
	// endWatch is nil while nothing is watched.
	endWatch func()
}

func lookingEvery(period time.Duration) func(*rig, *workload.Options) {
	return func(r *rig, options *workload.Options) {
		options.Providers["redis"] = &watchingSource{fakeSource: fakeSource{r, &r.redis}, lookEvery: period}
	}
}

// watching looks as often as Redis does.
var watching = lookingEvery(time.Second / 2)

func (w *watchingSource) Open(namespace string, config *trigger.Config) source.Reader {
	w.fakeSource.Open(namespace, config)
	return new(*w)
}

func (w *watchingSource) Watch(sleeper source.Sleeper) bool {
	ctx, cancel := context.WithCancel(context.Background())
	w.endWatch = cancel
	go func() {
		for ticks := time.Tick(w.lookEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			var read func(context.Context) source.Sample
			w.rig.change(func() { read = *w.read })
			if !read(ctx).Queue.IsIdle() {
				sleeper.Rouse()
				return
			}
			sleeper.StillEmpty(time.Now())
		}
	}()
	return true
}

func (w *watchingSource) Read(ctx context.Context, request source.Request) source.Sample {
	w.stopWatching()
	return w.fakeSource.Read(ctx, request)
}

func (w *watchingSource) Close() {
	w.stopWatching()
	w.fakeSource.Close()
}

func (w *watchingSource) stopWatching() {
	if w.endWatch != nil {
		w.endWatch()
	}
}
