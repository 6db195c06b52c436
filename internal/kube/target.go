package kube

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/inferscale/inferscale/internal/pause"
	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// settleTime gathers a burst of pod events into one update.
	settleTime = 100 * time.Millisecond
	// /scale cannot be watched. It is read when pods come or go and when KEDA acts, and as a routine
	// for changes that leave no such trace: each target every routineInterval, or less often if all
	// together would pass routineReadsPerSecond.
	routineInterval       = 5 * time.Second
	routineReadsPerSecond = 25
	// recheckInterval follows a hint, which may come just before the change. It then doubles.
	recheckInterval = time.Second
)

// targetKey identifies a scale target, or the Jobs of a ScaledJob.
type targetKey struct {
	namespace string
	ScaleTarget
	jobs bool
}

// view is a target at one moment. It is never changed once published.
type view struct {
	fleet signal.Fleet
	pods  map[string]pod
}

// target follows one scale target and its pods for all the triggers that scale it.
type target struct {
	client *Client
	key    targetKey
	tasks  *tasks
	first  latch
	latest atomic.Pointer[view]
	marks  *marks
	// podsChanged and hinted each hold at most one wake-up.
	podsChanged, hinted chan struct{}

	// Only the goroutine uses the rest.
	scale    scale
	pods     *mirror[podManifest, pod]
	nextRead time.Time
	interval time.Duration
}

func (c *Client) followTarget(key targetKey) *target {
	t := &target{
		client: c, key: key, tasks: c.tasks.child(), first: newLatch(), marks: newMarks(),
		podsChanged: make(chan struct{}, 1), hinted: make(chan struct{}, 1), interval: routineInterval,
	}
	t.latest.Store(&view{fleet: signal.Fleet{Status: signal.Failed("%v", errNotRead)}})
	c.targetCount.Add(1)
	t.tasks.repeat(t.step, t.fail)
	return t
}

func (t *target) Close() {
	t.tasks.Close()
	t.client.targetCount.Add(-1)
}

func notify(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// step publishes a view, and waits until there may be another.
func (t *target) step(ctx context.Context) error {
	if !time.Now().Before(t.nextRead) || t.podCountMoved() {
		if err := t.refresh(ctx); err != nil {
			t.nextRead = time.Time{}
			return err
		}
	}
	t.pods.first.wait(ctx)
	t.publish()

	select {
	case <-ctx.Done():
	case <-time.After(time.Until(t.nextRead)):
	case <-t.podsChanged:
	case <-t.hinted:
		t.nextRead, t.interval = time.Time{}, recheckInterval
	}
	return pause.For(ctx, settleTime)
}

func (t *target) podCountMoved() bool {
	pods, _ := t.pods.all()
	return countLive(pods) != countLive(t.latest.Load().pods)
}

func countLive(pods map[string]pod) (live int) {
	for _, p := range pods {
		if p.Phase != signal.PodTerminating {
			live++
		}
	}
	return live
}

// refresh reads /scale, and keeps the pod watch on the selector that it gives.
func (t *target) refresh(ctx context.Context) error {
	current := scale{selector: "scaledjob.keda.sh/name=" + t.key.Name}
	if !t.key.jobs {
		var err error
		if current, err = t.client.readScale(ctx, t.key.namespace, t.key.ScaleTarget); err != nil {
			return err
		}
	}
	if current.selector != t.scale.selector {
		if t.pods != nil {
			t.pods.Close()
		}
		t.pods = startMirror[podManifest](t.client.api, t.tasks, request{
			action: "list and watch pods in namespace " + t.key.namespace,
			path:   "/api/v1/namespaces/" + t.key.namespace + "/pods",
			query: url.Values{
				"labelSelector": {current.selector},
				"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"},
			},
		}, func() { notify(t.podsChanged) })
	} else if current.replicas != t.scale.replicas {
		t.interval = recheckInterval
	}
	t.scale = current

	routine := max(routineInterval, time.Duration(t.client.targetCount.Load())*time.Second/routineReadsPerSecond)
	t.nextRead = time.Now().Add(wait.Jitter(t.interval, 0.25))
	t.interval = min(2*t.interval, routine)
	return nil
}

func (t *target) publish() {
	pods, stale := t.pods.all()
	if stale != nil {
		t.fail(stale)
		return
	}
	fleet := signal.Fleet{Status: signal.OK(), Wanted: t.scale.replicas, Pods: make([]signal.Pod, 0, len(pods))}
	if t.key.jobs {
		fleet.Wanted = countLive(pods)
	}
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		fleet.Pods = append(fleet.Pods, pods[name].Pod)
		switch pods[name].Phase {
		case signal.PodReady:
			fleet.Ready++
		case signal.PodStarting:
			fleet.Starting++
		case signal.PodTerminating:
			fleet.Terminating++
		case signal.PodUnready:
		}
	}
	t.latest.Store(&view{fleet, pods})
	t.first.open()
}

// fail keeps the last known values under an Unknown status.
func (t *target) fail(cause error) {
	last := *t.latest.Load()
	last.fleet.Status = signal.Failed("%v", cause)
	t.latest.Store(&last)
	t.first.open()
}
