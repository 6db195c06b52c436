package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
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
	turn chan struct{}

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
	return &marks{turn: make(chan struct{}, 1), loads: map[*Workload]reportedLoad{}, written: map[string]writtenMark{}}
}

// Mark brings pod-deletion-cost in step with each pod's load; a pod left out is idle. It returns nil
// only when the marks are in place.
func (w *Workload) Mark(ctx context.Context, load map[string]float64) error {
	target, _, err := w.resolve()
	if err != nil {
		return err
	}
	if target.key.jobs {
		return nil // Nothing scales Jobs in.
	}
	if err := w.CanMark(ctx); err != nil {
		return err
	}
	select {
	case target.marks.turn <- struct{}{}:
		defer func() { <-target.marks.turn }()
	case <-ctx.Done():
		return errors.New("another trigger of this workload is still marking its pods")
	}
	view := target.latest.Load()
	if view.fleet.State != signal.Known {
		return errors.New(view.fleet.Cause)
	}
	var patches errgroup.Group
	patches.SetLimit(parallelPatches)
	for _, c := range target.marks.plan(w, load, view.pods, time.Now()) {
		patches.Go(func() error {
			return target.tasks.survive(func() error { return w.patch(ctx, target.marks, c) })
		})
	}
	return patches.Wait()
}

// plan puts the busiest pods first, in case time runs out.
func (m *marks) plan(reporter *Workload, load map[string]float64, pods map[string]pod, now time.Time) []change {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loads[reporter] = reportedLoad{maps.Clone(load), now}
	maps.DeleteFunc(m.loads, func(_ *Workload, l reportedLoad) bool { return now.Sub(l.at) > loadLifetime })
	maps.DeleteFunc(m.written, func(name string, _ writtenMark) bool { return pods[name].Name == "" })

	var changes []change
	for name, p := range pods {
		written := m.written[name]
		if order, err := resourceversion.CompareResourceVersion(p.version, written.version); err == nil && order < 0 {
			p.cost = written.cost
		}
		cost := m.costOf(name)
		if p.Phase != signal.PodTerminating && outOfStep(p.cost, cost, now.Sub(written.at)) {
			changes = append(changes, change{name, cost})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(b.cost, a.cost), cmp.Compare(a.pod, b.pod)) })
	return changes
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
	if marked <= 0 || wanted == 0 {
		return marked > 0 != (wanted > 0)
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
	var patch struct {
		Metadata struct {
			Annotations costMark `json:"annotations"`
		} `json:"metadata"`
	}
	if c.cost > 0 {
		patch.Metadata.Annotations.Cost = new(strconv.Itoa(c.cost))
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	var patched podManifest
	err = w.client.api.call(ctx, request{
		action: "patch pods in namespace " + w.ref.Namespace, method: http.MethodPatch,
		path:        "/api/v1/namespaces/" + w.ref.Namespace + "/pods/" + c.pod,
		contentType: "application/merge-patch+json", body: bytes.NewReader(body),
	}, &patched)
	switch {
	case err == nil:
		marks.record(c, patched.Metadata.ResourceVersion, time.Now())
	case hasStatus(err, http.StatusNotFound):
		return nil // The pod is gone, and needs no mark.
	case hasStatus(err, http.StatusForbidden):
		w.right.set(true)
		return w.right.denial()
	}
	return err
}
