package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/signal"
)

// targetKey identifies a scale target, or the Jobs of a ScaledJob.
type targetKey struct {
	namespace string
	kedaapi.ScaleTarget
	jobs bool
}

// target follows one scale target and its pods for all the triggers that scale it. Between reads of
// /scale it is only a timer, and while it waits for a turn only a queued function.
type target struct {
	client      *Client
	key         targetKey
	ctx         context.Context
	cancel      context.CancelFunc
	pods        *namespacePods
	releasePods func()
	marks       *marks
	// first opens when the first read has succeeded or failed.
	first *latch

	// mu guards the fields below.
	mu       sync.Mutex
	replicas int
	// selection is nil until a read succeeds.
	selection *selection
	failure   error
	schedule  schedule
	// timer starts the next read at due. It is nil for Jobs, which have no /scale.
	timer *time.Timer
	due   time.Time
	// reading is set from the time that a read is queued, and hinted if a hint has come since it was sent.
	reading, hinted bool
	sleepers        []sleeper
}

// sleeper is a workload that waits to hear of its target's first pod.
type sleeper struct {
	workload *Workload
	notify   func()
}

func (c *Client) followTarget(key targetKey) *target {
	t := &target{client: c, key: key, marks: newMarks(), first: newLatch()}
	t.ctx, t.cancel = context.WithCancel(c.ctx)
	t.pods, t.releasePods = c.pods.Acquire(key.namespace, func() *namespacePods { return c.watchPods(key.namespace) })
	t.count(1)

	t.mu.Lock()
	defer t.mu.Unlock()
	if key.jobs {
		t.selection = t.pods.index.selectPods(JobPods(key.Name), t.podsResized)
		t.first.open()
		return t
	}
	t.failure, t.due = errNotRead, time.Now()
	t.timer = time.AfterFunc(0, t.queueRead)
	return t
}

func (t *target) count(change int64) {
	if !t.key.jobs {
		t.client.targetCount.Add(change)
		t.pods.targetCount.Add(change)
	}
}

func (t *target) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel()
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.selection != nil {
		t.selection.close()
	}
	t.count(-1)
	t.releasePods()
}

func (t *target) awaitFirst(ctx context.Context) {
	t.first.wait(ctx)
	t.pods.mirror.first.wait(ctx)
}

// current returns the last known fleet and pods, even with an error.
func (t *target) current() (signal.Fleet, []*pod, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := cmp.Or(t.scaleStale(), t.pods.mirror.stale())
	if t.selection == nil {
		return signal.Fleet{}, nil, err
	}
	set := t.selection.current()
	fleet := set.fleet
	fleet.Wanted, fleet.Removal = t.replicas, removalFor(t.key.Kind, set.pods)
	if t.key.jobs {
		fleet.Wanted = len(fleet.Pods) - fleet.Terminating
	}
	return fleet, set.pods, err
}

// hasNoPods needs mu.
func (t *target) hasNoPods() bool {
	return t.replicas == 0 && t.selection != nil && len(t.selection.current().fleet.Pods) == 0
}

// onPods takes nil to forget the workload.
func (t *target) onPods(w *Workload, notify func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sleepers = slices.DeleteFunc(t.sleepers, func(s sleeper) bool { return s.workload == w })
	if notify != nil {
		t.sleepers = append(t.sleepers, sleeper{w, notify})
	}
	t.notifySleepers()
}

// notifySleepers needs mu.
func (t *target) notifySleepers() {
	if len(t.sleepers) == 0 || t.hasNoPods() {
		return
	}
	for _, s := range t.sleepers {
		s.notify()
	}
	t.sleepers = nil
}

// scaleStale counts a read that has waited long for its turn as one that failed.
func (t *target) scaleStale() error {
	switch {
	case errors.Is(t.failure, errNotRead):
		return notRead(t.client.requests.Limit(t.key.namespace))
	case t.reading && time.Since(t.due) > requestTimeout:
		return cmp.Or(t.client.requests.Limit(t.key.namespace), t.failure, errTimeout)
	}
	return t.failure
}

// ownerActed is the hint that KEDA may have set the replicas, or may be about to.
func (t *target) ownerActed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.schedule.expectChange()
	t.readSoon()
}

// podsResized is the hint that pods have come or gone. If that shows only as a stale mirror catches up, the
// replicas may have been wrong for long, and count as stale too until they are read.
func (t *target) podsResized() {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Jobs have no /scale, so no read would clear it.
	if !t.key.jobs {
		t.failure = cmp.Or(t.failure, t.pods.mirror.stale())
	}
	t.notifySleepers()
	t.readSoon()
}

// readSoon needs mu.
func (t *target) readSoon() {
	switch {
	case t.key.jobs, t.schedule.timedOut:
	case t.reading:
		t.hinted = true
	case time.Until(t.due) > settleTime:
		t.readAfter(settleTime)
	}
}

// readAfter needs mu.
func (t *target) readAfter(delay time.Duration) {
	if t.ctx.Err() == nil {
		t.due = time.Now().Add(delay)
		t.timer.Reset(delay)
	}
}

func (t *target) queueRead() {
	t.mu.Lock()
	if outage := t.client.reachable(); outage != nil {
		t.failure = outage
		t.readAfter(wait.Jitter(outagePoll, 1))
		t.mu.Unlock()
		return
	}
	t.reading = true
	priority := t.schedule.priority()
	t.mu.Unlock()

	resource, err := t.client.kinds.resolve(t.key)
	if err != nil {
		t.finishRead(scale{}, err)
		return
	}
	t.client.requests.Go(t.key.namespace, priority, func() { t.read(resource) })
}

func (t *target) read(resource schema.GroupVersionResource) {
	t.mu.Lock()
	t.hinted = false
	t.mu.Unlock()

	var found scale
	err := t.client.contain(func() (err error) {
		found, err = t.client.readScale(t.ctx, t.key, resource)
		return err
	})
	t.finishRead(found, err)
}

func (t *target) finishRead(found scale, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.first.open()
	if t.ctx.Err() != nil {
		return
	}
	if err == nil {
		if t.selection != nil && found.replicas != t.replicas {
			t.schedule.expectChange()
		}
		t.replicas = found.replicas
		t.reselect(found.selector)
		t.notifySleepers()
	}
	routine := routineInterval(t.client.targetCount.Load(), t.pods.targetCount.Load(), t.client.namespaceCount.Load())
	switch {
	case err == nil && t.hasNoPods():
		routine = max(routine, routineAtZero)
	case t.selection != nil && t.selection.mayBePromoted():
		routine = minRoutine
	}
	delay := t.schedule.next(err, routine)
	if t.hinted && err == nil {
		delay = settleTime
	}
	t.failure, t.reading = err, false
	t.readAfter(delay)
}

func (t *target) reselect(selector labels.Selector) {
	previous := t.selection
	if previous != nil && previous.given == selector.String() {
		return
	}
	t.selection = t.pods.index.selectPods(selector, t.podsResized)
	if previous != nil {
		previous.close()
	}
}
