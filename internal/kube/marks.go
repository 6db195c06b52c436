package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/inferscale/inferscale/internal/signal"
)

const (
	// A busy pod's mark is changed only when its load has doubled or halved, and remarkInterval has
	// passed. Going from idle to busy or back is marked at once.
	remarkRatio    = 2
	remarkInterval = 15 * time.Second
	// loadLifetime drops the load of a trigger that stopped reporting, such as one that was edited.
	loadLifetime    = time.Minute
	parallelPatches = 8
)

// marks keeps pod-deletion-cost for one target. Its triggers' loads are added up, or they would undo
// each other's marks.
type marks struct {
	// turn admits one Mark at a time.
	turn sync.Mutex

	// mu guards the fields below.
	mu      sync.Mutex
	loads   map[*Workload]reportedLoad
	written map[string]writtenMark
}

type reportedLoad struct {
	byPod map[string]float64
	at    time.Time
}

// writtenMark stands in for the cached pod until the watch has caught up with the patch.
type writtenMark struct {
	cost    int
	version string
	at      time.Time
}

type change struct {
	pod  string
	cost int
}

func newMarks() *marks {
	return &marks{loads: map[*Workload]reportedLoad{}, written: map[string]writtenMark{}}
}

// Mark brings pod-deletion-cost in step with each pod's load; a pod left out is idle. The marks are in place
// if there is no error, and the budget has allowed every patch. A nil budget has no limit. The load is kept, and
// must not be changed.
func (w *Workload) Mark(
	ctx context.Context, load map[string]float64, budget *rate.Limiter,
) (done signal.Marks, err error) {
	target, owner, err := w.resolve()
	if err != nil {
		return done, err
	}
	if !w.isFromFile && owner.triggerWith(w.literals) == nil {
		return done, errors.New("pods are marked only for a trigger that their ScaledObject has, with the same keys")
	}
	if target.key.jobs {
		return done, nil // Nothing scales Jobs in.
	}
	deadline := time.Now().Add(writeTimeout)
	// Another trigger holds it until its own deadline at most, which is before this one.
	target.marks.turn.Lock()
	defer target.marks.turn.Unlock()
	_, pods, err := target.current()
	if err != nil {
		return done, err
	}
	changes, busy := target.marks.plan(w, load, pods, time.Now())
	if len(changes) == 0 {
		return signal.Marks{Busy: busy}, nil
	}
	if budget != nil {
		if budget.Tokens() < 1 {
			return signal.Marks{Busy: busy, AreOld: true}, nil
		}
		// Some of the marks would be no safer than none, so the budget may go into debt.
		budget.ReserveN(time.Now(), min(len(changes), budget.Burst()))
	}
	return signal.Marks{Busy: busy}, w.patchAll(ctx, deadline, target.marks, changes)
}

func (w *Workload) patchAll(ctx context.Context, deadline time.Time, marks *marks, changes []change) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var patches errgroup.Group
	patches.SetLimit(parallelPatches)
	for _, c := range changes {
		patches.Go(func() error {
			return w.client.contain(func() error { return w.patch(ctx, marks, c) })
		})
	}
	return patches.Wait()
}

// plan puts the busiest pods first, in case time runs out. It also counts the pods that are to be marked.
func (m *marks) plan(
	reporter *Workload, load map[string]float64, pods []*pod, now time.Time,
) (changes []change, busy int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loads[reporter] = reportedLoad{load, now}
	maps.DeleteFunc(m.loads, func(_ *Workload, l reportedLoad) bool { return now.Sub(l.at) > loadLifetime })

	present := make(map[string]bool, len(pods))
	for _, p := range pods {
		present[p.Name] = true
		if p.Phase == signal.PodTerminating {
			continue
		}
		written, wanted := m.written[p.Name], m.costOf(p.Name)
		if wanted > 0 {
			busy++
		}
		if outOfStep(markedCost(p, written), wanted, now.Sub(written.at)) {
			changes = append(changes, change{p.Name, wanted})
		}
	}
	maps.DeleteFunc(m.written, func(name string, _ writtenMark) bool { return !present[name] })
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(b.cost, a.cost) })
	return changes, busy
}

// markedCost believes whichever is newer, the mirrored pod or the last patch.
func markedCost(p *pod, written writtenMark) int {
	order, err := resourceversion.CompareResourceVersion(p.version, written.version)
	if err == nil && order < 0 {
		return written.cost
	}
	return p.deletionCost
}

func (m *marks) costOf(pod string) int {
	var total float64
	for _, load := range m.loads {
		if work := load.byPod[pod]; work > 0 {
			total += work
		}
	}
	return int(min(math.Ceil(total), math.MaxInt32))
}

func outOfStep(marked, wanted int, age time.Duration) bool {
	markedBusy, busy := marked > 0, wanted > 0
	if !markedBusy || !busy {
		return markedBusy != busy
	}
	return age >= remarkInterval && max(marked, wanted)/remarkRatio >= min(marked, wanted)
}

func (m *marks) record(c change, version string, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.written[c.pod] = writtenMark{c.cost, version, now}
}

func (m *marks) forget(reporter *Workload) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.loads, reporter)
}

func (w *Workload) patch(ctx context.Context, marks *marks, c change) error {
	var patched corev1.Pod
	request := w.client.api.pods(http.MethodPatch, w.namespace).Name(c.pod)
	err := w.client.mergePatch(ctx, w.namespace, request, costPatch(c.cost), &patched)
	switch {
	case err == nil:
		marks.record(c, patched.ResourceVersion, time.Now())
	case apierrors.IsNotFound(err):
		return nil // The pod is gone, and needs no mark.
	case apierrors.IsForbidden(err):
		w.right.missing.Store(true)
		return w.right.denial()
	}
	return explain("patch pods in namespace "+w.namespace, err)
}

// costPatch removes the annotation for a cost of zero.
func costPatch(cost int) metadataPatch {
	var value *string
	if cost > 0 {
		value = new(strconv.Itoa(cost))
	}
	return metadataPatch{Annotations: annotationPatch{corev1.PodDeletionCost: value}}
}
