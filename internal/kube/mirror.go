package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	// The wait after a failure doubles from firstRetry. lastRelist leaves time to list everything within
	// 30 s of the API server's return.
	firstRetry = 250 * time.Millisecond
	lastRelist = 8 * time.Second
	// retryJitter is the most by which a wait is stretched, as a share of it.
	retryJitter = 0.25
	// outagePoll is how often work that was put off by an outage looks whether it is over. That sends nothing.
	outagePoll = time.Second
	// resumeGrace is how long a copy counts as current after its watch ends. The server ends each watch
	// after 5 to 10 minutes, and the next one opens within milliseconds.
	resumeGrace = 2 * time.Second
)

// collection describes the objects of type M to mirror, and the T that is kept of each.
type collection[M metav1.Object, T any] struct {
	namespace string
	// resource is the name in errors.
	resource string
	request  func() *rest.Request
	// trim is given what was kept of the object's previous version, or nil.
	trim func(object M, previous *T) *T
	// changed is optional. before is nil for a new object, and after for a deleted one.
	changed func(before, after *T)
}

// mirror keeps a trimmed copy of a collection, and knows whether the copy is current, and if not, why.
//
// It is the store of a client-go Reflector, the part of an informer that lists and watches. A whole informer
// waits up to a minute between attempts and has no setting for that, applies its transform only once a list
// is complete, and puts a queue before its store that hides whether the store has caught up.
type mirror[M metav1.Object, T any] struct {
	collection[M, T]
	client *Client
	ctx    context.Context
	cancel context.CancelFunc
	// first opens when the first attempt has succeeded or failed.
	first *latch

	// mu guards the fields below. Only the mirror's goroutine writes them.
	mu      sync.RWMutex
	items   map[string]*T
	failure error
	// watchEnded is zero while a watch is open.
	watchEnded time.Time
}

func newMirror[M metav1.Object, T any](client *Client, of collection[M, T]) *mirror[M, T] {
	m := &mirror[M, T]{collection: of, client: client, first: newLatch(), items: map[string]*T{}, failure: errNotRead}
	m.ctx, m.cancel = context.WithCancel(client.ctx) //nolint:gosec // Close cancels it.
	return m
}

func (m *mirror[M, T]) start() { go m.run(m.ctx) }

func (m *mirror[M, T]) Close() { m.cancel() }

func (m *mirror[M, T]) action() string {
	return "list and watch " + m.resource + " in namespace " + m.namespace
}

func (m *mirror[M, T]) run(ctx context.Context) {
	reflector := cache.NewReflectorWithOptions(listWatch[M, T]{mirror: m}, nil, m, cache.ReflectorOptions{
		Name: m.action(),
		// This is only for a watch that ends with "too many requests". The loop below retries the rest.
		Backoff: &wait.Backoff{Duration: time.Second, Jitter: 1},
	})
	delay := firstRetry
	for ctx.Err() == nil {
		if m.client.reachable() != nil {
			delay = firstRetry
			sleep(ctx, outagePoll)
			continue
		}
		began := time.Now()
		err := m.client.contain(func() error { return reflector.ListAndWatchWithContext(ctx) })
		wasWatching := m.failure == nil
		if wasWatching && time.Since(began) > lastRelist {
			delay = firstRetry
		}
		// The Reflector wraps the error of a list, and returns none for a watch that breaks.
		m.report(cmp.Or(errors.Unwrap(err), err, m.interrupted()))
		sleep(ctx, wait.Jitter(delay, retryJitter))
		delay = min(2*delay, lastRelist)
	}
}

func (m *mirror[M, T]) interrupted() error {
	return fmt.Errorf("cannot %s: the watch broke off, and is being started again", m.action())
}

// report takes nil once a watch is open.
func (m *mirror[M, T]) report(failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure, m.watchEnded = failure, time.Time{}
	m.first.open()
}

func (m *mirror[M, T]) reportWatchEnded() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchEnded = time.Now()
}

// stale returns why the copy may be out of date. Call it before reading the copy, which is incomplete
// while a list is being applied.
func (m *mirror[M, T]) stale() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	switch {
	case errors.Is(m.failure, errNotRead):
		return notRead(m.client.lists.Limit(m.namespace))
	case m.failure == nil && !m.watchEnded.IsZero() && time.Since(m.watchEnded) > resumeGrace:
		return m.interrupted()
	}
	return m.failure
}

// get returns the last known copy, or nil.
func (m *mirror[M, T]) get(name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.items[name]
}

// set removes the name if item is nil.
func (m *mirror[M, T]) set(name string, item *T) {
	m.mu.Lock()
	before := m.items[name]
	if item == nil {
		delete(m.items, name)
	} else {
		m.items[name] = item
	}
	m.mu.Unlock()
	if m.changed != nil {
		m.changed(before, item)
	}
}

// The methods below are the Reflector's store.

func (m *mirror[M, T]) Add(object any) error { return m.Update(object) }

func (m *mirror[M, T]) Update(object any) error {
	manifest, ok := object.(M)
	if !ok {
		return unreadable(m.action())
	}
	name := manifest.GetName()
	m.set(name, m.trim(manifest, m.get(name)))
	return nil
}

func (m *mirror[M, T]) Delete(object any) error {
	manifest, ok := object.(M)
	if !ok {
		return unreadable(m.action())
	}
	m.set(manifest.GetName(), nil)
	return nil
}

func (m *mirror[M, T]) Replace(list []any, _ string) error {
	listed := make(map[string]bool, len(list))
	for _, object := range list {
		item := object.(*listItem[T])
		m.set(item.name, item.kept)
		listed[item.name] = true
	}
	for name := range m.items {
		if !listed[name] {
			m.set(name, nil)
		}
	}
	return nil
}

func (*mirror[M, T]) Resync() error { return nil }
