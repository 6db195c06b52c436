package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/inferscale/inferscale/internal/pause"
)

const (
	// watchLifetime is the least time after which the server is asked to end a watch.
	watchLifetime = 5 * time.Minute
	maxEventBytes = 8 << 20
)

var errNotRead = errors.New("still waiting for the Kubernetes API server's first answer")

// objectMeta is the part of metadata that every mirrored object needs.
type objectMeta struct {
	Name            string `json:"name"`
	ResourceVersion string `json:"resourceVersion"`
}

// manifest is an object as the API server sends it, and T is what is kept of it.
type manifest[T any] interface {
	identity() objectMeta
	// trim is given what was kept of the object's previous version, or the zero value.
	trim(previous T) T
}

// mirror keeps a trimmed copy of a collection by listing and watching it. Unlike client-go's
// informers, it knows at each moment whether the copy is current, and if not, why.
type mirror[M manifest[T], T any] struct {
	api *api
	// collection is the list request.
	collection request
	changed    func()
	tasks      *tasks
	first      latch
	// version is where a watch resumes, or "" if a list is needed. Only the goroutine uses it.
	version string

	mu      sync.RWMutex
	items   map[string]T
	failure error
}

func startMirror[M manifest[T], T any](api *api, parent *tasks, collection request, changed func()) *mirror[M, T] {
	m := &mirror[M, T]{
		api: api, collection: collection, changed: changed,
		tasks: parent.child(), first: newLatch(), failure: errNotRead,
	}
	m.tasks.repeat(m.follow, m.report)
	return m
}

func (m *mirror[M, T]) Close() { m.tasks.Close() }

// get returns the last known copy even when the error says that it may be out of date.
func (m *mirror[M, T]) get(name string) (item T, found bool, stale error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	item, found = m.items[name]
	return item, found, m.failure
}

func (m *mirror[M, T]) all() (items map[string]T, stale error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return maps.Clone(m.items), m.failure
}

func (m *mirror[M, T]) report(failure error) {
	m.update(func() { m.failure = failure })
	m.first.open()
}

func (m *mirror[M, T]) update(change func()) {
	defer m.changed()
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *mirror[M, T]) follow(ctx context.Context) error {
	if m.version == "" {
		if err := m.list(ctx); err != nil {
			return err
		}
	}
	// However soon the server ends a watch, the next one keeps its distance.
	next := time.Now().Add(time.Second)
	err := m.watch(ctx)
	if hasStatus(err, http.StatusGone) {
		m.version = ""
	}
	if err != nil {
		return err
	}
	return pause.For(ctx, time.Until(next))
}

func (m *mirror[M, T]) list(ctx context.Context) error {
	var list struct {
		Metadata objectMeta `json:"metadata"`
		Items    []M        `json:"items"`
	}
	r := m.collection
	if m.items == nil {
		// The first list may come from the server's cache, which spares etcd when thousands start at
		// once. A later one must not go back in time.
		r = m.with(url.Values{"resourceVersion": {"0"}})
	}
	if err := m.api.call(ctx, r, &list); err != nil {
		return err
	}
	items := make(map[string]T, len(list.Items))
	for _, item := range list.Items {
		name := item.identity().Name
		items[name] = item.trim(m.items[name])
	}
	m.update(func() { m.items = items })
	m.version = list.Metadata.ResourceVersion
	return nil
}

// watch returns nil when a stream ends or breaks: the copy is in doubt only if it cannot be resumed.
func (m *mirror[M, T]) watch(ctx context.Context) error {
	lifetime := wait.Jitter(watchLifetime, 1)
	ctx, cancel := context.WithTimeout(ctx, lifetime+requestTimeout)
	defer cancel()
	body, err := m.api.stream(ctx, cancel, m.with(url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {m.version},
		"timeoutSeconds": {strconv.Itoa(int(lifetime.Seconds()))},
	}))
	if err != nil {
		return err
	}
	defer body.Close()
	m.report(nil)

	limited := &io.LimitedReader{R: body}
	for decoder := json.NewDecoder(limited); ; {
		limited.N = maxEventBytes
		var next event
		if decoder.Decode(&next) != nil {
			if limited.N == 0 {
				return m.unreadable()
			}
			return nil
		}
		if err := m.apply(next); err != nil {
			return err
		}
	}
}

type event struct {
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

func (m *mirror[M, T]) apply(e event) error {
	if e.Type == "ERROR" {
		var status struct {
			Code int `json:"code"`
		}
		if json.Unmarshal(e.Object, &status) != nil {
			return m.unreadable()
		}
		m.version = ""
		return statusError{m.collection.action, status.Code}
	}
	var object M
	if json.Unmarshal(e.Object, &object) != nil {
		return m.unreadable()
	}
	meta := object.identity()
	switch e.Type {
	case "ADDED", "MODIFIED":
		m.update(func() { m.items[meta.Name] = object.trim(m.items[meta.Name]) })
	case "DELETED":
		m.update(func() { delete(m.items, meta.Name) })
	}
	m.version = meta.ResourceVersion
	return nil
}

// unreadable starts over, since resuming would meet the same event again.
func (m *mirror[M, T]) unreadable() error {
	m.version = ""
	return errors.New("cannot " + m.collection.action + ": the Kubernetes API server sent an event that is malformed or too large")
}

func (m *mirror[M, T]) with(query url.Values) request {
	r := m.collection
	maps.Copy(query, r.query)
	r.query = query
	return r
}
