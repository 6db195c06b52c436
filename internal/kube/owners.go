package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

// owners mirrors one namespace's ScaledObjects and ScaledJobs.
type owners struct {
	namespace     string
	objects, jobs *mirror[*kedaapi.Object, owner]

	// mu guards callers, which holds the open workloads by name.
	mu      sync.Mutex
	callers map[string][]*Workload
}

func (c *Client) watchOwners(namespace string) *owners {
	o := &owners{namespace: namespace, callers: map[string][]*Workload{}}
	start := func(resource string) *mirror[*kedaapi.Object, owner] {
		m := newMirror(c, collection[*kedaapi.Object, owner]{
			namespace: namespace,
			resource:  resource + "." + kedaapi.Version.Group,
			request:   func() *rest.Request { return c.api.Get(kedaapi.Version.WithResource(resource), namespace) },
			trim: func(manifest *kedaapi.Object, previous *owner) *owner {
				return trimOwner(manifest, previous, c.publicKeys)
			},
			changed: o.changed,
		})
		m.start()
		return m
	}
	o.objects, o.jobs = start("scaledobjects"), start("scaledjobs")
	return o
}

func (o *owners) changed(before, after *owner) {
	if before == nil || after != nil && after.activity == before.activity && after.paused == before.paused {
		return
	}
	for _, w := range o.callersOf(before.name) {
		w.ownerChanged()
	}
}

// addCaller lets the other triggers of an object see this one's wish.
func (o *owners) addCaller(w *Workload) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.callers[w.name] = append(o.callers[w.name], w)
	return sync.OnceFunc(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		removeFrom(o.callers, w.name, w)
	})
}

func (o *owners) callersOf(name string) []*Workload {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.callers[name])
}

func (o *owners) Close() {
	o.objects.Close()
	o.jobs.Close()
}

func (o *owners) awaitFirst(ctx context.Context) {
	o.objects.first.wait(ctx)
	o.jobs.first.wait(ctx)
}

// find tells the kinds apart by their triggers, since KEDA's calls carry only a name.
func (o *owners) find(name string, trigger fingerprint) (*owner, error) {
	objectsStale, jobsStale := o.objects.stale(), o.jobs.stale()
	object, job := o.objects.get(name), o.jobs.get(name)
	inObject, inJob := object.hasTrigger(trigger), job.hasTrigger(trigger)
	switch {
	case inObject && !inJob:
		return object, objectsStale
	case inJob && !inObject:
		return job, jobsStale
	case objectsStale != nil || jobsStale != nil:
		return nil, cmp.Or(objectsStale, jobsStale)
	case object != nil && job != nil:
		return nil, fmt.Errorf("a ScaledObject and a ScaledJob are both named %s/%s, "+
			"and this trigger could belong to either: rename one", o.namespace, name)
	case object == nil && job == nil:
		return nil, fmt.Errorf("there is no ScaledObject or ScaledJob named %s/%s: "+
			"create it, or check that KEDA and inferscale use the same cluster", o.namespace, name)
	}
	return cmp.Or(object, job), nil
}
